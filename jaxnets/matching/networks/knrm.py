"""K-NRM: a linear function of soft match counts, which Gaussian kernels pool from the words' cosines.

Xiong et al., "End-to-End Neural Ad-hoc Ranking with Kernel Pooling", 2017.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxnets.matching.networks import layers
from jaxnets.matching.networks.interface import Tokens, make_list_loss, vectorize_scorer
from jaxnets.nn.layers import Dense, apply_dense, init_dense
from jaxnets.nn.mixed_precision import ComputeDtype

LEARNING_RATE = 0.03
# The last kernel counts exact matches. It is narrower than bfloat16's resolution, so the cosines must be float32.
_KERNEL_MEANS = (-0.9, -0.7, -0.5, -0.3, -0.1, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_KERNEL_WIDTHS = (0.1,) * 10 + (0.001,)
_MAX_SQUARED_DISTANCE = 100  # keeps the exponential from underflowing to subnormal numbers, which are slow


@dataclass(frozen=True)
class Config:
    """The size of the word vectors, and the number of them that are tuned."""

    dim: int = 64
    tuned_count: int = 0


class Params(NamedTuple):
    """The weight of each kernel, and the offsets of tuned word vectors."""

    output: Dense
    vector_offsets: layers.VectorOffsets


def init(key: Array, config: Config) -> Params:
    """Initialize the parameters."""
    return Params(init_dense(key, len(_KERNEL_MEANS), 1), layers.init_vector_offsets(config.tuned_count, config.dim))


def score_pair(
    params: Params, query: Tokens, document: Tokens, *, config: Config, key: Array | None, compute_dtype: ComputeDtype
) -> Array:
    """Compute b + 0.3·Σ_k w_k Σ_i log(1 + Σ_j exp(−(cos_ij − μ_k)² / 2σ_k²))."""
    cosines = layers.compute_cosines(params.vector_offsets, query, document)
    means = jnp.array(_KERNEL_MEANS)[:, None, None]
    widths = jnp.array(_KERNEL_WIDTHS)[:, None, None]
    squared_distances = jnp.minimum(((cosines[None, :, :] - means) / widths) ** 2, _MAX_SQUARED_DISTANCE)
    mask = query.mask[None, :, None] & document.mask[None, None, :]
    soft_counts = jnp.where(mask, jnp.exp(-squared_distances / 2), 0).sum(axis=-1)
    features = layers.QUERY_SUM_SCALE * jnp.log1p(soft_counts).sum(axis=-1)
    return apply_dense(params.output, features)[0]


apply = vectorize_scorer(score_pair)
loss = make_list_loss(apply)
