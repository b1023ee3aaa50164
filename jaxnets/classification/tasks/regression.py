"""A number for each row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from jaxnets.classification.tasks.calibration import Outputs
from jaxnets.data.ragged import RaggedArray
from jaxnets.errors import InputError
from jaxnets.metrics.regression import RegressionReport, evaluate_regression

_STRATUM_QUANTILES = (0.25, 0.5, 0.75)


@dataclass(frozen=True, eq=False)
class Regression:
    """The output is the label's z-score.

    Attributes:
        mean: The mean of the training labels.
        deviation: Their standard deviation.
        shrinkage: The output's least-squares coefficient on validation rows, at most 1. It shrinks a network that has
            learnt only noise to the mean.
    """

    NAME: ClassVar[str] = "regression"

    mean: float
    deviation: float
    shrinkage: float = 1.0

    @classmethod
    def from_labels(cls, labels: Sequence[float]) -> Self:
        """Compute the labels' statistics."""
        if min(labels) == max(labels):
            raise InputError(f"every row has the label {labels[0]:g}; regression needs at least two values")
        with np.errstate(over="ignore"):
            deviation = float(np.std(labels))
        if not np.isfinite(deviation):
            raise InputError(f"the label {max(labels, key=abs):g} is too large")
        return cls(float(np.mean(labels)), deviation)

    @property
    def labels(self) -> Sequence[str]:
        """No classes."""
        return []

    @property
    def initial_bias(self) -> np.ndarray:
        """The best constant output, of shape `[1]`."""
        return np.zeros(1, np.float32)

    def describe(self) -> str:
        """Describe the output for a progress message."""
        return f"a number with mean {self.mean:.4g} and standard deviation {self.deviation:.4g}"

    def encode_labels(self, labels: Sequence[float]) -> np.ndarray:
        """Return the z-scores, of shape `[row_count, 1]`."""
        return ((np.array(labels)[:, None] - self.mean) / self.deviation).astype(np.float32)

    def get_strata(self, targets: np.ndarray) -> np.ndarray:
        """Return the group of each row for a stratified split: its quartile. Ties never merge all rows into one."""
        values = targets[:, 0]
        boundaries = np.unique(np.quantile(values, _STRATUM_QUANTILES, method="lower"))
        return np.where(values == values.max(), len(boundaries), np.searchsorted(boundaries, values))

    def to_memberships(self, targets: np.ndarray) -> RaggedArray:
        """Return the id of each row's stratum."""
        return RaggedArray(self.get_strata(targets), np.ones(len(targets), int))

    def calibrate(self, outputs: np.ndarray, targets: np.ndarray, maximize_f1: bool) -> Self:
        """Fit `shrinkage` to validation rows."""
        shrinkage = np.vdot(outputs, targets) / max(np.vdot(outputs, outputs), np.finfo(np.float32).tiny)
        return type(self)(self.mean, self.deviation, float(np.clip(shrinkage, 0, 1)))

    def scale_outputs(self, outputs: Outputs) -> Outputs:
        """Return the predictions in the label's unit, for a NumPy or JAX array."""
        return outputs * (self.shrinkage * self.deviation) + self.mean

    def compute_probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """Raise `InputError`."""
        raise InputError("a regression model has no probabilities")

    def predict(self, outputs: np.ndarray) -> list[float]:
        """Return each row's number."""
        return self.scale_outputs(outputs[:, 0].astype(np.float64)).tolist()

    def evaluate(self, labels: Sequence[float], output_blocks: Iterable[np.ndarray]) -> RegressionReport:
        """Compare the outputs, given in consecutive blocks of rows, with the labels."""
        return evaluate_regression(labels, self.predict(np.concatenate(list(output_blocks))))
