"""A matcher's word features. A word that training never saw still has trigrams and a vector, and matches itself."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from jaxnets.data.ragged import PADDING_ID, RaggedArray
from jaxnets.data.vocabulary import RESERVED_TOKENS
from jaxnets.errors import InputError
from jaxnets.similarity import l2_normalize
from jaxnets.training.batches import round_up_to_power_of_two
lazy from jaxnets.embeddings.model import WordVectors

TRIGRAM_BUCKET_COUNT = 4096
MAX_TRIGRAMS = 10
_MAX_EXTRA_PRETRAINED_WORDS = 100_000  # bounds the size of a stored model
_MIN_TABLE_SIZE = 256
_MISSING = -1


class WordTable(NamedTuple):
    """The fields of `Tokens` after `ids`, with a row for each distinct word of some texts."""

    vocabulary_ids: np.ndarray
    trigrams: np.ndarray
    vectors: np.ndarray
    idf: np.ndarray


def hash_trigrams(word: str) -> list[int]:
    """Return the buckets of the letter trigrams of `#word#`, padded to `MAX_TRIGRAMS`.

    For a longer word, the last bucket is that of its whole remainder.
    """
    marked = f"#{word}#"
    pieces = [marked[start : start + 3] for start in range(min(len(word), MAX_TRIGRAMS))]
    if len(word) > MAX_TRIGRAMS:
        pieces[-1] = marked[MAX_TRIGRAMS - 1 :]
    buckets = [zlib.crc32(piece.encode()) % TRIGRAM_BUCKET_COUNT for piece in pieces]
    return buckets + [PADDING_ID] * (MAX_TRIGRAMS - len(buckets))


@cache
def _make_random_projection(dim: int) -> np.ndarray:
    """Return a fixed vector of ±1 for each bucket, and a last row of zeros, which `PADDING_ID` selects."""
    # Stored models depend on these values, and NumPy guarantees only a bit generator's raw stream to be stable.
    bits = np.random.PCG64(0).random_raw((TRIGRAM_BUCKET_COUNT, dim)) & 1
    return np.vstack([np.where(bits, 1, -1), np.zeros(dim)]).astype(np.int8)


def _project_trigrams(trigrams: np.ndarray, dim: int) -> np.ndarray:
    """Return a unit vector for each row of `trigrams`. Words that share trigrams get similar vectors."""
    return l2_normalize(_make_random_projection(dim)[trigrams].sum(axis=1, dtype=np.int8).astype(np.float32))


def _compute_idf(documents: RaggedArray, word_count: int) -> np.ndarray:
    """Compute 1 − log(1 + document frequency) / log(2 + document count) for each word."""
    occurrences = np.unique(documents.row_indices * word_count + documents.values)
    frequencies = np.bincount(occurrences % word_count, minlength=word_count)
    return (1 - np.log1p(frequencies) / np.log(2 + len(documents))).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Lexicon:
    """The words that a matcher knows.

    Attributes:
        words: The training vocabulary, followed by other words that have a pretrained vector.
        idf: The inverse document frequency of each word of the training vocabulary.
        vectors: Each word's pretrained unit vector or zeros, of shape `[len(words), dim]`. Without pretrained vectors
            the shape is `[0, dim]`.
    """

    words: Sequence[str]
    idf: np.ndarray
    vectors: np.ndarray

    @classmethod
    def fit(cls, words: Sequence[str], documents: RaggedArray, pretrained: WordVectors | None, dim: int) -> Self:
        """Build a lexicon.

        Args:
            words: The training vocabulary, which starts with `RESERVED_TOKENS`.
            documents: The distinct training documents, as indices into `words`.
            pretrained: Word vectors, which are centred and normalized.
            dim: The size of the vectors if there are no pretrained ones.
        """
        idf = _compute_idf(documents, len(words))
        if pretrained is None:
            return cls(words, idf, np.zeros((0, dim), np.float32))

        row_by_lowercase_word: dict[str, int] = {}
        for row, word in enumerate(pretrained.words[:_MAX_EXTRA_PRETRAINED_WORDS]):
            row_by_lowercase_word.setdefault(word.lower(), row)

        def find_row(word: str) -> int:
            row = pretrained.find(word)
            return row_by_lowercase_word.get(word, _MISSING) if row is None else row

        all_words = list(dict.fromkeys([*words, *row_by_lowercase_word]))
        rows = np.array([find_row(word) for word in all_words])
        has_vector = rows != _MISSING
        if not has_vector[len(RESERVED_TOKENS) : len(words)].any():
            raise InputError("none of the text's words has a vector in `vectors`; check how each was tokenized")
        unit_vectors = l2_normalize(pretrained.vectors[rows[has_vector]])
        vectors = np.zeros((len(all_words), pretrained.dim), np.float32)
        vectors[has_vector] = l2_normalize(unit_vectors - unit_vectors.mean(axis=0))
        return cls(all_words, idf, vectors)

    @property
    def dim(self) -> int:
        """The size of a word's vector."""
        return self.vectors.shape[1]

    @cached_property
    def _index_by_word(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def build_table(self, words: Sequence[str]) -> WordTable:
        """Return the features of any `words`. The rows are padded to a power of two, so that few shapes compile."""
        size = round_up_to_power_of_two(len(words), _MIN_TABLE_SIZE)
        trigrams = np.full((size, MAX_TRIGRAMS), PADDING_ID, np.int32)
        trigrams[: len(words)] = [hash_trigrams(word) for word in words]
        indices = np.full(size, _MISSING, np.int32)
        indices[: len(words)] = [self._index_by_word.get(word, _MISSING) for word in words]

        vectors = _project_trigrams(trigrams, self.dim)
        if len(self.vectors):
            is_pretrained = (indices != _MISSING) & self.vectors[indices].any(axis=1)
            vectors[is_pretrained] = self.vectors[indices[is_pretrained]]

        vocabulary_ids = np.where(indices < len(self.idf), indices, _MISSING)
        unseen_idf = np.float32(1)
        idf = np.where(vocabulary_ids == _MISSING, unseen_idf, self.idf[vocabulary_ids])
        return WordTable(vocabulary_ids, trigrams, vectors, idf)
