"""Correlation coefficients, which are NaN where they are undefined."""

import math

import numpy as np
from numpy.typing import ArrayLike


def compute_ranks(values: ArrayLike) -> np.ndarray:
    """Return ranks from 1, with the mean rank for ties, as `scipy.stats` does after a much slower import.

    >>> compute_ranks([30, 10, 30]).tolist()
    [2.5, 1.0, 2.5]
    """
    values = np.asarray(values)
    if np.isnan(values).any():
        return np.full(values.shape, np.nan)
    _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return ranks[indices]


def compute_pearson(first: ArrayLike, second: ArrayLike) -> float:
    """Compute Pearson's linear correlation coefficient.

    Args:
        first: Values of shape `[count]`.
        second: Values of shape `[count]`.

    Returns:
        The coefficient, or NaN if either argument is constant or `count < 2`.
    """
    if _is_constant(first) or _is_constant(second):
        return math.nan
    return float(np.corrcoef(np.asarray(first), np.asarray(second))[0, 1])


def compute_spearman(first: ArrayLike, second: ArrayLike) -> float:
    """Compute Spearman's rank correlation coefficient. Tied values get their mean rank.

    >>> round(compute_spearman([1, 2, 3], [1, 10, 1000]), 6)
    1.0

    Args:
        first: Values of shape `[count]`.
        second: Values of shape `[count]`.

    Returns:
        The coefficient, or NaN if either argument is constant or `count < 2`.
    """
    return compute_pearson(compute_ranks(first), compute_ranks(second))


def _is_constant(values: ArrayLike) -> bool:
    return len(np.unique(values)) < 2
