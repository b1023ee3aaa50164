"""Reading a click log from a table or from Yandex's layouts."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from jaxnets.clicks.log import Log
from jaxnets.clicks.options import LOG_COLUMN_ROLES, MAX_RANK, LogOptions
from jaxnets.data.arrow import factorize, to_numpy
from jaxnets.data.formats import yandex
from jaxnets.data.formats.trec import DOCUMENT_COLUMNS
from jaxnets.data.ragged import PADDING_ID, RaggedArray, pack_id_pairs
from jaxnets.data.schema import Column, Schema, normalize_column_name
from jaxnets.data.sources import Source, as_paths, read_sources
from jaxnets.data.table import Table, matches_schema, read_table
from jaxnets.data.tokenizer import normalize_query
from jaxnets.errors import InputError, warn_input
from jaxnets.options import Options, accept_options
from jaxnets.outputs import StrPath, compute_output_mode

type LogSource = Log | StrPath | Sequence[StrPath] | Iterable[Mapping[str, object]] | Mapping[str, object] | pa.Table
"""A `Log`, one or more paths, or a table in memory."""

_MISSING_RANK = -1


class _Impressions(NamedTuple):
    """The rows of a table, with indices in place of names."""

    sessions: np.ndarray
    queries: np.ndarray
    documents: np.ndarray
    ranks: np.ndarray
    click_counts: np.ndarray

    def take(self, rows: np.ndarray) -> _Impressions:
        return _Impressions(*(column[rows] for column in self))


def _make_schema(options: Options, option_prefix: str) -> Schema:
    """Return the schema of a log. The option for each column is its role after `option_prefix`."""
    columns = [
        Column("session", "id", aliases=("session_id", "impression", "impression_id", "search_id"), guesses=("page",)),
        Column("query_id", "id", aliases=("qid", "query"), guesses=("topic",)),
        Column("document", "id", aliases=(*DOCUMENT_COLUMNS, "item", "item_id")),
        Column("rank", "integer", aliases=("position",), missing="keep"),
        Column("click", "integer", aliases=("clicked", "clicks"), missing="keep"),
    ]
    option_names = [option_prefix + role for role in LOG_COLUMN_ROLES]
    return Schema(
        [
            replace(column, option=name, override=getattr(options, name))
            for column, name in zip(columns, option_names, strict=True)
        ]
    )


def _read_counts(table: Table, name: str, default: int) -> np.ndarray:
    """Return the ranks or the click counts, with `default` for an empty cell."""
    values = to_numpy(table[name].fill_null(default))
    is_invalid = ((values < 0) & to_numpy(table[name].is_valid())) | (values > MAX_RANK)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise InputError(f"{table.get_location(row)}: the {name} is {values[row]}, not from 0 to {MAX_RANK:,}")
    return values.astype(np.int32)


def _read_ranks(table: Table, click_counts: np.ndarray) -> np.ndarray:
    """Return the ranks. Only a click may lack one, and is then on a document that was not shown."""
    ranks = _read_counts(table, "rank", _MISSING_RANK)
    is_invalid = (ranks == _MISSING_RANK) & (click_counts == 0)
    if is_invalid.any():
        raise InputError(f"{table.get_location(int(is_invalid.argmax()))}: the rank is empty")
    return ranks


def _merge_spellings(names: Sequence[str], codes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Merge the queries that differ only in case or spacing, under their first spelling."""
    merged_codes = factorize([pa.array(list(map(normalize_query, names)), pa.string())]).codes
    first_indices = np.unique(merged_codes, return_index=True)[1]
    return [names[index] for index in first_indices.tolist()], merged_codes[codes]


def _merge_repeated_rows(impressions: _Impressions) -> _Impressions:
    """Merge adjacent rows for the same result, which some logs write once for each click."""
    if np.ptp(impressions.ranks) == 0:  # every page has one result, so each row is a page
        return impressions
    keys = np.stack([impressions.sessions, impressions.queries, impressions.documents, impressions.ranks])
    first_rows = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
    return impressions.take(first_rows)._replace(click_counts=np.add.reduceat(impressions.click_counts, first_rows))


def _count_earlier_occurrences(keys: np.ndarray) -> np.ndarray:
    """Return, for each key, how often it occurs before."""
    order = np.argsort(keys, stable=True)
    sorted_keys = keys[order]
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - sorted_keys.searchsorted(sorted_keys)
    return counts


def _group_into_pages(
    impressions: _Impressions, query_names: list[str], document_names: list[str], unshown_clicks: int
) -> yandex.ClickedPages:
    """Make a page of a session's rows for one query. A rank that recurs there starts another page."""
    first_rank = min(1, impressions.ranks.min())
    ranks = impressions.ranks - first_rank
    searches = np.unique(pack_id_pairs(impressions.sessions, impressions.queries), return_inverse=True)[1]
    visits = _count_earlier_occurrences(pack_id_pairs(searches, ranks))
    _, first_rows, pages = np.unique(pack_id_pairs(searches, visits), return_index=True, return_inverse=True)

    lengths = np.zeros(len(first_rows), np.int64)
    np.maximum.at(lengths, pages, ranks + 1)
    documents = RaggedArray(np.full(lengths.sum(), PADDING_ID, np.int32), lengths)
    result_indices = documents.starts[pages] + ranks
    documents.values[result_indices] = impressions.documents
    click_counts = np.zeros(len(documents.values), np.int32)
    click_counts[result_indices] = impressions.click_counts
    return yandex.ClickedPages(
        query_names=query_names,
        document_names=document_names,
        sessions=impressions.sessions[first_rows],
        queries=impressions.queries[first_rows],
        documents=documents,
        click_counts=click_counts,
        unshown_clicks=unshown_clicks,
    )


def _convert_tables(tables: Sequence[Table], name: str) -> Log:
    """Build a log from tables that have a row for each result. A page's rows may lie in several tables."""
    click_counts = [_read_counts(table, "click", 0) for table in tables]
    ranks = np.concatenate(list(map(_read_ranks, tables, click_counts, strict=True)))
    is_shown = ranks != _MISSING_RANK
    if not is_shown.any():
        raise InputError(f"{name} has no results")

    distinct_queries, queries = factorize(table["query_id"] for table in tables)
    query_names = distinct_queries.to_pylist()
    has_query_texts = all(normalize_column_name(table.headers["query_id"]) == "query" for table in tables)
    if has_query_texts:
        query_names, queries = _merge_spellings(query_names, queries)
    document_names, documents = factorize(table["document"] for table in tables)
    sessions = factorize(table["session"] for table in tables).codes

    impressions = _Impressions(sessions, queries, documents, ranks, np.concatenate(click_counts))
    unshown_clicks = int(impressions.click_counts[~is_shown].sum())
    impressions = _merge_repeated_rows(impressions.take(is_shown))
    pages = _group_into_pages(impressions, query_names, document_names.to_pylist(), unshown_clicks)
    return Log.from_pages(pages, has_query_texts=has_query_texts)


@dataclass(frozen=True)
class LogReader:
    """Reads logs with one set of options.

    Attributes:
        schema: The columns of a table.
        encoding: The encoding of text files.
        format: The format of tables, or `None` to detect each file's.
        outputs: The run's own outputs, which are left out of a directory's files.
    """

    schema: Schema
    encoding: str
    format: str | None
    outputs: Collection[StrPath]

    @classmethod
    def from_options(cls, options: LogOptions, outputs: Collection[StrPath] = ()) -> Self:
        """Return the reader for a click model's options."""
        return cls(_make_schema(options, ""), options.encoding, options.format, outputs)

    @classmethod
    def from_prefixed_options(cls, options: Options, encoding: str, outputs: Collection[StrPath] = ()) -> Self:
        """Return the reader for another task, whose options are `log_session`, `log_query` and so on."""
        return cls(_make_schema(options, "log_"), encoding, None, outputs)

    def _read_source(self, source: Source) -> Iterator[Table | yandex.Records]:
        is_table = self.format is not None or matches_schema(source, self.schema, self.encoding)
        dialect = None if is_table else yandex.detect_dialect(source, self.encoding)
        if dialect is None:
            yield read_table(source, self.schema, encoding=self.encoding, format=self.format)
        else:
            yield from yandex.read_records(source, dialect, self.encoding, MAX_RANK)

    def _read_files(self, paths: Sequence[StrPath], name: str) -> Log:
        parts = list(read_sources(paths, self._read_source, self.outputs))
        tables = [part for part in parts if isinstance(part, Table)]
        blocks = [part for part in parts if isinstance(part, yandex.Records)]
        parts.clear()
        if not tables and not blocks:
            raise InputError(f"{name} has no results")
        if tables and blocks:
            raise InputError(f"{name} holds both tables and files in Yandex's layout; pass files of one kind")
        if tables:
            return _convert_tables(tables, name)
        pages = yandex.assemble_pages(blocks)
        blocks.clear()
        pa.default_memory_pool().release_unused()
        return Log.from_pages(pages)

    def read(self, data: LogSource) -> Log:
        """Read a log. Pages without results are dropped."""
        if isinstance(data, Log):
            return data
        paths = as_paths(data)
        name = ", ".join(map(str, paths)) or "the log"
        log = self._read_files(paths, name) if paths else _convert_tables([read_table(data, self.schema)], name)
        if not len(log.pairs):
            raise InputError(f"{name} has no results")
        if log.unshown_clicks:
            warn_input(f"left out {log.unshown_clicks:,} clicks on documents that were never shown")
        is_empty = log.results.lengths == 0
        if is_empty.any():
            warn_input(f"left out {is_empty.sum():,} pages with no results")
            log = log.take(~is_empty)
        return replace(log, file_mode=compute_output_mode(paths))


@accept_options(LogOptions)
def read_log(data: LogSource, options: LogOptions) -> Log:
    """Read a click log once, for several uses.

    Args:
        data: Files in one of Yandex's layouts, or a table of `session`, `query`, `document`, `rank` and `click` in
            any form that `jaxnets.data.read_table` takes.

    Returns:
        The pages and their clicks.
    """
    return LogReader.from_options(options).read(data)
