"""Vectors for character n-grams, so that an unseen word has one: as in fastText, the mean of its n-grams' vectors.

fastText updates about twenty n-grams for each token. Here they are fitted to the trained word vectors by ridge
regression, at a cost proportional to the vocabulary. Each word then shrinks toward its n-grams' mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.linalg import LinearOperator, cg

from jaxnets.embeddings.quantization import Matrix
from jaxnets.resources import check_memory, count_cores, map_in_threads
from jaxnets.similarity import l2_normalize

MIN_NGRAM_LENGTH = 3
MAX_NGRAM_LENGTH = 6
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MAX_FITTED_WORDS = 200_000
_MAX_NGRAMS = 1_000_000
_WORDS_PER_BLOCK = 1 << 16
_COLUMNS_PER_SOLVE = 32  # the solves run on separate threads
_SOLVER_FLOATS_PER_NGRAM = 7 * _COLUMNS_PER_SOLVE  # conjugate gradients keep about seven vectors
_SOLVER_ITERATIONS = 8  # stopping early also regularises
_HALF_CONFIDENCE_COUNT = 15  # a word seen this often gets half the weight of a frequent one


class _FitSettings(NamedTuple):
    """Hyperparameters of the fit, chosen on validation sets.

    Attributes:
        min_ngram_count: How often an n-gram must occur in the vocabulary.
        ridge_penalty: The weight of the n-gram vectors' squared norms.
        centring_fraction: How much of the words' mean direction is removed.
        max_own_weight: The weight of a frequent word's own direction, against its n-grams' mean.
    """

    min_ngram_count: int
    ridge_penalty: float
    centring_fraction: float
    max_own_weight: float


# A small corpus gives noisy word vectors, which gain from more n-grams and stronger shrinkage.
_SMALL_VOCABULARY = _FitSettings(min_ngram_count=1, ridge_penalty=0.05, centring_fraction=0.5, max_own_weight=0.1)
_LARGE_VOCABULARY = _FitSettings(min_ngram_count=2, ridge_penalty=0.015, centring_fraction=1, max_own_weight=0.25)
_MAX_SMALL_NGRAM_COUNT = 200_000  # about 20,000 words


class NgramKeys(NamedTuple):
    """For each occurrence of an n-gram, the index of its word and its 64-bit hash."""

    word_indices: np.ndarray
    keys: np.ndarray


class _MeanWeights(NamedTuple):
    """A sparse matrix that averages n-gram rows into word rows."""

    word_indices: np.ndarray
    ngram_indices: np.ndarray
    weights: np.ndarray


def compute_ngram_keys(words: Sequence[str]) -> NgramKeys:
    """Hash the n-grams of each `<word>`. Stored models depend on these keys."""
    text = "".join(f"<{word}>" for word in words)
    code_points = np.frombuffer(text.encode("utf-32-le", "replace"), "<u4")
    word_indices = np.repeat(np.arange(len(words)), [len(word) + 2 for word in words])
    hashes = np.ones(len(code_points), np.uint64)
    parts = []
    for length in range(1, MAX_NGRAM_LENGTH + 1):
        last_code_points = code_points[length - 1 :]
        hashes = (hashes[: len(last_code_points)] + last_code_points) * _HASH_MULTIPLIER
        if length >= MIN_NGRAM_LENGTH:
            first_word_indices = word_indices[: len(hashes)]
            is_within_word = first_word_indices == word_indices[length - 1 :]
            parts.append(NgramKeys(first_word_indices[is_within_word], hashes[is_within_word].view(np.int64)))
    return NgramKeys._make(map(np.concatenate, zip(*parts, strict=True)))


def _compute_mean_weights(words: Sequence[str], known_keys: np.ndarray) -> _MeanWeights:
    """Weight each known n-gram by one over its word's number of n-grams. Unknown ones count as zero vectors."""
    word_indices, keys = compute_ngram_keys(words)
    ngram_indices = known_keys.searchsorted(keys).clip(max=len(known_keys) - 1)
    is_known = known_keys[ngram_indices] == keys
    weights = 1 / np.bincount(word_indices)[word_indices[is_known]]
    return _MeanWeights(word_indices[is_known], ngram_indices[is_known], weights.astype(np.float32))


def _build_mean_matrix(words: Sequence[str], known_keys: np.ndarray) -> csr_array:
    word_indices, ngram_indices, weights = _compute_mean_weights(words, known_keys)
    return csr_array((weights, (word_indices, ngram_indices)), (len(words), len(known_keys)))


@dataclass(frozen=True, eq=False)
class Subwords:
    """The sorted int64 `keys` of n-grams, and their `vectors` of shape `[len(keys), dim]`."""

    keys: np.ndarray
    vectors: Matrix

    def compute_vector(self, word: str) -> np.ndarray:
        """Return the mean of the vectors of the word's n-grams, or zeros if none is known."""
        _, ngram_indices, weights = _compute_mean_weights([word], self.keys)
        return weights @ self.vectors[ngram_indices]


def solve_ridge_regression(design: csr_array, targets: np.ndarray, weights: np.ndarray, penalty: float) -> np.ndarray:
    """Minimise `Σ weights · ‖targets − design · z‖² + penalty · ‖z‖²` by preconditioned conjugate gradients."""
    weighted_transpose = (design.T * weights[None, :]).tocsr()
    diagonal = (weighted_transpose * design.T).sum(axis=1)[:, None] + penalty

    def apply_normal_matrix(flat: np.ndarray) -> np.ndarray:
        solution = flat.reshape(len(diagonal), -1)
        return (weighted_transpose @ (design @ solution) + penalty * solution).ravel()

    def apply_preconditioner(flat: np.ndarray) -> np.ndarray:
        return (flat.reshape(len(diagonal), -1) / diagonal).ravel()

    def solve_columns(columns: np.ndarray) -> np.ndarray:
        right_side = weighted_transpose @ columns
        make_operator = partial(LinearOperator, (right_side.size, right_side.size), dtype=np.float32)
        normal_matrix = make_operator(apply_normal_matrix)
        preconditioner = make_operator(apply_preconditioner)
        solution, _ = cg(normal_matrix, right_side.ravel(), maxiter=_SOLVER_ITERATIONS, M=preconditioner)
        return solution.reshape(right_side.shape)

    column_groups = np.array_split(targets, -(-targets.shape[1] // _COLUMNS_PER_SOLVE), axis=1)
    return np.hstack(list(map_in_threads(solve_columns, column_groups)))


def _select_keys(words: Sequence[str]) -> tuple[np.ndarray, _FitSettings]:
    """Return the sorted keys of the n-grams to fit, and the settings for a vocabulary of this size."""
    keys, counts = np.unique(compute_ngram_keys(words).keys, return_counts=True)
    settings = _SMALL_VOCABULARY if len(keys) <= _MAX_SMALL_NGRAM_COUNT else _LARGE_VOCABULARY
    kept_count = min(np.sum(counts >= settings.min_ngram_count), _MAX_NGRAMS)
    return np.sort(keys[np.argsort(-counts, stable=True)[:kept_count]]), settings


def fit_subwords(
    words: Sequence[str], vectors: np.ndarray, counts: np.ndarray, frozen_count: int = 0
) -> tuple[np.ndarray, Subwords | None]:
    """Fit n-gram vectors to the most frequent words, and shrink each word toward its n-grams.

    Args:
        words: The vocabulary.
        vectors: Its trained vectors, of shape `[len(words), dim]`.
        counts: Its counts in the training text.
        frozen_count: How many leading words keep their vectors.

    Returns:
        The words' new vectors, and the n-grams, which are None if there are none to fit.
    """
    fitted_rows = np.argsort(-counts, stable=True)[:_MAX_FITTED_WORDS]
    fitted_words = [words[row] for row in fitted_rows.tolist()]
    keys, settings = _select_keys(fitted_words)
    if not len(keys):
        return vectors, None
    solver_floats = (
        _SOLVER_FLOATS_PER_NGRAM * len(keys) * min(count_cores(), -(-vectors.shape[1] // _COLUMNS_PER_SOLVE))
    )
    table_floats = (2 * len(keys) + len(words)) * vectors.shape[1]
    check_memory(vectors.itemsize * (table_floats + solver_floats), f"{len(keys):,} n-grams", "lower `dim`")

    confidences = ((counts + 1) / (counts + 1 + _HALF_CONFIDENCE_COUNT)).astype(np.float32)
    directions = l2_normalize(vectors[fitted_rows])
    offset = settings.centring_fraction * directions.mean(axis=0)
    design = _build_mean_matrix(fitted_words, keys)
    ngram_vectors = solve_ridge_regression(
        design, directions - offset, np.sqrt(confidences[fitted_rows]), settings.ridge_penalty
    )

    shrunk_vectors = vectors.copy()
    for start in range(frozen_count, len(words), _WORDS_PER_BLOCK):
        rows = slice(start, start + _WORDS_PER_BLOCK)
        own_weights = settings.max_own_weight * confidences[rows, None]
        own_directions = l2_normalize(vectors[rows]) - offset
        ngram_means = _build_mean_matrix(words[rows], keys) @ ngram_vectors
        blended = l2_normalize(own_weights * own_directions + (1 - own_weights) * ngram_means)
        shrunk_vectors[rows] = np.linalg.norm(vectors[rows], axis=1, keepdims=True) * blended
    return shrunk_vectors, Subwords(keys, ngram_vectors)
