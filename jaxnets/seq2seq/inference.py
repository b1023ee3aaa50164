"""Beam search and scoring, for any number of rows of ids."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnets.data.ragged import EOS_ID, RaggedArray
from jaxnets.nn import decoding
from jaxnets.seq2seq import network
from jaxnets.seq2seq.dataset import PairIds, pad_rows
from jaxnets.seq2seq.options import SearchOptions
from jaxnets.training.batches import by_width
from jaxnets.training.inference import map_buckets

_BEAMS_PER_STEP = 160
_SOURCES_PER_SLOT = 8  # in a batch; some slots are idle in its last steps
_SCORING_BATCH_SIZE = 64
_MIN_SOURCE_WIDTH = 32  # most short queries then share one compiled program
_LENGTH_RATIO_MARGIN = 1.5
_LENGTH_MARGIN = 8
_MIN_SCORE = -1e20  # a lower one is an unused beam, or has a token with `network.EXCLUDED_LOGIT`


@dataclass(frozen=True)
class LengthLimit:
    """An output has at most `factor · source length + extra` tokens."""

    factor: int
    extra: int

    @classmethod
    def fit(cls, ids: PairIds) -> LengthLimit:
        """Return a limit that every training target is within."""
        source_lengths = ids.sources.lengths
        target_lengths = ids.targets.lengths
        factor = math.ceil(_LENGTH_RATIO_MARGIN * target_lengths.sum() / source_lengths.sum())
        excess = int((target_lengths - factor * source_lengths).max(initial=0))
        return cls(factor, excess + _LENGTH_MARGIN)

    def compute_max_length[Length: (int, Array)](self, source_length: Length) -> Length:
        """Return the maximum length of an output."""
        return self.factor * source_length + self.extra


class Hypothesis(NamedTuple):
    """An output's ids, without `EOS_ID`, and its log-probability over the length penalty."""

    ids: list[int]
    score: float


def strip_eos(ids: list[int]) -> list[int]:
    """Return the ids before the first `EOS_ID`."""
    return ids[: ids.index(EOS_ID)] if EOS_ID in ids else ids


def make_inputs(ids: PairIds) -> network.Inputs:
    """Return the inputs of teacher forcing for all pairs, as one padded batch."""
    return network.Inputs(jnp.asarray(pad_rows(ids.sources)), network.shift_right(pad_rows(ids.targets)))


def pad_sources(sources: RaggedArray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return buckets for `map_buckets`, to be decoded once. Long sources come first, so that a batch ends evenly."""
    buckets = by_width(sources.lengths, passes=1, min_width=_MIN_SOURCE_WIDTH)
    return [(rows[::-1], sources.to_padded(rows[::-1], width)) for rows, width in buckets]


def _count_slots(beam_width: int) -> int:
    return max(1, _BEAMS_PER_STEP // beam_width)


@partial(jax.jit, static_argnames=("config", "length_limit", "width", "keep"))
def _search_batch(
    params: network.Params,
    sources: Array,
    *,
    config: network.Config,
    length_limit: LengthLimit,
    width: int,
    keep: int,
    penalty: float,
) -> decoding.Hypotheses:
    memories = network.encode(params, sources, config=config)
    decoder = network.Decoder(params, config)
    log_probabilities, states = jax.vmap(decoder.start)(memories)
    limits = length_limit.compute_max_length(memories.mask.sum(axis=-1))
    max_length = length_limit.compute_max_length(sources.shape[-1])
    search = decoding.BeamSearch(width, max_length, EOS_ID, penalty, keep)
    return search.search_batch(
        decoder.step, memories, log_probabilities, states, limits, slot_count=_count_slots(width)
    )


def search_outputs(
    params: network.Params,
    config: network.Config,
    length_limit: LengthLimit,
    sources: RaggedArray,
    count: int,
    options: SearchOptions,
) -> list[list[Hypothesis]]:
    """Return up to `count` hypotheses for each row of `sources`, best first."""
    if not len(sources):
        return []
    width = max(options.beam, count)
    search = partial(
        _search_batch,
        params,
        config=config,
        length_limit=length_limit,
        width=width,
        keep=count,
        penalty=options.length_penalty,
    )
    results = map_buckets(search, pad_sources(sources), _SOURCES_PER_SLOT * _count_slots(width), fill_value=EOS_ID)
    return [
        [
            Hypothesis(strip_eos(ids), score)
            for ids, score in zip(tokens.tolist(), scores.tolist(), strict=True)
            if score > _MIN_SCORE
        ]
        for tokens, scores in zip(results.tokens, results.scores, strict=True)
    ]


@partial(jax.jit, static_argnames="config")
def _score_batch(params: network.Params, batch: tuple[Array, Array], *, config: network.Config) -> Array:
    return -network.compute_pair_loss(params, batch, config=config).sum(axis=-1)


def compute_log_likelihoods(params: network.Params, config: network.Config, ids: PairIds) -> np.ndarray:
    """Return log p(target | source) for each of at least one pair."""
    return map_buckets(partial(_score_batch, params, config=config), ids.pad_buckets(passes=1), _SCORING_BATCH_SIZE)


@partial(jax.jit, static_argnames="config")
def compute_attention(params: network.Params, source: Array, output: Array, *, config: network.Config) -> Array | None:
    """Return the attention weights of one pair, of shape `[output_length, source_length]`."""
    memory = network.encode(params, source, config=config)
    return network.decode_teacher_forced(params, memory, network.shift_right(output), config=config).attention
