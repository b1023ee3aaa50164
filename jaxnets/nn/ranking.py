"""Learning-to-rank losses from Rax, with one value per list."""

import inspect
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import rax
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.errors import InputError
from jaxnets.nn.choices import check_ranking_loss

type RankingLoss = str | Callable[..., Array]
"""One of `RANKING_LOSSES`, or a function `loss(scores, labels, *, where)` of one list, as in Rax."""


def _approximate_ndcg_loss(scores: Array, gains: Array, *, where: Array) -> Array:
    # `rax.approx_t12n` would build this, but it depends on `jax.util`, which JAX has removed.
    return -rax.ndcg_metric(scores, gains, where=where, gain_fn=jax.nn.identity, rank_fn=rax.utils.approx_ranks)  # ty: ignore[invalid-argument-type]


def _lambdarank_loss(scores: Array, gains: Array, *, where: Array) -> Array:
    lambdaweight = partial(rax.dcg_lambdaweight, normalize=True, gain_fn=jax.nn.identity)
    total = rax.pairwise_logistic_loss(scores, gains, where=where, lambdaweight_fn=lambdaweight, reduce_fn=jnp.sum)  # ty: ignore[invalid-argument-type]
    return total / len(scores)  # Rax multiplies the lambda weights by the padded list size


_LOSSES: dict[str, Callable[..., Array]] = {
    "pointwise": partial(rax.pointwise_sigmoid_loss, reduce_fn=jnp.mean),
    "ranknet": partial(rax.pairwise_logistic_loss, reduce_fn=jnp.mean),
    "lambdarank": _lambdarank_loss,
    "listnet": rax.softmax_loss,
    "listmle": rax.listmle_loss,
    "approxndcg": _approximate_ndcg_loss,
}


def list_loss(
    loss: RankingLoss,
    scores: Float[Array, "... list"],
    gains: Float[Array, "... list"],
    *,
    mask: Bool[Array, "... list"] | None = None,
    key: Array | None = None,
) -> Float[Array, "..."]:
    """Compute a ranking loss for each list.

    Args:
        loss: pointwise, ranknet, lambdarank, listnet, listmle or approxndcg; or a function
            `loss(scores, labels, *, where)` that returns a scalar for one list, such as `rax.pairwise_hinge_loss`.
        scores: The score of each item, of shape `[..., list_size]`.
        gains: The relevance of each item, from 0 to 1. Its shape broadcasts to that of `scores`.
        mask: True for valid items. A list without any has a loss of zero.
        key: A PRNG key, passed to a loss that has a `key` parameter. ListMLE breaks ties with it.

    Returns:
        The loss of each list, of shape `[...]`.

    References:
        Jagerman et al., "Rax: Composable Learning-to-Rank Using JAX", 2022.

    Examples:
        >>> round(float(list_loss("ranknet", jnp.zeros(2), jnp.array([1.0, 0]))), 3)
        0.693
    """
    check_ranking_loss(loss)
    loss_function = _LOSSES[loss] if isinstance(loss, str) else loss
    if key is not None and "key" in inspect.signature(loss_function).parameters:
        loss_function = partial(loss_function, key=key)

    def compute_one_loss(scores: Array, gains: Array, mask: Array) -> Array:
        # A mean over no items is NaN, as is its gradient, so an empty list keeps one item.
        nonempty_mask = mask.at[0].set(mask[0] | ~mask.any())
        value = loss_function(jnp.where(mask, scores, 0), jnp.where(mask, gains, 0), where=nonempty_mask)
        if jnp.ndim(value) != 0:
            raise InputError(f"`loss` must return a scalar for one list, not an array of shape {jnp.shape(value)}")
        return jnp.where(mask.any(), value, 0)

    gains = jnp.broadcast_to(gains, scores.shape)
    mask = jnp.broadcast_to(True if mask is None else mask, scores.shape)
    return jnp.vectorize(compute_one_loss, signature="(n),(n),(n)->()")(scores, gains, mask)
