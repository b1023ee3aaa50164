"""The evaluation of a ranker over queries, and the comparison of several."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jaxnets.errors import InputError
from jaxnets.metrics.measures import JudgedRanking, compute_measures, find_err_max_grade, is_count, parse_measure
from jaxnets.metrics.options import DEFAULT_CONFIDENCE
from jaxnets.metrics.result import Result
from jaxnets.metrics.significance import Comparison, Interval, adjust_p_values, compare_paired, compute_mean_interval


@dataclass(frozen=True)
class Evaluation(Result):
    """Ranking measures over a set of queries. `evaluation["nDCG@10"]` is that measure's mean.

    Attributes:
        by_query: For each measure, each query's value.
        convention: How gains, ties and queries without relevant documents were treated.
        count_measures: The measures that are counts, such as `num_ret`.
    """

    by_query: dict[str, dict[str, float]]
    convention: str
    count_measures: tuple[str, ...] = ()

    def _list_keys(self) -> list[str]:
        return [*self.by_query, "queries", "convention"]

    def __getitem__(self, name: str) -> Any:
        return self.means[name] if name in self.by_query else super().__getitem__(name)

    def __repr__(self) -> str:
        return f"Evaluation({self.means}, queries={self.queries})"

    @property
    def means(self) -> dict[str, float]:
        """Each measure's mean over queries. As in `trec_eval`, a count has its integer sum instead."""
        totals = {name: math.fsum(values.values()) for name, values in self.by_query.items()}
        return {
            name: round(total) if name in self.count_measures else total / self.queries
            for name, total in totals.items()
        }

    @property
    def queries(self) -> int:
        """The number of queries."""
        return len(next(iter(self.by_query.values())))

    def compute_intervals(self, confidence: float = DEFAULT_CONFIDENCE) -> dict[str, Interval]:
        """Compute Student's t confidence interval of each measure's mean over queries.

        Args:
            confidence: The confidence level, strictly between 0 and 1.

        Returns:
            An interval for each measure that is not a count.
        """
        return {
            name: compute_mean_interval(list(values.values()), confidence)
            for name, values in self.by_query.items()
            if name not in self.count_measures
        }

    def against(self, baseline: Evaluation, confidence: float = DEFAULT_CONFIDENCE) -> dict[str, Comparison]:
        """Compare each measure with a baseline's by a two-sided paired t-test.

        Args:
            baseline: An evaluation with the same measures and queries.
            confidence: The level of the confidence interval of each difference.

        Returns:
            A comparison for each measure. For several systems, use `compare_evaluations`.
        """
        comparisons = {}
        for name, values in self.by_query.items():
            baseline_values = baseline.by_query.get(name, {})
            if values.keys() != baseline_values.keys():
                raise InputError(f"`baseline` must have the same measures and queries, but differs in {name}")
            scale = self.queries if name in self.count_measures else 1  # so that a count's difference is of sums
            comparisons[name] = compare_paired(
                [scale * value for value in values.values()],
                [scale * baseline_values[query] for query in values],
                confidence,
            )
        return comparisons


def compare_evaluations(
    evaluations: Mapping[str, Evaluation], baseline: Evaluation, confidence: float = DEFAULT_CONFIDENCE
) -> dict[str, dict[str, Comparison]]:
    """Compare several systems with one baseline, and correct for the number of comparisons.

    Args:
        evaluations: The systems' evaluations, by name.
        baseline: An evaluation with the same measures and queries.
        confidence: The level of the confidence interval of each difference.

    Returns:
        For each system, a comparison for each measure. `p_adjusted` is Holm's correction over the systems.
    """
    comparisons = {name: evaluation.against(baseline, confidence) for name, evaluation in evaluations.items()}
    for measure in baseline.by_query:
        family = [by_measure for by_measure in comparisons.values() if measure in by_measure]
        adjusted_p_values = adjust_p_values([by_measure[measure].p for by_measure in family])
        for by_measure, p_adjusted in zip(family, adjusted_p_values, strict=True):
            by_measure[measure] = replace(by_measure[measure], p_adjusted=p_adjusted)
    return comparisons


def evaluate_rankings(
    rankings: Mapping[str, JudgedRanking], measure_names: str | Sequence[str], *, gain: str, rules: Sequence[str]
) -> Evaluation:
    """Evaluate rankings whose ties are already broken.

    Args:
        rankings: The results and judgements, by query id.
        measure_names: One or more names that `parse_measure` accepts.
        gain: nDCG's gain: `"linear"` or `"exponential"`.
        rules: The caller's conventions, for `Evaluation.convention`.

    Returns:
        Each measure's value on each query.
    """
    names = [measure_names] if isinstance(measure_names, str) else measure_names
    measures = {name: parse_measure(name) for name in names}
    if not measures:
        raise InputError("`measures` must name at least one measure")
    values = compute_measures(measures, list(rankings.values()), gain)

    conventions = [f"{gain} gain", *rules]
    if any(measure.NAME == "ERR" for measure in measures.values()):
        conventions.append(f"ERR's maximum grade is {find_err_max_grade(rankings.values()):g}")
    return Evaluation(
        by_query={name: dict(zip(rankings, values[name], strict=True)) for name in measures},
        convention="; ".join(conventions),
        count_measures=tuple(name for name, measure in measures.items() if is_count(measure)),
    )
