"""What every format's reader produces: batches of raw cells, their locations, and notes on what was left out."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

lazy import numpy as np
lazy import pyarrow as pa

from jaxnets.errors import quote_excerpt, warn_input

type Cells = pa.Array | Sequence[object]

ROWS_PER_BATCH = 1 << 14
_MAX_QUOTED_NAMES = 12


def quote_names(names: Sequence[str]) -> str:
    """List column names in a message."""
    listing = ", ".join(quote_excerpt(name, 30) for name in names[:_MAX_QUOTED_NAMES]) or "none"
    if len(names) > _MAX_QUOTED_NAMES:
        return f"{listing} and {len(names) - _MAX_QUOTED_NAMES:,} more"
    return listing


@dataclass(frozen=True)
class Locations:
    """Where each row came from: row `i` is `prefixes[prefix_indices[i]]` followed by `row_numbers[i]`."""

    prefixes: Sequence[str]
    prefix_indices: np.ndarray
    row_numbers: np.ndarray

    @classmethod
    def from_numbers(cls, prefix: str, row_numbers: Sequence[int] | np.ndarray) -> Self:
        """Locate rows of one source. `prefix` is such as `"a.csv, line"` or `"row"`."""
        return cls([prefix], np.zeros(len(row_numbers), np.uint8), np.asarray(row_numbers, np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence[Locations]) -> Self:
        """Join the locations of consecutive batches."""
        prefixes, indices = [], []
        index_type = np.min_scalar_type(sum(len(part.prefixes) for part in parts))
        for part in parts:
            indices.append(part.prefix_indices.astype(index_type) + len(prefixes))
            prefixes += part.prefixes
        return cls(prefixes, np.concatenate(indices), np.concatenate([part.row_numbers for part in parts]))

    def __len__(self) -> int:
        return len(self.row_numbers)

    def describe(self, row: int) -> str:
        """Return a row's location, such as `a.csv, line 7`."""
        return f"{self.prefixes[self.prefix_indices[row]]} {self.row_numbers[row]}"

    def take(self, rows: np.ndarray) -> Self:
        """Select rows by indices or by a mask."""
        return type(self)(self.prefixes, self.prefix_indices[rows], self.row_numbers[rows])


@dataclass(frozen=True)
class RawBatch:
    """Consecutive rows of one table.

    Attributes:
        names: The header. Later batches of the table may have more names.
        header_location: Where the header is, for messages.
        locations: Where each row is.
        get_cells: Returns a column, given its name and whether a record must have that key.
    """

    names: Sequence[str]
    header_location: str
    locations: Locations
    get_cells: Callable[[str, bool], Cells]


class Notes:
    """Collects what was guessed or left out, so that each cause gives one warning however many files have it."""

    def __init__(self) -> None:
        self._messages: dict[str, None] = {}
        self._skipped_counts: Counter[str] = Counter()
        self._first_locations: dict[str, str] = {}
        self._unused_columns: dict[str, None] = {}
        self._fields_option: str | None = None

    def add(self, message: str) -> None:
        self._messages[message] = None

    def add_skipped(self, description: str, count: int, first_location: str) -> None:
        self._skipped_counts[description] += count
        self._first_locations.setdefault(description, first_location)

    def add_skipped_rows(self, description: str, locations: Locations, is_skipped: np.ndarray) -> None:
        if is_skipped.any():
            self.add_skipped(description, int(is_skipped.sum()), locations.describe(int(is_skipped.argmax())))

    def add_unused_columns(self, names: Sequence[str], fields_option: str | None) -> None:
        self._unused_columns |= dict.fromkeys(names)
        self._fields_option = fields_option

    def emit_warnings(self) -> None:
        """Issue an `InputWarning` for each cause."""
        for message in self._messages:
            warn_input(message)
        for description, count in self._skipped_counts.items():
            warn_input(f"skipped {count:,} {description} (first: {self._first_locations[description]})")
        if self._unused_columns:
            hint = f"; `{self._fields_option}` names the columns to read" if self._fields_option else ""
            warn_input(f"left out the columns {quote_names(list(self._unused_columns))}{hint}")
