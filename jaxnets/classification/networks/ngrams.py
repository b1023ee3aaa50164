"""A linear model of a text's unigrams and bigrams, each with a fixed weight."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.classification.networks.inputs import Inputs, get_field
from jaxnets.classification.networks.losses import make_loss
from jaxnets.nn.layers import apply_dropout, embed
from jaxnets.nn.mixed_precision import ComputeDtype
from jaxnets.nn.similarity import l2_normalize

BIAS_SCALE = 0.1
"""The bias is in every text, so at a scale of 1 it would oscillate at the learning rate that rare words need."""
_ORDER_WEIGHTS = (1.0, 0.6)  # a bigram repeats much of the evidence of its words


@dataclass(frozen=True)
class Config:
    """The architecture.

    Attributes:
        output_size: The number of classes or labels, or 1 for regression.
        ngram_count: The number of unigrams and bigrams.
        dropout: The dropout rate of the n-grams.
    """

    output_size: int
    ngram_count: int
    dropout: float = 0.3


class Params(NamedTuple):
    """The coefficients of each n-gram, and the bias divided by `BIAS_SCALE`."""

    coefficients: Float[Array, "ngrams outputs"]
    bias: Float[Array, " outputs"]


def init(key: Array, config: Config) -> Params:
    """Return zeros."""
    return Params(jnp.zeros((config.ngram_count, config.output_size)), jnp.zeros(config.output_size))


def set_output_bias(params: Params, bias: Float[Array, " outputs"]) -> Params:
    """Return `params` with this bias."""
    return params._replace(bias=bias / BIAS_SCALE)


def score_ngrams(
    coefficients: Float[Array, "ngrams outputs"],
    inputs: Inputs,
    *,
    mask: Bool[Array, "... time"] | None = None,
    dropout: float = 0.0,
    key: Array | None = None,
) -> Float[Array, "... time 2 outputs"]:
    """Return each n-gram's term of the outputs. A text is the unit vector of its n-grams' weights."""
    ids = get_field(inputs, "ngrams")
    is_present = ids >= 0 if mask is None else (ids >= 0) & mask[..., None]
    x = jnp.where(is_present, get_field(inputs, "ngram_weights"), 0)
    x *= jnp.broadcast_to(jnp.array(_ORDER_WEIGHTS), x.shape)
    x = l2_normalize(x.reshape(*x.shape[:-2], -1)).reshape(x.shape)
    return apply_dropout(x, dropout, key)[..., None] * embed(coefficients, ids)


def apply(
    params: Params,
    inputs: Inputs,
    *,
    config: Config,
    mask: Bool[Array, "... time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... outputs"]:
    """Compute x·W + b, where x is the L2-normalized vector of the weights of the text's n-grams.

    Args:
        params: From `init`.
        inputs: `ngrams` and `ngram_weights`, of shape `[..., time, 2]`.
        config: The architecture.
        mask: True at valid words. Negative ids are padding in any case.
        key: A PRNG key, which enables dropout.
        compute_dtype: Unused, since there is no dense product.

    Returns:
        The outputs, of shape `[..., output_size]`.

    References:
        Wang and Manning, "Baselines and Bigrams: Simple, Good Sentiment and Topic Classification", 2012.
    """
    scores = score_ngrams(params.coefficients, inputs, mask=mask, dropout=config.dropout, key=key).sum(axis=(-3, -2))
    return scores + BIAS_SCALE * jnp.broadcast_to(params.bias, scores.shape)


def list_windows(config: Config) -> list[range]:
    """Return the word offsets that a unigram and a bigram cover."""
    return [range(1), range(-1, 1)]


def score_phrases(params: Params, inputs: Inputs, *, config: Config) -> Float[Array, "... time windows outputs"]:
    """Return what each of `list_windows`, at each word, adds to the outputs. With the bias, they sum to `apply`."""
    return score_ngrams(params.coefficients, inputs)


loss = make_loss(apply)
