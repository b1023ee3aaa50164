"""The retriever's dual encoder: a vector for a context, a vector for a reply, and their cosine.

Ids are consecutive turns, each ending with `EOS_ID`, and negative ids are padding. A turn is a bag of words. Unlike in
the paper, which uses n-grams, each tower adds its MLP's output to its bags, so that training starts from word overlap.

References:
    Henderson et al., "Efficient Natural Language Response Suggestion for Smart Reply", 2017.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float, Int

from jaxnets.errors import check_integer, check_number
from jaxnets.nn import mlp
from jaxnets.nn.choices import MAX_DROPOUT
from jaxnets.nn.layers import apply_dropout, resolve_mask, split_key, sum_segments
from jaxnets.nn.mixed_precision import ComputeDtype, matmul
from jaxnets.nn.similarity import in_batch_loss, l2_normalize
from jaxnets.seq2seq.network import compute_turn_ages

TEMPERATURE = 0.06
"""The temperature of the softmax over cosines."""

_TURN_DECAY = 0.6  # a turn's initial weight, relative to that of the next turn
_EMBEDDING_SCALE = 0.1


@dataclass(frozen=True)
class Config:
    """The architecture of a dual encoder.

    Attributes:
        vocabulary_size: The number of tokens.
        turns: How many of a context's last turns are read.
        dim: The size of word embeddings, and of the resulting vectors.
        hidden: The size of each tower's hidden layer.
        dropout: The dropout rate.
    """

    vocabulary_size: int
    turns: int = 4
    dim: int = 128
    hidden: int = 256
    dropout: float = 0.1

    def __post_init__(self) -> None:
        for name in ("vocabulary_size", "turns", "dim", "hidden"):
            check_integer(name, getattr(self, name))
        check_number("dropout", self.dropout, allow_zero=True, maximum=MAX_DROPOUT)


class Params(NamedTuple):
    """The shared word embeddings, a weight for each turn of the context (the last turn's first), and both towers."""

    vectors: Float[Array, "vocabulary dim"]
    turn_weights: Float[Array, " turns"]
    context: mlp.Params
    reply: mlp.Params


class PairVectors(NamedTuple):
    """The unit vectors of contexts and of their replies."""

    context: Float[Array, "... dim"]
    reply: Float[Array, "... dim"]


def _make_tower_config(config: Config, turn_count: int) -> mlp.Config:
    return mlp.Config((turn_count * config.dim, config.hidden, config.dim), dropout=config.dropout)


def init(key: Array, config: Config) -> Params:
    """Initialize the parameters."""
    embedding_key, context_key, reply_key = jax.random.split(key, 3)
    return Params(
        vectors=_EMBEDDING_SCALE * jax.random.normal(embedding_key, (config.vocabulary_size, config.dim)),
        turn_weights=_TURN_DECAY ** jnp.arange(config.turns, dtype=jnp.float32),
        context=mlp.init(context_key, _make_tower_config(config, config.turns)),
        reply=mlp.init(reply_key, _make_tower_config(config, 1)),
    )


def _pool_turns(params: Params, ids: Array, turn_count: int, mask: Array | None = None) -> Array:
    """Return a bag of words for each of the last `turn_count` turns, newest first: `[..., turn_count, dim]`."""
    ages = compute_turn_ages(ids, resolve_mask(ids, mask))
    sums, token_counts = sum_segments(jnp.asarray(params.vectors)[ids], ages, turn_count)
    return sums / jnp.sqrt(jnp.maximum(token_counts, 1))


def _apply_tower(
    tower: mlp.Params,
    turn_weights: Array,
    bags: Array,
    config: Config,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Array:
    bag_key, tower_key = split_key(key, 2)
    bags = apply_dropout(bags, config.dropout, bag_key)
    tower_config = _make_tower_config(config, len(turn_weights))
    concatenated_bags = bags.reshape(*bags.shape[:-2], -1)
    residual = mlp.apply(tower, concatenated_bags, config=tower_config, key=tower_key, compute_dtype=compute_dtype)
    return l2_normalize(matmul(turn_weights, bags) + residual)


def encode_context(params: Params, ids: Int[Array, "... time"], *, config: Config) -> Float[Array, "... dim"]:
    """Return a unit vector for each context in `ids`, of shape `[..., time]`."""
    return _apply_tower(params.context, params.turn_weights, _pool_turns(params, ids, config.turns), config)


def encode_reply(params: Params, ids: Int[Array, "... time"], *, config: Config) -> Float[Array, "... dim"]:
    """Return a unit vector for each reply in `ids`, of shape `[..., time]`."""
    return _apply_tower(params.reply, jnp.ones(1), _pool_turns(params, ids, 1), config)


def apply(
    params: Params,
    inputs: Int[Array, "... time"],
    *,
    config: Config,
    mask: Bool[Array, "... time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> PairVectors:
    """Encode contexts and their replies.

    Args:
        params: From `init`.
        inputs: The ids of turns, of which the last is the reply, of shape `[..., time]`.
        config: The architecture.
        mask: True at valid positions.
        key: A PRNG key, which enables dropout.
        compute_dtype: The dtype of the operands of large products; see `matmul`.

    Returns:
        Two arrays of unit vectors, of shape `[..., dim]`.
    """
    context_key, reply_key = split_key(key, 2)
    reply_bag, context_bags = jnp.split(_pool_turns(params, inputs, config.turns + 1, mask), [1], axis=-2)
    return PairVectors(
        context=_apply_tower(params.context, params.turn_weights, context_bags, config, context_key, compute_dtype),
        reply=_apply_tower(params.reply, jnp.ones(1), reply_bag, config, reply_key, compute_dtype),
    )


def loss(
    params: Params,
    inputs: Int[Array, "batch time"],
    targets: Int[Array, " batch"],
    *,
    config: Config,
    mask: Bool[Array, "batch time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, " batch"]:
    """Compute each row's `in_batch_loss`. `targets` has an id for each distinct reply; see `apply` for the rest."""
    vectors = apply(params, inputs, config=config, mask=mask, key=key, compute_dtype=compute_dtype)
    return in_batch_loss(vectors.context, vectors.reply, targets, TEMPERATURE, compute_dtype=compute_dtype)
