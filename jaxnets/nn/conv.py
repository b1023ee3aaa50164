"""Convolution and pooling over a sequence or an image, with channels last.

A window of shape `(3,)` slides over one axis, and one of shape `(3, 3)` over two. With `padding="same"` the input is
zero-padded so that every `stride`th position is the center of a window; with `"valid"` it is not padded. A mask has the
shape of the input without the channel axis, and masked positions are treated as padding.
"""

import math
from itertools import product
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.errors import check_choice, check_integer
from jaxnets.nn.layers import Dense, apply_dense, init_glorot, masked_max, masked_mean, zero_padding
from jaxnets.nn.mixed_precision import ComputeDtype


class Filters(NamedTuple):
    """The kernel `W` and the optional bias `b` of a convolutional layer."""

    W: Float[Array, "*window channels filters"]
    b: Float[Array, " filters"] | None = None


def init(key: Array, window: tuple[int, ...], channels: int, filters: int) -> Filters:
    """Initialize a Glorot kernel of shape `[*window, channels, filters]` and a zero bias."""
    kernel = init_glorot(key, math.prod(window) * channels, filters).reshape(*window, channels, filters)
    return Filters(kernel, jnp.zeros(filters))


def _slice_windows(x: Array, window: tuple[int, ...], stride: int, padding: str) -> list[Array]:
    """Return one strided slice of `x` for each offset within the window."""
    check_choice("padding", padding, ("same", "valid"))
    check_integer("stride", stride)
    batch_rank = x.ndim - len(window) - 1
    if padding == "same":
        spatial_padding = [((size - 1) // 2, size // 2) for size in window]
        x = jnp.pad(x, [(0, 0)] * batch_rank + spatial_padding + [(0, 0)])
    position_counts = [max(0, length - size + 1) for length, size in zip(x.shape[batch_rank:-1], window, strict=True)]
    slices = []
    for offsets in product(*map(range, window)):
        indices = [
            slice(offset, offset + count, stride) for offset, count in zip(offsets, position_counts, strict=True)
        ]
        slices.append(x[..., *indices, :])
    return slices


def convolve(
    filters: Filters,
    x: Float[Array, "... channels"],
    *,
    stride: int = 1,
    padding: str = "same",
    mask: Bool[Array, "..."] | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... filters"]:
    """Compute y_t = Σ_k x_{t+k}·W_k + b, as one matrix product over the concatenated windows (im2col).

    Args:
        filters: The kernel, of shape `[*window, channels, filter_count]`, and the bias.
        x: Inputs, of shape `[..., *spatial, channels]`.
        stride: The distance between windows along each spatial axis.
        padding: "same" or "valid".
        mask: True at valid positions, of shape `[..., *spatial]`.
        compute_dtype: The dtype of the product's operands; see `matmul`.

    Returns:
        Outputs, of shape `[..., *output_spatial, filter_count]`.

    Examples:
        >>> convolve(Filters(jnp.array([[[-1.0]], [[1.0]]])), jnp.array([[1.0], [4], [9]]), padding="valid").tolist()
        [[3.0], [5.0]]
    """
    patches = jnp.concatenate(_slice_windows(zero_padding(x, mask), filters.W.shape[:-2], stride, padding), axis=-1)
    layer = Dense(filters.W.reshape(patches.shape[-1], -1), filters.b)
    return apply_dense(layer, patches, compute_dtype=compute_dtype)


def _stack_windows(
    x: Array, window: tuple[int, ...], stride: int | None, padding: str, mask: Array | None
) -> tuple[Float[Array, "... window channels"], Bool[Array, "... window"]]:
    """Return the values and the mask of every window."""
    if stride is None:
        stride = window[0]
    if mask is None:
        mask = jnp.ones(x.shape[:-1], bool)
    values = jnp.stack(_slice_windows(x, window, stride, padding), axis=-2)
    window_mask = jnp.concatenate(_slice_windows(mask[..., None], window, stride, padding), axis=-1)
    return values, window_mask


def max_pool(
    x: Array, window: tuple[int, ...], *, stride: int | None = None, padding: str = "valid", mask: Array | None = None
) -> Array:
    """Take the maximum of the valid values in each window, or 0 if it has none.

    Args:
        x: Inputs, of shape `[..., *spatial, channels]`.
        window: The window's size along each spatial axis.
        stride: The distance between windows. Defaults to `window[0]`.
        padding: "same" or "valid".
        mask: True at valid positions, of shape `[..., *spatial]`.

    Returns:
        Outputs, of shape `[..., *output_spatial, channels]`.
    """
    return masked_max(*_stack_windows(x, window, stride, padding, mask))


def mean_pool(
    x: Array, window: tuple[int, ...], *, stride: int | None = None, padding: str = "valid", mask: Array | None = None
) -> Array:
    """Take the mean of the valid values in each window, or 0 if it has none. The arguments are those of `max_pool`."""
    return masked_mean(*_stack_windows(x, window, stride, padding, mask))


def pool_mask(mask: Array, window: tuple[int, ...], *, stride: int | None = None, padding: str = "valid") -> Array:
    """Return the mask of a pooling layer's output: true for the windows that contain a valid position."""
    _, window_mask = _stack_windows(mask[..., None], window, stride, padding, mask)
    return window_mask.any(axis=-1)
