"""Query term weights from term necessity: how often a query's relevant documents hold the term (Zhao and Callan 2010).

A word that users type but that documents need not hold, such as "python" in a search of Python code, loses weight.
"""

from dataclasses import replace

import numpy as np

from jaxnets.search.feedback.judgements import JudgedQueries
from jaxnets.search.model import Index

_PRIOR_QUERY_COUNT = 5  # a term's estimate starts from this many queries at the mean necessity


def fit_term_weights(index: Index, judged: JudgedQueries) -> Index:
    """Return the index with each term's smoothed necessity, relative to the mean, as its weight in queries."""
    if index.term_vectors is None:
        return index
    scorer = index.scorer
    necessity_sums = np.zeros(scorer.term_count)
    query_counts = np.zeros(scorer.term_count)
    for text, gains in zip(judged.texts, judged.gains, strict=True):
        query = index.encode_queries([text])
        documents = np.fromiter(gains, np.int64)
        starts, ends = np.searchsorted(scorer.document_indices, [documents, documents + 1])
        passages = np.concatenate([np.arange(start, end) for start, end in zip(starts, ends, strict=True)])
        saturations = scorer.match_terms(query, passages[None]).saturations[0]
        is_present = np.maximum.reduceat(saturations, np.cumsum(ends - starts) - (ends - starts), axis=1) > 0
        necessity_sums[query.term_ids[0]] += is_present.mean(axis=1)
        query_counts[query.term_ids[0]] += 1
    if not necessity_sums.any():
        return index
    mean_necessity = necessity_sums.sum() / query_counts.sum()
    weights = (necessity_sums / mean_necessity + _PRIOR_QUERY_COUNT) / (query_counts + _PRIOR_QUERY_COUNT)
    query_weights = weights[np.asarray(index.term_vectors.term_ids)].astype(np.float32)
    return replace(index, term_vectors=replace(index.term_vectors, query_weights=query_weights))
