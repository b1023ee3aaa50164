"""Explicit backpropagation: the delta rule for a sigmoid MLP with squared error. It equals `jax.grad`."""

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Float

from jaxnets.errors import InputError
from jaxnets.nn import mlp
from jaxnets.nn.layers import Dense
from jaxnets.nn.mixed_precision import matmul


def output_delta(prediction: Array, target: Array) -> Array:
    """Compute the error term of the output layer, δ = (ŷ − y)·ŷ(1 − ŷ).

    Tutorials often print (y − ŷ), with which Δw = −α·δ·x would increase the loss.
    """
    return (prediction - target) * prediction * (1 - prediction)


def hidden_delta(
    x: Float[Array, "... units"], W: Float[Array, "units next"], next_delta: Float[Array, "... next"]
) -> Float[Array, "... units"]:
    """Compute the error term of a hidden layer, δ_j = (Σ_n δ_n w_nj)·x_j(1 − x_j).

    Args:
        x: The layer's activations, of shape `[..., units]`.
        W: The next layer's weights, of shape `[units, next_units]`.
        next_delta: The next layer's error term, of shape `[..., next_units]`.

    Returns:
        δ, of shape `[..., units]`.
    """
    return matmul(next_delta, W.T) * x * (1 - x)


def weight_change(
    x: Float[Array, "... inputs"], delta: Float[Array, "... units"], rate: float
) -> Float[Array, "inputs units"]:
    """Compute the weight update Δw = −α·δ·x, summed over the examples.

    Args:
        x: The layer's inputs, of shape `[..., input_size]`.
        delta: The layer's error term, of shape `[..., units]`.
        rate: The learning rate α.

    Returns:
        Δw, of shape `[input_size, units]`.
    """
    return -rate * matmul(x.reshape(-1, x.shape[-1]).T, delta.reshape(-1, delta.shape[-1]))


def deltas(params: mlp.Params, inputs: Array, targets: Array, *, config: mlp.Config) -> tuple[Array, ...]:
    """Compute each layer's δ: the gradient of ½ Σ (y − ŷ)² with respect to its pre-activations.

    Args:
        params: The MLP's layers.
        inputs: Shape `[..., input_size]`.
        targets: Shape `[..., output_size]`.
        config: A configuration whose activations are all sigmoid.

    Returns:
        One array per layer, from first to last.

    References:
        Rumelhart, Hinton and Williams, "Learning representations by back-propagating errors", 1986.
    """
    has_hidden_layer = len(params) > 1
    if config.output != "sigmoid" or (has_hidden_layer and config.activation != "sigmoid"):
        raise InputError("the delta rule requires `activation='sigmoid'` and `output='sigmoid'`; use jax.grad")
    activations = mlp.forward(params, inputs, config=config).activations
    layer_deltas = [output_delta(activations[-1], targets)]
    for index in reversed(range(1, len(params))):
        layer_deltas.insert(0, hidden_delta(activations[index], params[index].W, layer_deltas[0]))
    return tuple(layer_deltas)


def step(params: mlp.Params, inputs: Array, targets: Array, *, config: mlp.Config, rate: float) -> mlp.Params:
    """Return the parameters after one step of the delta rule with learning rate `rate`; see `deltas`."""
    layer_inputs = mlp.forward(params, inputs, config=config).activations[:-1]
    layer_deltas = deltas(params, inputs, targets, config=config)
    updates = []
    for layer, x, delta in zip(params, layer_inputs, layer_deltas, strict=True):
        # A bias is the weight of a constant input of 1.
        bias_update = None if layer.b is None else weight_change(jnp.ones_like(x[..., :1]), delta, rate)[0]
        updates.append(Dense(weight_change(x, delta, rate), bias_update))
    return jax.tree.map(jnp.add, tuple(params), tuple(updates))
