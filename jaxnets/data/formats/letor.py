"""LETOR and SVMlight files: `label qid:N index:value … # comment`.

LightGBM's variant has no `qid`. The number of rows of each query is then in a sidecar file.
"""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.compute import ExtractRegexOptions, MatchSubstringOptions, ReplaceSubstringOptions, SliceOptions

from jaxnets.data.arrow import call_kernel, factorize, split_strings, to_numpy
from jaxnets.data.columns import find_among, strip_strings
from jaxnets.data.lines import SplitLines, map_line_blocks
from jaxnets.data.numbers import MISSING_VALUES, is_number
from jaxnets.data.sources import Source, open_source
from jaxnets.errors import InputError, quote_excerpt, warn_input
from jaxnets.resources import check_memory

_LINE_START = re.compile(r"\s*([-+\d.e]+[\s,;]+)?(qid|\d+):\S", re.IGNORECASE)
_FEATURE = re.compile(r"(?i)(^|[\s,;])(qid:\S|\d+:[^\s:]+([\s,;]|$))")
_BLANK_CHARACTERS = " \t\n,;\ufeff"
_MAX_TITLE_LINES = 20
_DOCUMENT_ID = ExtractRegexOptions(r"(?i)^\s*(?:.*?\bdoc_?id\s*[=:]\s*(?P<named>\S+)|(?P<whole>.*))")
_QUERY_PREFIX = "qid:"
_COMMENT_SENTINEL = " #"
_SPREADSHEET_REPLACEMENTS = {r"[,;]\s*(\w+:)": r" \1", "[,;]+$": "", ",": "."}
_MISSING_SPELLINGS = [recase(value) for value in MISSING_VALUES if value for recase in (str, str.upper, str.title)]
_GROUP_SUFFIXES = (".query", ".group")
_UNUSED_SIDECAR_SUFFIXES = (".weight", ".position")
_GROUP_SIZE = re.compile(r"\d{1,18}")
_FLOAT32_BYTES = 4


class LetorRows(NamedTuple):
    """The lines of a file.

    Attributes:
        line_numbers: Each row's line.
        labels: Each row's label, or NaN.
        queries: Each row's `qid`, or the empty string.
        documents: The document id in each row's comment, or the empty string.
        feature_indices: The indices that occur in any line.
        features: Values of shape `[row_count, len(feature_indices)]`. One that a line leaves out is 0.
    """

    line_numbers: np.ndarray
    labels: np.ndarray
    queries: pa.Array
    documents: pa.Array
    feature_indices: np.ndarray
    features: np.ndarray


def is_letor(lines: Iterable[str]) -> bool:
    """Return whether any of a file's first lines starts like a LETOR line."""
    return any(map(_LINE_START.match, lines))


def _count_title_lines(first_lines: Sequence[str], name: str) -> int:
    """Return the number of lines above the first row, and warn about those that hold text."""
    count = next((index for index, line in enumerate(first_lines) if _FEATURE.search(line.partition("#")[0])), 0)
    titles = [line for line in first_lines[:count] if line.partition("#")[0].strip(_BLANK_CHARACTERS)]
    if any(is_number(title.partition("#")[0]) for title in titles):  # a label whose features are all zero
        return 0
    if titles:
        warn_input(f"{name}: skipped {len(titles):,} rows above line {count + 1}, the first with features")
    return count


def _normalize_separators(lines: pa.Array) -> pa.Array:
    """Undo what a spreadsheet does: commas or semicolons between the fields, and decimal commas."""
    if not to_numpy(call_kernel("match_substring_regex", lines, options=MatchSubstringOptions("[,;]"))).any():
        return lines
    for pattern, replacement in _SPREADSHEET_REPLACEMENTS.items():
        lines = call_kernel("replace_substring_regex", lines, options=ReplaceSubstringOptions(pattern, replacement))
    return lines


def _split_comments(lines: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return each line without its comment, and the document id in the comment."""
    # The sentinel gives every line a comment.
    halves = split_strings(call_kernel("binary_join_element_wise", lines, "", _COMMENT_SENTINEL), "#", 1)
    bodies = strip_strings(call_kernel("list_element", halves, 0))
    without_sentinel = SliceOptions(0, -len(_COMMENT_SENTINEL))
    comments = call_kernel("utf8_slice_codeunits", call_kernel("list_element", halves, 1), options=without_sentinel)
    alternatives = call_kernel("extract_regex", comments, options=_DOCUMENT_ID).flatten()
    return bodies, call_kernel("binary_join_element_wise", *alternatives, "")


def _match_fields(fields: SplitLines, indices: np.ndarray, kernel: str, pattern: str) -> np.ndarray:
    """Test one field of each line. An index past the end of its line does not match."""
    strings = fields.values.take(np.minimum(indices, len(fields.values) - 1))
    is_match = call_kernel(kernel, strings, options=MatchSubstringOptions(pattern, ignore_case=True))
    return to_numpy(is_match) & (indices < fields.offsets[1:])


def _parse_labels(fields: SplitLines, has_label: np.ndarray) -> np.ndarray:
    indices = fields.offsets[:-1][has_label]
    values = fields.cast(fields.values.take(indices), pa.float64(), indices, "is not a label, which is a number")
    fields.check(np.isfinite(values), indices, "is not a finite label")
    labels = np.full(len(has_label), np.nan)
    labels[has_label] = values
    return labels


def _parse_features(fields: SplitLines, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Parse the `index:value` fields at `indices`, and return the distinct feature indices and a dense matrix."""
    cause = "is not a feature, which is written index:number"
    pairs = split_strings(fields.values.take(indices), ":")
    fields.check(np.diff(to_numpy(pairs.offsets)) == 2, indices, cause)
    feature_indices = fields.cast(call_kernel("list_element", pairs, 0), pa.uint32(), indices, cause)
    texts = call_kernel("list_element", pairs, 1)
    texts = call_kernel("if_else", find_among(texts, _MISSING_SPELLINGS), "nan", texts)
    values = fields.cast(texts, pa.float32(), indices, cause)
    fields.check(~np.isinf(values), indices, "is not finite")

    distinct_indices, columns = factorize([pa.array(feature_indices)])
    shape = (len(fields.line_numbers), len(distinct_indices))
    _check_matrix_memory(fields.name, *shape, copy_count=2)
    rows = np.repeat(np.arange(shape[0]), np.diff(fields.offsets))[indices]
    cells = rows * shape[1] + columns
    flat_matrix = np.zeros(shape[0] * shape[1], np.float32)
    flat_matrix[cells] = values
    is_stored = (flat_matrix[cells] == values) | np.isnan(values)
    fields.check(is_stored, indices, "is a feature that the line has twice")
    return to_numpy(distinct_indices), flat_matrix.reshape(shape)


def _check_matrix_memory(name: str, row_count: int, feature_count: int, copy_count: int) -> None:
    required_bytes = copy_count * _FLOAT32_BYTES * row_count * feature_count
    check_memory(required_bytes, f"{name}'s {row_count:,} rows of {feature_count:,} features", "use fewer")


def _parse_block(name: str, title_line_count: int, line_numbers: np.ndarray, lines: pa.Array) -> LetorRows:
    is_row = line_numbers > title_line_count
    line_numbers = line_numbers[is_row]
    bodies, documents = _split_comments(lines.filter(is_row))
    fields = SplitLines.from_lines(name, line_numbers, _normalize_separators(bodies), " ")
    starts = fields.offsets[:-1]
    has_label = ~_match_fields(fields, starts, "match_substring", ":")
    query_indices = np.where(has_label, starts + 1, starts)
    has_query = _match_fields(fields, query_indices, "starts_with", _QUERY_PREFIX)
    query_fields = fields.values.take(pa.array(query_indices, mask=~has_query))
    queries = call_kernel("utf8_slice_codeunits", query_fields, options=SliceOptions(len(_QUERY_PREFIX)))
    labels = _parse_labels(fields, has_label)

    is_feature = np.ones(len(fields.values), bool)
    is_feature[starts[has_label]] = False
    is_feature[query_indices[has_query]] = False
    feature_indices, features = _parse_features(fields, np.flatnonzero(is_feature))
    return LetorRows(line_numbers, labels, queries.fill_null(""), documents, feature_indices, features)


def _concatenate_blocks(name: str, blocks: Sequence[LetorRows]) -> LetorRows:
    feature_indices = np.unique(np.concatenate([block.feature_indices for block in blocks]))
    offsets = np.cumulative_sum([len(block.labels) for block in blocks], include_initial=True)
    _check_matrix_memory(name, offsets[-1], len(feature_indices), copy_count=3)
    features = np.zeros((offsets[-1], len(feature_indices)), np.float32)
    for block, start in zip(blocks, offsets, strict=False):
        columns = feature_indices.searchsorted(block.feature_indices)
        features[start : start + len(block.labels), columns] = block.features
    return LetorRows(
        line_numbers=np.concatenate([block.line_numbers for block in blocks]),
        labels=np.concatenate([block.labels for block in blocks]),
        queries=pa.concat_arrays([block.queries for block in blocks]),
        documents=pa.concat_arrays([block.documents for block in blocks]),
        feature_indices=feature_indices,
        features=features,
    )


def read_letor(source: Source, encoding: str) -> LetorRows:
    """Parse a file. The result's feature indices are in ascending order."""
    title_line_count = _count_title_lines(source.peek_lines(_MAX_TITLE_LINES, encoding), source.name)
    blocks = map_line_blocks(partial(_parse_block, source.name, title_line_count), source.read_line_blocks(encoding))
    return _concatenate_blocks(source.name, list(blocks))


def _find_sidecars(name: str, suffixes: Iterable[str]) -> list[str]:
    return [name + suffix for suffix in suffixes if Path(name + suffix).is_file()]


def warn_unused_sidecars(name: str) -> None:
    """Warn about LightGBM's files of row weights and positions, if they lie beside the file `name`."""
    if paths := _find_sidecars(name, _UNUSED_SIDECAR_SUFFIXES):
        warn_input(
            f"left out {' and '.join(paths)}: every row has the same weight, and labels are not corrected for "
            "position; to correct position bias, pass the log as `clicks`"
        )


def read_group_sizes(name: str, row_count: int, encoding: str) -> list[int] | None:
    """Read LightGBM's or XGBoost's file of group sizes, or return `None` if none lies beside the file `name`."""
    paths = _find_sidecars(name, _GROUP_SUFFIXES)
    if not paths:
        return None
    sizes = []
    with open_source(paths[0]) as source:
        for line_number, line in enumerate(source.read_lines(encoding), 1):
            text = line.strip()
            if _GROUP_SIZE.fullmatch(text):
                sizes.append(int(text))
            elif text:
                cause = f"expected a query's number of rows, not {quote_excerpt(text)}"
                raise InputError(f"{paths[0]}, line {line_number}: {cause}")
    if sum(sizes) != row_count:
        raise InputError(f"{paths[0]} gives {sum(sizes):,} rows in all, but {name} has {row_count:,}")
    return sizes
