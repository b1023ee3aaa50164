"""Accuracy, F1 and AUC of single-label and multilabel classifiers."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from jaxnets.errors import InputError
from jaxnets.metrics.correlation import compute_ranks
from jaxnets.metrics.result import Result

type Label = str | int


@dataclass(frozen=True)
class ClassScore(Result):
    """The metrics of one class. A ratio whose denominator is 0 is 0.

    Attributes:
        precision: The fraction of the rows predicted as the class that belong to it.
        recall: The fraction of the class's rows that are predicted as it.
        f1: The harmonic mean of `precision` and `recall`.
        rows: The number of rows that belong to the class.
    """

    precision: float
    recall: float
    f1: float
    rows: int

    @classmethod
    def from_counts(cls, correct_count: int, predicted_count: int, actual_count: int) -> Self:
        """Compute the metrics from the numbers of true positives, predicted positives and actual positives."""
        return cls(
            precision=correct_count / max(predicted_count, 1),
            recall=correct_count / max(actual_count, 1),
            f1=2 * correct_count / max(predicted_count + actual_count, 1),
            rows=actual_count,
        )


@dataclass(frozen=True)
class ClassReport(Result):
    """The metrics of a classifier that predicts one class for each row.

    Attributes:
        accuracy: The fraction of rows that are classified correctly.
        macro_f1: The unweighted mean of the classes' F1.
        rows: The number of rows.
        classes: The metrics of each class that occurs among the labels or the predictions.
        auc: The area under the ROC curve, averaged over one-vs-rest classes. None where it is undefined.
    """

    accuracy: float
    macro_f1: float
    rows: int
    classes: dict[Label, ClassScore]
    auc: float | None = None

    derived_keys = ("majority_accuracy",)

    @property
    def majority_accuracy(self) -> float:
        """The baseline: the accuracy of always predicting the most frequent class of these rows."""
        return max(score.rows for score in self.classes.values()) / self.rows


@dataclass(frozen=True)
class MultilabelReport(Result):
    """The metrics of a classifier that predicts a set of classes for each row.

    Attributes:
        accuracy: Subset accuracy: the fraction of rows whose whole set is correct.
        micro_f1: The F1 of all (row, class) decisions together.
        macro_f1: The unweighted mean of the classes' F1.
        hamming_loss: The fraction of (row, class) decisions that are wrong.
        rows: The number of rows.
        classes: The metrics of each class.
        majority_accuracy: The baseline: the `accuracy` of always predicting the most frequent set of these rows.
        auc: The area under the ROC curve, averaged over classes. None where it is undefined.
    """

    accuracy: float
    micro_f1: float
    macro_f1: float
    hamming_loss: float
    rows: int
    classes: dict[Label, ClassScore]
    majority_accuracy: float
    auc: float | None = None


def compute_auc(is_positive: ArrayLike, scores: ArrayLike) -> float:
    """Compute the area under the ROC curve, from the Mann-Whitney U statistic.

    This is the probability that a random positive row scores above a random negative one. A tie counts as a half.

    >>> compute_auc([False, True, False, True], [0.1, 0.35, 0.4, 0.8])
    0.75

    Args:
        is_positive: Booleans of shape `[rows]`.
        scores: Scores of shape `[rows]`.

    Returns:
        The area, or NaN unless there are both positive and negative rows.
    """
    positive_mask = np.asarray(is_positive, bool)
    positive_count = np.count_nonzero(positive_mask)
    pair_count = positive_count * (len(positive_mask) - positive_count)
    if pair_count == 0:
        return math.nan
    rank_sum = compute_ranks(np.asarray(scores, np.float64))[positive_mask].sum()
    return float((rank_sum - positive_count * (positive_count + 1) / 2) / pair_count)


def _average_defined(values: Sequence[float]) -> float | None:
    """Return the mean of the values that are not NaN, or None if there are none."""
    defined_values = [value for value in values if not math.isnan(value)]
    return fmean(defined_values) if defined_values else None


def _check_shape(name: str, array: np.ndarray, expected_shape: tuple[int, int]) -> None:
    if array.shape != expected_shape:
        raise InputError(f"`{name}` must have the shape [rows, classes] = {expected_shape}, not {array.shape}")


def _compute_one_vs_rest_auc(
    labels: Sequence[Label], probabilities: np.ndarray, class_labels: Sequence[Label]
) -> float | None:
    _check_shape("probabilities", probabilities, (len(labels), len(class_labels)))
    column_by_label = {label: column for column, label in enumerate(class_labels)}
    true_columns = np.array([column_by_label.get(label, -1) for label in labels])
    present_columns = np.unique(true_columns[true_columns >= 0])
    return _average_defined(
        [compute_auc(true_columns == column, probabilities[:, column]) for column in present_columns]
    )


def evaluate_classes(
    labels: Sequence[Label],
    predictions: Sequence[Label],
    *,
    probabilities: ArrayLike | None = None,
    class_labels: Sequence[Label] | None = None,
) -> ClassReport:
    """Compare predicted classes with the true ones.

    >>> report = evaluate_classes(["a", "a", "a", "b"], ["a", "a", "b", "b"])
    >>> report.accuracy, report.majority_accuracy, report.classes["b"].precision
    (0.75, 0.75, 0.5)

    Args:
        labels: The true class of each row.
        predictions: The predicted class of each row.
        probabilities: Predicted probabilities of shape `[rows, len(class_labels)]`, which are needed for `auc`.
        class_labels: The class of each column of `probabilities`.

    Returns:
        The overall metrics, and those of each class.
    """
    if len(labels) != len(predictions) or len(labels) == 0:
        raise InputError(
            f"`labels` and `predictions` must have the same positive length, not {len(labels)} and {len(predictions)}"
        )
    actual_counts = Counter(labels)
    predicted_counts = Counter(predictions)
    correct_counts = Counter(label for label, predicted in zip(labels, predictions, strict=True) if label == predicted)
    classes = {
        label: ClassScore.from_counts(correct_counts[label], predicted_counts[label], actual_counts[label])
        for label in sorted(actual_counts | predicted_counts)
    }
    auc = None
    if probabilities is not None:
        if class_labels is None:
            raise InputError("`probabilities` requires `class_labels`, the class of each of its columns")
        auc = _compute_one_vs_rest_auc(labels, np.asarray(probabilities), class_labels)
    return ClassReport(
        accuracy=correct_counts.total() / len(labels),
        macro_f1=fmean(score.f1 for score in classes.values()),
        rows=len(labels),
        classes=classes,
        auc=auc,
    )


def evaluate_multilabel(
    targets: ArrayLike, predictions: ArrayLike, class_labels: Sequence[Label], *, probabilities: ArrayLike | None = None
) -> MultilabelReport:
    """Compare predicted sets of classes with the true ones.

    Args:
        targets: Whether each row belongs to each class, of shape `[rows, len(class_labels)]`.
        predictions: The predicted memberships, of the same shape.
        class_labels: The class of each column.
        probabilities: Predicted probabilities of the same shape, which are needed for `auc`.

    Returns:
        The overall metrics, and those of each class.
    """
    targets = np.asarray(targets, bool)
    predictions = np.asarray(predictions, bool)
    if targets.size == 0:
        raise InputError(f"`targets` must have at least one row and one class, not the shape {targets.shape}")
    expected_shape = (len(targets), len(class_labels))
    _check_shape("targets", targets, expected_shape)
    _check_shape("predictions", predictions, expected_shape)

    auc = None
    if probabilities is not None:
        probabilities = np.asarray(probabilities)
        _check_shape("probabilities", probabilities, expected_shape)
        auc = _average_defined(list(map(compute_auc, targets.T, probabilities.T, strict=True)))

    counts = np.stack([(targets & predictions).sum(axis=0), predictions.sum(axis=0), targets.sum(axis=0)], axis=1)
    classes = {
        label: ClassScore.from_counts(*class_counts)
        for label, class_counts in zip(class_labels, counts.tolist(), strict=True)
    }
    _, label_set_counts = np.unique(targets, axis=0, return_counts=True)
    return MultilabelReport(
        accuracy=float((targets == predictions).all(axis=1).mean()),
        micro_f1=ClassScore.from_counts(*counts.sum(axis=0).tolist()).f1,
        macro_f1=fmean(score.f1 for score in classes.values()),
        hamming_loss=float((targets != predictions).mean()),
        rows=len(targets),
        classes=classes,
        majority_accuracy=int(label_set_counts.max()) / len(targets),
        auc=auc,
    )
