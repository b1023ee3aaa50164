"""The options of matchers and of reranking."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jaxnets.data.options import EncodingOptions, TableOptions
from jaxnets.errors import InputError, warn_input
from jaxnets.matching.networks import ARCHITECTURES
from jaxnets.metrics.options import ListEvaluationOptions
from jaxnets.nn.choices import MAX_DROPOUT, RANKING_LOSSES, check_ranking_loss
from jaxnets.options import Options, option
from jaxnets.training.options import LoopOptions
lazy from jaxnets.embeddings.options import VectorSource
lazy from jaxnets.nn.ranking import RankingLoss
lazy from jaxnets.training.architectures import Architecture

DEFAULT_MODEL = "duet"
DEFAULT_DIM = 64
DEFAULT_NEGATIVES = 4
DEFAULT_DEPTH = 100
DEFAULT_KEEP = 0.95
"""The first stage's weight beside a matcher that has not chosen one on held-out queries."""
PRETRAINED_KEEP = 0.7
"""The same beside a pretrained encoder, which is reliable without training on the collection."""
_MAX_SIZE = 4096

type Source = object
"""A path, several paths, or data in memory."""
type Network = Architecture
type LossFunction = RankingLoss
type Vectors = VectorSource


@dataclass(frozen=True, kw_only=True)
class PairOptions(TableOptions):
    """How a table of pairs is read."""

    query_column: str | None = option(None, "the column of queries", default_help="query or question", metavar="COLUMN")
    document_column: str | None = option(
        None, "the column of documents", default_help="document, passage, answer, sentence or text", metavar="COLUMN"
    )
    label: str | None = option(None, "the column of labels", default_help="label, relevance or grade", metavar="COLUMN")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(ListEvaluationOptions, PairOptions):
    """The options of `Matcher.evaluate`."""


@dataclass(frozen=True, kw_only=True)
class CollectionOptions(EncodingOptions):
    """How the queries and the documents of a run are read."""

    query_field: str | None = option(None, "the queries' column of text", default_help="text", metavar="COLUMN")
    query_id: str | None = option(None, "the queries' column of ids", default_help="id, qid, …", metavar="COLUMN")
    field: Sequence[str] | None = option(
        None, "a column of the documents' text", default_help="title and text", metavar="COLUMN"
    )
    id: str | None = option(None, "the documents' column of ids", default_help="id, docno, …", metavar="COLUMN")


@dataclass(frozen=True, kw_only=True)
class TrainOptions(LoopOptions, CollectionOptions, PairOptions):
    """The options of `train`."""

    valid: Source | None = option(None, "validation data", default_help="a tenth of the queries", metavar="FILE")
    run: Source | None = option(None, "with qrels as the table, the first stage's run", metavar="RUN")
    queries: Source | None = option(None, "the queries of `run`", metavar="FILE")
    documents: Source | None = option(None, "the documents of `run`", metavar="PATH", nargs="+")
    model: str | Network | None = option(None, "the architecture", default_help=DEFAULT_MODEL, choices=ARCHITECTURES)
    from_: Source | None = option(None, "a pretrained bi-encoder or cross-encoder to fine-tune", metavar="NAME")
    loss: str | LossFunction | None = option(None, "the ranking loss", default_help="listnet", choices=RANKING_LOSSES)
    hidden: int | None = option(None, "units per layer", default_help="64", maximum=_MAX_SIZE)
    dim: int | None = option(None, "the size of word vectors", default_help=str(DEFAULT_DIM), maximum=_MAX_SIZE)
    dropout: float | None = option(None, "the dropout rate", default_help="0.1", minimum=0, maximum=MAX_DROPOUT)
    negatives: int | None = option(
        None, "less relevant documents in a training list", default_help=str(DEFAULT_NEGATIVES), maximum=_MAX_SIZE
    )
    vectors: Vectors | None = option(
        None, "pretrained word vectors", default_help="from letter trigrams", metavar="MODEL"
    )
    tune_vectors: bool = option(False, "train the word vectors too")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss is not None:
            check_ranking_loss(self.loss)
        if len({source is None for source in (self.run, self.queries, self.documents)}) > 1:
            raise InputError("to train on qrels, give all of `run`, `queries` and `documents`")


@dataclass(frozen=True, kw_only=True)
class RerankOptions(CollectionOptions):
    """The options of `jaxnets.search.rerank`."""

    depth: int = option(DEFAULT_DEPTH, "the number of each query's first documents to reorder")
    keep: float | None = option(
        None,
        "the weight of the run's own score",
        default_help=f"what `match train --run` chose, else {DEFAULT_KEEP}, or {PRETRAINED_KEEP} if pretrained",
        minimum=0,
        maximum=1,
    )


def warn_unused_options(options: Options, names: Iterable[str], reason: str) -> None:
    """Warn about each of the options `names` that is set, although it has no effect for the given `reason`."""
    for name in names:
        if getattr(options, name) is not None:
            warn_input(f"`{name}` has no effect {reason}")
