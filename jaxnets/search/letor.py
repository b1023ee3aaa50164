"""First-stage scores as the features of a learnt ranker."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaxnets.data.collection import read_queries
from jaxnets.data.formats.trec import Qrels, Run, align_query_ids, escape_id, rank_documents, read_qrels, read_run
from jaxnets.data.sources import collect_paths
from jaxnets.data.writing import write_text
from jaxnets.errors import InputError, quote_excerpt, warn_input
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath
from jaxnets.search.model import Index
from jaxnets.search.options import FeatureOptions
from jaxnets.search.querying import encode_query, pad_queries

INDEX_FEATURE_NAMES = (
    "BM25",
    "BM25 over its maximum",
    "cosine",
    "cosine minus its maximum",
    "fraction of idf matched",
    "log bytes",
    "query terms",
)
RUN_FEATURE_NAMES = ("score", "reciprocal rank")


def compute_index_features(index: Index, text: str, document_indices: np.ndarray) -> np.ndarray:
    """Return the `INDEX_FEATURE_NAMES` of documents for a query, each from the passage that maximizes it."""
    scorer = index.scorer
    encoded = encode_query(index, text)
    query = pad_queries([encoded])
    starts = np.searchsorted(scorer.document_indices, document_indices)
    counts = np.searchsorted(scorer.document_indices, document_indices, side="right") - starts
    offsets = counts.cumsum() - counts
    passages = np.repeat(starts - offsets, counts) + np.arange(counts.sum())

    idf = query.weights[0] * scorer.get_idf(query.term_ids[0])
    saturations = scorer.match_terms(query, passages[None]).saturations[0]
    term_ids, first_columns = np.unique(np.array(encoded.term_ids, np.int64), return_index=True)
    distinct_idf = scorer.get_idf(term_ids)
    matched_fractions = distinct_idf @ (saturations[first_columns] > 0) / (distinct_idf.sum() or 1)
    cosines = np.zeros(len(passages))
    if scorer.passage_vectors is not None:
        cosines = scorer.passage_vectors.take(passages) @ scorer.embed_queries(query)[0]
    bm25, cosine, matched_fraction = np.maximum.reduceat(
        [idf @ saturations, cosines, matched_fractions], offsets, axis=1
    )

    text_offsets = index.documents.texts.offsets
    log_sizes = np.log1p(text_offsets[document_indices + 1] - text_offsets[document_indices])
    term_counts = np.full(len(document_indices), len(encoded.term_ids))
    columns = [bm25, bm25 / (bm25.max() or 1), cosine, cosine - cosine.max(), matched_fraction, log_sizes, term_counts]
    return np.column_stack(columns)


def _compute_run_features(scores: Mapping[str, float], ids: Sequence[str]) -> np.ndarray:
    """Return the `RUN_FEATURE_NAMES` of documents. One that the run lacks gets its lowest score."""
    reciprocal_ranks = {id: 1 / rank for rank, id in enumerate(rank_documents(scores), 1)}
    min_score = min(scores.values(), default=0)
    return np.array([(scores.get(id, min_score), reciprocal_ranks.get(id, 0)) for id in ids])


def _format_lines(
    index: Index, texts: Mapping[str, str], runs: list[Run], qrels: Qrels | None, k: int
) -> Iterator[str]:
    run_names = (f"run {number} {name}" for number in range(1, len(runs) + 1) for name in RUN_FEATURE_NAMES)
    names = [*INDEX_FEATURE_NAMES, *run_names]
    yield "# " + "; ".join(f"{number}: {name}" for number, name in enumerate(names, 1)) + "\n"
    for query_id, text in texts.items():
        ids = rank_documents(runs[0].get(query_id, {}))[:k]
        if not ids:
            continue
        index_features = compute_index_features(index, text, np.array(list(map(index.find_document, ids))))
        rows = np.hstack([index_features, *(_compute_run_features(run.get(query_id, {}), ids) for run in runs)])
        for id, row in zip(ids, rows.tolist(), strict=True):
            values = " ".join(f"{number}:{value:.7g}" for number, value in enumerate(row, 1))
            grade = max(0, qrels[query_id].get(id, 0)) if qrels else 0
            yield f"{grade} qid:{query_id.replace('#', '%23')} {values} # docid = {id}\n"


def _select_judged_queries(texts: dict[str, str], qrels: Qrels) -> dict[str, str]:
    unjudged_count = len(texts.keys() - qrels.keys())
    if unjudged_count == len(texts):
        raise InputError(f"none of the queries is judged; their ids are like {quote_excerpt(min(texts))}")
    if unjudged_count:
        warn_input(f"{unjudged_count:,} queries have no judgements, and are left out")
    return {id: text for id, text in texts.items() if id in qrels}


@accept_options(FeatureOptions)
def features(index: Index, queries: object, output: StrPath, options: FeatureOptions) -> None:
    """Write a LETOR file of each query's first k documents in the first of `runs`, or in the index's own run.

    Args:
        index: The index.
        queries: As for `Index.run`.
        output: The file to write.
        options: Keywords, as declared by `FeatureOptions`. With `qrels`, the labels are their grades and unjudged
            queries are left out.
    """
    encoding = options.encoding
    texts = read_queries(queries, encoding, query_field=options.query_field, query_id=options.query_id)
    texts = {escape_id(id): text for id, text in texts.items()}
    qrels = None
    if options.qrels is not None:
        qrels = align_query_ids(read_qrels(options.qrels, encoding), texts)
        texts = _select_judged_queries(texts, qrels)
    runs = [align_query_ids(read_run(run, encoding), texts) for run in options.runs or [index.run(texts, options.k)]]
    if texts.keys().isdisjoint(runs[0]):
        raise InputError(f"the run has none of the queries; their ids are like {quote_excerpt(min(texts))}")
    inputs = collect_paths(queries, options.qrels, *options.runs)
    write_text(output, _format_lines(index, texts, runs, qrels, options.k), inputs)
