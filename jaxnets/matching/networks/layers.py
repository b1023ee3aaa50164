"""The layers that several matchers share."""

import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.matching.lexicon import TRIGRAM_BUCKET_COUNT
from jaxnets.matching.networks.interface import Tokens
from jaxnets.nn import conv
from jaxnets.nn.layers import embed, init_glorot, masked_max
from jaxnets.nn.mixed_precision import ComputeDtype, matmul
from jaxnets.nn.similarity import l2_normalize

TRIGRAM_DIM = 32
WINDOW_SIZE = 3
SCORE_SCALE = 5.0
"""Widens a score that is confined to about `[-1, 1]`, so that a softmax over a list can become confident."""
QUERY_SUM_SCALE = 0.3
"""Brings a sum over the words of a typical query to the order of 1."""

type VectorOffsets = Float[Array, "vocabulary dim"] | None
"""What training adds to the vector of each word in the training vocabulary, or None if vectors are frozen."""


def init_vector_offsets(tuned_count: int, dim: int) -> VectorOffsets:
    """Return zero offsets for `tuned_count` words, or None for none."""
    return jnp.zeros((tuned_count, dim)) if tuned_count else None


def compute_word_vectors(offsets: VectorOffsets, tokens: Tokens) -> Float[Array, "length dim"]:
    """Return each word's unit vector, including its trained offset."""
    if offsets is None:
        return tokens.vectors
    return l2_normalize(tokens.vectors + embed(offsets, tokens.vocabulary_ids))


def compute_cosines(offsets: VectorOffsets, rows: Tokens, columns: Tokens) -> Float[Array, "rows columns"]:
    """Compute the cosine of every pair of words of two texts, always in full float32. It is 0 for padding."""
    return matmul(compute_word_vectors(offsets, rows), compute_word_vectors(offsets, columns).T)


def find_exact_matches(rows: Tokens, columns: Tokens) -> Bool[Array, "rows columns"]:
    """Return a mask of the pairs of equal words of two texts."""
    return (rows.ids[:, None] == columns.ids[None, :]) & rows.mask[:, None]


def init_trigram_embeddings(key: Array) -> Float[Array, "buckets trigram_dim"]:
    """Initialize an embedding for each hash bucket of letter trigrams."""
    return init_glorot(key, TRIGRAM_BUCKET_COUNT, TRIGRAM_DIM)


def embed_trigrams(
    embeddings: Float[Array, "buckets trigram_dim"], tokens: Tokens
) -> Float[Array, "length trigram_dim"]:
    """Represent each word by the sum of its trigrams' embeddings."""
    return embed(embeddings, tokens.trigrams).sum(axis=-2)


def convolve_and_pool(
    filters: conv.Filters, words: Float[Array, "length dim"], mask: Bool[Array, " length"], compute_dtype: ComputeDtype
) -> Float[Array, " filters"]:
    """Compute max_t tanh(conv(words)_t) over the positions in `mask`."""
    return masked_max(jnp.tanh(conv.convolve(filters, words, mask=mask, compute_dtype=compute_dtype)), mask)
