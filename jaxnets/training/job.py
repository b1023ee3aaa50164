"""The optax loop as a job for the driver: compilation, epochs, validation and early stopping."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

import jax
import numpy as np
import optax
from jax import lax

from jaxnets.serialization import Arrays, Contents
from jaxnets.serialization.contents import join_path
from jaxnets.training import cluster, optimizers
from jaxnets.training.batches import Chunk, Dataset
from jaxnets.training.checkpoint import History, RunFingerprint
from jaxnets.training.compilation import PendingProgram, compile_program
from jaxnets.training.device import float32_precision
from jaxnets.training.driver import Job, Metrics
from jaxnets.training.options import CarryInitializer, DecayMask, Hyperparameters
from jaxnets.training.steps import Objective, Take, Totals, TrainState, run_eval_steps, run_train_steps
from jaxnets.training.trees import PyTree, copy_to_host, flatten_params, unflatten_params

_MAX_STEP_COUNT = np.iinfo(np.int32).max  # the device counts steps in 32 bits


class ValidationMetric(NamedTuple):
    """A validation measure that is not a mean of per-example losses, such as nDCG@10.

    The history records it as `valid_<name>`. `valid_loss` is 1 minus its value, or its value if lower is better.

    Attributes:
        name: What progress and the history call it.
        compute: Returns its value for some parameters.
        data: The arrays that it reads, so that a resumed run can detect a change.
        higher_is_better: Whether early stopping maximises it.
    """

    name: str
    compute: Callable[[PyTree], float]
    data: PyTree = None
    higher_is_better: bool = True

    def convert_loss(self, value: float) -> float:
        """Convert a value of the metric to a loss, or a loss back to a value."""
        return 1 - value if self.higher_is_better else value


@dataclass(frozen=True)
class LoopState:
    """The state on the device, and that of early stopping on the host."""

    train_state: TrainState
    best_params: PyTree = None
    best_loss: float = math.inf
    epochs_since_best: int = 0


def _compute_means(totals: list[Totals]) -> Metrics:
    """Return each metric's mean per example, or none if there were no examples."""
    totals = jax.device_get(totals)
    count = sum(float(total.count) for total in totals)
    if not count:
        return {}
    names = dict.fromkeys(["loss", *totals[0].sums])
    return {name: sum(float(total.sums[name]) for total in totals) / count for name in names}


def _make_zeros(shapes: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def _make_carry(init_carry: CarryInitializer | None, batch_size: int) -> PyTree:
    if init_carry is None:
        return None
    return copy_to_host(compile_program(jax.jit(partial(init_carry, batch_size)).trace())())


class LoopJob[Model](Job[LoopState, Model]):
    """Training by minibatches. One step of the job is a chunk, which the device runs without the host.

    Args:
        objective: The loss.
        params: The initial parameters, which are not modified.
        data: The training data.
        valid: The validation data or metric, evaluated after each epoch.
        hyperparameters: The optimizer's and the loop's settings.
        build_model: Builds the result from the parameters and the history.
        carry: Returns the carry at the start of an epoch, given the batch size.
        constants: Arrays that the loss receives as `constants`.
        decay_mask: Selects the leaves that get weight decay.
    """

    def __init__(
        self,
        objective: Objective,
        params: PyTree,
        data: Dataset,
        valid: Dataset | ValidationMetric | None,
        hyperparameters: Hyperparameters,
        *,
        build_model: Callable[[PyTree, History], Model],
        carry: CarryInitializer | None = None,
        constants: PyTree = None,
        decay_mask: DecayMask | None = None,
    ) -> None:
        self.objective = objective
        self.data = data
        self._params = params
        self._valid = valid
        self._hyperparameters = hyperparameters
        self._build_model = build_model
        self._decay_mask = decay_mask
        self._seed = np.uint32(hyperparameters.seed)
        self._devices = cluster.get_devices()
        self._constants = cluster.replicate(constants, self._devices)
        self._get_chunks = lru_cache(1)(lambda epoch: data.make_chunks(np.random.default_rng([self._seed, epoch])))
        self._get_carry = cache(partial(_make_carry, carry))

        chunks = self._get_chunks(0)
        self._chunk_count = len(chunks)
        self._batch_count = sum(chunk.step_count for chunk in chunks)
        self.fingerprint = RunFingerprint()
        self.step_count = hyperparameters.epochs * self._chunk_count
        self.unit = data.unit
        optimizer_step_count = min(hyperparameters.epochs * self._batch_count, _MAX_STEP_COUNT)
        self.optimizer = optimizers.make_optimizer(hyperparameters, optimizer_step_count, decay_mask)
        peak_learning_rate = 0 if callable(hyperparameters.learning_rate) else hyperparameters.learning_rate
        self._schedule = optimizers.ScheduleInputs(np.float32(peak_learning_rate), np.int32(optimizer_step_count))
        param_shapes = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(np.shape(leaf), jax.dtypes.result_type(leaf)), params
        )
        self.state_shapes = TrainState(
            params=param_shapes,
            optimizer_state=jax.eval_shape(self.optimizer.init, param_shapes),
            step=np.zeros((), np.int32),
            carry=self._get_initial_carry(chunks),
        )
        self._compile_steps()

    def _get_initial_carry(self, chunks: list[Chunk]) -> PyTree:
        return self._get_carry(chunks[0].rows.shape[1])

    def _shard_batches(self, take: Take) -> Take:
        """Split each batch among the devices. JAX then sums their gradients."""
        if len(self._devices) == 1:
            return take
        sharding = cluster.make_sharding(self._devices, cluster.AXIS)
        return lambda group, rows: take(group, lax.with_sharding_constraint(rows, sharding))

    def _count_steps(self, chunks: list[Chunk], group: int) -> int:
        """Return the number of a group's steps in the whole run, given one epoch's `chunks`."""
        return self._hyperparameters.epochs * sum(chunk.step_count for chunk in chunks if chunk.group == group)

    def _make_optimizer(self, schedule: optimizers.ScheduleInputs) -> optax.GradientTransformation:
        """Return `optimizer`, with the default schedule's numbers as traced values."""
        if callable(self._hyperparameters.learning_rate):
            return self.optimizer
        hyperparameters = replace(self._hyperparameters, learning_rate=optimizers.make_schedule(*schedule))
        return optimizers.make_optimizer(hyperparameters, schedule.step_count, self._decay_mask)

    def _train_chunk(
        self, state: TrainState, schedule: optimizers.ScheduleInputs, *arguments: PyTree
    ) -> tuple[TrainState, Totals]:
        take = self._shard_batches(self.data.take)
        return run_train_steps(self.objective, self._make_optimizer(schedule), take, state, *arguments)

    def _compile_steps(self) -> None:
        """Put the data on the devices, and start compiling a program for each group in background threads."""
        replicated = cluster.make_sharding(self._devices)
        jit = partial(jax.jit, in_shardings=replicated, out_shardings=replicated)

        train = jit(self._train_chunk, donate_argnums=0)
        self._train_groups = cluster.replicate(self.data.groups, self._devices)
        self._train_programs: dict[int, PendingProgram] = {}
        chunks = self._get_chunks(0)
        for chunk in chunks:
            if chunk.group not in self._train_programs:
                traced = train.trace(self.state_shapes, *self._get_train_arguments(chunk))
                self._train_programs[chunk.group] = PendingProgram(traced, self._count_steps(chunks, chunk.group))

        self._eval_programs: dict[int, PendingProgram] = {}
        if isinstance(self._valid, Dataset):
            evaluate = jit(partial(run_eval_steps, self.objective, self._shard_batches(self._valid.take)))
            self._eval_groups = cluster.replicate(self._valid.groups, self._devices)
            self._eval_chunks = self._valid.make_chunks(None)
            carry = self._get_initial_carry(self._eval_chunks)
            for chunk in self._eval_chunks:
                if chunk.group not in self._eval_programs:
                    traced = evaluate.trace(self.state_shapes.params, carry, *self._get_eval_arguments(chunk))
                    step_count = self._count_steps(self._eval_chunks, chunk.group)
                    self._eval_programs[chunk.group] = PendingProgram(traced, step_count)

    def _get_train_arguments(self, chunk: Chunk) -> tuple[PyTree, ...]:
        return (
            self._schedule,
            self._train_groups[chunk.group],
            chunk.rows,
            chunk.step_count,
            self._constants,
            self._seed,
        )

    def _get_eval_arguments(self, chunk: Chunk) -> tuple[PyTree, ...]:
        return self._eval_groups[chunk.group], chunk.rows, chunk.step_count, self._constants

    def _run_validation(self, params: PyTree) -> Metrics:
        if isinstance(self._valid, ValidationMetric):
            # An array that spans several devices can't enter the metric's own single-device programs.
            local_params = params if len(self._devices) == 1 else jax.device_get(params)
            with float32_precision():
                value = float(self._valid.compute(local_params))
            return {"loss": self._valid.convert_loss(value), self._valid.name: value}
        carry = self._get_initial_carry(self._eval_chunks)
        totals = []
        for chunk in self._eval_chunks:
            program = self._eval_programs[chunk.group].wait_until_compiled()
            carry, chunk_totals = program(params, carry, *self._get_eval_arguments(chunk))
            totals.append(chunk_totals)
        return _compute_means(totals)

    def _make_train_state(self, params: PyTree) -> TrainState:
        params = copy_to_host(params)  # the steps donate their state
        if self._hyperparameters.optimizer is None:
            optimizer_state = _make_zeros(self.state_shapes.optimizer_state)  # as AdamW's init, without compiling
        else:
            optimizer_state = jax.jit(self.optimizer.init)(params)
        return self.state_shapes._replace(params=params, optimizer_state=optimizer_state)

    def _put_state(self, state: TrainState) -> TrainState:
        """Put the state on the devices, except for the carry, which may be the cached initial one."""
        return cluster.replicate(state._replace(carry=None), self._devices)._replace(carry=state.carry)

    def count_work(self, step_count: int) -> float:
        return self.data.size * step_count / self._chunk_count

    def init_state(self) -> LoopState:
        return LoopState(self._put_state(self._make_train_state(self._params)))

    def run_step(self, state: LoopState, index: int, advance: Callable[[float], None]) -> tuple[LoopState, Metrics]:
        epoch, chunk_index = divmod(index, self._chunk_count)
        chunks = self._get_chunks(epoch)
        chunk = chunks[chunk_index]
        train_state = state.train_state
        if chunk_index == 0:
            train_state = train_state._replace(carry=self._get_initial_carry(chunks))
        program = self._train_programs[chunk.group].wait_until_compiled()
        train_state, totals = program(train_state, *self._get_train_arguments(chunk))
        state = replace(state, train_state=train_state)

        metrics = _compute_means([totals])
        advance(float(totals.count))
        if metrics:
            metrics = {"epoch": (index + 1) / self._chunk_count} | metrics
        if self._valid is None or chunk_index + 1 < self._chunk_count:
            return state, metrics

        valid_metrics = {"epoch": epoch + 1.0} | self._run_validation(train_state.params)
        metrics |= {f"valid_{name}": value for name, value in valid_metrics.items()}
        if valid_metrics["loss"] < state.best_loss:
            return LoopState(train_state, copy_to_host(train_state.params), valid_metrics["loss"]), metrics
        return replace(state, epochs_since_best=state.epochs_since_best + 1), metrics

    def is_finished(self, state: LoopState) -> bool:
        return state.epochs_since_best >= self._hyperparameters.patience

    def describe_metrics(self, metrics: Metrics) -> str:
        if isinstance(self._valid, ValidationMetric) and self._valid.name != "loss":
            metrics = {name: value for name, value in metrics.items() if name != "valid_loss"}
        return super().describe_metrics(metrics)

    def flatten_state(self, state: LoopState) -> Arrays:
        train_state = state.train_state
        arrays = flatten_params(
            {
                "params": train_state.params,
                "step": train_state.step,
                "carry": train_state.carry,
                "best": state.best_params,
            }
        )
        for name, array in optimizers.flatten_optimizer_state(train_state.optimizer_state).items():
            arrays[join_path("optimizer", name)] = array
        if state.best_params is not None:
            arrays["best_loss"] = np.asarray(state.best_loss)
            arrays["epochs_since_best"] = np.asarray(state.epochs_since_best)
        return arrays

    def unflatten_state(self, arrays: Arrays) -> LoopState:
        select_arrays = Contents("", arrays=arrays).select_arrays
        shapes = self.state_shapes
        train_state = TrainState(
            params=unflatten_params(select_arrays("params"), shapes.params),
            optimizer_state=optimizers.unflatten_optimizer_state(select_arrays("optimizer"), shapes.optimizer_state),
            step=unflatten_params(select_arrays("step"), shapes.step),
            carry=copy_to_host(unflatten_params(select_arrays("carry"), shapes.carry)),
        )
        train_state = self._put_state(train_state)
        if "best_loss" not in arrays:
            return LoopState(train_state)
        best_params = unflatten_params(select_arrays("best"), shapes.params)
        return LoopState(train_state, best_params, float(arrays["best_loss"]), int(arrays["epochs_since_best"]))

    def migrate_state(self, arrays: Arrays, step: int) -> LoopState:
        """Restart Adam's moments, move the schedule to `step`, and validate the best parameters again."""
        select_arrays = Contents("", arrays=arrays).select_arrays
        epoch, chunk_index = divmod(step, self._chunk_count)
        completed_chunks = self._get_chunks(epoch)[:chunk_index]
        batch_index = epoch * self._batch_count + sum(chunk.step_count for chunk in completed_chunks)
        train_state = self._make_train_state(unflatten_params(select_arrays("params"), self.state_shapes.params))
        train_state = train_state._replace(
            optimizer_state=optimizers.set_schedule_step(train_state.optimizer_state, batch_index),
            step=np.asarray(batch_index, np.int32),
        )
        train_state = self._put_state(train_state)
        if self._valid is None or epoch == 0 or not select_arrays("best"):
            return LoopState(train_state)
        best_params = unflatten_params(select_arrays("best"), self.state_shapes.params)
        best_loss = self._run_validation(cluster.replicate(best_params, self._devices))["loss"]
        return LoopState(train_state, best_params, best_loss)

    def migrate_history(self, history: History) -> History:
        if isinstance(self._valid, ValidationMetric) and "valid_loss" in history:
            return {f"valid_{self._valid.name}": list(map(self._valid.convert_loss, history["valid_loss"]))} | history
        return history

    def build_model(self, state: LoopState, history: History) -> Model:
        params = state.train_state.params if state.best_params is None else state.best_params
        return self._build_model(jax.device_put(copy_to_host(params)), history)
