"""Duet: a local network on where the query's words occur, plus a distributed one on the texts' convolutions.

Mitra et al., "Learning to Match Using Local and Distributed Representations of Text for Web Search", 2017.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxnets.matching.networks import layers
from jaxnets.matching.networks.interface import Tokens, make_list_loss, vectorize_scorer
from jaxnets.nn import conv
from jaxnets.nn.layers import Dense, apply_dense, apply_dropout, init_dense, split_key, sum_segments, zero_padding
from jaxnets.nn.mixed_precision import ComputeDtype

LEARNING_RATE = 0.005
_POSITION_BIN_COUNT = 8
_MIN_SOFT_MATCH_COSINE = 0.2  # unrelated words seldom exceed this


@dataclass(frozen=True)
class Config:
    """The hyperparameters.

    Attributes:
        hidden: The units of each layer.
        dropout: The dropout rate before both output layers.
        pretrained_dim: The size of the pretrained word vectors, which add soft matches to the local network, or 0.
    """

    hidden: int = 64
    dropout: float = 0.1
    pretrained_dim: int = 0


class Params(NamedTuple):
    """The two layers of the local network, and those of the distributed network."""

    local_hidden: Dense
    local_output: Dense
    trigram_embeddings: Array
    query_filters: conv.Filters
    document_filters: conv.Filters
    query_semantic: Dense
    distributed_output: Dense


def init(key: Array, config: Config) -> Params:
    """Initialize the parameters."""
    keys = iter(jax.random.split(key, len(Params._fields)))
    match_kind_count = 2 if config.pretrained_dim else 1
    return Params(
        local_hidden=init_dense(next(keys), match_kind_count * _POSITION_BIN_COUNT, config.hidden),
        local_output=init_dense(next(keys), config.hidden, 1),
        trigram_embeddings=layers.init_trigram_embeddings(next(keys)),
        query_filters=conv.init(next(keys), (layers.WINDOW_SIZE,), layers.TRIGRAM_DIM, config.hidden),
        document_filters=conv.init(next(keys), (layers.WINDOW_SIZE,), layers.TRIGRAM_DIM, config.hidden),
        query_semantic=init_dense(next(keys), config.hidden, config.hidden),
        distributed_output=init_dense(next(keys), config.hidden, 1),
    )


def _count_by_position(matches: Array) -> Array:
    """Sum `[document_length, query_length]` into `[query_length, bin_count]`. The bins double in length."""
    # Adding a half keeps the logarithm's rounding error from moving a power of two into the previous bin.
    bins = jnp.log2(jnp.arange(1, len(matches) + 1) + 0.5).astype(jnp.int32)
    counts, _ = sum_segments(matches, jnp.minimum(bins, _POSITION_BIN_COUNT - 1), _POSITION_BIN_COUNT)
    return counts.T


def _compute_local_features(params: Params, query: Tokens, document: Tokens, config: Config) -> Array:
    """Apply a tanh layer to each query word's IDF-weighted match counts, and sum over the query."""
    is_exact_match = layers.find_exact_matches(document, query)
    matches = [jnp.where(is_exact_match, 1.0, 0.0)]
    if config.pretrained_dim:
        similarities = jax.nn.relu(layers.compute_cosines(None, document, query) - _MIN_SOFT_MATCH_COSINE)
        matches.append(jnp.where(is_exact_match, 0, similarities))
    counts = jnp.concatenate([_count_by_position(values) for values in matches], axis=-1)
    hidden = jnp.tanh(apply_dense(params.local_hidden, counts * query.idf[:, None]))
    return zero_padding(hidden, query.mask).sum(axis=0)


def _compute_distributed_features(
    params: Params, query: Tokens, document: Tokens, compute_dtype: ComputeDtype
) -> Array:
    """Return the elementwise product of the two texts' pooled convolutions."""

    def encode_text(filters: conv.Filters, tokens: Tokens) -> Array:
        words = layers.embed_trigrams(params.trigram_embeddings, tokens)
        return layers.convolve_and_pool(filters, words, tokens.mask, compute_dtype)

    query_features = encode_text(params.query_filters, query)
    query_features = jnp.tanh(apply_dense(params.query_semantic, query_features, compute_dtype=compute_dtype))
    return query_features * encode_text(params.document_filters, document)


def score_pair(
    params: Params, query: Tokens, document: Tokens, *, config: Config, key: Array | None, compute_dtype: ComputeDtype
) -> Array:
    """Add the scores of the local and the distributed network."""
    local_key, distributed_key = split_key(key, 2)
    local = _compute_local_features(params, query, document, config)
    distributed = _compute_distributed_features(params, query, document, compute_dtype)
    local_score = apply_dense(params.local_output, apply_dropout(local, config.dropout, local_key))
    distributed_score = apply_dense(
        params.distributed_output, apply_dropout(distributed, config.dropout, distributed_key)
    )
    return (local_score + distributed_score)[0]


apply = vectorize_scorer(score_pair)
loss = make_list_loss(apply)
