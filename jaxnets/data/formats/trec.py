"""Runs and relevance judgements (qrels), in the formats of `trec_eval` or as tables.

A line of a run is `query Q0 document rank score tag`. The rank is ignored, the tag is optional, and further columns
may follow. A line of qrels is `query iteration document grade` or `query document grade`. Columns are separated by
whitespace, or by tabs, semicolons or commas, in which case an id may contain spaces. A line that starts with `#` and
has neither layout is a comment.

A table, in any format that `read_table` takes, has one of `QUERY_COLUMNS`, one of `DOCUMENT_COLUMNS`, and `score` (a
run) or one of `LABEL_COLUMNS` (qrels).
"""

import math
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple
from urllib.parse import quote

from jaxnets.errors import InputError, quote_excerpt, warn_input
from jaxnets.outputs import StrPath
lazy from jaxnets.data.cells import format_cell
lazy from jaxnets.data.numbers import parse_number
lazy from jaxnets.data.schema import Column, Schema
lazy from jaxnets.data.sources import Source, UnreadableError, open_source
lazy from jaxnets.data.table import matches_schema, read_table
lazy from jaxnets.data.writing import write_text

QUERY_COLUMNS = ("query-id", "query_id", "qid", "query", "topic")
DOCUMENT_COLUMNS = ("corpus-id", "doc_id", "docno", "document_id", "docid", "document", "doc", "pid", "url")
LABEL_COLUMNS = ("label", "relevance", "grade", "rel", "score")

type Run = dict[str, dict[str, float]]
"""For each query id, the score of each retrieved document id."""

type Qrels = dict[str, dict[str, int]]
"""For each query id, the relevance grade of each judged document id."""

# The evaluation code stores grades in 32 bits, and sums them.
_MAX_GRADE = 10**6
_UNUSED_COLUMNS = ("q0", "iteration", "iter", "rank", "tag", "run", "run_id", "name")
# An id may contain a no-break space, at which `str.split` would split.
_ASCII_WHITESPACE = re.compile(r"\s+", re.ASCII)
_LINE_PADDING = " \t\n,;\ufeff"
_RUN_COLUMN_COUNT = 6
# pandas writes integer ids as 7.0 once their column has had a missing value.
_ZERO_PADDED_INTEGER = re.compile(r"0*(\d+)(?:\.0)?")


def escape_id(id: str) -> str:
    """Percent-encode the whitespace and control characters of an id, so that it fits in one column of a run.

    The function is idempotent. Compare ids in escaped form, so that an id copied from any output is accepted.

    >>> escape_id("notes/my file#2.md")
    'notes/my%20file#2.md'
    """
    if " " not in id and id.isprintable():
        return id
    return "".join(
        character if character.isprintable() and character != " " else quote(character, errors="replace")
        for character in id
    )


class _Entry(NamedTuple):
    """The unvalidated cells of one line or row."""

    query: object
    document: object
    value: object


def _parse_value(cell: object) -> float:
    """Return a score or a grade as a float, or NaN if it is not a number."""
    try:
        return float(cell)  # ty: ignore[invalid-argument-type]
    except TypeError, ValueError, OverflowError:
        return parse_number(cell) if isinstance(cell, str) else math.nan


def _is_numeric(cell: object) -> bool:
    return not math.isnan(_parse_value(cell))


def _select_run_cells(cells: list[str]) -> _Entry | None:
    if len(cells) < _RUN_COLUMN_COUNT - 1:
        return None
    if len(cells) > _RUN_COLUMN_COUNT and (not _is_numeric(cells[3]) or _is_numeric(cells[5])):
        # These are not extra columns: a separator inside the document id has shifted the rank and the score.
        return None
    return _Entry(cells[0], cells[2], cells[4])


def _select_qrels_cells(cells: list[str]) -> _Entry | None:
    match cells:
        case [query, _, document, grade] | [query, document, grade]:
            return _Entry(query, document, grade)
    return None


@dataclass(frozen=True)
class _Layout:
    """What distinguishes a run from qrels while reading."""

    description: str
    value_columns: tuple[str, ...]
    select_cells: Callable[[list[str]], _Entry | None]

    def build_schema(self) -> Schema:
        columns = [
            Column("query_id", "id", aliases=QUERY_COLUMNS),
            Column("doc_id", "id", aliases=DOCUMENT_COLUMNS),
            Column(self.value_columns[0], "number", aliases=self.value_columns[1:]),
        ]
        return Schema(columns, ignore=_UNUSED_COLUMNS)

    def parse_line(self, line: str) -> _Entry | None:
        """Split a line at the first separator that gives this layout, preferably with a numeric value."""
        words = line.split() if line.isascii() else _ASCII_WHITESPACE.split(line)
        is_standard = len(words) in (4, _RUN_COLUMN_COUNT) and words[1] in ("0", "Q0")
        if is_standard and (entry := self.select_cells(words)):
            return entry
        splits = [line.split("\t"), words, line.split(), line.split(";"), line.split(",")]
        entries = [entry for cells in splits if (entry := self.select_cells([cell.strip('"') for cell in cells]))]
        return max(entries, key=lambda entry: _is_numeric(entry.value), default=None)


_RUN_LAYOUT = _Layout("query Q0 document rank score tag", ("score",), _select_run_cells)
_QRELS_LAYOUT = _Layout("query 0 document grade", LABEL_COLUMNS, _select_qrels_cells)


class _EntryReader:
    """Iterates over the entries of a run or qrels, and tracks the location of the current one for messages."""

    def __init__(self, layout: _Layout, encoding: str) -> None:
        self._layout = layout
        self._encoding = encoding
        self.get_location: Callable[[], str] = str

    def read_entries(self, data: object) -> Iterator[tuple[str, str, object]]:
        """Yield the escaped query id, the escaped document id and the unparsed value of each entry."""

        @cache
        def normalize_id(cell: object) -> str:
            if not (id := format_cell(cell).strip()):
                raise InputError(f"{self.get_location()}: an id is empty")
            return escape_id(id)

        for query, document, value in self._read_data(data):
            yield normalize_id(query), normalize_id(document), value

    def _read_data(self, data: object) -> Iterator[_Entry]:
        if isinstance(data, str | os.PathLike):
            with open_source(data) as source:
                yield from self._read_source(source)
        elif isinstance(data, Mapping) and all(isinstance(values, Mapping) for values in data.values()):
            for query, values in data.items():
                self.get_location = partial(str, f"query {query}")
                yield from (_Entry(query, document, value) for document, value in values.items())
        else:
            yield from self._read_table(data, self._encoding)

    def _read_source(self, source: Source) -> Iterator[_Entry]:
        encoding = "utf-8" if self._encoding == "utf-8" or _is_utf8(source) else self._encoding
        if matches_schema(source, self._layout.build_schema(), encoding):
            yield from self._read_table(source, encoding)
            return
        line_number = 0
        self.get_location = lambda: f"{source.name}, line {line_number}"
        for line in source.read_lines(encoding):
            line_number += 1
            if not (content := line.strip(_LINE_PADDING)):
                continue
            entry = self._layout.parse_line(content)
            # A query id may start with "#" too.
            if content.startswith("#") and not (entry and _is_numeric(entry.value) and not content.startswith("# ")):
                continue
            if entry is None:
                raise InputError(
                    f"{self.get_location()}: expected '{self._layout.description}', not {quote_excerpt(content)}"
                )
            yield entry

    def _read_table(self, data: object, encoding: str) -> Iterator[_Entry]:
        schema = self._layout.build_schema()
        table = read_table(data, schema, encoding=encoding)
        row_index = 0
        self.get_location = lambda: table.get_location(row_index)
        for cells in zip(*(table.to_list(column.name) for column in schema.columns), strict=True):
            yield _Entry(*cells)
            row_index += 1


def _is_utf8(source: Source) -> bool:
    """Return whether all of `source` is UTF-8 text, without consuming it."""
    try:
        source.peek_lines(sys.maxsize)
    except UnreadableError:
        return False
    return True


def read_run(source: object, encoding: str = "utf-8") -> Run:
    """Read a run.

    Args:
        source: A path, `{query: {document: score}}`, or a table in memory.
        encoding: The encoding of a file that is not valid UTF-8. jaxnets always writes UTF-8.

    Returns:
        The run, with ids escaped by `escape_id`.
    """
    run: Run = {}
    reader = _EntryReader(_RUN_LAYOUT, encoding)
    for query, document, cell in reader.read_entries(source):
        score = _parse_value(cell)
        if math.isnan(score):
            raise InputError(f"{reader.get_location()}: the score is {quote_excerpt(str(cell))}, not a number")
        if run.setdefault(query, {}).setdefault(document, score) != score:
            raise InputError(
                f"{reader.get_location()}: query {quote_excerpt(query)} ranks {quote_excerpt(document)} twice"
            )
    return run


def read_qrels(source: object, encoding: str = "utf-8") -> Qrels:
    """Read relevance judgements. Of two grades for one pair, the higher is kept, with a warning.

    Args:
        source: A path, `{query: {document: grade}}`, or a table in memory.
        encoding: The encoding of a file that is not valid UTF-8. jaxnets always writes UTF-8.

    Returns:
        The qrels, with ids escaped by `escape_id`.
    """
    qrels: Qrels = {}
    conflict_locations = []
    reader = _EntryReader(_QRELS_LAYOUT, encoding)
    for query, document, cell in reader.read_entries(source):
        value = _parse_value(cell)
        if not value.is_integer() or abs(value) > _MAX_GRADE:
            raise InputError(
                f"{reader.get_location()}: the grade is {quote_excerpt(str(cell))}, "
                f"not an integer of at most {_MAX_GRADE:,}"
            )
        grade = int(value)
        grades = qrels.setdefault(query, {})
        if grades.setdefault(document, grade) != grade:
            grades[document] = max(grades[document], grade)
            conflict_locations.append(reader.get_location())
    if conflict_locations:
        warn_input(f"{len(conflict_locations):,} pairs have two grades ({conflict_locations[0]}); the higher counts")
    return qrels


def _strip_zero_padding(id: str) -> str:
    match = _ZERO_PADDED_INTEGER.fullmatch(id)
    return match[1] if match else id


def align_query_ids[Value](mapping: Mapping[str, Value], reference_ids: Collection[str]) -> dict[str, Value]:
    """Rename the keys of `mapping` that differ from one of `reference_ids` only by leading zeros or by `.0`.

    A key is left unchanged if it is a reference id itself, or if the match is ambiguous.

    >>> align_query_ids({"099": "kite", "7.0": "boat"}, ["99", "007"])
    {'99': 'kite', '007': 'boat'}
    """
    key_counts = Counter(map(_strip_zero_padding, mapping))
    reference_counts = Counter(map(_strip_zero_padding, reference_ids))
    references_by_number = {_strip_zero_padding(id): id for id in reference_ids}
    aligned = {}
    for key, value in mapping.items():
        number = _strip_zero_padding(key)
        is_unique_match = key_counts[number] == 1 and reference_counts[number] == 1
        aligned[references_by_number[number] if is_unique_match else key] = value
    return aligned


def rank_documents(scores: Mapping[str, float]) -> list[str]:
    """Return the document ids by descending score. Ties go to the greater escaped id, as in `trec_eval`."""
    has_ties = len(set(scores.values())) < len(scores)
    if has_ties:
        return sorted(scores, key=lambda id: (scores[id], escape_id(id)), reverse=True)
    return sorted(scores, key=scores.__getitem__, reverse=True)


def format_run(run: Mapping[str, Mapping[str, float]], tag: str) -> Iterator[str]:
    """Yield each query's lines of a TREC run. Nine significant digits represent a float32 score exactly."""
    escaped_tag = escape_id(tag)
    for query, scores in run.items():
        escaped_query = escape_id(query)
        yield "".join(
            f"{escaped_query} Q0 {escape_id(document)} {rank} {scores[document]:.9g} {escaped_tag}\n"
            for rank, document in enumerate(rank_documents(scores), 1)
        )


def format_qrels(qrels: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    """Yield each query's lines of TREC qrels."""
    for query, grades in qrels.items():
        yield "".join(f"{escape_id(query)} 0 {escape_id(document)} {grade}\n" for document, grade in grades.items())


def write_run(
    run: Mapping[str, Mapping[str, float]], path: StrPath, tag: str = "jaxnets", *, inputs: Iterable[StrPath] = ()
) -> None:
    """Write a run in TREC's format, atomically, and compressed if the suffix of `path` says so.

    Args:
        run: For each query id, the score of each document id.
        path: The file to create or replace.
        tag: The run's name, in the last column.
        inputs: The files that the run came from. None is replaced, and `path` is no more readable than they are.
    """
    write_text(path, format_run(run, tag), list(inputs))
