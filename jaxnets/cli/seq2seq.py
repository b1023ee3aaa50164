"""`jaxnets seq2seq`: encoder-decoders."""

from dataclasses import dataclass
from typing import Any

from jaxnets import seq2seq
from jaxnets.cli.commands import MODEL, Argument, Command, make_output_argument, to_paths
from jaxnets.cli.console import print_json, print_metrics, print_rows
from jaxnets.cli.training import make_train_command, run_training_with_perplexity
from jaxnets.options import Options, option
from jaxnets.outputs import check_writable
from jaxnets.seq2seq.options import MAX_BEAM_WIDTH, SearchOptions, TrainOptions
lazy from jaxnets.figures import check_image_path


@dataclass(frozen=True, kw_only=True)
class _PredictCommandOptions(Options):
    n_best: int | None = option(None, "print the row, score and text of the N best outputs", maximum=MAX_BEAM_WIDTH)


def train_model(table: list[str], json: bool, **keywords: Any) -> None:
    """Train a model to generate each row's target from its source."""
    run_training_with_perplexity(seq2seq.train, to_paths(table), keywords, json)


def predict_outputs(model: str, file: list[str], json: bool, n_best: int | None = None, **keywords: Any) -> None:
    """Print an output for each line of a file, or for each row of a table."""
    if n_best is None:
        texts = seq2seq.load(model).predict(to_paths(file), **keywords)
        if json:
            print_json(texts)
        else:
            print_rows([text] for text in texts)
        return
    options = _PredictCommandOptions(n_best=n_best)
    results = seq2seq.load(model).best(to_paths(file), options.n_best, **keywords)
    if json:
        print_json([[output._asdict() for output in outputs] for outputs in results])
    else:
        print_rows((row, score, text) for row, outputs in enumerate(results, 1) for text, score in outputs)


def evaluate_model(model: str, table: list[str], json: bool, **keywords: Any) -> None:
    """Print the exact match, error rates and BLEU on a table of sources and targets."""
    print_metrics(seq2seq.load(model).evaluate(to_paths(table), **keywords).to_dict(), json)


def plot_attention(model: str, text: str, output: str) -> None:
    """Draw the attention weights of a text's output."""
    check_image_path(output)
    check_writable(output, [model])
    seq2seq.load(model).plot(text, output)


_TABLE = Argument("table", "a table with the columns source and target", nargs="+")
_FILE = Argument("file", "a source on each line, or a table with the column source", nargs="+")
_TEXT = Argument("text", "a source", is_path=False)

COMMANDS = [
    make_train_command(train_model, [_TABLE], TrainOptions),
    Command(
        "predict",
        predict_outputs,
        [MODEL, _FILE],
        [_PredictCommandOptions, SearchOptions],
        json=True,
        exclude={"target"},
    ),
    Command("evaluate", evaluate_model, [MODEL, _TABLE], [SearchOptions], json=True),
    Command("plot", plot_attention, [MODEL, _TEXT, make_output_argument("IMAGE", ".png, .svg, .pdf or .jpg")]),
]
