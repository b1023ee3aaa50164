"""Confidence intervals and paired significance tests over queries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# `scipy.stats` has the same distribution, but takes several times as long to import as a run takes to evaluate.
lazy from scipy import special

from jaxnets.errors import InputError
from jaxnets.metrics.options import DEFAULT_CONFIDENCE, check_confidence
from jaxnets.metrics.result import Result


class Interval(NamedTuple):
    """The bounds of a confidence interval. Both are NaN for fewer than two values."""

    low: float
    high: float


@dataclass(frozen=True)
class Comparison(Result):
    """The difference between a system and a baseline on the same queries.

    Attributes:
        difference: The mean of the system's value minus the baseline's.
        p: The p-value of a two-sided paired t-test. NaN for a single query.
        wins: The number of queries on which the system's value is higher.
        losses: The number of queries on which it is lower.
        low: The lower bound of the confidence interval of `difference`.
        high: The upper bound.
        p_adjusted: `p`, corrected for all systems that were compared with the baseline together.
    """

    difference: float
    p: float
    wins: int
    losses: int
    low: float
    high: float
    p_adjusted: float


def _compute_standard_error(values: np.ndarray) -> float:
    if len(values) < 2:
        return math.nan
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def compute_mean_interval(values: ArrayLike, confidence: float = DEFAULT_CONFIDENCE) -> Interval:
    """Compute Student's t confidence interval of a mean.

    Args:
        values: Independent observations, of shape `[count]`.
        confidence: The confidence level, strictly between 0 and 1.

    Returns:
        `mean ± t · standard error`.
    """
    check_confidence(confidence)
    values = np.asarray(values, np.float64)
    mean = float(values.mean())
    critical_value = float(special.stdtrit(len(values) - 1, (1 + confidence) / 2))
    margin = critical_value * _compute_standard_error(values)
    return Interval(mean - margin, mean + margin)


def _compute_p_value(differences: np.ndarray) -> float:
    """Return the two-sided p-value of a t-test that the mean difference is 0."""
    standard_error = _compute_standard_error(differences)
    if standard_error == 0:
        return 0.0 if differences.any() else 1.0
    return float(2 * special.stdtr(len(differences) - 1, -abs(differences.mean()) / standard_error))


def compare_paired(values: ArrayLike, baseline_values: ArrayLike, confidence: float = DEFAULT_CONFIDENCE) -> Comparison:
    """Compare a system with a baseline by a two-sided paired t-test.

    Args:
        values: The system's value on each query, of shape `[queries]`.
        baseline_values: The baseline's values on the same queries.
        confidence: The level of the confidence interval.

    Returns:
        The comparison. As it is the only one, `p_adjusted` equals `p`.
    """
    values = np.asarray(values, np.float64)
    baseline_values = np.asarray(baseline_values, np.float64)
    if values.shape != baseline_values.shape or values.size == 0:
        raise InputError(
            f"`values` and `baseline_values` must have the same non-empty shape, "
            f"not {values.shape} and {baseline_values.shape}"
        )
    differences = values - baseline_values
    p_value = _compute_p_value(differences)
    interval = compute_mean_interval(differences, confidence)
    return Comparison(
        difference=float(differences.mean()),
        p=p_value,
        wins=int(np.count_nonzero(differences > 0)),
        losses=int(np.count_nonzero(differences < 0)),
        low=interval.low,
        high=interval.high,
        p_adjusted=p_value,
    )


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for multiple comparisons by Holm's (1979) step-down method.

    The i-th smallest of m p-values is multiplied by `m - i + 1`, which controls the family-wise error rate.

    >>> adjust_p_values([0.04, 0.01, 0.03])
    [0.06, 0.03, 0.06]

    Args:
        p_values: The p-values of one family of tests.

    Returns:
        The adjusted p-values, in the same order.
    """
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, np.float64)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted.tolist()
