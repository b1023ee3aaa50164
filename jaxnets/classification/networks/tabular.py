"""A wide and deep network: an MLP on embedded numbers and categories, plus a linear model of the text's n-grams."""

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
    get_field,
    init_category_embeddings,
)
from jaxnets.classification.networks.losses import make_loss
from jaxnets.classification.networks.ngrams import score_ngrams
from jaxnets.nn import mlp
from jaxnets.nn.layers import split_key
from jaxnets.nn.mixed_precision import ComputeDtype, einsum

_RANK_SCALE = 4  # gives uniform ranks about the variance of z-scores


@dataclass(frozen=True)
class Config:
    """The architecture.

    Attributes:
        output_size: The number of classes or labels, or 1 for regression.
        ngram_count: The number of unigrams and bigrams, or 0 without text.
        number_count: The size of `Inputs.numbers`.
        category_counts: The number of values of each categorical column.
        hidden: The size of each hidden layer.
        activation: The activation of the hidden layers.
        dropout: The dropout rate of the hidden layers.
        bin_count: The number of quantile bins of a number's piecewise linear embedding.
        number_dim: The size of that embedding.
        ngram_scale: The factor of the n-grams' terms, which acts as a factor of their learning rate.
        ngram_dropout: The dropout rate of the n-grams.
    """

    output_size: int
    ngram_count: int = 0
    number_count: int = 0
    category_counts: tuple[int, ...] = ()
    hidden: tuple[int, ...] = (256, 128)
    activation: str = "relu"
    dropout: float = 0.2
    bin_count: int = 16
    number_dim: int = 4
    ngram_scale: float = 10.0
    ngram_dropout: float = 0.3

    @property
    def head(self) -> mlp.Config:
        """The dense layers."""
        input_size = self.number_count * (2 + self.number_dim) + CATEGORY_DIM * len(self.category_counts)
        return mlp.Config((input_size, *self.hidden, self.output_size), self.activation, dropout=self.dropout)


class Params(NamedTuple):
    """The parameters for each kind of column, which are `None` if the table has none, and the dense layers."""

    coefficients: Float[Array, "ngrams outputs"] | None
    bins: Float[Array, "numbers bins dim"] | None
    categories: Float[Array, "categories dim"] | None
    head: mlp.Params


def init(key: Array, config: Config) -> Params:
    """Initialize the network so that its outputs are smooth in each number, and independent of the text."""
    category_key, head_key = jax.random.split(key)
    bin_shape = (config.number_count, config.bin_count, config.number_dim)
    return Params(
        jnp.zeros((config.ngram_count, config.output_size)) if config.ngram_count else None,
        jnp.zeros(bin_shape) if config.number_count else None,
        init_category_embeddings(category_key, config.category_counts),
        mlp.init(head_key, config.head),
    )


def set_output_bias(params: Params, bias: Float[Array, " outputs"]) -> Params:
    """Return `params` with this bias in the last layer."""
    *hidden_layers, output_layer = params.head
    return params._replace(head=(*hidden_layers, output_layer._replace(b=bias)))


def _embed_quantiles(bins: Array, quantiles: Float[Array, "... numbers"]) -> Float[Array, "... features"]:
    """Sum each number's bin vectors, each weighted by the part of its bin that lies below the number, minus ½."""
    bin_count = bins.shape[1]
    positions = bin_count * quantiles[..., None]
    bin_starts = jnp.broadcast_to(jnp.arange(bin_count), (*quantiles.shape, bin_count))
    encoding = jnp.clip(positions - bin_starts, 0, 1) - 0.5
    return jax.lax.collapse(einsum("...nb,nbd->...nd", encoding, bins), -2)


def apply(
    params: Params,
    inputs: Inputs,
    *,
    config: Config,
    mask: Bool[Array, "... time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... outputs"]:
    """Compute MLP([numbers; their ranks; their piecewise linear embeddings; the categories' embeddings]) + x·W.

    x is the text's vector of n-grams, as in `ngrams.apply`.

    Args:
        params: From `init`.
        inputs: `numbers` and `quantiles`, or `categories`, or both; and for text, `ngrams` and `ngram_weights`.
        config: The architecture.
        mask: True at valid words. Negative ids are padding in any case.
        key: A PRNG key, which enables dropout.
        compute_dtype: The dtype of the operands of large products.

    Returns:
        The outputs, of shape `[..., output_size]`.

    References:
        Cheng et al., "Wide & Deep Learning for Recommender Systems", 2016.
        Gorishniy et al., "On Embeddings for Numerical Features in Tabular Deep Learning", 2022.
    """
    ngram_key, head_key = split_key(key, 2)
    features = []
    if params.bins is not None:
        quantiles = get_field(inputs, "quantiles")
        scaled_ranks = _RANK_SCALE * (quantiles - 0.5)
        features += [get_field(inputs, "numbers"), scaled_ranks, _embed_quantiles(params.bins, quantiles)]
    if params.categories is not None:
        features.append(embed_categories(params.categories, get_field(inputs, "categories")))
    x = jnp.concatenate(features, axis=-1)
    outputs = mlp.apply(params.head, x, config=config.head, key=head_key, compute_dtype=compute_dtype)
    if params.coefficients is None:
        return outputs
    scores = score_ngrams(params.coefficients, inputs, mask=mask, dropout=config.ngram_dropout, key=ngram_key)
    return outputs + config.ngram_scale * scores.sum(axis=(-3, -2))


loss = make_loss(apply)
