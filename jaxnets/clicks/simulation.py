"""Simulating a click log from a run and relevance judgements."""

from dataclasses import replace

import numpy as np

from jaxnets.clicks.log import Log
from jaxnets.clicks.options import RunSimulationOptions
from jaxnets.clicks.propensities import extend_propensities, parse_propensities
from jaxnets.data.formats.trec import Qrels, Run, align_query_ids, rank_documents, read_qrels, read_run
from jaxnets.data.formats.yandex import ClickedPages
from jaxnets.data.ragged import RaggedArray
from jaxnets.data.sources import collect_paths
from jaxnets.errors import InputError, warn_input
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath, compute_output_mode
from jaxnets.resources import check_memory
lazy from jaxnets.clicks.model import ClickModel, load

_DEFAULT_PAGES_PER_QUERY = 100
_BYTES_PER_RESULT = 80
_MIN_PROBABILITY = 1e-12  # keeps a logit finite


def _select_rankings(run: Run, qrels: Qrels, k: int) -> dict[str, list[str]]:
    """Return the first `k` documents of each judged query."""
    rankings = {query: rank_documents(scores)[:k] for query, scores in run.items() if scores and query in qrels}
    if not rankings:
        raise InputError("no query of the run is in the qrels")
    if len(rankings) < len(run):
        warn_input(f"left out {len(run) - len(rankings):,} queries of the run that have no judgements or no documents")
    return rankings


def _sample_pages(rankings: dict[str, list[str]], options: RunSimulationOptions, rng: np.random.Generator) -> Log:
    """Return pages without clicks. The queries take turns."""
    page_count = options.pages or _DEFAULT_PAGES_PER_QUERY * len(rankings)
    index_by_document: dict[str, int] = {}
    documents_by_query = RaggedArray.from_rows(
        [index_by_document.setdefault(document, len(index_by_document)) for document in ranking]
        for ranking in rankings.values()
    )
    required_bytes = _BYTES_PER_RESULT * page_count * int(documents_by_query.lengths.max())
    check_memory(required_bytes, f"a log of {page_count:,} pages", "lower `pages` or `k`")
    queries = np.arange(page_count, dtype=np.int32) % len(rankings)
    documents = documents_by_query.take(queries)
    if options.randomization:
        # Sorting by Gumbel-perturbed log weights samples the Plackett-Luce model with weights rank^(-1 / temperature).
        ranks = np.arange(len(documents.values)) - documents.starts[documents.row_indices] + 1
        sort_keys = np.log(ranks) - options.randomization * rng.gumbel(size=len(ranks))
        documents = RaggedArray(documents.values[np.lexsort([sort_keys, documents.row_indices])], documents.lengths)
    click_counts = np.zeros(len(documents.values), np.int32)
    pages = ClickedPages(
        list(rankings), list(index_by_document), np.arange(page_count), queries, documents, click_counts, 0
    )
    return Log.from_pages(pages)


def _compute_attraction(log: Log, qrels: Qrels, noise: float) -> np.ndarray:
    """Return noise + (1 - noise)(2^grade - 1) / (2^max_grade - 1) for each result."""
    max_grade = max(max(grades.values(), default=0) for grades in qrels.values())
    if max_grade <= 0:
        raise InputError("the qrels have no relevant document")
    grades = np.array([qrels[query].get(document, 0) for query, document in log.pairs.list_names()]).clip(0)
    zero_gain = np.exp2(-max_grade)  # dividing by 2^max_grade first avoids overflow
    gains = (np.exp2(grades - max_grade) - zero_gain) / (1 - zero_gain)
    return (noise + (1 - noise) * gains)[log.results.values]


@accept_options(RunSimulationOptions)
def simulate(
    run: Run | StrPath,
    qrels: Qrels | StrPath,
    model: ClickModel | StrPath | None = None,
    *,
    options: RunSimulationOptions,
) -> Log:
    """Simulate the clicks of users who are shown a run.

    A document's attraction is noise + (1 − noise)(2^grade − 1) / (2^max_grade − 1). An unjudged one has grade 0.

    >>> log = simulate({"q": {"a": 2.0, "b": 1.0}}, {"q": {"a": 1}}, pages=3, noise=0)
    >>> log.clicks.reshape(3, 2).sum(axis=0).tolist()
    [3, 0]

    Args:
        run: The logging policy: a TREC run, or `{query: {document: score}}`.
        qrels: The relevance judgements.
        model: A trained click model or its path, whose examination the users follow. By default they follow a
            position-based model with `propensities`.

    Returns:
        The log.
    """
    if model is not None and options.propensities is not None:
        raise InputError("pass either a click model or `propensities`")
    file_mode = compute_output_mode(collect_paths(run, qrels, model))
    qrels = read_qrels(qrels, options.encoding)
    run = align_query_ids(read_run(run, options.encoding), qrels)
    rng = np.random.default_rng(options.seed)
    log = _sample_pages(_select_rankings(run, qrels, options.k), options, rng)
    attraction = _compute_attraction(log, qrels, options.noise)

    if model is None:
        propensities = 1 / np.arange(1, options.k + 1)
        if options.propensities is not None:
            propensities = extend_propensities(parse_propensities(options.propensities), options.k)
        if propensities.max() > 1:
            raise InputError(f"`propensities` must be at most 1, not {propensities.max():g}")
        clicks = rng.random(len(attraction)) < attraction * propensities[log.ranks]
    else:
        attraction = attraction.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        logits = np.log(attraction / (1 - attraction)).astype(np.float32)
        click_model = model if isinstance(model, ClickModel) else load(model)
        clicks = click_model.sample_clicks(log, options.seed, logits)
    return replace(log, clicks=clicks, file_mode=file_mode)
