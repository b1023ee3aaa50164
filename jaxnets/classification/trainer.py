"""Training a classifier."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxnets.classification import defaults
from jaxnets.classification.dataset import TEXT_ARCHITECTURES, Dataset, DatasetReader
from jaxnets.classification.encoding import EncodedBucket, Encoder, FixedTables, list_categories, preprocess
from jaxnets.classification.labels import check_labels_are_classes
from jaxnets.classification.model import Classifier
from jaxnets.classification.networks import ARCHITECTURES
from jaxnets.classification.networks.losses import LOSSES, make_loss
from jaxnets.classification.ngram_vocabulary import NgramVocabulary
from jaxnets.classification.options import Data, TrainOptions
from jaxnets.classification.scaling import Scaler
from jaxnets.classification.tasks import TASK_BY_NAME, Task
from jaxnets.data.ragged import RaggedArray
from jaxnets.data.sources import collect_paths
from jaxnets.data.tokenizer import Tokenizer, normalize_text
from jaxnets.data.vocabulary import RESERVED_TOKENS, Vocabulary
from jaxnets.errors import InputError
from jaxnets.options import accept_options
from jaxnets.serialization.migrations.classification import CHECKPOINT_MIGRATION
from jaxnets.training.architectures import (
    Architecture,
    bind_loss,
    get_architecture_name,
    resolve_architecture,
    select_config_fields,
)
from jaxnets.training.batches import Examples
from jaxnets.training.run import Run, describe_validation
from jaxnets.training.splitting import hold_out
from jaxnets.training.steps import Loss
from jaxnets.training.trees import PyTree
lazy from jaxnets.classification.pretrained import extend_embeddings
lazy from jaxnets.embeddings.model import WordVectors
lazy from jaxnets.embeddings.pretrained import open_vectors

_MAX_VOCABULARY_SIZE = 50_000
_MAX_UNCHECKED_CLASSES = 20  # more classes than this must average two rows, or the label is likely an id
_VALIDATION_BATCH_SIZE = 256
_MAX_CALIBRATION_OUTPUTS = 1 << 22
_ACTIVATIONS_PER_UNIT = 24  # a recurrent cell's gates and their gradients, for each word
_ACTIVATIONS_PER_OUTPUT = 6


@dataclass(frozen=True)
class _Split:
    """The training rows, the validation rows, and those among the latter whose labels the task knows."""

    training: Dataset
    validation: Dataset
    known_validation: Dataset


def _build_task(dataset: Dataset, task_name: str | None) -> Task:
    """Return the named task. Without a name, refuse labels that do not look like classes."""
    if not len(dataset):
        raise InputError("there are no rows to train on")
    if task_name is not None:
        return TASK_BY_NAME[task_name].from_labels(dataset.labels)
    check_labels_are_classes(dataset.labels, dataset.locations)
    task = TASK_BY_NAME["classes"].from_labels(dataset.labels)
    if len(task.labels) > max(_MAX_UNCHECKED_CLASSES, len(dataset) // 2):
        raise InputError(
            f"{len(dataset):,} rows have {len(task.labels):,} different labels; check `label`, or pass "
            "`task='regression'` to predict numbers, or `task='classes'` if they are classes"
        )
    return task


def _hash_inputs(dataset: Dataset) -> Iterable[Hashable]:
    """Return a key for each row that is equal for duplicate inputs."""
    columns: list[Iterable[Hashable]] = [cells.to_pylist() for cells in dataset.categories]
    if dataset.texts is not None:
        columns.append(" ".join(normalize_text(text).split()) for text in dataset.texts)
    if dataset.numbers is not None:
        columns.append(row.tobytes() for row in dataset.numbers)
    return map(hash, zip(*columns, strict=True))


def _split_rows(run: Run[TrainOptions], dataset: Dataset, task: Task) -> _Split:
    if run.options.valid is not None:
        validation = DatasetReader(run.options, task.NAME, dataset.layout, run.output_paths).read(run.options.valid)
        is_known = task.get_strata(task.encode_labels(validation.labels)) >= 0 if len(validation) else np.zeros(0, bool)
        if not is_known.any():
            raise InputError("`valid` has no row with a label that the training data has")
        return _Split(dataset, validation, validation.take(np.flatnonzero(is_known)))
    keys = [_hash_inputs(dataset)]
    if dataset.groups:
        keys.append([row if group is None else group for row, group in enumerate(dataset.groups)])
    is_validation = hold_out(task.get_strata(task.encode_labels(dataset.labels)), run.seed, *keys)
    validation = dataset.take(np.flatnonzero(is_validation))
    return _Split(dataset.take(np.flatnonzero(~is_validation)), validation, validation)


def _has_config_field(architecture: Architecture, name: str) -> bool:
    return bool(select_config_fields({name: True}, architecture.Config))


def _check_architecture(name: str, architecture: Architecture, dataset: Dataset, options: TrainOptions) -> None:
    has_columns = dataset.numbers is not None or bool(dataset.categories)
    if name in TEXT_ARCHITECTURES and has_columns:
        raise InputError(f"`model='{name}'` reads text alone, and some inputs are numbers; pass `model='tabular'`")
    if name == "tabular" and not has_columns:
        raise InputError("`model='tabular'` needs a numeric or categorical column; for text pass `model='ngrams'`")
    if options.vectors is None:
        return
    if dataset.texts is None or _has_config_field(architecture, "ngram_count"):
        raise InputError("`vectors` are for text, with the models cnn, rnn and mlp")
    if name not in ARCHITECTURES and not options.freeze:
        raise InputError("a user's architecture gets `vectors` as `inputs.vectors`, so pass `freeze=True`")


def _fit_encoder(
    dataset: Dataset, task: Task, architecture: Architecture, options: TrainOptions
) -> tuple[Encoder, RaggedArray | None]:
    """Return the vocabularies and statistics of the training rows, and their word ids."""
    vocabulary = None
    tokens = None
    ngrams = None
    if dataset.texts is not None:
        tokenizer = Tokenizer.WHITESPACE if options.tokenized else Tokenizer.WORDS
        vocabulary, tokens = Vocabulary.fit(dataset.texts, tokenizer, options.min_count or 1, _MAX_VOCABULARY_SIZE)
        if len(vocabulary) == len(RESERVED_TOKENS) and dataset.numbers is None and not dataset.categories:
            condition = f" that occur {options.min_count} times; lower `min_count`" if options.min_count else ""
            raise InputError(f"the texts hold no words{condition}")
        if _has_config_field(architecture, "ngram_count"):
            ngrams = NgramVocabulary.fit(tokens, len(vocabulary), len(task.initial_bias))
    scaler = None
    if dataset.numbers is not None:
        scaler = Scaler.fit(dataset.numbers, with_quantiles=_has_config_field(architecture, "bin_count"))
    return Encoder(vocabulary, ngrams, scaler, list(map(list_categories, dataset.categories))), tokens


def _build_config(
    run: Run[TrainOptions],
    architecture: Architecture,
    recipe: defaults.Recipe,
    encoder: Encoder,
    task: Task,
    vectors: WordVectors | None,
) -> Any:
    return run.build_config(
        architecture.Config,
        recipe.config,
        output_size=len(task.initial_bias),
        vocabulary_size=len(encoder.vocabulary or ()),
        ngram_count=len(encoder.ngrams or ()),
        number_count=encoder.scaler.output_size if encoder.scaler else 0,
        category_counts=tuple(map(len, encoder.categories)),
        dim=None if vectors is None else vectors.dim,
    )


def _make_examples(buckets: list[EncodedBucket], targets: np.ndarray, batch_size: int, max_tokens: int) -> Examples:
    has_text = buckets[0].inputs.tokens is not None or buckets[0].inputs.ngrams is not None
    groups = [(inputs, targets[rows]) for rows, inputs in buckets]
    return Examples(*groups, batch_size=batch_size, max_tokens=max_tokens if has_text else None)


def _count_activations(examples: Examples, config: object, output_size: int) -> int:
    """Estimate the number of floats that a training step needs besides the parameters."""
    unit_count = getattr(config, "dim", 0) + sum(np.ravel(getattr(config, "hidden", ())).tolist())
    counts = []
    for (inputs, _), batch_size in zip(examples.groups, examples.batch_sizes, strict=True):
        word_count = 1 if inputs.tokens is None else inputs.tokens.shape[1]
        ngram_count = 1 if inputs.ngrams is None else inputs.ngrams.shape[1]
        row_size = word_count * unit_count * _ACTIVATIONS_PER_UNIT + ngram_count * output_size * _ACTIVATIONS_PER_OUTPUT
        counts.append(batch_size * row_size)
    return max(counts)


def _build_loss(architecture: Architecture, config: Hashable, scaler: Scaler | None, options: TrainOptions) -> Loss:
    """Return the loop's loss, which preprocesses each batch as `Classifier.apply` does."""
    loss = architecture.loss
    if options.loss is not None:
        loss = make_loss(architecture.apply, LOSSES[options.loss] if isinstance(options.loss, str) else options.loss)
    compute_network_losses: Any = bind_loss(loss, config)

    def compute_losses(
        params: PyTree,
        batch: tuple,
        key: jax.Array | None,
        constants: FixedTables,
        compute_dtype: jax.typing.DTypeLike | None = None,
    ) -> jax.Array:
        inputs, targets = batch
        return compute_network_losses(params, (preprocess(inputs, scaler, constants), targets), key, compute_dtype)

    return compute_losses


def _validate_model(model: Classifier, split: _Split, options: TrainOptions, is_calibrated: bool) -> Classifier:
    """Calibrate the outputs on the validation rows, and add the report on them."""
    if not len(split.validation):
        return model
    task = model.task
    if is_calibrated:
        max_row_count = max(1, _MAX_CALIBRATION_OUTPUTS // len(task.initial_bias))
        rows = np.random.default_rng(options.seed).permutation(len(split.known_validation))[:max_row_count]
        sample = split.known_validation.take(np.sort(rows))
        outputs = np.concatenate(list(model.compute_outputs(sample)))
        task = task.calibrate(outputs, task.encode_labels(sample.labels), maximize_f1=options.maximize == "f1")
    report = task.evaluate(split.validation.labels, model.compute_outputs(split.validation))
    return model.replace(task=task, validation=report)


@accept_options(TrainOptions)
def train(data: Data, options: TrainOptions) -> Classifier:
    """Train a model that predicts a table's label from its text, numeric and categorical columns.

    >>> classifier = train((["good film", "bad film", "good book", "bad book"], ["yes", "no", "yes", "no"]))
    >>> classifier.predict(["a good play"])
    ['yes']

    Args:
        data: Paths, rows as dictionaries, a data frame, or the pair `(inputs, labels)`, whose inputs are texts, a
            matrix or a data frame.

    Returns:
        The model, with the best epoch's parameters, calibrated on the validation rows.
    """
    run = Run(options, collect_paths(data, options.valid, options.vectors), migration=CHECKPOINT_MIGRATION)
    vectors = None if options.vectors is None else open_vectors(options.vectors, options.dim)
    dataset = DatasetReader(options, options.task or "classes", outputs=run.output_paths).read(data)
    task = _build_task(dataset, options.task)
    if dataset.layout.kinds:
        run.log_info(dataset.layout.describe())
    split = _split_rows(run, dataset, task)
    training = split.training
    run.log_info(f"training on {len(training):,} rows, {task.describe()}; {describe_validation(len(split.validation))}")

    output_size = len(task.initial_bias)
    default_name = run.saved_settings.get("model") or defaults.choose_architecture(options, training, output_size)
    architecture = resolve_architecture(default_name if options.model is None else options.model, ARCHITECTURES)
    name = get_architecture_name(architecture, ARCHITECTURES)
    _check_architecture(name, architecture, training, options)
    recipe = defaults.choose_recipe(name, training, output_size)
    batch_size = defaults.apply_recipe(run, recipe, len(training))

    encoder, tokens = _fit_encoder(training, task, architecture, options)
    targets = task.encode_labels(training.labels)
    examples = _make_examples(
        encoder.encode(training, recipe.passes, tokens), targets, batch_size, recipe.max_batch_tokens
    )
    valid_examples = None
    if len(split.known_validation):
        valid_examples = _make_examples(
            encoder.encode(split.known_validation, recipe.passes),
            task.encode_labels(split.known_validation.labels),
            _VALIDATION_BATCH_SIZE,
            recipe.max_batch_tokens,
        )

    config = _build_config(run, architecture, recipe, encoder, task, vectors)
    activation_count = _count_activations(examples, config, output_size)
    params = run.init_params(
        architecture.init, config, name=name, activation_count=activation_count, hint="lower `hidden` or `dim`"
    )
    if set_output_bias := getattr(architecture, "set_output_bias", None):
        params = set_output_bias(params, task.initial_bias)
    tables = FixedTables()
    if encoder.ngrams is not None and tokens is not None:
        tables = FixedTables(ngram_weights=encoder.ngrams.compute_weights(tokens, task.to_memberships(targets)))
    words = encoder.vocabulary and encoder.vocabulary.tokens
    digests: dict[str, object] = {"the labels or words": [task.labels, words]}
    released_digests = dict(digests)

    added_rows = None
    if vectors is not None and encoder.vocabulary is not None:
        word_count = len(encoder.vocabulary)
        initial_table = np.zeros((word_count, vectors.dim), np.float32) if options.freeze else params.vectors
        embeddings = extend_embeddings(encoder.vocabulary, initial_table, vectors, _MAX_VOCABULARY_SIZE)
        run.log_info(f"{embeddings.copied_count:,} words start from `vectors`")
        encoder = replace(encoder, vocabulary=embeddings.vocabulary)
        digests["`vectors`"] = embeddings.table
        if options.freeze:
            tables = FixedTables(vectors=embeddings.table)
        else:
            params = params._replace(vectors=embeddings.table[:word_count])
            added_rows = embeddings.table[word_count:]

    is_calibrated = run.saved_settings.get("calibrated", True)

    def build_model(params: PyTree, **results: Any) -> Classifier:
        model_config = config
        if added_rows is not None:  # no gradient reaches these rows, so they were left out of training
            params = params._replace(vectors=jax.device_put(np.concatenate([params.vectors, added_rows])))
            model_config = replace(config, vocabulary_size=len(params.vectors))
        model = Classifier(
            params=params,
            config=model_config,
            architecture=architecture,
            task=task,
            layout=dataset.layout,
            encoder=encoder,
            tables=jax.device_put(tables),
            **results,
        )
        return _validate_model(model, split, options, is_calibrated)

    return run.fit(
        _build_loss(architecture, config, encoder.scaler, options),
        params,
        examples,
        valid_examples,
        build_model=build_model,
        config=config,
        settings={
            "model": name,
            "task": task.NAME,
            "loss": getattr(options.loss, "__name__", "custom") if callable(options.loss) else options.loss,
            "calibrated": is_calibrated,
            "min_count": options.min_count,
            "tokenized": options.tokenized,
            "freeze": options.freeze,
        },
        digests=digests,
        released_digests=released_digests,
        constants=tables,
    )
