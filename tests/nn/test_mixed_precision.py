"""The custom gradients of bfloat16 products, against automatic differentiation in float32."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnets.errors import InputError
from jaxnets.nn import matmul, rnn


def sample_like(rng, tree, scale=0.1):
    return jax.tree.map(lambda leaf: rng.normal(0, scale, leaf.shape).astype(np.float32), tree)


def compute_relative_errors(rng, function, *arguments, compute_dtype=jnp.bfloat16):
    """Return the relative error that `compute_dtype` causes in each output and each gradient."""
    cotangents = sample_like(rng, jax.eval_shape(function, *arguments))

    @partial(jax.jit, static_argnums=0)
    def compute_outputs_and_gradients(compute_dtype, arguments):
        outputs, vjp = jax.vjp(partial(function, compute_dtype=compute_dtype), *arguments)
        return jax.tree.leaves((outputs, vjp(cotangents)))

    expected_leaves = compute_outputs_and_gradients(None, arguments)
    actual_leaves = compute_outputs_and_gradients(compute_dtype, arguments)
    assert {leaf.dtype for leaf in actual_leaves} == {jnp.dtype("float32")}
    return [
        np.linalg.norm(np.subtract(actual, expected)) / np.linalg.norm(expected)
        for actual, expected in zip(actual_leaves, expected_leaves, strict=True)
    ]


def test_only_a_large_product_is_rounded():
    rng = np.random.default_rng(0)
    large_errors = compute_relative_errors(rng, matmul, *sample_like(rng, (np.empty((2, 3, 70)), np.empty((70, 64)))))
    small_errors = compute_relative_errors(rng, matmul, *sample_like(rng, (np.empty((3, 5)), np.empty((5, 64)))))
    assert all(1e-3 < error < 1e-2 for error in large_errors)
    assert max(small_errors) == 0


@pytest.mark.parametrize(
    "keywords",
    [{"cell": "elman", "bias": False}, {"cell": "gru", "truncate": 3}, {"cell": "lstm", "bidirectional": True}],
    ids=str,
)
@pytest.mark.parametrize(
    ("dtype", "min_error", "max_error"), [(jnp.bfloat16, 1e-3, 1e-2), (jnp.float32, 0, 1e-5)], ids=["bf16", "f32"]
)
def test_backpropagation_through_time(keywords, dtype, min_error, max_error):
    rng = np.random.default_rng(0)
    config = rnn.Config(5, 64, **keywords)
    params = sample_like(rng, jax.eval_shape(lambda: rnn.init(jax.random.key(0), config)))
    states = sample_like(rng, jax.eval_shape(lambda: rnn.init_states(params, config, (3,))))
    mask = np.array([[1, 1, 1, 1, 1], [0, 1, 0, 1, 0], [0, 0, 0, 0, 0]], bool)

    def run(params, x, states, compute_dtype=None):
        return rnn.run(params, x, config=config, states=states, mask=mask, compute_dtype=compute_dtype)

    inputs = sample_like(rng, np.empty((3, 5, 5)), 1)
    errors = compute_relative_errors(rng, run, params, inputs, states, compute_dtype=dtype)
    assert min_error <= max(errors) < max_error


def test_the_global_precision_changes_nothing_and_forward_mode_works_under_it():
    x, W, tangent = sample_like(np.random.default_rng(0), [np.empty((64, 64))] * 3)
    with jax.default_matmul_precision("bfloat16"):
        product, product_tangent = jax.jvp(lambda x: matmul(x, W), (x,), (tangent,))
    np.testing.assert_allclose(product, x @ W, atol=1e-6)
    np.testing.assert_allclose(product_tangent, tangent @ W, atol=1e-6)


def test_an_unsupported_compute_dtype_is_rejected():
    with pytest.raises(InputError, match="compute_dtype"):
        matmul(jnp.ones((2, 2)), jnp.ones((2, 2)), compute_dtype=jnp.float16)
