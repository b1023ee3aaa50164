"""Converting cells to typed Arrow columns.

`prepare_cells` runs on each batch. `convert_columns` runs on whole columns, since the decimal mark, the order of day
and month, and an inferred kind all depend on every row.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from types import NoneType

import numpy as np
import pyarrow as pa
from pyarrow.compute import MatchSubstringOptions, SetLookupOptions

from jaxnets.data.arrow import call_kernel, factorize, split_strings, to_numpy
from jaxnets.data.batches import Cells, Locations
from jaxnets.data.cells import format_cell
from jaxnets.data.numbers import GROUPING_POINT, MISSING_VALUES, is_number, parse_readings
from jaxnets.data.schema import Column, Kind
from jaxnets.data.times import parse_times
from jaxnets.errors import InputError, quote_excerpt

_STRING = pa.large_string()
_STRING_LIST = pa.large_list(_STRING)
_NUMERIC_KINDS = ("number", "integer", "boolean")
_ANSWERS = {"yes": "1", "y": "1", "no": "0", "n": "0"}
_MAX_EXACT_INTEGER = 2**53
_MAX_TYPO_FRACTION = 0.02
"""A numeric column with this fraction of other cells, or with one, has typos: an error is better than categories."""
_MIN_TEXT_WORDS = 2.5
"""The mean number of words above which an inferred column is text, unless its few values keep recurring."""
_MAX_PHRASE_CATEGORIES = 100


def _is_numeric(data_type: pa.DataType) -> bool:
    return pa.types.is_integer(data_type) or pa.types.is_floating(data_type)


def _to_list(cells: Cells) -> Sequence[object]:
    return cells.to_pylist() if isinstance(cells, pa.Array) else cells


def _to_strings(array: pa.Array) -> pa.Array:
    if pa.types.is_floating(array.type) or pa.types.is_boolean(array.type):
        values, codes = factorize([array])
        return pa.array([format_cell(value) or None for value in values.to_pylist()], _STRING).take(codes)
    return array.cast(_STRING)


def _to_scalar_array(cells: Cells, locations: Locations) -> pa.Array:
    """Return numbers or booleans if the cells are uniformly so, else strings."""
    if isinstance(cells, pa.DictionaryArray):
        cells = pa.array(cells.dictionary.to_pylist()).take(cells.indices)
    if isinstance(cells, pa.Array):
        if _is_numeric(cells.type) or pa.types.is_boolean(cells.type):
            return cells
        with suppress(pa.ArrowException):
            return cells.cast(_STRING)
        cells = cells.to_pylist()
    types = set(map(type, cells)) - {NoneType}
    if any(issubclass(cell_type, np.number | np.bool_) for cell_type in types):
        return _to_scalar_array([cell.item() if isinstance(cell, np.generic) else cell for cell in cells], locations)
    with suppress(pa.ArrowException, OverflowError, UnicodeEncodeError):
        if types <= {str}:
            return pa.array(cells, _STRING)
        if types <= {int, float} or types == {bool}:
            return pa.array(cells)
    texts = []
    try:
        for cell in cells:
            texts.append(format_cell(cell))
    except InputError as error:
        raise InputError(f"{locations.describe(len(texts))}: {error}") from None
    return pa.array(texts, _STRING)


def _to_text_lists(cells: Cells, locations: Locations) -> pa.Array:
    if isinstance(cells, pa.Array) and pa.types.is_nested(cells.type):
        cells = cells.to_pylist()
    if isinstance(cells, pa.Array) or not {list, tuple, np.ndarray} & set(map(type, cells)):
        texts = _to_strings(_to_scalar_array(cells, locations))
        lengths = np.ones(len(texts), np.int64)
    else:
        lists = [cell if isinstance(cell, list | tuple | np.ndarray) else [cell] for cell in cells]
        lengths = np.array([len(items) for items in lists], np.int64)
        item_locations = locations.take(np.repeat(np.arange(len(lists)), lengths))
        texts = _to_strings(_to_scalar_array([item for items in lists for item in items], item_locations))
    offsets = np.cumulative_sum(lengths, include_initial=True)
    content_counts = np.cumulative_sum(~find_blank(texts), include_initial=True)[offsets]
    is_missing = np.diff(content_counts) == 0
    return pa.LargeListArray.from_arrays(offsets, texts.fill_null(""), mask=pa.array(is_missing))


def _encode_json(value: object) -> str | None:
    def convert_object(item: object) -> object:
        if isinstance(item, np.ndarray | np.generic):
            return item.tolist()
        return dict(item) if isinstance(item, Mapping) else format_cell(item) or None

    text = json.dumps(value, default=convert_object)
    return None if text in ("null", "NaN") else text


def strip_strings(strings: pa.Array) -> pa.Array:
    return call_kernel("utf8_trim_whitespace", strings)


def find_among(strings: pa.Array, values: Sequence[str]) -> np.ndarray:
    """Return a mask of the strings that are among `values`."""
    return to_numpy(call_kernel("is_in", strings, options=SetLookupOptions(pa.array(values, strings.type))))


def find_blank(strings: pa.Array) -> np.ndarray:
    """Return a mask of the strings that are null, empty or white space."""
    is_empty = to_numpy(call_kernel("binary_length", strings).fill_null(0)) == 0
    return is_empty | to_numpy(call_kernel("utf8_is_space", strings).fill_null(False))


def _mask_array(array: pa.Array, is_missing: np.ndarray) -> pa.Array:
    return call_kernel("if_else", is_missing, pa.scalar(None, array.type), array) if is_missing.any() else array


def prepare_cells(cells: Cells, column: Column, locations: Locations) -> pa.Array:
    """Return one batch of a column as an Arrow array, in which a missing cell is null."""
    if column.kind == "raw":
        return pa.array(map(_encode_json, _to_list(cells)), _STRING)
    if column.kind == "texts":
        return _to_text_lists(cells, locations)
    array = _to_scalar_array(cells, locations)
    if column.kind in ("text", "id", "category"):
        array = _to_strings(array)
    if array.type != _STRING:
        return _mask_array(array, to_numpy(array.is_null(nan_is_null=True)))
    if column.kind == "text":
        return array if column.missing_policy == "keep" else _mask_array(array, find_blank(array))
    array = strip_strings(array)
    if column.missing_policy != "error" and column.kind in (*_NUMERIC_KINDS, "category", "infer"):
        return _mask_array(array, find_among(call_kernel("ascii_lower", array), MISSING_VALUES))
    return _mask_array(array, find_blank(array))


def concatenate_cells(chunks: Sequence[pa.Array], kind: Kind) -> pa.Array:
    """Join a column's prepared batches, which may differ in type."""
    types = {chunk.type for chunk in chunks if chunk.null_count < len(chunk)}
    if kind == "texts":
        data_type = _STRING_LIST
    elif len(types) == 1:
        data_type = types.pop()
    elif types and all(map(_is_numeric, types)):
        data_type = pa.float64()
    else:
        data_type = _STRING

    def cast_chunk(chunk: pa.Array) -> pa.Array:
        if chunk.null_count == len(chunk):
            return pa.nulls(len(chunk), data_type)
        return _to_strings(chunk) if data_type == _STRING else chunk.cast(data_type, safe=False)

    return pa.concat_arrays([cast_chunk(chunk) for chunk in chunks])


@dataclass(frozen=True)
class ColumnData:
    """A whole column of prepared cells, and what a message about one of them needs."""

    column: Column
    header: str
    cells: pa.Array
    locations: Locations
    hint: str = ""

    def check(self, is_invalid: np.ndarray, cause: str) -> None:
        """Raise for the first invalid cell that is not missing."""
        is_invalid = is_invalid & to_numpy(self.cells.is_valid())
        if is_invalid.any():
            row = int(is_invalid.argmax())
            cell = quote_excerpt(str(self.cells[row].as_py()))
            raise InputError(f"{self.locations.describe(row)}: column {self.header!r} holds {cell}, {cause}")


@dataclass(frozen=True)
class _Numbers:
    values: np.ndarray
    has_decimal_commas: bool = False


def _parse_numbers(data: ColumnData) -> _Numbers:
    """Parse a column as float64. A comma is a decimal mark if the whole column allows that and nothing else."""
    cause = f"not a number{data.hint}"
    with suppress(pa.ArrowInvalid):
        values = to_numpy(data.cells.cast(pa.float64(), safe=False))
        data.check(~np.isfinite(values), cause)
        return _Numbers(values)
    distinct, codes = factorize([data.cells])
    texts = distinct.fill_null("").to_pylist()
    if data.column.kind != "number":
        texts = [_ANSWERS.get(text.lower(), text) for text in texts]
    with_point, with_comma = np.array([parse_readings(text) for text in texts]).T
    is_valid = np.isfinite(with_point) | np.isfinite(with_comma)
    data.check(~is_valid[codes], cause)
    depends_on_mark = is_valid & (with_point != with_comma)
    allows_point = np.isfinite(with_point[depends_on_mark]).all()
    allows_comma = np.isfinite(with_comma[depends_on_mark]).all()
    if allows_point == allows_comma:
        data.check(
            depends_on_mark[codes],
            "but can't tell whether the comma is a decimal mark; write numbers with a decimal point and no grouping",
        )
    has_decimal_commas = bool(allows_comma and not allows_point)
    return _Numbers((with_comma if has_decimal_commas else with_point)[codes], has_decimal_commas)


def _regroup_thousands(cells: pa.Array, values: np.ndarray) -> np.ndarray:
    """Read 1.200 as 1200 if every point in a column may group thousands. The table has decimal commas."""
    if cells.type != _STRING:
        return values

    def find_matches(pattern: str) -> np.ndarray:
        matches = call_kernel("match_substring_regex", cells, options=MatchSubstringOptions(pattern))
        return to_numpy(matches.fill_null(False))

    has_point = find_matches(r"^[^,.]*\.[^,.]*$")
    if (has_point & ~find_matches(f"^{GROUPING_POINT}$")).any():
        return values
    return np.where(has_point, np.round(values * 1000), values)


def _convert_numbers(data: ColumnData, values: np.ndarray) -> pa.Array:
    if data.column.kind == "number":
        return pa.array(values)
    if data.column.kind == "boolean":
        data.check((values != 0) & (values != 1), "not true or false")
        return pa.array(values == 1, mask=np.isnan(values))
    data.check(
        (values != np.floor(values)) | (np.abs(values) >= _MAX_EXACT_INTEGER), "not an integer of up to 15 digits"
    )
    return pa.array(values, from_pandas=True).cast(pa.int64())


def _rank_times(data: ColumnData) -> pa.Array:
    is_present = to_numpy(data.cells.is_valid())
    distinct, codes = factorize([data.cells.drop_null()])
    locations = data.locations.take(is_present)
    times = parse_times(
        _to_strings(distinct).to_pylist(), lambda code: locations.describe(int(np.argmax(codes == code)))
    )
    rank_by_time = {time: rank for rank, time in enumerate(sorted(set(times)))}
    ranks = np.zeros(len(is_present), np.int64)
    ranks[is_present] = np.array([rank_by_time[time] for time in times], np.int64)[codes]
    return pa.array(ranks, mask=~is_present)


def _convert_labels(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):  # some label is not an integer
            return cells.cast(pa.int64())
    return cells


def _infer_kind(cells: pa.Array) -> Kind:
    present = cells.drop_null()
    with suppress(pa.ArrowInvalid):
        present.cast(pa.float64(), safe=False)
        return "number"
    distinct, codes = factorize([present])
    other_count = np.array([not is_number(value) for value in distinct.to_pylist()])[codes].sum()
    if other_count <= max(1, _MAX_TYPO_FRACTION * len(present)) and other_count < len(present) / 2:
        return "number"
    word_counts = to_numpy(split_strings(present, " ").value_lengths())
    has_recurring_values = len(distinct) <= min(_MAX_PHRASE_CATEGORIES, len(present) / 10)
    return "text" if word_counts.mean() > _MIN_TEXT_WORDS and not has_recurring_values else "category"


def convert_columns(columns: Sequence[ColumnData]) -> list[ColumnData]:
    """Convert all columns of a table to the types of their kinds, and replace the kind `infer` by its result."""
    columns = [
        replace(data, column=replace(data.column, kind=_infer_kind(data.cells)))
        if data.column.kind == "infer"
        else data
        for data in columns
    ]
    numbers = {index: _parse_numbers(data) for index, data in enumerate(columns) if data.column.kind in _NUMERIC_KINDS}
    has_decimal_commas = any(parsed.has_decimal_commas for parsed in numbers.values())
    for index, data in enumerate(columns):
        cells = data.cells
        match data.column.kind:
            case "number" | "integer" | "boolean":
                values = numbers.pop(index).values
                cells = _convert_numbers(data, _regroup_thousands(cells, values) if has_decimal_commas else values)
            case "time":
                cells = _rank_times(data)
            case "label":
                cells = _convert_labels(cells)
            case "text":
                cells = cells.fill_null("")
        columns[index] = replace(data, cells=cells)
    return columns
