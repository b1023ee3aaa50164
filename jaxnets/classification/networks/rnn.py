"""A bidirectional recurrent network on words, with max-over-time pooling."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.classification.networks.inputs import Inputs, embed_words, get_field, init_word_embeddings
from jaxnets.classification.networks.losses import make_loss
from jaxnets.errors import InputError
from jaxnets.nn import rnn
from jaxnets.nn.layers import Dense, apply_dense, apply_dropout, init_dense, masked_max, resolve_mask, split_key
from jaxnets.nn.mixed_precision import ComputeDtype


@dataclass(frozen=True)
class Config:
    """The architecture.

    Attributes:
        output_size: The number of classes or labels, or 1 for regression.
        vocabulary_size: The number of words.
        hidden: The state size of each layer. All must be equal.
        cell: elman, gru or lstm.
        dim: The size of a word's embedding.
        dropout: The dropout rate of the embeddings, between layers, and of the pooled features.
        freeze: Whether the embeddings are `Inputs.vectors`, and not parameters.
    """

    output_size: int
    vocabulary_size: int
    hidden: tuple[int, ...] = (64,)
    cell: str = "gru"
    dim: int = 64
    dropout: float = 0.4
    freeze: bool = False

    def __post_init__(self) -> None:
        if len(set(self.hidden)) != 1:
            raise InputError(f"`model='rnn'` needs one or more layers of the same size, but `hidden` is {self.hidden}")

    @property
    def recurrent(self) -> rnn.Config:
        """The recurrent layers."""
        layer_count = len(self.hidden)
        return rnn.Config(self.dim, self.hidden[0], self.cell, layer_count, bidirectional=True, dropout=self.dropout)


class Params(NamedTuple):
    """The word embeddings, which are `None` if frozen, the recurrent layers, and the output layer."""

    vectors: Float[Array, "words dim"] | None
    recurrent: rnn.Params
    head: Dense


def init(key: Array, config: Config) -> Params:
    """Initialize small normal embeddings, the cells and a Glorot output layer."""
    word_key, recurrent_key, head_key = jax.random.split(key, 3)
    return Params(
        init_word_embeddings(word_key, config.vocabulary_size, config.dim, config.freeze),
        rnn.init(recurrent_key, config.recurrent),
        init_dense(head_key, config.recurrent.output_size, config.output_size),
    )


def apply(
    params: Params,
    inputs: Inputs,
    *,
    config: Config,
    mask: Bool[Array, "... time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... outputs"]:
    """Compute max_t [forward state at t; backward state at t]·W + b.

    Args:
        params: From `init`.
        inputs: `tokens`, of shape `[..., time]`.
        config: The architecture.
        mask: True at valid words. Negative ids are padding in any case.
        key: A PRNG key, which enables dropout.
        compute_dtype: The dtype of the operands of large products.

    Returns:
        The outputs, of shape `[..., output_size]`.
    """
    word_key, recurrent_key, feature_key = split_key(key, 3)
    mask = resolve_mask(get_field(inputs, "tokens"), mask)
    words = apply_dropout(embed_words(params.vectors, inputs, mask), config.dropout, word_key)
    states = rnn.apply(
        params.recurrent, words, config=config.recurrent, mask=mask, key=recurrent_key, compute_dtype=compute_dtype
    )
    features = apply_dropout(masked_max(states, mask), config.dropout, feature_key)
    return apply_dense(params.head, features, compute_dtype=compute_dtype)


loss = make_loss(apply)
