"""Pooling a transformer's hidden states into one vector per sequence."""

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.nn import sum_segments, zero_padding
from jaxnets.nn.transformer import Tokens, compute_segment_ids


def pool_sequences(
    states: Float[Array, "batch time hidden"], tokens: Tokens, mask: Bool[Array, "batch time"] | None, mode: str
) -> Float[Array, "batch *segments hidden"]:
    """Pool each sequence's states.

    Args:
        states: Shape `[batch_size, time, hidden]`.
        tokens: The inputs that the states were computed from.
        mask: True at valid tokens.
        mode: One of `POOLING_MODES`. "cls" takes the first token, and "mean_sqrt_len_tokens" divides the sum by the
            square root of the length.

    Returns:
        Shape `[batch_size, hidden]`, or `[batch_size, segment_count, hidden]` for packed rows. An empty sequence gives
        zeros.
    """
    segment_ids = compute_segment_ids(tokens, mask)
    segment_count = 1 if tokens.lengths is None else tokens.lengths.shape[-1]
    if mode == "cls":
        previous_ids = jnp.pad(jax.lax.cummax(segment_ids, axis=1)[:, :-1], ((0, 0), (1, 0)), constant_values=-1)
        segment_ids = jnp.where(segment_ids > previous_ids, segment_ids, -1)
    sums, counts = sum_segments(states, segment_ids, segment_count)
    if mode == "max":
        maxima = jax.vmap(lambda row, ids: jax.ops.segment_max(row, ids, segment_count))(states, segment_ids)
        pooled = zero_padding(maxima, counts[..., 0] > 0)
    elif mode == "mean_sqrt_len_tokens":
        pooled = sums / jnp.sqrt(jnp.maximum(counts, 1))
    else:
        pooled = sums / jnp.maximum(counts, 1)
    return pooled[:, 0] if tokens.lengths is None else pooled
