"""The frequent lines of the training text, for most-popular completion."""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jaxnets.data.vocabulary import CHARACTERS, Text, Vocabulary

_MAX_QUERY_CHARACTERS = 200  # a longer line is prose, not a query
_MAX_STORED_QUERIES = 200_000  # bounds the time to load a model


def join_tokens(tokens: Sequence[str], tokenizer: str) -> str:
    """Spell tokens as the log stores them. A space follows each word, so that a prefix can end at a word boundary."""
    if tokenizer == CHARACTERS:
        return "".join(tokens)
    return "".join(f"{token} " for token in tokens)


class PrefixMatches(NamedTuple):
    """The most frequent queries with a prefix, and the total count of all that have it."""

    counts: dict[str, int]
    total_count: int


@dataclass(frozen=True, eq=False)
class QueryLog:
    """Queries with their counts.

    Attributes:
        queries: As `join_tokens` spells them, in sorted order.
        counts: How often each occurred.
        unstored_count: The number of other lines in the training text.
    """

    queries: Sequence[str] = ()
    counts: Sequence[int] = ()
    unstored_count: int = 0

    def find_matches(self, prefix: str, k: int) -> PrefixMatches:
        """Return the `k` most frequent queries that start with `prefix`."""
        start = bisect_left(self.queries, prefix)
        end = bisect_right(self.queries, prefix, start, key=lambda query: query[: len(prefix)])
        top_indices = heapq.nlargest(k, range(start, end), key=self.counts.__getitem__)
        counts = {self.queries[index]: self.counts[index] for index in top_indices}
        return PrefixMatches(counts, sum(self.counts[start:end]))


class QueryCounter:
    """Counts lines while they are read. With a `min_count` of 0, it stores none."""

    def __init__(self, tokenizer: str, min_count: int) -> None:
        self._vocabulary = Vocabulary((), tokenizer)
        self._min_count = min_count
        self._counts = Counter[str]()
        self._line_count = 0

    def count_lines(self, lines: Iterable[Text]) -> Iterator[Text]:
        """Yield `lines` unchanged."""
        for line in lines:
            self._line_count += 1
            if self._min_count and len(line) <= _MAX_QUERY_CHARACTERS:
                self._counts[join_tokens(self._vocabulary.tokenize(line), self._vocabulary.tokenizer)] += 1
            yield line

    def build_log(self) -> QueryLog:
        """Return the lines that are frequent enough, without blank ones."""
        frequent = [query for query, count in self._counts.items() if count >= self._min_count and query.strip()]
        queries = sorted(heapq.nlargest(_MAX_STORED_QUERIES, frequent, key=self._counts.__getitem__))
        counts = [self._counts[query] for query in queries]
        return QueryLog(queries, counts, self._line_count - sum(counts))
