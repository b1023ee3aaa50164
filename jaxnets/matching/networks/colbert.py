"""Late interaction: each query word's best cosine with a document word, between contextual word vectors.

Khattab and Zaharia, "ColBERT: Efficient and Effective Passage Search via Contextualized Late Interaction over
BERT", 2020.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxnets.matching.networks import Tokens, make_list_loss, vectorize_scorer
from jaxnets.nn import conv, masked_max, pairwise_cosine_similarity
from jaxnets.nn.mixed_precision import ComputeDtype

LEARNING_RATE = 0.002


@dataclass(frozen=True)
class Config:
    """The size of the word vectors, and the number of words that give one its context."""

    dim: int = 64
    window_size: int = 3


class Params(NamedTuple):
    """The convolution that adds context, and the logarithm of the score's scale."""

    filters: conv.Filters
    log_scale: Array


def init(key: Array, config: Config) -> Params:
    """Initialize the convolution to zero, so that training starts from matching without context."""
    kernel = jnp.zeros((config.window_size, config.dim, config.dim))
    return Params(conv.Filters(kernel, jnp.zeros(config.dim)), log_scale=jnp.ones(()))


def score_pair(
    params: Params, query: Tokens, document: Tokens, *, config: Config, key: Array | None, compute_dtype: ComputeDtype
) -> Array:
    """Compute scale·Σ_i idf_i · max_j cos(q_i, d_j), where a word's vector is v + conv(v)."""

    def encode_words(tokens: Tokens) -> Array:
        return tokens.vectors + conv.convolve(params.filters, tokens.vectors, compute_dtype=compute_dtype)

    cosines = pairwise_cosine_similarity(encode_words(document), encode_words(query))
    best_cosines = masked_max(cosines, document.mask)
    return jnp.exp(params.log_scale) * jnp.sum(query.idf * best_cosines)


apply = vectorize_scorer(score_pair)
loss = make_list_loss(apply)
