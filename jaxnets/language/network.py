"""A recurrent language model: embeddings, recurrent layers, and o_t = softmax(V·s_t + b).

References:
    Mikolov et al., "Recurrent Neural Network Based Language Model", 2010.
    Press and Wolf, "Using the Output Embedding to Improve Language Models", 2017.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float, Int

from jaxnets.errors import check_integer
from jaxnets.nn import rnn
from jaxnets.nn.layers import Dense, apply_dense, apply_dropout, embed, init_glorot, resolve_mask, split_key
from jaxnets.nn.mixed_precision import ComputeDtype, matmul
from jaxnets.nn.softmax import softmax_loss

EMBEDDING_SCALE = 0.1
"""The standard deviation of the initial embeddings."""
_STATE_RESET_PROBABILITY = 0.03  # per window, so that the network also learns to start from a zero state, as prompts do


@dataclass(frozen=True)
class Config:
    """The architecture. `tied` shares one embedding table between the input and the output."""

    vocabulary_size: int
    dim: int
    hidden: int
    cell: str = "lstm"
    layers: int = 2
    activation: str = "tanh"
    tied: bool = True
    dropout: float = 0.0

    def __post_init__(self) -> None:
        check_integer("vocabulary_size", self.vocabulary_size)
        check_integer("dim", self.dim)
        self.build_rnn_config()  # validates the other fields

    def build_rnn_config(self) -> rnn.Config:
        """Return the config of the recurrent layers."""
        return rnn.Config(
            self.dim, self.hidden, self.cell, self.layers, activation=self.activation, dropout=self.dropout
        )


class Params(NamedTuple):
    """The parameters. A tied model has no `output`, and a `projection` if `hidden` differs from `dim`."""

    vectors: Float[Array, "vocabulary dim"]
    recurrent: rnn.Params
    projection: Float[Array, "hidden dim"] | None
    output: Float[Array, "vocabulary hidden"] | None
    bias: Float[Array, " vocabulary"]

    @property
    def output_table(self) -> Array:
        return self.vectors if self.output is None else self.output


def init(key: Array, config: Config) -> Params:
    """Initialize the parameters."""
    embedding_key, recurrent_key, output_key = jax.random.split(key, 3)
    needs_projection = config.tied and config.hidden != config.dim
    return Params(
        vectors=EMBEDDING_SCALE * jax.random.normal(embedding_key, (config.vocabulary_size, config.dim)),
        recurrent=rnn.init(recurrent_key, config.build_rnn_config()),
        projection=init_glorot(output_key, config.hidden, config.dim) if needs_projection else None,
        output=None if config.tied else init_glorot(output_key, config.vocabulary_size, config.hidden),
        bias=jnp.zeros(config.vocabulary_size),
    )


def init_states(params: Params, config: Config, batch_shape: tuple[int, ...] = ()) -> rnn.States:
    """Return the zero states that a sequence starts from."""
    return rnn.init_states(params.recurrent, config.build_rnn_config(), batch_shape)


def _project_outputs(params: Params, outputs: Array, compute_dtype: ComputeDtype = None) -> Array:
    if params.projection is None:
        return outputs
    return matmul(outputs, params.projection, compute_dtype=compute_dtype)


def _compute_logits(params: Params, features: Array, compute_dtype: ComputeDtype = None) -> Array:
    return apply_dense(Dense(params.output_table.T, params.bias), features, compute_dtype=compute_dtype)


def _compute_features(
    params: Params,
    ids: Array,
    config: Config,
    *,
    states: rnn.States | None = None,
    mask: Array | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> tuple[Array, rnn.States]:
    """Return the input of the output layer after each token, and the final states."""
    embedding_key, recurrent_key, output_key = split_key(key, 3)
    embeddings = apply_dropout(embed(params.vectors, ids, mask), config.dropout, embedding_key)
    outputs, states = rnn.run(
        params.recurrent,
        embeddings,
        config=config.build_rnn_config(),
        states=states,
        mask=mask,
        key=recurrent_key,
        compute_dtype=compute_dtype,
    )
    outputs = apply_dropout(outputs, config.dropout, output_key)
    return _project_outputs(params, outputs, compute_dtype), states


def apply(
    params: Params,
    inputs: Int[Array, "... time"],
    *,
    config: Config,
    mask: Bool[Array, "... time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... time vocabulary"]:
    """Compute the logits of the token that follows each input token.

    Args:
        params: From `init`.
        inputs: Token ids, of shape `[..., time]`. Negative ids are padding, which leaves the state unchanged.
        config: The architecture.
        mask: True at valid positions.
        key: A PRNG key, which enables dropout.
        compute_dtype: The dtype of the operands of large products.

    Returns:
        Logits, of shape `[..., time, vocabulary_size]`.
    """
    mask = resolve_mask(inputs, mask)
    features, _ = _compute_features(params, inputs, config, mask=mask, key=key, compute_dtype=compute_dtype)
    return _compute_logits(params, features, compute_dtype)


def loss(
    params: Params,
    inputs: Int[Array, "... time"],
    targets: Int[Array, "... time"],
    *,
    config: Config,
    mask: Bool[Array, "... time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... time"]:
    """Compute −log p(target | the inputs so far) at each position, and 0 for padding. The rest is as in `apply`."""
    mask = resolve_mask(inputs, mask)
    features, _ = _compute_features(params, inputs, config, mask=mask, key=key, compute_dtype=compute_dtype)
    has_target = resolve_mask(targets, mask)
    labels = jnp.where(has_target, targets, 0)
    losses = softmax_loss(features, params.output_table, params.bias, labels, compute_dtype=compute_dtype)
    return jnp.where(has_target, losses, 0)


def compute_window_loss(
    params: Params,
    batch: tuple[Int[Array, "batch time"], Int[Array, "batch time"]],
    key: Array | None,
    states: rnn.States,
    *,
    config: Config,
    constants: Float[Array, " vocabulary"] | None = None,
    compute_dtype: ComputeDtype = None,
) -> tuple[Float[Array, "batch time"], rnn.States]:
    """Compute the loss of one window of a `Stream`, for truncated backpropagation through time.

    Args:
        params: From `init`.
        batch: The input ids and the target ids, without padding.
        key: A PRNG key, which enables dropout, random resets of the state and the sampled softmax.
        states: The states after the previous window.
        config: The architecture.
        constants: The inclusion probabilities of the sampled softmax, or None for the full one.
        compute_dtype: The dtype of the operands of large products.

    Returns:
        The loss of each target, and the states for the next window.
    """
    inputs, targets = batch
    reset_key, dropout_key, softmax_key = split_key(key, 3)
    if reset_key is not None:
        is_reset = jax.random.uniform(reset_key, (len(inputs), 1)) < _STATE_RESET_PROBABILITY
        states = jax.tree.map(lambda state: jnp.where(is_reset, 0, state), states)
    features, states = _compute_features(
        params, inputs, config, states=states, key=dropout_key, compute_dtype=compute_dtype
    )
    losses = softmax_loss(
        features,
        params.output_table,
        params.bias,
        targets,
        key=softmax_key,
        inclusion_probabilities=constants,
        compute_dtype=compute_dtype,
    )
    return losses, states


def advance(params: Params, states: rnn.States, ids: Int[Array, "..."], *, config: Config) -> tuple[Array, rnn.States]:
    """Read one token of each sequence, and return the next token's logits and the next states."""
    outputs, states = rnn.advance(params.recurrent, states, params.vectors[ids], config=config.build_rnn_config())
    return _compute_logits(params, _project_outputs(params, outputs)), states
