"""Reranking of a query's best results by a cross-encoder, a matcher or a learnt ranker."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxnets.errors import InputError, quote_excerpt
from jaxnets.matching.options import PRETRAINED_KEEP
from jaxnets.matching.reranking import interpolate_scores
from jaxnets.search.options import RerankerSource, RetrievalOptions
from jaxnets.search.retrieval import select_rows
from jaxnets.serialization import is_stored, read_kind
from jaxnets.similarity import TopK
lazy from jaxnets import encoders, matching, ranking
lazy from jaxnets.search.letor import INDEX_FEATURE_NAMES, RUN_FEATURE_NAMES, compute_index_features
lazy from jaxnets.search.model import Index

# The first stage's weight beside a learnt ranker, when both scores are standardized. On Cranfield, a
# ranker trained on 112 queries was below the first stage at 0.6, and level with it at 0.8.
_RANKER_KEEP = 0.8
_RERANKER_KINDS = ("cross-encoder", "bi-encoder", "matcher", "ranker")
_CACHED_RERANKER_COUNT = 4
_SCORE_MARGIN = 1.0  # between the reranked results and those that follow


class _Head(NamedTuple):
    """The results of one query that are reranked together."""

    text: str
    result: TopK


@lru_cache(_CACHED_RERANKER_COUNT)
def _load_reranker(name: str, _modified_ns: int | None) -> object:
    """Load a reranker once for all queries. The second argument makes a replaced file load again."""
    if not is_stored(name):
        return encoders.load(name)
    kind = read_kind(name)
    if kind not in _RERANKER_KINDS:
        raise InputError(f"`reranker` must be a cross-encoder, a matcher or a ranker, but {name} is a {kind}")
    # As a matcher, a fine-tuned encoder has the first stage's weight that its training chose.
    return ranking.load(name) if kind == "ranker" else matching.load(name)


def _open_reranker(source: RerankerSource | None) -> Any:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        return _load_reranker(os.fspath(source), path.stat().st_mtime_ns if path.exists() else None)
    if getattr(source, "KIND", None) not in _RERANKER_KINDS:
        raise InputError(
            f"`reranker` must be a cross-encoder, a matcher or a ranker, not {quote_excerpt(repr(source))}"
        )
    return source


def _compute_features(index: Index, head: _Head) -> np.ndarray:
    """Return the features that `search.features` writes for the index's own run."""
    passages, scores = head.result
    index_features = compute_index_features(index, head.text, index.scorer.document_indices[passages])
    return np.column_stack([index_features, scores, 1 / np.arange(1, len(scores) + 1)])


def _score_heads(index: Index, model: Any, heads: Sequence[_Head]) -> np.ndarray:
    """Return the reranker's score of every result, concatenated."""
    if model.KIND == "ranker":
        try:
            return model.predict(np.concatenate([_compute_features(index, head) for head in heads]))
        except InputError as error:
            feature_count = len(INDEX_FEATURE_NAMES) + len(RUN_FEATURE_NAMES)
            hint = f"train it on the {feature_count} features that `search.features` writes without `runs`"
            raise InputError(f"`reranker` does not fit this index ({error}); {hint}") from error
    pairs = [
        (head.text, passage)
        for head in heads
        for passage in index.passages.select_scored_texts(index.documents, head.result.indices, index.analyzer.version)
    ]
    scorer = getattr(model, "encoder", model)  # a fine-tuned encoder is wrapped in a matcher
    return scorer.predict(pairs) if scorer.KIND == "matcher" else scorer.score(pairs, warn_truncated=False)


def _join_scores(result: TopK, reranker_scores: np.ndarray, keep: float) -> TopK:
    """Reorder the first `len(reranker_scores)` results. They stay above the others, whose scores are unchanged."""
    depth = len(reranker_scores)
    joined = interpolate_scores(result.scores[:depth], reranker_scores, keep)
    joined += _SCORE_MARGIN + result.scores[depth - 1] - joined.min()
    scores = np.append(joined, result.scores[depth:]).astype(np.float32)
    return select_rows(TopK(result.indices, scores), np.lexsort((result.indices, -scores)))


def rerank_results(
    index: Index, texts: Sequence[str], tiers: Sequence[list[TopK]], options: RetrievalOptions
) -> list[list[TopK]]:
    """Rerank each query's first `options.depth` results within their tiers, by each result's passage.

    The new score is `keep · first stage + (1 − keep) · reranker`, of scores that are standardized for each query.
    """
    model = _open_reranker(options.reranker)
    keep = options.keep
    if keep is None:
        keep = getattr(model, "keep", _RANKER_KEEP if model.KIND == "ranker" else PRETRAINED_KEEP)
    heads = {}
    for row, (text, query_tiers) in enumerate(zip(texts, tiers, strict=True)):
        remaining_depth = options.depth
        for tier_index, tier in enumerate(query_tiers):
            head = select_rows(tier, slice(remaining_depth))
            remaining_depth -= len(head.indices)
            if len(head.indices):
                heads[row, tier_index] = _Head(text, head)
    reranked = [list(query_tiers) for query_tiers in tiers]
    if not heads:
        return reranked
    scores = np.asarray(_score_heads(index, model, list(heads.values())))
    boundaries = np.cumsum([len(head.result.indices) for head in heads.values()])[:-1]
    for (row, tier_index), head_scores in zip(heads, np.split(scores, boundaries), strict=True):
        reranked[row][tier_index] = _join_scores(tiers[row][tier_index], head_scores, keep)
    return reranked
