from functools import partial
from statistics import NormalDist

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy.special import expit, softmax

from jaxnets.errors import InputError
from jaxnets.nn import backprop, mlp, squared_error

ACTIVATIONS = {
    "sigmoid": expit,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": np.vectorize(lambda x: x * NormalDist().cdf(x)),
}


def make_problem(sizes, **keywords):
    """Return a config, random parameters, inputs and targets."""
    rng = np.random.default_rng(len(sizes))
    config = mlp.Config(sizes, **keywords)
    shapes = jax.eval_shape(lambda: mlp.init(jax.random.key(0), config))
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), shapes)
    return config, params, rng.normal(size=(5, sizes[0])), rng.random((5, sizes[-1]))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_sums_and_activations_match_numpy(activation):
    config, params, x, y = make_problem((3, 4, 2), activation=activation)
    hidden_sums = x @ params[0].W + params[0].b
    outputs = ACTIVATIONS[activation](hidden_sums) @ params[1].W + params[1].b
    trace = jax.jit(partial(mlp.forward, config=config))(params, x)
    for actual, expected in zip([*trace.sums, trace.activations[2]], [hidden_sums, outputs, outputs], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    losses = jax.jit(partial(mlp.loss, config=config))(params, x, y)
    np.testing.assert_allclose(losses, 0.5 * np.square(outputs - y).sum(axis=1), rtol=1e-4)


def test_a_softmax_output_gives_probabilities_and_the_cross_entropy_loss():
    config, params, x, _ = make_problem((3, 4), output="softmax")
    labels = np.array([0, 3, 1, 1, 2])
    expected = softmax(x @ params[0].W + params[0].b, axis=1)
    np.testing.assert_allclose(jax.jit(partial(mlp.apply, config=config))(params, x), expected, atol=1e-6)
    losses = jax.jit(partial(mlp.loss, config=config))(params, x, labels)
    np.testing.assert_allclose(losses, -np.log(expected[np.arange(5), labels]), atol=1e-5)


@pytest.mark.parametrize(("sizes", "bias"), [((3, 2), True), ((4, 4, 3), False), ((2, 5, 4, 3, 1), True)])
def test_the_delta_rule_equals_grad_and_finite_differences(sizes, bias):
    with jax.enable_x64():
        config, params, x, y = make_problem(sizes, bias=bias, activation="sigmoid", output="sigmoid")
        vector, unravel = ravel_pytree(params)
        vector = np.asarray(vector)
        compute_loss = jax.jit(lambda vector: squared_error(mlp.apply(unravel(vector), x, config=config), y).sum())
        updated, _ = ravel_pytree(jax.jit(partial(backprop.step, config=config, rate=0.1))(params, x, y))
        gradient = np.asarray(jax.jit(jax.grad(compute_loss))(vector))
        np.testing.assert_allclose((vector - np.asarray(updated)) / 0.1, gradient, atol=1e-12)
        for offset, expected in zip(1e-6 * np.eye(len(vector)), gradient, strict=True):
            difference = float(compute_loss(vector + offset)) - float(compute_loss(vector - offset))
            assert difference / 2e-6 == pytest.approx(expected, abs=1e-7)
        assert compute_loss(updated) < compute_loss(vector)


def test_a_delta_is_the_gradient_of_its_layers_bias():
    config, params, x, y = make_problem((4, 4, 3), activation="sigmoid", output="sigmoid")
    gradients = jax.jit(jax.grad(partial(mlp.loss, config=config)))(params, x[0], y[0])
    deltas = jax.jit(partial(backprop.deltas, config=config))(params, x[0], y[0])
    for delta, gradient in zip(deltas, gradients, strict=True):
        np.testing.assert_allclose(delta, gradient.b, atol=1e-6)
    with pytest.raises(InputError, match="sigmoid"):
        backprop.deltas(params, x, y, config=mlp.Config((4, 4, 3)))
