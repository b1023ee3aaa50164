"""Reranking of any TREC run with a matcher."""

import os

from jaxnets.data.formats.trec import Run, rank_documents, read_run
from jaxnets.data.sources import as_paths
from jaxnets.errors import InputError, quote_excerpt
from jaxnets.matching.options import RerankOptions, Source, warn_unused_options
from jaxnets.matching.reranking import interpolate_runs, score_candidates
from jaxnets.matching.runs import Candidates, read_candidates, read_run_queries
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath
from jaxnets.search.model import Index, load
from jaxnets.serialization import is_stored
lazy from jaxnets import matching
lazy from jaxnets.matching.model import Matcher
lazy from jaxnets.matching.pretrained import PretrainedMatcher


def _open_matcher(model: StrPath | Matcher | PretrainedMatcher) -> Matcher | PretrainedMatcher:
    if isinstance(model, str | os.PathLike):
        return matching.load(model)
    if not isinstance(model, Matcher | PretrainedMatcher):
        raise InputError(f"`model` must be a matcher or its path, not {quote_excerpt(repr(model))}")
    return model


def _read_candidates(run: Source, queries: Source, documents: Source, options: RerankOptions) -> Candidates:
    paths = as_paths(documents)
    if len(paths) == 1 and is_stored(paths[0]):
        documents = load(paths[0])
    if not isinstance(documents, Index):
        return read_candidates(run, queries, documents, options)
    warn_unused_options(options, ["field", "id"], "when the documents are an index")
    scores = read_run(run, options.encoding)
    ids = {id for query_scores in scores.values() for id in rank_documents(query_scores)[: options.depth]}
    texts = {id: documents[id] for id in ids if id in documents}
    return Candidates(scores, read_run_queries(queries, scores, options), texts)


@accept_options(RerankOptions)
def rerank(
    model: StrPath | Matcher | PretrainedMatcher,
    run: Source,
    queries: Source,
    documents: Source,
    options: RerankOptions,
) -> Run:
    """Reorder each query's first `depth` documents. The others follow in their old order.

    A document's new score is keep·z(the run's score) + (1 − keep)·z(the matcher's score of its best passage), where z
    standardizes the scores of a query.

    Args:
        model: A matcher, or its path.
        run: A TREC run, or `{query id: {document id: score}}`.
        queries: A file, a table or `{id: text}`.
        documents: As for `jaxnets.search.index`, or an index.

    Returns:
        `{query id: {document id: score}}`, with each query's best document first.
    """
    matcher = _open_matcher(model)
    candidates = _read_candidates(run, queries, documents, options)
    keep = matcher.keep if options.keep is None else options.keep
    scored = score_candidates(matcher.score_best_passages, candidates, options.depth)
    return interpolate_runs(candidates.run, scored, keep)
