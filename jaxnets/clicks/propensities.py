"""Examination propensities, estimated only as far as a log identifies them. This module imports no JAX.

A rank's click rate is the product of its propensity and of the relevance of what is shown there. The two can be told
apart only through pairs that appear at several ranks, so only those pairs take part in the estimate.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.sparse import csr_array

from jaxnets.clicks.log import Log
from jaxnets.clicks.options import Propensities
from jaxnets.data.numbers import parse_number
from jaxnets.errors import InputError, warn_input

DEFAULT_MAX_WEIGHT = 10.0
_STEP_PRIOR_STD = 2.0
"""A weak prior on the log ratio of adjacent propensities. It keeps the estimate finite at a rank with no click."""
_MAX_STANDARD_ERROR = 0.25
"""A log ratio of propensities is identified up to this error. Significance is not enough: a few clicks can give a
ratio that is both significant and far too large."""
_MAX_SUPPORTED_Z_SCORE = 2.0
_MAX_NAMED_RANKS = 10


class PropensityEstimate(NamedTuple):
    """Each rank's probability of being examined, relative to the first rank's.

    Attributes:
        propensities: Of shape `[rank_count]`. A rank that is not identified has the value of the rank above it.
        is_identified: Whether the log determines the ratio of each rank's propensity to that of a rank above it.
        standard_errors: Those of the log propensities.
    """

    propensities: np.ndarray
    is_identified: np.ndarray
    standard_errors: np.ndarray

    def supports(self, propensities: np.ndarray) -> bool:
        """Return whether every rank is identified, and other `propensities` lie within this estimate's error."""
        distances = np.abs(np.log(propensities / self.propensities))[1:]
        return bool(self.is_identified.all() and (distances <= _MAX_SUPPORTED_Z_SCORE * self.standard_errors[1:]).all())


class _Interventions(NamedTuple):
    """The pairs that were clicked and shown at several ranks.

    Attributes:
        exposures: The number of impressions, weighted by examination, of shape `[pair_count, rank_count]`.
        pair_clicks: Each pair's number of clicks.
        rank_clicks: Each rank's number of clicks on these pairs.
    """

    exposures: csr_array
    pair_clicks: np.ndarray
    rank_clicks: np.ndarray


def _collect_interventions(log: Log, exposures: np.ndarray) -> _Interventions:
    pair_clicks = log.sum_by_pair(log.clicks)
    is_selected = log.is_shown & (pair_clicks > 0)[log.results.values]
    coordinates = (log.results.values[is_selected], log.ranks[is_selected])
    matrix = csr_array((exposures[is_selected].astype(np.float64), coordinates), (len(log.pairs), log.rank_count))
    has_several_ranks = np.diff(matrix.indptr) > 1
    is_counted = is_selected & log.clicks & has_several_ranks[log.results.values]
    rank_clicks = np.bincount(log.ranks[is_counted], minlength=log.rank_count)
    return _Interventions(matrix[has_several_ranks], pair_clicks[has_several_ranks], rank_clicks)


def _fit_log_propensities(interventions: _Interventions) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mode of the log propensities, and their covariance by Laplace's approximation.

    Given a pair's number of clicks, their ranks are multinomial, with probabilities proportional to exposure times
    propensity. The pair's relevance cancels.
    """
    exposures, pair_clicks, rank_clicks = interventions
    rank_count = len(rank_clicks)
    steps = np.diff(np.eye(rank_count), axis=0, prepend=0)  # its first row ties the first rank to 0
    prior_precision = steps.T @ steps / _STEP_PRIOR_STD**2

    def compute_loss_and_gradient(log_propensities: np.ndarray) -> tuple[float, np.ndarray]:
        propensities = np.exp(log_propensities)
        totals = exposures @ propensities
        prior_gradient = prior_precision @ log_propensities
        loss = pair_clicks @ np.log(totals) + (prior_gradient / 2 - rank_clicks) @ log_propensities
        expected_clicks = propensities * (exposures.T @ (pair_clicks / totals))
        return loss, expected_clicks - rank_clicks + prior_gradient

    def compute_hessian(log_propensities: np.ndarray) -> np.ndarray:
        propensities = np.exp(log_propensities)
        probabilities = exposures * propensities * (1 / (exposures @ propensities))[:, None]
        expected_clicks = probabilities * pair_clicks[:, None]
        return np.diag(expected_clicks.sum(axis=0)) - (expected_clicks.T @ probabilities).toarray() + prior_precision

    mode = minimize(
        compute_loss_and_gradient, np.zeros(rank_count), jac=True, hess=compute_hessian, method="trust-ncg"
    ).x
    return mode, np.linalg.inv(compute_hessian(mode))


def estimate_propensities(log: Log, exposures: np.ndarray | None = None) -> PropensityEstimate:
    """Estimate a position-based model's propensities by conditional maximum likelihood, and test each of them.

    Args:
        log: The click log.
        exposures: For each of `log.results.values`, a model's examination probability divided by its rank's mean.
            It accounts for the effect of earlier clicks. By default it is 1.

    Returns:
        The propensities. A log whose rankings never change identifies none, and gives 1 for every rank.

    References:
        Agarwal et al., "Estimating Position Bias without Intrusive Interventions", 2019, on harvesting interventions.
    """
    interventions = _collect_interventions(
        log, np.ones(len(log.clicks), np.float32) if exposures is None else exposures
    )
    log_propensities = np.zeros(log.rank_count)
    is_identified = np.arange(log.rank_count) == 0
    if not len(interventions.pair_clicks):
        return PropensityEstimate(np.exp(log_propensities), is_identified, np.where(is_identified, 0, np.inf))

    mode, covariance = _fit_log_propensities(interventions)
    variances = np.diag(covariance)
    ratio_errors = np.sqrt(np.maximum(variances[:, None] + variances[None, :] - 2 * covariance, 0))
    for rank in range(1, log.rank_count):
        anchor = ratio_errors[rank, :rank].argmin()  # the rank above whose ratio to this one is the most certain
        if ratio_errors[rank, anchor] <= _MAX_STANDARD_ERROR:
            is_identified[rank] = True
            log_propensities[rank] = log_propensities[anchor] + mode[rank] - mode[anchor]
        else:
            log_propensities[rank] = log_propensities[rank - 1]
    return PropensityEstimate(np.exp(log_propensities), is_identified, ratio_errors[0])


def warn_unidentified(estimate: PropensityEstimate) -> None:
    """Warn about the ranks whose propensities the log does not identify."""
    ranks = (np.flatnonzero(~estimate.is_identified) + 1).tolist()
    if not ranks:
        return
    listing = ", ".join(map(str, ranks[:_MAX_NAMED_RANKS])) + (", …" if len(ranks) > _MAX_NAMED_RANKS else "")
    warn_input(
        f"too few clicked documents change rank for the log to identify the position bias at rank {listing}; "
        "each of these counts as examined as often as the rank above it. Pass known values as `propensities`"
    )


def parse_propensities(values: Propensities) -> np.ndarray:
    """Check known propensities, given as numbers or as one string of comma-separated numbers."""
    numbers = list(map(parse_number, values.split(","))) if isinstance(values, str) else values
    try:
        propensities = np.asarray(numbers, np.float64)
    except TypeError, ValueError:
        propensities = np.empty(0)
    if propensities.ndim != 1 or not len(propensities) or not (np.isfinite(propensities) & (propensities > 0)).all():
        raise InputError(f"`propensities` must be a positive number for each rank, such as 1,0.5,0.3, not {values!r}")
    return propensities


def extend_propensities(propensities: np.ndarray, rank_count: int) -> np.ndarray:
    """Return `rank_count` propensities. Deeper ranks get the last one."""
    return propensities[np.minimum(np.arange(rank_count), len(propensities) - 1)]


def compute_click_labels(
    log: Log, examination: np.ndarray | None = None, max_weight: float = DEFAULT_MAX_WEIGHT
) -> np.ndarray:
    """Compute each pair's click rate, with clipped inverse propensity weights.

    The label is the mean over the pair's impressions of click × min(1 / examination, `max_weight`).

    Args:
        log: The click log.
        examination: The probability that each of `log.results.values` was examined, relative to the first rank. By
            default it comes from `estimate_propensities`.
        max_weight: The upper bound of a click's weight.

    Returns:
        The labels, of shape `[len(log.pairs)]`. A pair that is never shown has NaN.

    References:
        Joachims, Swaminathan and Schnabel, "Unbiased Learning-to-Rank with Biased Feedback", 2017.
    """
    if examination is None:
        estimate = estimate_propensities(log)
        warn_unidentified(estimate)
        examination = estimate.propensities[log.ranks]
    weighted_clicks = np.where(log.clicks, 1 / np.maximum(examination, 1 / max_weight), 0)
    with np.errstate(invalid="ignore"):
        return log.sum_by_pair(weighted_clicks) / log.sum_by_pair(log.is_shown)
