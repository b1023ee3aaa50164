from functools import partial
from itertools import product

import jax
import numpy as np
import pytest
from scipy.special import expit

from jaxnets.clicks.networks import NETWORKS, Config, Pages
from jaxnets.clicks.options import CLICK_MODELS
from jaxnets.training.trees import get_param_shapes

PATTERNS = np.array(list(product([False, True], repeat=3)))
SATISFACTION_MODELS = ("dbn", "sdbn", "ccm")


def compute_bernoulli(probability, outcome):
    return probability if outcome else 1 - probability


def compute_probabilities(effects):
    return expit(
        effects["common"] + (effects["queries"][1] + effects["pairs"][1:] if "pairs" in effects else np.zeros(3))
    )


def compute_examination(model, params, rank, clicks, examined, satisfied):
    """Return P(E_rank = 1) given the hidden states above it, by each paper's definition."""
    last_click = max((index + 1 for index in range(rank) if clicks[index]), default=0)
    continuations = expit(params.get("continuation_logits", np.inf))
    if model in ("rctr", "pbm"):
        return expit(params["rank_logits"][rank])
    if model == "ubm":
        return expit(params["rank_logits"][rank] + params["last_click_logits"][rank, last_click])
    if model == "cascade":
        return continuations if last_click else 1
    if model in ("gctr", "dctr") or rank == 0:
        return 1
    if not examined[rank - 1]:
        return 0
    if model == "dcm":
        return continuations[rank - 1] if clicks[rank - 1] else 1
    if model == "ccm":
        return continuations[2 if satisfied[rank - 1] else 1] if clicks[rank - 1] else continuations[0]
    return 0 if satisfied[rank - 1] else continuations


def marginalize_hidden_states(model, params, clicks):
    """Return P(clicks), summed over which results were examined, attractive and satisfying."""
    attraction = compute_probabilities(params["attraction"])
    satisfaction = attraction
    if "satisfaction" in params["examination"]:
        satisfaction = compute_probabilities(params["examination"]["satisfaction"])
    satisfaction_patterns = PATTERNS if model in SATISFACTION_MODELS else PATTERNS[:1]
    total = 0
    for examined, attractive, satisfied in product(PATTERNS, PATTERNS, satisfaction_patterns):
        if not np.array_equal(examined & attractive, clicks):
            continue
        probability = 1
        for rank in range(3):
            examination = compute_examination(model, params["examination"], rank, clicks, examined, satisfied)
            follows_cascade_click = model == "cascade" and clicks[:rank].any()
            probability *= compute_bernoulli(examination, examined[rank])
            probability *= compute_bernoulli(1 if follows_cascade_click else attraction[rank], attractive[rank])
            if model in SATISFACTION_MODELS:
                probability *= compute_bernoulli(satisfaction[rank] if clicks[rank] else 0, satisfied[rank])
        total += probability
    return total


def test_the_options_list_every_network():
    assert tuple(NETWORKS) == CLICK_MODELS


@pytest.mark.parametrize("model", CLICK_MODELS)
def test_likelihoods_match_their_hidden_states_and_stay_finite(model):
    rng = np.random.default_rng(0)
    network = NETWORKS[model]
    config = Config(query_count=2, pair_count=4, rank_count=3, hidden=4)
    shapes = get_param_shapes(network.init, config)
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(np.float32), shapes)
    clicks_with_padding = np.pad(PATTERNS, ((0, 0), (0, 1)), constant_values=True)
    pages = Pages(np.ones(8, int), np.tile([1, 2, 3, -1], (8, 1)), clicks_with_padding)

    def sum_losses(params):
        losses = jax.vmap(partial(network.loss, params, config=config))(pages, pages.clicks)
        return losses.sum(), losses

    differentiate = jax.jit(jax.grad(sum_losses, has_aux=True))
    actual = np.exp(-differentiate(params)[1])
    assert actual.sum() == pytest.approx(1, abs=1e-5)
    if model != "neural":
        expected = [marginalize_hidden_states(model, params, clicks) for clicks in PATTERNS]
        np.testing.assert_allclose(actual, expected, rtol=1e-4)
    for extreme in (-200, 200):
        results = differentiate(jax.tree.map(partial(np.add, extreme), params))
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))
