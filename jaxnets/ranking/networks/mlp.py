"""An ensemble of MLP scorers, which train side by side under `vmap`."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.nn import mlp
from jaxnets.nn.layers import Dense, split_key, zero_padding
from jaxnets.nn.mixed_precision import ComputeDtype
from jaxnets.nn.ranking import RankingLoss, list_loss

DEFAULT_LOSS = "listnet"
_OUTPUT_SCALE = 0.1  # keeps the first scores close to 0

type Params = tuple[Dense, ...]
"""An MLP's layers. Every array has a leading axis for the members of the ensemble."""


@dataclass(frozen=True)
class Config:
    """The architecture of the ensemble.

    Attributes:
        feature_count: The number of features.
        hidden: The sizes of each member's hidden layers.
        ensemble: The number of members.
        dropout: The dropout rate after each hidden layer.
    """

    feature_count: int
    hidden: tuple[int, ...] = (32,)
    ensemble: int = 8
    dropout: float = 0.1


def _make_member_config(config: Config) -> mlp.Config:
    return mlp.Config((config.feature_count, *config.hidden, 1), dropout=config.dropout)


def init(key: Array, config: Config) -> Params:
    """Initialize each member independently."""
    init_member = partial(mlp.init, config=_make_member_config(config))
    *hidden_layers, output_layer = jax.vmap(init_member)(jax.random.split(key, config.ensemble))
    return (*hidden_layers, output_layer._replace(W=_OUTPUT_SCALE * output_layer.W))


def make_decay_mask(params: Params) -> Params:
    """Select the weights for weight decay. The default rule would take the stacked biases for matrices."""
    return tuple(layer._replace(W=True, b=False) for layer in params)  # ty: ignore[invalid-argument-type]


def set_output_bias(params: Params, value: float) -> Params:
    """Return the parameters with `value` as every member's output bias."""
    *hidden_layers, output_layer = params
    return (*hidden_layers, output_layer._replace(b=jnp.full((len(output_layer.W), 1), value, jnp.float32)))


def _score_members(
    params: Params, inputs: Array, config: Config, key: Array | None, compute_dtype: ComputeDtype
) -> Float[Array, "members ..."]:
    member_config = _make_member_config(config)

    def score_member(member_params: mlp.Params, member_key: Array | None) -> Array:
        outputs = mlp.apply(member_params, inputs, config=member_config, key=member_key, compute_dtype=compute_dtype)
        return outputs[..., 0]

    member_keys = None if key is None else jax.random.split(key, config.ensemble)
    return jax.vmap(score_member)(params, member_keys)


def apply(
    params: Params,
    inputs: Float[Array, "... list features"],
    *,
    config: Config,
    mask: Bool[Array, "... list"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... list"]:
    """Compute the members' mean score for each document.

    Args:
        params: The layers, from `init`.
        inputs: Scaled features, of shape `[..., list_size, feature_count]`.
        config: The architecture.
        mask: True for valid documents, of shape `[..., list_size]`. The others score 0.
        key: A PRNG key, which enables dropout.
        compute_dtype: The dtype of the operands of large products.

    Returns:
        Scores, of shape `[..., list_size]`.
    """
    scores = _score_members(params, zero_padding(inputs, mask), config, key, compute_dtype)
    return zero_padding(scores.mean(axis=0), mask)


def loss(
    params: Params,
    inputs: Float[Array, "... list features"],
    targets: Float[Array, "... list"],
    *,
    config: Config,
    mask: Bool[Array, "... list"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
    ranking_loss: RankingLoss = DEFAULT_LOSS,
) -> Float[Array, "..."]:
    """Compute each list's loss, averaged over the members, so that each member learns on its own.

    `targets` are gains from 0 to 1, and `ranking_loss` is as in `nn.ranking.list_loss`. See `apply` for the rest.
    """
    dropout_key, loss_key = split_key(key, 2)
    scores = _score_members(params, zero_padding(inputs, mask), config, dropout_key, compute_dtype)
    return list_loss(ranking_loss, scores, targets, mask=mask, key=loss_key).mean(axis=0)
