"""Six ranking losses on one problem, in which relevance is a nonlinear function of ten features.

    .venv/bin/python experiments/slides/ranking_losses.py

The plot is build/ranking_losses.png.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jaxnets import ranking
from jaxnets.figures import save_figure
from jaxnets.nn.choices import RANKING_LOSSES

LIST_SIZE = 30
FEATURE_COUNT = 10
TRAINING_FRACTION = 0.7


def main(query_count: int = 1000, epochs: int = 30, losses: Sequence[str] = RANKING_LOSSES) -> dict[str, float]:
    """Plot each loss's learning curve, and return its test nDCG@10."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(query_count * LIST_SIZE, FEATURE_COUNT))
    queries = np.repeat(np.arange(query_count), LIST_SIZE)
    relevance = np.abs(features @ rng.normal(size=(FEATURE_COUNT, 3))).sum(axis=1) + rng.normal(size=len(features))
    labels = np.digitize(relevance, np.quantile(relevance, [0.7, 0.9, 0.97]))
    is_training = queries < TRAINING_FRACTION * query_count
    train, test = ((features[mask], labels[mask], queries[mask]) for mask in (is_training, ~is_training))

    figure = Figure(figsize=(6, 4))
    axes = figure.subplots()
    ndcgs = {}
    for loss in losses:
        ranker = ranking.train(train, loss=loss, epochs=epochs)
        ndcgs[loss] = ranker.evaluate(test)["nDCG@10"]
        print(f"{loss}: test nDCG@10 {ndcgs[loss]:.3f}")
        axes.plot(ranker.history["valid_epoch"], ranker.history["valid_nDCG@10"], label=loss)
    axes.set(xlabel="epoch", ylabel="validation nDCG@10")
    axes.legend()
    Path("build").mkdir(exist_ok=True)
    save_figure(figure, "build/ranking_losses.png")
    return ndcgs


if __name__ == "__main__":
    main()
