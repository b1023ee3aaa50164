"""Choosing a file's format, and the readers of plain lines, JSON, Parquet and .xlsx."""

import io
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import batched, chain, islice
lazy from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile

from jaxnets.data.arrow import split_lines
from jaxnets.data.batches import ROWS_PER_BATCH, Locations, Notes, RawBatch, quote_names
from jaxnets.data.cells import format_cell
from jaxnets.data.columns import find_blank
from jaxnets.data.delimited import find_positional_header, read_delimited
from jaxnets.data.grid import HEADER_SEARCH_ROWS, Grid, Header, choose_header_row, make_batch
from jaxnets.data.lines import enumerate_blocks
from jaxnets.data.records import Record, RecordBatcher, batch_arrow, batch_records, make_column_batch
from jaxnets.data.schema import Schema
from jaxnets.data.sources import TABLE_SUFFIXES, Source, UnreadableError
from jaxnets.errors import InputError

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_JSON_DECODER = json.JSONDecoder(strict=False)  # a raw tab in a string is harmless


def detect_format(source: Source, schemas: Sequence[Schema], encoding: str) -> str:
    """Return the format that a file's suffix names, or else the one that its first lines have."""
    if source.suffix in TABLE_SUFFIXES:
        return TABLE_SUFFIXES[source.suffix]
    if source.peek_bytes().startswith(b"PAR1\x15"):
        return "parquet"
    lines = [line for line in source.peek_lines(HEADER_SEARCH_ROWS, encoding) if line.strip()]
    is_plain_text = any(schema.plain_text for schema in schemas)
    if _JSON_START.match("".join(lines)) and not (is_plain_text and source.suffix):
        return "jsonl"
    if not is_plain_text:
        return "csv"
    if lines and any(schema.positional for schema in schemas):
        has_tabs = all("\t" in line for line in lines)
        return "tsv" if has_tabs or find_positional_header(lines[0], schemas) else "text"
    return "text"


def _read_plain_lines(source: Source, schemas: Sequence[Schema], encoding: str) -> Iterator[RawBatch]:
    schema = next((schema for schema in schemas if schema.scalar), None)
    if schema is None or schema.scalar is None:
        names = quote_names([column.name for column in schemas[0].columns if not column.optional])
        raise UnreadableError(f"{source.name} is read as plain text, but a table with the columns {names} is needed")
    for first_line_number, block in enumerate_blocks(source.read_line_blocks(encoding)):
        lines = split_lines(block[:-1])
        rows = np.arange(len(lines)) if schema.keep_blank_rows else np.flatnonzero(~find_blank(lines))
        locations = Locations.from_numbers(f"{source.name}, line", first_line_number + rows)
        yield make_column_batch([schema.get_header(schema.scalar)], [lines.take(rows)], locations, source.name)


def _read_json_array(source: Source, encoding: str) -> Iterator[RawBatch]:
    text = "".join(source.read_blocks(encoding))
    try:
        records = _JSON_DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source.name}: not a valid JSON array ({error})") from None
    for row_number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            error_class = UnreadableError if row_number == 1 else InputError
            raise error_class(f"{source.name}, row {row_number}: not a JSON object")
    return batch_records(records, f"{source.name}, row")


def _parse_json_line(line: str) -> Record | str:
    """Return the object on a line, or the reason why there is none."""
    try:
        record = _JSON_DECODER.decode(line.lstrip("\ufeff"))  # joined files keep their byte-order marks
    except (ValueError, RecursionError) as error:
        return f"not JSON Lines, which has one object a line ({getattr(error, 'msg', error)})"
    return record if isinstance(record, dict) else "not a JSON object; JSON Lines has one object a line"


def _read_json_lines(source: Source, encoding: str) -> Iterator[RawBatch]:
    batcher = RecordBatcher()
    error_class = UnreadableError  # until a record shows that this is JSON Lines
    for first_line_number, block in enumerate_blocks(source.read_line_blocks(encoding)):
        records, line_numbers = [], []
        for line_number, line in enumerate(io.StringIO(block), first_line_number):
            if line.isspace():
                continue
            record = _parse_json_line(line)
            if isinstance(record, str):
                raise error_class(f"{source.name}, line {line_number}: {record}")
            error_class = InputError
            records.append(record)
            line_numbers.append(line_number)
        if records:
            yield batcher.make_batch(records, Locations.from_numbers(f"{source.name}, line", line_numbers))


def _read_parquet(source: Source) -> Iterator[RawBatch]:
    with source.open_seekable() as stream:
        try:
            file = ParquetFile(stream)
            yield from batch_arrow(file.schema_arrow, file.iter_batches(), f"{source.name}, row", source.name)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{source.name} is not Parquet, or is damaged: {error}") from None


def _read_sheet(
    rows: Iterator[Sequence[object]], prefix: str, schemas: Sequence[Schema], notes: Notes
) -> Iterator[RawBatch]:
    text_rows = ([format_cell(value) for value in row] for row in rows)
    first_rows = list(islice(text_rows, HEADER_SEARCH_ROWS))
    width = max(map(len, first_rows), default=0)
    if not any(map(any, first_rows)):
        return

    def pad_row(row: list[str]) -> list[str]:
        return row + [""] * (width - len(row))  # a sheet does not store a row's last cells if they are empty

    first_rows = list(map(pad_row, first_rows))
    index = choose_header_row(first_rows, schemas)
    header = Header.guess(first_rows) if index is None else Header(first_rows[index], index)
    header.report(prefix, first_rows, schemas, notes)
    start = header.row_count + 1
    data_rows = chain(first_rows[header.row_count :], map(pad_row, text_rows))
    for batch in chain([()], batched(data_rows, ROWS_PER_BATCH, strict=False)):
        locations = Locations.from_numbers(prefix, np.arange(start, start + len(batch)))
        yield make_batch(Grid.from_rows(list(batch), locations, header), header, schemas, notes)
        start += len(batch)


def _read_workbook(source: Source, schemas: Sequence[Schema], notes: Notes) -> Iterator[RawBatch]:
    """Read the first sheet that has a schema's columns, or else the first sheet."""
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise UnreadableError(f"{source.name}: to read .xlsx, install the extra: pip install 'jaxnets[xlsx]'") from None
    with source.open_seekable() as stream:
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no cells
                workbook = load_workbook(stream, read_only=True, data_only=True)
            with closing(workbook):
                sheets = {}
                for sheet in workbook.worksheets:
                    sheet.reset_dimensions()  # some programs store a wrong size, which would cut off rows
                    rows = [list(map(format_cell, row)) for row in islice(sheet.values, HEADER_SEARCH_ROWS)]
                    if any(map(any, rows)):
                        sheets[sheet.title] = choose_header_row(rows, schemas) is not None
                title = max(sheets, key=sheets.__getitem__, default=workbook.sheetnames[0])
                if other_titles := [name for name in sheets if name != title]:
                    notes.add(f"{source.name}: read the sheet {title!r}, and left out {quote_names(other_titles)}")
                yield from _read_sheet(workbook[title].values, f"{source.name}, row", schemas, notes)
        except (BadZipFile, KeyError, SyntaxError, OSError) as error:
            raise InputError(f"{source.name} is not an .xlsx workbook, or is damaged: {error}") from None


def read_file(
    source: Source, schemas: Sequence[Schema], encoding: str, format: str | None, notes: Notes
) -> Iterator[RawBatch]:
    """Yield the rows of a file in any supported format. A file with no content yields no batch."""
    match format or detect_format(source, schemas, encoding):
        case "text":
            return _read_plain_lines(source, schemas, encoding)
        case "jsonl":
            if "".join(source.peek_lines(HEADER_SEARCH_ROWS, encoding)).lstrip().startswith("["):
                return _read_json_array(source, encoding)
            return _read_json_lines(source, encoding)
        case "parquet":
            return _read_parquet(source)
        case "xlsx":
            return _read_workbook(source, schemas, notes)
        case _:
            return read_delimited(source, schemas, encoding, notes)
