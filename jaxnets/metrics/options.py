"""The options of ranking evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxnets.data.options import EncodingOptions
from jaxnets.errors import InputError
from jaxnets.options import Options, option

RUN_MEASURES = ("nDCG@10", "AP", "RR", "P@10", "R@100")
LIST_MEASURES = ("nDCG@10", "MAP", "MRR")
GAINS = ("linear", "exponential")
DEFAULT_CONFIDENCE = 0.95


def check_confidence(confidence: float) -> None:
    """Raise `InputError` unless `confidence` is a confidence level."""
    if not 0 < confidence < 1:
        raise InputError(f"`confidence` must be strictly between 0 and 1, such as 0.95, not {confidence:g}")


def _declare_measures(default: Sequence[str]) -> Sequence[str]:
    help_text = "a measure, by its name in ir_measures or trec_eval; may be repeated"
    return option(default, help_text, flags=("-m", "--measure"), metavar="MEASURE")


@dataclass(frozen=True, kw_only=True)
class RunEvaluationOptions(EncodingOptions):
    """How a run is evaluated against qrels."""

    measures: Sequence[str] = _declare_measures(RUN_MEASURES)
    ignore_identical_ids: bool = option(False, "drop a retrieved document that has its query's id, as BEIR does")


@dataclass(frozen=True, kw_only=True)
class ListEvaluationOptions(Options):
    """How a ranker or a matcher is evaluated on labelled rows."""

    measures: Sequence[str] = _declare_measures(LIST_MEASURES)
    gain: str = option("linear", "nDCG's gain: the label, or 2^label - 1", choices=GAINS)
    answerable: bool = option(False, "leave out queries with no relevant document")


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Options):
    """How a command prints evaluations."""

    by_query: bool = option(False, "print each query's value too")
    confidence: float = option(DEFAULT_CONFIDENCE, "the level of confidence intervals")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_confidence(self.confidence)
