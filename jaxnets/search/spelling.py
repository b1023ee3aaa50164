"""Approximate matching of a query word against an index's words: misspellings and compounds."""

import re
import string
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain, groupby
from typing import Protocol

import numpy as np
lazy from rapidfuzz import process
lazy from rapidfuzz.distance import OSA

from jaxnets.search.tokens import fold_accents

_MIN_CORRECTED_LENGTH = 4  # a shorter word is one edit away from too many others
_MIN_LENGTH_FOR_TWO_EDITS = 9
_MAX_WORD_LENGTH = 64  # longer strings are data, such as base64
_MIN_PART_LENGTH = 4  # of a compound's parts; shorter ones match by accident
_MIN_REMAINDER_LENGTH = 3  # of a compound without the query's stem; a shorter one is an inflection
_LINKING_ELEMENTS = ("s", "n", "e", "es", "en")  # as in Arbeit-s-platz
_MAX_COMPOUND_COUNT = 16


class SortedWords(Protocol):
    """Distinct words in code point order."""

    def __getitem__(self, index: int, /) -> str: ...

    @property
    def find(self) -> Callable[[str], int]: ...

    def select(self, indices: np.ndarray, /) -> list[str]: ...

    def tolist(self) -> list[str]: ...

    def find_prefix_range(self, prefix: str, /) -> range: ...


class WordMatcher:
    """Finds the indexed words that a query word may stand for.

    Args:
        words: The unstemmed words of a collection.
        counts: The number of occurrences of each word, of shape `[len(words)]`.
    """

    def __init__(self, words: SortedWords, counts: Sequence[int] | np.ndarray) -> None:
        self._words = words
        self._counts = counts
        self._counts_by_initial: dict[str, dict[str, int]] = {}
        self._words_by_initial_and_length: dict[str, dict[int, list[str]]] = {}

    def _load_counts(self, initial: str) -> dict[str, int]:
        """Return the count of each word that starts with `initial`. Only that part of the index is read."""
        if initial not in self._counts_by_initial:
            span = self._words.find_prefix_range(initial)
            counts = np.asarray(self._counts[span.start : span.stop]).tolist()
            words = self._words.select(np.arange(span.start, span.stop))
            self._counts_by_initial[initial] = dict(zip(words, counts, strict=True))
        return self._counts_by_initial[initial]

    def _list_words(self, initial: str, lengths: range) -> list[str]:
        """Return the words that start with `initial` and have one of `lengths`."""
        if initial not in self._words_by_initial_and_length:
            groups = groupby(sorted(self._load_counts(initial), key=len), len)
            self._words_by_initial_and_length[initial] = {length: list(words) for length, words in groups}
        words_by_length = self._words_by_initial_and_length[initial]
        return list(chain.from_iterable(words_by_length.get(length, ()) for length in lengths))

    def get_count(self, word: str) -> int:
        """Return the number of occurrences of `word`."""
        return self._load_counts(word[0]).get(word, 0)

    def _has_word(self, word: str) -> bool:
        """Test for `word` without loading all words of its initial, as `get_count` does."""
        return self._words.find(word) >= 0

    def correct_word(self, word: str, *, edit_initial: bool = True) -> str | None:
        """Return the closest word by optimal string alignment distance, and the most frequent among equals.

        Args:
            word: A case-folded word that the index lacks.
            edit_initial: Whether to try an edit of the first letter if nothing else is close. This is slower.
        """
        if not (word.isalpha() and _MIN_CORRECTED_LENGTH <= len(word) <= _MAX_WORD_LENGTH):
            return None
        max_distance = 2 if len(word) >= _MIN_LENGTH_FOR_TWO_EDITS else 1
        choices = self._list_words(word[0], range(len(word) - max_distance, len(word) + max_distance + 1))
        matches = process.extract(word, choices, scorer=OSA.distance, score_cutoff=max_distance, limit=None)
        min_distance = min((distance for _, distance, _ in matches), default=0)
        candidates = [other for other, distance, _ in matches if distance == min_distance]
        if not candidates and edit_initial and len(word) > _MIN_CORRECTED_LENGTH:
            edits = [word[1:], word[1] + word[0] + word[2:]]
            edits += [letter + rest for letter in string.ascii_lowercase for rest in (word, word[1:])]
            candidates = list(filter(self._has_word, edits))
        return max(sorted(candidates), key=self.get_count, default=None)

    def split_compound(self, word: str, *, allow_linking: bool) -> list[str]:
        """Split `word` into the two indexed words whose counts have the largest product (Koehn and Knight 2003).

        Returns:
            The two parts, or an empty list.
        """
        if not word.isalpha() or len(word) > _MAX_WORD_LENGTH:
            return []
        linking_elements = ("", *_LINKING_ELEMENTS) if allow_linking else ("",)
        products = {}
        for boundary in range(_MIN_PART_LENGTH, len(word) - _MIN_PART_LENGTH + 1):
            head = word[boundary:]
            for modifier in (word[:boundary].removesuffix(element) for element in linking_elements):
                if len(modifier) >= _MIN_PART_LENGTH and self.get_count(modifier) and self.get_count(head):
                    products[modifier, head] = self.get_count(modifier) * self.get_count(head)
        return list(max(products, key=products.__getitem__, default=()))

    @cached_property
    def _folded_text(self) -> str:
        """All words, without accents, each between two newlines."""
        return "\n".join(["", *map(fold_accents, self._words.tolist()), ""])

    @cached_property
    def _newline_offsets(self) -> np.ndarray:
        return np.array([match.start() for match in re.finditer("\n", self._folded_text)])

    def find_compounds(self, stem: str) -> list[str]:
        """Return the most frequent words that hold `stem` and, before or after it, room for another part."""
        if not stem.isalpha() or len(stem) < _MIN_PART_LENGTH:
            return []
        starts = np.array([match.start() for match in re.finditer(stem, self._folded_text)], np.int64)
        word_indices = np.searchsorted(self._newline_offsets, starts) - 1
        prefix_lengths = starts - self._newline_offsets[word_indices] - 1
        suffix_lengths = self._newline_offsets[word_indices + 1] - starts - len(stem)
        is_head = prefix_lengths >= _MIN_REMAINDER_LENGTH
        is_modifier = (prefix_lengths == 0) & (suffix_lengths >= _MIN_REMAINDER_LENGTH)
        compounds = [self._words[index] for index in np.unique(word_indices[is_head | is_modifier]).tolist()]
        return sorted(compounds, key=self.get_count, reverse=True)[:_MAX_COMPOUND_COUNT]
