"""Pairs of a query and a document, as token ids."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from jaxnets.data.ragged import RaggedArray
from jaxnets.data.tokenizer import Tokenizer, normalize_query
from jaxnets.data.vocabulary import Vocabulary
from jaxnets.errors import MAX_INTEGER, InputError
from jaxnets.metrics.lists import RankingLists

# A matrix of the two lengths must fit in memory.
MAX_QUERY_LENGTH = 1000
MAX_DOCUMENT_LENGTH = 20_000


@dataclass(frozen=True, eq=False)
class Pairs:
    """Labelled rows of a query and a document. Each distinct text is stored once.

    Attributes:
        texts: The distinct queries and documents.
        words: The distinct words of `texts`.
        token_ids: Each text's words, as indices into `words`.
        document_indices: Each row's document, as an index into `texts`.
        lists: Each row's label, and its query as an index into `texts`.
    """

    texts: Sequence[str]
    words: Sequence[str]
    token_ids: RaggedArray
    document_indices: np.ndarray
    lists: RankingLists

    @classmethod
    def from_texts(cls, pairs: Iterable[Sequence[str]], labels: np.ndarray | None = None) -> Self:
        """Tokenize `(query, document)` pairs. Queries that differ only in case or spacing are the same query."""
        normalize_once = cache(normalize_query)
        first_spellings: dict[str, str] = {}
        index_by_text: dict[str, int] = {}
        query_indices = []
        document_indices = []
        for query, document in pairs:
            spelling = first_spellings.setdefault(normalize_once(query.strip()), query.strip())
            query_indices.append(index_by_text.setdefault(spelling, len(index_by_text)))
            document_indices.append(index_by_text.setdefault(document.strip(), len(index_by_text)))

        texts = list(index_by_text)
        vocabulary, token_ids = Vocabulary.fit(texts, Tokenizer.WORDS, min_count=1, max_vocab=MAX_INTEGER)
        if labels is None:
            labels = np.zeros(len(query_indices))
        lists = RankingLists(texts, np.array(query_indices, np.int64), labels)
        return cls(texts, vocabulary.tokens, token_ids, np.array(document_indices, np.int64), lists)

    def __len__(self) -> int:
        return len(self.document_indices)

    @property
    def queries(self) -> RaggedArray:
        """A view of each row's query in `token_ids`."""
        return self.token_ids.merge_rows(self.lists.query_indices, self.lists.query_indices)

    @property
    def documents(self) -> RaggedArray:
        """A view of each row's document in `token_ids`."""
        return self.token_ids.merge_rows(self.document_indices, self.document_indices)

    def take(self, rows: np.ndarray) -> Self:
        """Select rows by an index array or a boolean mask."""
        return replace(self, document_indices=self.document_indices[rows], lists=self.lists.take(rows))

    def check_lengths(self, get_location: Callable[[int], str]) -> None:
        """Raise `InputError` if a text is too long. `get_location` describes a row for the message."""
        check_length("query", self.queries, MAX_QUERY_LENGTH, get_location)
        check_length("document", self.documents, MAX_DOCUMENT_LENGTH, get_location)


def check_length(kind: str, texts: RaggedArray, max_length: int, get_location: Callable[[int], str]) -> None:
    """Raise `InputError` if one of `texts`, which are of this `kind`, has more than `max_length` words."""
    if texts.lengths.max(initial=0) > max_length:
        row = int(texts.lengths.argmax())
        raise InputError(
            f"{get_location(row)}: the {kind} has {texts.lengths[row]:,} words; the limit is {max_length:,}"
        )
