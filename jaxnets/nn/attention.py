"""Scaled dot-product attention that also returns its weights."""

import math

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.errors import InputError
from jaxnets.nn.mixed_precision import matmul


def _broadcasts_to(shape: tuple[int, ...], target_shape: tuple[int, ...]) -> bool:
    return len(shape) == len(target_shape) and all(
        size in (1, target_size) for size, target_size in zip(shape, target_shape, strict=True)
    )


def _expand_mask(mask: Array, score_shape: tuple[int, ...]) -> Array:
    """Give `mask` the rank of the scores, `[..., query_count, key_count]`."""
    *batch_shape, _, key_count = score_shape
    padding_shape = (*batch_shape, key_count)
    candidate_shapes = set()
    if _broadcasts_to(mask.shape, padding_shape):
        candidate_shapes.add((*mask.shape[:-1], 1, mask.shape[-1]))
    if mask.ndim in (1, 2, len(score_shape)):
        shared_shape = (1,) * (len(score_shape) - mask.ndim) + mask.shape
        if _broadcasts_to(shared_shape, score_shape):
            candidate_shapes.add(shared_shape)
    if not candidate_shapes:
        raise InputError(
            f"`mask` must have shape {padding_shape}, {score_shape[-2:]} or {score_shape}, not {mask.shape}"
        )
    if len(candidate_shapes) > 1:
        raise InputError(
            f"`mask` of shape {mask.shape} is ambiguous, because the batch size equals the query count: "
            "pass mask[:, None, :] for a padding mask, or mask[None] for a mask over (query, key) pairs"
        )
    return mask.reshape(candidate_shapes.pop())


def attend(
    queries: Float[Array, "... queries dim"],
    keys: Float[Array, "... keys dim"],
    values: Float[Array, "... keys value_dim"] | None = None,
    *,
    mask: Bool[Array, "..."] | None = None,
) -> tuple[Float[Array, "... queries value_dim"], Float[Array, "... queries keys"]]:
    """Compute the context c = Σ_t a_t v_t and the attention weights a = softmax(q·k_t / √dim).

    Args:
        queries: Shape `[..., query_count, dim]`.
        keys: Shape `[..., key_count, dim]`.
        values: Shape `[..., key_count, value_dim]`. Defaults to `keys`.
        mask: True where a query may attend to a key. A padding mask has shape `[..., key_count]`. A mask over pairs,
            such as a causal mask, has shape `[query_count, key_count]` or `[..., query_count, key_count]`.

    Returns:
        The context, of shape `[..., query_count, value_dim]`, and the weights, of shape
        `[..., query_count, key_count]`. Both are zero for a query whose keys are all masked.

    Raises:
        InputError: If the shape of `mask` fits neither form, or both with different meanings.

    References:
        Luong et al., "Effective Approaches to Attention-based Neural Machine Translation", 2015.
        Vaswani et al., "Attention Is All You Need", 2017.
    """
    values = keys if values is None else values
    scale = 1 / math.sqrt(keys.shape[-1])
    if mask is None:
        weights = jax.nn.softmax(matmul(queries, keys.mT) * scale)
        return matmul(weights, values), weights

    batch_shape = jnp.broadcast_shapes(queries.shape[:-2], keys.shape[:-2])
    mask = _expand_mask(jnp.asarray(mask, bool), (*batch_shape, queries.shape[-2], keys.shape[-2]))
    # Padding may hold NaN, which a zero weight would not remove from a product or its gradient.
    is_attended = mask.any(axis=-2)[..., None]
    keys = jnp.where(is_attended, keys, 0)
    values = jnp.where(is_attended, values, 0)
    scores = matmul(queries, keys.mT) * scale
    weights = jax.nn.softmax(jnp.where(mask, scores, jnp.finfo(scores.dtype).min))
    weights = jnp.where(mask, weights, 0)
    return matmul(weights, values), weights
