"""The options that every training run shares. This module imports neither JAX nor NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

lazy import optax

from jaxnets.errors import InputError
from jaxnets.options import Options, option
from jaxnets.outputs import StrPath
lazy from jaxnets.training.driver import Callback
lazy from jaxnets.training.trees import PyTree

PRECISIONS = ("bfloat16", "float32")
DEFAULT_COORDINATOR = "127.0.0.1:29777"
_MAX_SEED = 2**32 - 1
_MAX_EPOCHS = 1_000_000

# An alias is evaluated on use, so these annotations import nothing.
type Schedule = optax.Schedule
type Optimizer = optax.GradientTransformation
type StepCallback = Callback
type CarryInitializer = Callable[[int], PyTree]
type Constants = PyTree
type DecayMask = Callable[[PyTree], PyTree]


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """The options of every run, including those of word vectors."""

    seed: int = option(0, "the random seed", minimum=0, maximum=_MAX_SEED)
    output: StrPath | None = option(None, "where to save the model", metavar="MODEL", flags=("-o", "--output"))
    resume: bool = option(False, "continue from the checkpoint beside the output")
    checkpoint_every: float = option(30.0, "the interval between checkpoints", minimum=0, metavar="SECONDS")
    callback: StepCallback | None = option(
        None, "called with a `Report` after each step; a true result stops the run", cli=False
    )
    progress: bool = option(False, "show progress on standard error", cli=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resume and self.output is None:
            raise InputError("`resume` needs `output`, since the checkpoint is stored beside it")


@dataclass(frozen=True, kw_only=True)
class LoopOptions(RunOptions):
    """The options of the optax loop. `None` selects the task's default."""

    epochs: int | None = option(
        None, "the maximum number of passes over the data", maximum=_MAX_EPOCHS, default_help="by the data's size"
    )
    patience: int | None = option(
        None,
        "stop early after this many epochs without a better validation result",
        default_help="a third of the epochs, and at least 2",
    )
    batch_size: int | None = option(None, "examples per step", default_help="by the data's size")
    learning_rate: float | Schedule | None = option(None, "AdamW's peak learning rate", default_help="by the model")
    weight_decay: float | None = option(
        None, "AdamW's weight decay, which skips biases", minimum=0, default_help="by the model"
    )
    clip: float | None = option(None, "the maximum global norm of a gradient", default_help="1")
    precision: str | None = option(
        None,
        "the type of the operands of large matrix products in training",
        choices=PRECISIONS,
        default_help="by the model and the device",
    )
    optimizer: Optimizer | None = option(None, "an optax optimizer to use instead of AdamW", cli=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.learning_rate is None or isinstance(self.learning_rate, float) or callable(self.learning_rate)):
            raise InputError(f"`learning_rate` must be a number or an optax schedule, not {self.learning_rate!r}")
        if self.optimizer is None:
            return
        if not hasattr(self.optimizer, "update"):
            raise InputError(f"`optimizer` must be an optax optimizer, such as optax.sgd(0.1), not {self.optimizer!r}")
        for name in ("learning_rate", "weight_decay", "clip"):
            if getattr(self, name) is not None:
                raise InputError(f"`{name}` configures the default optimizer; set it in `optimizer` instead")


@dataclass(frozen=True, kw_only=True)
class FitOptions(LoopOptions):
    """The options of `fit`, which include how it calls the loss."""

    has_aux: bool = option(
        False, "whether the loss also returns a dictionary of metrics, each a scalar or one value per example"
    )
    carry: CarryInitializer | None = option(
        None,
        "returns the recurrent state at the start of an epoch, given the batch size; the loss then takes the state "
        "as its fourth argument, and returns the next one after the losses",
    )
    constants: Constants | None = option(None, "arrays that are not trained, which the loss receives as `constants`")
    decay_mask: DecayMask | None = option(
        None,
        "maps the parameters to a pytree that is true for the leaves that get weight decay",
        default_help="those with two or more axes",
    )


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """`LoopOptions` with every default resolved. The defaults here are those of `fit`."""

    batch_size: int = 32
    epochs: int = 10
    learning_rate: float | Schedule = 1e-3
    weight_decay: float = 0.0
    epsilon: float = 1e-8
    """Adam's. Parameters whose gradients stay below it are updated as by SGD with momentum."""
    clip: float | None = 1.0
    patience: int = 3
    seed: int = 0
    precision: str = "float32"
    optimizer: Optimizer | None = None

    def to_settings(self) -> dict[str, object]:
        """Return the values as JSON can hold them, for `model.settings` and the checkpoint."""
        settings = dict(vars(self))
        if callable(self.learning_rate):
            settings["learning_rate"] = "schedule"
        if settings.pop("optimizer") is not None:
            for name in ("learning_rate", "weight_decay", "epsilon", "clip"):
                del settings[name]
            settings["optimizer"] = "custom"
        return settings
