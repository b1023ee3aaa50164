"""What the ranking and matching peers share: jaxnets's validation metric, and a training loop."""

from collections.abc import Iterable

import numpy as np

RANK_CUTOFF = 10


def compute_ndcg(scores: np.ndarray, labels: np.ndarray, query_indices: np.ndarray) -> float:
    """Return the mean nDCG@10 with linear gain. `query_indices` must be sorted and count from 0."""
    ranks = np.arange(len(query_indices)) - np.searchsorted(query_indices, query_indices)
    discounts = np.where(ranks < RANK_CUTOFF, 1 / np.log2(ranks + 2), 0)

    def compute_dcg(sort_keys: np.ndarray) -> np.ndarray:
        order = np.lexsort([labels, -sort_keys, query_indices])
        return np.bincount(query_indices, labels[order] * discounts)

    return float(np.mean(compute_dcg(scores) / np.maximum(compute_dcg(labels), 1e-9)))


def minimize_losses(
    parameters: list, losses: Iterable, step_count: int, learning_rate: float, weight_decay: float
) -> None:
    """Take an optimizer step for each loss that `losses` yields."""
    from optimization import Optimizer  # imports PyTorch, which LightGBM's timing must not include

    optimizer = Optimizer(parameters, step_count, learning_rate, weight_decay)
    for loss in losses:
        optimizer.take_step(loss)
