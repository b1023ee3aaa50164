"""The host loop around any training job: checkpoints, signals, callbacks, progress and saving."""

import math
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from jaxnets.errors import InputError
from jaxnets.outputs import DEFAULT_MODE, StrPath, compute_output_mode
from jaxnets.serialization import Arrays, StoredModel, check_model_output
from jaxnets.serialization.migrations.checkpoint import CheckpointMigration
from jaxnets.training import cluster
from jaxnets.training.checkpoint import Checkpoint, History, RunFingerprint, Settings, Snapshot, normalize_settings
from jaxnets.training.options import RunOptions
from jaxnets.training.progress import Progress

_MAX_CHECKPOINT_TIME_FRACTION = 0.05  # a large model is saved less often than `checkpoint_every`

type Metrics = dict[str, float]


class Job[State, Model](ABC):
    """A run divided into steps. A step depends only on the state and on its index, so resuming is exact.

    Attributes:
        fingerprint: What must be unchanged for the run to resume.
        step_count: The number of steps.
        unit: What the progress bar counts, in the plural.
    """

    fingerprint: RunFingerprint
    step_count: int
    unit: str

    @abstractmethod
    def count_work(self, step_count: int) -> float:
        """Return the number of `unit`s in the first `step_count` steps."""

    @abstractmethod
    def init_state(self) -> State:
        """Return the state before the first step."""

    @abstractmethod
    def run_step(self, state: State, index: int, advance: Callable[[float], None]) -> tuple[State, Metrics]:
        """Return the next state and the step's `epoch`, `loss` and other metrics, or none if it had no examples."""

    @abstractmethod
    def flatten_state(self, state: State) -> Arrays:
        """Return the arrays of a checkpoint."""

    @abstractmethod
    def unflatten_state(self, arrays: Arrays) -> State:
        """Invert `flatten_state`. Raise `KeyError` or `ValueError` if an array is missing or has another shape."""

    @abstractmethod
    def build_model(self, state: State, history: History) -> Model:
        """Return a model that shares no buffer with `state`."""

    def migrate_state(self, arrays: Arrays, step: int) -> State:
        """Return the state before the step with index `step`, from a checkpoint of format 1."""
        return self.unflatten_state(arrays)

    def migrate_history(self, history: History) -> History:
        """Return the history to continue, from that in a checkpoint of format 1."""
        return history

    def is_finished(self, state: State) -> bool:
        """Return whether to stop before the last step."""
        return False

    def describe_metrics(self, metrics: Metrics) -> str:
        """Format the latest value of each metric for the progress bar."""
        parts = [f"epoch {metrics['epoch']:.1f}"] if "epoch" in metrics else []
        for name, value in metrics.items():
            if name not in ("epoch", "valid_epoch"):
                parts.append(f"{name.replace('valid_', 'valid ', 1)} {value:.3f}")
        return ", ".join(parts)


@dataclass(frozen=True)
class Report[Model]:
    """What a callback receives after each step.

    Attributes:
        step: The number of completed steps.
        steps: The number of steps in the run.
        metrics: What the step added to the history.
        model: Returns a copy of the current model. It can only be called until the callback returns.
    """

    step: int
    steps: int
    metrics: Mapping[str, float]
    model: Callable[[], Model]

    @property
    def epoch(self) -> float:
        """The number of completed epochs, with a fractional part."""
        return self.metrics["epoch"]

    @property
    def loss(self) -> float:
        """The step's mean training loss."""
        return self.metrics["loss"]


type Callback[Model] = Callable[[Report[Model]], object]
"""A true result stops the run, which then returns the current model."""


@contextmanager
def _defer_signals(checkpoint: Checkpoint | None) -> Generator[list[int]]:
    """Yield the pending SIGINT or SIGTERM, which is raised when the block ends. A second signal is not deferred."""
    pending_signals: list[int] = []
    previous_handlers = {}

    def restore_handlers() -> None:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)

    def defer_signal(signal_number: int, _frame: object) -> None:
        pending_signals.append(signal_number)
        restore_handlers()

    if checkpoint and threading.current_thread() is threading.main_thread():
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(signal_number) in (signal.SIG_DFL, signal.default_int_handler):
                previous_handlers[signal_number] = signal.signal(signal_number, defer_signal)
    try:
        yield pending_signals
        if pending_signals:
            signal.raise_signal(pending_signals[0])
    except KeyboardInterrupt as interrupt:
        if checkpoint and checkpoint.path.exists():
            interrupt.add_note(f"to continue from {checkpoint.path}, run it again with `resume=True`")
        raise
    finally:
        restore_handlers()


class BaseRun[Options: RunOptions]:
    """One training run. Create it before reading any input, so that a bad output is refused at once.

    Attributes:
        options: The run's options.
        seed: The random seed.
        progress: For messages and bars.
        checkpoint: The file beside the output, if there is an output.
        output_paths: The model and its checkpoint, which a reader of directories must skip.
        output_mode: The widest permissions of those files: nobody can read them who can't read the inputs.
        saved_settings: The settings of the run that is being resumed, or none.
    """

    def __init__(
        self, options: Options, input_paths: Iterable[StrPath] = (), *, migration: CheckpointMigration | None = None
    ) -> None:
        input_paths = list(input_paths)
        self.options = options
        self.seed = options.seed
        self.progress = Progress(options.progress)
        self.output_mode = compute_output_mode(input_paths)
        self.checkpoint: Checkpoint | None = None
        self.output_paths: tuple[Path, ...] = ()
        self.saved_settings: dict[str, Any] = {}
        if options.output is not None:
            check_model_output(options.output, input_paths)
            migration = migration or CheckpointMigration()
            self.checkpoint = Checkpoint(options.output, input_paths, resume=options.resume, migration=migration)
            self.output_paths = (Path(options.output), self.checkpoint.path)
            self.saved_settings = self.checkpoint.saved_settings

    def log_info(self, message: str) -> None:
        """Write a line to standard error, if progress is shown."""
        self.progress.log_info(message)

    def check_settings(self, settings: Settings) -> None:
        """Refuse settings that differ from the resumed run's. This lets a task fail before it reads its input."""
        if self.checkpoint:
            self.checkpoint.check_settings(settings)

    def execute[State, Model: StoredModel](self, job: Job[State, Model]) -> Model:
        """Run the job's remaining steps, save its model to `output`, and remove the checkpoint."""
        state, step, history = self._restore_state(job)
        summary = (normalize_settings(job.fingerprint.settings), job.fingerprint.digests, job.step_count, step)
        cluster.check_same(summary, "give each the same options, data and checkpoint")
        with cluster.translate_connection_errors():
            state = self._run_steps(job, state, step, history)

        model = self._build_model(job, state, history)
        if self.checkpoint and self.options.output is not None and cluster.is_leader():
            model.save(self.options.output)
            self.checkpoint.path.unlink(missing_ok=True)
        return model

    def _restore_state[State](self, job: Job[State, Any]) -> tuple[State, int, History]:
        """Return the state to start from, its number of completed steps and their history."""
        if not (self.checkpoint and self.checkpoint.is_resuming):
            if self.options.resume:
                self.log_info("no checkpoint yet: starting from the beginning")
            return job.init_state(), 0, {}
        snapshot = self.checkpoint.load(job.fingerprint, job.step_count)
        history = snapshot.history
        try:
            if self.checkpoint.is_migrated:
                state = job.migrate_state(snapshot.arrays, snapshot.step)
                history = job.migrate_history(history)
            else:
                state = job.unflatten_state(snapshot.arrays)
        except KeyError as error:
            raise self.checkpoint.make_error(f"the model has changed, and now has the array {error}") from error
        except ValueError as error:
            raise self.checkpoint.make_error(f"the model has changed: {error}") from error
        self.log_info(f"resuming at step {snapshot.step} of {job.step_count}")
        return state, snapshot.step, history

    def _build_model[State, Model: StoredModel](self, job: Job[State, Model], state: State, history: History) -> Model:
        model: Any = job.build_model(state, {name: list(values) for name, values in history.items()})
        if self.output_mode == DEFAULT_MODE:
            return model
        return replace(model, file_mode=model.file_mode & self.output_mode)

    def _run_steps[State](self, job: Job[State, Any], state: State, step: int, history: History) -> State:
        """Return the final state, and extend `history` in place."""
        checkpoint = self.checkpoint if cluster.is_leader() else None
        callback = self.options.callback
        interval = self.options.checkpoint_every
        next_save_time = time.monotonic() + interval
        with (
            _defer_signals(self.checkpoint) as pending_signals,
            self.progress.track("training", job.unit, job.count_work(job.step_count), job.count_work(step)),
        ):
            while step < job.step_count and not job.is_finished(state):
                state, metrics = job.run_step(state, step, self.progress.advance)
                step += 1
                self._record_metrics(job, step, metrics, history)
                build_model = partial(self._build_model, job, state, history)
                if callback and "loss" in metrics and callback(Report(step, job.step_count, metrics, build_model)):
                    break

                is_interrupted = bool(pending_signals)
                start_time = time.monotonic()
                if checkpoint and (is_interrupted or (start_time >= next_save_time and step < job.step_count)):
                    snapshot = Snapshot(step, history, job.flatten_state(state))
                    checkpoint.save(snapshot, job.fingerprint, job.step_count, self.output_mode)
                    min_interval = (time.monotonic() - start_time) / _MAX_CHECKPOINT_TIME_FRACTION
                    next_save_time = time.monotonic() + (max(interval, min_interval) if interval else 0)
                if is_interrupted:
                    break
        return state

    def _record_metrics(self, job: Job, step: int, metrics: Metrics, history: History) -> None:
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise InputError(
                    f"the {name.replace('valid_', 'validation ', 1)} is not finite at step {step} of "
                    f"{job.step_count}; lower `learning_rate`"
                )
            history.setdefault(name, []).append(value)
        self.progress.set_status(job.describe_metrics({name: values[-1] for name, values in history.items()}))
