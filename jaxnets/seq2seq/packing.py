"""Sequence packing: several pairs in each row, so that training compiles one shape and computes little padding.

A row of sources and its row of targets hold the same pairs in the same order, and `EOS_ID` ends each sequence.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
lazy from jaxtyping import Bool, Float, Int

from jaxnets.data.ragged import EOS_ID, PADDING_ID, RaggedArray
from jaxnets.nn import rnn
from jaxnets.nn.layers import apply_dense, apply_dropout, split_key, sum_segments
from jaxnets.nn.mixed_precision import ComputeDtype, matmul
from jaxnets.seq2seq import network
from jaxnets.seq2seq.dataset import PairIds
from jaxnets.training.batches import pack_rows

_SLOT_COUNT = 8  # the maximum number of pairs in a row
_MIN_RELATIVE_WIDTH = 3  # a row's width over the mean length; narrower rows can't be filled
_MAX_RELATIVE_WIDTH = 5  # wider rows would leave a batch too few of them for efficient matrix products
_BLOCK_SIZE = 4096  # pairs that are packed together, since `pack_rows` takes quadratic time


class PackedGroup(NamedTuple):
    """Rows of one shape, and the number of pairs in them."""

    sources: np.ndarray
    targets: np.ndarray
    pair_count: int


def _pack_group(ids: PairIds, pair_indices: np.ndarray, source_width: int, target_width: int) -> PackedGroup:
    # A pair takes the larger of its two fractions of a row, so that both sides fit.
    sizes = np.maximum(ids.sources.lengths * target_width, ids.targets.lengths * source_width)
    block_count = math.ceil(len(pair_indices) / _BLOCK_SIZE)
    blocks = []
    for block_index in range(block_count):
        block = pair_indices[block_index::block_count]
        rows = RaggedArray.from_rows(pack_rows(sizes[block], source_width * target_width, _SLOT_COUNT))
        blocks.append(RaggedArray(block[rows.values], rows.lengths))
    rows = RaggedArray.concatenate(blocks)

    def join_sequences(side: RaggedArray, width: int) -> np.ndarray:
        joined = side.take(rows.values).merge_rows(rows.offsets[:-1], rows.offsets[1:] - 1)
        return joined.to_padded(np.arange(len(joined)), width)

    return PackedGroup(
        join_sequences(ids.sources, source_width), join_sequences(ids.targets, target_width), len(pair_indices)
    )


def pack_pairs(ids: PairIds) -> Iterator[PackedGroup]:
    """Yield one group, and more only for the pairs that are several times as long as the mean."""
    all_lengths = np.column_stack([ids.sources.lengths, ids.targets.lengths])
    pair_indices = np.arange(len(all_lengths))
    min_relative_width = _MIN_RELATIVE_WIDTH
    while len(pair_indices):
        lengths = all_lengths[pair_indices]
        mean_lengths = lengths.mean(axis=0)
        relative_lengths = (lengths / mean_lengths).max(axis=1)
        is_included = relative_lengths <= _MAX_RELATIVE_WIDTH
        relative_width = max(relative_lengths[is_included].max(), min_relative_width)
        source_width, target_width = np.ceil(relative_width * mean_lengths).astype(int).tolist()
        yield _pack_group(ids, pair_indices[is_included], source_width, target_width)
        pair_indices = pair_indices[~is_included]
        min_relative_width = 1  # attention is quadratic in the width, and these pairs are long


def _find_starts(ids: Int[Array, "rows width"]) -> Bool[Array, "rows width"]:
    return network.shift_right(ids) == EOS_ID


def _compute_slots(ids: Int[Array, "rows width"]) -> Int[Array, "rows width"]:
    """Return the index of each token's pair within its row, and `PADDING_ID` for padding."""
    return jnp.where(ids >= 0, jnp.cumsum(_find_starts(ids), axis=-1) - 1, PADDING_ID)


def _encode_rows(
    params: network.Params, sources: Array, config: network.Config, key: Array | None, compute_dtype: ComputeDtype
) -> tuple[Float[Array, "rows width hidden"], Float[Array, "rows slots hidden"]]:
    """Return the state at each position, and each source's summary."""
    assert params.source_vectors is not None
    embedding_key, encoder_key = split_key(key, 2)
    embedded = apply_dropout(network.embed_tokens(params.source_vectors, sources), config.dropout, embedding_key)
    starts = _find_starts(sources)
    states, _ = rnn.run(
        params.encoder, embedded, config=config.encoder, starts=starts, key=encoder_key, compute_dtype=compute_dtype
    )
    # The forward direction ends at a source's last token, and the backward direction at its first.
    is_forward = jnp.arange(config.hidden)[None, None, :] < config.hidden // 2
    is_final = jnp.where(is_forward, (sources == EOS_ID)[..., None], starts[..., None])
    summaries, _ = sum_segments(jnp.where(is_final, states, 0), _compute_slots(sources), _SLOT_COUNT)
    return states, summaries


def compute_packed_loss(
    params: network.Params,
    batch: tuple[Int[Array, "rows source"], Int[Array, "rows time"]],
    key: Array | None = None,
    *,
    config: network.Config,
    constants: ArrayLike | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "rows time"]:
    """Compute `network.compute_pair_loss` for packed rows. The config must have neither `copy` nor `turns`."""
    sources, targets = batch
    encoder_key, dropout_key, sampling_key = split_key(key, 3)
    states, summaries = _encode_rows(params, sources, config, encoder_key, compute_dtype)
    target_slots = _compute_slots(targets)
    slot_selector = jax.nn.one_hot(target_slots, _SLOT_COUNT, dtype=summaries.dtype)
    is_same_pair = target_slots[:, :, None] == _compute_slots(sources)[:, None, :]
    memory = network.Memory(sources, states, is_same_pair, matmul(slot_selector, summaries))
    projected_summaries = apply_dense(params.bridge, summaries, compute_dtype=compute_dtype)
    state = network.build_decoder_state(matmul(slot_selector, projected_summaries), config)
    recur = network.make_sequence_recurrence(compute_dtype, _find_starts(targets))
    previous = network.shift_right(targets)
    output = network.run_decoder(
        params, memory, state, previous, recur, config=config, key=dropout_key, compute_dtype=compute_dtype
    )
    return network.compute_output_loss(
        params,
        memory,
        output,
        targets,
        key=sampling_key,
        inclusion_probabilities=constants,
        compute_dtype=compute_dtype,
    )
