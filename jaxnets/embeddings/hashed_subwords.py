"""The character n-grams of a fastText model, which share rows by their hash."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy import scipy.sparse

from jaxnets.embeddings.quantization import Matrix
from jaxnets.resources import map_in_threads
lazy from jaxnets.data.formats.fasttext import END_OF_SENTENCE, Ngrams, hash_ngrams

_WORDS_PER_BLOCK = 1 << 14


@dataclass(frozen=True, eq=False)
class HashedSubwords:
    """Vectors of shape `[bucket_count, dim]` for the n-grams of `min_length` to `max_length` characters."""

    vectors: Matrix
    min_length: int
    max_length: int

    def _find_buckets(self, words: Sequence[str]) -> Ngrams:
        word_indices, hashes = hash_ngrams(words, self.min_length, self.max_length)
        return Ngrams(word_indices, hashes % len(self.vectors))

    def compute_vector(self, word: str) -> np.ndarray:
        """Return the mean of the vectors of the word's n-grams, or zeros if it is too short for any."""
        buckets = self._find_buckets([word]).hashes
        return self.vectors[buckets].sum(axis=0) / max(len(buckets), 1)

    def average_into(self, words: Sequence[str], word_rows: np.ndarray) -> None:
        """Replace each word's own row by fastText's vector: the mean of that row and those of the word's n-grams."""

        def average_block(start: int) -> None:
            block_words = words[start : start + _WORDS_PER_BLOCK]
            word_indices, buckets = self._find_buckets(block_words)
            has_ngrams = np.array([word != END_OF_SENTENCE for word in block_words], np.float32)
            shape = (len(block_words), len(self.vectors))
            ngram_counts = scipy.sparse.csr_array((has_ngrams[word_indices], (word_indices, buckets)), shape)
            rows = word_rows[start : start + _WORDS_PER_BLOCK]
            rows += ngram_counts @ self.vectors
            rows /= 1 + ngram_counts.sum(axis=1)[:, None]

        list(map_in_threads(average_block, range(0, len(words), _WORDS_PER_BLOCK)))
