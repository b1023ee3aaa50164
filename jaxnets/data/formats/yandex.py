"""Yandex's click logs, in the layouts of its two challenges.

| record | Relevance Prediction | Personalized Web Search |
| --- | --- | --- |
| session | | `session M day user` |
| page | `session time Q query region url…` | `session time Q page query terms url,domain…` |
| click | `session time C url` | `session time C page url` |

A page of type `T` belongs to the challenge's test set, whose clicks are withheld.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.compute import MatchSubstringOptions, ReplaceSubstringOptions, SetLookupOptions, TrimOptions

from jaxnets.data.arrow import call_kernel, factorize, split_strings, to_numpy
from jaxnets.data.columns import find_among
from jaxnets.data.delimited import split_line
from jaxnets.data.lines import SplitLines, map_line_blocks
from jaxnets.data.ragged import PADDING_ID, RaggedArray, pack_id_pairs
from jaxnets.data.sources import Source
from jaxnets.data.writing import escape_formula
from jaxnets.errors import warn_input

_DELIMITERS = "\t,; "
_DETECTION_LINE_COUNT = 1000
_TIME = re.compile(r"\d[\d.,:/ TZ+-]*")
_URL_AND_DOMAIN = re.compile(r"\d+,\d+")
_FLOAT_ID_REPLACEMENT = ReplaceSubstringOptions(r"^(\d+)\.0$", r"\1")  # pandas writes ragged rows' ids as 7.0
_METADATA_TYPE_FIELD = 1
_TYPE_FIELD = 2
_PAGE_ID_FIELD = 3
_MIN_FIELD_COUNT = 4


class _Layout(NamedTuple):
    """The indices of a record's fields."""

    query_field: int
    first_result_field: int
    clicked_field: int
    description: str


_RELEVANCE_PREDICTION = _Layout(3, 5, 3, "`session time Q query region url…` nor `session time C url`")
_PERSONALIZED_SEARCH = _Layout(
    4, 6, 4, "`session M day user`, `session time Q page query terms url,domain…` nor `session time C page url`"
)


class Dialect(NamedTuple):
    """How a file is written. The lines before `first_line_number` are titles."""

    delimiter: str
    layout: _Layout
    first_line_number: int


class Records(NamedTuple):
    """The page and click records of some lines, in their order.

    Attributes:
        sessions: The session of each record.
        page_ids: The page of each record within its session, if the layout has one.
        is_page: Whether each record is a page, as opposed to a click.
        queries: Each page's query.
        page_lengths: Each page's number of results.
        shown_documents: The results of all pages. The empty string marks a skipped rank.
        clicked_documents: Each click's document.
        test_page_count: The number of pages of type `T`, which are not among the records.
    """

    sessions: pa.Array
    page_ids: pa.Array | None
    is_page: np.ndarray
    queries: pa.Array
    page_lengths: np.ndarray
    shown_documents: pa.Array
    clicked_documents: pa.Array
    test_page_count: int


class ClickedPages(NamedTuple):
    """Result pages with their clicks. Names are as the source spells them.

    Attributes:
        query_names: The distinct queries.
        document_names: The distinct documents.
        sessions: Each page's session index.
        queries: Each page's index into `query_names`.
        documents: Each page's indices into `document_names` by rank, with `PADDING_ID` for a skipped rank.
        click_counts: The number of clicks on each of `documents.values`.
        unshown_clicks: The number of clicks on documents that their session had not shown.
    """

    query_names: list[str]
    document_names: list[str]
    sessions: np.ndarray
    queries: np.ndarray
    documents: RaggedArray
    click_counts: np.ndarray
    unshown_clicks: int


def _get_record_type(cells: Sequence[str]) -> str | None:
    """Return `M`, `Q`, `T` or `C`, or `None` if the cells are not a record."""
    if len(cells) < _MIN_FIELD_COUNT:
        return None
    if cells[_METADATA_TYPE_FIELD].upper() == "M":
        return "M"
    record_type = cells[_TYPE_FIELD].upper()
    return record_type if record_type in ("Q", "T", "C") and _TIME.fullmatch(cells[1]) else None


def _has_personalized_layout(rows: Sequence[Sequence[str]], types: Sequence[str | None]) -> bool:
    if "M" in types:
        return True
    first_page = next(row for row, record_type in zip(rows, types, strict=True) if record_type in ("Q", "T"))
    results = list(filter(None, first_page[_PERSONALIZED_SEARCH.first_result_field :]))
    return bool(results) and all(map(_URL_AND_DOMAIN.fullmatch, results))


def detect_dialect(source: Source, encoding: str) -> Dialect | None:
    """Return how a file is written, or `None` if its first lines hold no page record. `source` is not consumed."""
    lines = source.peek_lines(_DETECTION_LINE_COUNT, encoding)
    for delimiter in _DELIMITERS:
        rows = [[cell.strip() for cell in split_line(line.strip(), delimiter)] for line in lines]
        types = list(map(_get_record_type, rows))
        if "Q" in types or "T" in types:
            layout = _PERSONALIZED_SEARCH if _has_personalized_layout(rows, types) else _RELEVANCE_PREDICTION
            first_index = next(index for index, record_type in enumerate(types) if record_type)
            title_count = sum(1 for row in rows[:first_index] if any(row) and not row[0].startswith("#"))
            if title_count:
                warn_input(
                    f"{source.name}: skipped {title_count:,} rows above line {first_index + 1}, the first record"
                )
            return Dialect(delimiter, layout, first_index + 1)
    return None


def _split_fields(name: str, line_numbers: np.ndarray, lines: pa.Array, delimiter: str) -> SplitLines:
    """Split the lines that hold a record, without the empty cells that a spreadsheet appends."""
    is_quoted = to_numpy(call_kernel("match_substring", lines, options=MatchSubstringOptions('"')))
    if is_quoted.any() and delimiter != " ":
        lines = pa.array(["\t".join(split_line(line, delimiter)) for line in lines.to_pylist()], pa.string())
        delimiter = "\t"
    lines = call_kernel("utf8_rtrim", lines, options=TrimOptions(delimiter + " "))
    has_content = ~find_among(lines, [""])
    fields = SplitLines.from_lines(name, line_numbers[has_content], lines.filter(has_content), delimiter)
    values = call_kernel("ascii_trim_whitespace", fields.values)
    if to_numpy(call_kernel("ends_with", values, options=MatchSubstringOptions(".0"))).any():
        values = call_kernel("replace_substring_regex", values, options=_FLOAT_ID_REPLACEMENT)
    return SplitLines(name, fields.line_numbers, values, fields.offsets)


def _parse_block(name: str, dialect: Dialect, max_rank: int, line_numbers: np.ndarray, lines: pa.Array) -> Records:
    is_record = line_numbers >= dialect.first_line_number
    fields = _split_fields(name, line_numbers[is_record], lines.filter(is_record), dialect.delimiter)
    layout = dialect.layout
    is_personalized = layout is _PERSONALIZED_SEARCH
    starts = fields.offsets[:-1]
    field_counts = np.diff(fields.offsets)
    cause = f"begins a line that is neither {layout.description}"
    fields.check(field_counts >= _MIN_FIELD_COUNT, starts, cause)

    types = fields.values.take(starts + _TYPE_FIELD)
    is_page = find_among(types, ["Q", "q"]) & (field_counts >= layout.first_result_field)
    is_click = find_among(types, ["C", "c"]) & (field_counts == layout.clicked_field + 1)
    is_test_page = find_among(types, ["T", "t"]) & is_personalized
    is_metadata = find_among(fields.values.take(starts + _METADATA_TYPE_FIELD), ["M", "m"]) & is_personalized
    fields.check(is_page | is_click | is_test_page | is_metadata, starts, cause)
    page_lengths = field_counts[is_page] - layout.first_result_field
    fields.check(page_lengths <= max_rank, starts[is_page], f"begins a page of over {max_rank:,} results, the limit")

    result_starts = np.where(is_page, starts + layout.first_result_field, fields.offsets[1:])
    shown_documents = fields.values.filter(np.arange(len(fields.values)) >= np.repeat(result_starts, field_counts))
    if is_personalized:
        shown_documents = call_kernel("list_element", split_strings(shown_documents, ",", 1), 0)
    is_kept = is_page | is_click
    return Records(
        sessions=fields.values.take(starts[is_kept]),
        page_ids=fields.values.take(starts[is_kept] + _PAGE_ID_FIELD) if is_personalized else None,
        is_page=is_page[is_kept],
        queries=fields.values.take(starts[is_page] + layout.query_field),
        page_lengths=page_lengths,
        shown_documents=shown_documents,
        clicked_documents=fields.values.take(starts[is_click] + layout.clicked_field),
        test_page_count=int(is_test_page.sum()),
    )


def read_records(source: Source, dialect: Dialect, encoding: str, max_rank: int) -> Iterator[Records]:
    """Parse a file, one block of lines at a time. A page with over `max_rank` results is an error."""
    return map_line_blocks(partial(_parse_block, source.name, dialect, max_rank), source.read_line_blocks(encoding))


def _factorize_scopes(blocks: Sequence[Records], sessions: np.ndarray) -> np.ndarray:
    """Return an index that a click shares with the pages that it can belong to."""
    if all(block.page_ids is None for block in blocks):
        return sessions
    page_ids = [
        pa.nulls(len(block.is_page), pa.string()) if block.page_ids is None else block.page_ids for block in blocks
    ]
    return factorize([pa.array(pack_id_pairs(sessions, factorize(page_ids).codes))]).codes


def _match_clicks(documents: RaggedArray, clicked: np.ndarray, scopes: np.ndarray, is_page: np.ndarray) -> np.ndarray:
    """Return the index in `documents.values` of each click that has one.

    A click belongs to the last earlier page of its scope that shows the document, at the document's best rank.
    """
    result_keys = pack_id_pairs(np.repeat(scopes[is_page], documents.lengths), documents.values)
    click_keys = pack_id_pairs(scopes[~is_page], clicked)
    is_candidate = call_kernel("is_in", pa.array(result_keys), options=SetLookupOptions(pa.array(click_keys)))
    candidates = np.flatnonzero(to_numpy(is_candidate))[::-1]  # reversed, so that a page's best rank sorts last
    candidate_pages = documents.offsets[1:].searchsorted(candidates, "right")

    # Sorted by key and then by line, each click follows the candidate that it belongs to.
    keys = np.concatenate([result_keys[candidates], click_keys])
    record_indices = np.concatenate([np.flatnonzero(is_page)[candidate_pages], np.flatnonzero(~is_page)])
    order = np.lexsort([record_indices, keys])
    is_click = order >= len(candidates)
    last_candidate_positions = np.maximum.accumulate(np.where(is_click, 0, np.arange(len(order))))
    preceding = order[last_candidate_positions[is_click]]
    is_matched = (preceding < len(candidates)) & (keys[preceding] == keys[order[is_click]])
    return candidates[preceding[is_matched]]


def _unescape_formula(name: str) -> str:
    """Invert the spreadsheet guard of `format_cell`."""
    return name[1:] if name.startswith("'") and escape_formula(name[1:]) == name else name


def assemble_pages(blocks: Sequence[Records]) -> ClickedPages:
    """Attach each click to its page. `blocks` are in the order of their lines."""
    if test_page_count := sum(block.test_page_count for block in blocks):
        warn_input(f"left out {test_page_count:,} pages of type T, whose clicks are withheld")
    is_page = np.concatenate([block.is_page for block in blocks])
    page_lengths = np.concatenate([block.page_lengths for block in blocks], dtype=np.int64)
    sessions = factorize(block.sessions for block in blocks).codes
    query_names, queries = factorize(block.queries for block in blocks)

    # The empty name comes first, so that a skipped rank gets the index `PADDING_ID`.
    shown_chunks = [block.shown_documents for block in blocks]
    clicked_chunks = [block.clicked_documents for block in blocks]
    document_names, codes = factorize([pa.array([""]), *shown_chunks, *clicked_chunks])
    shown, clicked = np.split(codes[1:] + PADDING_ID, [page_lengths.sum()])
    documents = RaggedArray(shown, page_lengths)
    result_indices = _match_clicks(documents, clicked, _factorize_scopes(blocks, sessions), is_page)
    return ClickedPages(
        query_names=list(map(_unescape_formula, query_names.to_pylist())),
        document_names=list(map(_unescape_formula, document_names[1:].to_pylist())),
        sessions=sessions[is_page],
        queries=queries,
        documents=documents,
        click_counts=np.bincount(result_indices, minlength=len(shown)),
        unshown_clicks=len(clicked) - len(result_indices),
    )


def format_cell(name: str) -> str:
    """Return a query or a document id as a cell that a spreadsheet does not evaluate, and that reads back the same."""
    name = escape_formula(name)
    return '"' + name.replace('"', '""') + '"' if name.startswith('"') else name


def format_page(session: int, query: str, documents: Sequence[str], clicked_documents: Iterable[str]) -> str:
    """Return a page's records in the Relevance Prediction layout. The names are cells from `format_cell`."""
    page_record = "\t".join([str(session), "0", "Q", query, "0", *documents]) + "\n"
    click_records = (f"{session}\t{time}\tC\t{document}\n" for time, document in enumerate(clicked_documents, 1))
    return page_record + "".join(click_records)
