"""DRMM: an MLP on each query word's histogram of cosines, with a gate on the word's IDF.

Guo et al., "A Deep Relevance Matching Model for Ad-hoc Retrieval", 2016.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxnets.matching.networks.interface import Tokens, make_list_loss, vectorize_scorer
from jaxnets.matching.networks.layers import SCORE_SCALE, compute_cosines, find_exact_matches
from jaxnets.nn.layers import Dense, apply_dense, init_dense
from jaxnets.nn.mixed_precision import ComputeDtype

LEARNING_RATE = 0.02
_COSINE_BIN_COUNT = 15
_EXACT_MATCH_BIN = _COSINE_BIN_COUNT
_BIN_COUNT = _COSINE_BIN_COUNT + 1


@dataclass(frozen=True)
class Config:
    """The hidden units, and the size of the word vectors. A histogram has no gradient, so they can't be tuned."""

    hidden: int = 64
    dim: int = 64


class Params(NamedTuple):
    """The MLP, and the factor of the IDF in the gate. The gate has no bias, which its softmax would cancel."""

    hidden: Dense
    output: Dense
    gate: Dense


def init(key: Array, config: Config) -> Params:
    """Initialize the parameters."""
    hidden_key, output_key = jax.random.split(key)
    return Params(
        hidden=init_dense(hidden_key, _BIN_COUNT, config.hidden),
        output=init_dense(output_key, config.hidden, 1),
        gate=Dense(jnp.ones((1, 1))),
    )


def _compute_histograms(query: Tokens, document: Tokens) -> Array:
    """Count the document's words in each bin, of shape `[query_length, bin_count]`."""
    unit_cosines = (compute_cosines(None, query, document) + 1) / 2
    bins = jnp.clip(unit_cosines * _COSINE_BIN_COUNT, 0, _COSINE_BIN_COUNT - 1).astype(jnp.int32)
    bins = jnp.where(find_exact_matches(query, document), _EXACT_MATCH_BIN, bins)
    is_in_bin = bins[None, :, :] == jnp.arange(_BIN_COUNT)[:, None, None]
    return jnp.sum(is_in_bin & document.mask[None, None, :], axis=-1, dtype=jnp.float32).T


def score_pair(
    params: Params, query: Tokens, document: Tokens, *, config: Config, key: Array | None, compute_dtype: ComputeDtype
) -> Array:
    """Compute 5·Σ_i softmax(w·idf)_i · MLP(log(1 + histogram_i)) over the query's words."""
    hidden = jnp.tanh(apply_dense(params.hidden, jnp.log1p(_compute_histograms(query, document))))
    word_scores = apply_dense(params.output, hidden)[:, 0]
    gates = jax.nn.softmax(apply_dense(params.gate, query.idf[:, None])[:, 0], where=query.mask)
    return SCORE_SCALE * jnp.sum(gates * word_scores)


apply = vectorize_scorer(score_pair)
loss = make_list_loss(apply)
