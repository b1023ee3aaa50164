"""`jaxnets match`: networks that score a document for a query."""

from typing import Any

from jaxnets import matching
from jaxnets.cli.commands import MODEL, Argument, Command, make_output_argument, to_paths
from jaxnets.cli.console import print_json
from jaxnets.cli.evaluations import get_best_ndcg, print_evaluations, print_scores
from jaxnets.cli.training import make_train_command, run_training
from jaxnets.errors import InputError
from jaxnets.matching.options import EvaluateOptions, PairOptions, TrainOptions
from jaxnets.metrics.options import DEFAULT_CONFIDENCE, ReportOptions, check_confidence


def _describe_reranking(matcher: matching.Matcher | matching.PretrainedMatcher) -> str:
    choice = matcher.keep_choice
    if choice is None:
        return f"too few queries to choose the first stage's weight, so reranking gives it {matcher.keep:g}"
    summary = (
        f"nDCG@10 on {choice.query_count:,} held-out queries: first stage {choice.first_stage_ndcg:.4f}, "
        f"reranked {choice.reranked_ndcg:.4f}, with a first-stage weight of {choice.keep:g}"
    )
    if choice.keep == 1:
        return f"{summary}; the matcher gave no reliable gain, so by default reranking keeps the run's order"
    return summary


def _get_validation_ndcg(matcher: matching.Matcher | matching.PretrainedMatcher) -> float | None:
    """Return the saved weights' validation nDCG@10. They are the pretrained ones if fine-tuning did not beat those."""
    ndcg = get_best_ndcg(matcher)
    return ndcg and max(ndcg, matcher.settings.get("pretrained_nDCG@10", ndcg))


def train_matcher(table: list[str], json: bool, **keywords: Any) -> None:
    """Learn to match from labelled pairs, or from qrels and a run."""

    def describe(matcher: matching.Matcher | matching.PretrainedMatcher) -> str:
        message = f"saved {keywords['output']}"
        if "run" in keywords:
            return f"{message}; {_describe_reranking(matcher)}"
        ndcg = _get_validation_ndcg(matcher)
        return message if ndcg is None else f"{message}, with a validation nDCG@10 of {ndcg:.4f}"

    if "documents" in keywords:
        keywords["documents"] = to_paths(keywords["documents"])
    matcher = run_training(matching.train, to_paths(table), keywords, describe)
    if json:
        record = {"nDCG@10": _get_validation_ndcg(matcher), "settings": matcher.settings, "history": matcher.history}
        print_json(record | {"reranking": matcher.keep_choice and matcher.keep_choice._asdict()})


def predict_scores(model: str, table: list[str], json: bool, **keywords: Any) -> None:
    """Print a score for each row."""
    print_scores(matching.load(model).predict(to_paths(table), **keywords), json)


def evaluate_matcher(
    model: str,
    table: list[str],
    json: bool,
    by_query: bool = False,
    confidence: float = DEFAULT_CONFIDENCE,
    **keywords: Any,
) -> None:
    """Print nDCG, MAP and MRR on labelled pairs."""
    check_confidence(confidence)
    evaluation = matching.load(model).evaluate(to_paths(table), **keywords)
    print_evaluations({model: evaluation}, json=json, by_query=by_query, confidence=confidence)


def export_matcher(model: str, output: str) -> None:
    """Write a fine-tuned model as a directory that sentence-transformers loads."""
    matcher = matching.load(model)
    if not isinstance(matcher, matching.PretrainedMatcher):
        raise InputError(f"{model} was not trained with `from_`, so sentence-transformers has no such architecture")
    matcher.export(output)


_TRAINING_TABLE = Argument("table", "a table of query, document and label; with `run`, qrels", nargs="+")
_UNLABELLED_TABLE = Argument("table", "a table of query and document", nargs="+")
_LABELLED_TABLE = Argument("table", "a table of query, document and label", nargs="+")

COMMANDS = [
    make_train_command(train_matcher, [_TRAINING_TABLE], TrainOptions),
    Command("predict", predict_scores, [MODEL, _UNLABELLED_TABLE], [PairOptions], json=True, exclude={"label"}),
    Command("evaluate", evaluate_matcher, [MODEL, _LABELLED_TABLE], [EvaluateOptions, ReportOptions], json=True),
    Command("export", export_matcher, [MODEL, make_output_argument("DIRECTORY", "a new or empty directory")]),
]
