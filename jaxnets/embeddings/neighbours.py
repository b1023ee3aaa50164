"""Nearest neighbours by cosine: a compact index for single queries, and the neighbours of every row."""

import math
from collections.abc import Callable

import numpy as np

from jaxnets.similarity import (
    TopK,
    compute_inverse_norms,
    find_nearest_rows,
    l2_normalize,
    select_top_k,
    slice_row_blocks,
)

_MIN_PACKED_FLOATS = 1 << 21  # a smaller table stays in the cache, where packing gains nothing
_MAX_PACKED_DIM = 400  # beyond it, the rounding error leaves too many candidates
_SCANS_BEFORE_PACKING = 16  # packing takes about as long as this many scans
_PRODUCT_RANGE = 1 << 12  # two products fill the 24 bits of a float32 significand
_NORM_MARGIN = 2  # rounding seldom lengthens a vector by more
_ROUNDING_SLACK = 1e-4  # covers float32 rounding in the error bound
_QUERIES_PER_UPDATE = 4096
_ROWS_PER_CLUSTER = 256
_CANDIDATES_PER_SQUARE_ROOT = 24
_KMEANS_ITERATIONS = 2
_CENTROIDS_PER_PRODUCT = 16


class PackedTable:
    """Unit vectors rounded to small integers, two rows in one float32 row, for exact single queries.

    A single query is bound by memory traffic, which this halves. The product of a packed row with an integer query is
    `high * 4096 + low` exactly, where `high` and `low` are the two rows' products. Their error is bounded by the
    Cauchy-Schwarz inequality, so only rows within that bound of the kth best need exact scores.
    """

    def __init__(self, table: np.ndarray, inverse_norms: np.ndarray) -> None:
        row_count, dim = table.shape
        self._max_norm = math.sqrt(_PRODUCT_RANGE / 2 - 1)
        self._scale = self._max_norm - _NORM_MARGIN
        self._row_count = row_count
        self._half_count = math.ceil(row_count / 2)
        self._packed = np.zeros((self._half_count, dim), np.float32, order="F")  # BLAS streams columns faster
        self._max_error = 0.0
        for factor, half in ((_PRODUCT_RANGE, slice(self._half_count)), (1, slice(self._half_count, None))):
            for rows in slice_row_blocks(*table[half].shape):
                codes, errors = self._round(table[half][rows] * inverse_norms[half][rows, None])
                self._packed[rows][: len(codes)] += factor * codes
                self._max_error = max(self._max_error, float(errors.max()))

    def _round(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return integer codes of at most the maximum norm, and their distances from the unit `directions`."""
        scaled = self._scale * directions
        codes = np.rint(scaled)
        is_too_long = np.vecdot(codes, codes) > self._max_norm**2
        codes[is_too_long] = np.trunc(scaled[is_too_long])
        scaled -= codes
        return codes, np.sqrt(np.vecdot(scaled, scaled)) / self._scale

    def estimate_cosines(self, direction: np.ndarray) -> tuple[np.ndarray, float]:
        """Return every row's approximate cosine with a unit vector, and a bound on the error of each."""
        codes, errors = self._round(direction[None, :])
        estimates = np.empty((2, self._half_count), np.float32)
        high, low = estimates
        np.matmul(self._packed, codes[0] / _PRODUCT_RANGE, out=low)
        np.rint(low, out=high)
        low -= high
        low *= _PRODUCT_RANGE / self._scale**2
        high /= self._scale**2
        error_bound = (1 + self._max_error) * (1 + float(errors[0])) - 1 + _ROUNDING_SLACK
        return estimates.ravel()[: self._row_count], error_bound


class NeighbourIndex:
    """Exact cosine search over a table. It packs the table once single queries are frequent enough to repay that."""

    def __init__(self, table: np.ndarray) -> None:
        self._table = table
        self._inverse_norms = compute_inverse_norms(table)
        self._scan_count = 0
        self._packed: PackedTable | None = None

    def search(self, directions: np.ndarray, k: int) -> TopK:
        """Return the k nearest rows, with their cosines, to each unit vector in `directions`."""
        is_packable = self._table.size >= _MIN_PACKED_FLOATS and self._table.shape[1] <= _MAX_PACKED_DIM
        if len(directions) == 1 and is_packable:
            self._scan_count += 1
            if self._packed is None and self._scan_count > _SCANS_BEFORE_PACKING:
                self._packed = PackedTable(self._table, self._inverse_norms)
            if self._packed is not None:
                return self._search_packed(self._packed, directions[0], k)
        return find_nearest_rows(self._table, directions, k, scales=self._inverse_norms)

    def _compute_cosines(self, rows: np.ndarray, direction: np.ndarray) -> np.ndarray:
        blocks = [rows[block] for block in slice_row_blocks(len(rows), len(direction))]
        products = [np.matvec(self._table.take(block, axis=0), direction) for block in blocks]
        return np.concatenate(products) * self._inverse_norms[rows]

    def _search_packed(self, packed: PackedTable, direction: np.ndarray, k: int) -> TopK:
        estimates, error_bound = packed.estimate_cosines(direction)
        lower_bound = self._compute_cosines(select_top_k(estimates, k).indices, direction).min()
        candidates = np.flatnonzero(estimates >= lower_bound - error_bound)
        best = select_top_k(self._compute_cosines(candidates, direction)[None, :], k)
        return TopK(candidates[best.indices], best.scores)


def _cluster_rows(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run spherical k-means. Returns the centroids and each row's cluster."""
    centroids = directions[::_ROWS_PER_CLUSTER]
    clusters = np.zeros(len(directions), int)
    for _ in range(_KMEANS_ITERATIONS):
        clusters = find_nearest_rows(centroids, directions, 1).indices[:, 0]
        sums = np.zeros_like(centroids)
        np.add.at(sums, clusters, directions)
        centroids = l2_normalize(sums)
    return centroids, clusters


def find_all_neighbours(table: np.ndarray, k: int, *, approximate: bool, advance: Callable[[float], None]) -> TopK:
    """Find the k nearest other rows of every row.

    Args:
        table: Vectors of shape `[row_count, dim]`.
        k: How many neighbours to find. It is reduced to `row_count - 1` if that is smaller.
        approximate: Whether to search only the rows nearest to the centroid of each row's cluster.
        advance: Called with the number of rows in each finished group.

    Returns:
        Row indices and cosines of shape `[row_count, k]`, best first.
    """
    row_count = len(table)
    k = min(k, row_count - 1)
    directions = l2_normalize(table)
    neighbours = TopK(np.empty((row_count, k), np.int64), np.empty((row_count, k), np.float32))

    def store_neighbours(rows: np.ndarray, nearest: TopK) -> None:
        is_other = nearest.indices != rows[:, None]
        is_other[is_other.all(axis=1), -1] = False
        neighbours.indices[rows] = nearest.indices[is_other].reshape(len(rows), k)
        neighbours.scores[rows] = nearest.scores[is_other].reshape(len(rows), k).clip(-1, 1)
        advance(len(rows))

    candidate_count = max(int(_CANDIDATES_PER_SQUARE_ROOT * math.sqrt(row_count)), 8 * k)
    if not approximate or 2 * candidate_count > row_count:
        for rows in np.array_split(np.arange(row_count), math.ceil(row_count / _QUERIES_PER_UPDATE)):
            store_neighbours(rows, find_nearest_rows(directions, directions[rows], k + 1))
        return neighbours

    centroids, clusters = _cluster_rows(directions)
    members = np.split(np.argsort(clusters, stable=True), np.cumsum(np.bincount(clusters, minlength=len(centroids))))
    for start in range(0, len(centroids), _CENTROIDS_PER_PRODUCT):
        cosines = centroids[start : start + _CENTROIDS_PER_PRODUCT] @ directions.T
        for rows, candidates in zip(members[start:], select_top_k(cosines, candidate_count).indices, strict=False):
            nearest = find_nearest_rows(directions[candidates], directions[rows], k + 1)
            store_neighbours(rows, TopK(candidates[nearest.indices], nearest.scores))
    return neighbours
