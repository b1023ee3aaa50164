"""The options of training word vectors and of querying them. This module imports neither JAX nor NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxnets.data.options import EncodingOptions, TableOptions
from jaxnets.errors import InputError
from jaxnets.options import Options, option
from jaxnets.outputs import StrPath
from jaxnets.training.options import RunOptions
lazy from jaxnets.embeddings.model import WordVectors

OBJECTIVES = ("skipgram", "cbow", "softmax")
EXPORT_FORMATS = ("word2vec", "word2vec-binary", "fasttext", "glove", "projector")

type VectorSource = StrPath | WordVectors | None


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of a run, which `model.config` keeps. `None` is resolved from the corpus and the machine."""

    objective: str = "skipgram"
    dim: int = 100
    window: int = 5
    negatives: int = 5
    sample: float = 1e-3
    min_count: int = 5
    max_vocab: int | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    workers: int | None = None
    seed: int = 0
    subwords: bool = False
    phrases: int = 0
    phrase_threshold: float = 0.5


@dataclass(frozen=True, kw_only=True)
class TrainOptions(TableOptions, RunOptions):
    """The options of `train`. With `from_`, some that are left as `None` are inherited from that model."""

    objective: str | None = option(None, "the loss", choices=OBJECTIVES, default_help=Config.objective)
    dim: int | None = option(None, "the dimension of a vector", default_help=str(Config.dim))
    window: int | None = option(None, "the maximum distance of a context word", default_help=str(Config.window))
    negatives: int | None = option(
        None, "negative samples for each prediction", maximum=1000, default_help=str(Config.negatives)
    )
    sample: float = option(Config.sample, "subsample words above this frequency; 0 for none", minimum=0, maximum=1)
    min_count: int = option(Config.min_count, "drop words that occur fewer times")
    max_vocab: int | None = option(None, "keep only this many of the most frequent words", maximum=2**30)
    epochs: int | None = option(
        None, "passes over the text", maximum=1_000_000, default_help="3 to 5, more for under a million tokens"
    )
    learning_rate: float | None = option(
        None, "the initial learning rate, which decays linearly to 0", maximum=10, default_help="by the text's size"
    )
    workers: int | None = option(
        None,
        "cores or devices to train on, over all processes",
        maximum=1024,
        default_help="all that the text is large enough for",
    )
    subwords: bool | None = option(None, "learn character n-grams, so that unseen words get vectors")
    phrases: int | None = option(
        None, "join collocations, as new_york", minimum=0, maximum=4, nargs="?", const=1, metavar="PASSES"
    )
    phrase_threshold: float | None = option(
        None, "the normalised PMI that a phrase must exceed", maximum=1, default_help=str(Config.phrase_threshold)
    )
    from_: VectorSource = option(None, "continue training this model or vector file", metavar="MODEL")
    field: Sequence[str] | None = option(
        None, "a table's column of text, or of items with `group_by`", default_help="text", metavar="NAME"
    )
    tokenized: bool = option(False, "split the text at white space and change nothing else")
    group_by: str | None = option(None, "read a table of events, with this column of sessions", metavar="COLUMN")
    order_by: str | None = option(None, "the events' column of times", default_help="row order", metavar="COLUMN")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.order_by and not self.group_by:
            raise InputError("`order_by` needs `group_by`")
        if self.group_by and len(self.field or ()) > 1:
            raise InputError("with `group_by`, `field` names the one column of items")


@dataclass(frozen=True, kw_only=True)
class CountOptions(Options):
    """How many results a query returns."""

    k: int = option(10, "the number of results")


@dataclass(frozen=True, kw_only=True)
class QueryOptions(CountOptions):
    """The options of `similar` and `analogy`."""

    within: Sequence[str] | None = option(None, "choose among these words only", nargs="+", metavar="WORD")


@dataclass(frozen=True, kw_only=True)
class NeighbourTableOptions(CountOptions):
    """The options of `export_neighbours`."""

    approximate: bool = option(False, "search only nearby clusters, which is faster for large vocabularies")
    progress: bool = option(False, "show progress on standard error", cli=False)


@dataclass(frozen=True, kw_only=True)
class MovedWordOptions(CountOptions):
    """The options of `find_moved_words`."""

    restrict: int = option(5000, "compare only words among the first N of both models")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(EncodingOptions):
    """The options of `evaluate`."""

    restrict: int = option(300_000, "use only the first N words")


@dataclass(frozen=True, kw_only=True)
class PlotOptions(Options):
    """The options of `plot`."""

    neighbours: int = option(0, "also draw each word's N nearest neighbours", minimum=0)


@dataclass(frozen=True, kw_only=True)
class ExportOptions(Options):
    """The options of `export`."""

    format: str = option("word2vec", "the format to write", choices=EXPORT_FORMATS)


@dataclass(frozen=True, kw_only=True)
class CompressOptions(Options):
    """The options of `compress`."""

    bits: int = option(3, "bits for each number", maximum=8)
