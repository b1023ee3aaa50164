"""Strings stored as flat arrays, so that an index opens without parsing them."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

MISSING = -1
"""The index of an item that is absent."""

_ERRORS = "surrogatepass"  # a file name may hold undecodable bytes
_BYTES_PER_SCATTERED_READ = 1 << 14  # verifying this much of a mapped array takes as long as verifying one string
_MAX_HASHED_STRINGS = 1 << 16  # hashing more would delay the first lookup by over 10 ms
_MAX_CHARACTER = chr(0x10FFFF)


@dataclass(frozen=True, eq=False)
class CachingRecord:
    """A dataclass whose cached properties are not pickled."""

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return the `len(lengths) + 1` boundaries of consecutive rows."""
    return np.cumulative_sum(lengths, dtype=np.int64, include_initial=True)


class _IndexTable(dict[str, int]):
    def __missing__(self, _string: str) -> int:
        return MISSING


class MergedStrings(NamedTuple):
    """The sorted union of two sets of strings, and the index in it of each string of either set."""

    strings: StringArray
    old_indices: np.ndarray
    new_indices: np.ndarray


@dataclass(frozen=True, eq=False)
class StringArray(CachingRecord):
    """UTF-8 strings that are decoded on access. The methods that search require ascending order.

    Attributes:
        data: The concatenated bytes.
        offsets: The boundaries of the strings in `data`.

    >>> StringArray.from_strings(["tea", "thé", "water"]).find_prefix_range("t")
    range(0, 2)
    """

    data: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_strings(cls, strings: Iterable[str] = ()) -> StringArray:
        encoded = [string.encode(errors=_ERRORS) for string in strings]
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        return cls(np.frombuffer(b"".join(encoded), np.uint8), compute_offsets(lengths))

    @classmethod
    def from_empty_strings(cls, count: int) -> StringArray:
        return cls(np.empty(0, np.uint8), np.zeros(count + 1, np.int64))

    @cached_property
    def _data_view(self) -> memoryview:
        return np.asarray(self.data).data

    @cached_property
    def _offset_view(self) -> memoryview:
        return np.require(np.asarray(self.offsets), requirements="A").data.cast("B").cast("q")

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> str:
        """Return one string. Unlike `select`, the first call verifies the whole array."""
        offsets = self._offset_view
        return str(self._data_view[offsets[index] : offsets[index + 1]], "utf-8", _ERRORS)

    def __iter__(self) -> Iterator[str]:
        offsets = np.asarray(self.offsets)
        return iter(self.decode_spans(offsets[:-1], offsets[1:]))

    @cached_property
    def _strings(self) -> list[str]:
        return list(self)

    def tolist(self) -> list[str]:
        """Return all strings, as a list that is cached and must not be modified."""
        return self._strings

    def decode_spans(self, starts: np.ndarray, ends: np.ndarray) -> list[str]:
        """Decode the byte ranges `[starts, ends)` of `data`."""
        is_bulk_read = len(starts) * _BYTES_PER_SCATTERED_READ > len(self.data)
        data = self._data_view if is_bulk_read else self.data
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        return [str(data[start:end], "utf-8", _ERRORS) if end > start else "" for start, end in spans]

    def select(self, indices: Sequence[int] | np.ndarray) -> list[str]:
        """Return the strings at `indices`, reading no others."""
        indices = np.asarray(indices, np.int64)
        return self.decode_spans(self.offsets[indices], self.offsets[indices + 1])

    def take(self, indices: np.ndarray) -> StringArray:
        """Copy the strings at `indices`. Consecutive ones are copied at once."""
        if not len(indices):
            return StringArray.from_strings()
        offsets = np.asarray(self.offsets)
        run_starts = np.flatnonzero(np.diff(indices) != 1) + 1
        starts = offsets[indices[np.append(0, run_starts)]]
        ends = offsets[indices[np.append(run_starts, len(indices)) - 1] + 1]
        data = b"".join(self._data_view[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True))
        return StringArray(np.frombuffer(data, np.uint8), compute_offsets(np.diff(offsets)[indices]))

    def append(self, other: StringArray) -> StringArray:
        """Return these strings followed by those of `other`."""
        offsets = np.concatenate([self.offsets[:-1], np.asarray(other.offsets) + len(self.data)])
        return StringArray(np.concatenate([np.asarray(self.data), np.asarray(other.data)]), offsets)

    @cached_property
    def find(self) -> Callable[[str], int]:
        """A function from a string to its index, or to `MISSING`."""
        if len(self) <= _MAX_HASHED_STRINGS:
            return _IndexTable(zip(self, count())).__getitem__
        return self._search

    def _search(self, string: str) -> int:
        index = bisect_left(self, string)
        return index if index < len(self) and self[index] == string else MISSING

    def find_prefix_range(self, prefix: str) -> range:
        """Return the indices of the strings that start with `prefix`."""
        return range(bisect_left(self, prefix), bisect_left(self, prefix + _MAX_CHARACTER))

    def merge(self, strings: Sequence[str]) -> MergedStrings:
        """Insert those of the distinct `strings` that are absent, keeping the order."""
        indices = np.fromiter(map(self.find, strings), np.int64, len(strings))
        absent_rows = sorted(np.flatnonzero(indices == MISSING).tolist(), key=strings.__getitem__)
        absent_strings = [strings[row] for row in absent_rows]
        indices[absent_rows] = len(self) + np.arange(len(absent_rows))
        positions = np.zeros(len(absent_strings), np.int64)
        if len(self):
            positions[:] = [bisect_left(self, string) for string in absent_strings]
        order = np.insert(np.arange(len(self)), positions, indices[absent_rows])
        merged_indices = invert_selection(order, len(order))
        merged = self.append(StringArray.from_strings(absent_strings)).take(order)
        return MergedStrings(merged, merged_indices[: len(self)], merged_indices[indices])


def invert_selection(indices: np.ndarray, count: int) -> np.ndarray:
    """Return the position in `indices` of each of `count` rows, and `MISSING` for a row that is not selected."""
    positions = np.full(count, MISSING, np.int32)
    positions[indices] = np.arange(len(indices))
    return positions
