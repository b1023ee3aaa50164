import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jaxnets.nn import cosine_similarity, in_batch_loss, l2_normalize, pairwise_cosine_similarity, select_top_k


def test_duplicate_documents_count_once_and_are_not_negatives_of_each_other():
    documents = np.array([[1.0, 0], [0, 1], [0, 1]])
    losses = jax.jit(in_batch_loss)(documents, documents, np.array([7, 3, 3]), 0.5)
    assert losses.tolist() == pytest.approx([np.log(1 + np.exp(-2))] * 3, rel=1e-5)


def test_a_zero_vector_has_a_finite_gradient():
    assert np.isfinite(jax.jit(jax.jacobian(l2_normalize))(np.zeros(2))).all()


def test_cosine_similarity_matches_scipy():
    a, b = np.random.default_rng(0).normal(size=(2, 4, 3))
    expected = 1 - cdist(a, b, "cosine")
    np.testing.assert_allclose(jax.jit(pairwise_cosine_similarity)(a, b), expected, atol=1e-6)
    np.testing.assert_allclose(jax.jit(cosine_similarity)(a, b), expected.diagonal(), atol=1e-6)
    np.testing.assert_allclose(jax.jit(cosine_similarity)(a[0], b), expected[0], atol=1e-6)
    assert jax.jit(cosine_similarity)(0 * a[0], b).tolist() == [0] * 4


@pytest.mark.parametrize("count", [20, 1003])
def test_select_top_k_equals_a_stable_sort(count):
    values = np.random.default_rng(0).integers(50, size=(2, 3, count)).astype(np.float32)
    top_values, indices = jax.jit(select_top_k, static_argnums=1)(values, 5)
    assert indices.tolist() == np.argsort(-values, stable=True)[..., :5].tolist()
    assert top_values.tolist() == (-np.sort(-values))[..., :5].tolist()
