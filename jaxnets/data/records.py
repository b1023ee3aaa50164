"""Tables in memory: dictionaries, tuples, scalars, mappings of columns, data frames and Arrow tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa

from jaxnets.data.batches import ROWS_PER_BATCH, Cells, Locations, RawBatch, quote_names
from jaxnets.data.schema import Schema
from jaxnets.errors import InputError, quote_excerpt

type Record = Mapping[str, object]


class RecordBatcher:
    """Turns the records of one table into batches. The header is the union of all keys so far."""

    def __init__(self) -> None:
        self._names: dict[str, None] = {}
        self._first_spellings: dict[str, str] = {}

    def _rename_keys(self, keys: Sequence[object]) -> list[str]:
        """Spell each key as its first use did, unless the record tells two spellings apart."""
        names = [str(key).strip() for key in keys]
        spellings = [self._first_spellings.setdefault(name.casefold(), name) for name in names]
        return spellings if len(set(spellings)) == len(spellings) else names

    def make_batch(self, records: Sequence[Record], locations: Locations) -> RawBatch:
        """Return a batch of at least one record."""
        names_by_keys = {keys: tuple(self._rename_keys(keys)) for keys in dict.fromkeys(map(tuple, records))}
        if any(keys != names for keys, names in names_by_keys.items()):
            records = [dict(zip(names_by_keys[tuple(record)], record.values(), strict=True)) for record in records]
        for names in names_by_keys.values():
            self._names |= dict.fromkeys(names)

        def get_cells(name: str, is_required: bool) -> list[object]:
            if is_required and not all(name in names for names in names_by_keys.values()):
                row = next(row for row, record in enumerate(records) if name not in record)
                keys = quote_names(list(records[row]))
                raise InputError(f"{locations.describe(row)}: no field {name!r}; its fields are {keys}")
            return [record.get(name) for record in records]

        return RawBatch(list(self._names), locations.describe(0), locations, get_cells)


def batch_records(records: Iterable[Record], prefix: str) -> Iterator[RawBatch]:
    """Yield batches of `records`, located as `prefix` and their position from 1."""
    batcher = RecordBatcher()
    for batch_index, batch in enumerate(batched(records, ROWS_PER_BATCH, strict=False)):
        start = batch_index * ROWS_PER_BATCH + 1
        yield batcher.make_batch(batch, Locations.from_numbers(prefix, np.arange(start, start + len(batch))))


def make_column_batch(names: Sequence[str], columns: Sequence[Cells], locations: Locations, subject: str) -> RawBatch:
    """Return a batch of whole columns. `subject` is what messages call their table."""
    cells_by_name = dict(zip(names, columns, strict=True))
    return RawBatch(names, subject, locations, lambda name, _: cells_by_name[name])


def batch_arrow(header: pa.Schema, batches: Iterable[pa.RecordBatch], prefix: str, subject: str) -> Iterator[RawBatch]:
    """Yield an empty batch with the names of `header`, and then Arrow's `batches`."""
    make_batch = partial(make_column_batch, [name.strip() for name in header.names], subject=subject)
    yield make_batch([[]] * len(header), Locations.from_numbers(prefix, []))
    start = 1
    for batch in batches:
        yield make_batch(batch.columns, Locations.from_numbers(prefix, np.arange(start, start + len(batch))))
        start += len(batch)


def _is_pandas(data: object, axis_count: int) -> bool:
    return hasattr(data, "iloc") and getattr(data, "ndim", None) == axis_count


def _is_column(values: object) -> bool:
    return isinstance(values, Sized) and not isinstance(values, str | bytes | Mapping)


def _is_column_mapping(data: object) -> bool:
    return isinstance(data, Mapping) and bool(data) and all(map(_is_column, data.values()))


def _is_arrow_table(data: object) -> bool:
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema") and not hasattr(data, "iloc")


def has_named_columns(data: object) -> bool:
    """Return whether `data` is a data frame, an Arrow table, a mapping of columns or a list of dictionaries."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(record, Mapping) for record in data)
    return _is_pandas(data, 2) or _is_arrow_table(data) or _is_column_mapping(data)


def _to_cells(values: Iterable[object]) -> Cells:
    """Return a typed column (NumPy, pandas, Polars, Arrow) as an Arrow array, and any other as a list."""
    if isinstance(values, pa.Array):
        return values
    with suppress(pa.ArrowException, UnicodeEncodeError):
        if hasattr(values, "dtype") and str(values.dtype).lower() != "object":
            array = pa.array(values) if isinstance(values, np.ndarray) else pa.chunked_array(values)
            return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else list(values)


def _batch_columns(named_columns: Iterable[tuple[object, Iterable[object]]]) -> RawBatch:
    names, columns = [], []
    for name, values in named_columns:
        names.append(str(name).strip())
        columns.append(_to_cells(values))
    row_count = len(columns[0]) if columns else 0
    for name, cells in zip(names, columns, strict=True):
        if len(cells) != row_count:
            raise InputError(f"column {names[0]!r} has {row_count:,} rows, but column {name!r} has {len(cells):,}")
    return make_column_batch(names, columns, Locations.from_numbers("row", np.arange(1, row_count + 1)), "the table")


def _to_record(item: object, schemas: Sequence[Schema], row_number: int) -> Record:
    """Name the values of a tuple or a scalar, by the first schema that takes it."""
    if isinstance(item, Mapping):
        return item
    is_sequence = isinstance(item, list | tuple | np.ndarray)
    for schema in schemas:
        if is_sequence and (headers := schema.get_positional_headers(len(item))):
            return dict(zip(headers, item, strict=True))
        if schema.scalar and (not is_sequence or schema.get_column(schema.scalar).kind in ("texts", "raw")):
            return {schema.get_header(schema.scalar): item}
    layouts = [f"({', '.join(schema.positional)})" for schema in schemas if schema.positional]
    layouts += [f"a single {schema.scalar}" for schema in schemas if schema.scalar]
    expected = " or ".join(dict.fromkeys([*layouts, "a dictionary"]))
    raise InputError(f"row {row_number}: expected {expected}, not {quote_excerpt(str(item))}")


def read_memory(data: Any, schemas: Sequence[Schema]) -> Iterator[RawBatch]:
    """Yield the rows of an in-memory table. Data frames are duck-typed, so that pandas and Polars are not imported."""
    index_header = next((schema.get_header(schema.index) for schema in schemas if schema.index), None)
    if _is_pandas(data, 2):
        index = data.index
        levels = [(name, index.get_level_values(name).to_series()) for name in index.names if name and name not in data]
        yield _batch_columns([*levels, *data.items()])
    elif _is_column_mapping(data):
        yield _batch_columns(data.items())
    elif _is_arrow_table(data):
        reader = pa.RecordBatchReader.from_stream(data)
        yield from batch_arrow(reader.schema, reader, "row", "the table")
    elif index_header and (isinstance(data, Mapping) or _is_pandas(data, 1)):
        records = (
            {**_to_record(item, schemas, row_number), index_header: key}
            for row_number, (key, item) in enumerate(data.items(), 1)
        )
        yield from batch_records(records, "row")
    elif isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        items = data.to_pylist() if isinstance(data, pa.Array | pa.ChunkedArray) else data
        yield from batch_records((_to_record(item, schemas, row) for row, item in enumerate(items, 1)), "row")
    else:
        raise InputError(f"expected a path, a data frame or an iterable of rows, not {type(data).__name__}")
