"""Standardizing numeric columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
lazy from jaxtyping import Float

from jaxnets.errors import InputError
from jaxnets.resources import map_in_threads

_MAX_Z_SCORE = 10
_MAX_MEAN_Z_SCORE = 1000  # of a column's mean from 0; beyond it, float32 has under four digits for the variation
_MAX_MAGNITUDE = 1e30  # within the range of float32
_BLOCK_SIZE = 1 << 17  # floats that stay in the cache
_QUANTILE_COUNT = 33
_MAX_QUANTILE_ROWS = 50_000


def _split_rows(matrix: np.ndarray) -> list[slice]:
    row_count = max(1, _BLOCK_SIZE // matrix.shape[1])
    return [slice(start, start + row_count) for start in range(0, len(matrix), row_count)]


@dataclass(frozen=True, eq=False)
class Scaler:
    """Each column's z-score, (x − mean) / deviation, clipped to ±10. A missing value gets 0, and an indicator.

    `encode` runs on the host and `standardize` in JAX. A column whose digits float32 would lose, such as a timestamp,
    is standardized by `encode`, in float64.

    Attributes:
        mean: Each column's mean.
        inverse_deviation: The inverse of its standard deviation, or 0 if it was constant.
        incomplete_columns: The indices of the columns that had missing values.
        quantiles: Evenly spaced quantiles of each column after `encode`, of shape `[column_count, quantile_count]`.
    """

    mean: np.ndarray
    inverse_deviation: np.ndarray
    incomplete_columns: tuple[int, ...] = ()
    quantiles: np.ndarray | None = None

    @classmethod
    def fit(cls, matrix: np.ndarray, *, with_quantiles: bool = False) -> Self:
        """Compute the statistics of a matrix of shape `[row_count, column_count]`, in which NaN is missing."""
        column_count = matrix.shape[1]
        origin = np.nan_to_num(np.fmin.reduce(matrix, axis=0).astype(np.float64))  # avoids cancellation
        counts, sums, square_sums = np.zeros((3, column_count))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in _split_rows(matrix):
                block = matrix[rows] - origin
                is_missing = np.isnan(block)
                block[is_missing] = 0
                counts += len(block) - np.count_nonzero(is_missing, axis=0)
                sums += block.sum(axis=0)
                square_sums += np.einsum("ij,ij->j", block, block)
            mean = sums / np.maximum(counts, 1)
            deviation = np.sqrt(np.maximum(square_sums / np.maximum(counts, 1) - mean**2, 0))
        if not np.isfinite(deviation).all():
            raise InputError(f"the numbers in numeric column {np.isfinite(deviation).argmin() + 1} are too large")
        incomplete_columns = tuple(np.flatnonzero(counts < len(matrix)).tolist())
        scaler = cls(origin + mean, 1 / np.where(deviation > 0, deviation, np.inf), incomplete_columns)
        return replace(scaler, quantiles=scaler._compute_quantiles(matrix)) if with_quantiles else scaler

    def _compute_quantiles(self, matrix: np.ndarray) -> np.ndarray:
        rows = np.random.default_rng(0).permutation(len(matrix))[:_MAX_QUANTILE_ROWS]
        sample = self.encode(matrix[rows])
        sample[:, np.isnan(sample).all(axis=0)] = 0
        # Quantiles that are values of the column make ties exact.
        return np.nanquantile(sample, np.linspace(0, 1, _QUANTILE_COUNT), axis=0, method="nearest").T.copy()

    @property
    def output_size(self) -> int:
        """The number of columns that `standardize` returns."""
        return len(self.mean) + len(self.incomplete_columns)

    @cached_property
    def _needs_float64(self) -> np.ndarray:
        is_constant = self.inverse_deviation == 0
        is_in_range = (self.inverse_deviation > 1 / _MAX_MAGNITUDE) & (self.inverse_deviation < _MAX_MAGNITUDE)
        is_far_from_zero = np.abs(self.mean) * self.inverse_deviation > _MAX_MEAN_Z_SCORE
        return np.where(is_constant, np.abs(self.mean) > _MAX_MAGNITUDE, is_far_from_zero | ~is_in_range)

    def encode(self, matrix: np.ndarray) -> np.ndarray:
        """Convert a matrix of shape `[row_count, column_count]` to float32."""
        encoded = np.empty(matrix.shape, np.float32)
        columns = np.flatnonzero(self._needs_float64)

        def encode_rows(rows: slice) -> None:
            with np.errstate(over="ignore"):
                encoded[rows] = matrix[rows]
                encoded[rows, columns] = (matrix[rows, columns] - self.mean[columns]) * self.inverse_deviation[columns]
            np.clip(encoded[rows], np.finfo(np.float32).min, np.finfo(np.float32).max, out=encoded[rows])

        list(map_in_threads(encode_rows, _split_rows(matrix)))
        return encoded

    def _append_indicators(self, values: Array, is_missing: Array) -> Array:
        if not self.incomplete_columns:
            return values
        return jnp.concatenate(
            [values, is_missing[..., np.array(self.incomplete_columns)]], axis=-1, dtype=values.dtype
        )

    def standardize(self, numbers: Float[Array, "... columns"]) -> Float[Array, "... outputs"]:
        """Return the z-scores of encoded `numbers`, followed by the indicators of missing values."""
        mean = jnp.broadcast_to(np.where(self._needs_float64, 0, self.mean).astype(np.float32), numbers.shape)
        scale = np.where(self._needs_float64, 1, self.inverse_deviation).astype(np.float32)
        is_missing = jnp.isnan(numbers)
        z_scores = (jnp.where(is_missing, mean, numbers) - mean) * jnp.broadcast_to(scale, numbers.shape)
        return self._append_indicators(jnp.clip(z_scores, -_MAX_Z_SCORE, _MAX_Z_SCORE), is_missing)

    def rank(self, numbers: Float[Array, "... columns"]) -> Float[Array, "... outputs"] | None:
        """Interpolate `quantiles`, if there are any, to ranks in `[0, 1]`. Ties get their mean rank, and NaN ½."""
        if self.quantiles is None:
            return None
        is_missing = jnp.isnan(numbers)
        widths = np.diff(self.quantiles)
        shape = (*numbers.shape, widths.shape[-1])
        offsets = jnp.where(is_missing, 0, numbers)[..., None] - jnp.broadcast_to(self.quantiles[:, :-1], shape)
        fractions = jnp.clip(offsets / jnp.broadcast_to(np.where(widths > 0, widths, 1), shape), 0, 1)
        ranks = jnp.where(jnp.broadcast_to(widths > 0, shape), fractions, (jnp.sign(offsets) + 1) / 2).mean(axis=-1)
        is_uninformative = is_missing | jnp.broadcast_to(self.inverse_deviation == 0, numbers.shape)
        return self._append_indicators(jnp.where(is_uninformative, 0.5, ranks), is_missing)
