import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from jaxnets.errors import InputError
from jaxnets.nn import cross_entropy, label_cross_entropy, sampled_cross_entropy, softmax, squared_error


def test_cross_entropy_is_stable_and_has_the_closed_form_gradient():
    logits = jnp.array([1e4, 1e4 - np.log(3), -1e4, -jnp.inf])
    targets = jnp.array([0.25, 0.75, 0, 0])
    value, gradient = jax.jit(jax.value_and_grad(cross_entropy))(logits, targets)
    assert float(value) == pytest.approx(-0.25 * np.log(0.75) - 0.75 * np.log(0.25), abs=1e-3)
    np.testing.assert_allclose(gradient, [0.5, -0.5, 0, 0], atol=1e-3)


def test_cross_entropy_takes_integer_labels_when_the_batch_size_equals_the_class_count():
    logits = np.random.default_rng(0).normal(size=(3, 3))
    labels = np.array([2, 0, 0])
    expected = -log_softmax(logits, axis=1)[np.arange(3), labels]
    np.testing.assert_allclose(jax.jit(cross_entropy)(logits, labels), expected, rtol=1e-5)
    np.testing.assert_allclose(jax.jit(cross_entropy)(logits, np.eye(3, dtype=int)[labels]), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("loss", "output_shape", "targets"),
    [
        (cross_entropy, (4, 3), np.zeros((4, 1), int)),
        (cross_entropy, (4, 3), np.zeros(3, int)),
        (label_cross_entropy, (4, 3), np.zeros((4, 1), int)),
        (squared_error, (4, 1), np.zeros(4)),
    ],
)
def test_targets_that_would_broadcast_to_another_meaning_are_rejected(loss, output_shape, targets):
    with pytest.raises(InputError, match="must have shape"):
        loss(np.zeros(output_shape), targets)


def test_a_label_out_of_range_is_not_clamped():
    losses = jax.jit(label_cross_entropy)(np.zeros((3, 2)), np.array([1, 2, -1]))
    np.testing.assert_allclose(losses, [np.log(2), np.nan, np.nan], rtol=1e-6)


def test_a_sampled_softmax_is_exact_if_its_sample_is_representative():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(4, 3))
    table = rng.normal(size=(4, 3))[[0, 1, 2, 3, 3]]
    labels = np.array([0, 1, 2, 0])
    probabilities = np.array([1, 1, 1, 0.5])
    actual = jax.jit(sampled_cross_entropy)(features, table, np.zeros(5), labels, np.arange(4), probabilities)
    np.testing.assert_allclose(actual, -log_softmax(features @ table.T, axis=1)[np.arange(4), labels], rtol=1e-5)


def test_inclusion_probabilities_sum_to_the_candidate_count():
    counts = 1e6 / np.arange(1, 5001)
    probabilities = softmax.compute_inclusion_probabilities(counts)
    is_sampled = probabilities < 1
    assert probabilities.sum() == pytest.approx(softmax.CANDIDATE_COUNT, rel=1e-5)
    assert probabilities.max() == 1
    np.testing.assert_allclose(
        probabilities[is_sampled] / probabilities[-1], (counts[is_sampled] / 200) ** 0.75, rtol=1e-5
    )
    assert softmax.compute_inclusion_probabilities(counts[:100]) is None
