"""word2vec's losses (Mikolov et al. 2013), as pure functions of a block of consecutive tokens.

A block's embeddings are gathered once, and one matrix product scores all its pairs.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
lazy from jaxtyping import Bool, Float, Int

type AnyArray = Array | np.ndarray
"""An array on a device, or one that the host has yet to transfer."""


class Params(NamedTuple):
    """The embeddings of each word as an input, and as the word that is predicted."""

    inputs: Float[Array, "words dim"]
    outputs: Float[Array, "words dim"]

    def rows(self, words: Int[Array, " length"]) -> Params:
        """Gather the embeddings of `words`."""
        return Params(self.inputs[words], self.outputs[words])


class Block(NamedTuple):
    """Consecutive tokens.

    Attributes:
        words: Their word ids.
        documents: Two tokens are in each other's context only if these are equal. Padding is distinct and negative.
        window_sizes: For CBOW, each token's window: a draw from 1 to the maximum. By default, the whole block.
    """

    words: Int[AnyArray, " length"]
    documents: Int[AnyArray, " length"]
    window_sizes: Int[AnyArray, " length"] | None = None


class Noise(NamedTuple):
    """Negative samples that a block's predictions share. `Σₙ weightsₙ f(outputsₙ)` estimates `E f`."""

    outputs: Float[Array, "samples dim"]
    weights: Float[Array, " samples"]


class Loss(NamedTuple):
    """The sum of the losses of `prediction_count` predictions."""

    total: Float[Array, ""]
    prediction_count: Float[Array, ""]


class Targets(NamedTuple):
    """The weight of each score as a positive and as a negative example."""

    positive: Float[Array, "length candidates"]
    negative: Float[Array, "length candidates"]


def init(key: Array, words: int, dim: int) -> Params:
    """Return word2vec's initial embeddings for `words` words: inputs uniform in `±1 / dim`, and outputs of zero."""
    return Params(jax.random.uniform(key, (words, dim), minval=-1 / dim, maxval=1 / dim), jnp.zeros((words, dim)))


def _compute_distances(length: int, block_length: int) -> np.ndarray:
    """Return `|i − j|` within a block, and 0 across blocks. NumPy keeps what follows from it a constant."""
    positions = np.arange(length)
    block_indices = positions // block_length
    return np.abs(positions[:, None] - positions[None, :]) * (block_indices[:, None] == block_indices[None, :])


def _match_documents(block: Block) -> Bool[Array, "length length"]:
    return jnp.expand_dims(block.documents, 1) == jnp.expand_dims(block.documents, 0)


def compute_contexts(block: Block) -> Float[Array, "length length"]:
    """Return a matrix whose row i is the multi-hot vector of token i's context, over the block's tokens."""
    length = len(block.words)
    distances = _compute_distances(length, length)
    window_sizes = length if block.window_sizes is None else block.window_sizes[:, None]
    return (_match_documents(block) & (distances > 0) & (distances <= window_sizes)).astype(float)


def normalize_contexts(contexts: Float[Array, "... words"]) -> Float[Array, "... words"]:
    """Turn multi-hot rows into the weights of a mean."""
    return contexts / jnp.maximum(contexts.sum(axis=-1, keepdims=True), 1)


def compute_pair_weights(blocks: Block, *, window: int, block_length: int) -> Float[Array, "length length"]:
    """Weight each pair by the probability that word2vec's random window covers it, over that of a block doing so.

    Args:
        blocks: One block, or several that are concatenated. A pair from two blocks has the weight 0.
        window: The maximum window size.
        block_length: The number of tokens in each block.
    """
    distances = _compute_distances(len(blocks.words), block_length)
    window_probabilities = np.where(distances > 0, np.maximum(1 - (distances - 1) / window, 0), 0)
    block_probabilities = 1 - distances / block_length
    return jnp.where(_match_documents(blocks), window_probabilities / block_probabilities, 0)


def negative_sampling_loss(scores: Float[Array, "length candidates"], targets: Targets) -> Loss:
    """Return `−Σ positive · log σ(score) + negative · log σ(−score)`."""
    losses = (targets.positive + targets.negative) * jax.nn.softplus(scores) - targets.positive * scores
    return Loss(losses.sum(), targets.positive.sum())


def _compute_block_loss(hidden: Array, outputs: Array, positive: Array, noise: Noise, negatives: int) -> Loss:
    """Return the loss of the `positive` pairs of `hidden` and `outputs`, each with `negatives` draws of `noise`."""
    negative = negatives * jnp.outer(positive.sum(axis=1), noise.weights)
    targets = Targets(
        jnp.hstack([positive, jnp.zeros_like(negative)]), jnp.hstack([jnp.zeros_like(positive), negative])
    )
    return negative_sampling_loss(hidden @ jnp.vstack([outputs, noise.outputs]).T, targets)


def skipgram_loss(rows: Params, block: Block, noise: Noise, *, window: int, negatives: int) -> Loss:
    """Skip-gram with negative sampling: `Σᵢⱼ wᵢⱼ (−log σ(uᵢ·vⱼ) − k Eₙ log σ(−uᵢ·vₙ))`.

    Args:
        rows: The input and output embeddings u and v of the block's tokens, each of shape `[length, dim]`.
        block: The tokens.
        noise: The negative samples.
        window: The maximum window size, which gives the weights w of `compute_pair_weights`.
        negatives: The number k of negative samples that each pair stands for.

    Returns:
        The summed loss, and the weighted number of pairs.
    """
    positive = compute_pair_weights(block, window=window, block_length=len(block.words))
    return _compute_block_loss(rows.inputs, rows.outputs, positive, noise, negatives)


def cbow_loss(rows: Params, block: Block, noise: Noise, *, negatives: int) -> Loss:
    """CBOW with negative sampling: `Σᵢ −log σ(hᵢ·vᵢ) − k Eₙ log σ(−hᵢ·vₙ)`, where hᵢ is the mean of i's context.

    As in word2vec, the gradient of a context's inputs is not divided by the context's size.

    Args:
        rows: The input and output embeddings of the block's tokens, each of shape `[length, dim]`.
        block: The tokens.
        noise: The negative samples.
        negatives: The number k of negative samples that each prediction stands for.

    Returns:
        The summed loss, and the number of tokens that have a context.
    """
    contexts = compute_contexts(block)
    sums = contexts @ rows.inputs
    means = sums + jax.lax.stop_gradient(normalize_contexts(contexts) @ rows.inputs - sums)
    return _compute_block_loss(means, rows.outputs, jnp.diag(contexts.max(axis=1)), noise, negatives)


def cbow_log_probabilities(params: Params, context: Float[Array, "... words"]) -> Float[Array, "... words"]:
    """The textbook CBOW: `log softmax(mean of the context's inputs · outputs)`.

    Args:
        params: The embeddings.
        context: Multi-hot vectors over the rows of `params.inputs`.

    Returns:
        Log probabilities over the rows of `params.outputs`.

    >>> params = init(jax.random.key(0), words=4, dim=2)
    >>> jnp.exp(cbow_log_probabilities(params, jnp.array([1.0, 0, 1, 0]))).tolist()
    [0.25, 0.25, 0.25, 0.25]
    """
    return jax.nn.log_softmax(normalize_contexts(context) @ params.inputs @ params.outputs.T)


def softmax_loss(params: Params, block: Block) -> Loss:
    """CBOW with a full softmax: `Σᵢ −log p(word i | its context)`.

    Args:
        params: The input embeddings of the block's tokens, and the output embeddings of every word.
        block: The tokens.

    Returns:
        The summed loss, and the number of tokens that have a context.
    """
    contexts = compute_contexts(block)
    log_probabilities = jnp.take_along_axis(cbow_log_probabilities(params, contexts), block.words[:, None], axis=1)
    has_context = contexts.max(axis=1)
    return Loss(-has_context @ log_probabilities[:, 0], has_context.sum())
