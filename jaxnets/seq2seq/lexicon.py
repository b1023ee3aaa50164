"""A word bigram model of the training targets, with a character model for the words that they lack."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from rapidfuzz import process
from rapidfuzz.distance import OSA

BOUNDARY = ""
"""Stands for the word before a text's first, and for the one after its last."""

_MAX_WORDS = 200_000  # bounds the time of a lookup
_MIN_BIGRAM_COUNT = 2  # the bigrams of a single text would let a reader of the model reconstruct it
_DISCOUNT = 0.75  # the usual value in absolute discounting
_CHARACTER_CONTEXT = 4
_MAX_CHARACTER_MODEL_WORDS = 20_000
_BASE_CHARACTER_PROBABILITY = 1 / 256


def _iterate_character_ngrams(word: str) -> Iterator[tuple[str, str]]:
    """Yield each character of a word with its context. Spaces pad both ends."""
    padded = " " * _CHARACTER_CONTEXT + word + " "
    for index in range(_CHARACTER_CONTEXT, len(padded)):
        yield padded[index - _CHARACTER_CONTEXT : index], padded[index]


class _CharacterModel:
    """A character n-gram model of words, with Witten-Bell smoothing."""

    def __init__(self, words: Sequence[str]) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        ngram_counts = Counter(ngram for word in words for ngram in _iterate_character_ngrams(word))
        for (context, character), count in ngram_counts.items():
            for start in range(len(context) + 1):
                self._counts[context[start:]][character] += count
        self._totals = {context: counts.total() for context, counts in self._counts.items()}

    def _compute_probability(self, context: str, character: str) -> float:
        backoff = self._compute_probability(context[1:], character) if context else _BASE_CHARACTER_PROBABILITY
        if context not in self._totals:
            return backoff
        counts = self._counts[context]
        return (counts[character] + len(counts) * backoff) / (self._totals[context] + len(counts))

    def score(self, word: str) -> float:
        return sum(math.log(self._compute_probability(*ngram)) for ngram in _iterate_character_ngrams(word))


@dataclass(frozen=True, eq=False)
class Lexicon:
    """An open-vocabulary language model over words, which spaces separate.

    Attributes:
        word_counts: The count of each word, in descending order. `BOUNDARY` counts the texts.
        context_counts: The same over the distinct texts, so that a repeated text is not taken for more evidence.
        bigram_counts: For each word, the counts of its frequent successors in the distinct texts.
    """

    word_counts: Mapping[str, int]
    context_counts: Mapping[str, int]
    bigram_counts: Mapping[str, Mapping[str, int]]

    @classmethod
    def fit(cls, texts: Iterable[str]) -> Lexicon:
        """Count the words and bigrams of `texts`."""
        word_counts = Counter[str]()
        context_counts = Counter[str]()
        pair_counts = Counter[tuple[str, str]]()
        for text, text_count in Counter(texts).items():
            words = [BOUNDARY, *text.split()]
            context_counts.update(words)
            pair_counts.update(set(pairwise([*words, BOUNDARY])))
            for word in words:
                word_counts[word] += text_count
        frequent_words = dict(word_counts.most_common(_MAX_WORDS))
        bigram_counts: dict[str, dict[str, int]] = defaultdict(dict)
        for (previous, word), count in sorted(pair_counts.items()):
            if count >= _MIN_BIGRAM_COUNT and previous in frequent_words:
                bigram_counts[previous][word] = count
        return cls(frequent_words, {word: context_counts[word] for word in frequent_words}, dict(bigram_counts))

    def __contains__(self, word: str) -> bool:
        return word != BOUNDARY and word in self.word_counts

    @cached_property
    def _words(self) -> list[str]:
        return [word for word in self.word_counts if word != BOUNDARY]

    @cached_property
    def alphabet(self) -> frozenset[str]:
        """The characters of all words."""
        return frozenset("".join(self._words))

    @cached_property
    def _character_model(self) -> _CharacterModel:
        return _CharacterModel(self._words[:: len(self._words) // _MAX_CHARACTER_MODEL_WORDS + 1])

    @cached_property
    def _novelty(self) -> float:
        """The Witten-Bell estimate of the probability that a word is new."""
        return len(self.context_counts) / (len(self.context_counts) + sum(self.context_counts.values()))

    @cached_property
    def _token_count(self) -> int:
        return sum(self.word_counts.values())

    @cached_property
    def _backoff_weights(self) -> dict[str, float]:
        return {
            previous: 1 - (sum(counts.values()) - _DISCOUNT * len(counts)) / self.context_counts[previous]
            for previous, counts in self.bigram_counts.items()
        }

    def find_neighbors(self, text: str, max_distance: int) -> list[str]:
        """Return the words within `max_distance` edits of `text`, the nearest and most frequent first."""
        matches = process.extract(text, self._words, scorer=OSA.distance, score_cutoff=max_distance, limit=None)
        return [word for word, _, _ in matches]

    def score_word(self, word: str) -> float:
        """Return log p(word) without a context."""
        if word in self.word_counts:
            return math.log((1 - self._novelty) * self.word_counts[word] / self._token_count)
        return math.log(self._novelty) + self._character_model.score(word)

    def score_bigram(self, previous: str, word: str, word_score: float) -> float:
        """Return log p(word | previous) by interpolated absolute discounting. `word_score` is `score_word(word)`."""
        if previous not in self.bigram_counts:
            return word_score
        backoff_score = math.log(self._backoff_weights[previous]) + word_score
        count = self.bigram_counts[previous].get(word)
        if count is None:
            return backoff_score
        return math.log((count - _DISCOUNT) / self.context_counts[previous] + math.exp(backoff_score))
