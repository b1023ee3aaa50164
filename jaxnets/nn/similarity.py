"""Vector similarity, top-k selection and the in-batch loss of a dual encoder."""

import jax.numpy as jnp
from jax import Array, lax
lazy from jaxtyping import Float, Int

from jaxnets.nn.losses import label_cross_entropy
from jaxnets.nn.mixed_precision import ComputeDtype, matmul

_NORM_EPSILON = 1e-12  # keeps the gradient at a zero vector finite
_TOP_K_BLOCK_SIZE = 32
_MIN_BLOCKS_PER_RESULT = 4  # with fewer, the two passes of `select_top_k` cost more than they save


def l2_normalize(x: Float[Array, "... dim"]) -> Float[Array, "... dim"]:
    """Compute x / |x| along the last axis. A zero vector stays zero and has a finite gradient."""
    return x * lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) + _NORM_EPSILON)


def cosine_similarity(a: Float[Array, "... dim"], b: Float[Array, "... dim"]) -> Float[Array, "..."]:
    """Compute cos(a, b) = a·b / (|a| |b|) along the last axis.

    Args:
        a: Vectors, of shape `[..., dim]`.
        b: Vectors, whose shape broadcasts with that of `a`.

    Returns:
        The similarities, of shape `[...]`. A zero vector has similarity 0 to every vector.
    """
    a, b = jnp.broadcast_arrays(l2_normalize(a), l2_normalize(b))
    return jnp.sum(a * b, axis=-1)


def pairwise_cosine_similarity(a: Float[Array, "... m dim"], b: Float[Array, "... n dim"]) -> Float[Array, "... m n"]:
    """Compute the cosine similarity of every row of `a`, `[..., m, dim]`, with every row of `b`, `[..., n, dim]`."""
    return matmul(l2_normalize(a), l2_normalize(b).mT)


def select_top_k(values: Float[Array, "... count"], k: int) -> tuple[Float[Array, "... k"], Int[Array, "... k"]]:
    """Select the `k` largest values along the last axis, with the results of `lax.top_k`.

    `lax.top_k` is slow on a CPU, so it only runs over the `k` blocks with the largest maxima.

    Args:
        values: Shape `[..., count]`.
        k: The number of values to select, at most `count`.

    Returns:
        The values in descending order and their indices, both of shape `[..., k]`. The lowest index wins a tie.
    """
    *batch_shape, count = values.shape
    if count < _MIN_BLOCKS_PER_RESULT * k * _TOP_K_BLOCK_SIZE:
        return lax.top_k(values, k)
    pad_widths = [(0, 0)] * len(batch_shape) + [(0, -count % _TOP_K_BLOCK_SIZE)]
    blocks = jnp.pad(values, pad_widths, constant_values=-jnp.inf).reshape(*batch_shape, -1, _TOP_K_BLOCK_SIZE)
    _, block_indices = lax.top_k(blocks.max(axis=-1), k)
    block_indices = jnp.sort(block_indices)  # so that the lowest index wins a tie
    candidates = jnp.take_along_axis(blocks, block_indices[..., None], axis=-2).reshape(*batch_shape, -1)
    top_values, candidate_indices = lax.top_k(candidates, k)
    block_ranks, offsets = jnp.divmod(candidate_indices, _TOP_K_BLOCK_SIZE)
    return top_values, jnp.take_along_axis(block_indices, block_ranks, axis=-1) * _TOP_K_BLOCK_SIZE + offsets


def find_nearest(
    table: Float[Array, "rows dim"], queries: Float[Array, "... dim"], k: int
) -> tuple[Float[Array, "... k"], Int[Array, "... k"]]:
    """Find each query's `k` nearest rows by exact maximum inner product search.

    Args:
        table: Shape `[row_count, dim]`.
        queries: Shape `[..., dim]`.
        k: The number of rows to return.

    Returns:
        The inner products in descending order and the row indices, both of shape `[..., k]`.

    Examples:
        >>> find_nearest(jnp.eye(3), jnp.array([0.1, 0.7, 0.2]), 2)[1].tolist()
        [1, 2]
    """
    return select_top_k(matmul(queries, table.T), k)


def in_batch_loss(
    queries: Float[Array, "rows dim"],
    documents: Float[Array, "rows dim"],
    document_ids: Int[Array, " rows"],
    temperature: float,
    *,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, " rows"]:
    """Compute the contrastive loss with in-batch negatives, −log softmax_j(q_i·d_j / temperature) at j = i.

    Args:
        queries: Query embeddings, of shape `[batch_size, dim]`.
        documents: The embedding of each query's positive document, of the same shape.
        document_ids: Rows with equal ids are duplicates, which count as one negative and never against each other.
        temperature: The softmax temperature.
        compute_dtype: The dtype of the product's operands; see `matmul`.

    Returns:
        The loss of each query, of shape `[batch_size]`.

    References:
        Henderson et al., "Efficient Natural Language Response Suggestion for Smart Reply", 2017.
    """
    rows = jnp.arange(len(document_ids))
    is_duplicate = document_ids[:, None] == document_ids[None, :]
    is_first_occurrence = is_duplicate.argmax(axis=0) == rows
    is_negative = is_first_occurrence[None, :] & ~is_duplicate
    is_positive = rows[:, None] == rows[None, :]
    logits = matmul(queries, documents.T, compute_dtype=compute_dtype) / temperature
    return label_cross_entropy(jnp.where(is_positive | is_negative, logits, -jnp.inf), rows)
