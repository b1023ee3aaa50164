"""The options of encoder-decoders."""

from dataclasses import dataclass

from jaxnets.data.options import TableOptions
from jaxnets.errors import InputError
from jaxnets.nn.choices import CELLS, MAX_DROPOUT
from jaxnets.options import option
from jaxnets.training.options import LoopOptions

LEVELS = ("word", "char", "subword")
MAX_LAYERS = 64
MAX_BEAM_WIDTH = 100

type TableSource = object
"""Anything that `read_table` accepts."""


def check_hidden_size(hidden: int) -> None:
    """Raise `InputError` unless the encoder's two directions can share `hidden` units equally."""
    if hidden % 2:
        raise InputError(f"`hidden` must be even, since the encoder's two directions share it, not {hidden}")


@dataclass(frozen=True, kw_only=True)
class PairOptions(TableOptions):
    """How a trained model reads pairs."""

    source: str | None = option(None, "the column of sources", default_help="as in training", metavar="COLUMN")
    target: str | None = option(None, "the column of targets", default_help="as in training", metavar="COLUMN")


@dataclass(frozen=True, kw_only=True)
class TrainOptions(LoopOptions, TableOptions):
    """The options of `train`."""

    source: str = option("source", "the column of sources", metavar="COLUMN")
    target: str = option("target", "the column of targets", metavar="COLUMN")
    valid: TableSource | None = option(None, "validation pairs", default_help="a tenth of the rows", metavar="TABLE")
    level: str | None = option(None, "what a token is", default_help="chosen from each side's texts", choices=LEVELS)
    target_level: str | None = option(None, "what a target token is", default_help="`level`", choices=LEVELS)
    max_vocab: int | None = option(None, "tokens on each side", default_help="50000 words, or up to 8000 subwords")
    cell: str | None = option(None, "the recurrent cell", default_help="lstm", choices=CELLS)
    layers: int | None = option(None, "layers in the encoder, and in the decoder", default_help="1", maximum=MAX_LAYERS)
    hidden: int | None = option(
        None, "units per layer", default_help="256; 128 for under 500 pairs, or 20000 with `copy`"
    )
    dim: int | None = option(None, "the embedding size", default_help="128; 64 for under 200 target tokens")
    attention: bool = option(True, "attend to the source's tokens", default_help="on")
    copy: bool | None = option(
        None, "let the decoder copy the source's tokens", default_help="if the targets mostly repeat their sources"
    )
    lexicon: bool = option(
        True, "if the targets are corrections of the sources, store their words and correct with them too"
    )
    dropout: float | None = option(
        None, "the dropout rate", default_help="0.2; 0.1 from 50000 pairs", minimum=0, maximum=MAX_DROPOUT
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hidden is not None:
            check_hidden_size(self.hidden)
        if self.copy and not self.allows_copy:
            raise InputError("`copy` needs `attention`, and `target_level` can't differ from `level`")

    @property
    def allows_copy(self) -> bool:
        """Whether the other options are compatible with the copy mechanism."""
        return self.attention and self.target_level in (None, self.level)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(PairOptions):
    """The options of `Seq2Seq.predict` and `Seq2Seq.evaluate`."""

    beam: int = option(5, "the beam width; 1 is greedy decoding", maximum=MAX_BEAM_WIDTH)
    length_penalty: float = option(1.0, "a higher exponent favours longer outputs", minimum=0, maximum=10)


@dataclass(frozen=True, kw_only=True)
class BestOptions(SearchOptions):
    """The options of `Seq2Seq.best`."""

    n: int = option(5, "the maximum number of outputs for each source", maximum=MAX_BEAM_WIDTH)
