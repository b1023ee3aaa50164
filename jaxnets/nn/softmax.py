"""The softmax output layer over a large vocabulary, whose loss training estimates from a sample of it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
lazy from jaxtyping import Float, Int

from jaxnets.nn.layers import Dense, apply_dense
from jaxnets.nn.losses import label_cross_entropy, sampled_cross_entropy
from jaxnets.nn.mixed_precision import ComputeDtype

CANDIDATE_COUNT = 1536
"""The number of tokens that a sampled softmax scores in each step."""

_PSEUDOCOUNT = 0.5  # gives unseen tokens a finite bias
_COUNT_EXPONENT = 0.75  # word2vec's smoothing of the unigram distribution


class UnigramPrior(NamedTuple):
    """What an output layer takes from the token counts.

    Attributes:
        bias: Log-probabilities. As the initial output bias, they make the network start as a unigram model.
        inclusion_probabilities: The result of `compute_inclusion_probabilities`.
    """

    bias: np.ndarray
    inclusion_probabilities: np.ndarray | None


def compute_unigram_prior(ids: np.ndarray, vocabulary_size: int) -> UnigramPrior:
    """Compute the `UnigramPrior` of a corpus from its token `ids`."""
    counts = np.bincount(ids, minlength=vocabulary_size) + _PSEUDOCOUNT
    bias = np.log(counts / counts.sum()).astype(np.float32)
    return UnigramPrior(bias, compute_inclusion_probabilities(counts))


def compute_inclusion_probabilities(counts: np.ndarray) -> np.ndarray | None:
    """Compute the probability with which each token is a candidate of the sampled softmax.

    Args:
        counts: The count of each token, of shape `[vocabulary_size]`.

    Returns:
        min(scale · count^0.75, 1), with the scale at which the sum is `CANDIDATE_COUNT`. None if the vocabulary is too
        small for sampling to be faster than the full softmax.
    """
    if len(counts) < 2 * CANDIDATE_COUNT:
        return None
    weights = counts**_COUNT_EXPONENT
    ascending_weights = np.sort(weights)
    top_weights = ascending_weights[::-1][:CANDIDATE_COUNT]
    tail_sums = np.cumsum(ascending_weights)[::-1][:CANDIDATE_COUNT]
    # scales[i] is the scale if the i most frequent tokens are always candidates.
    scales = (CANDIDATE_COUNT - np.arange(CANDIDATE_COUNT)) / tail_sums
    saturated_count = np.argmax(scales * top_weights <= 1)
    return np.minimum(scales[saturated_count] * weights, 1).astype(np.float32)


def softmax_loss(
    features: Float[Array, "... dim"],
    table: Float[Array, "vocabulary dim"],
    bias: Float[Array, " vocabulary"],
    labels: Int[Array, "..."],
    *,
    key: Array | None = None,
    inclusion_probabilities: ArrayLike | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "..."]:
    """Compute −log softmax(features·tableᵀ + bias)[label], or its sampled estimate.

    Args:
        features: Inputs of the output layer, of shape `[..., dim]`.
        table: Output embeddings, of shape `[vocabulary_size, dim]`.
        bias: Output biases, of shape `[vocabulary_size]`.
        labels: Token ids, of shape `[...]`.
        key: A PRNG key for sampling the candidates. With None, the loss is exact.
        inclusion_probabilities: From `compute_inclusion_probabilities`. With None, the loss is exact.
        compute_dtype: The dtype of the product's operands; see `matmul`.

    Returns:
        The loss of each label, of shape `[...]`.
    """
    if key is None or inclusion_probabilities is None:
        logits = apply_dense(Dense(table.T, bias), features, compute_dtype=compute_dtype)
        return label_cross_entropy(logits, labels)
    # Systematic sampling selects each token with exactly its inclusion probability, and none twice.
    probabilities = jnp.asarray(inclusion_probabilities)
    points = jax.random.uniform(key) + jnp.arange(CANDIDATE_COUNT)
    candidates = jnp.searchsorted(jnp.cumsum(probabilities), points, side="right")
    candidates = jnp.minimum(candidates, len(probabilities) - 1)
    losses = sampled_cross_entropy(
        features.reshape(labels.size, -1),
        table,
        bias,
        labels.ravel(),
        candidates,
        probabilities[candidates],
        compute_dtype=compute_dtype,
    )
    return losses.reshape(labels.shape)
