"""The options of click models."""

from collections.abc import Sequence
from dataclasses import dataclass

lazy from numpy.typing import ArrayLike

from jaxnets.data.options import EncodingOptions, TableOptions
from jaxnets.nn.choices import MAX_DROPOUT
from jaxnets.options import Options, option
from jaxnets.training.options import LoopOptions
lazy from jaxnets.clicks.dataset import LogSource
lazy from jaxnets.clicks.networks.base import ClickNetwork

CLICK_MODELS = ("gctr", "rctr", "dctr", "cascade", "pbm", "ubm", "dcm", "ccm", "dbn", "sdbn", "neural")
MAX_RANK = 1000
LOG_COLUMN_ROLES = ("session", "query", "document", "rank", "click")
_MAX_SIMULATED_PAGES = 20_000_000
_MAX_SEED = 2**32 - 1

type ValidationLog = LogSource
type CustomNetwork = type[ClickNetwork]
type Propensities = ArrayLike | Sequence[float]


def declare_log_column(role: str) -> str | None:
    """Declare the option that names one of the columns of a log that is a table."""
    return option(None, f"the log's {role} column", default_help=role, metavar="COLUMN")


@dataclass(frozen=True, kw_only=True)
class LogOptions(TableOptions):
    """How a click log is read."""

    session: str | None = declare_log_column("session")
    query: str | None = declare_log_column("query")
    document: str | None = declare_log_column("document")
    rank: str | None = declare_log_column("rank")
    click: str | None = declare_log_column("click")


@dataclass(frozen=True, kw_only=True)
class TrainOptions(LoopOptions, LogOptions):
    """The options of `train`."""

    valid: ValidationLog | None = option(
        None, "a validation log", default_help="a tenth of the sessions for the neural model", metavar="LOG"
    )
    model: str | CustomNetwork = option("ubm", "the click model", choices=CLICK_MODELS)
    propensities: Propensities | None = option(
        None,
        "the known examination probability of each rank, such as 1,0.5,0.3",
        default_help="those that the log identifies",
        metavar="NUMBERS",
    )
    prior: float | None = option(
        None, "the prior standard deviation of a document's logit; lower shrinks more", default_help="1", maximum=1000
    )
    hidden: int | None = option(None, "the neural model's hidden size", default_help="16", maximum=4096)
    dropout: float | None = option(
        None, "the neural model's dropout rate", default_help="0", minimum=0, maximum=MAX_DROPOUT
    )


@dataclass(frozen=True, kw_only=True)
class RelevanceOptions(Options):
    """The options of `ClickModel.relevance`."""

    levels: int | None = option(
        None, "the number of grades", default_help="5 at the command line", minimum=2, maximum=10**6
    )


@dataclass(frozen=True, kw_only=True)
class SamplingOptions(Options):
    """What every simulation shares."""

    pages: int | None = option(
        None,
        "the number of pages",
        default_help="the log's own, 100 for each query of a run, or else 1000",
        maximum=_MAX_SIMULATED_PAGES,
    )
    seed: int = option(0, "the random seed", minimum=0, maximum=_MAX_SEED)


@dataclass(frozen=True, kw_only=True)
class ModelSimulationOptions(SamplingOptions, LogOptions):
    """The options of `ClickModel.simulate`."""


@dataclass(frozen=True, kw_only=True)
class RunSimulationOptions(SamplingOptions, EncodingOptions):
    """The options of `simulate`."""

    k: int = option(10, "the number of a run's documents on a page", maximum=MAX_RANK)
    randomization: float = option(
        0.0, "the temperature of Plackett-Luce sampling from a run; 0 shows its own order", minimum=0, maximum=1e6
    )
    noise: float = option(0.1, "the attraction of a document that is not relevant", minimum=0, maximum=1)
    propensities: Propensities | None = option(
        None, "the examination probability of each rank, such as 1,0.5,0.3", default_help="1/rank", metavar="NUMBERS"
    )
