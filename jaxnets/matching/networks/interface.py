"""The inputs of every matcher, and the adapters from a scorer of one pair to the network contract."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float, Int

from jaxnets.data.ragged import PADDING_ID
from jaxnets.nn.layers import resolve_mask, split_key, zero_padding
from jaxnets.nn.mixed_precision import ComputeDtype
from jaxnets.nn.ranking import RankingLoss, list_loss
from jaxnets.training.architectures import build_dtype_keywords
from jaxnets.training.trees import PyTree

DEFAULT_LOSS = "listnet"


class Tokens(NamedTuple):
    """The features of each word of some texts. Padding follows the words.

    Attributes:
        ids: Equal for equal words, also for those that training never saw, and negative for padding. They are
            comparable only within one batch.
        vocabulary_ids: The word's index in the training vocabulary, or −1.
        trigrams: The hash buckets of the word's letter trigrams, padded with −1.
        vectors: The word's unit vector: a pretrained one, or else a random projection of its trigrams.
        idf: The word's inverse document frequency in the training data, scaled to `[0, 1]`.
    """

    ids: Int[Array, "... length"]
    vocabulary_ids: Int[Array, "... length"]
    trigrams: Int[Array, "... length trigrams"]
    vectors: Float[Array, "... length dim"]
    idf: Float[Array, "... length"]

    @property
    def mask(self) -> Bool[Array, "... length"]:
        """True for words, and false for padding."""
        return self.ids >= 0


class Inputs(NamedTuple):
    """A batch of lists, each of one query and the documents to score for it.

    Attributes:
        query: Tokens with the leading axes `[batch_size, query_length]`.
        documents: Tokens with the leading axes `[batch_size, list_size, document_length]`.
    """

    query: Tokens
    documents: Tokens


def _clear_padding(tokens: Tokens, mask: Array | None = None) -> Tokens:
    """Set the integer features to −1 and the others to 0, for padding and where `mask` is false."""
    mask = resolve_mask(tokens.ids, mask)
    return Tokens(
        ids=jnp.where(mask, tokens.ids, PADDING_ID),
        vocabulary_ids=jnp.where(mask, tokens.vocabulary_ids, PADDING_ID),
        trigrams=jnp.where(mask[..., None], tokens.trigrams, PADDING_ID),
        vectors=zero_padding(tokens.vectors, mask),
        idf=zero_padding(tokens.idf, mask),
    )


def vectorize_scorer(score_pair: Callable[..., Array]) -> Callable[..., Array]:
    """Build an architecture's `apply` from a function that scores one document for one query.

    Args:
        score_pair: `score_pair(params, query, document, *, config, key, compute_dtype)` returns a scalar. `query` and
            `document` are `Tokens` with the leading axis `[length]`, whose padding has zero `vectors` and `idf`.

    Returns:
        `apply(params, inputs, *, config, mask=None, key=None, compute_dtype=None)`.
    """

    def apply(
        params: PyTree,
        inputs: Inputs,
        *,
        config: Hashable,
        mask: Bool[Array, "batch list"] | None = None,
        key: Array | None = None,
        compute_dtype: ComputeDtype = None,
    ) -> Float[Array, "batch list"]:
        """Score each query's documents, of shape `[batch_size, list_size]`. Those outside `mask` count as empty."""

        def score_document(query: Tokens, document: Tokens, key: Array | None) -> Array:
            return score_pair(params, query, document, config=config, key=key, compute_dtype=compute_dtype)

        query = _clear_padding(inputs.query)
        documents = _clear_padding(inputs.documents, None if mask is None else mask[..., None])
        # The documents of a list share a dropout key, so that their scores are comparable.
        keys = None if key is None else jax.random.split(key, len(query.ids))
        score_list = jax.vmap(score_document, in_axes=(None, 0, None))
        return jax.vmap(score_list)(query, documents, keys)

    return apply


def make_list_loss(apply: Callable[..., Array], ranking_loss: RankingLoss = DEFAULT_LOSS) -> Callable[..., Array]:
    """Build an architecture's `loss` from its `apply`.

    Args:
        apply: Returns scores of shape `[batch_size, list_size]`.
        ranking_loss: A name or a function, as for `jaxnets.nn.list_loss`.

    Returns:
        `loss(params, inputs, targets, *, config, mask=None, key=None, compute_dtype=None)`.
    """

    def loss(
        params: PyTree,
        inputs: Inputs,
        targets: Float[Array, "batch list"],
        *,
        config: Hashable,
        mask: Bool[Array, "batch list"] | None = None,
        key: Array | None = None,
        compute_dtype: ComputeDtype = None,
    ) -> Float[Array, " batch"]:
        """Compute each list's ranking loss, given each document's relevance in `[0, 1]` as `targets`."""
        dropout_key, loss_key = split_key(key, 2)
        dtype_keywords = build_dtype_keywords(apply, compute_dtype)
        scores = apply(params, inputs, config=config, mask=mask, key=dropout_key, **dtype_keywords)
        return list_loss(ranking_loss, scores, targets, mask=mask, key=loss_key)

    return loss
