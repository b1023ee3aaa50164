"""`jaxnets clicks`: click models."""

import sys
from collections.abc import Collection, Iterable
from typing import Any

from jaxnets import clicks
from jaxnets.cli.commands import MODEL, Argument, Command, make_output_argument, to_paths
from jaxnets.cli.console import print_json, print_rows
from jaxnets.cli.training import make_train_command, run_training
from jaxnets.clicks.options import (
    LogOptions,
    ModelSimulationOptions,
    RelevanceOptions,
    RunSimulationOptions,
    TrainOptions,
)
from jaxnets.errors import InputError
from jaxnets.notes import print_note
from jaxnets.options import Options, list_options
from jaxnets.outputs import check_writable
lazy from jaxnets.data.formats.trec import format_qrels
lazy from jaxnets.data.writing import write_text
lazy from jaxnets.serialization import check_result_output

_DEFAULT_LEVELS = 5


def _write_lines(lines: Iterable[str], output: str | None, inputs: Collection[str]) -> None:
    if output is None:
        sys.stdout.writelines(lines)
    else:
        write_text(output, lines, inputs)


def train_model(log: list[str], json: bool, **keywords: Any) -> None:
    """Fit a click model to a log."""
    model = run_training(clicks.train, to_paths(log), keywords)
    if json:
        print_json(
            {"position_bias": model.position_bias.tolist(), "settings": model.settings, "history": model.history}
        )


def evaluate_model(model: str, log: list[str], json: bool, **keywords: Any) -> None:
    """Print the log-likelihood and the perplexity at each rank, given a page's earlier clicks."""
    metrics = clicks.load(model).evaluate(to_paths(log), **keywords).to_dict()
    if json:
        print_json(metrics | {"conditional": True})
        return
    perplexity_by_rank = metrics.pop("perplexity_by_rank")
    print_rows(metrics.items())
    print_rows((f"perplexity@{rank}", value) for rank, value in enumerate(perplexity_by_rank, 1))
    print_note("each metric is conditional on the page's earlier clicks")


def export_relevance(model: str, json: bool, levels: int = _DEFAULT_LEVELS, output: str | None = None) -> None:
    """Print each document's relevance as qrels, or with --json as a probability."""
    if output is not None:
        check_result_output(output, [model])
    click_model = clicks.load(model)
    if json:
        print_json(click_model.relevance())
    if output is not None or not json:
        _write_lines(format_qrels(click_model.relevance(levels)), output, [model])


def _check_option_names(names: Iterable[str], options_class: type[Options], cause: str) -> None:
    known_names = {option.name for option in list_options(options_class)}
    for name in names:
        if name not in known_names:
            raise InputError(f"`{name}` {cause}")


def simulate_clicks(
    model: str | None = None,
    log: str | None = None,
    run: str | None = None,
    qrels: str | None = None,
    output: str | None = None,
    **keywords: Any,
) -> None:
    """Sample clicks from a model, or from a run and qrels, and write them in Yandex's layout."""
    inputs = [path for path in (model, log, run, qrels) if path is not None]
    if output is not None:
        check_result_output(output, inputs)
    if model is not None and run is None and qrels is None:
        _check_option_names(keywords, ModelSimulationOptions, "needs `run` and `qrels`")
        simulated = clicks.load(model).simulate(None if log is None else to_paths([log]), **keywords)
    elif run is not None and qrels is not None and log is None:
        _check_option_names(keywords, RunSimulationOptions, "applies to a log, not to `run`")
        simulated = clicks.simulate(run, qrels, model, **keywords)
    else:
        raise InputError("give MODEL and optionally LOG, or else both `run` and `qrels` and optionally MODEL")
    _write_lines(simulated.format_records(), output, inputs)


def plot_position_bias(model: str, output: str) -> None:
    """Plot the position bias."""
    check_writable(output, [model])
    clicks.load(model).plot(output)


_LOG = Argument("log", "in one of Yandex's layouts, or a table of session, query, document, rank and click", nargs="+")
_OUTPUT = make_output_argument("FILE", "where to write (default: standard output)", required=False)
_SIMULATION_ARGUMENTS = [
    Argument("model", "a stored model; with --run, only its examination is used", nargs="?"),
    Argument("log", "a log whose pages are shown (default: random pages)", nargs="?"),
    Argument("run", "a TREC run whose rankings are shown", flags=("--run",)),
    Argument("qrels", "the relevance judgements that give the run's documents their attraction", flags=("--qrels",)),
    _OUTPUT,
]

COMMANDS = [
    make_train_command(train_model, [_LOG], TrainOptions),
    Command("evaluate", evaluate_model, [MODEL, _LOG], [LogOptions], json=True),
    Command("relevance", export_relevance, [MODEL, _OUTPUT], [RelevanceOptions], json=True),
    Command("simulate", simulate_clicks, _SIMULATION_ARGUMENTS, [ModelSimulationOptions, RunSimulationOptions]),
    Command("plot", plot_position_bias, [MODEL, make_output_argument("IMAGE", "where to save the plot")]),
]
