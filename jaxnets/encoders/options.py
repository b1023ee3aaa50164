"""The options of encoding."""

from dataclasses import dataclass

from jaxnets.data.options import TableOptions
from jaxnets.options import Options, option
from jaxnets.outputs import StrPath
from jaxnets.training.options import PRECISIONS

POOLING_MODES = ("mean", "cls", "max", "mean_sqrt_len_tokens")
PROMPTS = ("query", "document")

type CheckpointPath = StrPath


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(Options):
    """How a pretrained model runs over many texts."""

    precision: str = option("float32", "the dtype of the operands of large matrix products", choices=PRECISIONS)
    progress: bool = option(False, "show progress on standard error", cli=False)
    checkpoint: CheckpointPath | None = option(
        None, "a file for partial results, from which an interrupted call resumes", cli=False
    )
    warn_truncated: bool = option(True, "warn about texts that exceed the model's length limit", cli=False)


@dataclass(frozen=True, kw_only=True)
class EmbedOptions(InferenceOptions):
    """How texts are embedded."""

    prompt: str | None = option(
        None, "prepend the model's prompt for this kind of text", default_help="the model's default", choices=PROMPTS
    )
    normalize: bool | None = option(None, "scale embeddings to unit length", default_help="as the model does")


@dataclass(frozen=True, kw_only=True)
class TextTableOptions(TableOptions):
    """How the texts of the `encode` command are read."""

    field: str | None = option(None, "the column of texts", default_help="text, after any title", metavar="COLUMN")
    id: str | None = option(None, "the column of ids", default_help="id, or the row number", metavar="COLUMN")
