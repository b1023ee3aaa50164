"""CDSSM: the cosine of two texts' max-pooled convolutions over their words' letter trigrams.

Shen et al., "A Latent Semantic Model with Convolutional-Pooling Structure for Information Retrieval", 2014.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxnets.matching.networks import layers
from jaxnets.matching.networks.interface import Tokens, make_list_loss, vectorize_scorer
from jaxnets.nn import conv
from jaxnets.nn.layers import Dense, apply_dense, apply_dropout, init_dense
from jaxnets.nn.mixed_precision import ComputeDtype
from jaxnets.nn.similarity import cosine_similarity

LEARNING_RATE = 0.01


@dataclass(frozen=True)
class Config:
    """The number of filters and of semantic units, and the dropout rate after pooling."""

    hidden: int = 64
    dropout: float = 0.1


class Params(NamedTuple):
    """The layers, which queries and documents share."""

    trigram_embeddings: Array
    filters: conv.Filters
    semantic: Dense


def init(key: Array, config: Config) -> Params:
    """Initialize the parameters."""
    embedding_key, filter_key, semantic_key = jax.random.split(key, 3)
    return Params(
        trigram_embeddings=layers.init_trigram_embeddings(embedding_key),
        filters=conv.init(filter_key, (layers.WINDOW_SIZE,), layers.TRIGRAM_DIM, config.hidden),
        semantic=init_dense(semantic_key, config.hidden, config.hidden),
    )


def score_pair(
    params: Params, query: Tokens, document: Tokens, *, config: Config, key: Array | None, compute_dtype: ComputeDtype
) -> Array:
    """Compute 5·cos(f(query), f(document)), where f is a convolution, max pooling and a tanh layer."""

    def encode_text(tokens: Tokens) -> Array:
        words = layers.embed_trigrams(params.trigram_embeddings, tokens)
        pooled = layers.convolve_and_pool(params.filters, words, tokens.mask, compute_dtype)
        pooled = apply_dropout(pooled, config.dropout, key)
        return jnp.tanh(apply_dense(params.semantic, pooled, compute_dtype=compute_dtype))

    return layers.SCORE_SCALE * cosine_similarity(encode_text(query), encode_text(document))


apply = vectorize_scorer(score_pair)
loss = make_list_loss(apply)
