import jax
import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein
from scipy.special import logsumexp

from jaxnets.data.ragged import EOS_ID
from jaxnets.data.vocabulary import UNKNOWN_ID
from jaxnets.seq2seq import copying, network
from jaxnets.training.trees import get_param_shapes


def make_params(config):
    rng = np.random.default_rng(0)
    shapes = get_param_shapes(network.init, config)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype(leaf.dtype), shapes)
    params.bias[UNKNOWN_ID] = network.EXCLUDED_LOGIT  # as in decoding
    return params


@pytest.mark.parametrize(
    "options", [{"layers": 2}, {"attention": False, "cell": "elman"}, {"turns": 2}, {"copy": True}], ids=str
)
def test_single_steps_match_teacher_forcing(options):
    config = network.Config(5, 5, 4, 6, **options)
    source = np.array([2, EOS_ID, 3, 4, EOS_ID, -1])
    target = np.array([4, 2, EOS_ID])

    @jax.jit
    def decode_both_ways(params):
        step, first, state = network.start_decoding(
            params, network.encode(params, source, config=config), config=config
        )
        second, _ = step(state, target[0])
        forced = network.apply(params, network.Inputs(source[:5], network.shift_right(target)), config=config)
        return (first[:5], second[:5]), forced[:2, :5]

    np.testing.assert_allclose(*decode_both_ways(make_params(config)), atol=1e-5)


def test_the_copy_distribution_is_normalized_and_agrees_with_the_loss():
    config = network.Config(5, 5, 4, 6, cell="elman", copy=True)
    source = np.array([[2, 5, 2, 6, EOS_ID], [3, 5, EOS_ID, -1, -1]])
    targets = np.array([[6, 2, 4, EOS_ID], [5, 2, 3, EOS_ID]])
    inputs = network.Inputs(source, network.shift_right(targets))

    @jax.jit
    def compute_outputs(params):
        return network.apply(params, inputs, config=config), network.loss(params, inputs, targets, config=config)

    log_probabilities, losses = jax.device_get(compute_outputs(make_params(config)))
    np.testing.assert_allclose(logsumexp(log_probabilities, axis=-1), 0, atol=1e-5)
    np.testing.assert_allclose(
        np.take_along_axis(log_probabilities, targets[..., None], -1)[..., 0], -losses, atol=1e-5
    )
    possible_extended_ids = [np.flatnonzero(row[0, 5:] > -100).tolist() for row in log_probabilities]
    assert possible_extended_ids == [[0, 1], [0]]


@pytest.mark.parametrize("width", [9, 65])
def test_prefix_distances_are_levenshtein_distances(width):
    rng = np.random.default_rng(0)
    sources = rng.integers(2, 5, (6, width))
    targets = rng.integers(2, 5, (6, 7))
    actual = jax.jit(copying.compute_prefix_distances)(sources, network.shift_right(targets))
    expected = [
        [[Levenshtein.distance(target[:step], source[:position]) for position in range(width)] for step in range(7)]
        for source, target in zip(sources.tolist(), targets.tolist(), strict=True)
    ]
    assert actual.tolist() == expected
