"""A linear ranker over the rescoring features, fitted to judged queries."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from jaxnets.search.feedback.judgements import JudgedQueries
from jaxnets.search.fusion import FusionConfig, compute_features
from jaxnets.search.model import Index
from jaxnets.search.rescoring import FEATURES

_PRIOR_STRENGTH = 10.0  # of the Gaussian prior about the current weights, against the sum of the queries' losses
_INITIAL_LOG_SCALE = 2.0  # of the scores in the softmax


class CandidateLists(NamedTuple):
    """Each query's candidates.

    Attributes:
        scores: First-stage scores, of shape `[queries, depth]`, and 0 at padding.
        features: Of shape `[queries, depth, len(FEATURES)]`.
        gains: The gain of each candidate's document.
    """

    scores: np.ndarray
    features: np.ndarray
    gains: np.ndarray

    @classmethod
    def concatenate(cls, parts: list[CandidateLists]) -> CandidateLists:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select(self, mask: np.ndarray) -> CandidateLists:
        return CandidateLists(*(column[mask] for column in self))


def collect_candidates(index: Index, judged: JudgedQueries) -> CandidateLists:
    """Retrieve the passages that `index` rescores, and compute every feature. Unavailable ones are 0."""
    parts = []
    for rows in judged.split_batches():
        queries, candidates = index.find_candidates([judged.texts[row] for row in rows], index.fusion.rescore_depth)
        values = compute_features(index.scorer, queries, candidates, index.fusion, FEATURES)
        features = np.stack([values.get(name, np.zeros_like(candidates.scores)) for name in FEATURES], axis=-1)
        documents = index.scorer.document_indices[candidates.passages].tolist()
        gains = [[judged.gains[row].get(document, 0.0) for document in documents[i]] for i, row in enumerate(rows)]
        parts.append(CandidateLists(candidates.scores, features, np.array(gains)))
    return CandidateLists.concatenate(parts)


def fit_ranker(lists: CandidateLists, config: FusionConfig) -> FusionConfig:
    """Fit the feature weights by L-BFGS on the listwise softmax loss, with a prior about those of `config`.

    Args:
        lists: The training lists. Those without a relevant candidate are ignored.
        config: The current weights.
    """
    gains = np.where(lists.scores > 0, lists.gains, 0)
    has_relevant = gains.any(axis=1)
    targets = gains[has_relevant] / gains[has_relevant].sum(axis=1, keepdims=True)
    first_stage_scores = lists.scores[has_relevant]
    features = lists.features[has_relevant].astype(np.float64)
    prior = np.array([config.feature_weights.get(name, 0.0) for name in FEATURES])

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights = parameters[:-1]
        scale = np.exp(parameters[-1])
        logits = scale * (first_stage_scores + features @ weights)
        log_normalizers = special.logsumexp(np.where(first_stage_scores > 0, logits, -np.inf), axis=1, keepdims=True)
        log_probabilities = np.minimum(logits - log_normalizers, 0)
        loss = -np.sum(targets * log_probabilities) + _PRIOR_STRENGTH * np.sum((weights - prior) ** 2) / 2
        residuals = np.where(first_stage_scores > 0, np.exp(log_probabilities), 0) - targets
        weight_gradient = scale * np.tensordot(residuals, features) + _PRIOR_STRENGTH * (weights - prior)
        return loss, np.append(weight_gradient, np.sum(residuals * logits))

    bounds = [(None, None)] * len(FEATURES) + [(0, 2 * _INITIAL_LOG_SCALE)]
    initial = np.append(prior, _INITIAL_LOG_SCALE)
    solution = optimize.minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", bounds=bounds)
    weights = zip(FEATURES, solution.x[:-1].tolist(), strict=True)
    return replace(config, feature_weights={name: weight for name, weight in weights if weight})
