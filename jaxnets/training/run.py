"""What every network's `train` does around its own dataset and model."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from typing import NamedTuple

lazy import jax

from jaxnets.outputs import StrPath
from jaxnets.resources import check_memory
from jaxnets.serialization import StoredModel
from jaxnets.serialization.migrations.checkpoint import CheckpointMigration
from jaxnets.training.architectures import decode_config, encode_config, select_config_fields
from jaxnets.training.batches import Dataset
from jaxnets.training.checkpoint import History, RunFingerprint, Settings, compute_digest
from jaxnets.training.device import choose_precision, get_device_info
from jaxnets.training.driver import BaseRun
from jaxnets.training.options import CarryInitializer, DecayMask, Hyperparameters, LoopOptions, RunOptions
lazy from jaxnets.training import optimizers, trees
lazy from jaxnets.training.job import LoopJob, ValidationMetric
lazy from jaxnets.training.steps import Loss, Objective
lazy from jaxnets.training.trees import PyTree

_PARAM_COPIES = 6  # the parameters, their gradient, Adam's two moments, the best parameters, and a set being saved
_FLOAT32_BYTES = 4
_TARGET_STEPS_PER_EPOCH = 150
_MIN_DEFAULT_BATCH_SIZE = 16
_MAX_DEFAULT_EPOCHS = 300
_MIN_DEFAULT_PATIENCE = 2


class Schedule(NamedTuple):
    """The batch size and the length of a run."""

    batch_size: int
    epochs: int


def describe_validation(row_count: int) -> str:
    """Describe the validation set for a progress message."""
    return f"validating on {row_count:,}" if row_count else "too few distinct rows to hold any out"


def _compute_digests(values: Mapping[str, object]) -> dict[str, str]:
    return {name: compute_digest(value() if callable(value) else value) for name, value in values.items()}


class Run[Options: LoopOptions](BaseRun[Options]):
    """A run of the optax loop. Create it before reading any input, so that a bad output is refused at once.

    A resumed run keeps the defaults that it started with: they fill the loop's options that are `None`.

    Args:
        options: The task's options.
        input_paths: The files and directories that the run reads.
        migration: How the task's parameters and settings have changed since format 1.
    """

    def __init__(
        self, options: Options, input_paths: Iterable[StrPath] = (), *, migration: CheckpointMigration | None = None
    ) -> None:
        super().__init__(options, input_paths, migration=migration)
        if self.checkpoint and self.checkpoint.is_resuming:
            had_own_optimizer = "optimizer" in self.saved_settings
            had_schedule = self.saved_settings.get("learning_rate") == "schedule"
            if had_own_optimizer != (options.optimizer is not None) or had_schedule != callable(options.learning_rate):
                raise self.checkpoint.make_error("`optimizer` or the `learning_rate` schedule has changed")
            saved_options = select_config_fields(self.saved_settings, LoopOptions)
            overrides = {name: value for name, value in saved_options.items() if getattr(options, name) is None}
            self.options = replace(options, **overrides)
        self.hyperparameters = Hyperparameters(**self.options.select(Hyperparameters))

    def choose_schedule(self, example_count: int, *, max_batch_size: int, min_epochs: int, min_steps: int) -> Schedule:
        """Return the user's batch size and epochs. By default, fewer examples get smaller batches and more epochs.

        Args:
            example_count: The number of training examples.
            max_batch_size: The default batch size for a large dataset.
            min_epochs: The default number of epochs for a large dataset.
            min_steps: The number of optimizer steps that a small dataset should get.
        """
        nearest_power = 2 ** round(math.log2(example_count / _TARGET_STEPS_PER_EPOCH))
        batch_size = self.options.batch_size or min(max(nearest_power, _MIN_DEFAULT_BATCH_SIZE), max_batch_size)
        epochs_for_min_steps = min_steps * min(batch_size, example_count) // example_count
        epochs = self.options.epochs or min(max(epochs_for_min_steps, min_epochs), _MAX_DEFAULT_EPOCHS)
        return Schedule(batch_size, epochs)

    def apply_defaults(
        self,
        *,
        epochs: int,
        batch_size: int,
        learning_rate: float,
        weight_decay: float = Hyperparameters.weight_decay,
        clip: float | None = Hyperparameters.clip,
        epsilon: float = Hyperparameters.epsilon,
        precision: str | None = None,
        patience: int | None = None,
    ) -> Hyperparameters:
        """Set and return `hyperparameters`: the user's options, with the task's defaults for the others.

        By default, `precision` depends on the device, and `patience` is a third of the epochs.
        """
        epochs = self.options.epochs or int(epochs)
        defaults = Hyperparameters(
            batch_size=int(batch_size),
            epochs=epochs,
            learning_rate=float(learning_rate),
            weight_decay=weight_decay,
            epsilon=self.saved_settings.get("epsilon", epsilon),
            clip=self.saved_settings.get("clip", clip),
            patience=patience or max(_MIN_DEFAULT_PATIENCE, epochs // 3),
            precision=precision or choose_precision(),
        )
        self.hyperparameters = replace(defaults, **self.options.select(Hyperparameters))
        return self.hyperparameters

    def build_config[Config](
        self, config_class: Callable[..., Config], defaults: Settings | None = None, **derived: object
    ) -> Config:
        """Build an architecture's config from the values that are among its fields.

        Args:
            config_class: A dataclass or a named tuple.
            defaults: The task's defaults. A resumed run's values override them, and the options override those.
            **derived: Values that follow from the data, such as the vocabulary's size. They override all others.
        """
        run_option_names = {member.name for member in fields(RunOptions)}  # `output` may be a config's field too
        options = {name: value for name, value in vars(self.options).items() if name not in run_option_names}
        values = {}
        for source in (defaults or {}, self.saved_settings, options, derived):
            values |= select_config_fields(source, config_class)
        return decode_config(config_class, values)

    def init_params[Params, Config](
        self,
        init: Callable[[jax.Array, Config], Params],
        config: Config,
        *,
        name: str,
        activation_count: int,
        hint: str,
    ) -> Params:
        """Check that the network fits in memory, announce it, and return its initial parameters.

        Args:
            init: The architecture's `init`.
            config: Its config.
            name: What the progress message calls the network.
            activation_count: An estimate of the number of floats that a training step adds.
            hint: How the user can lower the memory.
        """
        device = get_device_info()
        traced = trees.trace_init(init, config)
        param_count = trees.count_params(traced.out_info)
        required_bytes = _FLOAT32_BYTES * (_PARAM_COPIES * param_count + activation_count)
        check_memory(required_bytes, f"a network of {param_count:,} weights and its batch", hint, device.free_memory)
        self.log_info(f"{name} on {device.name}: {param_count:,} weights, {self.hyperparameters.epochs} epochs")
        return trees.run_init(traced, self.seed)

    def fit[Model: StoredModel](
        self,
        loss: Loss,
        params: PyTree,
        data: Dataset,
        valid: Dataset | ValidationMetric | None = None,
        *,
        build_model: Callable[..., Model],
        config: object = None,
        settings: Settings | None = None,
        digests: Mapping[str, object] | None = None,
        released_digests: Mapping[str, object] | None = None,
        decay_mask: DecayMask | None = None,
        carry: CarryInitializer | None = None,
        constants: PyTree = None,
        has_aux: bool = False,
    ) -> Model:
        """Train with `hyperparameters`, and save the model to `output`. `loop.fit` describes the other arguments.

        Args:
            build_model: Called with the keywords `params`, `settings` and `history`.
            config: The architecture's config, which must be unchanged for the run to resume.
            settings: The task's own settings. They go to `model.settings`, and must be unchanged too.
            digests: Further inputs that must be unchanged, under the names that an error message gives them. Each is
                a value for `compute_digest`, or a function that returns one.
            released_digests: Likewise, the inputs that a checkpoint of format 1 has a digest of.

        Returns:
            The model, with the best epoch's parameters if there is validation.
        """
        hyperparameters = self.hyperparameters
        settings = {**(settings or {}), **hyperparameters.to_settings()}

        def build_result(params: PyTree, history: History) -> Model:
            return build_model(params=params, settings=dict(settings), history=history)

        job = LoopJob(
            Objective(loss, has_aux, hyperparameters.precision),
            params,
            data,
            valid,
            hyperparameters,
            build_model=build_result,
            carry=carry,
            constants=constants,
            decay_mask=decay_mask,
        )
        if self.checkpoint:
            inputs = {
                "the training data": (data.groups, constants),
                "the validation data": valid.data if isinstance(valid, ValidationMetric) else valid and valid.groups,
                **(digests or {}),
            }
            if hyperparameters.optimizer is not None or callable(hyperparameters.learning_rate):
                inputs["the optimizer"] = optimizers.describe_update_rule(job.optimizer, job.state_shapes.params)
            job.fingerprint = RunFingerprint(
                settings=settings if config is None else settings | encode_config(config),
                digests=_compute_digests(inputs),
                released_digests=_compute_digests(released_digests or {}) if self.checkpoint.is_migrated else {},
            )
        return self.execute(job)
