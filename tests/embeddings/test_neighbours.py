import numpy as np
import pytest

from jaxnets.embeddings import neighbours
from jaxnets.similarity import compute_inverse_norms, l2_normalize


def make_clustered_table(row_count, dim):
    rng = np.random.default_rng(dim)
    centres = rng.normal(size=(row_count // 50, dim))
    return (centres[rng.integers(len(centres), size=row_count)] + rng.normal(0, 0.5, (row_count, dim))).astype("f4")


@pytest.mark.parametrize("dim", [2, 100, 400])
def test_packed_estimates_are_within_their_bound(dim):
    table = make_clustered_table(1001, dim)
    table[:4] = [np.zeros(dim), np.eye(dim)[0], -np.eye(dim)[0], np.ones(dim)]
    packed = neighbours.PackedTable(table, compute_inverse_norms(table))
    for direction in l2_normalize(table[1:30]):
        estimates, error_bound = packed.estimate_cosines(direction)
        assert np.abs(estimates - l2_normalize(table) @ direction).max() <= error_bound < 0.6


def test_single_queries_stay_exact_once_the_table_is_packed(monkeypatch):
    monkeypatch.setattr(neighbours, "_MIN_PACKED_FLOATS", 0)
    table = make_clustered_table(2001, 50)
    index = neighbours.NeighbourIndex(table)
    for direction in l2_normalize(table[:40]):
        expected = np.argsort(-l2_normalize(table) @ direction)[:10]
        assert index.search(direction[None], 10).indices[0].tolist() == expected.tolist()
    assert index._packed is not None


@pytest.mark.parametrize(("approximate", "min_recall"), [(False, 0.999), (True, 0.95)])
def test_all_neighbours_exclude_the_row_itself(approximate, min_recall):
    table = make_clustered_table(3000, 8)
    table[1:9] = table[0]  # more duplicates than neighbours
    cosines = l2_normalize(table) @ l2_normalize(table).T
    np.fill_diagonal(cosines, -np.inf)
    completed = []
    rows, scores = neighbours.find_all_neighbours(table, 5, approximate=approximate, advance=completed.append)
    np.testing.assert_allclose(scores, np.take_along_axis(cosines, rows, axis=1), atol=1e-5)
    assert np.mean(scores >= np.partition(cosines, -5)[:, -5:-4] - 1e-5) >= min_recall
    assert sum(completed) == len(table)
