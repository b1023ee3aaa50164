"""A log of result pages and their clicks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow.compute import SetLookupOptions

from jaxnets.data.arrow import call_kernel, to_numpy
from jaxnets.data.formats import yandex
from jaxnets.data.formats.trec import escape_id
from jaxnets.data.ragged import PADDING_ID, RaggedArray, pack_id_pairs
from jaxnets.data.tokenizer import normalize_query
from jaxnets.data.writing import write_text
from jaxnets.outputs import DEFAULT_MODE, StrPath


def _find_indices(values: Sequence[str] | np.ndarray, reference: Sequence[str] | np.ndarray) -> np.ndarray:
    """Return the first index of each value in `reference`, or -1."""
    indices = call_kernel("index_in", pa.array(values), options=SetLookupOptions(pa.array(reference)))
    return to_numpy(indices.fill_null(-1))


def _normalize_queries(names: Sequence[str]) -> list[str]:
    return [normalize_query(unquote(name)) for name in names]


class PairMatches(NamedTuple):
    """For each query and each pair of one `Pairs`, its index in another, or -1."""

    queries: np.ndarray
    pairs: np.ndarray


@dataclass(frozen=True, eq=False)
class Pairs:
    """Query-document pairs.

    Attributes:
        query_names: The distinct queries, escaped by `escape_id`.
        document_names: The distinct documents, escaped likewise.
        query_indices: Each pair's index into `query_names`.
        document_indices: Each pair's index into `document_names`.
        has_query_texts: Whether the queries are texts, whose case and spacing don't matter, as opposed to ids.
    """

    query_names: Sequence[str]
    document_names: Sequence[str]
    query_indices: np.ndarray
    document_indices: np.ndarray
    has_query_texts: bool = False

    def __len__(self) -> int:
        return len(self.query_indices)

    def list_names(self) -> list[tuple[str, str]]:
        """Return each pair's query and document."""
        indices = zip(self.query_indices.tolist(), self.document_indices.tolist(), strict=True)
        return [(self.query_names[query], self.document_names[document]) for query, document in indices]

    def find_in(self, other: Pairs) -> PairMatches:
        """Look up these queries and pairs in `other`, by name."""
        if other is self:
            return PairMatches(np.arange(len(self.query_names), dtype=np.int32), np.arange(len(self), dtype=np.int32))
        queries = _find_indices(self.query_names, other.query_names)
        if self.has_query_texts or other.has_query_texts:
            equivalents = _find_indices(_normalize_queries(self.query_names), _normalize_queries(other.query_names))
            queries = np.where(queries < 0, equivalents, queries)
        documents = _find_indices(self.document_names, other.document_names)
        keys = pack_id_pairs(queries[self.query_indices], documents[self.document_indices])
        return PairMatches(queries, _find_indices(keys, pack_id_pairs(other.query_indices, other.document_indices)))


@dataclass(frozen=True, eq=False)
class Log:
    """Result pages and their clicks. `len(log)` is the number of pages.

    Attributes:
        pairs: The distinct query-document pairs.
        sessions: Each page's session index.
        queries: Each page's index into `pairs.query_names`.
        results: Each page's pair indices by rank, with `PADDING_ID` where the log skips a rank.
        clicks: Whether each of `results.values` was clicked.
        unshown_clicks: The number of clicks on documents that the session had not shown. They are left out.
        repeated_clicks: The number of clicks on results that were already clicked. They count once.
        file_mode: The widest permissions that `save` gives the file.
    """

    pairs: Pairs
    sessions: np.ndarray
    queries: np.ndarray
    results: RaggedArray
    clicks: np.ndarray
    unshown_clicks: int = 0
    repeated_clicks: int = 0
    file_mode: int = DEFAULT_MODE

    @classmethod
    def from_pages(cls, pages: yandex.ClickedPages, *, has_query_texts: bool = False) -> Self:
        """Index the distinct pairs of `pages`, in order of first use."""
        keys = pack_id_pairs(np.repeat(pages.queries, pages.documents.lengths), pages.documents.values)
        encoded = pa.array(keys, mask=keys < 0).dictionary_encode()
        distinct_keys = to_numpy(encoded.dictionary)
        pairs = Pairs(
            query_names=list(map(escape_id, pages.query_names)),
            document_names=list(map(escape_id, pages.document_names)),
            query_indices=(distinct_keys >> 32).astype(np.int32),
            document_indices=distinct_keys.astype(np.int32),
            has_query_texts=has_query_texts,
        )
        results = RaggedArray(to_numpy(encoded.indices.fill_null(PADDING_ID)), pages.documents.lengths)
        clicks = pages.click_counts > 0
        repeated_clicks = int(pages.click_counts.sum() - clicks.sum())
        return cls(pairs, pages.sessions, pages.queries, results, clicks, pages.unshown_clicks, repeated_clicks)

    def __len__(self) -> int:
        return len(self.queries)

    @cached_property
    def ranks(self) -> np.ndarray:
        """The rank, from 0, of each of `results.values`."""
        starts = np.repeat(self.results.starts, self.results.lengths)
        return (np.arange(len(starts)) - starts).astype(np.int16)

    @property
    def rank_count(self) -> int:
        """The length of the longest page."""
        return int(self.results.lengths.max(initial=0))

    @property
    def is_shown(self) -> np.ndarray:
        """Whether each of `results.values` is a result, as opposed to a skipped rank."""
        return self.results.values != PADDING_ID

    def take(self, pages: np.ndarray) -> Self:
        """Select pages by indices or by a mask. `pairs` is unchanged."""
        return replace(
            self,
            sessions=self.sessions[pages],
            queries=self.queries[pages],
            results=self.results.take(pages),
            clicks=RaggedArray(self.clicks, self.results.lengths).take(pages).values,
        )

    def compute_mean_by_rank(self, values: np.ndarray) -> np.ndarray:
        """Average one value for each of `results.values` by rank. A rank that is never shown gives NaN."""
        is_shown = self.is_shown
        ranks = self.ranks[is_shown]
        with np.errstate(invalid="ignore"):
            return np.bincount(ranks, values[is_shown], self.rank_count) / np.bincount(ranks, None, self.rank_count)

    def sum_by_pair(self, values: np.ndarray) -> np.ndarray:
        """Sum one value for each of `results.values` by pair."""
        is_shown = self.is_shown
        return np.bincount(self.results.values[is_shown], values[is_shown], len(self.pairs))

    def format_records(self) -> Iterator[str]:
        """Yield each page's lines in Yandex's layout, with a session for each page."""
        query_cells = list(map(yandex.format_cell, self.pairs.query_names))
        document_cells = np.array(list(map(yandex.format_cell, self.pairs.document_names)), object)
        pair_cells = np.append(document_cells[self.pairs.document_indices], [""])  # the last is for `PADDING_ID`
        page_clicks = RaggedArray(self.clicks, self.results.lengths)
        for page, (query, results, clicks) in enumerate(zip(self.queries, self.results, page_clicks, strict=True)):
            documents = pair_cells[results]
            yield yandex.format_page(page, query_cells[query], documents, documents[clicks])

    def save(self, path: StrPath) -> None:
        """Write the log in Yandex's layout."""
        write_text(path, self.format_records(), mode=self.file_mode)
