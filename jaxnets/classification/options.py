"""The options of classifiers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

lazy from jax import Array

from jaxnets.classification.networks import ARCHITECTURES
from jaxnets.data.options import TableOptions
from jaxnets.errors import InputError
from jaxnets.nn.choices import CELLS, HIDDEN_ACTIVATIONS, MAX_DROPOUT
from jaxnets.options import option
from jaxnets.training.options import LoopOptions
lazy from jaxnets.embeddings.options import VectorSource
lazy from jaxnets.training.architectures import Architecture

TASKS = ("classes", "regression", "multilabel")
TASKS_BY_LOSS = {
    "cross-entropy": ("classes", "multilabel"),
    "squared-error": ("regression",),
    "absolute-error": ("regression",),
}
MAX_FILTER_WIDTH = 100

type Data = object
"""A table as `read_table` takes it, or the pair `(inputs, labels)`. Inputs alone may be texts or a matrix."""
type Model = Architecture
type Vectors = VectorSource
type LossFunction = Callable[[Array, Array], Array]
"""Maps a network's outputs and the targets to each example's loss."""


@dataclass(frozen=True, kw_only=True)
class TrainOptions(LoopOptions, TableOptions):
    """The options of `train`."""

    valid: Data | None = option(None, "validation rows", default_help="a tenth of each class", metavar="FILE")
    task: str | None = option(
        None, "what a label is", default_help="classes, unless the labels look like numbers or sets", choices=TASKS
    )
    label: str = option("label", "the column to predict", metavar="COLUMN")
    field: Sequence[str] = option((), "an input column", default_help="text, or else all the rest", metavar="COLUMN")
    as_category: Sequence[str] = option((), "read this input column as categories", metavar="COLUMN")
    as_text: Sequence[str] = option((), "read this input column as text", metavar="COLUMN")
    group: str | None = option(None, "rows that share this column stay on one side of the split", metavar="COLUMN")
    tokenized: bool = option(False, "split text at white space and change nothing")
    min_count: int | None = option(None, "read rarer words as unknown", default_help="1")
    model: str | Model | None = option(
        None, "the architecture", default_help="ngrams for text alone, else tabular", choices=tuple(ARCHITECTURES)
    )
    loss: str | LossFunction | None = option(
        None, "the loss", default_help="cross-entropy; squared-error for regression", choices=tuple(TASKS_BY_LOSS)
    )
    maximize: str = option(
        "f1",
        "what the decision threshold maximizes if a class is rare: macro F1 or accuracy",
        choices=("f1", "accuracy"),
    )
    hidden: Sequence[int] | None = option(
        None, "the layers' sizes, or the CNN's filters of each width", default_help="by the model"
    )
    dim: int | None = option(None, "the size of a word's embedding", default_help="64")
    activation: str | None = option(None, "of the hidden layers", default_help="relu", choices=HIDDEN_ACTIVATIONS)
    cell: str | None = option(None, "the RNN's cell", default_help="gru", choices=CELLS)
    widths: Sequence[int] | None = option(
        None, "the widths of the CNN's filters", default_help="3 4 5", maximum=MAX_FILTER_WIDTH
    )
    dropout: float | None = option(
        None, "the dropout rate", default_help="by the model", minimum=0, maximum=MAX_DROPOUT
    )
    vectors: Vectors | None = option(None, "pretrained word vectors to start from", metavar="MODEL")
    freeze: bool = option(False, "do not fine-tune `vectors`")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.freeze and self.vectors is None:
            raise InputError("`freeze` needs `vectors`")
        if isinstance(self.loss, str):
            tasks = TASKS_BY_LOSS[self.loss]
            if (self.task or "classes") not in tasks:
                raise InputError(f"`loss='{self.loss}'` needs `task='{tasks[0]}'`")
        elif not (self.loss is None or callable(self.loss)):
            raise InputError(f"`loss` must be a name or a function of outputs and targets, not {self.loss!r}")


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(TableOptions):
    """The options of `Classifier.explain`."""

    k: int = option(3, "phrases for each row")
