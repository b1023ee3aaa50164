"""What CSV and spreadsheets share: a grid of strings under a header, with titles, blank rows and repeated headers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from jaxnets.data.batches import Locations, Notes, RawBatch, quote_names
from jaxnets.data.columns import find_among, find_blank, strip_strings
from jaxnets.data.headers import count_matches
from jaxnets.data.numbers import is_number
from jaxnets.data.schema import Schema
from jaxnets.data.sources import UnreadableError
from jaxnets.errors import InputError

HEADER_SEARCH_ROWS = 50


def _count_filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


@dataclass(frozen=True)
class Header:
    """A header's cells. `row_index` is `None` if the file has no header and the schema implies it."""

    cells: Sequence[str]
    row_index: int | None
    delimiter: str = ","

    @classmethod
    def guess(cls, rows: Sequence[Sequence[str]]) -> Self:
        """Take the first row that is as wide as most rows and is no title, for lack of known names."""
        widths = Counter(len(row) for row in rows if _count_filled(row))
        width = max(widths, key=lambda width: (widths[width], width > 1), default=1)
        min_filled_count = 2 if width > 2 else 1
        indices = (
            index for index, row in enumerate(rows) if len(row) >= width and _count_filled(row) >= min_filled_count
        )
        index = next(indices, 0)
        return cls(rows[index], index)

    @property
    def row_count(self) -> int:
        """The number of rows above the data."""
        return 0 if self.row_index is None else self.row_index + 1

    def report(self, prefix: str, rows: Sequence[Sequence[str]], schemas: Sequence[Schema], notes: Notes) -> None:
        """Note an implied header, or the titles among the first `rows`. Raise if the header looks like data."""
        if self.row_index is None:
            notes.add(f"found no header, so the columns are read as {quote_names(self.cells)}; add one to change that")
            return
        if not count_matches(schemas, self.cells) and all(map(is_number, self.cells)):
            raise UnreadableError(
                f"{prefix} {self.row_count}: the first row holds numbers; add a header that names the columns"
            )
        if titles := [index for index, row in enumerate(rows[: self.row_index]) if _count_filled(row)]:
            notes.add_skipped("rows above the header", len(titles), f"{prefix} {titles[0] + 1}")


def choose_header_row(rows: Sequence[Sequence[str]], schemas: Sequence[Schema]) -> int | None:
    """Return the index of the first row with the most known names, if any row has a schema's required columns."""
    match_counts = [count_matches(schemas, row) for row in rows]
    if not any(match_counts):
        return None
    first, *others = (index for index, count in enumerate(match_counts) if count == max(match_counts))
    # A lone name is either the header of one column, or a title above a wider header. Sentences are no header.
    if _count_filled(rows[first]) == 1 and others:
        row = rows[others[0]]
        is_adjacent = not any(map(_count_filled, rows[first + 1 : others[0]]))
        if is_adjacent and _count_filled(row) > 1 and not any(" " in cell for cell in row):
            return others[0]
    return first


@dataclass(frozen=True)
class Grid:
    """Columns of strings, as many as the header has. `cell_counts` are the rows' own widths, if those vary."""

    columns: Sequence[pa.Array]
    locations: Locations
    cell_counts: np.ndarray | None = None

    @classmethod
    def from_rows(cls, rows: list[list[str]], locations: Locations, header: Header) -> Self:
        """Transpose `rows`, which are padded in place. Raise for a row with more values than `header` has names."""
        width = len(header.cells)
        cell_counts = np.fromiter(map(len, rows), np.int64, len(rows))
        for index in np.flatnonzero(cell_counts != width).tolist():
            row = rows[index]
            if _count_filled(row[width:]):
                raise InputError(
                    f"{locations.describe(index)}: {len(row)} cells, but the table has {width} columns; "
                    f"put quotes around text that holds {header.delimiter!r}"
                )
            rows[index] = row[:width] + [""] * (width - len(row))
        columns = zip(*rows, strict=True) if rows else [()] * width
        return cls([pa.array(column, pa.large_string()) for column in columns], locations, cell_counts)

    def find_rows(self, test_column: Callable[[int, pa.Array], np.ndarray]) -> np.ndarray:
        """Return a mask of the rows in which `test_column(index, cells)` holds for every column."""
        mask = np.ones(len(self.locations), bool)
        for index, column in enumerate(self.columns):
            if not mask.any():
                break
            mask &= test_column(index, column)
        return mask

    def drop_rows(self, is_dropped: np.ndarray) -> Grid:
        if not is_dropped.any():
            return self
        is_kept = ~is_dropped
        cell_counts = None if self.cell_counts is None else self.cell_counts[is_kept]
        return Grid([column.filter(is_kept) for column in self.columns], self.locations.take(is_kept), cell_counts)


def _drop_non_data_rows(grid: Grid, header: Header, notes: Notes) -> Grid:
    def equals_header(index: int, cells: pa.Array) -> np.ndarray:
        name = header.cells[index].strip()
        return find_among(strip_strings(cells), [name, "\ufeff" + name])  # joined files keep their byte-order marks

    is_blank = grid.find_rows(lambda _, cells: find_blank(cells))
    if len(header.cells) == 1:
        notes.add_skipped_rows("empty rows", grid.locations, is_blank)
    is_header = grid.find_rows(equals_header)
    notes.add_skipped_rows("repeated headers", grid.locations, is_header)
    return grid.drop_rows(is_blank | is_header)


def make_batch(grid: Grid, header: Header, schemas: Sequence[Schema], notes: Notes) -> RawBatch:
    """Name the columns of `grid`, and drop the rows and the unnamed columns that hold no data."""
    if len(header.cells) > 1 or not any(schema.keep_blank_rows for schema in schemas):
        grid = _drop_non_data_rows(grid, header, notes)
    names = [cell.strip() or f"Unnamed: {index}" for index, cell in enumerate(header.cells)]
    index_by_name = {name: index for index, name in enumerate(names)}

    def get_cells(name: str, is_required: bool) -> pa.Array:
        index = index_by_name[name]
        if grid.cell_counts is not None and (is_short := grid.cell_counts <= index).any():
            row = int(is_short.argmax())
            raise InputError(
                f"{grid.locations.describe(row)}: {grid.cell_counts[row]} cells, but the table has {len(names)} columns"
            )
        return grid.columns[index]

    used_names = [
        name
        for name, cell, column in zip(names, header.cells, grid.columns, strict=True)
        if cell.strip() or not find_blank(column).all()
    ]
    return RawBatch(used_names, f"{grid.locations.prefixes[0]} {header.row_count or 1}", grid.locations, get_cells)
