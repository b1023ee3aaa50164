"""Tables of sources and targets, and their ids as padded arrays."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxnets.data.batches import Locations
from jaxnets.data.options import TableOptions
from jaxnets.data.ragged import RaggedArray
from jaxnets.data.schema import Column, Schema
from jaxnets.data.table import Table, read_table
from jaxnets.data.units import normalize_spacing
from jaxnets.errors import InputError
from jaxnets.outputs import StrPath
from jaxnets.seq2seq.options import TableSource
from jaxnets.training.batches import by_width

MAX_TOKENS = 1024
"""The maximum length of a text. Attention takes memory in proportion to the product of both lengths."""

_ALIASES = {"source": ("src",), "target": ("tgt",)}
_GUESSES = {"source": ("input",), "target": ("output",)}
_TOKEN_COST = 4
"""The time for a padded token, relative to what `by_width` assumes."""


class Columns(NamedTuple):
    """The headers of the two columns."""

    source: str = "source"
    target: str = "target"


@dataclass(frozen=True)
class Pairs:
    """Texts with normalized spacing. `targets` is empty if only sources were read."""

    sources: list[str]
    targets: list[str]
    locations: Locations

    def __len__(self) -> int:
        return len(self.sources)

    def take(self, rows: np.ndarray) -> Pairs:
        """Select rows by indices or by a mask."""
        indices = np.arange(len(self))[rows]
        sources = [self.sources[index] for index in indices.tolist()]
        targets = [self.targets[index] for index in indices.tolist()]
        return Pairs(sources, targets, self.locations.take(indices))

    def group_rows(self) -> list[list[int]]:
        """Return the rows of each distinct source, in order of first occurrence."""
        rows_by_source: dict[str, list[int]] = {}
        for row, source in enumerate(self.sources):
            rows_by_source.setdefault(source, []).append(row)
        return list(rows_by_source.values())


class PairIds(NamedTuple):
    """The ids of sources and of their targets. Each row ends with `EOS_ID`."""

    sources: RaggedArray
    targets: RaggedArray

    def pad_buckets(self, passes: float) -> list[tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]]:
        """Return the row indices and the padded `(sources, targets)` of each bucket of `by_width`."""
        return [
            (rows, (self.sources.to_padded(rows, source_width), self.targets.to_padded(rows, target_width)))
            for rows, (source_width, target_width) in by_width(
                (self.sources.lengths, self.targets.lengths), passes=_TOKEN_COST * passes
            )
        ]


def pad_rows(ids: RaggedArray) -> np.ndarray:
    """Return all rows, padded to the length of the longest."""
    return ids.to_padded(np.arange(len(ids)), int(ids.lengths.max(initial=1)))


def terminate_rows(ids: RaggedArray, get_location: Callable[[int], str]) -> RaggedArray:
    """Append `EOS_ID` to each row, after checking that none has over `MAX_TOKENS` ids."""
    is_too_long = ids.lengths > MAX_TOKENS
    if is_too_long.any():
        row = int(is_too_long.argmax())
        raise InputError(
            f"{get_location(row)}: the text has {ids.lengths[row]:,} tokens, and the limit is {MAX_TOKENS:,}; split it"
        )
    return ids.append_eos()


def _make_column(name: str, header: str) -> Column:
    override = None if header == name else header
    return Column(name, aliases=_ALIASES[name], guesses=_GUESSES[name], override=override, option=name)


def _get_texts(table: Table, name: str) -> list[str]:
    return list(map(normalize_spacing, table.to_list(name)))


def read_pairs(data: TableSource, columns: Columns, options: TableOptions, outputs: Collection[StrPath] = ()) -> Pairs:
    """Read at least one pair from a table or from `(source, target)` tuples. `outputs` are skipped in a directory."""
    schema = Schema(
        [_make_column("source", columns.source), _make_column("target", columns.target)],
        positional=("source", "target"),
    )
    table = read_table(data, schema, encoding=options.encoding, format=options.format, outputs=outputs)
    if not len(table):
        raise InputError("the table has no rows")
    return Pairs(_get_texts(table, "source"), _get_texts(table, "target"), table.locations)


def read_source_texts(data: TableSource, columns: Columns, options: TableOptions) -> Pairs:
    """Read sources from plain lines, a table or texts. A blank line is an empty source."""
    schema = Schema(
        [_make_column("source", columns.source)],
        scalar="source",
        ignore=_make_column("target", columns.target).headers,
        keep_blank_rows=True,
        plain_text=True,
        hint="Name the column with `source`, or pass `format='text'` to read each line as a source",
    )
    table = read_table(data, schema, encoding=options.encoding, format=options.format)
    sources = _get_texts(table, "source")
    header_pattern = "[ ,;]+".join(map(re.escape, columns))
    if sources and options.format is None and re.fullmatch(header_pattern, sources[0], re.IGNORECASE):
        raise InputError(f"{table.get_location(0)} looks like a table's header; pass `format='csv'`, or remove it")
    return Pairs(sources, [], table.locations)
