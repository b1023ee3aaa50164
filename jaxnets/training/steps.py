"""The pure core of the loop. These functions work under `jax.jit` and `jax.vmap`."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxnets.errors import InputError
from jaxnets.nn.layers import make_key
from jaxnets.training.architectures import accepts_keyword
from jaxnets.training.device import float32_precision
from jaxnets.training.trees import PyTree

_RESERVED_METRIC_NAMES = {"epoch", "loss"}

type Loss = Callable[..., PyTree]
"""`loss(params, batch, key)` returns each example's loss. `key` is for dropout, and is `None` in validation."""
type Take = Callable[[PyTree, Array], tuple[PyTree, Array]]
"""`take(group, rows)` returns a batch, and a mask that is false for its padding."""


class TrainState(NamedTuple):
    """What one optimizer step passes to the next."""

    params: PyTree
    optimizer_state: optax.OptState
    step: jax.typing.ArrayLike
    carry: PyTree = None


class Totals(NamedTuple):
    """The number of examples, and the sums of their `loss` and auxiliary outputs."""

    count: Array
    sums: dict[str, Array]


class _LossOutputs(NamedTuple):
    totals: Totals
    carry: PyTree


def _sum_examples(name: str, values: jax.typing.ArrayLike, mask: Array) -> Array:
    """Sum over the examples. An auxiliary scalar counts once for each."""
    if jnp.shape(values) != mask.shape and (name == "loss" or jnp.ndim(values)):
        raise InputError(f"the {name} must have one value per example, {mask.shape}, not {jnp.shape(values)}")
    return jnp.where(mask, values, 0).sum(dtype=jnp.float32)


@dataclass(frozen=True)
class Objective:
    """A loss function and its calling convention.

    Attributes:
        loss: Called as `loss(params, batch, key)`, followed by the carry if there is one. It returns the losses, then
            the next carry if there is one, then the auxiliary outputs if `has_aux`.
        has_aux: Whether the loss also returns a dictionary of metrics, each a scalar or one value per example.
        precision: "bfloat16" or "float32". Training passes it as `compute_dtype` to a loss that has that parameter.
    """

    loss: Loss
    has_aux: bool = False
    precision: str = "float32"

    def evaluate(
        self, params: PyTree, batch: PyTree, mask: Array, key: Array | None, carry: PyTree, constants: PyTree
    ) -> tuple[Array, _LossOutputs]:
        """Return a batch's mean loss, with its totals and the next carry."""
        arguments = [params, batch, key] if carry is None else [params, batch, key, carry]
        keywords = {} if constants is None else {"constants": constants}
        if key is not None and accepts_keyword(self.loss, "compute_dtype"):
            keywords["compute_dtype"] = jnp.dtype(self.precision)
        outputs = self.loss(*arguments, **keywords)

        auxiliary_outputs = {}
        if self.has_aux:
            auxiliary_outputs = outputs[-1]
            if not isinstance(auxiliary_outputs, Mapping) or auxiliary_outputs.keys() & _RESERVED_METRIC_NAMES:
                raise InputError("with `has_aux`, the loss must also return a dictionary without 'loss' or 'epoch'")
        if carry is not None:
            losses, carry = outputs[:2]
        elif self.has_aux:
            losses = outputs[0]
        elif isinstance(outputs, tuple):
            raise InputError("the loss returns a tuple; for auxiliary outputs, pass `has_aux=True`")
        else:
            losses = outputs

        metrics = {"loss": losses, **auxiliary_outputs}
        sums = {name: _sum_examples(name, values, mask) for name, values in metrics.items()}
        count = mask.sum(dtype=jnp.float32)
        return sums["loss"] / jnp.maximum(count, 1), _LossOutputs(Totals(count, sums), carry)


def init_state(params: PyTree, optimizer: optax.GradientTransformation, carry: PyTree = None) -> TrainState:
    """Return the state before the first step."""
    return TrainState(params, optimizer.init(params), jnp.zeros((), jnp.int32), carry)


def train_step(
    objective: Objective,
    optimizer: optax.GradientTransformation,
    state: TrainState,
    batch: PyTree,
    mask: Array,
    key: Array,
    constants: PyTree = None,
) -> tuple[TrainState, Totals]:
    """Take one optimizer step on the mean loss of a batch.

    Args:
        objective: The loss.
        optimizer: Any optax optimizer. One that takes `value`, `grad` or `value_fn`, as L-BFGS does, receives them.
        state: The current state.
        batch: The loss's second argument.
        mask: True for the examples that count, with the shape of the losses.
        key: The run's random key, which is folded with the step's index.
        constants: Arrays that are not trained, which the loss receives as `constants`.

    Returns:
        The next state, and the batch's totals before the update.
    """
    step_key = jax.random.fold_in(key, state.step)

    def compute_loss(params: PyTree) -> tuple[Array, _LossOutputs]:
        return objective.evaluate(params, batch, mask, step_key, state.carry, constants)

    with jax.default_matmul_precision(objective.precision):
        (loss, outputs), gradients = jax.value_and_grad(compute_loss, has_aux=True)(state.params)
    updates, optimizer_state = optax.with_extra_args_support(optimizer).update(
        gradients,
        state.optimizer_state,
        state.params,
        value=loss,
        grad=gradients,
        value_fn=lambda params: compute_loss(params)[0],
    )
    params = optax.apply_updates(state.params, updates)
    return TrainState(params, optimizer_state, state.step + 1, outputs.carry), outputs.totals


def _accumulate_steps[State](
    run_step: Callable[[State, Array], tuple[State, Totals]], state: State, rows: Array, step_count: int, has_aux: bool
) -> tuple[State, Totals]:
    """Apply `run_step` to `rows[:step_count]` in a loop whose length may be traced, and add up the totals."""
    rows = jnp.asarray(rows)
    # Tracing the step a second time is slow, so do it only if the metrics' names are unknown.
    names = jax.eval_shape(run_step, state, rows[0])[1].sums if has_aux else ["loss"]
    zero = jnp.zeros((), jnp.float32)

    def accumulate_step(index: Array, loop_state: tuple[State, Totals]) -> tuple[State, Totals]:
        state, totals = loop_state
        state, step_totals = run_step(state, rows[index])
        return state, jax.tree.map(operator.add, totals, step_totals)

    return lax.fori_loop(0, step_count, accumulate_step, (state, Totals(zero, dict.fromkeys(names, zero))))


def run_train_steps(
    objective: Objective,
    optimizer: optax.GradientTransformation,
    take: Take,
    state: TrainState,
    group: PyTree,
    rows: Array,
    step_count: int,
    constants: PyTree = None,
    seed: int | Array = 0,
) -> tuple[TrainState, Totals]:
    """Take an optimizer step on each of the batches `take(group, rows[i])`, for i below `step_count`."""
    key = make_key(seed)

    def run_step(state: TrainState, batch_rows: Array) -> tuple[TrainState, Totals]:
        batch, mask = take(group, batch_rows)
        return train_step(objective, optimizer, state, batch, mask, key, constants)

    return _accumulate_steps(run_step, state, rows, step_count, objective.has_aux)


def run_eval_steps(
    objective: Objective,
    take: Take,
    params: PyTree,
    carry: PyTree,
    group: PyTree,
    rows: Array,
    step_count: int,
    constants: PyTree = None,
) -> tuple[PyTree, Totals]:
    """Return the last carry and the totals of `step_count` batches, without dropout and in full float32."""

    def run_step(carry: PyTree, batch_rows: Array) -> tuple[PyTree, Totals]:
        batch, mask = take(group, batch_rows)
        _, outputs = objective.evaluate(params, batch, mask, None, carry, constants)
        return outputs.carry, outputs.totals

    with float32_precision():
        return _accumulate_steps(run_step, carry, rows, step_count, objective.has_aux)


def run_epochs(
    loss: Loss,
    params: PyTree,
    data: PyTree,
    *,
    optimizer: optax.GradientTransformation,
    key: Array,
    epochs: int,
    batch_size: int = 32,
    has_aux: bool = False,
) -> tuple[PyTree, dict[str, Array]]:
    """Train on shuffled minibatches, as one pure function.

    Unlike `fit`, it has no validation, checkpoints or callbacks, so it can be mapped with `jax.vmap` over initial
    parameters, keys, data and the optimizer's hyperparameters.

    Args:
        loss: `loss(params, batch, key)` returns each example's loss, of shape `[batch_size]`.
        params: The initial parameters.
        data: A pytree of arrays, each of shape `[example_count, ...]`.
        optimizer: Any optax optimizer. It takes `epochs * ceil(example_count / batch_size)` steps.
        key: The random key for shuffling and dropout.
        epochs: The number of passes over `data`.
        batch_size: Examples per step.
        has_aux: Whether `loss` returns a pair of the losses and a dictionary of metrics.

    Returns:
        The final parameters, and the mean `loss` and auxiliary outputs of each epoch, of shape `[epochs]`.
    """
    objective = Objective(loss, has_aux)
    data = jax.tree.map(jnp.asarray, data)
    example_count = len(jax.tree.leaves(data)[0])
    batch_size = min(batch_size, example_count)
    batch_count = math.ceil(example_count / batch_size)
    shuffle_key, dropout_key = jax.random.split(key)

    def run_step(state: TrainState, rows: Array) -> tuple[TrainState, Totals]:
        batch = jax.tree.map(lambda array: array[rows], data)
        return train_step(objective, optimizer, state, batch, rows >= 0, dropout_key)

    def run_epoch(state: TrainState, epoch_key: Array) -> tuple[TrainState, dict[str, Array]]:
        order = jax.random.permutation(epoch_key, example_count)
        order = jnp.pad(order, (0, batch_count * batch_size - example_count), constant_values=-1)
        state, totals = lax.scan(run_step, state, order.reshape(batch_size, batch_count).T)
        return state, {name: sums.sum() / example_count for name, sums in totals.sums.items()}

    state, metrics = lax.scan(run_epoch, init_state(params, optimizer), jax.random.split(shuffle_key, epochs))
    return state.params, metrics
