"""A recurrent encoder-decoder, with optional attention, copying and a hierarchical encoder.

Sources and targets end with `EOS_ID`, and negative ids are padding. Attention follows the decoder's first layer and,
unlike Luong et al.'s input feeding, is not fed back into it, so that training computes it for all steps at once.

References:
    Sutskever et al., "Sequence to Sequence Learning with Neural Networks", 2014.
    Luong et al., "Effective Approaches to Attention-based Neural Machine Translation", 2015.
    Sordoni et al., "A Hierarchical Recurrent Encoder-Decoder for Generative Context-Aware Query Suggestion", 2015.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
lazy from jaxtyping import Bool, Float, Int

from jaxnets.data.ragged import EOS_ID, PADDING_ID
from jaxnets.data.vocabulary import UNKNOWN_ID
from jaxnets.errors import InputError, check_integer, check_number
from jaxnets.nn import decoding, rnn
from jaxnets.nn.attention import attend
from jaxnets.nn.cells import State
from jaxnets.nn.choices import MAX_DROPOUT, check_cell
from jaxnets.nn.layers import (
    Dense,
    apply_dense,
    apply_dropout,
    init_dense,
    init_glorot,
    resolve_mask,
    split_key,
    sum_segments,
)
from jaxnets.nn.mixed_precision import ComputeDtype, matmul
from jaxnets.nn.softmax import softmax_loss
from jaxnets.seq2seq import copying
from jaxnets.seq2seq.options import MAX_LAYERS, check_hidden_size

EXCLUDED_LOGIT = -1e30
"""Stands for −∞ where that would give NaN."""

type _Recurrence = Callable[[rnn.Params, rnn.States, Array, rnn.Config, Array | None], tuple[Array, rnn.States]]


@dataclass(frozen=True)
class Config:
    """The architecture of an encoder-decoder.

    Attributes:
        source_vocabulary_size: The number of source tokens.
        target_vocabulary_size: The number of target tokens.
        dim: The embedding size.
        hidden: The decoder's state size. Each direction of the encoder has half of it.
        cell: elman, gru or lstm.
        layers: The number of layers in the encoder, and in the decoder.
        attention: Whether the decoder attends to the source, as opposed to reading only its summary.
        turns: If positive, the source is up to this many dialogue turns in the target's vocabulary, each ending with
            `EOS_ID`, and the encoder is hierarchical.
        dropout: The dropout rate.
        copy: Whether the decoder can copy source tokens; see `copying`. Both sides then share one vocabulary, which
            each source may extend with up to as many ids as it has positions.
    """

    source_vocabulary_size: int
    target_vocabulary_size: int
    dim: int = 128
    hidden: int = 256
    cell: str = "lstm"
    layers: int = 1
    attention: bool = True
    turns: int = 0
    dropout: float = 0.0
    copy: bool = False

    def __post_init__(self) -> None:
        for name in ("source_vocabulary_size", "target_vocabulary_size", "dim", "hidden"):
            check_integer(name, getattr(self, name))
        check_hidden_size(self.hidden)
        check_integer("layers", self.layers, maximum=MAX_LAYERS)
        check_cell(self.cell)
        check_number("dropout", self.dropout, allow_zero=True, maximum=MAX_DROPOUT)
        if self.copy and not (self.attention and self.source_vocabulary_size == self.target_vocabulary_size):
            raise InputError("`copy` needs `attention`, and one vocabulary for sources and targets")

    @property
    def encoder(self) -> rnn.Config:
        """The bidirectional network over the source's tokens."""
        return rnn.Config(self.dim, self.hidden // 2, self.cell, self.layers, bidirectional=True, dropout=self.dropout)

    @property
    def lower_decoder(self) -> rnn.Config:
        """The decoder's first layer, whose output is the attention query."""
        return rnn.Config(self.dim, self.hidden, self.cell, dropout=self.dropout)

    @property
    def upper_decoder(self) -> rnn.Config:
        """The decoder's other layers, which read the first layer's output and the attention context."""
        return replace(self.lower_decoder, features=2 * self.hidden, layers=self.layers - 1)

    @property
    def turn_encoder(self) -> rnn.Config:
        """The network over a vector for each turn."""
        return replace(self.lower_decoder, features=self.hidden)


class Params(NamedTuple):
    """The parameters. Those that the config does not use are None. `vectors` is also the output layer's table."""

    source_vectors: Float[Array, "source_vocabulary dim"] | None
    encoder: rnn.Params
    turn_encoder: rnn.Params | None
    bridge: Dense
    vectors: Float[Array, "target_vocabulary dim"]
    lower: rnn.Params
    query: Dense | None
    upper: rnn.Params | None
    combine: Dense
    bias: Float[Array, " target_vocabulary"]
    copy: copying.Params | None = None


class Inputs(NamedTuple):
    """The inputs of teacher forcing: the source, and the token before each target position; see `shift_right`."""

    source: Int[Array, "... source"]
    previous: Int[Array, "... time"]


class Memory(NamedTuple):
    """An encoded source: its ids, a state for each position, and one vector for all of it."""

    ids: Int[Array, "... source"]
    states: Float[Array, "... source hidden"]
    mask: Bool[Array, "... source"]
    summary: Float[Array, "... hidden"]


class DecoderState(NamedTuple):
    """The decoder's recurrent states, and the copy mechanism's edit distances."""

    lower: rnn.States
    upper: rnn.States
    distances: Int[Array, "... source"] | None


class DecoderOutput(NamedTuple):
    """The input of the output layer, the attention weights, and the state after the last step."""

    features: Float[Array, "... time dim"]
    attention: Float[Array, "... time source"] | None
    state: DecoderState


class DecodingStart(NamedTuple):
    """The leading arguments of `decoding.beam_search` and `decoding.sample`."""

    step: decoding.Step[DecoderState]
    log_probabilities: Float[Array, " output"]
    state: DecoderState


def _init_table(key: Array, vocabulary_size: int, dim: int) -> Array:
    """Return uniform embeddings whose rows have a norm of about 1."""
    return init_glorot(key, vocabulary_size, dim) * ((vocabulary_size + dim) / (2 * dim)) ** 0.5


def init(key: Array, config: Config) -> Params:
    """Initialize the parameters."""
    keys = jax.random.split(key, 9)
    hidden = config.hidden
    return Params(
        source_vectors=None if config.turns else _init_table(keys[0], config.source_vocabulary_size, config.dim),
        encoder=rnn.init(keys[1], config.encoder),
        turn_encoder=rnn.init(keys[2], config.turn_encoder) if config.turns else None,
        bridge=init_dense(keys[3], hidden, hidden),
        vectors=_init_table(keys[4], config.target_vocabulary_size, config.dim),
        lower=rnn.init(keys[5], config.lower_decoder),
        query=init_dense(keys[6], hidden, hidden, bias=False) if config.attention else None,
        upper=rnn.init(keys[7], config.upper_decoder) if config.layers > 1 else None,
        combine=init_dense(keys[8], 2 * hidden, config.dim),
        bias=jnp.zeros(config.target_vocabulary_size),
        copy=copying.init(config.dim) if config.copy else None,
    )


def embed_tokens(table: Array, ids: Array) -> Array:
    """Look up `ids`, of which the extended ones are unknown, and scale the unit rows to the cells' input range."""
    vocabulary_size, dim = table.shape
    return jnp.asarray(table)[jnp.where(ids < vocabulary_size, ids, UNKNOWN_ID)] * (dim**0.5 / 2)


def shift_right(targets: Int[ArrayLike, "... time"]) -> Int[Array, "... time"]:
    """Return the decoder's inputs for teacher forcing: `EOS_ID`, then each target token but the last."""
    return jnp.roll(targets, 1, axis=-1).at[..., 0].set(EOS_ID)


def compute_turn_ages(ids: Int[Array, "... time"], mask: Bool[Array, "... time"]) -> Int[Array, "... time"]:
    """Return 0 for the tokens of the last turn, 1 for those of the turn before it, and so on, and −1 for padding."""
    is_turn_end = (ids == EOS_ID) & mask
    later_end_count = is_turn_end.sum(axis=-1, keepdims=True) - jnp.cumsum(is_turn_end, axis=-1)
    return jnp.where(mask, jnp.where(is_turn_end, later_end_count, later_end_count - 1), -1)


def encode(
    params: Params,
    source: Int[Array, "... source"],
    *,
    config: Config,
    mask: Bool[Array, "... source"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Memory:
    """Run the encoder over `source`, of shape `[..., source_length]`. The keywords are those of `apply`."""
    embedding_key, encoder_key = split_key(key, 2)
    mask = resolve_mask(source, mask)
    source = jnp.where(mask, source, PADDING_ID)
    table = params.vectors if params.source_vectors is None else params.source_vectors
    embedded = apply_dropout(embed_tokens(table, source), config.dropout, embedding_key)
    states, final_states = rnn.run(
        params.encoder, embedded, config=config.encoder, mask=mask, key=encoder_key, compute_dtype=compute_dtype
    )
    if params.turn_encoder is None:
        return Memory(source, states, mask, jnp.concatenate([state.s for state in final_states[-1]], axis=-1))

    turn_indices = config.turns - 1 - compute_turn_ages(source, mask)
    sums, counts = sum_segments(states, turn_indices, config.turns)
    summary = rnn.encode(
        params.turn_encoder,
        sums / jnp.maximum(counts, 1),
        config=config.turn_encoder,
        mask=counts[..., 0] > 0,
        compute_dtype=compute_dtype,
    )
    return Memory(source, states, mask, summary)


def build_decoder_state(projected_summary: Float[Array, "... hidden"], config: Config) -> DecoderState:
    """Return the initial state of every layer, given the output of `Params.bridge`."""
    layer_states = (State(jnp.tanh(projected_summary), projected_summary if config.cell == "lstm" else None),)
    return DecoderState((layer_states,), (layer_states,) * (config.layers - 1), None)


def _init_decoder_state(params: Params, memory: Memory, config: Config, compute_dtype: ComputeDtype) -> DecoderState:
    projected_summary = apply_dense(params.bridge, memory.summary, compute_dtype=compute_dtype)
    state = build_decoder_state(projected_summary, config)
    return state._replace(distances=copying.init_distances(memory.ids)) if config.copy else state


def _add_time_axis(memory: Memory) -> Memory:
    """Share the mask and the summary among all steps or beams."""
    return memory._replace(mask=memory.mask[..., None, :], summary=memory.summary[..., None, :])


def run_decoder(
    params: Params,
    memory: Memory,
    state: DecoderState,
    previous: Array,
    recur: _Recurrence,
    *,
    config: Config,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> DecoderOutput:
    """Run the decoder, whose recurrent layers `recur` applies.

    The last axis of `previous` is time or beams. `state.distances`, `memory.mask` and `memory.summary` have that axis
    before their last, and it may be 1 in the latter two.
    """
    keys = split_key(key, 5)
    embedded = apply_dropout(embed_tokens(params.vectors, previous), config.dropout, keys[0])
    outputs, lower_states = recur(params.lower, state.lower, embedded, config.lower_decoder, None)

    attention = None
    if params.query is None:
        context = jnp.broadcast_to(memory.summary, outputs.shape)
    else:
        queries = apply_dense(params.query, outputs, compute_dtype=compute_dtype)
        if params.copy is None or state.distances is None:
            context, attention = attend(queries, memory.states, mask=memory.mask)
        else:
            context, attention = copying.attend_aligned(
                params.copy, queries, memory.states, state.distances, memory.mask
            )

    upper_states = state.upper
    if params.upper is not None:
        upper_inputs = apply_dropout(jnp.concatenate([outputs, context], axis=-1), config.dropout, keys[1])
        residuals, upper_states = recur(params.upper, state.upper, upper_inputs, config.upper_decoder, keys[2])
        outputs = outputs + residuals

    combined = apply_dropout(jnp.concatenate([outputs, context], axis=-1), config.dropout, keys[3])
    features = apply_dense(params.combine, combined, compute_dtype=compute_dtype)
    features = apply_dropout(features, config.dropout / 2, keys[4])
    return DecoderOutput(features, attention, DecoderState(lower_states, upper_states, state.distances))


def make_sequence_recurrence(compute_dtype: ComputeDtype, starts: Array | None = None) -> _Recurrence:
    """Return the `recur` of `run_decoder` for whole sequences. The arguments are those of `rnn.run`."""

    def recur(
        cells: rnn.Params, states: rnn.States, inputs: Array, config: rnn.Config, key: Array | None
    ) -> tuple[Array, rnn.States]:
        return rnn.run(cells, inputs, config=config, states=states, starts=starts, key=key, compute_dtype=compute_dtype)

    return recur


def decode_teacher_forced(
    params: Params,
    memory: Memory,
    previous: Int[Array, "... time"],
    *,
    config: Config,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> DecoderOutput:
    """Run the decoder over the known tokens `previous`, of shape `[..., time]`; see `Inputs` and `apply`."""

    recur = make_sequence_recurrence(compute_dtype)
    state = _init_decoder_state(params, memory, config, compute_dtype)
    if config.copy:
        state = state._replace(distances=copying.compute_prefix_distances(memory.ids, previous))
    memory = _add_time_axis(memory)
    return run_decoder(params, memory, state, previous, recur, config=config, key=key, compute_dtype=compute_dtype)


def _compute_log_probabilities(params: Params, memory: Memory, output: DecoderOutput, logits: Array) -> Array:
    """Normalize the vocabulary's `logits`, and mix in the copy distribution if there is one."""
    log_probabilities = jax.nn.log_softmax(logits)
    if params.copy is None or output.attention is None:
        return log_probabilities
    extension = jnp.full_like(output.attention, EXCLUDED_LOGIT)
    log_probabilities = jnp.concatenate([log_probabilities, extension], axis=-1)
    copy_probabilities = copying.sum_attention_by_token(output.attention, memory.ids, log_probabilities.shape[-1])
    mixture = copying.mix_log_probabilities(params.copy, output.features, log_probabilities, copy_probabilities)
    is_possible = (log_probabilities > EXCLUDED_LOGIT / 2) | (copy_probabilities > 0)
    return jnp.where(is_possible, mixture, EXCLUDED_LOGIT)


def apply(
    params: Params,
    inputs: Inputs,
    *,
    config: Config,
    mask: Bool[Array, "... source"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... time output"]:
    """Compute the log-probabilities of the token at each target position, given the source and the earlier tokens.

    Args:
        params: From `init`.
        inputs: Ids of shape `[..., source_length]` and `[..., time]`.
        config: The architecture.
        mask: True at the source's valid positions.
        key: A PRNG key, which enables dropout.
        compute_dtype: The dtype of the operands of large products; see `matmul`.

    Returns:
        Shape `[..., time, target_vocabulary_size]`. With `copy`, the last axis has `source_length` more ids.
    """
    encoder_key, decoder_key = split_key(key, 2)
    memory = encode(params, inputs.source, config=config, mask=mask, key=encoder_key, compute_dtype=compute_dtype)
    output = decode_teacher_forced(
        params, memory, inputs.previous, config=config, key=decoder_key, compute_dtype=compute_dtype
    )
    logits = apply_dense(Dense(params.vectors.T, params.bias), output.features, compute_dtype=compute_dtype)
    return _compute_log_probabilities(params, memory, output, logits)


def compute_output_loss(
    params: Params,
    memory: Memory,
    output: DecoderOutput,
    targets: Int[Array, "... time"],
    *,
    key: Array | None = None,
    inclusion_probabilities: ArrayLike | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... time"]:
    """Compute `loss` from the decoder's output. `key` is for the sampled softmax."""
    vocabulary_size = len(params.vectors)
    losses = softmax_loss(
        output.features,
        params.vectors,
        params.bias,
        jnp.clip(targets, 0, vocabulary_size - 1),
        key=key,
        inclusion_probabilities=inclusion_probabilities,
        compute_dtype=compute_dtype,
    )
    if params.copy is not None and output.attention is not None:
        generated = jnp.where(targets < vocabulary_size, -losses, EXCLUDED_LOGIT)[..., None]
        is_target = memory.ids[..., None, :] == targets[..., None]
        copied = output.attention.sum(axis=-1, where=is_target, keepdims=True)
        losses = -copying.mix_log_probabilities(params.copy, output.features, generated, copied)[..., 0]
    return jnp.where(targets >= 0, losses, 0)


def compute_decoder_loss(
    params: Params,
    memory: Memory,
    previous: Int[Array, "... time"],
    targets: Int[Array, "... time"],
    *,
    config: Config,
    key: Array | None = None,
    inclusion_probabilities: ArrayLike | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... time"]:
    """Compute `loss` for a source that is already encoded."""
    dropout_key, sampling_key = split_key(key, 2)
    output = decode_teacher_forced(
        params, memory, previous, config=config, key=dropout_key, compute_dtype=compute_dtype
    )
    return compute_output_loss(
        params,
        memory,
        output,
        targets,
        key=sampling_key,
        inclusion_probabilities=inclusion_probabilities,
        compute_dtype=compute_dtype,
    )


def loss(
    params: Params,
    inputs: Inputs,
    targets: Int[Array, "... time"],
    *,
    config: Config,
    mask: Bool[Array, "... source"] | None = None,
    key: Array | None = None,
    inclusion_probabilities: ArrayLike | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... time"]:
    """Compute the negative log-likelihood of each target token, which is 0 for padding.

    Args:
        params: From `init`.
        inputs: Ids of shape `[..., source_length]` and `[..., time]`.
        targets: Ids of shape `[..., time]`.
        config: The architecture.
        mask: True at the source's valid positions.
        key: A PRNG key, which enables dropout and the sampled softmax.
        inclusion_probabilities: For the sampled softmax; see `softmax_loss`.
        compute_dtype: The dtype of the operands of large products; see `matmul`.

    Returns:
        Shape `[..., time]`.
    """
    encoder_key, decoder_key = split_key(key, 2)
    memory = encode(params, inputs.source, config=config, mask=mask, key=encoder_key, compute_dtype=compute_dtype)
    return compute_decoder_loss(
        params,
        memory,
        inputs.previous,
        targets,
        config=config,
        key=decoder_key,
        inclusion_probabilities=inclusion_probabilities,
        compute_dtype=compute_dtype,
    )


def compute_pair_loss(
    params: Params,
    batch: tuple[Array, Array],
    key: Array | None = None,
    *,
    config: Config,
    constants: ArrayLike | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "batch time"]:
    """Compute `loss` for `(sources, targets)`, as `training.fit` calls it. `constants` are inclusion probabilities."""
    sources, targets = batch
    inputs = Inputs(sources, shift_right(targets))
    return loss(
        params, inputs, targets, config=config, key=key, inclusion_probabilities=constants, compute_dtype=compute_dtype
    )


class Decoder:
    """Autoregressive decoding of one encoded source, which never outputs `UNKNOWN_ID`. Use `jax.vmap` for a batch."""

    def __init__(self, params: Params, config: Config) -> None:
        self._params = params
        self._config = config
        self._output_table = jax.lax.optimization_barrier(params.vectors.T)
        self._output_bias = jnp.asarray(params.bias).at[UNKNOWN_ID].set(EXCLUDED_LOGIT)

    def _predict_next(self, memory: Memory, state: DecoderState, tokens: Array) -> tuple[Array, DecoderState]:
        if not tokens.ndim:
            one_beam = jax.tree.map(partial(jnp.expand_dims, axis=0), (state, tokens))
            return jax.tree.map(partial(jnp.squeeze, axis=0), self._predict_next(memory, *one_beam))

        def recur(
            cells: rnn.Params, states: rnn.States, inputs: Array, config: rnn.Config, key: Array | None
        ) -> tuple[Array, rnn.States]:
            return rnn.advance(cells, states, inputs, config=config)

        output = run_decoder(self._params, _add_time_axis(memory), state, tokens, recur, config=self._config)
        # The barrier lets XLA make one product for all sources of a `vmap`, instead of a small one for each.
        logits = jax.lax.optimization_barrier(matmul(output.features, self._output_table)) + self._output_bias[None, :]
        return _compute_log_probabilities(self._params, memory, output, logits), output.state

    def start(self, memory: Memory) -> tuple[Float[Array, " output"], DecoderState]:
        """Return the first token's log-probabilities, and the state."""
        state = _init_decoder_state(self._params, memory, self._config, None)
        return self._predict_next(memory, state, jnp.int32(EOS_ID))

    def step(
        self, memory: Memory, state: DecoderState, tokens: Int[Array, "..."]
    ) -> tuple[Float[Array, "... output"], DecoderState]:
        """Read a token of one sequence or of each beam, and return the next token's log-probabilities and the state."""
        if state.distances is not None:
            state = state._replace(distances=copying.advance_distances(state.distances, memory.ids, tokens))
        return self._predict_next(memory, state, tokens)


def start_decoding(params: Params, memory: Memory, *, config: Config) -> DecodingStart:
    """Prepare autoregressive decoding, which never outputs `UNKNOWN_ID`.

    Args:
        params: From `init`.
        memory: One encoded source, without a batch axis. Use `jax.vmap` for a batch.
        config: The architecture.

    Returns:
        A step function for one sequence or for several beams, the first token's log-probabilities, and the state.
    """
    decoder = Decoder(params, config)
    return DecodingStart(partial(decoder.step, memory), *decoder.start(memory))
