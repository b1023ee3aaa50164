import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnets import nn
from jaxnets.errors import InputError


def test_dropout_preserves_the_mean_and_requires_a_key():
    x = np.ones((301, 333), np.float32)
    drop = jax.jit(lambda seed: nn.apply_dropout(x, 0.3, jax.random.key(seed)))
    dropped = np.asarray(drop(0))
    assert np.mean(dropped == 0) == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert nn.apply_dropout(x, 0.3, None) is x
    for other in (np.roll(dropped, 1, axis=0), np.roll(dropped, 1, axis=1), drop(1)):
        assert np.corrcoef(np.ravel(dropped), np.ravel(other))[0, 1] == pytest.approx(0, abs=0.015)


@pytest.mark.parametrize(("pool", "expected"), [(nn.masked_mean, -2), (nn.masked_max, -1)])
def test_pooling_ignores_padding(pool, expected):
    x = jnp.array([[[-1.0], [-3], [jnp.nan]]] * 2)
    mask = jnp.array([[True, True, False], [False] * 3])
    assert jax.jit(pool)(x, mask).tolist() == [[expected], [0]]
    assert np.isfinite(jax.jit(jax.grad(lambda x: pool(x, mask).sum()))(x)).all()


def test_negative_and_masked_ids_embed_as_zeros():
    table = np.array([[1.0], [2], [3]])
    vectors = jax.jit(nn.embed)(table, np.array([2, -1, 1, 0]), np.array([True, True, False, True]))
    assert vectors.tolist() == [[3], [0], [0], [1]]


def test_every_export_resolves():
    assert all(getattr(nn, name) is not None for name in nn.__all__)
    assert nn.mlp.Config is sys.modules["jaxnets.nn.mlp"].Config


def test_choices_import_neither_jax_nor_numpy():
    program = "import sys, jaxnets.nn.choices; assert not {'jax', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_incomplete_architecture_is_rejected():
    nn.check_network("model", nn.mlp)
    with pytest.raises(InputError, match="has no Config, apply, loss"):
        nn.check_network("model", nn.conv)
