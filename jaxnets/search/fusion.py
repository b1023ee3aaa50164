"""The hybrid ranker: fusion of BM25 with cosines over all passages, then rescoring of the best ones. NumPy only.

    score = (1 - e) · [(1 - d) · BM25 + d · cosine + Σ_k w_k · feature_k] + e · encoder cosine

Each first-stage score is scaled by its maximum for the query. `d` is `dense_weight`, `e` is `encoder_weight`, and
the features are those of `RescoringFeatures`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from jaxnets.search.rescoring import FEEDBACK_FEATURES, RescoringFeatures, scale_rows
lazy from jaxnets.search.scorer import Candidates, QueryBatch, Scorer, Signals

RESCORE_DEPTH = 50
"""The largest `FusionConfig.rescore_depth`."""

_DEFAULT_FEATURE_WEIGHTS = {
    "bm25_reweighting": 0.6,
    "soft_match": 0.8,
    "early_match": 0.55,
    "document_cosine": 0.4,
    "feedback": 0.35,
    "neighbour_score": 0.2,
}
# The term vectors have no weight for a query up to the first coverage, and their full weight from the second.
_COVERAGE_RANGE = (0.4, 0.85)
_COVERAGE_SAMPLE_SIZE = 32  # passages for each query term
# An encoder's cosines are measured from their mean, but from no more than this fraction of their maximum.
_MAX_ENCODER_BASELINE = 0.95
_EPSILON = 1e-9


@dataclass(frozen=True, kw_only=True)
class FusionConfig:
    """The hybrid ranker's weights, which an index stores.

    Attributes:
        dense_weight: The weight of the term vectors' cosine, against BM25's `1 - dense_weight`.
        encoder_weight: The weight of a pretrained encoder's cosine, if the index has one, against everything else.
        feature_weights: The weight of each attribute of `RescoringFeatures` that is used.
        rescore_depth: The number of passages that are rescored.
        idf_exponent: The power of its idf by which a query term is weighted in rescoring.
        query_frequency_exponent: The power of its count in the query by which it is weighted.
        clip_cosines: Whether a negative cosine counts as 0, so that it cannot cancel a match by BM25.
    """

    dense_weight: float = 0.4
    encoder_weight: float = 0.5
    feature_weights: Mapping[str, float] = field(default_factory=_DEFAULT_FEATURE_WEIGHTS.copy)
    rescore_depth: int = 30
    idf_exponent: float = 0.7
    query_frequency_exponent: float = 0.5
    clip_cosines: bool = True


def estimate_confidence(scorer: Scorer, queries: QueryBatch) -> np.ndarray:
    """Return the factor in `[0, 1]` of everything that the hybrid adds to BM25, of shape `[queries, 1]`.

    It rises with a query's coverage: the idf-weighted mean, over its terms, of the fraction of a term's passages
    that the vectors were trained on. A query about added documents on a new topic is thus ranked by BM25.
    """
    if scorer.coverage == 1:
        return np.ones((len(queries.term_ids), 1), np.float32)
    term_ids, inverse = np.unique(queries.term_ids, return_inverse=True)
    passage_counts = scorer.postings.count_passages(term_ids)
    has_passages = passage_counts > 0
    offsets = passage_counts[has_passages, None] * np.arange(_COVERAGE_SAMPLE_SIZE)[None, :] // _COVERAGE_SAMPLE_SIZE
    passages = scorer.postings.passages[scorer.postings.offsets[term_ids[has_passages]][:, None] + offsets]
    term_coverages = np.ones(len(term_ids))  # a term without passages has a pretrained vector
    term_coverages[has_passages] = np.asarray(scorer.passages.is_trained)[passages].mean(axis=1)
    weights = queries.weights * scorer.get_idf(queries.term_ids)
    coverages = np.vecdot(weights, term_coverages[inverse]) / np.maximum(weights.sum(axis=1), _EPSILON)
    return np.interp(coverages, _COVERAGE_RANGE, (0, 1)).astype(np.float32)[:, None]


def _scale_encoder_cosines(cosines: np.ndarray, maximum: float) -> np.ndarray:
    """Map each row's mean to 0 and its maximum to `maximum`, since some encoders' cosines all lie close to 1."""
    max_baselines = _MAX_ENCODER_BASELINE * cosines.max(axis=1, keepdims=True)
    baselines = np.minimum(cosines.mean(axis=1, keepdims=True), max_baselines).clip(0)
    return scale_rows((cosines - baselines).clip(0), maximum)


def _get_encoder_weight(signals: Signals, config: FusionConfig) -> float:
    return 0.0 if signals.encoder_cosine is None else config.encoder_weight


def combine_scores(signals: Signals, config: FusionConfig, scorer: Scorer, queries: QueryBatch) -> np.ndarray:
    """Return the first-stage scores, of shape `[queries, passages]`. A score of 0 or less is no match."""
    other_weight = 1 - _get_encoder_weight(signals, config)
    if signals.cosine is None:
        scores = scale_rows(signals.bm25, other_weight)
    else:
        dense_weights = config.dense_weight * estimate_confidence(scorer, queries)
        scores = scale_rows(signals.cosine, other_weight * dense_weights)
        if config.clip_cosines:
            np.maximum(scores, 0, out=scores)
        scores += scale_rows(signals.bm25, other_weight * (1 - dense_weights))
    if signals.encoder_cosine is not None:
        scores += _scale_encoder_cosines(signals.encoder_cosine, config.encoder_weight)
    return scores


def compute_features(
    scorer: Scorer, queries: QueryBatch, candidates: Candidates, config: FusionConfig, names: Iterable[str]
) -> dict[str, np.ndarray]:
    """Return the named rescoring features, each of shape `[queries, min(candidates, config.rescore_depth)]`.

    Each is scaled as it enters the score, before its weight in `config.feature_weights`. Those that the index has
    no vectors for are left out.
    """
    features = RescoringFeatures(
        scorer,
        queries,
        candidates,
        depth=config.rescore_depth,
        idf_exponent=config.idf_exponent,
        query_frequency_exponent=config.query_frequency_exponent,
    )
    scales = (1 - _get_encoder_weight(candidates.signals, config)) * estimate_confidence(scorer, queries)
    names = [name for name in names if features.is_available(name)]
    values = {name: scales * getattr(features, name) for name in names if name not in FEEDBACK_FEATURES}
    scores = features.scores + sum(config.feature_weights.get(name, 0) * value for name, value in values.items())
    return values | {name: scales * getattr(features, name)(scores) for name in names if name in FEEDBACK_FEATURES}


def rescore_candidates(scorer: Scorer, queries: QueryBatch, candidates: Candidates, config: FusionConfig) -> np.ndarray:
    """Add the weighted features to the scores of each query's best candidates.

    Args:
        scorer: The index's arrays.
        queries: The queries.
        candidates: Each query's passages, by descending first-stage score.
        config: The weights.

    Returns:
        Scores of the shape of `candidates.scores`. None is lowered, so the number of results changes no rank.
    """
    scores = candidates.scores.copy()
    head = scores[:, : config.rescore_depth]
    mask = head > 0
    increments = np.zeros_like(head)
    for name, values in compute_features(scorer, queries, candidates, config, config.feature_weights).items():
        increments += config.feature_weights[name] * values
    increments -= increments.min(axis=1, keepdims=True, where=mask, initial=0)
    np.add(head, increments, out=head, where=mask)
    return scores
