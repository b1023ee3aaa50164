"""Applying a compiled function to any number of rows, in full float32 on every device."""

import math
from collections.abc import Callable, Iterable

import jax
import numpy as np

from jaxnets.resources import map_in_threads
from jaxnets.training.batches import MAX_BATCH_TOKENS, count_rows, limit_batch_size, round_up_to_power_of_two
from jaxnets.training.device import float32_precision
from jaxnets.training.trees import PyTree


def _round_up_to_power_of_four(row_count: int) -> int:
    """Keep the shapes few: compiling one takes longer than a batch's padding rows do."""
    return round_up_to_power_of_two(math.isqrt(row_count - 1) + 1) ** 2


def map_batches(
    function: Callable[[PyTree], PyTree],
    inputs: PyTree,
    batch_size: int = 1024,
    *,
    max_tokens: int | None = MAX_BATCH_TOKENS,
) -> PyTree:
    """Apply a jitted function to batches of one shape, and concatenate the results on the host.

    Args:
        function: Maps a batch of `inputs` to a pytree with the same leading axis. Rows must be independent.
        inputs: A pytree of arrays of shape `[row_count, ...]`.
        batch_size: The maximum number of rows in a call.
        max_tokens: The maximum number of ids in a call, for int32 sequences.

    Returns:
        A pytree of NumPy arrays of shape `[row_count, ...]`.
    """
    inputs = jax.tree.map(np.asarray, inputs)
    row_count = count_rows(inputs)
    if not row_count:
        one_row = jax.tree.map(lambda array: np.zeros((1, *array.shape[1:]), array.dtype), inputs)
        return jax.tree.map(lambda leaf: np.zeros((0, *leaf.shape[1:]), leaf.dtype), jax.eval_shape(function, one_row))
    batch_size = limit_batch_size(min(batch_size, _round_up_to_power_of_four(row_count)), inputs, max_tokens)
    device = jax.config.jax_default_device

    def dispatch_batch(start: int) -> PyTree:
        rows = np.minimum(np.arange(start, start + batch_size), row_count - 1)
        with float32_precision(), jax.default_device(device):  # both settings are local to a thread
            return function(jax.tree.map(lambda array: array[rows], inputs))

    def apply_batch(start: int) -> PyTree:
        return jax.device_get(dispatch_batch(start))

    # The first call compiles. The others run in threads, since one batch seldom occupies every core.
    first_outputs = dispatch_batch(0)
    other_outputs = list(map_in_threads(apply_batch, range(batch_size, row_count, batch_size)))
    outputs = [jax.device_get(first_outputs), *other_outputs]
    return jax.tree.map(lambda *batches: np.concatenate(batches)[:row_count], *outputs)


def map_buckets(
    function: Callable[[PyTree], PyTree],
    buckets: Iterable[tuple[np.ndarray, PyTree]],
    batch_size: int | Callable[[PyTree], int] = 1024,
    *,
    max_tokens: int | None = MAX_BATCH_TOKENS,
    fill_value: float = 0,
) -> PyTree:
    """Apply `map_batches` to each bucket, and merge the results.

    Args:
        function: Maps a batch to a pytree with the same leading axis.
        buckets: At least one pair of row indices, as `by_width` gives them, and those rows' padded inputs.
        batch_size: The maximum number of rows in a call, or a function from a bucket's inputs to it.
        max_tokens: The maximum number of ids in a call, for int32 sequences.
        fill_value: Pads the results whose other axes differ between buckets.

    Returns:
        A pytree of NumPy arrays, in ascending order of the row indices.
    """
    bucket_rows = []
    bucket_outputs = []
    for rows, inputs in buckets:
        size = batch_size if isinstance(batch_size, int | np.integer) else batch_size(inputs)
        bucket_rows.append(rows)
        bucket_outputs.append(map_batches(function, inputs, int(size), max_tokens=max_tokens))
    sorted_rows = np.sort(np.concatenate(bucket_rows))

    def merge_outputs(*outputs: np.ndarray) -> np.ndarray:
        trailing_shape = map(max, zip(*(output.shape[1:] for output in outputs), strict=True))
        merged = np.full((len(sorted_rows), *trailing_shape), fill_value, outputs[0].dtype)
        for rows, output in zip(bucket_rows, outputs, strict=True):
            merged[sorted_rows.searchsorted(rows), *map(slice, output.shape[1:])] = output
        return merged

    return jax.tree.map(merge_outputs, *bucket_outputs)
