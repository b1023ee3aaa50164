"""A log's pages as padded arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxnets.clicks.log import Log, Pairs
from jaxnets.clicks.networks.base import Pages
from jaxnets.data.ragged import PADDING_ID, RaggedArray
from jaxnets.training.batches import by_width


class PageBucket(NamedTuple):
    """Pages that are padded to one width, and their indices in the log."""

    rows: np.ndarray
    pages: Pages


class PageEncoder:
    """Gives a log's queries and pairs a model's ids: 1 plus their index in `known_pairs`, or `UNSEEN_ID`."""

    def __init__(self, log: Log, known_pairs: Pairs) -> None:
        matches = log.pairs.find_in(known_pairs)
        pair_ids = np.where(log.is_shown, matches.pairs[log.results.values] + 1, np.int32(PADDING_ID))
        self._query_ids = matches.queries[log.queries] + 1
        self._pair_ids = RaggedArray(pair_ids, log.results.lengths)
        self._clicks = RaggedArray(log.clicks, log.results.lengths)

    def encode(self, rows: np.ndarray, width: int) -> Pages:
        """Return the pages `rows`, padded to `width` ranks."""
        clicks = self._clicks.to_padded(rows, width) > 0
        return Pages(self._query_ids[rows], self._pair_ids.to_padded(rows, width), clicks)  # ty: ignore[invalid-argument-type]

    def encode_buckets(self, passes: float = 1) -> list[PageBucket]:
        """Return all pages, in buckets of similar lengths. `passes` is how often each will be processed."""
        buckets = by_width(self._pair_ids.lengths, passes=passes)
        return [PageBucket(bucket.rows, self.encode(bucket.rows, bucket.width)) for bucket in buckets]


def map_results(function: Callable[[PageBucket], np.ndarray], log: Log, known_pairs: Pairs) -> np.ndarray:
    """Apply a function that returns `[pages, width]` values to each bucket, and return one for each of the results."""
    values = np.zeros(len(log.clicks), np.float32)
    for bucket in PageEncoder(log, known_pairs).encode_buckets():
        ranks = np.arange(bucket.pages.pairs.shape[1])
        mask = ranks < log.results.lengths[bucket.rows, None]
        result_indices = log.results.starts[bucket.rows, None] + ranks
        values[result_indices[mask]] = function(bucket)[mask]
    return values
