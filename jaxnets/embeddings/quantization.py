"""Scalar quantization of a matrix to a few bits for each number."""

from dataclasses import dataclass

import numpy as np

from jaxnets.similarity import compute_inverse_norms, l2_normalize, slice_row_blocks

_STEP_BY_BITS = {1: 1.596, 2: 0.996, 3: 0.586, 4: 0.335, 5: 0.188, 6: 0.104, 7: 0.057, 8: 0.031}
"""The uniform step with the least squared error for a standard normal variable."""
_MAX_CALIBRATION_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class QuantizedMatrix:
    """A matrix whose row i is about `norms[i] * (offsets + steps * levels[i])`. Indexing decodes rows.

    Attributes:
        codes: Each row's levels as `bits` bit planes, uint8 of shape `[row_count, ceil(dim * bits / 8)]`.
        norms: Of shape `[row_count]`.
        offsets: Of shape `[dim]`.
        steps: Of shape `[dim]`.
        bits: Bits for each number.
    """

    codes: np.ndarray
    norms: np.ndarray
    offsets: np.ndarray
    steps: np.ndarray
    bits: int

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), len(self.steps)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        dim = len(self.steps)
        planes = np.unpackbits(self.codes[rows], axis=1, count=self.bits * dim).reshape(-1, self.bits, dim)
        levels = sum(planes[:, bit] << bit for bit in range(self.bits))
        return self.norms[rows, None] * (self.offsets[None, :] + self.steps[None, :] * levels)


type Matrix = np.ndarray | QuantizedMatrix


def dequantize(matrix: Matrix) -> np.ndarray:
    """Return all rows as float32."""
    if isinstance(matrix, np.ndarray):
        return matrix
    decoded = np.empty(matrix.shape, np.float32)
    for rows in slice_row_blocks(*matrix.shape):
        decoded[rows] = matrix[rows]
    return decoded


def quantize(matrix: Matrix, bits: int) -> QuantizedMatrix:
    """Quantize the rows' directions on a uniform grid, centred and scaled for each column, and keep their norms."""
    row_count, dim = matrix.shape
    sample = l2_normalize(matrix[:: max(1, row_count // _MAX_CALIBRATION_ROWS)])
    max_level = 2**bits - 1
    steps = np.maximum(_STEP_BY_BITS[bits] * sample.std(axis=0), np.finfo(np.float32).eps)
    offsets = sample.mean(axis=0) - steps * (max_level / 2)

    codes = np.empty((row_count, -(-dim * bits // 8)), np.uint8)
    norms = np.empty(row_count, np.float32)
    for rows in slice_row_blocks(row_count, dim):
        block = matrix[rows]
        levels = np.rint((l2_normalize(block) - offsets) / steps).clip(0, max_level).astype(np.uint8)
        codes[rows] = np.packbits(np.hstack([(levels >> bit) & 1 for bit in range(bits)]), axis=1)
        norms[rows] = np.linalg.norm(block, axis=1) * compute_inverse_norms(offsets + steps * levels)
    return QuantizedMatrix(codes, norms, offsets, steps, bits)
