"""The options of rankers."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxnets.clicks.options import CLICK_MODELS, CustomNetwork, Propensities, declare_log_column
from jaxnets.data.options import TableOptions
from jaxnets.errors import InputError
from jaxnets.metrics.options import ListEvaluationOptions
from jaxnets.nn.choices import MAX_DROPOUT, RANKING_LOSSES, check_ranking_loss
from jaxnets.options import option
from jaxnets.outputs import StrPath
from jaxnets.training.architectures import Architecture
from jaxnets.training.options import LoopOptions
lazy from jaxnets.clicks.dataset import LogSource
lazy from jaxnets.clicks.model import ClickModel
lazy from jaxnets.nn.ranking import RankingLoss
lazy from jaxnets.ranking.dataset import RowSource

ARCHITECTURES = {"mlp": "jaxnets.ranking.networks.mlp", "linear": "jaxnets.ranking.networks.linear"}

type ValidationRows = RowSource
type LossFunction = RankingLoss
type ClickLog = LogSource
type PropensitySource = ClickModel | StrPath | Propensities


@dataclass(frozen=True, kw_only=True)
class RowOptions(TableOptions):
    """How rows of features are read."""

    query: str | None = option(None, "a table's query column", default_help="query_id or query", metavar="COLUMN")
    label: str | None = option(None, "a table's label column", default_help="label", metavar="COLUMN")
    document: str | None = option(None, "a table's document id column", default_help="document", metavar="COLUMN")
    zero_based: bool | None = option(
        None, "an SVMlight file's feature indices start at 0", default_help="detected from the indices"
    )


@dataclass(frozen=True, kw_only=True)
class ReadOptions(RowOptions):
    """The options of `read_rows`."""

    field: Sequence[str] = option((), "a feature; may be repeated", default_help="all other columns", metavar="COLUMN")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(RowOptions, ListEvaluationOptions):
    """The options of `Ranker.evaluate`."""


@dataclass(frozen=True, kw_only=True)
class TrainOptions(LoopOptions, ReadOptions):
    """The options of `train`."""

    valid: ValidationRows | None = option(
        None, "labelled validation rows", default_help="a tenth of the queries", metavar="FILE"
    )
    model: str | Architecture = option("mlp", "the scorer", choices=tuple(ARCHITECTURES))
    loss: str | LossFunction | None = option(None, "the ranking loss", default_help="listnet", choices=RANKING_LOSSES)
    hidden: Sequence[int] | None = option(None, "the sizes of the hidden layers", default_help="32")
    ensemble: int | None = option(
        None, "the number of scorers to average", default_help="8 MLPs, or 1 linear", maximum=1000
    )
    dropout: float | None = option(None, "the dropout rate", default_help="0.1", minimum=0, maximum=MAX_DROPOUT)

    clicks: ClickLog | None = option(None, "learn from this click log instead of labels", metavar="LOG")
    propensities: PropensitySource | None = option(
        None,
        "a click model, each rank's examination probability (1,0.5,0.3), or none for raw clicks",
        default_help="those that the log identifies",
        metavar="SOURCE",
    )
    max_weight: float = option(10.0, "the upper bound of a click's inverse propensity weight")
    click_model: str | CustomNetwork | None = option(
        None, "train the scorer as this click model's attraction (two towers)", choices=CLICK_MODELS
    )
    log_session: str | None = declare_log_column("session")
    log_query: str | None = declare_log_column("query")
    log_document: str | None = declare_log_column("document")
    log_rank: str | None = declare_log_column("rank")
    log_click: str | None = declare_log_column("click")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss is not None:
            check_ranking_loss(self.loss)
        if self.model == "linear" and self.hidden:
            raise InputError("`hidden` needs `model='mlp'`")
        for name in ("propensities", "click_model"):
            if getattr(self, name) is not None and self.clicks is None:
                raise InputError(f"`{name}` needs `clicks`")
        for name in ("propensities", "loss"):
            if getattr(self, name) is not None and self.click_model is not None:
                raise InputError(f"`{name}` does not apply to `click_model`, which fits the likelihood of the clicks")
