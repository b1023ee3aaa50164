"""One class for each row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from jaxnets.classification.labels import Label, list_classes, normalize_label
from jaxnets.classification.tasks.calibration import Calibration, Outputs, choose_adjustment
from jaxnets.data.ragged import RaggedArray
from jaxnets.errors import InputError, quote_excerpt
from jaxnets.metrics.classification import ClassReport, evaluate_classes

UNKNOWN_CLASS = -1
_RARE_CLASS_RATIO = 0.25  # of a class's frequency to the uniform one: 12.5% of the rows with two classes
_MAX_AUC_CLASSES = 1000  # AUC keeps every probability, and sorts the rows once for each class


def _compute_log_softmax(logits: np.ndarray) -> np.ndarray:
    """Normalize each row. Importing `scipy.special` for this would add a tenth to a small run."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Classes:
    """The outputs are the logits of a softmax.

    Attributes:
        labels: The class of each output.
        calibration: The corrections of the logits.
    """

    NAME: ClassVar[str] = "classes"

    labels: Sequence[Label]
    calibration: Calibration

    @classmethod
    def from_labels(cls, labels: Sequence[Label]) -> Self:
        """Find the classes, and their frequencies."""
        classes = list_classes(labels)
        if len(classes) < 2:
            label = quote_excerpt(str(classes[0]))
            raise InputError(f"every row has the label {label}; a classifier needs at least two classes")
        task = cls(classes, Calibration(np.zeros(len(classes), np.float32)))
        counts = np.bincount(task.encode_labels(labels))
        return cls(classes, Calibration(np.log(counts / counts.mean(), dtype=np.float32)))

    @property
    def initial_bias(self) -> np.ndarray:
        """The best constant outputs, of shape `[output_size]`."""
        return self.calibration.prior_logits

    def describe(self) -> str:
        """Describe the outputs for a progress message."""
        return f"{len(self.labels):,} classes"

    def encode_labels(self, labels: Sequence[Label]) -> np.ndarray:
        """Return each row's class id, or `UNKNOWN_CLASS`."""
        id_by_key = {normalize_label(label): class_id for class_id, label in enumerate(self.labels)}
        id_by_label = {label: id_by_key.get(normalize_label(label), UNKNOWN_CLASS) for label in set(labels)}
        return np.array([id_by_label[label] for label in labels], np.int32)

    def get_strata(self, targets: np.ndarray) -> np.ndarray:
        """Return the group of each row for a stratified split, or `UNKNOWN_CLASS` if the row has no loss."""
        return targets

    def to_memberships(self, targets: np.ndarray) -> RaggedArray:
        """Return the ids of each row's classes."""
        return RaggedArray(targets, np.ones(len(targets), int))

    def calibrate(self, outputs: np.ndarray, targets: np.ndarray, maximize_f1: bool) -> Self:
        """Fit the temperature to validation rows, and with `maximize_f1` the threshold if a class is rare."""
        rows = np.arange(len(targets))
        prior_logits = self.calibration.prior_logits

        def compute_loss(logits: np.ndarray) -> float:
            return -_compute_log_softmax(logits)[rows, targets].sum(dtype=np.float64)

        calibration = Calibration.fit(prior_logits, outputs, compute_loss)
        task = replace(self, calibration=calibration)
        if not maximize_f1 or np.exp(prior_logits.min()) >= _RARE_CLASS_RATIO:
            return task
        logits = task.scale_outputs(outputs)
        class_ids = np.arange(len(self.labels))

        def decide(adjustment: float) -> np.ndarray:
            scores = replace(calibration, adjustment=adjustment).adjust_logits(logits)
            return scores.argmax(axis=1)[:, None] == class_ids

        adjustment = choose_adjustment(targets[:, None] == class_ids, task.compute_probabilities(outputs), decide)
        return replace(self, calibration=replace(calibration, adjustment=adjustment))

    def scale_outputs(self, outputs: Outputs) -> Outputs:
        """Return the calibrated logits, for a NumPy or JAX array."""
        return self.calibration.scale_logits(outputs)

    def compute_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """Return each class's probability, in the shape of `outputs`."""
        return np.exp(_compute_log_softmax(self.scale_outputs(outputs)))

    def compute_decision_scores(self, outputs: np.ndarray) -> np.ndarray:
        """Return scores whose maximum in a row is the predicted class."""
        return self.calibration.adjust_logits(self.scale_outputs(outputs))

    def predict(self, outputs: np.ndarray) -> list[Label]:
        """Return each row's class."""
        return [self.labels[class_id] for class_id in self.compute_decision_scores(outputs).argmax(axis=1).tolist()]

    def evaluate(self, labels: Sequence[Label], output_blocks: Iterable[np.ndarray]) -> ClassReport:
        """Compare the outputs, given in consecutive blocks of rows, with the labels."""
        class_names = list(map(str, self.labels))
        name_by_key = {normalize_label(name): name for name in class_names}
        name_by_label = {
            label: name_by_key.setdefault(normalize_label(label), str(label)) for label in dict.fromkeys(labels)
        }
        predictions = []
        probabilities = []
        for outputs in output_blocks:
            predictions += map(str, self.predict(outputs))
            if len(self.labels) <= _MAX_AUC_CLASSES:
                probabilities.append(self.compute_probabilities(outputs))
        return evaluate_classes(
            [name_by_label[label] for label in labels],
            predictions,
            probabilities=np.concatenate(probabilities) if probabilities else None,
            class_labels=class_names,
        )
