"""MatchPyramid: a convolution, dynamic pooling and an MLP over the matrix of the words' cosines.

Pang et al., "Text Matching as Image Recognition", 2016.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxnets.matching.networks import layers
from jaxnets.matching.networks.interface import Tokens, make_list_loss, vectorize_scorer
from jaxnets.nn import conv
from jaxnets.nn.layers import Dense, apply_dense, apply_dropout, init_dense, zero_padding
from jaxnets.nn.mixed_precision import ComputeDtype

LEARNING_RATE = 0.005
_WINDOW = (3, 3)
_CHANNEL_COUNT = 2  # the cosines, and the cosines weighted by the query word's IDF
_IDF_SCALE = 2  # gives both channels a similar magnitude, since a typical IDF is 0.5
_FILTER_COUNT = 8
_SEGMENT_COUNT = 4


@dataclass(frozen=True)
class Config:
    """The MLP's units and dropout rate, the size of the word vectors, and the number of them that are tuned."""

    hidden: int = 64
    dropout: float = 0.1
    dim: int = 64
    tuned_count: int = 0


class Params(NamedTuple):
    """The convolution, the MLP, and the offsets of tuned word vectors."""

    filters: conv.Filters
    hidden: Dense
    output: Dense
    vector_offsets: layers.VectorOffsets


def init(key: Array, config: Config) -> Params:
    """Initialize the parameters."""
    filter_key, hidden_key, output_key = jax.random.split(key, 3)
    return Params(
        filters=conv.init(filter_key, _WINDOW, _CHANNEL_COUNT, _FILTER_COUNT),
        hidden=init_dense(hidden_key, _SEGMENT_COUNT * _FILTER_COUNT, config.hidden),
        output=init_dense(output_key, config.hidden, 1),
        vector_offsets=layers.init_vector_offsets(config.tuned_count, config.dim),
    )


def pool_segments(x: Array, length: Array, segment_count: int) -> Array:
    """Take the maximum over each of `segment_count` equal segments of `x[:length]` (dynamic pooling).

    Args:
        x: Values, of shape `[padded_length, ...]`.
        length: The number of valid positions, at least 1.
        segment_count: The number of segments. A position on a boundary belongs to both.

    Returns:
        The maxima, of shape `[segment_count, ...]`.
    """
    segments = jnp.arange(segment_count)[:, None]
    first_positions = segments * length // segment_count
    last_positions = ((segments + 1) * length - 1) // segment_count
    max_segment_length = math.ceil(len(x) / segment_count) + 1
    positions = jnp.minimum(first_positions + jnp.arange(max_segment_length)[None, :], last_positions)
    return x[positions].max(axis=1)


def score_pair(
    params: Params, query: Tokens, document: Tokens, *, config: Config, key: Array | None, compute_dtype: ComputeDtype
) -> Array:
    """Convolve the cosines, max-pool four segments of the document, sum over the query's words, and apply an MLP."""
    cosines = layers.compute_cosines(params.vector_offsets, document, query)
    channel_weights = jnp.stack([jnp.ones_like(query.idf), _IDF_SCALE * query.idf], axis=-1)
    feature_maps = conv.convolve(params.filters, cosines[:, :, None] * channel_weights[None, :, :])

    document_length = jnp.maximum(document.mask.sum(), 1)
    pooled = jax.nn.relu(pool_segments(feature_maps, document_length, _SEGMENT_COUNT))
    features = layers.QUERY_SUM_SCALE * zero_padding(pooled, query.mask[None, :]).sum(axis=1).ravel()

    hidden = jax.nn.relu(apply_dense(params.hidden, features))
    return apply_dense(params.output, apply_dropout(hidden, config.dropout, key))[0]


apply = vectorize_scorer(score_pair)
loss = make_list_loss(apply)
