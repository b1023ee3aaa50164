"""Delimited text (CSV, TSV): finding the delimiter and the header, and parsing rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

lazy import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import csv as arrow_csv
lazy from pyarrow.compute import MatchSubstringOptions

from jaxnets.data.batches import Locations, Notes, RawBatch
from jaxnets.data.headers import count_matches
from jaxnets.data.numbers import is_number
from jaxnets.data.schema import Schema
from jaxnets.data.sources import MAX_LINE_LENGTH, Source
from jaxnets.errors import InputError
lazy from jaxnets.data.arrow import call_kernel
lazy from jaxnets.data.grid import HEADER_SEARCH_ROWS, Grid, Header, choose_header_row, make_batch

DELIMITERS = "\t,;|"
_NO_DELIMITER = "\x1f"
"""What a one-column file is split at: a control character that text does not use."""
_ID_WITH_DIGIT = re.compile(r"\S*\d\S*")


def split_line(line: str, delimiter: str) -> list[str]:
    """Split one line into cells, with CSV quoting. A space as `delimiter` stands for any run of white space."""
    if delimiter == " ":
        return line.split()
    if '"' in line:
        try:
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            if delimiter != "\t":  # only TSV is written with no quoting
                return [line.rstrip("\n")]
    return line.rstrip("\n").split(delimiter)


def detect_delimiter(
    lines: Sequence[str], candidates: str = DELIMITERS, accept: Callable[[list[str]], bool] | None = None
) -> str | None:
    """Return the delimiter that splits the most lines into equally many cells, or `None` if none splits any.

    Args:
        lines: The first lines of a file.
        candidates: The possible delimiters. A tie goes to more cells, and then to the earlier candidate.
        accept: If given, only the lines whose cells it accepts are counted.

    >>> detect_delimiter(["a;1,5", "b;2", "c;3"])
    ';'
    """
    line_counts = Counter(
        (delimiter, len(cells))
        for delimiter in candidates
        for cells in (split_line(line, delimiter) for line in lines)
        if len(cells) > 1 and (accept is None or accept(cells))
    )
    if not line_counts:
        return None
    delimiter, _ = max(line_counts, key=lambda layout: (line_counts[layout], layout[1]))
    return delimiter


def find_positional_header(line: str, schemas: Sequence[Schema]) -> Header | None:
    """Return the implied header if `line` is tab-separated data, as an id with a digit or a number in it shows."""
    cells = [cell.strip() for cell in line.rstrip().split("\t")]
    for schema in schemas:
        names = schema.get_positional_headers(len(cells))
        if names is None or len(cells) == 1:
            continue
        evidence = []
        for cell, column in zip(cells, map(schema.get_column, schema.positional), strict=False):
            if column.kind == "id":
                evidence.append(_ID_WITH_DIGIT.fullmatch(cell) is not None)
            elif column.kind in ("number", "integer"):
                evidence.append(is_number(cell))
        if evidence and all(evidence):
            return Header(names, row_index=None, delimiter="\t")
    return None


def find_header(lines: Sequence[str], schemas: Sequence[Schema]) -> Header:
    """Find the header among the first `lines`, which are not all blank. It need not fit any of `schemas`."""

    def is_header(cells: list[str]) -> bool:
        return count_matches(schemas, cells) > 0

    delimiters = [detect_delimiter([line], accept=is_header) or _NO_DELIMITER for line in lines]
    rows = list(map(split_line, lines, delimiters, strict=True))
    index = choose_header_row(rows, schemas)
    first_index = next(index for index, line in enumerate(lines) if line.strip())
    # One cell that equals a column's name may be data, as in the third row of a file with no header.
    is_certain = index is not None and (index == first_index or count_matches(schemas, rows[index]) > 1)
    if not is_certain and (header := find_positional_header(lines[first_index], schemas)):
        return header
    if index is not None:
        return Header(rows[index], index, delimiters[index])
    delimiter = detect_delimiter(lines) or _NO_DELIMITER
    return replace(Header.guess([split_line(line, delimiter) for line in lines]), delimiter=delimiter)


def _has_simple_quoting(data: bytes, delimiter: str) -> bool:
    """Return whether every quoted cell is well-formed and on one line. Arrow would accept any other in silence."""
    separator = f"\\x{ord(delimiter):02x}"
    cell = rf'(?:"(?:[^"\n]|"")*"| *(?:[^" \n{separator}][^\n{separator}]*)?)'
    options = MatchSubstringOptions(rf"\A(?:{cell}[\n{separator}])*\z")
    return call_kernel("match_substring_regex", pa.array([data], pa.large_binary()), options=options)[0].as_py()


def _parse_regular_block(block: str, header: Header) -> list[pa.Array] | None:
    """Parse a block with Arrow, if each line is one row of the header's width."""
    data = block.encode()
    if '"' in block and not _has_simple_quoting(data, header.delimiter):
        return None
    names = [str(index) for index in range(len(header.cells))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=header.delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    return [column.combine_chunks() for column in table.columns]


class _Parser:
    """Parses the rows below a header. `line_number` is that of the next line."""

    def __init__(self, name: str, header: Header, blocks: Iterator[str]) -> None:
        self.name = name
        self.header = header
        self.blocks = blocks
        self.line_number = header.row_count + 1

    def parse_grids(self) -> Iterator[Grid]:
        remainder = ""
        while block := remainder or next(self.blocks, ""):
            remainder = ""
            if columns := _parse_regular_block(block, self.header):
                line_numbers = np.arange(self.line_number, self.line_number + len(columns[0]))
                self.line_number += len(line_numbers)
                yield Grid(columns, Locations.from_numbers(f"{self.name}, line", line_numbers))
            else:
                lines = list(io.StringIO(block))
                first_line_number = self.line_number
                yield self._parse_lines(lines)
                remainder = "".join(lines[self.line_number - first_line_number :])

    def _parse_lines(self, lines: list[str]) -> Grid:
        """Parse the rows that start in `lines`. If one runs past the end, `lines` is extended."""
        rows, line_numbers = [], []
        index = 0
        end = len(lines)
        while index < end:
            line_count = 1
            cells = lines[index][:-1].split(self.header.delimiter)
            if '"' in lines[index]:
                cells, line_count = self._parse_quoted(lines, index) or (cells, line_count)
            rows.append(cells)
            line_numbers.append(self.line_number)
            index += line_count
            self.line_number += line_count
        return Grid.from_rows(rows, Locations.from_numbers(f"{self.name}, line", line_numbers), self.header)

    def _follow_lines(self, lines: list[str], index: int) -> Iterator[str]:
        while True:
            if index == len(lines):
                lines.extend(io.StringIO(next(self.blocks, "")))
            if index == len(lines):
                return
            yield lines[index]
            index += 1

    def _parse_quoted(self, lines: list[str], index: int) -> tuple[list[str], int] | None:
        """Return the cells and the line count of a row with quoting, or `None` if its quotes are plain characters.

        Many TSV files and single columns are written with no quoting at all.
        """
        delimiter = self.header.delimiter
        width = len(self.header.cells)
        reader = csv.reader(self._follow_lines(lines, index), delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error as error:
            if delimiter in ("\t", _NO_DELIMITER):
                return None
            raise InputError(
                f"{self.name}, line {self.line_number}: a quote is not closed or doubled ({error})"
            ) from None
        if delimiter == "\t":
            is_full_row = [line.count("\t") + 1 >= width for line in lines[index : index + reader.line_num]]
            if is_full_row[0] and (len(cells) != width or any(is_full_row[1:])):
                return None
        return cells, reader.line_num


def _slice_blocks(blocks: Iterable[str], skipped_line_count: int) -> Iterator[str]:
    """Drop the first lines, and the blank lines that editors leave at the end."""
    blank_lines = ""
    for block in blocks:
        if skipped_line_count:
            *skipped_lines, block = block.split("\n", skipped_line_count)
            skipped_line_count -= len(skipped_lines)
        if content_length := len(block.rstrip()):
            end = block.index("\n", content_length) + 1
            yield blank_lines + block[:end]
            blank_lines = block[end:]
        else:
            blank_lines += block


def read_delimited(source: Source, schemas: Sequence[Schema], encoding: str, notes: Notes) -> Iterator[RawBatch]:
    """Yield the rows of a CSV or TSV file, in at least one batch unless the file is blank."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    lines = source.peek_lines(HEADER_SEARCH_ROWS, encoding)
    if not any(line.strip() for line in lines):
        if any(block.strip() for block in source.read_blocks(encoding)):
            raise InputError(f"{source.name}: no header in the first {HEADER_SEARCH_ROWS} lines")
        return
    header = find_header(lines, schemas)
    prefix = f"{source.name}, line"
    header.report(prefix, [split_line(line, header.delimiter) for line in lines], schemas, notes)
    blocks = _slice_blocks(source.read_line_blocks(encoding), header.row_count)
    # An empty batch lets the caller check the header before any row is parsed.
    yield make_batch(Grid.from_rows([], Locations.from_numbers(prefix, []), header), header, schemas, notes)
    for grid in _Parser(source.name, header, blocks).parse_grids():
        yield make_batch(grid, header, schemas, notes)
