"""Word-vector training as a job for the driver. One step of the job is one cycle of the plan."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxnets.embeddings import sgd, workers
from jaxnets.embeddings.dataset import Dataset
from jaxnets.embeddings.model import WordVectors
from jaxnets.embeddings.objectives import Loss, Params
from jaxnets.embeddings.plan import Plan
from jaxnets.embeddings.sampler import Round, Sampler
from jaxnets.errors import InputError
from jaxnets.resources import count_cores
from jaxnets.serialization import Arrays, expect_array
from jaxnets.training import cluster
from jaxnets.training.checkpoint import History, RunFingerprint
from jaxnets.training.driver import Job, Metrics

_LOSS_TOLERANCE = 1.05  # the loss is estimated from a sample of the batches
_MAX_BASE_LOSS_FACTOR = 2  # bounds a base model's starting loss, whose first estimate may already have diverged

type Replicas = list[Params]
"""The tables on each of this process's devices."""


class DivergenceError(InputError):
    """A run ended with a higher loss than it started with."""


class EmbeddingJob(Job[Replicas, WordVectors]):
    """Trains on a plan's devices. Use it as a context manager, which owns its threads."""

    unit = "words"

    def __init__(self, dataset: Dataset, plan: Plan) -> None:
        config = plan.config
        self.step_count = plan.cycle_count
        self.fingerprint = self._make_fingerprint(dataset, plan)
        self._dataset = dataset
        self._plan = plan
        self._table_shape = (len(dataset.corpus.words), config.dim)
        self._step_config = sgd.StepConfig(config.objective, plan.block.window, config.negatives, plan.block.group_size)
        self._is_complete = False

        self._devices = cluster.get_devices()[: plan.device_count]
        self._local_devices = [device for device in self._devices if device.process_index == jax.process_index()]
        self._workers_per_device = plan.worker_count // plan.device_count
        first_worker = self._devices.index(self._local_devices[0]) * self._workers_per_device
        self._local_workers = range(first_worker, first_worker + len(self._local_devices) * self._workers_per_device)
        word_weights = sgd.WordWeights(plan.importance, plan.rate_scales)
        self._word_weights = [jax.device_put(word_weights, device) for device in self._local_devices]

        self._sampler = Sampler(dataset.corpus, plan)
        self._sampled_cycles: dict[int, list[Future[list[Round]]]] = {}
        self._sampling_pool = ThreadPoolExecutor(count_cores())
        self._training_pool = ThreadPoolExecutor(max(2, count_cores()))
        self._compilations = [self._training_pool.submit(compile_step) for compile_step in self._list_compilations()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sampling_pool.shutdown(cancel_futures=True)
        self._training_pool.shutdown(cancel_futures=True)

    @staticmethod
    def _make_fingerprint(dataset: Dataset, plan: Plan) -> RunFingerprint:
        digests = {"the text": dataset.corpus.digest}
        released_digests = dict(digests)
        if base_digest := dataset.compute_base_digest():
            digests["the `from_` model"] = base_digest
            released_digests["the --from model"] = base_digest
        return RunFingerprint(asdict(plan.config) | {"tokenizer": dataset.tokenizer}, digests, released_digests)

    def _list_compilations(self) -> list[Callable[[], object]]:
        """Return functions that fill JAX's cache, so that compiling overlaps initialising and sampling."""
        sharding = jax.sharding.make_single_device_sharding(self._local_devices[0])

        def describe_array(shape: tuple[int, ...], dtype: type = np.float32) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

        params = Params._make([describe_array(self._table_shape)] * 2)
        batches, selection = self._sampler.make_empty_round()
        arguments = (params, batches, self._word_weights[0])
        if selection is None:
            return [lambda: workers.train_directly.lower(*arguments, self._step_config).compile()]
        row_count = self._plan.row_capacity
        deltas = Params._make([describe_array((row_count, self._plan.config.dim))] * 2)
        update = workers.Update._make([describe_array((row_count,), np.int32), deltas])
        return [
            lambda: workers.compute_update.lower(*arguments, selection, self._step_config).compile(),
            lambda: workers.apply_update.lower(params, update).compile(),
        ]

    def _wait_until_compiled(self) -> None:
        for compilation in self._compilations:
            compilation.result()

    def count_work(self, step_count: int) -> float:
        return int(self._dataset.corpus.counts.sum()) * self._plan.epochs * step_count / self.step_count

    def _replicate_table(self, table: np.ndarray) -> list[jax.Array]:
        """Copy `table` into a buffer of JAX's own on each device, which can then be donated."""
        return jax.block_until_ready([jax.device_put(table, device, may_alias=False) for device in self._local_devices])

    def init_state(self) -> Replicas:
        # One table at a time, so that the peak memory is that of two.
        config = self._plan.config
        inputs = self._replicate_table(self._dataset.init_inputs(config.dim, config.seed))
        outputs = self._replicate_table(self._dataset.init_outputs(config.dim))
        return list(map(Params, inputs, outputs, strict=True))

    def flatten_state(self, state: Replicas) -> Arrays:
        return {name: np.asarray(table) for name, table in state[0]._asdict().items()}

    def unflatten_state(self, arrays: Arrays) -> Replicas:
        tables = [self._replicate_table(expect_array(arrays, name, self._table_shape)) for name in Params._fields]
        return list(map(Params, *tables, strict=True))

    def migrate_state(self, arrays: Arrays, step: int) -> Replicas:
        interleaved = arrays["table"][: 2 * self._table_shape[0]]
        return self.unflatten_state({"inputs": interleaved[0::2], "outputs": interleaved[1::2]})

    def _take_rounds(self, cycle: int) -> list[list[Round]]:
        """Return each local worker's rounds. Later cycles are sampled meanwhile, by any core that is idle."""
        for index in range(cycle, min(cycle + 1 + self._plan.prefetch_count, self.step_count)):
            if index not in self._sampled_cycles:
                self._sampled_cycles[index] = [
                    self._sampling_pool.submit(self._sampler.sample_rounds, index, worker)
                    for worker in self._local_workers
                ]
        return [future.result() for future in self._sampled_cycles.pop(cycle)]

    def _exchange_updates(self, updates: list[workers.Update]) -> list[list[workers.Update]]:
        """Return, for each local device, the updates of all devices' workers."""
        if len(self._devices) == 1:
            return [updates]
        row_count = int(cluster.gather(max(len(update.word_ids) for update in updates)).max())

        def pad_rows(array: jax.Array) -> jax.Array:
            missing_count = row_count - len(array)
            return jnp.pad(array, [(0, missing_count), (0, 0)][: array.ndim]) if missing_count else array

        updates = jax.tree.map(pad_rows, updates)
        stride = self._workers_per_device
        # Collective operations must start in the same order everywhere.
        gathered = [
            jax.block_until_ready(workers.gather_updates(updates[slot::stride], self._devices))
            for slot in range(stride)
        ]
        return [list(device_updates) for device_updates in zip(*gathered, strict=True)]

    def _run_round(self, state: Replicas, rounds: Sequence[Round]) -> tuple[Replicas, list[Loss]]:
        """Run one round of each local worker, and merge the results."""
        if self._plan.worker_count == 1:
            params, loss = workers.train_directly(state[0], rounds[0].batches, self._word_weights[0], self._step_config)
            return [params], [loss]

        def run_worker(index: int) -> tuple[workers.Update, Loss]:
            device_index = index // self._workers_per_device
            batches, selection = rounds[index]
            arguments = (state[device_index], batches, self._word_weights[device_index], selection, self._step_config)
            return jax.block_until_ready(workers.compute_update(*arguments))

        updates, losses = zip(*self._training_pool.map(run_worker, range(len(rounds))), strict=True)
        merged_state = []
        for params, device_updates in zip(state, self._exchange_updates(list(updates)), strict=True):
            for update in device_updates:
                params = workers.apply_update(params, update)
            merged_state.append(params)
        return jax.block_until_ready(merged_state), list(losses)

    def run_step(self, state: Replicas, index: int, advance: Callable[[float], None]) -> tuple[Replicas, Metrics]:
        worker_rounds = self._take_rounds(index)
        self._wait_until_compiled()
        losses = []
        for rounds in zip(*worker_rounds, strict=True):
            state, round_losses = self._run_round(state, rounds)
            losses += [loss for loss, (batches, _) in zip(round_losses, rounds, strict=True) if batches.step_count]
            advance(self.count_work(1) / self._plan.round_count)
        self._is_complete = index + 1 == self.step_count

        local_sums = np.reshape(jax.device_get(losses), (-1, 2)).sum(axis=0, dtype=np.float64)
        total, prediction_count = cluster.gather(local_sums).sum(axis=0).tolist()
        if not prediction_count:
            return state, {}
        return state, {"epoch": self._plan.epochs * (index + 1) / self.step_count, "loss": total / prediction_count}

    def _check_convergence(self, losses: list[float]) -> None:
        config = self._plan.config
        # Output vectors of zero predict uniformly.
        if config.objective == "softmax":
            initial_loss = math.log(self._table_shape[0])
        else:
            initial_loss = (1 + config.negatives) * math.log(2)
        base = self._dataset.base
        if base is not None and base.output_vectors is not None:
            initial_loss = min(max(losses[0], initial_loss), _MAX_BASE_LOSS_FACTOR * initial_loss)
        if losses[-1] > _LOSS_TOLERANCE * initial_loss:
            raise DivergenceError(
                f"training diverged: the loss rose from {initial_loss:.3g} to {losses[-1]:.3g}, so nothing was saved; "
                f"lower `learning_rate`, which was {self._plan.learning_rate:g}"
            )

    def build_model(self, state: Replicas, history: History) -> WordVectors:
        if not history:
            raise InputError(
                f"no (centre, context) pairs were sampled in {self._plan.epochs} epochs; "
                "set `sample=0`, raise `epochs` or add text"
            )
        if self._is_complete:
            self._check_convergence(history["loss"])
        # No step follows the last, so the final model can share the tables.
        inputs, outputs = (np.array(table, copy=None if self._is_complete else True) for table in state[0])
        return self._dataset.build_model(inputs, outputs, asdict(self._plan.config), history)
