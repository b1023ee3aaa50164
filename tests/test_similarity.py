import numpy as np
import pytest

from jaxnets.similarity import MISSING_INDEX, compute_inverse_norms, find_nearest_rows, l2_normalize, select_top_k


def test_l2_normalize_keeps_a_zero_vector():
    np.testing.assert_allclose(l2_normalize(np.array([[3.0, 4.0], [0.0, 0.0]])), [[0.6, 0.8], [0, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("shape", "k"), [((9,), 3), ((4, 5003), 10), ((2, 3, 700), 700), ((3, 5), 9), ((0, 5), 2)])
def test_select_top_k_equals_a_stable_sort(shape, k, dtype):
    scores = np.random.default_rng(k).normal(size=shape).round(1).astype(dtype)  # many ties, and both zeros
    expected = np.argsort(-scores, stable=True)[..., :k]
    actual = select_top_k(scores, k)
    np.testing.assert_array_equal(actual.indices, expected)
    np.testing.assert_array_equal(actual.scores, np.take_along_axis(scores, expected, axis=-1))


def test_select_top_k_fills_rows_that_lack_eligible_scores():
    actual = select_top_k(np.array([[0, 2, 0], [0, 0, -1]], np.float32), 2, min_score=0)
    assert actual.indices.tolist() == [[1, MISSING_INDEX], [MISSING_INDEX, MISSING_INDEX]]
    assert actual.scores.tolist() == [[2, 0], [0, 0]]
    assert select_top_k(np.array([-np.inf, -5]), 2).indices.tolist() == [1, MISSING_INDEX]


@pytest.mark.parametrize(
    ("row_count", "query_count", "k"),
    [(1, 1, 5), (17, 3, 17), (5003, 1100, 10), (5003, 1, 3), (9001, 2, 700), (9, 0, 1)],
)
def test_find_nearest_rows_equals_sorting_all_scores(row_count, query_count, k):
    generator = np.random.default_rng(row_count)
    table = generator.normal(size=(row_count, 7)).astype(np.float32)
    queries = generator.normal(size=(query_count, 7)).astype(np.float32)
    indices, scores = find_nearest_rows(table, queries, k, scales=compute_inverse_norms(table))
    all_scores = queries @ (table / np.linalg.norm(table, axis=1, keepdims=True)).T
    np.testing.assert_allclose(scores, -np.sort(-all_scores)[:, :k], atol=1e-5)
    np.testing.assert_allclose(scores, np.take_along_axis(all_scores, indices, 1), atol=1e-5)
