"""The ranking loss of a bi-encoder, over each query's own documents and in-batch negatives."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float, Int

from jaxnets.nn.transformer import Tokens
lazy from jaxnets.nn import ComputeDtype, RankingLoss, list_loss, pairwise_cosine_similarity
lazy from jaxnets.training.trees import PyTree

_SIMILARITY_SCALE = 20.0  # the inverse temperature of sentence-transformers' MultipleNegativesRankingLoss


class Labels(NamedTuple):
    """The targets of packed rows that each hold a query followed by its documents.

    Attributes:
        gains: Each document's relevance to the row's query, from 0 to 1.
        query_ids: The id of each row's query. Rows of the same query are not negatives of each other.
        document_ids: The id of each document, or -1 for an unused slot.
    """

    gains: Float[Array, "batch documents"]
    query_ids: Int[Array, " batch"]
    document_ids: Int[Array, "batch documents"]


def compute_contrastive_loss(
    embeddings: Float[Array, "batch segments dim"], labels: Labels, ranking_loss: RankingLoss, key: Array | None
) -> Float[Array, " batch"]:
    """Rank all documents of the batch for each query, by scaled cosine similarity.

    Args:
        embeddings: Each row's query, then its documents, of shape `[batch_size, 1 + document_count, dim]`.
        labels: The relevance of each row's own documents. Those of other rows are negatives.
        ranking_loss: See `list_loss`.
        key: A PRNG key for `ranking_loss`.

    Returns:
        The loss of each query, of shape `[batch_size]`.
    """
    batch_size, _, dim = embeddings.shape
    similarities = pairwise_cosine_similarity(embeddings[:, 0], embeddings[:, 1:].reshape(-1, dim))
    # The axes are the query's row, the document's row and the document's slot.
    is_own_row = jnp.eye(batch_size, dtype=bool)[:, :, None]
    is_same_query = (labels.query_ids[:, None] == labels.query_ids[None, :])[:, :, None]
    document_ids = labels.document_ids[None]
    is_duplicate = (labels.document_ids[:, None, None, :] == document_ids[..., None]).any(axis=-1)
    mask = (document_ids >= 0) & (is_own_row | ~(is_same_query | is_duplicate))
    gains = jnp.where(is_own_row, labels.gains[None], 0)
    scores = _SIMILARITY_SCALE * similarities
    return list_loss(ranking_loss, scores, gains.reshape(scores.shape), mask=mask.reshape(scores.shape), key=key)


def make_contrastive_loss(apply: Callable[..., Array]) -> Callable[..., Array]:
    """Build an architecture's `loss` from its `apply`."""

    def loss(
        params: PyTree,
        inputs: Tokens,
        targets: Labels,
        *,
        config: Hashable,
        mask: Bool[Array, "batch time"] | None = None,
        key: Array | None = None,
        compute_dtype: ComputeDtype = None,
        ranking_loss: RankingLoss = "listnet",
    ) -> Float[Array, " batch"]:
        """Compute `compute_contrastive_loss` for packed rows that each hold a query followed by its documents."""
        embeddings = apply(params, inputs, config=config, mask=mask, key=key, compute_dtype=compute_dtype)
        return compute_contrastive_loss(embeddings, targets, ranking_loss, key)

    return loss
