"""Cosine similarity and top-k selection on the host. NumPy only, so that a query starts without JAX."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

MISSING_INDEX = -1
"""Fills a row of `select_top_k` that has fewer than k eligible scores."""

_TILE_FLOATS = 1 << 20  # a tile of scores stays in the last-level cache
_MAX_BUFFER_FLOATS = 1 << 24  # bounds the group maxima of one batch of queries
_MAX_QUERY_BATCH = 1024
_MAX_SELECTION_GROUP = 64
_MAX_ROW_GROUP = 256


class TopK(NamedTuple):
    """Indices and scores of shape `[..., k]`, in descending order of score."""

    indices: np.ndarray
    scores: np.ndarray


def slice_row_blocks(row_count: int, row_size: int) -> Iterator[slice]:
    """Yield consecutive slices of rows, each with few enough numbers to stay in the cache."""
    block_length = max(1, _TILE_FLOATS // row_size)
    return (slice(start, start + block_length) for start in range(0, row_count, block_length))


def compute_inverse_norms(vectors: np.ndarray) -> np.ndarray:
    """Return `1 / ‖x‖₂` along the last axis, and 1 for a zero vector."""
    norms = np.sqrt(np.vecdot(vectors, vectors))
    return 1 / np.where(norms > 0, norms, 1)


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors along the last axis to unit length. A zero vector stays zero."""
    return vectors * compute_inverse_norms(vectors)[..., None]


def _argsort_descending(scores: np.ndarray) -> np.ndarray:
    """Return a stable descending argsort of each row."""
    if scores.dtype != np.float32:
        return np.argsort(-scores, axis=1, stable=True)
    # NumPy's vectorised integer sort is several times faster than its stable argsort.
    bits = (0 - scores).view(np.int32)  # unlike negation, subtraction maps both zeros to +0
    ordered_bits = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    keys = (ordered_bits.astype(np.int64) << 32) | np.arange(scores.shape[1])[None, :]
    keys.sort(axis=1)
    return keys & 0xFFFFFFFF


def select_top_k(scores: np.ndarray, k: int, *, min_score: float = -math.inf) -> TopK:
    """Select the k highest scores along the last axis without sorting all of them.

    Args:
        scores: Floating-point scores without NaN, of shape `[..., count]`.
        k: How many to select. It is reduced to `count` if that is smaller.
        min_score: Only scores above this are eligible, so `-inf` masks an entry. Pass 0 for sparse scores.

    Returns:
        Indices and scores of shape `[..., k]`, best first. The lower index wins a tie. A row with fewer than k
        eligible scores is filled with `MISSING_INDEX` and `min_score`.

    >>> select_top_k(np.array([0.0, 2.0, 1.0, 2.0]), 4, min_score=0).indices.tolist()
    [1, 3, 2, -1]
    """
    *batch_shape, count = scores.shape
    k = min(k, count)
    result_shape = (*batch_shape, k)
    if not k or not scores.size:
        return TopK(np.empty(result_shape, np.int64), np.empty(result_shape, scores.dtype))
    scores = scores.reshape(-1, count)
    row_count = len(scores)

    # The kth highest group maximum is a lower bound of the kth highest score.
    group_size = min(max(count // (8 * k), 1), _MAX_SELECTION_GROUP)
    grouped = scores[:, : count - count % group_size].reshape(row_count, group_size, -1)
    thresholds = np.partition(grouped.max(axis=1), -k, axis=1)[:, -k]
    lowest_eligible = np.nextafter(scores.dtype.type(min_score), np.inf)
    flat_indices = np.flatnonzero(scores >= np.maximum(thresholds, lowest_eligible)[:, None])

    rows, columns = np.divmod(flat_indices, count)
    slots = np.arange(len(rows)) - np.searchsorted(rows, np.arange(row_count))[rows]
    candidate_shape = (row_count, max(k, slots.max(initial=0) + 1))
    candidate_indices = np.full(candidate_shape, MISSING_INDEX, np.int64)
    candidate_scores = np.full(candidate_shape, min_score, scores.dtype)
    candidate_indices[rows, slots] = columns
    candidate_scores[rows, slots] = scores[rows, columns]

    order = _argsort_descending(candidate_scores)[:, :k] + candidate_shape[1] * np.arange(row_count)[:, None]
    order = order.reshape(result_shape)
    return TopK(candidate_indices.take(order), candidate_scores.take(order))


def _compute_group_maxima(table: np.ndarray, scales: np.ndarray, queries: np.ndarray, group_size: int) -> np.ndarray:
    """Return each query's highest score in each group of adjacent rows, of shape `[queries, groups]`."""
    group_count = math.ceil(len(table) / group_size)
    maxima = np.empty((group_count, len(queries)), np.float32)
    groups_per_tile = min(_TILE_FLOATS // (group_size * len(queries)), group_count)
    buffer = np.empty((groups_per_tile * group_size, len(queries)), np.float32)
    for start in range(0, group_count, groups_per_tile):
        rows = slice(start * group_size, (start + groups_per_tile) * group_size)
        tile = table[rows]
        scores = buffer[: len(tile)]
        if len(queries) > table.shape[1]:  # scale the smaller of the tile and its scores
            np.matmul(tile * scales[rows, None], queries.T, out=scores)
        else:
            np.matmul(tile, queries.T, out=scores)
            scores *= scales[rows, None]
        buffer[len(tile) :] = -np.inf
        tile_maxima = maxima[start : start + groups_per_tile]
        grouped = buffer[: len(tile_maxima) * group_size].reshape(len(tile_maxima), group_size, -1)
        grouped.max(axis=1, out=tile_maxima)
    return np.ascontiguousarray(maxima.T)


def _search_groups(
    table: np.ndarray, scales: np.ndarray, queries: np.ndarray, groups: np.ndarray, group_size: int, k: int
) -> TopK:
    """Score each query against the rows of its `groups`, and select the best k."""
    rows = (np.sort(groups)[:, :, None] * group_size + np.arange(group_size)).reshape(len(queries), -1)
    scores = np.matvec(table.take(rows, axis=0, mode="clip"), queries) * scales.take(rows, mode="clip")
    scores[rows >= len(table)] = -np.inf
    best = select_top_k(scores, k)
    return TopK(np.take_along_axis(rows, best.indices, axis=1), best.scores)


def find_nearest_rows(table: np.ndarray, queries: np.ndarray, k: int, *, scales: np.ndarray | None = None) -> TopK:
    """Find the exact top k rows by `scale · row · query`, without holding all scores or copying the table.

    The best k rows lie in the k groups of rows with the highest maxima, so only those groups are scored twice.

    Args:
        table: Vectors, float32 of shape `[row_count, dim]`.
        queries: Vectors, float32 of shape `[query_count, dim]`.
        k: How many rows to find. It is reduced to `row_count` if that is smaller.
        scales: A factor for each row. `compute_inverse_norms(table)` gives cosines for unit queries.

    Returns:
        Row indices and scores of shape `[query_count, k]`, best first.
    """
    k = min(k, len(table))
    nearest = TopK(np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32))
    if not k:
        return nearest
    if scales is None:
        scales = np.ones(len(table), np.float32)
    # This balances selecting among the groups against rescoring k of them.
    group_size = int(np.clip(math.sqrt(len(table) / k) / 3, 1, _MAX_ROW_GROUP))
    batch_size = int(np.clip(_MAX_BUFFER_FLOATS * group_size // len(table), 1, _MAX_QUERY_BATCH))
    rescore_size = max(1, _TILE_FLOATS // (k * group_size * table.shape[1]))
    for batch_start in range(0, len(queries), batch_size):
        maxima = _compute_group_maxima(table, scales, queries[batch_start : batch_start + batch_size], group_size)
        best_groups = select_top_k(maxima, k).indices
        for offset in range(0, len(best_groups), rescore_size):
            groups = best_groups[offset : offset + rescore_size]
            part = slice(batch_start + offset, batch_start + offset + len(groups))
            best = _search_groups(table, scales, queries[part], groups, group_size, k)
            nearest.indices[part] = best.indices
            nearest.scores[part] = best.scores
    return nearest
