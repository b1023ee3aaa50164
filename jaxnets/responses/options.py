"""The options of response models."""

from dataclasses import dataclass

from jaxnets.data.options import TableOptions
from jaxnets.errors import InputError, check_integer
from jaxnets.nn.choices import CELLS, MAX_DROPOUT
from jaxnets.options import Options, option
from jaxnets.seq2seq.options import TableSource, check_hidden_size
from jaxnets.training.options import LoopOptions

MODELS = ("retrieve", "generate")


@dataclass(frozen=True, kw_only=True)
class DialogueOptions(TableOptions):
    """How dialogues are read. Naming a column selects its layout."""

    turns_column: str | None = option(None, "the column with a list of turns", default_help="turns", metavar="COLUMN")
    dialogue_column: str | None = option(
        None, "the column of dialogue ids, with a turn in each row", default_help="dialogue", metavar="COLUMN"
    )
    text_column: str | None = option(None, "the column with that turn", default_help="text", metavar="COLUMN")
    context_column: str | None = option(
        None, "the column of contexts, with a reply in each row", default_help="context", metavar="COLUMN"
    )
    reply_column: str | None = option(None, "the column with that reply", default_help="reply", metavar="COLUMN")


@dataclass(frozen=True, kw_only=True)
class TrainOptions(LoopOptions, DialogueOptions):
    """The options of `train`."""

    valid: TableSource | None = option(None, "validation dialogues", default_help="a tenth of them", metavar="FILE")
    model: str = option("retrieve", "select a known reply, or generate one", choices=MODELS)
    context: int | None = option(
        None, "how many of the last turns are read", default_help="4 to retrieve, 2 to generate", minimum=0, maximum=16
    )
    dim: int | None = option(None, "the embedding size", default_help="128")
    hidden: int | None = option(None, "units per layer", default_help="256")
    cell: str | None = option(None, "the generator's recurrent cell", default_help="gru", choices=CELLS)
    dropout: float | None = option(
        None, "the dropout rate", default_help="by the model", minimum=0, maximum=MAX_DROPOUT
    )
    max_vocab: int | None = option(
        None, "the vocabulary size", default_help="50000 words to retrieve, up to 8000 subwords to generate"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model == "generate":
            if self.hidden is not None:
                check_hidden_size(self.hidden)
            return
        if self.context is not None:
            check_integer("context", self.context)
        if self.cell is not None:
            raise InputError("`cell` is for `model='generate'`")


@dataclass(frozen=True, kw_only=True)
class BestOptions(Options):
    """The options of `Retriever.best`."""

    n: int = option(5, "the maximum number of replies for each conversation")


@dataclass(frozen=True, kw_only=True)
class GenerateOptions(Options):
    """The options of a generator's replies."""

    temperature: float = option(0.8, "the sampling temperature; 0 is greedy decoding", minimum=0, maximum=1e6)
    variety: float = option(0.6, "the penalty on a reply that suits any context", minimum=0, maximum=10)
    seed: int = option(0, "the random seed", minimum=0, maximum=2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class GeneratorEvaluationOptions(GenerateOptions, DialogueOptions):
    """The options of `Generator.evaluate`."""
