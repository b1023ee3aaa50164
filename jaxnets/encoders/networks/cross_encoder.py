"""A transformer that reads a query and a document together, and scores the pair (Nogueira and Cho, 2019)."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.encoders.networks.pooling import pool_sequences
from jaxnets.errors import check_choice
from jaxnets.nn.transformer import Linear, Tokens, apply_linear, init_linear
lazy from jaxnets.nn import ACTIVATIONS, ComputeDtype, RankingLoss, list_loss, transformer


@dataclass(frozen=True)
class Config(transformer.Config):
    """A transformer's architecture, and the activations of the head's hidden layer and of the score."""

    head_activation: str = "tanh"
    output: str = "identity"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("head_activation", self.head_activation, ACTIVATIONS)
        check_choice("output", self.output, ACTIVATIONS)


class Params(NamedTuple):
    """The transformer, and the two layers that map the first token's state to a logit."""

    encoder: transformer.Params
    pooler: Linear
    classifier: Linear


def init(key: Array, config: Config) -> Params:
    """Initialize the weights as BERT does."""
    encoder_key, pooler_key, classifier_key = jax.random.split(key, 3)
    return Params(
        encoder=transformer.init(encoder_key, config),
        pooler=init_linear(pooler_key, config.hidden, config.hidden),
        classifier=init_linear(classifier_key, config.hidden, 1),
    )


def _compute_logits(
    params: Params, inputs: Tokens, config: Config, mask: Array | None, key: Array | None, compute_dtype: ComputeDtype
) -> Array:
    states = transformer.apply(params.encoder, inputs, config=config, mask=mask, key=key, compute_dtype=compute_dtype)
    pooled = apply_linear(params.pooler, pool_sequences(states, inputs, mask, "cls"))
    return apply_linear(params.classifier, ACTIVATIONS[config.head_activation](pooled))[..., 0]


def apply(
    params: Params,
    inputs: Tokens,
    *,
    config: Config,
    mask: Bool[Array, "batch time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "batch ..."]:
    """Score each sequence, which is a tokenized pair. The arguments are those of `transformer.apply`.

    Returns:
        Scores, of shape `[batch_size]`, or `[batch_size, segment_count]` for packed rows.
    """
    return ACTIVATIONS[config.output](_compute_logits(params, inputs, config, mask, key, compute_dtype))


def loss(
    params: Params,
    inputs: Tokens,
    targets: Float[Array, "batch segments"],
    *,
    config: Config,
    mask: Bool[Array, "batch time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
    ranking_loss: RankingLoss = "listnet",
) -> Float[Array, " batch"]:
    """Compute `list_loss` over the logits of each packed row. Its pairs share a query and have the gains `targets`."""
    assert inputs.lengths is not None, "a list of pairs must be packed into one row"
    logits = _compute_logits(params, inputs, config, mask, key, compute_dtype)
    return list_loss(ranking_loss, logits, targets, mask=inputs.lengths > 0, key=key)
