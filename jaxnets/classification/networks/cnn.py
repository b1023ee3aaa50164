"""A convolutional network on words, with max-over-time pooling."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.classification.networks.inputs import Inputs, embed_words, get_field, init_word_embeddings
from jaxnets.classification.networks.losses import make_loss
from jaxnets.errors import InputError
from jaxnets.nn import conv
from jaxnets.nn.layers import Dense, apply_dense, apply_dropout, init_dense, resolve_mask, split_key, zero_padding
from jaxnets.nn.mixed_precision import ComputeDtype, einsum


@dataclass(frozen=True)
class Config:
    """The architecture.

    Attributes:
        output_size: The number of classes or labels, or 1 for regression.
        vocabulary_size: The number of words.
        hidden: One number: the filters of each width.
        widths: The widths of the filters, in words.
        dim: The size of a word's embedding.
        dropout: The dropout rate of the pooled features. The embeddings get half of it.
        freeze: Whether the embeddings are `Inputs.vectors`, and not parameters.
    """

    output_size: int
    vocabulary_size: int
    hidden: tuple[int, ...] = (100,)
    widths: tuple[int, ...] = (3, 4, 5)
    dim: int = 64
    dropout: float = 0.5
    freeze: bool = False

    def __post_init__(self) -> None:
        if len(self.hidden) != 1 or not self.widths:
            raise InputError("`model='cnn'` needs `widths`, and one number of filters as `hidden`")


class Params(NamedTuple):
    """The word embeddings, which are `None` if frozen, the filters of each width, and the output layer."""

    vectors: Float[Array, "words dim"] | None
    filters: tuple[conv.Filters, ...]
    head: Dense


def init(key: Array, config: Config) -> Params:
    """Initialize small normal embeddings and Glorot layers."""
    word_key, filter_key, head_key = jax.random.split(key, 3)
    (filter_count,) = config.hidden
    filters = tuple(
        conv.init(width_key, (width,), config.dim, filter_count)
        for width_key, width in zip(jax.random.split(filter_key, len(config.widths)), config.widths, strict=True)
    )
    return Params(
        init_word_embeddings(word_key, config.vocabulary_size, config.dim, config.freeze),
        filters,
        init_dense(head_key, len(config.widths) * filter_count, config.output_size),
    )


def list_windows(config: Config) -> list[range]:
    """Return the word offsets that each width covers. A window is centered on each word, so a text may be shorter."""
    return [range(-((width - 1) // 2), width // 2 + 1) for width in config.widths]


def _compute_feature_maps(
    params: Params, words: Array, mask: Array, config: Config, compute_dtype: ComputeDtype = None
) -> Float[Array, "... time filters"]:
    """Convolve with one bank of the largest width, which compiles and runs faster than a bank for each width."""
    windows = list_windows(config)
    widest = max(windows, key=len)
    padded_filters = []
    for filters, window in zip(params.filters, windows, strict=True):
        padding = (window.start - widest.start, widest.stop - window.stop)
        padded_filters.append(filters._replace(W=jnp.pad(filters.W, [padding, (0, 0), (0, 0)])))
    bank = jax.tree.map(lambda *arrays: jnp.concatenate(arrays, axis=-1), *padded_filters)
    return zero_padding(jax.nn.relu(conv.convolve(bank, words, compute_dtype=compute_dtype)), mask)


def apply(
    params: Params,
    inputs: Inputs,
    *,
    config: Config,
    mask: Bool[Array, "... time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... outputs"]:
    """Compute max_t ReLU(convolution of the embeddings at t)·W + b.

    Args:
        params: From `init`.
        inputs: `tokens`, of shape `[..., time]`.
        config: The architecture.
        mask: True at valid words. Negative ids are padding in any case.
        key: A PRNG key, which enables dropout.
        compute_dtype: The dtype of the operands of large products.

    Returns:
        The outputs, of shape `[..., output_size]`.

    References:
        Kim, "Convolutional Neural Networks for Sentence Classification", 2014.
    """
    word_key, feature_key = split_key(key, 2)
    mask = resolve_mask(get_field(inputs, "tokens"), mask)
    words = apply_dropout(embed_words(params.vectors, inputs, mask), config.dropout / 2, word_key)
    features = _compute_feature_maps(params, words, mask, config, compute_dtype).max(axis=-2)
    return apply_dense(params.head, apply_dropout(features, config.dropout, feature_key), compute_dtype=compute_dtype)


def score_phrases(params: Params, inputs: Inputs, *, config: Config) -> Float[Array, "... time windows outputs"]:
    """Return what each of `list_windows`, at each word, adds to the outputs. With the bias, they sum to `apply`."""
    mask = resolve_mask(get_field(inputs, "tokens"), None)
    feature_maps = _compute_feature_maps(params, embed_words(params.vectors, inputs, mask), mask, config)
    feature_maps = feature_maps.reshape(*mask.shape, len(config.widths), -1)
    maxima = feature_maps * jax.nn.one_hot(feature_maps.argmax(axis=-3), mask.shape[-1], axis=-3)
    return einsum("...wf,wfo->...wo", maxima, params.head.W.reshape(*feature_maps.shape[-2:], -1))


loss = make_loss(apply)
