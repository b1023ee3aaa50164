"""Recurrent networks with any cell, stacked or bidirectional."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.errors import InputError, check_integer, check_number
from jaxnets.nn import cells
from jaxnets.nn.cells import Cell, State
from jaxnets.nn.choices import MAX_DROPOUT, check_cell
from jaxnets.nn.layers import apply_dropout, split_key, zero_padding
from jaxnets.nn.losses import squared_error
from jaxnets.nn.mixed_precision import ComputeDtype
from jaxnets.nn.recurrence import Resets, ScanConfig, StepMasks, scan_cell

type Params = tuple[tuple[Cell, ...], ...]
"""For each layer, the forward cell and, in a bidirectional network, the backward cell."""

type States = tuple[tuple[State, ...], ...]
"""The state of each cell, in the structure of `Params`."""


@dataclass(frozen=True)
class Config:
    """The architecture of a recurrent network.

    Attributes:
        features: The input size.
        hidden: The state size of each cell.
        cell: elman, gru or lstm.
        layers: The number of stacked layers.
        bidirectional: Whether each layer also has a cell that runs backward in time.
        activation: The activation of Elman's cell: tanh or relu.
        bias: Whether the cells have biases.
        dropout: The dropout rate between layers.
        truncate: The window, in steps, of truncated backpropagation through time. It does not change the outputs.
    """

    features: int
    hidden: int
    cell: str = "lstm"
    layers: int = 1
    bidirectional: bool = False
    activation: str = "tanh"
    bias: bool = True
    dropout: float = 0.0
    truncate: int | None = None

    def __post_init__(self) -> None:
        check_integer("features", self.features)
        check_integer("hidden", self.hidden)
        check_integer("layers", self.layers)
        if self.truncate is not None:
            check_integer("truncate", self.truncate)
        check_cell(self.cell, self.activation)
        check_number("dropout", self.dropout, allow_zero=True, maximum=MAX_DROPOUT)

    @property
    def direction_count(self) -> int:
        """The number of cells in each layer."""
        return 2 if self.bidirectional else 1

    @property
    def output_size(self) -> int:
        """The size of each layer's output, with its directions concatenated."""
        return self.hidden * self.direction_count


def init(key: Array, config: Config) -> Params:
    """Initialize every cell; see `cells.init`."""
    input_sizes = [config.features] + [config.output_size] * (config.layers - 1)
    keys = jax.random.split(key, (config.layers, config.direction_count))
    return tuple(
        tuple(cells.init(cell_key, config.cell, input_size, config.hidden, config.bias) for cell_key in layer_keys)
        for input_size, layer_keys in zip(input_sizes, keys, strict=True)
    )


def init_states(params: Params, config: Config, batch_shape: tuple[int, ...] = ()) -> States:
    """Return a zero state of shape `[*batch_shape, hidden]` for every cell."""
    return tuple(tuple(cells.init_state(cell, config.cell, batch_shape) for cell in layer) for layer in params)


def _make_truncation_mask(step_count: int, window: int | None, *, reverse: bool) -> Array | None:
    """Mark the first step of every window but the first, in the order in which the scan visits them."""
    if window is None:
        return None
    steps = jnp.arange(step_count)
    mask = (steps % window == 0) & (steps > 0)
    return mask[::-1] if reverse else mask


def run(
    params: Params,
    inputs: Float[Array, "... time features"],
    *,
    config: Config,
    states: States | None = None,
    mask: Bool[Array, "... time"] | None = None,
    starts: Bool[Array, "... time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> tuple[Float[Array, "... time outputs"], States]:
    """Run the network over a sequence, from given states.

    Args:
        params: The cells, from `init`.
        inputs: Shape `[..., time, features]`.
        config: The architecture.
        states: The initial states. Defaults to zeros.
        mask: True at valid steps, of shape `[..., time]`. Padding leaves the state unchanged and outputs zeros.
        starts: For rows that pack several sequences, true at the first step of each. No state crosses a boundary.
            `states` then have a time axis, `[..., time, hidden]`, and a sequence starts from those at its first step.
        key: A PRNG key, which enables dropout.
        compute_dtype: The dtype of the operands of large products; see `matmul`.

    Returns:
        The top layer's outputs, of shape `[..., time, output_size]`, and the final states.
    """
    *batch_shape, step_count, _ = inputs.shape

    def to_batch_last(array: Array) -> Array:
        return jnp.moveaxis(array.reshape(math.prod(batch_shape), *array.shape[len(batch_shape) :]), 0, -1)

    def to_batch_first(array: Array) -> Array:
        return jnp.moveaxis(array, -1, 0).reshape(*batch_shape, *array.shape[:-1])

    def prepare_states(cell: Cell, state: State | None, reverse: bool) -> tuple[State, Resets | None]:
        state = jax.tree.map(to_batch_last, state)
        zero_state = jax.tree.map(to_batch_last, cells.init_state(cell, config.cell, tuple(batch_shape)))
        if starts is None:
            return state or zero_state, None
        is_first_visited = jnp.roll(starts, -1, axis=-1) if reverse else starts
        return zero_state, Resets(to_batch_last(is_first_visited)[:, None, :], state)

    x = to_batch_last(jnp.asarray(inputs, jnp.result_type(inputs, params[0][0].U)))
    if mask is not None:
        mask = to_batch_last(jnp.asarray(mask, bool))[:, None, :]
    x = zero_padding(x, mask)

    dropout_keys = [None, *split_key(key, len(params) - 1)]
    all_states = states or [[None] * len(layer) for layer in params]
    final_states = []
    for layer, layer_states, dropout_key in zip(params, all_states, dropout_keys, strict=True):
        x = apply_dropout(x, config.dropout, dropout_key)
        scans = []
        for cell, state, reverse in zip(layer, layer_states, (False, True), strict=False):
            scan_config = ScanConfig(config.cell, config.activation, reverse)
            masks = StepMasks(mask, _make_truncation_mask(step_count, config.truncate, reverse=reverse))
            initial_state, resets = prepare_states(cell, state, reverse)
            scans.append(scan_cell(scan_config, cell, initial_state, x, masks, resets, compute_dtype))
        x = jnp.concatenate([scan.outputs for scan in scans], axis=1)
        final_states.append(tuple(jax.tree.map(to_batch_first, scan.final_state) for scan in scans))
    return to_batch_first(zero_padding(x, mask)), tuple(final_states)


def apply(
    params: Params,
    inputs: Float[Array, "... time features"],
    *,
    config: Config,
    mask: Bool[Array, "... time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... time outputs"]:
    """Compute an output for each time step (many to many). The arguments are those of `run`.

    Examples:
        >>> config = Config(features=3, hidden=4, cell="gru", layers=2, bidirectional=True)
        >>> apply(init(jax.random.key(0), config), jnp.ones((5, 7, 3)), config=config).shape
        (5, 7, 8)
    """
    outputs, _ = run(params, inputs, config=config, mask=mask, key=key, compute_dtype=compute_dtype)
    return outputs


def loss(
    params: Params,
    inputs: Float[Array, "... time features"],
    targets: Float[Array, "... time outputs"],
    *,
    config: Config,
    mask: Bool[Array, "... time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... time"]:
    """Compute the squared error between `apply` and `targets` at each time step. Padding has a loss of zero."""
    outputs = apply(params, inputs, config=config, mask=mask, key=key, compute_dtype=compute_dtype)
    return squared_error(outputs, zero_padding(targets, mask))


def encode(
    params: Params,
    inputs: Float[Array, "... time features"],
    *,
    config: Config,
    mask: Bool[Array, "... time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... outputs"]:
    """Return the top layer's final state in each direction, concatenated (many to one); see `run`."""
    _, states = run(params, inputs, config=config, mask=mask, key=key, compute_dtype=compute_dtype)
    return jnp.concatenate([state.s for state in states[-1]], axis=-1)


def expand(
    params: Params,
    x: Float[Array, "... features"],
    steps: int,
    *,
    config: Config,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... steps outputs"]:
    """Compute the outputs of `steps` time steps that all have the input `x` (one to many); see `run`."""
    inputs = jnp.repeat(x[..., None, :], steps, axis=-2)
    return apply(params, inputs, config=config, key=key, compute_dtype=compute_dtype)


def advance(
    params: Params,
    states: States,
    x: Float[Array, "... features"],
    *,
    config: Config,
    compute_dtype: ComputeDtype = None,
) -> tuple[Float[Array, "... outputs"], States]:
    """Advance every layer by one time step, for autoregressive decoding.

    Args:
        params: The cells of a unidirectional network.
        states: The previous states, from `init_states`, `run` or `advance`.
        x: The input, of shape `[..., features]`.
        config: The architecture.
        compute_dtype: The dtype of the operands of large products; see `matmul`.

    Returns:
        The top layer's output, of shape `[..., hidden]`, and the next states.
    """
    if config.bidirectional:
        raise InputError("a single step requires `bidirectional=False`: a backward cell needs the whole sequence")
    next_states = []
    for (cell,), (state,) in zip(params, states, strict=True):
        next_state = cells.step(cell, state, x, config.cell, config.activation, compute_dtype=compute_dtype)
        next_states.append((next_state,))
        x = next_state.s
    return x, tuple(next_states)
