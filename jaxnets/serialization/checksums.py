"""A CRC-32 for each block of an array, and arrays that verify their blocks as they are read."""

import math
import zlib

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxnets.errors import InputError

BLOCK_BYTES = 1 << 14
"""Part of the file format. A query that reads scattered rows verifies little more than those."""


def view_bytes(array: np.ndarray) -> np.ndarray:
    """Return the bytes of a C-contiguous array, without copying."""
    return array.reshape(-1).view(np.uint8)


def count_blocks(array: np.ndarray) -> int:
    return math.ceil(array.nbytes / BLOCK_BYTES)


def _compute_block_checksums(array: np.ndarray, block_indices: ArrayLike) -> np.ndarray:
    data = view_bytes(array).data
    offsets = (BLOCK_BYTES * np.asarray(block_indices)).tolist()
    return np.array([zlib.crc32(data[offset : offset + BLOCK_BYTES]) for offset in offsets], np.uint32)


def compute_checksums(array: np.ndarray) -> np.ndarray:
    """Return the checksum of each block of a C-contiguous array."""
    return _compute_block_checksums(array, np.arange(count_blocks(array)))


class VerifiedArray:
    """A read-only array in a mapped file. Indexing verifies only the blocks of the rows that it selects.

    `numpy.asarray` verifies all of it. No block is verified twice. Pickling gives a plain array.
    """

    def __init__(self, array: np.ndarray, checksums: np.ndarray, location: str) -> None:
        """Wrap `array`, whose blocks should have `checksums`. `location` names it in an error."""
        self.shape = array.shape
        self.dtype = array.dtype
        self.ndim = array.ndim
        self._array = array
        self._checksums = checksums
        self._location = location
        self._row_bytes = array.itemsize * math.prod(array.shape[1:])
        self._is_block_verified = np.zeros(len(checksums), bool)
        self._is_verified = False

    def __len__(self) -> int:
        return len(self._array)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if not self._is_verified:
            self._verify_blocks(np.arange(len(self._checksums)))
            self._is_verified = True
        return np.asarray(self._array, dtype, copy=copy)

    def __reduce__(self) -> tuple[object, ...]:
        return np.asarray, (np.asarray(self),)

    def __getitem__(self, key: ArrayLike | slice | tuple[ArrayLike | slice, ...]) -> np.ndarray:
        values = self._array[key]  # ty: ignore[invalid-argument-type]
        if not self._is_verified:
            self._verify_blocks(self._find_blocks(key[0] if isinstance(key, tuple) else key))
        return values

    def _find_blocks(self, row_key: object) -> np.ndarray:
        """Return the indices of the blocks that hold the selected rows, perhaps with duplicates."""
        if isinstance(row_key, slice):
            start, stop, step = row_key.indices(len(self))
            if step == 1:
                return np.arange(start * self._row_bytes // BLOCK_BYTES, -(-stop * self._row_bytes // BLOCK_BYTES))
            row_key = np.arange(start, stop, step)
        rows = np.asarray(row_key)
        if rows.dtype.kind not in "iu" or not self._row_bytes:
            return np.arange(len(self._checksums))
        first_bytes = rows.astype(np.int64).reshape(-1, 1) % max(len(self), 1) * self._row_bytes
        byte_offsets = np.append(np.arange(0, self._row_bytes, BLOCK_BYTES), self._row_bytes - 1)
        return ((first_bytes + byte_offsets) // BLOCK_BYTES).ravel()

    def _verify_blocks(self, block_indices: np.ndarray) -> None:
        pending = block_indices[~self._is_block_verified[block_indices]]
        if not len(pending):
            return
        pending = np.flatnonzero(np.bincount(pending))
        if (_compute_block_checksums(self._array, pending) != self._checksums[pending]).any():
            raise InputError(f"{self._location} fails its checksum; restore the file from a backup, or build it again")
        self._is_block_verified[pending] = True
        self._is_verified = bool(self._is_block_verified.all())
