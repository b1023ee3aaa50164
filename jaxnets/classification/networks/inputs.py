"""The input record of every architecture, and the layers that embed it."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array
lazy from jaxtyping import Bool, Float, Int

from jaxnets.nn.layers import embed, zero_padding

WORD_EMBEDDING_SCALE = 0.01
CATEGORY_DIM = 8
_CATEGORY_EMBEDDING_SCALE = 0.1


class Inputs(NamedTuple):
    """A batch of rows. A field is `None` if the table has no such column, or the architecture does not read it.

    `Classifier.encode` fills the first four. `Classifier.apply` standardizes `numbers` and adds the others.

    Attributes:
        tokens: The word ids of the text columns, padded with −1, of shape `[..., time]`.
        ngrams: The ids of the unigram and the bigram that end at each word, of shape `[..., time, 2]`. An n-gram that
            is unknown, or that occurs earlier in the text, is −1.
        numbers: The numeric columns, of shape `[..., number_count]`. From `encode`, a missing value is NaN. For a
            network it is 0, and an indicator is appended for each column that had missing values in training.
        categories: The ids of the categorical columns' values, of shape `[..., column_count]`. All columns share one
            range of ids, and an unknown value is −1.
        ngram_weights: The fixed weight of each of `ngrams`.
        quantiles: The rank of each of `numbers` in its training column, in `[0, 1]`, if the config has `bin_count`.
        vectors: The frozen pretrained vector of each of `tokens`, of shape `[..., time, dim]`.
    """

    tokens: Array | np.ndarray | None = None
    ngrams: Array | np.ndarray | None = None
    numbers: Array | np.ndarray | None = None
    categories: Array | np.ndarray | None = None
    ngram_weights: Array | np.ndarray | None = None
    quantiles: Array | np.ndarray | None = None
    vectors: Array | np.ndarray | None = None


def init_word_embeddings(key: Array, vocabulary_size: int, dim: int, is_frozen: bool) -> Array | None:
    """Return a table of shape `[vocabulary_size, dim]`, or `None` if there is no text or the vectors are frozen."""
    if is_frozen or not vocabulary_size:
        return None
    return WORD_EMBEDDING_SCALE * jax.random.normal(key, (vocabulary_size, dim))


def embed_words(table: Array | None, inputs: Inputs, mask: Bool[Array, "... time"]) -> Float[Array, "... time dim"]:
    """Return each word's row of `table`, or without a table its frozen vector. Padding gets zeros."""
    if table is None:
        return zero_padding(get_field(inputs, "vectors"), mask)
    return embed(table, get_field(inputs, "tokens"), mask)


def init_category_embeddings(key: Array, category_counts: tuple[int, ...]) -> Array | None:
    """Return one table for the values of all categorical columns, or `None` if there are none."""
    if not category_counts:
        return None
    return _CATEGORY_EMBEDDING_SCALE * jax.random.normal(key, (sum(category_counts), CATEGORY_DIM))


def embed_categories(table: Array, categories: Int[Array, "... columns"]) -> Float[Array, "... features"]:
    """Concatenate the embeddings of a row's categories. An unknown value gets zeros."""
    return jax.lax.collapse(embed(table, categories), -2)


def get_field(inputs: Inputs, name: str) -> Array:
    """Return a field that the calling architecture requires."""
    value = getattr(inputs, name)
    if value is None:
        raise ValueError(f"this architecture needs `inputs.{name}`, which is None")
    return value
