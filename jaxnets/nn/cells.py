"""Recurrent cells: Elman (1990), the GRU (Cho et al., 2014) and the LSTM (Hochreiter and Schmidhuber, 1997).

A step has two parts. The layers of `fuse_layers` map the operands of `build_operands` to the pre-activations of all
gates, and `update_state` maps those to the next state.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import sigmoid
lazy from jaxtyping import Float

from jaxnets.nn.choices import GATE_COUNTS
from jaxnets.nn.layers import ACTIVATIONS, Dense, apply_dense, init_glorot
from jaxnets.nn.mixed_precision import ComputeDtype


class Cell(NamedTuple):
    """The parameters of a cell, with its gates concatenated along the last axis.

    The GRU's order is reset, update, candidate. The LSTM's is input, forget, candidate, output.

    Attributes:
        U: The input weights.
        W: The recurrent weights.
        b: The bias.
        b_reset: The GRU's recurrent candidate bias, which the reset gate scales.
    """

    U: Float[Array, "features gates*hidden"]
    W: Float[Array, "hidden gates*hidden"]
    b: Float[Array, " gates*hidden"] | None = None
    b_reset: Float[Array, " hidden"] | None = None


class State(NamedTuple):
    """The state of a cell.

    Attributes:
        s: The hidden state, which is also the output.
        c: The LSTM's cell state.
    """

    s: Float[Array, "... hidden"]
    c: Float[Array, "... hidden"] | None = None


def init(key: Array, kind: str, features: int, hidden: int, bias: bool = True) -> Cell:
    """Initialize a cell.

    Args:
        key: A PRNG key.
        kind: elman, gru or lstm.
        features: The input size.
        hidden: The state size.
        bias: Whether the cell has biases.

    Returns:
        Glorot weights and zero biases, except for a bias of 1 on the LSTM's forget gate and the GRU's update gate,
        which lets gradients flow through time from the start.
    """
    input_key, recurrent_key = jax.random.split(key)
    gate_size = GATE_COUNTS[kind] * hidden
    U = init_glorot(input_key, features, gate_size)
    W = init_glorot(recurrent_key, hidden, gate_size)
    if kind == "elman":
        W = W / 2  # a spectral radius below 1, so that the state neither saturates nor explodes
    if not bias:
        return Cell(U, W)
    b = jnp.zeros(gate_size)
    if kind != "elman":
        b = b.at[hidden : 2 * hidden].set(1)
    return Cell(U, W, b, jnp.zeros(hidden) if kind == "gru" else None)


def init_state(cell: Cell, kind: str, batch_shape: tuple[int, ...] = ()) -> State:
    """Return the initial state s_{−1} = 0, of shape `[*batch_shape, hidden]`."""
    shape = (*batch_shape, len(cell.W))
    cell_state = jnp.zeros(shape, cell.W.dtype) if kind == "lstm" else None
    return State(jnp.zeros(shape, cell.W.dtype), cell_state)


def fuse_layers(cell: Cell, kind: str) -> tuple[Dense, ...]:
    """Express x·U + s·W + b as one layer, or two for the GRU, whose reset gate scales only the recurrent term."""
    if kind != "gru":
        return (Dense(jnp.concatenate([cell.U, cell.W]), cell.b),)
    recurrent_bias = None if cell.b_reset is None else jnp.pad(cell.b_reset, (2 * len(cell.W), 0))
    return Dense(cell.U, cell.b), Dense(cell.W, recurrent_bias)


def build_operands(x: Array, s: Array, kind: str, axis: int = -1) -> tuple[Array, ...]:
    """Return the input of each layer of `fuse_layers`. `axis` is the feature axis."""
    if kind == "gru":
        return x, s
    return (jnp.concatenate([x, s], axis),)


def _update_gru(state: State, input_term: Array, recurrent_term: Array, axis: int) -> State:
    input_reset, input_update, input_candidate = jnp.split(input_term, 3, axis)
    recurrent_reset, recurrent_update, recurrent_candidate = jnp.split(recurrent_term, 3, axis)
    reset_gate = sigmoid(input_reset + recurrent_reset)
    update_gate = sigmoid(input_update + recurrent_update)
    candidate = jnp.tanh(input_candidate + reset_gate * recurrent_candidate)
    return State(candidate + update_gate * (state.s - candidate))


def _update_lstm(state: State, preactivations: Array, axis: int) -> State:
    assert state.c is not None
    input_gate, forget_gate, candidate, output_gate = jnp.split(preactivations, 4, axis)
    c = sigmoid(forget_gate) * state.c + sigmoid(input_gate) * jnp.tanh(candidate)
    return State(sigmoid(output_gate) * jnp.tanh(c), c)


def update_state(state: State, preactivations: tuple[Array, ...], kind: str, activation: str, axis: int = -1) -> State:
    """Compute the next state from the outputs of the layers of `fuse_layers`. `axis` is the feature axis."""
    if kind == "elman":
        return State(ACTIVATIONS[activation](preactivations[0]))
    if kind == "gru":
        return _update_gru(state, preactivations[0], preactivations[1], axis)
    return _update_lstm(state, preactivations[0], axis)


def step(
    cell: Cell,
    state: State,
    x: Float[Array, "... features"],
    kind: str,
    activation: str = "tanh",
    *,
    compute_dtype: ComputeDtype = None,
) -> State:
    """Advance a cell by one time step. For Elman's cell, s_t = f(x_t·U + s_{t−1}·W + b).

    Args:
        cell: The parameters.
        state: The previous state, with arrays of shape `[..., hidden]`.
        x: The input, of shape `[..., features]`.
        kind: elman, gru or lstm.
        activation: The activation f of Elman's cell.
        compute_dtype: The dtype of the operands of large products; see `matmul`.

    Returns:
        The next state.
    """
    preactivations = tuple(
        apply_dense(layer, operand, compute_dtype=compute_dtype)
        for layer, operand in zip(fuse_layers(cell, kind), build_operands(x, state.s, kind), strict=True)
    )
    return update_state(state, preactivations, kind, activation)
