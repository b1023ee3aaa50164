"""DSSM: the cosine of an MLP's outputs for two bags of letter trigrams.

Huang et al., "Learning Deep Structured Semantic Models for Web Search using Clickthrough Data", 2013.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxnets.matching.lexicon import TRIGRAM_BUCKET_COUNT
from jaxnets.matching.networks.interface import Tokens, make_list_loss, vectorize_scorer
from jaxnets.matching.networks.layers import SCORE_SCALE
from jaxnets.nn.layers import Dense, apply_dense, apply_dropout, init_dense
from jaxnets.nn.mixed_precision import ComputeDtype
from jaxnets.nn.similarity import cosine_similarity

LEARNING_RATE = 0.002


@dataclass(frozen=True)
class Config:
    """The units of both layers, and the dropout rate between them."""

    hidden: int = 64
    dropout: float = 0.1


class Params(NamedTuple):
    """The two layers, which queries and documents share."""

    hidden: Dense
    semantic: Dense


def init(key: Array, config: Config) -> Params:
    """Initialize the parameters."""
    hidden_key, semantic_key = jax.random.split(key)
    return Params(
        hidden=init_dense(hidden_key, TRIGRAM_BUCKET_COUNT, config.hidden),
        semantic=init_dense(semantic_key, config.hidden, config.hidden),
    )


def score_pair(
    params: Params, query: Tokens, document: Tokens, *, config: Config, key: Array | None, compute_dtype: ComputeDtype
) -> Array:
    """Compute 5·cos(f(query), f(document)), where f is two tanh layers over a text's trigram counts."""

    def encode_text(tokens: Tokens) -> Array:
        counts = jnp.zeros(TRIGRAM_BUCKET_COUNT).at[tokens.trigrams].add(1, mode="drop", wrap_negative_indices=False)
        hidden = jnp.tanh(apply_dense(params.hidden, counts, compute_dtype=compute_dtype))
        hidden = apply_dropout(hidden, config.dropout, key)
        return jnp.tanh(apply_dense(params.semantic, hidden, compute_dtype=compute_dtype))

    return SCORE_SCALE * cosine_similarity(encode_text(query), encode_text(document))


apply = vectorize_scorer(score_pair)
loss = make_list_loss(apply)
