from functools import partial

import jax
import numpy as np
import pytest
from scipy.special import softmax

from jaxnets.errors import InputError
from jaxnets.nn import attend


@pytest.fixture
def sample():
    return partial(np.random.default_rng(0).standard_normal, dtype=np.float32)


def test_attention_matches_jax_and_ignores_padding(sample):
    queries = sample((2, 3, 4))
    keys = sample((2, 5, 4))
    keys[:, 3:] = np.nan
    mask = np.array([[1, 1, 1, 0, 0], [0] * 5], bool)
    context, weights = jax.jit(attend)(queries, keys, mask=mask)
    expected = jax.jit(jax.nn.dot_product_attention)(queries[0, :, None], keys[0, :3, None], keys[0, :3, None])
    np.testing.assert_allclose(context[0], expected[:, 0], atol=1e-5)
    assert not np.any(context[1])
    assert not np.any(weights[:, :, 3:])


def test_separate_values(sample):
    queries = sample((3, 4))
    keys = sample((5, 4))
    values = sample((5, 2))
    context, _ = jax.jit(attend)(queries, keys, values)
    np.testing.assert_allclose(context, softmax(queries @ keys.T / 2, axis=1) @ values, atol=1e-5)


@pytest.mark.parametrize(("batch_shape", "mask_shape"), [((), (3, 3)), ((2,), (3, 3)), ((3,), (1, 3, 3))])
def test_a_causal_mask_matches_jax(sample, batch_shape, mask_shape):
    x = sample((*batch_shape, 3, 4))
    context, weights = jax.jit(attend)(x, x, mask=np.tri(3, dtype=bool).reshape(mask_shape))
    heads = x[..., None, :]
    expected = jax.jit(partial(jax.nn.dot_product_attention, is_causal=True))(heads, heads, heads)
    assert weights.shape == (*batch_shape, 3, 3)
    np.testing.assert_allclose(context, expected[..., 0, :], atol=1e-5)


@pytest.mark.parametrize(("mask_shape", "message"), [((3, 3), "ambiguous"), ((3, 4), "must have shape")])
def test_an_ambiguous_or_mismatched_mask_is_rejected(sample, mask_shape, message):
    x = sample((3, 3, 4))
    with pytest.raises(InputError, match=message):
        attend(x, x, mask=np.ones(mask_shape, bool))
