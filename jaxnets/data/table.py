"""`read_table`: any tabular source as typed columns.

Every row and column of the input is either read, or counted in an `InputWarning`.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from jaxnets.data.arrow import Factorized, factorize, to_numpy
from jaxnets.data.batches import Locations, Notes, RawBatch
from jaxnets.data.columns import ColumnData, concatenate_cells, convert_columns, prepare_cells
from jaxnets.data.delimited import find_header
from jaxnets.data.grid import HEADER_SEARCH_ROWS
from jaxnets.data.headers import Binding, bind_header, count_matches
from jaxnets.data.options import FORMATS, check_encoding
from jaxnets.data.readers import detect_format, read_file
from jaxnets.data.records import has_named_columns, read_memory
from jaxnets.data.schema import Column, Kind, Schema
from jaxnets.data.sources import Source, as_paths, read_sources
from jaxnets.errors import InputError, check_choice
from jaxnets.outputs import StrPath


@dataclass(frozen=True)
class Table:
    """Typed columns of equal length. `table[name]` is a column, and `name in table` says if the source had it.

    Attributes:
        schema: The schema that matched.
        columns: Every column of the schema, by name.
        headers: The header that supplied each column that is present.
        fields: The schema's fields, by name.
        field_kinds: Each field's kind, after inference.
        locations: Where each row came from.
    """

    schema: Schema
    columns: dict[str, pa.Array]
    headers: dict[str, str]
    fields: dict[str, pa.Array]
    field_kinds: dict[str, Kind]
    locations: Locations

    def __len__(self) -> int:
        return len(self.locations)

    def __getitem__(self, name: str) -> pa.Array:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.headers

    def get_location(self, row: int) -> str:
        """Return where a row came from, such as `a.csv, line 7`."""
        return self.locations.describe(row)

    def to_list(self, name: str) -> list:
        """Return a column as Python objects."""
        values = self[name].to_pylist()
        if self.schema.get_column(name).kind == "raw":
            return [None if value is None else json.loads(value) for value in values]
        return values

    def to_numpy(self, name: str) -> np.ndarray:
        """Return a column as a NumPy array, which may be read-only."""
        return to_numpy(self[name])

    def to_matrix(self, dtype: DTypeLike = np.float64) -> np.ndarray:
        """Return the numeric fields, of shape `[row_count, field_count]`."""
        matrix = np.empty((len(self), len(self.fields)), dtype)
        for index, (name, array) in enumerate(self.fields.items()):
            with np.errstate(over="ignore"):
                matrix[:, index] = to_numpy(array)
            ColumnData(Column(name), name, array, self.locations).check(
                np.isinf(matrix[:, index]), f"which is too large for {matrix.dtype}"
            )
        return matrix

    def factorize(self, name: str) -> Factorized:
        """Return a column's distinct values in order of first use, and each row's index among them."""
        return factorize([self[name]])

    def take(self, rows: np.ndarray) -> Table:
        """Select rows by indices or by a mask."""
        indices = np.arange(len(self))[rows]
        return replace(
            self,
            columns={name: array.take(indices) for name, array in self.columns.items()},
            fields={name: array.take(indices) for name, array in self.fields.items()},
            locations=self.locations.take(indices),
        )


@dataclass(frozen=True)
class _Part:
    """One batch's prepared cells: the columns and fields that it has, without the rows that are skipped."""

    binding: Binding
    columns: dict[str, pa.Array]
    fields: dict[str, pa.Array]
    locations: Locations


def _check_present(array: pa.Array, column: Column, header: str, locations: Locations) -> None:
    if array.null_count and column.missing_policy == "error":
        row = int(to_numpy(array.is_null()).argmax())
        subject = f"the {column.name}" if column.kind in ("id", "label") else f"column {header!r}"
        raise InputError(f"{locations.describe(row)}: {subject} is empty; fill it in or remove the row")


def _prepare_part(batch: RawBatch, binding: Binding, notes: Notes) -> _Part:
    schema = binding.schema
    is_skipped = np.zeros(len(batch.locations), bool)

    def skip_rows(description: str, arrays: Iterable[pa.Array]) -> None:
        is_missing = np.logical_and.reduce([to_numpy(array.is_null()) for array in arrays])
        notes.add_skipped_rows(f"rows with no {description}", batch.locations, is_missing & ~is_skipped)
        is_skipped[is_missing] = True

    columns, fields = {}, {}
    for name, header in binding.columns.items():
        column = schema.get_column(name)
        is_required = not column.optional and column.missing_policy != "skip"
        columns[name] = prepare_cells(batch.get_cells(header, is_required), column, batch.locations)
        if column.missing_policy == "skip":
            skip_rows(name, [columns[name]])
    if schema.fields is not None:
        for name, header in binding.fields.items():
            if header is not None:
                cells = batch.get_cells(header, False)
                fields[name] = prepare_cells(cells, schema.fields.get_column(name), batch.locations)
        if fields and schema.fields.missing == "skip":
            skip_rows(" or ".join(fields), fields.values())
    locations = batch.locations
    if is_skipped.any():
        columns = {name: array.filter(~is_skipped) for name, array in columns.items()}
        fields = {name: array.filter(~is_skipped) for name, array in fields.items()}
        locations = locations.take(~is_skipped)
    for name, array in columns.items():
        _check_present(array, schema.get_column(name), binding.columns[name], locations)
    return _Part(binding, columns, fields, locations)


def _prepare_parts(batches: Iterable[RawBatch], schemas: Sequence[Schema], notes: Notes) -> Iterator[_Part]:
    """Prepare the batches of one table. Only the last one may be empty, if there is no other."""
    binding = names = part = None
    has_rows = False
    for batch in batches:
        if binding is None or batch.names != names:
            binding = bind_header(schemas, batch.names, batch.header_location, notes, binding)
            names = batch.names
        part = _prepare_part(batch, binding, notes)
        if len(part.locations):
            has_rows = True
            yield part
    if part is not None and not has_rows:
        yield part


def _read_file_parts(
    source: Source, schemas: Sequence[Schema], encoding: str, format: str | None, notes: Notes
) -> Iterator[_Part]:
    parts = _prepare_parts(read_file(source, schemas, encoding, format, notes), schemas, notes)
    if first_part := next(parts, None):
        yield first_part
        yield from parts
    else:
        notes.add_skipped("empty files", 1, source.name)


def _read_parts(
    source: object,
    schema: Schema | Sequence[Schema],
    encoding: str,
    format: str | None,
    outputs: Collection[StrPath],
    notes: Notes,
) -> Iterator[_Part]:
    schemas = [schema] if isinstance(schema, Schema) else schema
    check_encoding(encoding)
    if format is not None:
        check_choice("format", format, FORMATS)
    read_source = partial(_read_file_parts, schemas=schemas, encoding=encoding, format=format, notes=notes)
    if isinstance(source, Source):
        return read_source(source)
    if paths := as_paths(source):
        return read_sources(paths, read_source, outputs)
    return _prepare_parts(read_memory(source, schemas), schemas, notes)


def _assemble_table(parts: Sequence[_Part]) -> Table:
    """Concatenate and convert `parts`, whose arrays are released on the way."""
    schema = parts[0].binding.schema
    for part in parts:
        if part.binding.schema is not schema and len(part.locations):
            raise InputError(f"{part.locations.describe(0)}: this table's layout differs from that of the first one")
    locations = Locations.concatenate([part.locations for part in parts])
    headers = {name: header for part in parts for name, header in part.binding.columns.items()}

    def gather_cells(column: Column, arrays_by_part: Iterable[dict[str, pa.Array]]) -> pa.Array:
        chunks = [
            arrays.pop(column.name) if column.name in arrays else pa.nulls(len(part.locations))
            for part, arrays in zip(parts, arrays_by_part, strict=True)
        ]
        return concatenate_cells(chunks, column.kind)

    data = []
    for column in schema.columns:
        cells = gather_cells(column, (part.columns for part in parts))
        data.append(ColumnData(column, headers.get(column.name, column.name), cells, locations))
    if schema.fields is not None:
        hint = f"; `{schema.fields.option}` names the columns to read"
        for name in _unify_field_names(parts):
            column = schema.fields.get_column(name)
            cells = gather_cells(column, (part.fields for part in parts))
            if not schema.fields.optional or cells.null_count < len(cells):
                _check_present(cells, column, name, locations)
            data.append(ColumnData(column, name, cells, locations, hint))
    data = convert_columns(data)
    column_count = len(schema.columns)
    return Table(
        schema=schema,
        columns={item.column.name: item.cells for item in data[:column_count]},
        headers=headers,
        fields={item.column.name: item.cells for item in data[column_count:]},
        field_kinds={item.column.name: item.column.kind for item in data[column_count:]},
        locations=locations,
    )


def _unify_field_names(parts: Sequence[_Part]) -> list[str]:
    """List all fields in order of first use. One that a later file spells in another case is renamed in place."""
    names: dict[str, None] = {}
    for part in parts:
        absent_names = {name.casefold(): name for name in names if name not in part.binding.fields}
        for name in part.binding.fields:
            first_spelling = name if name in names else absent_names.pop(name.casefold(), name)
            if first_spelling != name:
                part.fields[first_spelling] = part.fields.pop(name)
            names[first_spelling] = None
    return list(names)


def read_table(
    source: object,
    schema: Schema | Sequence[Schema],
    *,
    encoding: str = "utf-8",
    format: str | None = None,
    outputs: Collection[StrPath] = (),
) -> Table:
    """Read the columns that `schema` declares.

    >>> from jaxnets.data import Column, Schema
    >>> schema = Schema([Column("query", "id"), Column("label", "number", aliases=["relevance"])])
    >>> table = read_table([{"Query": 7, "relevance": "0,5"}], schema)
    >>> table.to_list("query"), table.to_list("label")
    (['7'], [0.5])

    Args:
        source: One or more paths (files, directories, archives, `-`); an open `Source`; an iterable of dictionaries,
            tuples or scalars; a mapping of columns; a pandas, Polars or Arrow table; or a pandas Series.
        schema: The columns to read, or alternatives, of which the first that the header satisfies is used.
        encoding: The encoding of text files.
        format: One of `FORMATS`. By default, each file's suffix or first lines decide.
        outputs: The run's own outputs, which are left out of a directory's files.

    Returns:
        The typed columns. There may be no rows.

    Raises:
        InputError: With the file, the line and the cause, if a required column or a cell can't be read.
    """
    notes = Notes()
    parts = list(_read_parts(source, schema, encoding, format, outputs, notes))
    if not parts:
        names = [source.name] if isinstance(source, Source) else as_paths(source)
        if names:
            raise InputError(f"{', '.join(map(str, names))} is empty")
        schema = schema if isinstance(schema, Schema) else schema[0]
        binding = Binding(schema, {}, dict.fromkeys(schema.field_names))
        parts = [_Part(binding, {}, {}, Locations.from_numbers("row", []))]
    table = _assemble_table(parts)
    notes.emit_warnings()
    return table


def read_batches(
    source: object,
    schema: Schema | Sequence[Schema],
    *,
    encoding: str = "utf-8",
    format: str | None = None,
    outputs: Collection[StrPath] = (),
) -> Iterator[Table]:
    """Read as `read_table` does, a few megabytes at a time.

    A batch has rows, all from one file. It is converted on its own, so the kinds that depend on a whole column (`time`,
    `infer`, decimal commas) need `read_table`. Warnings are issued after the last batch.
    """
    notes = Notes()
    for part in _read_parts(source, schema, encoding, format, outputs, notes):
        if len(part.locations):
            yield _assemble_table([part])
    notes.emit_warnings()


def is_table(data: object) -> bool:
    """Return whether `data` is paths or has named columns, as opposed to arrays, tuples or texts."""
    return bool(as_paths(data)) or has_named_columns(data)


def matches_schema(source: Source, schema: Schema | Sequence[Schema], encoding: str = "utf-8") -> bool:
    """Return whether a file is JSON, Parquet or .xlsx, or has the required columns. `source` is not consumed."""
    schemas = [schema] if isinstance(schema, Schema) else schema
    format = detect_format(source, schemas, encoding)
    if format not in ("csv", "tsv"):
        return format != "text"
    lines = source.peek_lines(HEADER_SEARCH_ROWS, encoding)
    return any(line.strip() for line in lines) and count_matches(schemas, find_header(lines, schemas).cells) > 0
