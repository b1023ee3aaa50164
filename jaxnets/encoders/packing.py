"""Sequence packing: several texts in each row, so that little computation is spent on padding."""

import math
from collections.abc import Iterator

import numpy as np

from jaxnets.data.ragged import PADDING_ID, RaggedArray
from jaxnets.encoders.tokenization import TokenizedTexts
from jaxnets.nn.transformer import Tokens
from jaxnets.training.batches import pack_rows, round_up_to_power_of_two

WIDTH_STEP = 32
"""Row widths are multiples of this, so that few shapes are ever compiled."""

_TOKENS_PER_SLOT = 4  # a row has a slot for each this many tokens; a word with its special tokens is about as long
_GROUP_SIZE = 2048  # the sequences that share a row width; enough to outweigh its compilation
_MAX_EXTRA_WIDTH = 256


def _pack_cheapest(lengths: np.ndarray, hidden: int) -> tuple[int, list[list[int]]]:
    """Return the width and the rows with the lowest cost. Wider rows have less padding, but attention is quadratic."""
    min_width = WIDTH_STEP * max(1, math.ceil(lengths.max() / WIDTH_STEP))
    widths = range(min_width, min_width + min(min_width, _MAX_EXTRA_WIDTH) + 1, WIDTH_STEP)
    rows_by_width = {width: pack_rows(lengths, width, width // _TOKENS_PER_SLOT) for width in widths}

    def estimate_cost(width: int) -> int:
        # On a CPU, attention over 2·hidden tokens takes about as long as a token's dense layers.
        return len(rows_by_width[width]) * width * (2 * hidden + width)

    width = min(widths, key=estimate_cost)
    return width, rows_by_width[width]


def plan_batches(lengths: np.ndarray, hidden: int, batch_tokens: int) -> Iterator[tuple[int, np.ndarray]]:
    """Assign sequences to packed batches. Up to 2,048 sequences of similar length share one shape.

    Args:
        lengths: The length of each sequence.
        hidden: The model's hidden size.
        batch_tokens: About how many tokens a batch holds.

    Yields:
        A batch's width, and the sequence index in each of its slots, of shape `[row_count, slot_count]`, or -1.
    """
    if len(lengths) == 0:
        return
    for group in np.array_split(np.argsort(-lengths, stable=True), math.ceil(len(lengths) / _GROUP_SIZE)):
        width, rows = _pack_cheapest(lengths[group], hidden)
        batch_size = min(max(1, round(batch_tokens / width)), round_up_to_power_of_two(len(rows)))
        rows += [[]] * (-len(rows) % batch_size)
        slots = RaggedArray.from_rows(rows).to_padded(np.arange(len(rows)), width // _TOKENS_PER_SLOT)
        slots = np.where(slots >= 0, group[slots], PADDING_ID)
        for batch_slots in np.split(slots, len(rows) // batch_size):
            yield width, batch_slots


def gather_tokens(texts: TokenizedTexts, slots: np.ndarray, width: int) -> Tokens:
    """Build packed rows of `width` tokens from the sequence indices `slots`, `[row_count, slot_count]`, or -1."""
    is_used = slots >= 0
    sequences = texts.ids.take(slots[is_used])
    lengths = np.zeros(slots.shape, np.int32)
    lengths[is_used] = sequences.lengths
    sequence_indices = sequences.row_indices
    positions = np.arange(len(sequence_indices)) - sequences.starts[sequence_indices]

    mask = np.arange(width) < lengths.sum(axis=1, keepdims=True)
    ids = np.full(mask.shape, PADDING_ID, np.int32)
    ids[mask] = sequences.values
    type_ids = np.zeros(mask.shape, np.int32)
    type_ids[mask] = positions >= texts.first_type_lengths[slots[is_used]][sequence_indices]
    return Tokens(ids, type_ids, lengths)  # ty: ignore[invalid-argument-type]
