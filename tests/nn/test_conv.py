from functools import partial

import jax
import numpy as np
import pytest
from flax import linen

from jaxnets.nn import conv

assert_close = partial(np.testing.assert_allclose, atol=1e-5)


@pytest.mark.parametrize(
    ("window", "stride", "padding"), [((4,), 1, "same"), ((3,), 2, "valid"), ((3, 2), 1, "same"), ((2, 3), 2, "valid")]
)
def test_convolution_and_pooling_match_flax(window, stride, padding):
    sample = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    x = sample((2, *(7, 6)[: len(window)], 3))
    filters = conv.Filters(sample((*window, 3, 4)), sample(4))
    keywords = {"stride": stride, "padding": padding}
    flax_arguments = ((stride,) * len(window), padding.upper())
    flax_variables = {"params": {"kernel": filters.W, "bias": filters.b}}

    @jax.jit
    def compute_pairs(x):
        return [
            (conv.convolve(filters, x, **keywords), linen.Conv(4, window, *flax_arguments).apply(flax_variables, x)),
            (conv.max_pool(x, window, **keywords), linen.max_pool(x, window, *flax_arguments)),
            (
                conv.mean_pool(x, window, **keywords),
                linen.avg_pool(x, window, *flax_arguments, count_include_pad=False),
            ),
        ]

    for actual, expected in compute_pairs(x):
        assert_close(actual, expected)


def test_a_masked_image_equals_the_cropped_image():
    sample = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    filters = conv.Filters(sample((3, 3, 2, 2)))
    x = np.full((6, 6, 2), np.nan, np.float32)
    x[:3, :4] = sample((3, 4, 2))
    mask = ~np.isnan(x[..., 0])

    @jax.jit
    def apply_network(x, mask):
        return conv.max_pool(conv.convolve(filters, x, mask=mask) - 99, (2, 2), padding="same", mask=mask)

    assert_close(apply_network(x, mask)[:2, :2], apply_network(x[:3, :4], None))
    assert conv.pool_mask(mask, (2, 2)).tolist() == [[True, True, False], [True, True, False], [False] * 3]
    assert np.isfinite(jax.jit(jax.grad(lambda x: apply_network(x, mask).sum()))(x)).all()


def test_an_input_shorter_than_the_window():
    filters = conv.Filters(np.arange(5.0).reshape(5, 1, 1))
    assert conv.convolve(filters, np.ones((1, 1))).tolist() == [[2]]
    assert conv.convolve(filters, np.ones((3, 1)), padding="valid").shape == (0, 1)
