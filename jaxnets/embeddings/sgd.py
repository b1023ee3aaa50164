"""Sparse SGD on the rows that a batch of blocks uses.

One product scores all pairs of tokens in a group of blocks. Pairs within a block are positive examples, and pairs
from two blocks are negative ones, so negative samples need no rows of their own.

The gradients of negative sampling are written out, so that each row's step size scales the small matrix of score
gradients and not the rows themselves. With `S = U Vᵀ` and `G = −∂loss/∂S`, the updates are `G V` and `Gᵀ U`.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
lazy from jaxtyping import Float, Int

from jaxnets.embeddings import objectives
from jaxnets.embeddings.objectives import AnyArray, Block, Loss, Params, Targets

MAX_STEP_MASS = 3.6
"""The bound on a row's step size times the total weight of its examples in one batch."""

MAX_UNDAMPED_SCORE = 6.0
"""Beyond this magnitude, a score's gradient shrinks in proportion, so that norms can't grow exponentially."""

CBOW_OUTPUT_RATE_FACTOR = 2.5
"""A CBOW token updates its output row once, but its input row once for each context that it is in."""

_MAX_UNROLLED_LENGTH = 16
_IN_BOUNDS = "promise_in_bounds"


@dataclass(frozen=True)
class StepConfig:
    """The static settings of a step. Each `group_size` consecutive blocks of a batch form a group."""

    objective: str
    window: int
    negatives: int
    group_size: int


class WordWeights(NamedTuple):
    """Constants for each word, of shape `[words]`.

    Attributes:
        importance: Its probability under the noise distribution, over its probability as a token.
        rate_scales: The factor of its learning rate.
    """

    importance: Float[AnyArray, " words"]
    rate_scales: Float[AnyArray, " words"]


class Batches(NamedTuple):
    """The inputs of consecutive steps. Only the first `step_count` are run, so the arrays can have a fixed shape.

    Attributes:
        blocks: Arrays of shape `[steps, blocks, length]`.
        learning_rates: Of shape `[steps]`.
        step_count: A scalar.
    """

    blocks: Block
    learning_rates: Float[AnyArray, " steps"]
    step_count: Int[AnyArray, ""]


def gather_rows(table: AnyArray, row_ids: AnyArray) -> Array:
    """Return `table[row_ids]`, for ids that are in range."""
    return jnp.asarray(table).at[row_ids].get(mode=_IN_BOUNDS, wrap_negative_indices=False)


def add_to_rows(table: Float[Array, "rows dim"], row_ids: AnyArray, updates: AnyArray) -> Float[Array, "rows dim"]:
    """Return `table.at[row_ids].add(updates)`, in the one layout for which XLA's CPU backend makes no copy."""
    dimensions = lax.ScatterDimensionNumbers((1, 2), inserted_window_dims=(), scatter_dims_to_operand_dims=(0,))
    updates = updates.reshape(-1, 1, table.shape[1])
    return lax.scatter_add(table, row_ids.reshape(-1, 1), updates, dimensions, mode=_IN_BOUNDS)


def compute_noise_weights(batch: Block, importance: Float[AnyArray, " words"]) -> Float[Array, "blocks length"]:
    """Return each token's importance weight as a negative sample, over its block's token count. Padding gets 0.

    Args:
        batch: Blocks, as arrays of shape `[blocks, length]`.
        importance: Each word's probability under the noise distribution, over its probability as a token.
    """
    is_token = batch.documents >= 0
    weights = jnp.where(is_token, gather_rows(importance, batch.words), 0)
    return weights / jnp.maximum(is_token.sum(axis=1, keepdims=True, dtype=weights.dtype), 1)


class _ScoredBatch(NamedTuple):
    """A batch's scores and targets. For CBOW, `contexts` and `means` combine the input rows of each block."""

    scores: Float[Array, "groups width width"]
    targets: Targets
    contexts: Float[Array, "blocks length length"] | None = None
    means: Float[Array, "blocks length length"] | None = None


def _group_blocks(values: AnyArray, config: StepConfig) -> Array:
    """Reshape `[blocks, length]` to `[groups, width]`."""
    return jnp.reshape(values, (-1, config.group_size * values.shape[1]))


def _mix_rows(weights: Float[Array, "blocks length length"], values: Float[Array, "groups width width"]) -> Array:
    """Multiply each block's rows of `values` by its matrix of `weights`."""
    block_count, length, _ = weights.shape
    block_values = values.reshape(block_count, length, -1)
    if length > _MAX_UNROLLED_LENGTH:
        return (weights @ block_values).reshape(values.shape)
    # One fused loop is faster than a library call for each tiny product.
    weights, block_values = lax.optimization_barrier((weights, block_values))
    mixed = sum(weights[:, :, index, None] * block_values[:, None, index] for index in range(length))
    return jnp.reshape(lax.optimization_barrier(mixed), values.shape)


def _gather_batch_rows(params: Params, batch: Block, config: StepConfig) -> Params:
    if config.objective == "softmax":
        return Params(gather_rows(params.inputs, batch.words), params.outputs)
    return Params._make(gather_rows(table, _group_blocks(batch.words, config)) for table in params)


def _compute_negative_targets(positive_sums: Array, batch: Block, importance: AnyArray, config: StepConfig) -> Array:
    """Spread `config.negatives` draws for each positive example over the tokens of the group's other blocks."""
    block_indices = np.arange(config.group_size).repeat(batch.words.shape[1])
    is_other_block = block_indices[:, None] != block_indices[None, :]
    draws_per_block = config.negatives / (config.group_size - 1)
    noise_weights = _group_blocks(compute_noise_weights(batch, importance), config)
    positive_sums, noise_weights = lax.optimization_barrier((positive_sums, noise_weights))
    return positive_sums[:, :, None] * noise_weights[:, None, :] * (draws_per_block * is_other_block[None])


def _score_batch(rows: Params, batch: Block, importance: AnyArray, config: StepConfig) -> _ScoredBatch:
    products = jnp.einsum("gid,gjd->gij", *rows)
    if config.objective == "skipgram":
        groups = jax.tree.map(partial(_group_blocks, config=config), batch)
        weigh_pairs = partial(objectives.compute_pair_weights, window=config.window, block_length=batch.words.shape[1])
        positive = jax.vmap(weigh_pairs)(groups)
        negative = _compute_negative_targets(positive.sum(axis=2), batch, importance, config)
        return _ScoredBatch(products, Targets(positive, negative))
    # Averaging the products is less work than averaging the input rows.
    contexts = jax.vmap(objectives.compute_contexts)(batch)
    means = objectives.normalize_contexts(contexts)
    has_context = _group_blocks(jnp.minimum(contexts.sum(axis=2), 1), config)
    positive = has_context[:, :, None] * np.eye(has_context.shape[1], dtype=np.float32)[None]
    negative = _compute_negative_targets(has_context, batch, importance, config)
    return _ScoredBatch(_mix_rows(means, products), Targets(positive, negative), contexts, means)


def _compute_batch_loss(rows: Params, batch: Block, importance: AnyArray, config: StepConfig) -> Loss:
    if config.objective == "softmax":
        losses = jax.vmap(lambda inputs, block: objectives.softmax_loss(Params(inputs, rows.outputs), block))(
            rows.inputs, batch
        )
        return jax.tree.map(jnp.sum, losses)
    scored = _score_batch(rows, batch, importance, config)
    return objectives.negative_sampling_loss(scored.scores, scored.targets)


def _count_tokens(zeros: Float[Array, "words 1"], batch: Block) -> Float[Array, "words 1"]:
    return add_to_rows(zeros, batch.words, (batch.documents >= 0).astype(zeros.dtype))


def _limit_step_sizes(learning_rates: Array, counts: Array, config: StepConfig) -> Array:
    """Return the step size of rows that occur `counts` times in the batch."""
    negatives = 1 if config.objective == "softmax" else config.negatives
    mass_per_occurrence = (config.window + 1) * (1 + negatives)  # a window holds `window + 1` tokens on average
    return jnp.minimum(learning_rates, MAX_STEP_MASS / mass_per_occurrence / jnp.maximum(counts, 1))


def _apply_softmax_step(
    params: Params, counts: Array, batch: Block, learning_rate: Array, weights: WordWeights, config: StepConfig
) -> tuple[Params, Array]:
    learning_rates = learning_rate * weights.rate_scales[:, None]
    step_sizes = _limit_step_sizes(learning_rates, _count_tokens(counts, batch), config)
    rows = _gather_batch_rows(params, batch, config)
    gradients, _ = jax.grad(_compute_batch_loss, has_aux=True)(rows, batch, weights.importance, config)
    inputs = add_to_rows(params.inputs, batch.words, -step_sizes[batch.words] * gradients.inputs)
    return Params(inputs, params.outputs - step_sizes * gradients.outputs), counts


def _apply_negative_sampling_step(
    params: Params, counts: Array, batch: Block, learning_rate: Array, weights: WordWeights, config: StepConfig
) -> tuple[Params, Array]:
    """`counts` is a scratch buffer with an entry for each word, zero on entry and on return."""
    words = _group_blocks(batch.words, config)
    counts = _count_tokens(counts, batch)
    learning_rates = learning_rate * gather_rows(weights.rate_scales, words)
    step_sizes = _limit_step_sizes(learning_rates, gather_rows(counts, words)[..., 0], config)
    counts = counts.at[batch.words].set(0, mode=_IN_BOUNDS, wrap_negative_indices=False)

    rows = _gather_batch_rows(params, batch, config)
    scored = _score_batch(rows, batch, weights.importance, config)
    # XLA's CPU backend vectorises the sigmoid only in a fusion of its own.
    probabilities, step_sizes = lax.optimization_barrier((jax.nn.sigmoid(scored.scores), step_sizes))
    positive, negative = scored.targets
    damping = MAX_UNDAMPED_SCORE / jnp.maximum(jnp.abs(scored.scores), MAX_UNDAMPED_SCORE)
    errors = damping * (positive - (positive + negative) * probabilities)
    input_errors = output_errors = lax.optimization_barrier(errors)
    if scored.contexts is not None and scored.means is not None:
        # As in word2vec, each input of a context gets the whole gradient.
        input_errors = _mix_rows(scored.contexts.mT, input_errors)
        output_errors = _mix_rows(CBOW_OUTPUT_RATE_FACTOR * scored.means.mT, output_errors)

    input_updates = jnp.einsum("gij,gjd->gid", step_sizes[:, :, None] * input_errors, rows.outputs)
    output_updates = jnp.einsum("gij,gid->gjd", step_sizes[:, None, :] * output_errors, rows.inputs)
    inputs = add_to_rows(params.inputs, words, input_updates)
    outputs = add_to_rows(params.outputs, words, output_updates)
    return Params(inputs, outputs), counts


def run_sgd_steps(params: Params, batches: Batches, weights: WordWeights, *, config: StepConfig) -> tuple[Params, Loss]:
    """Take an SGD step on each batch.

    Args:
        params: The embeddings, each of shape `[words, dim]`.
        batches: The steps' blocks and learning rates.
        weights: The constants of each word.
        config: The static settings.

    Returns:
        The updated embeddings, and the first batch's loss before the update. The steps themselves need no loss.
    """
    apply_step = _apply_softmax_step if config.objective == "softmax" else _apply_negative_sampling_step

    def get_batch(index: Array | int) -> Block:
        return jax.tree.map(partial(lax.dynamic_index_in_dim, index=index, keepdims=False), batches.blocks)

    def run_step(index: Array, carry: tuple[Params, Array]) -> tuple[Params, Array]:
        # The barrier keeps the slicing out of the fusions that read the batch.
        batch, learning_rate = lax.optimization_barrier((get_batch(index), batches.learning_rates[index]))
        return apply_step(*carry, batch, learning_rate, weights, config)

    # The barrier orders this read before the steps' writes. Otherwise XLA would copy the tables.
    params, first_rows = lax.optimization_barrier((params, _gather_batch_rows(params, get_batch(0), config)))
    counts = jnp.zeros((len(params.inputs), 1), params.inputs.dtype)
    params, _ = lax.fori_loop(0, batches.step_count, run_step, (params, counts))
    return params, _compute_batch_loss(first_rows, get_batch(0), weights.importance, config)
