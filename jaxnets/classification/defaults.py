"""Which architecture a table gets, and how each is trained unless the options say otherwise."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from jaxnets.classification.dataset import Dataset
from jaxnets.classification.options import TrainOptions
from jaxnets.training.batches import MAX_BATCH_TOKENS
from jaxnets.training.run import Run

_MAX_LINEAR_OUTPUTS = 200  # a linear model has a coefficient for each n-gram and output
_MAX_TABULAR_NUMBERS = 200  # wider rows are pixels or embeddings, which gain nothing from an embedding of each number
_MAX_BATCH_SIZE = 256
_NGRAM_BATCHES_PER_EPOCH = 10
_NGRAM_BATCH_SIZES = (16, 1024)
_NGRAM_EPSILON = 0.1  # divided by the batch size; with the usual one, Adam would fit each rare n-gram at once


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults of an architecture.

    Attributes:
        learning_rate: AdamW's peak rate.
        min_epochs: The number of epochs for a large table.
        min_steps: The number of steps that a small table gets.
        weight_decay: AdamW's weight decay.
        precision: By default, the device decides.
        config: Values that replace the defaults of the architecture's `Config`.
        passes: The cost of padding, for `by_width`.
        max_batch_tokens: The maximum number of padded words in a batch.
    """

    learning_rate: float
    min_epochs: int
    min_steps: int = 1000
    weight_decay: float = 0.05
    precision: str | None = "float32"
    config: Mapping[str, object] = field(default_factory=dict)
    passes: float = 5
    max_batch_tokens: int = MAX_BATCH_TOKENS


_COLUMN_RECIPE = Recipe(learning_rate=0.002, min_epochs=15)
_MANY_CLASS_COLUMN_RECIPE = Recipe(learning_rate=0.01, min_epochs=15, config={"hidden": (128,), "dropout": 0.0})
_MANY_CLASS_TEXT_RECIPE = Recipe(learning_rate=0.03, min_epochs=4, min_steps=400, config={"hidden": (), "dropout": 0.1})
_RECIPES = {
    "ngrams": Recipe(
        learning_rate=0.2,
        min_epochs=10,
        min_steps=60,
        weight_decay=0.0,
        passes=0.1,
        max_batch_tokens=8 * MAX_BATCH_TOKENS,
    ),
    "tabular": Recipe(learning_rate=0.002, min_epochs=30, min_steps=2000, passes=0.1),
    "mlp": Recipe(learning_rate=0.004, min_epochs=6, config={"hidden": (64,), "dropout": 0.4}),
    "rnn": Recipe(learning_rate=0.004, min_epochs=6, precision=None),
    "cnn": Recipe(learning_rate=0.003, min_epochs=4, min_steps=500, precision=None, passes=4),
}


def choose_architecture(options: TrainOptions, dataset: Dataset, output_size: int) -> str:
    """Return the name of the default architecture. An option that only some architectures have selects one."""
    has_many_outputs = output_size > _MAX_LINEAR_OUTPUTS
    number_count = 0 if dataset.numbers is None else dataset.numbers.shape[1]
    if options.widths is not None:
        return "cnn"
    if number_count or dataset.categories:
        needs_embeddings = options.vectors is not None or options.dim is not None
        return "mlp" if has_many_outputs or needs_embeddings or number_count > _MAX_TABULAR_NUMBERS else "tabular"
    if options.vectors is not None:
        return "cnn"
    # A learning rate that suits a network is far too low for the n-grams.
    network_options = (options.hidden, options.dim, options.activation, options.learning_rate, options.optimizer)
    return "mlp" if has_many_outputs or any(value is not None for value in network_options) else "ngrams"


def choose_recipe(architecture_name: str, dataset: Dataset, output_size: int) -> Recipe:
    """Return the defaults of a built-in architecture. A user's own gets the MLP's optimizer settings."""
    if architecture_name == "mlp" and output_size > _MAX_LINEAR_OUTPUTS:
        return _MANY_CLASS_COLUMN_RECIPE if dataset.texts is None else _MANY_CLASS_TEXT_RECIPE
    if architecture_name in _RECIPES and (architecture_name != "mlp" or dataset.texts is not None):
        return _RECIPES[architecture_name]
    return _COLUMN_RECIPE if dataset.texts is None else replace(_RECIPES["mlp"], config={})


def apply_recipe(run: Run[TrainOptions], recipe: Recipe, row_count: int) -> int:
    """Set the run's hyperparameters, and return the batch size."""
    schedule = run.choose_schedule(
        row_count, max_batch_size=_MAX_BATCH_SIZE, min_epochs=recipe.min_epochs, min_steps=recipe.min_steps
    )
    batch_size, epochs = schedule
    epsilon = run.hyperparameters.epsilon
    if recipe is _RECIPES["ngrams"]:
        min_size, max_size = _NGRAM_BATCH_SIZES
        batch_size = run.options.batch_size or min(max(row_count // _NGRAM_BATCHES_PER_EPOCH, min_size), max_size)
        epochs = max(recipe.min_epochs, recipe.min_steps * min(batch_size, row_count) // row_count)
        epsilon = _NGRAM_EPSILON / batch_size
    run.apply_defaults(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=recipe.learning_rate,
        weight_decay=recipe.weight_decay,
        epsilon=epsilon,
        precision=recipe.precision,
    )
    return batch_size
