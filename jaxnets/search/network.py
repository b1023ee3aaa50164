"""The dual encoder: a text's vector is the normalized, weighted sum of its terms' vectors.

It is trained on the collection alone, by the inverse cloze task (Lee et al. 2019): a span must match the rest of
its passage better than the other passages of the batch. Unlike in the paper, both sides share one table, and a
fraction of the target is distilled from BM25.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float, Int

from jaxnets.errors import check_integer
from jaxnets.nn.layers import resolve_mask
from jaxnets.nn.losses import cross_entropy
from jaxnets.nn.mixed_precision import ComputeDtype, matmul
from jaxnets.nn.similarity import l2_normalize

MAX_DIM = 4096
_INIT_SCALE = 0.05
_MASKED_LOGIT = -1e9  # finite, so that a batch of one example has a defined softmax

type Params = Float[Array, "terms dim"]


@dataclass(frozen=True)
class Config:
    """The size of the table, and the loss's hyperparameters.

    Attributes:
        term_count: The number of terms that have a vector.
        dim: The dimension of the vectors.
        temperature: The divisor of the cosines in the softmax.
        teacher_weight: The fraction of the target that BM25 distributes over the batch's other passages.
    """

    term_count: int
    dim: int = 256
    temperature: float = 0.25
    teacher_weight: float = 0.3

    def __post_init__(self) -> None:
        check_integer("dim", self.dim, maximum=MAX_DIM)


class WeightedTerms(NamedTuple):
    """Texts as term ids, negative at padding, and their weights."""

    term_ids: Int[Array, "batch length"]
    weights: Float[Array, "batch length"]


class Targets(NamedTuple):
    """Each query's passage.

    Attributes:
        contexts: The passage without the query's span, which is encoded.
        passages: The whole passage, which the teacher scores.
    """

    contexts: WeightedTerms
    passages: WeightedTerms


def init(key: Array, config: Config) -> Params:
    """Return uniformly random term vectors, of shape `[term_count, dim]`."""
    return jax.random.uniform(key, (config.term_count, config.dim), minval=-_INIT_SCALE, maxval=_INIT_SCALE)


def apply(
    params: Params,
    inputs: WeightedTerms,
    *,
    config: Config,
    mask: Bool[Array, "batch length"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "batch dim"]:
    """Encode texts as `normalize(sum_t weights[t] * params[term_ids[t]])`.

    Args:
        params: The term vectors, of shape `[term_count, dim]`.
        inputs: The texts, with leaves of shape `[batch, length]`.
        config: The network's configuration.
        mask: True at valid positions.
        key: Unused, since the encoder has no dropout.
        compute_dtype: Unused, since the encoder has no matrix product.

    Returns:
        Unit vectors of shape `[batch, dim]`, or zeros for an empty text.
    """
    del config, key, compute_dtype
    mask = resolve_mask(inputs.term_ids, mask)
    weights = jnp.where(mask, inputs.weights, 0)
    return l2_normalize(jnp.sum(weights[..., None] * params[jnp.where(mask, inputs.term_ids, 0)], axis=-2))


def compute_teacher_scores(
    query_ids: Int[Array, "queries query_length"], passages: WeightedTerms, term_count: int
) -> Float[Array, "queries passages"]:
    """Sum each passage's weights for each query's terms, which gives BM25 if the weights are BM25's.

    The weights are scattered into a table with one row for each query position, instead of one for each term.

    Args:
        query_ids: Term ids, negative at padding.
        passages: The passages, with leaves of shape `[passages, length]`.
        term_count: An upper bound of the term ids.

    Returns:
        Scores of shape `[queries, passages]`.
    """
    unused_row = query_ids.size
    passage_count = len(passages.term_ids)
    # Padding maps to the extra id `term_count`.
    query_ids = jnp.where(query_ids >= 0, query_ids, term_count)
    rows_by_term = jnp.full(term_count + 1, unused_row).at[query_ids.ravel()].min(jnp.arange(query_ids.size))
    weights = jnp.where(passages.term_ids >= 0, passages.weights, 0)
    table = jnp.zeros((unused_row + 1, passage_count))
    table = table.at[rows_by_term[passages.term_ids], jnp.arange(passage_count)[:, None]].add(weights)
    return jnp.sum(table[rows_by_term[query_ids]], axis=1)


def loss(
    params: Params,
    inputs: WeightedTerms,
    targets: Targets,
    *,
    config: Config,
    mask: Bool[Array, "batch length"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, " batch"]:
    """Compute the in-batch cross-entropy of `cosine(query_i, context_j) / temperature`.

    The target of query `i` is `1 - teacher_weight` on its own context, and `teacher_weight` times the softmax of
    its BM25 scores on the others.

    Args:
        params: The term vectors, of shape `[term_count, dim]`.
        inputs: The queries, with leaves of shape `[batch, length]`.
        targets: Each query's passage.
        config: The network's configuration.
        mask: True at the valid positions of `inputs`.
        key: Unused, since the encoder has no dropout.
        compute_dtype: The dtype of the operands of the product of queries and contexts.

    Returns:
        Losses of shape `[batch]`.
    """
    del key
    queries = apply(params, inputs, config=config, mask=mask)
    contexts = apply(params, targets.contexts, config=config)
    logits = matmul(queries, contexts.T, compute_dtype=compute_dtype) / config.temperature

    query_ids = jnp.where(resolve_mask(inputs.term_ids, mask), inputs.term_ids, -1)
    teacher_scores = compute_teacher_scores(query_ids, targets.passages, config.term_count)
    is_own_passage = jnp.eye(len(queries), dtype=bool)
    teacher_probabilities = jax.nn.softmax(jnp.where(is_own_passage, _MASKED_LOGIT, teacher_scores))
    own_probabilities = jnp.where(is_own_passage, 1 - config.teacher_weight, 0)
    return cross_entropy(logits, own_probabilities + config.teacher_weight * teacher_probabilities)
