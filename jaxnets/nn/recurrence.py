"""The `lax.scan` of one recurrent cell, with the batch on the last axis.

This layout makes the weights the left operand of each step's product, which XLA's CPU backend reads in place. It
repacks a right operand at every step, which takes as long as the product itself.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
lazy from jaxtyping import Bool, Float

from jaxnets.nn import cells
from jaxnets.nn.cells import Cell, State
from jaxnets.nn.layers import Dense
from jaxnets.nn.mixed_precision import ComputeDtype, dot, to_bfloat16, transpose_to_bfloat16, uses_bfloat16


class ScanConfig(NamedTuple):
    """The static arguments of a scan."""

    kind: str
    activation: str
    reverse: bool


class StepMasks(NamedTuple):
    """Per-step masks.

    Attributes:
        mask: True at valid steps. Padding leaves the state unchanged.
        truncation_mask: True at steps whose gradient does not propagate to the previous state.
    """

    mask: Bool[Array, "time 1 batch"] | None
    truncation_mask: Bool[Array, " time"] | None


class Resets(NamedTuple):
    """Where a packed row's next sequence starts, and the state that it starts from.

    Attributes:
        mask: True at steps that discard the previous state.
        states: The state that each such step reads instead, of shape `[time, hidden, batch]`. None stands for zeros.
    """

    mask: Bool[Array, "time 1 batch"]
    states: State | None


class ScanOutputs(NamedTuple):
    """The state after the last step, and the hidden state at every step."""

    final_state: State
    outputs: Float[Array, "time hidden batch"]


class _StepResiduals(NamedTuple):
    operands: tuple[Array, ...]
    previous_state: State
    preactivations: tuple[Array, ...]


class _Residuals(NamedTuple):
    layers: tuple[Dense, ...]
    masks: StepMasks
    resets: Resets | None
    steps: _StepResiduals


def _update_valid_states(
    config: ScanConfig, mask: Array | None, state: State, preactivations: tuple[Array, ...]
) -> State:
    next_state = cells.update_state(state, preactivations, config.kind, config.activation, axis=0)
    if mask is None:
        return next_state
    return jax.tree.map(partial(jnp.where, mask), next_state, state)


def _reset_states(resets: Resets, state: State) -> State:
    initial_state = jax.tree.map(jnp.zeros_like, state) if resets.states is None else resets.states
    return jax.tree.map(partial(jnp.where, resets.mask), initial_state, state)


def _cast_operands[Tree](tree: Tree, in_bfloat16: bool) -> Tree:
    return jax.tree.map(to_bfloat16, tree) if in_bfloat16 else tree


def _scan_forward(
    config: ScanConfig,
    in_bfloat16: bool,
    layers: tuple[Dense, ...],
    initial_state: State,
    inputs: Array,
    masks: StepMasks,
    resets: Resets | None,
) -> tuple[ScanOutputs, _Residuals]:
    """Run the scan, and collect the residuals of `_scan_backward`."""
    matrices = [transpose_to_bfloat16(layer.W) if in_bfloat16 else layer.W.T for layer in layers]
    cast = partial(_cast_operands, in_bfloat16=in_bfloat16)

    def run_step(
        state: State, step_inputs: tuple[Array, StepMasks, Resets | None]
    ) -> tuple[State, tuple[Array, _StepResiduals]]:
        x, (mask, is_truncated), step_resets = step_inputs
        if is_truncated is not None:
            state = jax.tree.map(partial(jnp.where, is_truncated), lax.stop_gradient(state), state)
        if step_resets is not None:
            state = _reset_states(step_resets, state)
        operands = cast(cells.build_operands(x, state.s, config.kind, axis=0))
        preactivations = tuple(
            dot(matrix, operand) if layer.b is None else dot(matrix, operand) + layer.b[:, None]
            for matrix, layer, operand in zip(matrices, layers, operands, strict=True)
        )
        next_state = _update_valid_states(config, mask, state, preactivations)
        return next_state, (next_state.s, _StepResiduals(operands, cast(state), cast(preactivations)))

    final_state, (outputs, step_residuals) = lax.scan(
        run_step, initial_state, (inputs, masks, resets), reverse=config.reverse
    )
    return ScanOutputs(final_state, outputs), _Residuals(layers, masks, resets, step_residuals)


def _compute_layer_gradient(operands: Array, d_preactivations: Array, layer: Dense) -> Dense:
    """Compute a layer's gradient as one product over all time steps, which is faster than one per step."""
    operands = operands.transpose(0, 2, 1).reshape(-1, len(layer.W))
    d_preactivations = d_preactivations.swapaxes(0, 1).reshape(-1, len(operands))
    d_preactivations, operands = lax.optimization_barrier((d_preactivations, operands))
    d_W = lax.optimization_barrier(dot(d_preactivations, operands)).T
    d_b = None if layer.b is None else d_preactivations.sum(axis=1, dtype=d_W.dtype)
    return Dense(d_W, d_b)


def _scan_backward(
    config: ScanConfig, in_bfloat16: bool, residuals: _Residuals, gradients: ScanOutputs
) -> tuple[tuple[Dense, ...], State, Array, None, Resets | None]:
    """Backpropagate through time. `d_x` denotes the gradient with respect to `x`."""
    matrices = lax.optimization_barrier([_cast_operands(layer.W, in_bfloat16) for layer in residuals.layers])

    def run_step(
        d_next_state: State, step_inputs: tuple[StepMasks, Resets | None, State, tuple[Array, ...], Array]
    ) -> tuple[State, tuple[Array, tuple[Array, ...], Resets | None]]:
        (mask, is_truncated), step_resets, state, preactivations, d_output = step_inputs
        primals = jax.tree.map(lambda leaf: leaf.astype(jnp.float32), (state, preactivations))
        _, update_vjp = jax.vjp(partial(_update_valid_states, config, mask), *primals)
        d_state, d_preactivations = update_vjp(d_next_state._replace(s=d_next_state.s + d_output))
        d_preactivations = _cast_operands(d_preactivations, in_bfloat16)
        d_operands = jnp.concatenate(jax.tree.map(dot, tuple(matrices), d_preactivations))
        d_x, d_s = jnp.split(d_operands, [len(d_operands) - len(d_output)])
        d_state = d_state._replace(s=d_state.s + d_s)
        d_resets = None
        if step_resets is not None:
            _, reset_vjp = jax.vjp(_reset_states, step_resets, d_state)  # it is linear, so any state will do
            d_resets, d_state = reset_vjp(d_state)
            d_resets = d_resets._replace(mask=None)
        if is_truncated is not None:
            d_state = jax.tree.map(partial(jnp.where, is_truncated, 0), d_state)
        return d_state, (d_x, d_preactivations, d_resets)

    steps = residuals.steps
    d_initial_state, (d_inputs, d_preactivations, d_resets) = lax.scan(
        run_step,
        gradients.final_state,
        (residuals.masks, residuals.resets, steps.previous_state, steps.preactivations, gradients.outputs),
        reverse=not config.reverse,
    )
    d_layers = jax.tree.map(_compute_layer_gradient, steps.operands, d_preactivations, residuals.layers)
    return d_layers, d_initial_state, d_inputs, None, d_resets


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _scan_with_custom_vjp(
    config: ScanConfig,
    in_bfloat16: bool,
    layers: tuple[Dense, ...],
    initial_state: State,
    inputs: Array,
    masks: StepMasks,
    resets: Resets | None,
) -> ScanOutputs:
    outputs, _ = _scan_forward(config, in_bfloat16, layers, initial_state, inputs, masks, resets)
    return outputs


_scan_with_custom_vjp.defvjp(_scan_forward, _scan_backward)


def scan_cell(
    config: ScanConfig,
    cell: Cell,
    initial_state: State,
    inputs: Float[Array, "time features batch"],
    masks: StepMasks,
    resets: Resets | None,
    compute_dtype: ComputeDtype,
) -> ScanOutputs:
    """Run `cell` over `inputs`, starting from `initial_state`, whose arrays have shape `[hidden, batch]`.

    Any `compute_dtype` selects `_scan_backward`, which is faster than autodiff but excludes forward mode.
    """
    layers = cells.fuse_layers(cell, config.kind)
    if compute_dtype is not None and inputs.dtype == cell.W.dtype == jnp.float32:
        in_bfloat16 = uses_bfloat16(compute_dtype, len(cell.W))
        return _scan_with_custom_vjp(config, in_bfloat16, layers, initial_state, inputs, masks, resets)
    outputs, _ = _scan_forward(config, False, layers, initial_state, inputs, masks, resets)
    return outputs
