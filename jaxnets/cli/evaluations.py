"""`search evaluate`, and the output that the commands of rankers and matchers share."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

lazy import numpy as np

from jaxnets.cli.commands import Argument, Command
from jaxnets.cli.console import print_json, print_rows
from jaxnets.cli.training import HasHistory, run_training
from jaxnets.metrics.options import DEFAULT_CONFIDENCE, ReportOptions, RunEvaluationOptions, check_confidence
from jaxnets.notes import print_note
lazy from jaxnets.metrics.ranking import Evaluation, compare_evaluations
lazy from jaxnets.metrics.runs import evaluate_run
lazy from jaxnets.metrics.significance import Comparison, Interval

_MIN_FIXED_POINT_P_VALUE = 0.001  # below this, four decimals would leave at most one significant digit
_COMPARISON_COLUMNS = ("value", "difference", "p", "wins", "losses")
_UNCERTAINTY_COLUMNS = ("p_adjusted", "low", "high", "difference_low", "difference_high")


def _format_p_value(p_value: float) -> str:
    if 0 < p_value < _MIN_FIXED_POINT_P_VALUE:
        return f"{p_value:.1e}"
    return "0" if p_value == 0 else f"{p_value:.4f}"


def _format_comparison(interval: Interval | None, comparison: Comparison | None) -> list[object]:
    """Return the cells that follow `value` in a table of several runs."""
    cells: dict[str, object] = dict(interval._asdict()) if interval else {}
    if comparison is not None:
        cells |= {
            "difference": comparison.difference,
            "p": _format_p_value(comparison.p),
            "wins": comparison.wins,
            "losses": comparison.losses,
            "p_adjusted": _format_p_value(comparison.p_adjusted),
            "difference_low": comparison.low,
            "difference_high": comparison.high,
        }
    return [cells.get(column, "") for column in (*_COMPARISON_COLUMNS[1:], *_UNCERTAINTY_COLUMNS)]


def _format_measure(
    evaluation: Evaluation, measure: str, by_query: bool, summary_cells: list[object]
) -> Iterator[list[object]]:
    """Yield a measure's row for each query if `by_query`, and then its row for all queries."""
    if not by_query:
        yield [measure, evaluation[measure], *summary_cells]
        return
    for query_id, value in evaluation.by_query[measure].items():
        yield [measure, query_id, round(value) if measure in evaluation.count_measures else value]
    yield [measure, "all", evaluation[measure], *summary_cells]


def _print_single(evaluation: Evaluation, by_query: bool, confidence: float) -> None:
    """Print `measure value` rows. Intervals go to standard error, so that the rows keep two columns for scripts."""
    intervals = evaluation.compute_intervals(confidence)
    for measure in evaluation.by_query:
        print_rows(_format_measure(evaluation, measure, by_query, []))
    bounds = [f"{name} {low:.4f} to {high:.4f}" for name, (low, high) in intervals.items() if not math.isnan(low)]
    if bounds:
        print_note(f"{100 * confidence:g}% confidence intervals: {', '.join(bounds)}")


def _print_several(
    evaluations: Mapping[str, Evaluation],
    comparisons: Mapping[str, Mapping[str, Comparison]],
    by_query: bool,
    confidence: float,
) -> None:
    key_columns = ["run", "measure", "query"] if by_query else ["run", "measure"]
    print_rows([[*key_columns, *_COMPARISON_COLUMNS, *_UNCERTAINTY_COLUMNS]])
    for name, evaluation in evaluations.items():
        intervals = evaluation.compute_intervals(confidence)
        for measure in evaluation.by_query:
            cells = _format_comparison(intervals.get(measure), comparisons.get(name, {}).get(measure))
            print_rows([name, *row] for row in _format_measure(evaluation, measure, by_query, cells))
    print_note(f"{100 * confidence:g}% confidence intervals; p_adjusted is Holm's correction over the runs")


def _build_record(
    evaluation: Evaluation, comparisons: Mapping[str, Comparison] | None, by_query: bool, confidence: float
) -> dict[str, object]:
    intervals = {name: interval._asdict() for name, interval in evaluation.compute_intervals(confidence).items()}
    record = evaluation.to_dict() | {"confidence": confidence, "intervals": intervals}
    if by_query:
        record["by_query"] = evaluation.by_query
    if comparisons is not None:
        record["against_first"] = {measure: comparison.to_dict() for measure, comparison in comparisons.items()}
    return record


def print_evaluations(
    evaluations: Mapping[str, Evaluation],
    *,
    json: bool,
    by_query: bool = False,
    confidence: float = DEFAULT_CONFIDENCE,
) -> None:
    """Print named evaluations, and compare each later one with the first."""
    (first_name, baseline), *later_items = evaluations.items()
    comparisons = compare_evaluations(dict(later_items), baseline, confidence)
    if json:
        records = {
            name: _build_record(evaluation, comparisons.get(name), by_query, confidence)
            for name, evaluation in evaluations.items()
        }
        print_json(records if comparisons else records[first_name])
        return
    if comparisons:
        _print_several(evaluations, comparisons, by_query, confidence)
    else:
        _print_single(baseline, by_query, confidence)
    noun = "query" if baseline.queries == 1 else "queries"
    print_note(f"{baseline.queries:,} {noun}; {baseline.convention}")


def print_scores(scores: np.ndarray, json: bool) -> None:
    """Print one score a line, with all of its float32 digits, since rounding would create ties."""
    if json:
        print_json(scores.tolist())
    elif len(scores):
        print("\n".join(f"{score:.9g}" for score in scores.tolist()))


def get_best_ndcg(model: HasHistory) -> float | None:
    """Return the best validation nDCG@10 of a model's training, or None if that was not measured."""
    if "valid_nDCG@10" not in model.history:
        return None
    return max(model.history["valid_nDCG@10"])


def run_training_with_ndcg(train: Callable[..., Any], data: object, keywords: Mapping[str, Any], as_json: bool) -> None:
    """Call `run_training` for a ranker or a matcher, and report its validation nDCG@10."""

    def describe(model: HasHistory) -> str:
        ndcg = get_best_ndcg(model)
        suffix = "" if ndcg is None else f", with a validation nDCG@10 of {ndcg:.4f}"
        return f"saved {keywords['output']}{suffix}"

    model = run_training(train, data, keywords, describe)
    if as_json:
        print_json({"nDCG@10": get_best_ndcg(model), "settings": model.settings, "history": model.history})


def evaluate_runs(
    runs: list[str],
    qrels: str,
    json: bool,
    by_query: bool = False,
    confidence: float = DEFAULT_CONFIDENCE,
    **keywords: object,
) -> None:
    """Evaluate runs, and test each against the first."""
    check_confidence(confidence)
    evaluations = {run: evaluate_run(run, qrels, **keywords) for run in runs}
    print_evaluations(evaluations, json=json, by_query=by_query, confidence=confidence)


EVALUATE_RUNS = Command(
    "evaluate",
    evaluate_runs,
    [
        Argument("runs", "TREC runs, or tables of query, document and score", "RUN", nargs="+"),
        Argument("qrels", "relevance judgements, in TREC's format or as a table such as BEIR's"),
    ],
    [RunEvaluationOptions, ReportOptions],
    json=True,
)
