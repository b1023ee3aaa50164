"""`jaxnets rank`: learning to rank."""

from typing import Any

from jaxnets import ranking
from jaxnets.cli.commands import MODEL, Argument, Command, to_paths
from jaxnets.cli.console import print_json
from jaxnets.cli.evaluations import print_evaluations, print_scores, run_training_with_ndcg
from jaxnets.cli.training import make_train_command
from jaxnets.metrics.options import DEFAULT_CONFIDENCE, ReportOptions, check_confidence
from jaxnets.ranking.options import EvaluateOptions, RowOptions, TrainOptions
lazy from jaxnets.data.formats.trec import write_run
lazy from jaxnets.serialization import check_result_output


def train_ranker(file: list[str], json: bool, **keywords: Any) -> None:
    """Learn to rank from labels, or from clicks."""
    run_training_with_ndcg(ranking.train, to_paths(file), keywords, json)


def predict_scores(model: str, file: list[str], json: bool, run: str | None = None, **keywords: Any) -> None:
    """Print a score for each row, in the file's order."""
    if run is None:
        print_scores(ranking.load(model).predict(to_paths(file), **keywords), json)
        return
    check_result_output(run, [model, *file])
    scores = ranking.load(model).run(to_paths(file), **keywords)
    write_run(scores, run, inputs=[model, *file])
    if json:
        print_json(scores)


def evaluate_ranker(
    model: str,
    file: list[str],
    json: bool,
    by_query: bool = False,
    confidence: float = DEFAULT_CONFIDENCE,
    **keywords: Any,
) -> None:
    """Print nDCG, MAP and MRR on labelled rows."""
    check_confidence(confidence)
    evaluation = ranking.load(model).evaluate(to_paths(file), **keywords)
    print_evaluations({model: evaluation}, json=json, by_query=by_query, confidence=confidence)


_FILE = Argument("file", "LETOR, SVMlight or a table; - for standard input", nargs="+")
_RUN = Argument("run", "write a TREC run instead, by the rows' document ids", flags=("--run",), is_path=False)

COMMANDS = [
    make_train_command(train_ranker, [_FILE], TrainOptions),
    Command("predict", predict_scores, [MODEL, _FILE, _RUN], [RowOptions], json=True),
    Command("evaluate", evaluate_ranker, [MODEL, _FILE], [EvaluateOptions, ReportOptions], json=True),
]
