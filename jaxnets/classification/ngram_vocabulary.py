"""Unigrams and bigrams as the features of a linear model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jaxnets.data.ragged import EOS_ID, PADDING_ID, RaggedArray
from jaxnets.data.vocabulary import UNKNOWN_ID

_MAX_COEFFICIENTS = 4_000_000  # the optimizer updates all of them in each step
_PRIOR_TEXT_COUNT = 2


def _compute_bigram_codes(texts: RaggedArray, word_count: int) -> np.ndarray:
    """Return a code for the bigram that ends at each word. A text's first word follows `EOS_ID`."""
    previous_ids = np.roll(texts.values, 1).astype(np.int64)
    previous_ids[texts.starts[texts.lengths > 0]] = EOS_ID
    return previous_ids * word_count + texts.values


@dataclass(frozen=True, eq=False)
class NgramVocabulary:
    """The ids of n-grams. A unigram's id is its word's, and the bigrams' ids follow.

    Attributes:
        word_count: The size of the vocabulary of words.
        bigram_codes: `first_id * word_count + second_id` of each bigram, in ascending order.
    """

    word_count: int
    bigram_codes: np.ndarray

    @classmethod
    def fit(cls, texts: RaggedArray, word_count: int, output_size: int) -> Self:
        """Keep the most frequent bigrams that fit. Those with equal counts are kept or dropped together."""
        codes, counts = np.unique(_compute_bigram_codes(texts, word_count), return_counts=True)
        max_bigram_count = max(0, _MAX_COEFFICIENTS // output_size - word_count)
        if len(codes) > max_bigram_count:
            codes = codes[counts > np.sort(counts)[-max_bigram_count - 1]]
        return cls(word_count, codes)

    def __len__(self) -> int:
        return self.word_count + len(self.bigram_codes)

    def encode(self, texts: RaggedArray) -> list[RaggedArray]:
        """Return the unigram ids and the bigram ids, with −1 for one that is unknown or occurs earlier in its text."""
        codes = _compute_bigram_codes(texts, self.word_count)
        indices = self.bigram_codes.searchsorted(codes)
        is_known = np.append(self.bigram_codes, PADDING_ID)[indices] == codes
        unigram_ids = np.where(texts.values == UNKNOWN_ID, PADDING_ID, texts.values)
        bigram_ids = np.where(is_known, self.word_count + indices, PADDING_ID)

        def mask_repeats(ids: np.ndarray) -> RaggedArray:
            _, first_indices = np.unique(texts.row_indices * (len(self) + 1) + ids, return_index=True)
            first_ids = np.full(len(ids), PADDING_ID, np.int32)
            first_ids[first_indices] = ids[first_indices]
            return RaggedArray(first_ids, texts.lengths)

        return [mask_repeats(unigram_ids), mask_repeats(bigram_ids)]

    def compute_weights(self, texts: RaggedArray, memberships: RaggedArray) -> np.ndarray:
        """Weight each n-gram by √KL(p(class | n-gram) ‖ p(class)), with smoothing.

        This replaces idf, as the log-count ratio does in Wang and Manning (2012).

        Args:
            texts: The training texts' word ids.
            memberships: The ids of each text's classes.

        Returns:
            The weights, of shape `[len(self)]`.
        """
        ids = np.concatenate([ngrams.values for ngrams in self.encode(texts)])
        rows = np.tile(texts.row_indices, 2)
        is_present = ids >= 0
        occurrences = memberships.take(rows[is_present])
        class_count = int(memberships.values.max()) + 1
        codes = np.repeat(ids[is_present].astype(np.int64), occurrences.lengths) * class_count + occurrences.values
        codes, counts = np.unique(codes, return_counts=True)
        ngram_ids, class_ids = np.divmod(codes, class_count)
        totals = np.bincount(ngram_ids, counts, len(self))
        prior = (np.bincount(class_ids, counts, class_count) + 1) / (counts.sum() + class_count)
        posteriors = (counts + _PRIOR_TEXT_COUNT * prior[class_ids]) / (totals[ngram_ids] + _PRIOR_TEXT_COUNT)
        log_ratio_sums = np.bincount(ngram_ids, counts * np.log(posteriors / prior[class_ids]), len(self))
        return np.sqrt(np.maximum(log_ratio_sums / np.maximum(totals, 1), 0)).astype(np.float32)
