"""`jaxnets embed`: word vectors."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from jaxnets import embeddings
from jaxnets.cli.commands import Argument, Command, make_output_argument, to_paths
from jaxnets.cli.console import print_json, print_rows
from jaxnets.cli.training import make_train_command, run_training
from jaxnets.data.options import EncodingOptions
from jaxnets.embeddings.options import (
    CompressOptions,
    EvaluateOptions,
    ExportOptions,
    MovedWordOptions,
    NeighbourTableOptions,
    PlotOptions,
    QueryOptions,
    TrainOptions,
)
from jaxnets.options import Options, option
from jaxnets.outputs import check_writable
lazy from jaxnets.embeddings.export import PROJECTOR_FILE_NAMES
lazy from jaxnets.serialization import check_model_output

_VECTORS = Argument("model", "a jaxnets model, word2vec, fastText or GloVe vectors, or hf://OWNER/NAME")
_WORDS = Argument("words", "words of the model", "WORD", nargs="+", is_path=False)


@dataclass(frozen=True, kw_only=True)
class _QuietOptions(Options):
    quiet: bool = option(False, "show no progress", flags=("-q", "--quiet"))


def _load_vectors(path: str, options: dict[str, Any]) -> embeddings.WordVectors:
    """Load `path`, and remove `encoding` from `options`."""
    return embeddings.load(path, encoding=options.pop("encoding", None))


def _print_records(records: Iterable[NamedTuple], as_json: bool) -> None:
    if as_json:
        print_json([record._asdict() for record in records])
    else:
        print_rows(records)


def train_vectors(corpus: list[str], json: bool, **options: Any) -> None:
    """Learn word vectors from text."""

    def describe_model(model: embeddings.WordVectors) -> str:
        return f"saved {len(model):,} words of {model.dim} dimensions to {options['output']}"

    model = run_training(embeddings.train, to_paths(corpus), options, describe_model)
    if json:
        print_json({"vocabulary": len(model), "read": model.summary, "config": model.config, "history": model.history})


def print_similar(model: str, words: list[str], json: bool, **options: Any) -> None:
    """Print each word's nearest neighbours, with their cosines."""
    vectors = _load_vectors(model, options)
    results = dict(zip(words, vectors.similar(words, **options), strict=True))
    if json:
        print_json({word: [neighbour._asdict() for neighbour in neighbours] for word, neighbours in results.items()})
    else:
        print_rows((word, *neighbour) for word, neighbours in results.items() for neighbour in neighbours)


def print_analogy(model: str, a: str, b: str, c: str, json: bool, **options: Any) -> None:
    """Answer: A is to B as C is to what?"""
    vectors = _load_vectors(model, options)
    _print_records(vectors.analogy(a, b, c, **options), json)


def print_moved_words(model: str, other: str, json: bool, **options: Any) -> None:
    """Align two models, and print the words whose vectors differ most, with their cosine distances."""
    other_vectors = _load_vectors(other, dict(options))
    vectors = _load_vectors(model, options)
    _print_records(vectors.find_moved_words(other_vectors, **options), json)


def evaluate_vectors(model: str, files: list[str], json: bool, **options: Any) -> None:
    """Score the vectors on files of analogies or of rated word pairs."""
    vectors = _load_vectors(model, dict(options))
    results = {file: vectors.evaluate(file, **options) for file in files}
    if json:
        print_json({file: result.to_dict() for file, result in results.items()})
        return
    for file, result in results.items():
        coverage = f"{result.covered:,} of {result.total:,} covered ({result.coverage:.0%})"
        print_rows([(file, result.measure, result.score, coverage)])


def plot_words(model: str, words: list[str], output: str, **options: Any) -> None:
    """Plot words in two dimensions."""
    check_writable(output, [model])
    vectors = _load_vectors(model, options)
    vectors.plot(words, output, **options)


def export_vectors(model: str, output: str, **options: Any) -> None:
    """Write the vectors for other tools."""
    if options.get("format") != "projector":
        check_writable(output, [model])
    elif Path(output).is_dir():
        for name in PROJECTOR_FILE_NAMES:
            check_writable(Path(output, name), [model])
    vectors = _load_vectors(model, options)
    vectors.export(output, **options)


def export_neighbours(model: str, output: str, quiet: bool = False, **options: Any) -> None:
    """Write every word's or item's nearest neighbours as a table."""
    check_writable(output, [model])
    vectors = _load_vectors(model, options)
    vectors.export_neighbours(output, progress=not quiet, **options)


def compress_vectors(model: str, output: str, **options: Any) -> None:
    """Save a quantized copy of the vectors and their n-grams, about a tenth of the size."""
    check_model_output(output, [model])
    vectors = _load_vectors(model, options)
    vectors.compress(**options).save(output)


COMMANDS = [
    make_train_command(
        train_vectors, [Argument("corpus", "a file, a directory, or - for standard input", nargs="+")], TrainOptions
    ),
    Command("similar", print_similar, [_VECTORS, _WORDS], [QueryOptions, EncodingOptions], json=True),
    Command(
        "analogy",
        print_analogy,
        [_VECTORS, *(Argument(name, "a word", is_path=False) for name in "abc")],
        [QueryOptions, EncodingOptions],
        json=True,
    ),
    Command(
        "compare",
        print_moved_words,
        [_VECTORS, Argument("other", "vectors trained on another corpus")],
        [MovedWordOptions, EncodingOptions],
        json=True,
    ),
    Command(
        "evaluate",
        evaluate_vectors,
        [_VECTORS, Argument("files", "analogies or rated word pairs", "FILE", nargs="+")],
        [EvaluateOptions],
        json=True,
    ),
    Command(
        "plot",
        plot_words,
        [_VECTORS, _WORDS, make_output_argument("IMAGE", "a .png, .svg, .pdf or .jpg file")],
        [PlotOptions, EncodingOptions],
    ),
    Command(
        "neighbours",
        export_neighbours,
        [_VECTORS, make_output_argument("TABLE", "a .csv, .tsv or .jsonl file")],
        [NeighbourTableOptions, EncodingOptions, _QuietOptions],
    ),
    Command(
        "export",
        export_vectors,
        [_VECTORS, make_output_argument("FILE", "a file, or a directory for the projector")],
        [ExportOptions, EncodingOptions],
    ),
    Command(
        "compress",
        compress_vectors,
        [_VECTORS, make_output_argument("OUTPUT", "where to save the compressed model")],
        [CompressOptions, EncodingOptions],
    ),
]
