"""Layers, initializers, dropout and masked pooling."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float, Int

from jaxnets.nn.mixed_precision import ComputeDtype, matmul

_MURMUR3_MULTIPLIERS = (0x85EBCA6B, 0xC2B2AE35)


def _apply_gelu(x: Array) -> Array:
    """Compute the exact GELU, x·Φ(x). `jax.nn.gelu` uses `erfc`, which is 2.5 times slower than `erf` on a CPU."""
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "gelu": _apply_gelu,
    "identity": jax.nn.identity,
}
"""Elementwise activation functions by name."""


class Dense(NamedTuple):
    """The weights `W` and the optional bias `b` of a fully connected layer."""

    W: Float[Array, "inputs outputs"]
    b: Float[Array, " outputs"] | None = None


def init_glorot(key: Array, input_size: int, output_size: int) -> Float[Array, "inputs outputs"]:
    """Sample a uniform weight matrix with variance 2 / (input_size + output_size) (Glorot and Bengio, 2010)."""
    limit = math.sqrt(6 / (input_size + output_size))
    return jax.random.uniform(key, (input_size, output_size), minval=-limit, maxval=limit)


def init_dense(key: Array, input_size: int, output_size: int, *, bias: bool = True) -> Dense:
    """Initialize a fully connected layer with Glorot weights and, if `bias` is set, a zero bias."""
    return Dense(init_glorot(key, input_size, output_size), jnp.zeros(output_size) if bias else None)


def apply_dense(
    layer: Dense, x: Float[Array, "... inputs"], *, compute_dtype: ComputeDtype = None
) -> Float[Array, "... outputs"]:
    """Compute x·W + b.

    Args:
        layer: The weights and the bias.
        x: Inputs, of shape `[..., input_size]`.
        compute_dtype: The dtype of the product's operands; see `matmul`.

    Returns:
        Outputs, of shape `[..., output_size]`.
    """
    product = matmul(x, layer.W, compute_dtype=compute_dtype)
    if layer.b is None:
        return product
    return product + jnp.broadcast_to(layer.b, product.shape)


def resolve_mask(ids: Int[Array, "..."], mask: Bool[Array, "..."] | None) -> Bool[Array, "..."]:
    """Return the valid positions of `ids`: those that `mask`, if any, selects and whose id is not negative."""
    is_token = jnp.asarray(ids) >= 0
    return is_token if mask is None else is_token & mask


def zero_padding(x: Array, mask: Bool[Array, "..."] | None) -> Array:
    """Set `x` to zero where `mask`, which covers its leading axes, is false. With no mask, return `x`."""
    if mask is None:
        return x
    trailing_axes = tuple(range(jnp.ndim(mask), jnp.ndim(x)))
    return jnp.where(jnp.expand_dims(mask, trailing_axes), x, jnp.zeros_like(x))


def embed(
    table: Float[Array, "rows dim"], ids: Int[Array, "..."], mask: Bool[Array, "..."] | None = None
) -> Float[Array, "... dim"]:
    """Look up `table[ids]`, with zero vectors for negative ids and where `mask` is false."""
    mask = resolve_mask(ids, mask)
    return zero_padding(jnp.asarray(table)[jnp.where(mask, ids, 0)], mask)


def make_key(seed: int | Array) -> Array:
    """Create a Philox PRNG key. On a CPU it compiles and samples twice as fast as JAX's default, Threefry."""
    return jax.random.key(seed, impl="philox2x32")


def split_key(key: Array | None, count: int) -> Sequence[Array | None]:
    """Split `key` into `count` keys, or return `count` times None if `key` is None."""
    if key is None:
        return [None] * count
    return list(jax.random.split(key, count))


def apply_dropout(x: Array, rate: float, key: Array | None) -> Array:
    """Set each element of `x` to zero with probability `rate`, and divide the others by `1 - rate`.

    Args:
        x: Activations, of any shape.
        rate: The probability of dropping an element.
        key: A PRNG key. With None, `x` is returned unchanged.

    Returns:
        An array of the shape of `x`, whose expected value is `x`.

    References:
        Srivastava et al., "Dropout: A Simple Way to Prevent Neural Networks from Overfitting", 2014.
    """
    if key is None or rate == 0:
        return x
    # Hash each element's index with MurmurHash3's finalizer: `jax.random.bernoulli` takes 25% of an MLP's CPU step.
    seeds = jax.random.bits(key, (2,), jnp.uint32)
    bits = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape) + seeds[0]
    bits = (bits ^ (bits >> 16)) * jnp.uint32(_MURMUR3_MULTIPLIERS[0])
    bits = (bits ^ (bits >> 13) ^ seeds[1]) * jnp.uint32(_MURMUR3_MULTIPLIERS[1])
    is_kept = bits >= jnp.uint32(int(rate * 2**32))
    return jnp.where(is_kept, x / (1 - rate), 0)


def sample_stratified_indices(
    lengths: Int[Array, "rows 1"], count: int, jitter: Array | float
) -> tuple[Int[Array, "rows count"], Bool[Array, "rows count"]]:
    """Select up to `count` stratified indices in `[0, lengths)`.

    Args:
        lengths: The length of each row, of shape `[row_count, 1]`.
        count: The number of strata. A shorter row yields each of its indices once.
        jitter: The offset within each stratum, in `[0, 1)`.

    Returns:
        The indices and their validity mask, both of shape `[row_count, count]`.
    """
    stratum_size = jnp.maximum(lengths / count, 1)
    indices = ((jnp.arange(count)[None, :] + jitter) * stratum_size).astype(jnp.int32)
    return indices, indices < lengths


def masked_mean(x: Float[Array, "... time features"], mask: Bool[Array, "... time"]) -> Float[Array, "... features"]:
    """Average `x` over the time steps where `mask` is true. A sequence without any gives zeros."""
    total = jnp.where(mask[..., None], x, 0).sum(axis=-2)
    return total / jnp.maximum(mask.sum(axis=-1, keepdims=True), 1)


def masked_max(x: Float[Array, "... time features"], mask: Bool[Array, "... time"]) -> Float[Array, "... features"]:
    """Take the maximum of `x` over the time steps where `mask` is true. A sequence without any gives zeros."""
    maximum = jnp.where(mask[..., None], x, -jnp.inf).max(axis=-2)
    return jnp.where(mask.any(axis=-1, keepdims=True), maximum, 0)


def sum_segments(
    x: Float[Array, "... time features"], segment_ids: Int[Array, "... time"], segment_count: int
) -> tuple[Float[Array, "... segments features"], Float[Array, "... segments 1"]]:
    """Sum the time steps of each segment.

    Args:
        x: Values, of shape `[..., time, features]`.
        segment_ids: The segment of each time step. Ids outside `[0, segment_count)` are ignored.
        segment_count: The number of segments.

    Returns:
        The sums, of shape `[..., segment_count, features]`, and the step counts, of shape `[..., segment_count, 1]`.
    """
    membership = jax.nn.one_hot(segment_ids, segment_count, dtype=x.dtype).mT
    return matmul(membership, x), membership.sum(axis=-1, keepdims=True)
