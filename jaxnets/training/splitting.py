"""Holding out validation data, so that no duplicate of it remains in the training data."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

VALIDATION_FRACTION = 0.1
_MIN_VALIDATION_ROWS = 10  # fewer would make early stopping a matter of noise
_MIN_VALIDATION_QUERIES = 10
_MAX_VALIDATION_QUERIES = 2000


def _find_first_rows(keys: Iterable[Hashable]) -> np.ndarray:
    """Return, for each row, the first row with the same key."""
    first_row_by_key: dict[Hashable, int] = {}
    return np.array([first_row_by_key.setdefault(key, row) for row, key in enumerate(keys)], np.int64)


def _label_components(row_count: int, key_columns: Sequence[Iterable[Hashable]]) -> np.ndarray:
    """Label each row with its connected component, where rows that share a key in any column are adjacent."""
    rows = np.arange(row_count)
    links = [first_rows for first_rows in map(_find_first_rows, key_columns) if not np.array_equal(first_rows, rows)]
    if len(links) <= 1:  # the usual case, which then avoids SciPy's import time
        return links[0] if links else rows
    edges = (np.tile(rows, len(links)), np.concatenate(links))
    graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(row_count, row_count))
    return connected_components(graph, directed=False)[1]


def hold_out(
    classes: np.ndarray, seed: int, *keys: Iterable[Hashable], max_rows: int = 10_000, max_fraction: float = 0.5
) -> np.ndarray:
    """Select a stratified tenth of the rows for validation. Rows that share a key stay on the same side.

    Args:
        classes: Each row's class, of shape `[row_count]`.
        seed: The random seed.
        *keys: Columns with a key for each row, such as its content or its group.
        max_rows: The approximate maximum number of rows to select.
        max_fraction: The maximum fraction of any class to select.

    Returns:
        The validation mask, of shape `[row_count]`. It is all false if fewer than ten rows can be selected.
    """
    validation_mask = np.zeros(len(classes), bool)
    if len(classes) < _MIN_VALIDATION_ROWS:
        return validation_mask
    components = _label_components(len(classes), keys)
    order = np.argsort(components, stable=True)
    offsets = [*np.flatnonzero(np.diff(components[order], prepend=-1)).tolist(), len(order)]
    class_counts = np.bincount(classes)
    target_counts = np.floor(class_counts * min(VALIDATION_FRACTION, max_rows / len(classes)) + 0.5)
    selected_counts = np.zeros_like(class_counts)

    for component in np.random.default_rng(seed).permutation(len(offsets) - 1).tolist():
        rows = order[offsets[component] : offsets[component + 1]]
        first_class = classes[rows[0]]
        if selected_counts[first_class] >= target_counts[first_class]:
            continue
        new_counts = selected_counts + np.bincount(classes[rows], minlength=len(class_counts))
        if (new_counts <= max_fraction * class_counts).all():
            validation_mask[rows] = True
            selected_counts = new_counts
            if (selected_counts >= target_counts).all():
                break
    if validation_mask.sum() < _MIN_VALIDATION_ROWS:
        validation_mask[:] = False
    return validation_mask


def hold_out_queries(
    query_ids: np.ndarray, is_rankable: np.ndarray, seed: int, keys: Sequence[Hashable] | np.ndarray | None = None
) -> np.ndarray:
    """Select the rows of a tenth of the queries for validation.

    Args:
        query_ids: Each row's query, of shape `[row_count]`.
        is_rankable: For each row, whether its query has documents with different labels.
        seed: The random seed.
        keys: For each row, a key of its query, such as its text. Queries that share one stay on the same side.

    Returns:
        The validation mask, of shape `[row_count]`. It is all false if it would hold fewer than ten rankable queries.
    """
    _, first_rows, query_indices = np.unique(query_ids, return_index=True, return_inverse=True)
    is_query_rankable = is_rankable[first_rows]
    key_columns = [] if keys is None else [[keys[row] for row in first_rows.tolist()]]
    query_mask = hold_out(is_query_rankable.astype(int), seed, *key_columns, max_rows=_MAX_VALIDATION_QUERIES)
    if is_query_rankable.any() and query_mask[is_query_rankable].sum() < _MIN_VALIDATION_QUERIES:
        query_mask[:] = False
    return query_mask[query_indices]
