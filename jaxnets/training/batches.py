"""Datasets as minibatches. The arrays go to the device once, and a batch is a list of row indices."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol, overload, runtime_checkable

import numpy as np
lazy import jax
lazy import jax.numpy as jnp

from jaxnets.errors import InputError, check_integer
lazy from jaxnets.training.trees import PyTree

MAX_BATCH_TOKENS = 1 << 14
"""A bound on the padded ids in a batch that keeps its activations in the range of a CPU's caches."""
_PADDING_ROW = -1
_MAX_CHUNK_STEPS = 256
_MAX_BUCKET_CHUNK_STEPS = 8  # short chunks interleave the buckets
_MAX_TOKEN_CHUNK_STEPS = 32  # a loss for each token makes a step slow, and Ctrl-C waits for the chunk
_MIN_STREAM_STEPS = 8  # per epoch: a short text gets a smaller batch instead
_COMPILATION_COST_TOKENS = 400_000  # compiling one more shape takes about as long as training on these
_NEGLIGIBLE_PADDING_TOKENS = 20_000
_MAX_BUCKETS = 8

type Groups = list[PyTree]  # a protocol evaluates its annotations, and an alias keeps that from importing JAX


class Chunk(NamedTuple):
    """Minibatches of one shape, which one call to the device runs."""

    group: int
    rows: np.ndarray
    """Of shape `[max_step_count, batch_size]`. The rows after `step_count` give all of a group's chunks one shape."""
    step_count: int


@runtime_checkable
class Dataset(Protocol):
    """A source of minibatches.

    Attributes:
        groups: Pytrees of arrays. The step is compiled once for each.
        size: The number of examples in an epoch.
        unit: What an example is, in the plural.
    """

    groups: Groups
    size: int
    unit: str

    def make_chunks(self, rng: np.random.Generator | None) -> list[Chunk]:
        """Return an epoch, shuffled unless `rng` is `None`. Its chunk and step counts must not depend on the seed."""

    def take(self, group: PyTree, rows: jax.Array) -> tuple[PyTree, jax.Array]:
        """Return a batch, and a mask that is false for its padding. This runs under `jax.jit`."""


def _split_into_chunks(group: int, rows: np.ndarray, max_step_count: int) -> list[Chunk]:
    """Split `rows`, of shape `[step_count, batch_size]`, into chunks of nearly equal lengths."""
    chunk_count = math.ceil(len(rows) / max_step_count)
    offsets = [len(rows) * index // chunk_count for index in range(chunk_count + 1)]
    chunks = []
    for start, end in pairwise(offsets):
        padded_rows = np.zeros((max_step_count, rows.shape[1]), np.int32)
        padded_rows[: end - start] = rows[start:end]
        chunks.append(Chunk(group, padded_rows, end - start))
    return chunks


def count_rows(arrays: PyTree) -> int:
    """Return the length of the first axis, which every leaf of `arrays` must share."""
    shapes = [np.shape(leaf) for leaf in jax.tree.leaves(arrays)]
    if () in shapes or len({shape[0] for shape in shapes}) != 1:
        raise InputError(f"expected arrays with the same number of rows, not the shapes {shapes[:8]}")
    return shapes[0][0]


def limit_batch_size(batch_size: int, arrays: PyTree, max_tokens: int | None) -> int:
    """Lower `batch_size` until no batch of the int32 sequences among `arrays` has over `max_tokens` ids."""
    widths = [leaf.shape[1] for leaf in jax.tree.leaves(arrays) if leaf.ndim >= 2 and leaf.dtype == np.int32]
    if max_tokens is None or not any(widths):
        return batch_size
    return max(1, min(batch_size, max_tokens // max(widths)))


class Examples:
    """Independent examples, shuffled in each epoch. The padding of an epoch's last batches is masked.

    Args:
        *groups: Pytrees of arrays of shape `[example_count, ...]`. Pass several for sequences of several widths.
        batch_size: Examples per batch, for all groups or for each.
        max_tokens: If set, groups of wide int32 sequences get smaller batches, of at most this many ids.
    """

    unit = "rows"
    _max_chunk_steps = _MAX_CHUNK_STEPS

    def __init__(self, *groups: PyTree, batch_size: int | Sequence[int] = 32, max_tokens: int | None = None) -> None:
        self.groups = [jax.tree.map(np.asarray, group) for group in groups]
        self._row_counts = [count_rows(group) for group in self.groups]
        if not groups or 0 in self._row_counts:
            raise InputError("expected at least one row in each group of examples")
        self.size = sum(self._row_counts)
        self.batch_sizes: list[int] = []
        requested_sizes = batch_size if isinstance(batch_size, Sequence) else [batch_size] * len(groups)
        for group, row_count, requested_size in zip(self.groups, self._row_counts, requested_sizes, strict=True):
            check_integer("batch_size", requested_size)
            self.batch_sizes.append(limit_batch_size(min(row_count, requested_size), group, max_tokens))

    def make_chunks(self, rng: np.random.Generator | None) -> list[Chunk]:
        """Return an epoch, shuffled unless `rng` is `None`."""
        max_step_count = self._max_chunk_steps if len(self.groups) == 1 else _MAX_BUCKET_CHUNK_STEPS
        chunks = []
        for group, (row_count, batch_size) in enumerate(zip(self._row_counts, self.batch_sizes, strict=True)):
            order = np.arange(row_count) if rng is None else rng.permutation(row_count)
            order = np.pad(order, (0, -row_count % batch_size), constant_values=_PADDING_ROW)
            # Filling by columns spreads the padding, so that no batch is nearly empty.
            chunks += _split_into_chunks(group, order.reshape(batch_size, -1).T, max_step_count)
        if rng is None:
            return chunks
        return [chunks[index] for index in rng.permutation(len(chunks))]

    def take(self, group: PyTree, rows: jax.Array) -> tuple[PyTree, jax.Array]:
        """Return the `rows` of each array, and a mask that is false for padding rows."""
        return jax.tree.map(lambda array: array[rows], group), rows != _PADDING_ROW


class TokenExamples(Examples):
    """Groups of `(inputs, targets)` whose loss has a value for each target token. Negative targets are padding."""

    unit = "tokens"
    _max_chunk_steps = _MAX_TOKEN_CHUNK_STEPS

    def __init__(self, *groups: PyTree, batch_size: int | Sequence[int] = 32, max_tokens: int | None = None) -> None:
        super().__init__(*groups, batch_size=batch_size, max_tokens=max_tokens)
        self.size = sum(int(np.count_nonzero(targets >= 0)) for _, targets in self.groups)

    def take(self, group: PyTree, rows: jax.Array) -> tuple[PyTree, jax.Array]:
        """Return a batch, and a mask with the shape of its targets."""
        (inputs, targets), row_mask = super().take(group, rows)
        return (inputs, targets), row_mask[:, None] & (targets >= 0)


class IndexedDataset(Examples):
    """Examples that hold indices into larger tables, so that each table row is stored once.

    Args:
        groups: Pytrees of arrays of shape `[example_count, ...]`.
        tables: A pytree of arrays for each group. An array that several groups share goes to the device once.
        batch_size: Examples per batch, for all groups or for each.
        gather: Builds a batch from its examples and their group's tables. By default, a batch is that pair.
    """

    def __init__(
        self,
        groups: Sequence[PyTree],
        tables: Sequence[PyTree],
        batch_size: int | Sequence[int],
        gather: Callable[[PyTree, PyTree], PyTree] | None = None,
    ) -> None:
        super().__init__(*groups, batch_size=batch_size)
        self.groups = list(zip(self.groups, tables, strict=True))
        self._gather = gather

    def take(self, group: PyTree, rows: jax.Array) -> tuple[PyTree, jax.Array]:
        """Return a batch, and a mask that is false for padding rows."""
        all_examples, tables = group
        examples, mask = super().take(all_examples, rows)
        batch = (examples, tables) if self._gather is None else self._gather(examples, tables)
        return batch, mask


class Stream:
    """One long sequence, read in consecutive windows for truncated backpropagation through time.

    A batch is `(ids, next_ids)`, each of shape `[batch_size, window]`. Each row continues the same row of the previous
    batch, so a network can carry its state across windows. Each epoch starts at a random offset.

    Args:
        ids: The sequence, of shape `[length]`.
        batch_size: The maximum number of segments that are read in parallel.
        window: The number of positions in a window.
        scored: A mask of shape `[length]`, true for the ids that count as targets. By default, all do.
    """

    unit = "tokens"

    def __init__(self, ids: np.ndarray, batch_size: int, window: int, scored: np.ndarray | None = None) -> None:
        check_integer("batch_size", batch_size)
        check_integer("window", window)
        if len(ids) < 2:
            raise InputError(f"a stream needs at least 2 ids, not {len(ids)}")
        self.groups = [(np.asarray(ids), np.ones(len(ids), bool) if scored is None else scored)]
        self.size = len(ids) - 1
        self.window = min(window, self.size)
        self.batch_size = max(1, min(batch_size, self.size // (_MIN_STREAM_STEPS * self.window)))

    def make_chunks(self, rng: np.random.Generator | None) -> list[Chunk]:
        """Return an epoch whose rows are the windows' start offsets."""
        max_shift = 0 if rng is None or self.size == self.window else self.window - 1
        shift = 0 if rng is None else rng.integers(max_shift + 1)
        step_count = math.ceil((self.size + max_shift) / (self.batch_size * self.window))
        window_indices = np.arange(self.batch_size * step_count).reshape(self.batch_size, step_count).T
        return _split_into_chunks(0, self.window * window_indices - shift, _MAX_TOKEN_CHUNK_STEPS)

    def take(self, group: PyTree, rows: jax.Array) -> tuple[PyTree, jax.Array]:
        """Return the windows that start at `rows`, and a mask of their scored targets."""
        ids, scored = group
        positions = rows[:, None] + jnp.arange(self.window)[None, :]
        clipped_positions = jnp.clip(positions, 0, self.size - 1)
        mask = (positions == clipped_positions) & scored[clipped_positions + 1]
        return (ids[clipped_positions], ids[clipped_positions + 1]), mask


class Bucket[Width](NamedTuple):
    """Rows that are padded to one width."""

    rows: np.ndarray
    width: Width


class _Split(NamedTuple):
    """A division of rows by whether their length on one side is at most `max_length`."""

    saved_padding: int = 0
    side: int = 0
    max_length: int = 0


def round_up_to_power_of_two(size: int, minimum: int = 1) -> int:
    """Return the smallest power of two that is at least `size`, or `minimum` if that is larger."""
    return max(minimum, 1 << max(int(size) - 1, 0).bit_length())


def pack_rows(lengths: np.ndarray, width: int, slot_count: int) -> list[list[int]]:
    """Fill each row with up to `slot_count` of the longest remaining sequences that fit, and return their indices."""
    indices = np.argsort(lengths, stable=True).tolist()
    sorted_lengths = lengths[indices].tolist()
    rows = []
    while indices:
        row = []
        free_width = width
        while len(row) < slot_count and (fit_count := bisect_right(sorted_lengths, free_width)):
            row.append(indices.pop(fit_count - 1))
            free_width -= sorted_lengths.pop(fit_count - 1)
        rows.append(row)
    return rows


def _find_best_split(lengths: np.ndarray) -> _Split:
    """Return the split of `lengths`, of shape `[row_count, side_count]`, that saves the most padding."""
    splits = [_Split()]
    for side in range(lengths.shape[1]):
        sorted_lengths = lengths[np.argsort(lengths[:, side], stable=True)]
        offsets = np.flatnonzero(np.diff(sorted_lengths[:, side])) + 1
        if not len(offsets):
            continue
        prefix_widths = np.maximum.accumulate(sorted_lengths).sum(axis=1)
        suffix_widths = np.maximum.accumulate(sorted_lengths[::-1]).sum(axis=1)[::-1]
        token_counts = offsets * prefix_widths[offsets - 1] + (len(lengths) - offsets) * suffix_widths[offsets]
        best_offset = offsets[token_counts.argmin()]
        saved_padding = len(lengths) * prefix_widths[-1] - token_counts.min()
        splits.append(_Split(int(saved_padding), side, int(sorted_lengths[best_offset - 1, side])))
    return max(splits)


def _partition_rows(lengths: np.ndarray, passes: float) -> list[np.ndarray]:
    """Split the rows greedily, while that saves more padding than another compilation costs."""
    partition = [np.arange(len(lengths))]
    splits = [_find_best_split(lengths)]
    while len(partition) < _MAX_BUCKETS and max(splits).saved_padding * passes > _COMPILATION_COST_TOKENS:
        index = splits.index(max(splits))
        rows = partition[index]
        is_short = lengths[rows, splits[index].side] <= splits[index].max_length
        halves = [rows[is_short], rows[~is_short]]
        partition[index : index + 1] = halves
        splits[index : index + 1] = [_find_best_split(lengths[half]) for half in halves]
    return partition


def _choose_width(lengths: np.ndarray, passes: float, min_width: int) -> int:
    """Prefer a power of two, which is likelier to be compiled already, unless its padding has a real cost."""
    exact_width = int(lengths.max(initial=1))
    rounded_width = round_up_to_power_of_two(exact_width, min_width)
    extra_padding = len(lengths) * (rounded_width - exact_width) * passes
    return rounded_width if extra_padding < _NEGLIGIBLE_PADDING_TOKENS else exact_width


@overload
def by_width(lengths: np.ndarray, *, passes: float = 5, min_width: int = 8) -> list[Bucket[int]]: ...
@overload
def by_width(
    lengths: tuple[np.ndarray, ...], *, passes: float = 5, min_width: int = 8
) -> list[Bucket[tuple[int, ...]]]: ...
def by_width(lengths: np.ndarray | tuple[np.ndarray, ...], *, passes: float = 5, min_width: int = 8) -> list[Bucket]:
    """Group sequences into at most eight buckets of similar lengths, trading padding against compilation time.

    Args:
        lengths: The sequences' lengths, of shape `[row_count]`. For rows with several sequences, such as a source and
            a target, a tuple of such arrays.
        passes: How often each row will be processed. More passes justify more buckets.
        min_width: The smallest width, where the padding is negligible.

    Returns:
        Buckets of row indices, ordered by length, each with the width to pad to. For a tuple of `lengths`, the width
        is a tuple too.

    >>> by_width(np.array([5, 11, 2]))
    [Bucket(rows=array([2, 0, 1]), width=16)]
    """
    has_sides = isinstance(lengths, tuple)
    side_lengths = np.stack(lengths if has_sides else [lengths], axis=1).astype(np.int64)
    if not len(side_lengths):
        return []
    buckets = []
    for rows in _partition_rows(side_lengths, passes):
        bucket_lengths = side_lengths[rows]
        widths = tuple(_choose_width(column, passes, min_width) for column in bucket_lengths.T)
        order = np.argsort(bucket_lengths.sum(axis=1), stable=True)
        buckets.append(Bucket(rows[order], widths if has_sides else widths[0]))
    return buckets
