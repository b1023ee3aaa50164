"""`jaxnets classify`: classification and regression on tables."""

from dataclasses import dataclass
from typing import Any

from jaxnets import classification
from jaxnets.classification.options import ExplainOptions, TrainOptions
from jaxnets.cli.commands import MODEL, Argument, Command, to_paths
from jaxnets.cli.console import print_json, print_rows
from jaxnets.cli.training import make_train_command, run_training
from jaxnets.data.options import TableOptions
from jaxnets.options import Options, option
lazy from jaxnets.classification.model import Prediction, Report

_TITLE_BY_METRIC = {
    "accuracy": "accuracy",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "hamming_loss": "Hamming loss",
    "auc": "AUC",
    "majority_accuracy": "majority baseline",
    "rmse": "RMSE",
    "baseline_rmse": "RMSE of the mean",
    "mae": "MAE",
    "baseline_mae": "MAE of the median",
    "r2": "R²",
    "spearman": "Spearman",
}
_METRICS_WITH_UNITS = ("rmse", "baseline_rmse", "mae", "baseline_mae")


@dataclass(frozen=True, kw_only=True)
class _PredictCommandOptions(Options):
    probabilities: bool = option(False, "add a column for each class")


def _to_source(tables: list[str]) -> object:
    """Return a lone name as a string, since a list of strings such as `["-"]` would be read as texts."""
    return tables[0] if len(tables) == 1 else to_paths(tables)


def _print_report(report: Report) -> None:
    for name, title in _TITLE_BY_METRIC.items():
        if (value := report.get(name)) is not None:
            print_rows([(title, f"{value:.6g}" if name in _METRICS_WITH_UNITS else value)])
    if classes := report.get("classes"):
        print_rows([(), ("class", "precision", "recall", "F1", "rows")])
        print_rows((label, score.precision, score.recall, score.f1, score.rows) for label, score in classes.items())


def train_model(table: list[str], json: bool, **keywords: Any) -> None:
    """Learn to predict a table's label, and report on validation rows."""
    model = run_training(classification.train, to_paths(table), keywords)
    if json:
        report = model.validation.to_dict() if model.validation else {"accuracy": None}
        print_json(report | {"columns": model.layout.kinds, "settings": model.settings, "history": model.history})
    elif model.validation:
        _print_report(model.validation)


def _format_prediction(prediction: Prediction) -> str:
    return "|".join(map(str, prediction)) if isinstance(prediction, list) else str(prediction)


def predict_labels(model: str, table: list[str], json: bool, probabilities: bool = False, **keywords: Any) -> None:
    """Print a class, a set of labels or a number for each row."""
    classifier = classification.load(model)
    if not probabilities:
        predictions = classifier.predict(_to_source(table), **keywords)
        if json:
            print_json(predictions)
        else:
            print_rows([_format_prediction(prediction)] for prediction in predictions)
        return

    predictions, matrix = classifier.predict_with_probabilities(_to_source(table), **keywords)
    class_names = list(map(str, classifier.labels))
    rows = zip(predictions, matrix.tolist(), strict=True)
    if json:
        print_json([{"label": label, "probabilities": dict(zip(class_names, row, strict=True))} for label, row in rows])
    else:
        print_rows([["label", *class_names]])
        print_rows([_format_prediction(prediction), *row] for prediction, row in rows)


def explain_predictions(model: str, table: list[str], json: bool, **keywords: Any) -> None:
    """Print each row's class, and the phrases that did most to decide it."""
    explanations = classification.load(model).explain(_to_source(table), **keywords)
    if json:
        print_json([{"label": label, "phrases": dict(phrases)} for label, phrases in explanations])
        return
    for label, phrases in explanations:
        print_rows([[str(label), *(f"{phrase} ({margin:+.2f})" for phrase, margin in phrases)]])


def evaluate_model(model: str, table: list[str], json: bool, **keywords: Any) -> None:
    """Print a model's metrics on a labelled table, beside the baseline's."""
    report = classification.load(model).evaluate(to_paths(table), **keywords)
    if json:
        print_json(report.to_dict())
    else:
        _print_report(report)


_LABELLED_TABLE = Argument("table", "a table, a file in fastText's format, or - for standard input", nargs="+")
_TABLE = Argument("table", "a table, or with --format text a text on each line; - for standard input", nargs="+")

COMMANDS = [
    make_train_command(train_model, [_LABELLED_TABLE], TrainOptions),
    Command("predict", predict_labels, [MODEL, _TABLE], [_PredictCommandOptions, TableOptions], json=True),
    Command("explain", explain_predictions, [MODEL, _TABLE], [ExplainOptions], json=True),
    Command("evaluate", evaluate_model, [MODEL, _LABELLED_TABLE], [TableOptions], json=True),
]
