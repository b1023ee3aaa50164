"""Scaling features of any magnitude and tail to about zero mean and unit variance. This module imports no JAX."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

_SAMPLE_SIZE = 50_000
_MAX_SCALED_VALUE = 10.0


class FeatureScaler(NamedTuple):
    """Computes (asinh((x − median) / spread) − mean) × scale: linear near the median, logarithmic far from it.

    Each attribute has the shape `[feature_count]`. `scale` is 0 for a feature that never varied.
    """

    median: np.ndarray
    spread: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> FeatureScaler:
        """Estimate the statistics from a sample of `features`, of shape `[row_count, feature_count]`."""
        sample = features[np.random.default_rng(0).permutation(len(features))[:_SAMPLE_SIZE]]
        statistics = []
        for index, values in enumerate(sample.T):
            is_constant = (np.nan_to_num(values) == np.nan_to_num(values[0])).all()
            statistics.append(_compute_statistics(features[:, index] if is_constant else values))  # it may be rare
        return cls(*np.array(statistics, np.float64).T.copy())

    def transform[Array](self, features: Array, array_module: ModuleType) -> Array:
        """Scale `features`, of shape `[..., feature_count]`. NaN, a missing value, becomes the mean.

        Args:
            features: The raw values.
            array_module: `numpy` or `jax.numpy`.
        """
        is_missing = array_module.isnan(features)
        median, spread, mean, scale = (array_module.broadcast_to(values, is_missing.shape) for values in self)
        centered = array_module.where(is_missing, 0, features - median)
        scaled = (array_module.arcsinh(centered / spread) - mean) * scale
        scaled = array_module.where(is_missing | array_module.isnan(scaled), 0, scaled)
        return array_module.clip(scaled, -_MAX_SCALED_VALUE, _MAX_SCALED_VALUE)


def _compute_statistics(values: np.ndarray) -> list[float]:
    """Return one feature's median, spread, mean and scale."""
    values = values[~np.isnan(values)].astype(np.float64)
    median = float(np.median(values)) if len(values) else 0.0
    distances = np.abs(values[values != median] - median)
    if not len(distances):
        return [median, 1.0, 0.0, 0.0]
    spread = min(2 * float(np.median(distances)), float(np.finfo(np.float32).max))
    compressed = np.arcsinh((values - median) / spread)
    return [median, spread, compressed.mean(), 1 / compressed.std()]
