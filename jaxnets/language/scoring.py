"""The likelihood of text under a language model."""

import math
from dataclasses import dataclass

import jax
import numpy as np

from jaxnets.data.ragged import EOS_ID, RaggedArray
from jaxnets.data.vocabulary import UNKNOWN_ID
from jaxnets.language import network
from jaxnets.metrics import Result, compute_perplexity
from jaxnets.training.batches import round_up_to_power_of_two

_MIN_WINDOW = 8
_MAX_WINDOW = 32
_MAX_BATCH_TOKENS = 1024
_MAX_SEGMENT_COUNT = 32
_MIN_SEGMENT_TOKENS = 8192  # each segment of a text starts from a zero state, which must cost next to nothing

_compute_window_loss = jax.jit(network.compute_window_loss, static_argnames="config")


@dataclass(frozen=True)
class Score(Result):
    """How well a model predicts a text.

    Attributes:
        loss: The mean negative log-likelihood of a token, in nats.
        tokens: The number of tokens, line ends included.
        unknown: How many of them were scored as `<unk>`, which lowers the perplexity.
    """

    loss: float
    tokens: int
    unknown: int
    derived_keys = ("perplexity", "unknown_share")

    @property
    def perplexity(self) -> float:
        return compute_perplexity(self.loss)

    @property
    def unknown_share(self) -> float:
        return self.unknown / self.tokens


def _sum_losses(params: network.Params, config: network.Config, targets: RaggedArray) -> np.ndarray:
    """Return each row's total loss, from a zero state. Its first input is the id before it, or `EOS_ID`."""
    inputs = RaggedArray(np.concatenate([[EOS_ID], targets.values[:-1]]), targets.lengths)
    window = min(_MAX_WINDOW, round_up_to_power_of_two(int(targets.lengths.mean()), _MIN_WINDOW))
    batch_size = min(_MAX_BATCH_TOKENS // window, round_up_to_power_of_two(len(targets)))
    initial_states = network.init_states(params, config, (batch_size,))
    order = np.argsort(targets.lengths, stable=True)
    totals = np.zeros(len(targets))
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        padded_rows = np.resize(rows, batch_size)
        states = initial_states
        for offset in range(0, targets.lengths[rows[-1]], window):
            window_inputs = inputs.to_padded(padded_rows, window, offset)
            window_targets = targets.to_padded(padded_rows, window, offset)
            losses, states = _compute_window_loss(params, (window_inputs, window_targets), None, states, config=config)
            losses = np.where(window_targets >= 0, losses, 0)
            totals[rows] += losses[: len(rows)].sum(axis=1, dtype=np.float64)
    return totals


def score_stream(params: network.Params, config: network.Config, ids: np.ndarray) -> Score:
    """Score running text, of which a long one is read in parallel segments."""
    max_segment_count = min(_MAX_SEGMENT_COUNT, max(1, len(ids) // _MIN_SEGMENT_TOKENS))
    segment_count = 2 ** math.floor(math.log2(max_segment_count))
    offsets = len(ids) * np.arange(segment_count + 1) // segment_count
    total = _sum_losses(params, config, RaggedArray.from_offsets(ids, offsets)).sum()
    return Score(float(total) / len(ids), len(ids), int(np.sum(ids == UNKNOWN_ID)))


def score_rows(params: network.Params, config: network.Config, lines: RaggedArray) -> list[Score]:
    """Score each line, which ends with `EOS_ID`, independently of the others."""
    if not len(lines):
        return []
    losses = _sum_losses(params, config, lines) / lines.lengths
    unknown_counts = np.add.reduceat(lines.values == UNKNOWN_ID, lines.starts)
    return list(map(Score, losses.tolist(), lines.lengths.tolist(), unknown_counts.tolist(), strict=True))
