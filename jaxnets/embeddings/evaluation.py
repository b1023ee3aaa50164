"""Score vectors on analogies and rated word pairs, by gensim's conventions."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from jaxnets.data.tokenizer import normalize_text
from jaxnets.errors import InputError
from jaxnets.metrics import Result, compute_pearson, compute_spearman
from jaxnets.outputs import StrPath
from jaxnets.similarity import find_nearest_rows, l2_normalize
lazy from jaxnets.embeddings.model import WordVectors
lazy from jaxnets.embeddings.questions import Analogy, Pair, read_questions


@dataclass(frozen=True)
class Coverage(Result):
    """Of `total` questions, `covered` have only known words. The others are skipped."""

    total: int
    covered: int

    @property
    def coverage(self) -> float:
        return self.covered / self.total


@dataclass(frozen=True)
class AnalogyScore(Coverage):
    """The result on analogies, in all and for each named section."""

    correct: int
    sections: dict[str, AnalogyScore] = field(default_factory=dict)
    measure = "accuracy"
    derived_keys = ("accuracy", "coverage")

    @property
    def accuracy(self) -> float:
        return self.correct / self.covered if self.covered else math.nan

    @property
    def score(self) -> float:
        return self.accuracy


@dataclass(frozen=True)
class PairScore(Coverage):
    """The correlations between the cosines of word pairs and their ratings."""

    spearman: float
    pearson: float
    measure = "spearman"
    derived_keys = ("coverage",)

    @property
    def score(self) -> float:
        return self.spearman


def _score_pairs(pairs: list[Pair], row_by_word: dict[str, int], model: WordVectors) -> PairScore:
    def get_vector(word: str) -> np.ndarray | None:
        if word in row_by_word:
            return model.vectors[row_by_word[word]]
        return model.get(word) if model.subwords else None

    cosines = []
    ratings = []
    for pair in pairs:
        first = get_vector(pair.first)
        second = get_vector(pair.second)
        if first is not None and second is not None:
            cosines.append(l2_normalize(first) @ l2_normalize(second))
            ratings.append(pair.rating)
    return PairScore(len(pairs), len(ratings), compute_spearman(cosines, ratings), compute_pearson(cosines, ratings))


def _check_answers(question_rows: np.ndarray, canonical_rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return whether the nearest word to `b − a + c`, other than any spelling of those three, is `d`."""
    a, b, c, d = question_rows.T
    excluded_rows = question_rows[:, :3]
    excluded_count = int(np.bincount(canonical_rows)[excluded_rows].sum(axis=1).max(initial=0))
    nearest = find_nearest_rows(table, table[b] - table[a] + table[c], excluded_count + 1)
    candidates = canonical_rows[nearest.indices]
    is_allowed = (candidates[:, :, None] != excluded_rows[:, None, :]).all(axis=2)
    answers = candidates[np.arange(len(candidates)), is_allowed.argmax(axis=1)]
    return (answers == d) & is_allowed.any(axis=1)


def _score_analogies(
    analogies: list[Analogy], row_by_word: dict[str, int], canonical_rows: np.ndarray, vectors: np.ndarray
) -> AnalogyScore:
    covered = [analogy for analogy in analogies if all(word in row_by_word for word in analogy.words)]
    question_rows = np.array([[row_by_word[word] for word in analogy.words] for analogy in covered], int).reshape(-1, 4)
    is_correct = _check_answers(question_rows, canonical_rows, l2_normalize(vectors))

    total_counts = Counter(analogy.section for analogy in analogies)
    covered_counts = Counter(analogy.section for analogy in covered)
    correct_counts = Counter(covered[index].section for index in np.flatnonzero(is_correct))
    sections = {
        section: AnalogyScore(total, covered_counts[section], correct_counts[section])
        for section, total in total_counts.items()
        if section
    }
    return AnalogyScore(len(analogies), len(covered), correct_counts.total(), sections)


def evaluate_vectors(model: WordVectors, path: StrPath, restrict: int, encoding: str) -> AnalogyScore | PairScore:
    """Score the first `restrict` words. Case is ignored: a word's first spelling in the vocabulary represents it."""
    questions = read_questions(path, encoding)
    row_by_word: dict[str, int] = {}
    words = map(normalize_text, model.words[:restrict])
    canonical_rows = np.array([row_by_word.setdefault(word, row) for row, word in enumerate(words)])
    if pairs := [question for question in questions if isinstance(question, Pair)]:
        return _score_pairs(pairs, row_by_word, model)
    if analogies := [question for question in questions if isinstance(question, Analogy)]:
        return _score_analogies(analogies, row_by_word, canonical_rows, model.vectors[:restrict])
    raise InputError(f"{path} holds no questions")
