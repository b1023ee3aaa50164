"""An MLP on the concatenation of a row's mean word embedding, its numbers and its categories' embeddings."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.classification.networks.inputs import (
    CATEGORY_DIM,
    Inputs,
    embed_categories,
    embed_words,
    get_field,
    init_category_embeddings,
    init_word_embeddings,
)
from jaxnets.classification.networks.losses import make_loss
from jaxnets.nn import mlp
from jaxnets.nn.layers import apply_dropout, masked_mean, resolve_mask, split_key
from jaxnets.nn.mixed_precision import ComputeDtype


@dataclass(frozen=True)
class Config:
    """The architecture.

    Attributes:
        output_size: The number of classes or labels, or 1 for regression.
        vocabulary_size: The number of words, or 0 without text.
        number_count: The size of `Inputs.numbers`.
        category_counts: The number of values of each categorical column.
        hidden: The size of each hidden layer.
        dim: The size of a word's embedding.
        activation: The activation of the hidden layers.
        dropout: The dropout rate of the word embeddings, their mean and the hidden layers.
        freeze: Whether the embeddings are `Inputs.vectors`, and not parameters.
    """

    output_size: int
    vocabulary_size: int = 0
    number_count: int = 0
    category_counts: tuple[int, ...] = ()
    hidden: tuple[int, ...] = (256, 128)
    dim: int = 64
    activation: str = "relu"
    dropout: float = 0.2
    freeze: bool = False

    @property
    def head(self) -> mlp.Config:
        """The dense layers."""
        text_size = self.dim if self.vocabulary_size else 0
        input_size = text_size + self.number_count + CATEGORY_DIM * len(self.category_counts)
        return mlp.Config((input_size, *self.hidden, self.output_size), self.activation, dropout=self.dropout)


class Params(NamedTuple):
    """The embeddings of words and of categories, each `None` if unused, and the dense layers."""

    vectors: Float[Array, "words dim"] | None
    categories: Float[Array, "categories dim"] | None
    head: mlp.Params


def init(key: Array, config: Config) -> Params:
    """Initialize small normal embeddings and Glorot layers."""
    word_key, category_key, head_key = jax.random.split(key, 3)
    return Params(
        init_word_embeddings(word_key, config.vocabulary_size, config.dim, config.freeze),
        init_category_embeddings(category_key, config.category_counts),
        mlp.init(head_key, config.head),
    )


def apply(
    params: Params,
    inputs: Inputs,
    *,
    config: Config,
    mask: Bool[Array, "... time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... outputs"]:
    """Compute MLP([mean of the words' embeddings; numbers; the categories' embeddings]).

    Args:
        params: From `init`.
        inputs: Any of `tokens`, `numbers` and `categories`.
        config: The architecture.
        mask: True at valid words. Negative ids are padding in any case.
        key: A PRNG key, which enables dropout.
        compute_dtype: The dtype of the operands of large products.

    Returns:
        The outputs, of shape `[..., output_size]`.

    References:
        Iyyer et al., "Deep Unordered Composition Rivals Syntactic Methods for Text Classification", 2015.
    """
    word_key, text_key, head_key = split_key(key, 3)
    features = []
    if config.vocabulary_size:
        mask = resolve_mask(get_field(inputs, "tokens"), mask)
        words = apply_dropout(embed_words(params.vectors, inputs, mask), config.dropout, word_key)
        features.append(apply_dropout(masked_mean(words, mask), config.dropout, text_key))
    if config.number_count:
        features.append(get_field(inputs, "numbers"))
    if params.categories is not None:
        features.append(embed_categories(params.categories, get_field(inputs, "categories")))
    x = jnp.concatenate(features, axis=-1)
    return mlp.apply(params.head, x, config=config.head, key=head_key, compute_dtype=compute_dtype)


loss = make_loss(apply)
