"""A set of labels for each row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
lazy from scipy.special import expit, logit

from jaxnets.classification.labels import Label, choose_separator, list_classes, normalize_label, split_label_set
from jaxnets.classification.tasks.calibration import Calibration, Outputs, choose_adjustment
from jaxnets.data.ragged import RaggedArray
from jaxnets.errors import InputError
from jaxnets.metrics.classification import MultilabelReport, evaluate_multilabel

type LabelCells = Sequence[Sequence[str] | None]
"""For each row, a list of labels, or a list of one cell that may hold several, or `None` for the empty set."""


def _split_cells(rows: LabelCells, separator: str) -> list[list[str]]:
    """Return each row's labels. `separator` is empty if the rows are already lists."""
    if not separator:
        return [[label for cell in cells or () if (label := cell.strip())] for cells in rows]
    return [[label for cell in cells or () for label in split_label_set(cell, separator)] for cells in rows]


def _to_indicators(label_sets: Sequence[Sequence[str]], labels: Sequence[Label]) -> np.ndarray:
    """Return whether each set has each of `labels`, of shape `[len(label_sets), len(labels)]`."""
    column_by_key = {normalize_label(label): column for column, label in enumerate(labels)}
    indicators = np.zeros((len(label_sets), len(labels)), bool)
    for row, label_set in enumerate(label_sets):
        indicators[row, [column_by_key[key] for key in map(normalize_label, label_set) if key in column_by_key]] = True
    return indicators


@dataclass(frozen=True, eq=False)
class Multilabel:
    """The outputs are the logits of independent sigmoids.

    Attributes:
        labels: The label of each output.
        calibration: The corrections of the logits.
        separator: What separated the labels in a training cell. It is empty if they came as lists.
    """

    NAME: ClassVar[str] = "multilabel"

    labels: Sequence[Label]
    calibration: Calibration
    separator: str

    @classmethod
    def from_labels(cls, labels: LabelCells) -> Self:
        """Find the labels, and their frequencies."""
        has_lists = any(cells is not None and len(cells) > 1 for cells in labels)
        separator = "" if has_lists else choose_separator(cells[0] for cells in labels if cells)
        label_sets = _split_cells(labels, separator)
        classes = list_classes(label for label_set in label_sets for label in label_set)
        if not classes:
            raise InputError("no row has a label")
        frequencies = (_to_indicators(label_sets, classes).sum(axis=0) + 0.5) / (len(label_sets) + 1)
        return cls(classes, Calibration(logit(frequencies).astype(np.float32)), separator)

    @property
    def initial_bias(self) -> np.ndarray:
        """The best constant outputs, of shape `[output_size]`."""
        return self.calibration.prior_logits

    def describe(self) -> str:
        """Describe the outputs for a progress message."""
        return f"sets of {len(self.labels):,} labels"

    def _list_label_sets(self, labels: LabelCells) -> list[list[str]]:
        """Split cells as in training. After training on lists, `|` separates, unless a known label holds one."""
        has_bars = any("|" in str(label) for label in self.labels)
        return _split_cells(labels, self.separator or ("" if has_bars else "|"))

    def encode_labels(self, labels: LabelCells) -> np.ndarray:
        """Return whether each row has each known label, of shape `[row_count, output_size]`."""
        return _to_indicators(self._list_label_sets(labels), self.labels)

    def get_strata(self, targets: np.ndarray) -> np.ndarray:
        """Return the group of each row for a stratified split: its rarest label."""
        rarity = np.where(targets, -self.calibration.prior_logits, -np.inf)
        return np.where(targets.any(axis=1), rarity.argmax(axis=1), len(self.labels))

    def to_memberships(self, targets: np.ndarray) -> RaggedArray:
        """Return the ids of each row's labels, with one more id for the empty set."""
        is_member = np.column_stack([targets, ~targets.any(axis=1)])
        return RaggedArray(is_member.nonzero()[1], np.count_nonzero(is_member, axis=1))

    def calibrate(self, outputs: np.ndarray, targets: np.ndarray, maximize_f1: bool) -> Self:
        """Fit the temperature to validation rows, and with `maximize_f1` the thresholds."""
        calibration = Calibration.fit(
            self.calibration.prior_logits,
            outputs,
            lambda logits: np.logaddexp(0, np.where(targets, -logits, logits)).sum(dtype=np.float64),
        )
        if maximize_f1:
            logits = calibration.scale_logits(outputs)
            adjustment = choose_adjustment(
                targets, expit(logits), lambda value: replace(calibration, adjustment=value).adjust_logits(logits) > 0
            )
            calibration = replace(calibration, adjustment=adjustment)
        return replace(self, calibration=calibration)

    def scale_outputs(self, outputs: Outputs) -> Outputs:
        """Return the calibrated logits, for a NumPy or JAX array."""
        return self.calibration.scale_logits(outputs)

    def compute_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """Return each label's probability, in the shape of `outputs`."""
        return expit(self.scale_outputs(outputs))

    def _decide(self, outputs: np.ndarray) -> np.ndarray:
        return self.calibration.adjust_logits(self.scale_outputs(outputs)) > 0

    def predict(self, outputs: np.ndarray) -> list[list[Label]]:
        """Return each row's labels."""
        return [[self.labels[column] for column in np.flatnonzero(row).tolist()] for row in self._decide(outputs)]

    def evaluate(self, labels: LabelCells, output_blocks: Iterable[np.ndarray]) -> MultilabelReport:
        """Compare the outputs, given in consecutive blocks of rows, with the labels. An unknown label is missed."""
        outputs = np.concatenate(list(output_blocks))
        label_sets = self._list_label_sets(labels)
        known_keys = set(map(normalize_label, self.labels))
        present_labels = list_classes(label for label_set in label_sets for label in label_set)
        unknown_labels = [label for label in present_labels if normalize_label(label) not in known_keys]
        all_labels = [*self.labels, *unknown_labels]
        padding = [(0, 0), (0, len(unknown_labels))]
        return evaluate_multilabel(
            _to_indicators(label_sets, all_labels),
            np.pad(self._decide(outputs), padding),
            list(map(str, all_labels)),
            probabilities=np.pad(self.compute_probabilities(outputs), padding),
        )
