"""Ranking measures: their names, and their value on each query.

`ir_measures` computes most of them. nDCG and ERR are computed here, because its providers take only small integer
grades, need Perl for exponential gain, and confuse two variants of nDCG in one call.
"""

import ast
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

lazy import ir_measures
lazy from ir_measures import Measure

from jaxnets.errors import InputError, quote_excerpt

ERR_MAX_GRADE = 4
"""The top of ERR's grade scale in the TREC Web track. A higher grade in the judgements extends the scale."""

_MAX_TREC_GRADE = 10**6  # trec_eval allocates an array with an entry for each grade
_MEASURE_PATTERN = re.compile(r"(?P<name>[a-zA-Z]+)(?P<arguments>\(.*\))?(?:@(?P<cutoff>[\d.]+))?")
_PARSE_ERRORS = (ValueError, SyntaxError, AssertionError, AttributeError, TypeError, KeyError)


@dataclass(frozen=True)
class JudgedRanking:
    """One query's results and judgements.

    Attributes:
        document_ids: The retrieved documents, best first.
        grades: The relevance grade of each judged document.
    """

    document_ids: Sequence[str]
    grades: Mapping[str, float]


def _parse_candidates(name: str) -> list[Measure]:
    """Replace `ir_measures.parse_measure`, which needs parts of `ast` that Python 3.14 removed."""
    registry = {spelling.lower(): measure for spelling, measure in ir_measures.measures.registry.items()}
    match = _MEASURE_PATTERN.fullmatch(name.strip())
    if match is None or match["name"].lower() not in registry:
        return ir_measures.parse_trec_measure(name)
    call = ast.parse(f"measure{match['arguments'] or '()'}", mode="eval").body
    if not isinstance(call, ast.Call) or call.args:
        return []
    keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    measure = registry[match["name"].lower()](**keywords)
    return [measure @ ast.literal_eval(match["cutoff"]) if match["cutoff"] else measure]


def parse_measure(name: str) -> Measure:
    """Parse a measure's name in `ir_measures`, in any letter case, or its name in `trec_eval`."""
    with suppress(*_PARSE_ERRORS):
        (measure,) = _parse_candidates(name)
        measure.validate_params()
        is_supported = measure.NAME in ("nDCG", "ERR") or ir_measures.DefaultPipeline.supports(measure)
        if is_supported and measure.params.get("cutoff", 1) > 0:
            return measure
    raise InputError(
        f"can't compute the measure {quote_excerpt(name)}; try nDCG@10, AP, RR, P@10, R@100, Judged@10 or Bpref"
    )


def is_count(measure: Measure) -> bool:
    """Return whether a measure is summed over queries, as `num_ret` is, and not averaged."""
    return isinstance(measure.aggregator(), ir_measures.SumAgg)


def _compute_exponential_gain(grade: float, max_grade: float) -> float:
    """Return `(2^grade - 1) / 2^max_grade`, which does not overflow for any `0 <= grade <= max_grade`."""
    return 2.0 ** (grade - max_grade) - 2.0**-max_grade


def _compute_dcg(gains: Iterable[float]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


def _compute_ndcg(ranking: JudgedRanking, measure: Measure, gain: str) -> float:
    """Return normalized discounted cumulative gain (Järvelin and Kekäläinen 2002)."""
    gain_by_grade = measure.params.get("gains", {})
    gains = {id: max(gain_by_grade.get(grade, grade), 0) for id, grade in ranking.grades.items()}
    max_gain = max(gains.values(), default=0)
    if max_gain == 0:
        return 0.0
    if measure["dcg"] == "exp-log2" or (gain == "exponential" and not gain_by_grade):
        gains = {id: _compute_exponential_gain(grade, max_gain) for id, grade in gains.items()}

    document_ids = ranking.document_ids
    if measure["judged_only"]:  # trec_eval treats a negative grade as unjudged
        document_ids = [id for id in document_ids if ranking.grades.get(id, -1) >= 0]
    cutoff = measure.params.get("cutoff")
    ideal_dcg = _compute_dcg(sorted(gains.values(), reverse=True)[:cutoff])
    return _compute_dcg(gains.get(id, 0) for id in document_ids[:cutoff]) / ideal_dcg if ideal_dcg else 0.0


def _compute_err(ranking: JudgedRanking, cutoff: int | None, max_grade: float) -> float:
    """Return expected reciprocal rank (Chapelle et al. 2009)."""
    expected_reciprocal_rank = 0.0
    continuation_probability = 1.0
    for rank, id in enumerate(ranking.document_ids[:cutoff], 1):
        stop_probability = _compute_exponential_gain(max(ranking.grades.get(id, 0), 0), max_grade)
        expected_reciprocal_rank += continuation_probability * stop_probability / rank
        continuation_probability *= 1 - stop_probability
    return expected_reciprocal_rank


def find_err_max_grade(rankings: Iterable[JudgedRanking]) -> float:
    """Return the top of ERR's grade scale for these judgements."""
    return max([ERR_MAX_GRADE, *(grade for ranking in rankings for grade in ranking.grades.values())])


def _find_builtin_function(
    measure: Measure, rankings: Sequence[JudgedRanking], gain: str
) -> Callable[[JudgedRanking], float] | None:
    match measure.NAME:
        case "nDCG":
            return partial(_compute_ndcg, measure=measure, gain=gain)
        case "ERR":
            return partial(_compute_err, cutoff=measure.params.get("cutoff"), max_grade=find_err_max_grade(rankings))
        # `ir_measures` would count 0 for a query with no results.
        case "NumQ":
            return lambda _: 1.0
        case "NumRel":
            return lambda ranking: float(sum(grade > 0 for grade in ranking.grades.values()))
    return None


def _to_trec_grade(grade: float) -> int:
    """Round a grade down to an integer, but keep a positive fraction relevant."""
    return 1 if 0 < grade < 1 else min(math.floor(grade), _MAX_TREC_GRADE)


def _compute_with_ir_measures(
    measures: Sequence[Measure], rankings: Sequence[JudgedRanking]
) -> dict[Measure, list[float]]:
    # Its providers break ties and parse query ids in different ways, so they get ranks as scores and indices as ids.
    run = {}
    qrels = {}
    for index, ranking in enumerate(rankings):
        qrels[str(index)] = {id: _to_trec_grade(grade) for id, grade in ranking.grades.items()}
        if ranking.document_ids:
            run[str(index)] = {id: float(-rank) for rank, id in enumerate(ranking.document_ids)}

    # Within one call, a measure's parameters can leak into another measure, depending on the hash seed.
    measures_by_parameters = defaultdict(set)
    for measure in measures:
        parameters = {name: value for name, value in measure.params.items() if name != "cutoff"}
        measures_by_parameters[repr(parameters)].add(measure)

    values = {measure: [0.0] * len(rankings) for measure in measures}
    for group in measures_by_parameters.values():
        for metric in ir_measures.iter_calc(group, qrels, run):
            values[metric.measure][int(metric.query_id)] = float(metric.value)
    return values


def compute_measures(
    measures: Mapping[str, Measure], rankings: Sequence[JudgedRanking], gain: str = "linear"
) -> dict[str, list[float]]:
    """Compute each measure on each query.

    Args:
        measures: Parsed measures, by name.
        rankings: The results and judgements of each query.
        gain: `"linear"` or `"exponential"`. It applies to nDCG only.

    Returns:
        For each name, one value for each of `rankings`.
    """
    functions = {name: _find_builtin_function(measure, rankings, gain) for name, measure in measures.items()}
    delegated = [measures[name] for name, function in functions.items() if function is None]
    delegated_values = _compute_with_ir_measures(delegated, rankings) if delegated else {}
    return {
        name: delegated_values[measures[name]] if function is None else list(map(function, rankings))
        for name, function in functions.items()
    }
