"""Static embeddings: a text is the mean of its tokens' vectors (Model2Vec; Tulkens and van Dongen, 2024)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.encoders.networks.contrastive import make_contrastive_loss
from jaxnets.encoders.networks.pooling import pool_sequences
from jaxnets.nn.transformer import Tokens
lazy from jaxnets.nn import ComputeDtype, embed, l2_normalize


@dataclass(frozen=True)
class Config:
    """The shape of the table, and whether embeddings are scaled to unit length."""

    vocabulary_size: int
    hidden: int
    normalize: bool = False


class Params(NamedTuple):
    """The table of token vectors."""

    token_embeddings: Float[Array, "vocabulary hidden"]


def init(key: Array, config: Config) -> Params:
    """Initialize normal vectors of about unit length."""
    return Params(jax.random.normal(key, (config.vocabulary_size, config.hidden)) / math.sqrt(config.hidden))


def apply(
    params: Params,
    inputs: Tokens,
    *,
    config: Config,
    mask: Bool[Array, "batch time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "batch *segments hidden"]:
    """Embed each sequence, as `bi_encoder.apply` does. `key` and `compute_dtype` have no effect."""
    embeddings = pool_sequences(embed(params.token_embeddings, inputs.ids, mask), inputs, mask, "mean")
    return l2_normalize(embeddings) if config.normalize else embeddings


loss = make_contrastive_loss(apply)
