"""What every command that trains adds to its task's function: plots, several processes and a report."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from jaxnets.cli.commands import Argument, Command, make_output_argument
from jaxnets.cli.console import print_json
from jaxnets.errors import InputError
from jaxnets.notes import print_note
from jaxnets.options import Options, list_options, option
from jaxnets.outputs import check_writable
from jaxnets.training.options import DEFAULT_COORDINATOR
lazy from jaxnets.figures import check_image_path, plot_history
lazy from jaxnets.metrics import compute_perplexity
lazy from jaxnets.training.cluster import join, leave


class WorkerFinished(Exception):
    """This process has done its part of the training, and process 0 reports for all."""


class HasHistory(Protocol):
    @property
    def history(self) -> Mapping[str, list[float]]: ...


@dataclass(frozen=True, kw_only=True)
class TrainCommandOptions(Options):
    plot: str | None = option(None, "draw the learning curves", metavar="IMAGE")
    quiet: bool = option(False, "show no progress", flags=("-q", "--quiet"))
    processes: int | None = option(None, "the number of processes, each started with the same command")
    process: int | None = option(None, "the index of this process, from 0", minimum=0)
    coordinator: str | None = option(
        None, "where process 0 listens", default_help=DEFAULT_COORDINATOR, metavar="HOST:PORT"
    )


def make_train_command(
    handler: Callable[..., None],
    arguments: Sequence[Argument],
    options_class: type[Options],
    *,
    name: str = "train",
    output: str = "MODEL",
    exclude: Collection[str] = (),
) -> Command:
    """Return a command with a task's options, a required output, `--json` and `TrainCommandOptions`."""
    output_argument = make_output_argument(output, f"where to save the {output.lower()}")
    return Command(
        name,
        handler,
        [*arguments, output_argument],
        [options_class, TrainCommandOptions],
        json=True,
        exclude={"progress", "callback", *exclude},
    )


def _check_plot_path(plot: str, data: object, keywords: Mapping[str, Any]) -> None:
    check_image_path(plot)
    data_paths = data if isinstance(data, list) else [data]
    option_paths = [value for name, value in keywords.items() if isinstance(value, str) and name != "output"]
    check_writable(plot, [*data_paths, *option_paths])
    if Path(plot).resolve() == Path(keywords["output"]).resolve():
        raise InputError("`plot` and `output` name the same file")


def run_training[Model: HasHistory](
    train: Callable[..., Model],
    data: object,
    keywords: Mapping[str, Any],
    describe: Callable[[Model], str] | None = None,
) -> Model:
    """Call a task's `train` for a command made by `make_train_command`.

    Args:
        train: The task's function.
        data: Its first argument.
        keywords: The handler's other keywords, without `json`.
        describe: Returns the closing line of the progress, which is `saved OUTPUT` by default.

    Returns:
        The model, which `train` has saved.
    """
    task_keywords = dict(keywords)
    own_names = [own.name for own in list_options(TrainCommandOptions)]
    options = TrainCommandOptions.from_keywords({name: task_keywords.pop(name, None) for name in own_names})
    if options.plot is not None:
        _check_plot_path(options.plot, data, task_keywords)

    is_distributed = (options.processes, options.process, options.coordinator) != (None, None, None)
    if is_distributed:
        if options.processes is None or options.process is None:
            raise InputError("give both `processes` and `process`")
        join(options.processes, options.process, options.coordinator or DEFAULT_COORDINATOR)
    model = train(data, progress=not options.quiet, **task_keywords)
    if is_distributed:
        leave()
        if options.process:
            raise WorkerFinished

    if options.plot is not None:
        plot_history(model.history, options.plot)
    if not options.quiet:
        print_note(describe(model) if describe else f"saved {keywords['output']}")
    return model


def _compute_best_perplexity(model: HasHistory) -> float | None:
    losses = model.history.get("valid_loss")
    return compute_perplexity(min(losses)) if losses else None


def run_training_with_perplexity(
    train: Callable[..., Any], data: object, keywords: Mapping[str, Any], as_json: bool
) -> None:
    """Call `run_training` for a model whose loss is a cross-entropy, and report its validation perplexity."""

    def describe(model: HasHistory) -> str:
        perplexity = _compute_best_perplexity(model)
        suffix = "" if perplexity is None else f", with a validation perplexity of {perplexity:.2f}"
        return f"saved {keywords['output']}{suffix}"

    model = run_training(train, data, keywords, describe)
    if as_json:
        print_json(
            {"perplexity": _compute_best_perplexity(model), "settings": model.settings, "history": model.history}
        )
