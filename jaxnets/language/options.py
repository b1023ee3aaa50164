"""The options of language models."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxnets.data.options import TableOptions
from jaxnets.nn.choices import CELLS, MAX_DROPOUT, check_cell
from jaxnets.options import Options, option
from jaxnets.training.options import LoopOptions
lazy from jaxnets.data.documents import Documents
lazy from jaxnets.embeddings.pretrained import VectorSource

MAX_LAYERS = 64

type Text = Documents
type Vectors = VectorSource


@dataclass(frozen=True, kw_only=True)
class TextOptions(TableOptions):
    """How text is read."""

    field: Sequence[str] = option((), "a table's column of text", default_help="text", metavar="COLUMN")


@dataclass(frozen=True, kw_only=True)
class TrainOptions(LoopOptions, TextOptions):
    """The options of `train`."""

    valid: Text | None = option(None, "validation text", default_help="the last 5% of the text", metavar="FILE")
    tokenized: bool = option(False, "split at white space and change nothing")
    level: str = option("word", "what a token is", choices=("word", "char"))
    cell: str = option("lstm", "the recurrent cell", choices=CELLS)
    activation: str = option("tanh", "the activation of the Elman cell", choices=("tanh", "relu"))
    layers: int | None = option(
        None, "recurrent layers", default_help="1; 2 for an LSTM or a GRU on 30000 words or more", maximum=MAX_LAYERS
    )
    hidden: int | None = option(
        None, "units per layer", default_help="200 for words, 100 for under 30000; 320 for characters"
    )
    dim: int | None = option(None, "the embedding size", default_help="`hidden` for words, 64 for characters")
    tied: bool | None = option(None, "tie the input and output embeddings", default_help="for words")
    dropout: float | None = option(
        None,
        "the dropout rate",
        default_help="0.2 for words; 0.1 for characters, or 0 up to 3 epochs",
        minimum=0,
        maximum=MAX_DROPOUT,
    )
    vectors: Vectors | None = option(None, "pretrained word vectors to start from", metavar="MODEL")
    min_count: int | None = option(None, "read rarer tokens as <unk>", default_help="2 for words, 1 for characters")
    max_vocab: int = option(50_000, "keep only this many of the most frequent tokens")
    bptt: int = option(32, "the window of truncated backpropagation through time")
    min_query_count: int = option(2, "store the lines that occur this often, for completion; 0 stores none", minimum=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_cell(self.cell, self.activation)


@dataclass(frozen=True, kw_only=True)
class SampleOptions(Options):
    """The options of `LanguageModel.sample`."""

    length: int = option(200, "tokens to generate", maximum=10_000_000)
    temperature: float = option(1.0, "the softmax temperature; 0 is greedy decoding", minimum=0, maximum=1e6)
    top_k: int | None = option(None, "sample only from this many of the likeliest tokens")
    seed: int | None = option(None, "the random seed", default_help="a new one", minimum=0, maximum=2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class CompleteOptions(Options):
    """The options of `LanguageModel.complete`."""

    k: int = option(5, "the number of completions", maximum=1000)
    length: int = option(60, "the maximum number of tokens that the network adds", maximum=10_000)
