"""Spelling correction by a noisy channel model, which supplies the words that a small network can't memorize."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from jaxnets.seq2seq.error_model import ErrorModel
from jaxnets.seq2seq.lexicon import BOUNDARY, Lexicon

_MAX_ERROR_MODEL_PAIRS = 50_000  # enough for the rates of single characters
_CHANNEL_WEIGHT = 1.3  # tuned on validation queries: the lexicon underrates unseen words, which invites needless edits
_MAX_NEIGHBORS = 50
_REPLACEMENTS_PER_SPAN = 8
_MIN_BEAM_WIDTH = 5


@dataclass(frozen=True, eq=False)
class Speller:
    """Scores a correction by log p(intended) + 1.3 · log p(typed | intended).

    Attributes:
        lexicon: The language model.
        errors: The channel.
        network_weight: The weight, from 0 to 1, of the network's log-likelihood in the joint score.
    """

    lexicon: Lexicon
    errors: ErrorModel
    network_weight: float

    @classmethod
    def fit(cls, typed_texts: Sequence[str], intended_texts: Sequence[str], network_weight: float) -> Speller:
        """Estimate both models from pairs of texts."""
        stride = len(typed_texts) // _MAX_ERROR_MODEL_PAIRS + 1
        errors = ErrorModel.fit(zip(typed_texts[::stride], intended_texts[::stride], strict=True))
        return cls(Lexicon.fit(intended_texts), errors, network_weight)


class _Replacement(NamedTuple):
    """The words that may have been intended by a span of typed words."""

    words: list[str]
    error_score: float


class _Path(NamedTuple):
    """A correction of the typed words before some position. It starts with `BOUNDARY`."""

    score: float
    words: tuple[str, ...]


class CorrectionSearch:
    """Beam search over the corrections of each word and of each two adjacent words. It caches lookups by word."""

    def __init__(self, speller: Speller) -> None:
        self._lexicon = speller.lexicon
        self._errors = speller.errors
        self._alphabet = speller.lexicon.alphabet | speller.errors.typed_characters
        self._score_word = cache(speller.lexicon.score_word)
        self._get_replacements = cache(self._rank_replacements)

    def _score_words(self, words: Sequence[str]) -> float:
        """Return the log-probability of `words[1:]`, given `words[0]`."""
        score_bigram = self._lexicon.score_bigram
        return sum(score_bigram(previous, word, self._score_word(word)) for previous, word in pairwise(words))

    def _score_errors(self, typed: str, intended: str) -> float:
        return _CHANNEL_WEIGHT * self._errors.score(typed, intended)

    def score(self, typed: str, intended: str) -> float:
        """Return the noisy channel score of any correction."""
        return self._score_words([BOUNDARY, *intended.split(), BOUNDARY]) + self._score_errors(typed, intended)

    def _propose_for_word(self, word: str) -> Iterator[str]:
        """Yield near words, and the splits at a space that was dropped or typed as another character."""
        yield from self._lexicon.find_neighbors(word, 1 if word in self._lexicon else 2)[:_MAX_NEIGHBORS]
        for index in range(1, len(word)):
            left = word[:index]
            for right in filter(None, (word[index:], word[index + 1 :])):
                if left in self._lexicon or right in self._lexicon:
                    yield f"{left} {right}"

    def _propose_for_pair(self, left: str, right: str) -> Iterator[str]:
        """Yield the corrections of a space that was inserted, typed for another character, or transposed."""
        yield left + right
        yield from self._lexicon.find_neighbors(f"{left} {right}", 1)
        yield f"{left}{right[0]} {right[1:]}".strip()
        yield f"{left[:-1]} {left[-1]}{right}".strip()

    def _rank_replacements(self, *typed_words: str) -> list[_Replacement]:
        """Return the likeliest replacements of one or two words. A single word can always stay as it is."""
        unchanged = [_Replacement(list(typed_words), 0.0)] if len(typed_words) == 1 else []
        if not self._alphabet.issuperset("".join(typed_words)):
            return unchanged
        typed = " ".join(typed_words)
        proposals = self._propose_for_word(typed) if unchanged else self._propose_for_pair(*typed_words)
        replacements = [
            _Replacement(intended.split(), self._score_errors(typed, intended))
            for intended in dict.fromkeys(proposals)
            if intended != typed
        ]

        def score_without_context(replacement: _Replacement) -> float:
            return replacement.error_score + sum(map(self._score_word, replacement.words))

        return unchanged + heapq.nlargest(_REPLACEMENTS_PER_SPAN, replacements, key=score_without_context)

    def find_corrections(self, typed: str, count: int) -> list[str]:
        """Return up to `count` corrections, best first. A word with a character unseen in training is kept."""
        words = typed.split()
        paths_by_position: list[list[_Path]] = [[_Path(0.0, (BOUNDARY,))], *([] for _ in words)]
        for start in range(len(words)):
            beam = heapq.nlargest(max(count, _MIN_BEAM_WIDTH), paths_by_position[start])
            for end in range(start + 1, min(start + 2, len(words)) + 1):
                for new_words, error_score in self._get_replacements(*words[start:end]):
                    for path in beam:
                        score = path.score + error_score + self._score_words([path.words[-1], *new_words])
                        paths_by_position[end].append(_Path(score, (*path.words, *new_words)))

        def score_with_end(path: _Path) -> float:
            return path.score + self._score_words([path.words[-1], BOUNDARY])

        ranked_paths = sorted(paths_by_position[-1], key=score_with_end, reverse=True)
        return list(dict.fromkeys(" ".join(path.words[1:]) for path in ranked_paths))[:count]
