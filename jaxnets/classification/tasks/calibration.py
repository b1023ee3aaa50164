"""Temperature scaling and decision thresholds, both chosen on validation data."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

type Outputs = Any
"""A NumPy or a JAX array of shape `[..., output_size]`. A result has the type of its argument."""

_MAX_LOG_TEMPERATURE = 3.0
_LOG_TEMPERATURE_TOLERANCE = 0.005
_LOG_TEMPERATURE_DEVIATION = 0.2  # of its prior, which keeps a few separable rows from driving the temperature to 0
_ADJUSTMENTS = np.linspace(0, 1, 21)
_F1_TOLERANCE = 0.001  # a smaller gain does not justify a loss of accuracy


@dataclass(frozen=True, eq=False)
class Calibration:
    """Corrections of a network's logits.

    Attributes:
        prior_logits: The logits of the labels' frequencies in training.
        temperature: Divides the logits' difference from `prior_logits` (after Guo et al., 2017).
        adjustment: The fraction of `prior_logits` that decisions subtract, which favors rare classes (Menon et al.,
            2021). With two classes this moves the threshold from ½, at 0, to the rare class's frequency, at 1.
    """

    prior_logits: np.ndarray
    temperature: float = 1.0
    adjustment: float = 0.0

    @classmethod
    def fit(cls, prior_logits: np.ndarray, outputs: np.ndarray, compute_loss: Callable[[np.ndarray], float]) -> Self:
        """Choose the temperature. `compute_loss` maps logits to the validation rows' total negative log-likelihood."""

        def compute_objective(log_temperature: float) -> float:
            logits = cls(prior_logits, float(np.exp(log_temperature))).scale_logits(outputs)
            return compute_loss(logits) + 0.5 * (log_temperature / _LOG_TEMPERATURE_DEVIATION) ** 2

        grid = np.arange(-_MAX_LOG_TEMPERATURE, _MAX_LOG_TEMPERATURE, _LOG_TEMPERATURE_TOLERANCE).tolist()

        def is_nondecreasing(index: int) -> bool:
            return compute_objective(grid[index]) <= compute_objective(grid[index + 1])

        # The minimum is where the objective stops decreasing. Bisection is faster than importing SciPy's solvers.
        best_index = bisect_left(range(len(grid) - 1), True, key=is_nondecreasing)
        return cls(prior_logits, float(np.exp(grid[best_index])))

    def scale_logits(self, outputs: Outputs) -> Outputs:
        """Return the calibrated logits."""
        offsets = self.prior_logits * np.float32(1 - 1 / self.temperature)
        return outputs / self.temperature + offsets.reshape((1,) * (np.ndim(outputs) - 1) + (-1,))

    def adjust_logits(self, logits: np.ndarray) -> np.ndarray:
        """Return the scores that decide, given calibrated logits."""
        return logits - np.float32(self.adjustment) * self.prior_logits


def choose_adjustment(targets: np.ndarray, probabilities: np.ndarray, decide: Callable[[float], np.ndarray]) -> float:
    """Return the smallest adjustment that about maximizes macro F1.

    A rare class has few validation rows, so each row counts half by its label and half by its probabilities.

    Args:
        targets: Whether each validation row belongs to each class, of shape `[row_count, class_count]`.
        probabilities: Calibrated probabilities of the same shape.
        decide: Returns boolean predictions of the same shape, given an adjustment.
    """
    memberships = (targets + probabilities) / 2
    class_sizes = memberships.sum(axis=0)

    def compute_macro_f1(adjustment: float) -> float:
        predictions = decide(adjustment)
        true_positives = memberships.sum(axis=0, where=predictions)
        return float(np.mean(2 * true_positives / np.maximum(class_sizes + predictions.sum(axis=0), 1)))

    scores = np.array([compute_macro_f1(adjustment) for adjustment in _ADJUSTMENTS])
    return float(_ADJUSTMENTS[np.argmax(scores >= scores.max() - _F1_TOLERANCE)])
