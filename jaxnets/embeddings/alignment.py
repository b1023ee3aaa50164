"""Compare two sets of vectors after aligning them by orthogonal Procrustes (Hamilton et al. 2016)."""

from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import orthogonal_procrustes

from jaxnets.errors import InputError
from jaxnets.similarity import l2_normalize, select_top_k
lazy from jaxnets.embeddings.model import WordVectors

_MAX_ANCHOR_WORDS = 50_000  # rarer words add noise and memory, not accuracy


class MovedWord(NamedTuple):
    """A word, and the cosine distance (1 − cosine) between its two aligned vectors."""

    word: str
    distance: float


class _SharedRows(NamedTuple):
    source: np.ndarray
    target: np.ndarray


def _find_shared_rows(source: WordVectors, target: WordVectors) -> _SharedRows:
    """Return the rows of the words that both models have, in the source's order."""
    target_rows = np.array([-1 if (row := target.find(word)) is None else row for word in source])
    return _SharedRows(np.flatnonzero(target_rows >= 0), target_rows[target_rows >= 0])


def compute_rotation(source: WordVectors, target: WordVectors) -> np.ndarray:
    """Return the orthogonal `R` that minimises `‖A R − B‖` over the unit vectors of the shared words."""
    if source.dim != target.dim:
        raise InputError(f"can't align vectors of {source.dim} dimensions to vectors of {target.dim}")
    rows = _find_shared_rows(source, target)
    if len(rows.source) < source.dim:
        raise InputError(
            f"the models share {len(rows.source):,} words, but aligning {source.dim} dimensions needs at least as many"
        )
    source_anchors = l2_normalize(source.vectors[rows.source[:_MAX_ANCHOR_WORDS]])
    target_anchors = l2_normalize(target.vectors[rows.target[:_MAX_ANCHOR_WORDS]])
    rotation, _ = orthogonal_procrustes(source_anchors, target_anchors)
    return rotation


def find_moved_words(source: WordVectors, target: WordVectors, k: int, restrict: int) -> list[MovedWord]:
    """Return the k words, among the first `restrict` of both models, that are farthest apart after alignment."""
    rotation = compute_rotation(source, target)
    rows = _find_shared_rows(source, target)
    is_frequent = np.maximum(rows.source, rows.target) < restrict
    source_rows = rows.source[is_frequent]
    aligned = l2_normalize(source.vectors[source_rows]) @ rotation
    distances = 1 - np.vecdot(aligned, l2_normalize(target.vectors[rows.target[is_frequent]]))
    farthest = select_top_k(distances.clip(0, 2), k)
    return list(map(MovedWord, source.words[source_rows[farthest.indices]], farthest.scores.tolist(), strict=True))
