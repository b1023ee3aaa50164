from functools import partial

import jax
import numpy as np
import pytest
import rax
from scipy.special import expit, log_softmax, logsumexp

from jaxnets.errors import InputError
from jaxnets.nn import list_loss

SCORES = np.array([0.5, -1, 2])
GAINS = np.array([1, 0.5, 0])
PAIRS = [(0, 1), (0, 2), (1, 2)]
DISCOUNTS = 1 / np.log2([3, 4, 2])
IDEAL_DCG = 1 + 0.5 / np.log2(3)
SOFT_RANKS = 0.5 + expit(SCORES[None, :] - SCORES[:, None]).sum(axis=1)


def compute_logistic_loss(i, j):
    return np.logaddexp(0, SCORES[j] - SCORES[i])


def compute_ndcg_change(i, j):
    return abs((GAINS[i] - GAINS[j]) * (DISCOUNTS[i] - DISCOUNTS[j])) / IDEAL_DCG


EXPECTED = {
    "pointwise": np.mean(np.logaddexp(0, SCORES) - GAINS * SCORES),
    "ranknet": np.mean([compute_logistic_loss(i, j) for i, j in PAIRS]),
    "lambdarank": sum(compute_ndcg_change(i, j) * compute_logistic_loss(i, j) for i, j in PAIRS),
    "listnet": -GAINS @ log_softmax(SCORES),
    "listmle": sum(logsumexp(SCORES[index:]) - SCORES[index] for index in range(3)),
    "approxndcg": -np.sum(GAINS / np.log2(1 + SOFT_RANKS)) / IDEAL_DCG,
    rax.pairwise_hinge_loss: np.mean([max(0, 1 - SCORES[i] + SCORES[j]) for i, j in PAIRS]),
}


@pytest.mark.parametrize("loss", EXPECTED)
def test_each_loss_equals_its_formula_for_any_padding(loss):
    scores = np.tile([*SCORES, np.nan], (3, 1))
    gains = np.tile([*GAINS, 1], (3, 1))
    mask = np.arange(4) < np.array([[3], [1], [0]])

    def compute_total(scores):
        losses = list_loss(loss, scores, gains, mask=mask, key=jax.random.key(0))
        return losses.sum(), losses

    gradients, losses = jax.jit(jax.grad(compute_total, has_aux=True))(scores)
    assert losses[::2].tolist() == pytest.approx([EXPECTED[loss], 0], abs=1e-5)
    assert np.isfinite(gradients).all()
    assert not np.asarray(gradients)[~mask].any()


def test_the_mask_and_the_key_are_optional():
    assert float(jax.jit(partial(list_loss, "listmle"))(SCORES, GAINS)) == pytest.approx(EXPECTED["listmle"], abs=1e-5)


@pytest.mark.parametrize(
    ("loss", "message"), [("hinge", "must be one of"), (partial(rax.pointwise_mse_loss, reduce_fn=None), "scalar")]
)
def test_an_invalid_loss_is_rejected(loss, message):
    with pytest.raises(InputError, match=message):
        jax.eval_shape(partial(list_loss, loss), SCORES, GAINS)
