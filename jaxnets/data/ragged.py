"""Variable-length rows of ids, stored in one flat array."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

PADDING_ID = -1
"""Fills the positions after a row's end in a padded batch."""

EOS_ID = 0
"""The end-of-sequence token of every vocabulary."""


@dataclass(frozen=True, eq=False)
class RaggedArray:
    """Rows of different lengths. Row `i` is `values[starts[i] : starts[i] + lengths[i]]`.

    >>> rows = RaggedArray.from_rows([[5, 6, 7], [], [8]])
    >>> rows.to_padded(np.array([2, 0]), width=2).tolist()
    [[8, -1], [5, 6]]

    Attributes:
        values: The rows' elements, of shape `[value_count]`.
        lengths: The length of each row, of shape `[row_count]`.
        explicit_starts: The start of each row in `values`, for a view whose rows overlap or leave gaps. By default
            the rows are contiguous.
    """

    values: np.ndarray
    lengths: np.ndarray
    explicit_starts: np.ndarray | None = None

    @classmethod
    def from_rows(cls, rows: Iterable[Iterable[int]]) -> RaggedArray:
        """Build an int32 array from rows of ids, in one pass."""
        values = array("i")
        offsets = array("q", [0])
        for row in rows:
            values.extend(row)
            offsets.append(len(values))
        return cls(np.array(values, np.int32), np.diff(offsets))

    @classmethod
    def from_offsets(cls, values: np.ndarray, offsets: np.ndarray) -> RaggedArray:
        """Build an array whose row `i` is `values[offsets[i] : offsets[i + 1]]`."""
        return cls(values[offsets[0] : offsets[-1]], np.diff(offsets))

    @classmethod
    def concatenate(cls, arrays: Sequence[RaggedArray]) -> RaggedArray:
        """Return the rows of one or more arrays, in order."""
        values = np.concatenate([ragged._get_contiguous_values() for ragged in arrays])
        lengths = np.concatenate([ragged.lengths for ragged in arrays])
        return cls(values, lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row_index: int) -> np.ndarray:
        start = self.starts[row_index]
        return self.values[start : start + self.lengths[row_index]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    @cached_property
    def starts(self) -> np.ndarray:
        """The start of each row in `values`, of shape `[row_count]`."""
        if self.explicit_starts is not None:
            return self.explicit_starts
        return self.offsets[:-1]

    @cached_property
    def offsets(self) -> np.ndarray:
        """The cumulative lengths, starting at 0, of shape `[row_count + 1]`."""
        return np.cumulative_sum(self.lengths, dtype=np.int64, include_initial=True)

    @property
    def row_indices(self) -> np.ndarray:
        """The row of each element, of shape `[lengths.sum()]`."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, row_indices: np.ndarray | slice) -> RaggedArray:
        """Return a contiguous copy of the rows that an index array, a boolean mask or a slice selects."""
        view = RaggedArray(self.values, self.lengths[row_indices], self.starts[row_indices])
        return RaggedArray(view._get_contiguous_values(), view.lengths)

    def merge_rows(self, first: np.ndarray, last: np.ndarray) -> RaggedArray:
        """Return a view whose row `i` is rows `first[i]` to `last[i]`, inclusive, of this contiguous array."""
        starts = self.starts[first]
        ends = self.starts[last] + self.lengths[last]
        return RaggedArray(self.values, ends - starts, starts)

    def append_eos(self) -> RaggedArray:
        """Return a copy with `EOS_ID` after each row."""
        values = np.insert(self._get_contiguous_values(), self.offsets[1:], EOS_ID)
        return RaggedArray(values, self.lengths + 1)

    def to_stream(self) -> np.ndarray:
        """Return a language model's int32 token stream: `EOS_ID`, then each row followed by `EOS_ID`."""
        return np.concatenate([[EOS_ID], self.append_eos().values], dtype=np.int32)

    def to_padded(self, row_indices: np.ndarray, width: int, skip: int = 0) -> np.ndarray:
        """Gather rows into a dense batch.

        Args:
            row_indices: The rows to gather, of shape `[batch_size]`.
            width: The number of columns. Longer rows are truncated, and shorter ones padded with `PADDING_ID`.
            skip: The number of leading elements to drop from each row.

        Returns:
            An int32 array of shape `[batch_size, width]`.
        """
        positions = skip + np.arange(width)
        mask = positions < self.lengths[row_indices, None]
        value_indices = self.starts[row_indices, None] + positions
        padded = np.full(mask.shape, PADDING_ID, np.int32)
        padded[mask] = self.values[value_indices[mask]]
        return padded

    def _get_contiguous_values(self) -> np.ndarray:
        """Return the rows' elements without overlaps or gaps."""
        if self.explicit_starts is None:
            return self.values
        shifts = np.repeat(self.explicit_starts - self.offsets[:-1], self.lengths)
        return self.values[np.arange(len(shifts)) + shifts]


def pack_id_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pack pairs of 32-bit ids into int64 keys. A key is negative if either of its ids is."""
    return (first.astype(np.int64) << 32) | second
