"""Errors of predicted numbers."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jaxnets.errors import InputError
from jaxnets.metrics.correlation import compute_spearman
from jaxnets.metrics.result import Result


@dataclass(frozen=True)
class RegressionReport(Result):
    """A regressor's errors, beside those of the best constant prediction.

    Attributes:
        rmse: The root mean squared error.
        mae: The mean absolute error.
        r2: The coefficient of determination, `1 - (rmse / baseline_rmse)²`. NaN if the targets are constant.
        spearman: The rank correlation of predictions and targets.
        rows: The number of rows.
        baseline_rmse: `rmse` of always predicting the targets' mean.
        baseline_mae: `mae` of always predicting the targets' median.
    """

    rmse: float
    mae: float
    r2: float
    spearman: float
    rows: int
    baseline_rmse: float
    baseline_mae: float


def evaluate_regression(targets: ArrayLike, predictions: ArrayLike) -> RegressionReport:
    """Compare predicted numbers with their targets.

    Args:
        targets: True values, of shape `[rows]`.
        predictions: Predicted values, of shape `[rows]`.

    Returns:
        The errors, in the targets' unit.
    """
    targets = np.asarray(targets, np.float64)
    predictions = np.asarray(predictions, np.float64)
    if targets.shape != predictions.shape or targets.size == 0:
        raise InputError(
            f"`targets` and `predictions` must have the same non-empty shape, "
            f"not {targets.shape} and {predictions.shape}"
        )
    errors = predictions - targets
    rmse = math.sqrt(np.mean(errors**2))
    baseline_rmse = float(targets.std())
    return RegressionReport(
        rmse=rmse,
        mae=float(np.abs(errors).mean()),
        r2=1 - (rmse / baseline_rmse) ** 2 if np.ptp(targets) > 0 else math.nan,
        spearman=compute_spearman(targets, predictions),
        rows=len(targets),
        baseline_rmse=baseline_rmse,
        baseline_mae=float(np.abs(targets - np.median(targets)).mean()),
    )
