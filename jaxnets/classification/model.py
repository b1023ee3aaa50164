"""A trained classifier."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnets.classification.columns import Layout
from jaxnets.classification.dataset import Dataset, DatasetReader
from jaxnets.classification.encoding import Encoder, FixedTables, preprocess
from jaxnets.classification.explanation import Explanation, select_phrases
from jaxnets.classification.labels import Label
from jaxnets.classification.networks import ARCHITECTURES
from jaxnets.classification.networks.inputs import Inputs
from jaxnets.classification.options import Data, ExplainOptions
from jaxnets.classification.scaling import Scaler
from jaxnets.classification.tasks import Classes, Task
from jaxnets.data.options import TableOptions
from jaxnets.errors import InputError, warn_input
from jaxnets.metrics.classification import ClassReport, MultilabelReport
from jaxnets.metrics.regression import RegressionReport
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath
from jaxnets.serialization import Contents
from jaxnets.training.architectures import Architecture, get_architecture_name
from jaxnets.training.inference import map_batches, map_buckets
from jaxnets.training.model import TrainedModel, array_field
from jaxnets.training.trees import PyTree

type Report = ClassReport | MultilabelReport | RegressionReport
type Prediction = Label | list[Label]

_MAX_BLOCK_OUTPUTS = 1 << 24  # bounds the memory of a prediction with thousands of classes
_CORRELATIONS = ("r2", "spearman")


@partial(jax.jit, static_argnames=("apply", "config", "scaler"))
def _apply_network(
    params: PyTree, tables: FixedTables, inputs: Inputs, *, apply: Callable, config: object, scaler: Scaler | None
) -> Array:
    return apply(params, preprocess(inputs, scaler, tables), config=config)


@partial(jax.jit, static_argnames=("score_phrases", "config"))
def _compute_margins(
    params: PyTree, tables: FixedTables, batch: tuple[Inputs, Array], *, score_phrases: Callable, config: object
) -> Array:
    """Return each window's term of the first class's logit minus the second's. A batch is inputs and class pairs."""
    inputs, class_pairs = batch
    scores = score_phrases(params, preprocess(inputs, None, tables), config=config)
    pair_scores = jnp.take_along_axis(scores, class_pairs[:, None, None, :], axis=-1)
    return pair_scores[..., 0] - pair_scores[..., 1]


class Classifier(TrainedModel):
    """A model of a table's label. Its methods take a table, or else texts or a matrix.

    Attributes:
        task: What the outputs mean, with their calibration.
        layout: The columns that it reads.
        encoder: The vocabularies and the column statistics.
        tables: The large arrays that are not trained.
        validation: The report on the validation rows, if there were any.
    """

    KIND = "classifier"
    architectures = ARCHITECTURES

    task: Task
    layout: Layout
    encoder: Encoder
    tables: FixedTables = array_field(default=FixedTables())
    validation: Report | None = None

    def __repr__(self) -> str:
        return f"Classifier({get_architecture_name(self.architecture, self.architectures)}, {self.task.describe()})"

    @property
    def labels(self) -> Sequence[Label]:
        """The classes, in the order of the columns of `probabilities`."""
        return self.task.labels

    def _read(self, data: Data, options: TableOptions, *, with_labels: bool = False) -> Dataset:
        dataset = DatasetReader(options, self.task.NAME if with_labels else None, self.layout).read(data)
        scaler = self.encoder.scaler
        if scaler and dataset.numbers is not None and dataset.numbers.shape[1] == len(scaler.mean):
            is_imputed = np.isnan(dataset.numbers)
            is_imputed[:, scaler.incomplete_columns] = False
            if is_imputed.any():
                warn_input(
                    f"used the training mean for {is_imputed.sum():,} missing numbers in columns that had none in "
                    f"training (first: {dataset.locations.describe(int(is_imputed.any(axis=1).argmax()))})"
                )
        return dataset

    @accept_options(TableOptions)
    def encode(self, data: Data, options: TableOptions) -> Inputs:
        """Convert rows to the arrays that `apply` takes. Texts are padded to the longest one."""
        return self.encoder.encode(self._read(data, options))[0].inputs

    def apply(self, params: PyTree, inputs: Inputs) -> Array:
        """Return calibrated logits, or for regression the prediction, of shape `[..., output_size]`. This is pure."""
        inputs = preprocess(inputs, self.encoder.scaler, self.tables)
        return self.task.scale_outputs(self.architecture.apply(params, inputs, config=self.config))

    def compute_outputs(self, dataset: Dataset) -> Iterator[np.ndarray]:
        """Yield the network's uncalibrated outputs, for consecutive blocks of rows. There is at least one block."""
        output_size = len(self.task.initial_bias)
        if not len(dataset):
            yield np.zeros((0, output_size), np.float32)
        keywords = {"apply": self.architecture.apply, "config": self.config, "scaler": self.encoder.scaler}
        apply_network = partial(_apply_network, self.params, self.tables, **keywords)
        block_size = max(1, _MAX_BLOCK_OUTPUTS // output_size)
        for start in range(0, len(dataset), block_size):
            block = dataset.take(np.arange(start, min(start + block_size, len(dataset))))
            yield map_buckets(apply_network, self.encoder.encode(block, passes=1))

    @accept_options(TableOptions)
    def predict(self, data: Data, options: TableOptions) -> list[Prediction]:
        """Return each row's class, list of labels or number.

        If a class is rare, it is predicted from a threshold below ½, so it need not be the most probable one.
        """
        blocks = self.compute_outputs(self._read(data, options))
        return [prediction for outputs in blocks for prediction in self.task.predict(outputs)]

    @accept_options(TableOptions)
    def probabilities(self, data: Data, options: TableOptions) -> np.ndarray:
        """Return calibrated probabilities, of shape `[row_count, len(labels)]`."""
        blocks = self.compute_outputs(self._read(data, options))
        return np.concatenate([self.task.compute_probabilities(outputs) for outputs in blocks])

    @accept_options(TableOptions)
    def predict_with_probabilities(self, data: Data, options: TableOptions) -> tuple[Sequence[Prediction], np.ndarray]:
        """Return the results of `predict` and `probabilities`, reading `data` once."""
        outputs = np.concatenate(list(self.compute_outputs(self._read(data, options))))
        return self.task.predict(outputs), self.task.compute_probabilities(outputs)

    @accept_options(TableOptions)
    def evaluate(self, data: Data, options: TableOptions) -> Report:
        """Compare the predictions with labelled rows. A label that training never saw counts as missed."""
        dataset = self._read(data, options, with_labels=True)
        if not len(dataset):
            raise InputError("there are no rows to evaluate on")
        return self.task.evaluate(dataset.labels, self.compute_outputs(dataset))

    @accept_options(ExplainOptions, positional=("k",))
    def explain(self, data: Data, options: ExplainOptions) -> list[Explanation]:
        """Return each text's class, and the phrases that did most to set it above the runner-up."""
        vocabulary = self.encoder.vocabulary
        if vocabulary is None or not hasattr(self.architecture, "score_phrases"):
            name = get_architecture_name(self.architecture, self.architectures)
            raise InputError(f"only the models cnn and ngrams decide by phrases, and this is {name}")
        if not isinstance(self.task, Classes):
            raise InputError(f"phrases explain a choice between classes, and this model's task is {self.task.NAME}")
        dataset = self._read(data, options)
        if not len(dataset):
            return []

        decision_scores = map(self.task.compute_decision_scores, self.compute_outputs(dataset))
        class_pairs = np.concatenate([np.argsort(-scores, axis=1, stable=True)[:, :2] for scores in decision_scores])
        keywords = {"score_phrases": self.architecture.score_phrases, "config": self.config}
        compute_margins = partial(_compute_margins, self.params, self.tables, **keywords)
        windows = self.architecture.list_windows(self.config)
        texts = dataset.texts or []
        explanations = {}
        for rows, inputs in self.encoder.encode(dataset, passes=1):
            margins = map_batches(compute_margins, (inputs, class_pairs[rows])) / self.task.calibration.temperature
            for row, row_margins in zip(rows.tolist(), margins, strict=True):
                phrases = select_phrases(vocabulary.tokenize(texts[row]), row_margins, windows, options.k)
                explanations[row] = Explanation(self.labels[class_pairs[row, 0]], phrases)
        return [explanations[row] for row in range(len(dataset))]

    def get_stored_fields(self) -> dict[str, Any]:
        """Return the fields to store. An undefined correlation becomes null, since JSON has no NaN."""
        values = super().get_stored_fields()
        if isinstance(self.validation, RegressionReport):
            undefined_names = [name for name in _CORRELATIONS if math.isnan(self.validation[name])]
            values["validation"] = asdict(self.validation) | dict.fromkeys(undefined_names)
        return values

    @classmethod
    def restore_fields(cls, values: dict[str, Any], contents: Contents) -> dict[str, Any]:
        """Invert `get_stored_fields`."""
        if isinstance(report := values.get("validation"), RegressionReport):
            undefined_names = [name for name in _CORRELATIONS if report[name] is None]
            values["validation"] = replace(report, **dict.fromkeys(undefined_names, math.nan))
        return super().restore_fields(values, contents)


def load(path: StrPath, architecture: Architecture | None = None) -> Classifier:
    """Open a stored classifier. If it was trained with a user's `architecture`, pass that again."""
    return Classifier.load(path, architecture)
