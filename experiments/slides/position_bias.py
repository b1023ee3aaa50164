"""Users examine rank r with the probability 1/r. Which click model recovers that?

    .venv/bin/python experiments/slides/position_bias.py

Better documents tend to be shown higher, so click rates alone overstate the bias. The plot is build/position_bias.png.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxnets import clicks
from jaxnets.figures import plot_by_rank

QUERY_COUNT = 50
PAGE_SIZE = 10
PROPENSITIES = 1 / np.arange(1, PAGE_SIZE + 1)


def sample_log(page_count: int) -> clicks.Log:
    """Sample a position-based model's clicks on rankings by noisy attraction."""
    rng = np.random.default_rng(0)
    attraction = rng.beta(1, 2, (QUERY_COUNT, PAGE_SIZE))
    queries = rng.integers(QUERY_COUNT, size=page_count)
    documents = np.argsort(-attraction[queries] + 0.2 * rng.normal(size=(page_count, PAGE_SIZE)))
    is_clicked = rng.random(documents.shape) < PROPENSITIES * attraction[queries[:, None], documents]
    sessions, ranks = np.indices(documents.shape)
    columns = {
        "session": sessions,
        "query": queries[sessions],
        "document": documents,
        "rank": ranks,
        "click": is_clicked,
    }
    return clicks.read_log({name: values.ravel() for name, values in columns.items()})


def main(page_count: int = 20_000, model_names: Sequence[str] = ("rctr", "pbm", "ubm", "dbn")) -> dict[str, np.ndarray]:
    """Plot and return each model's position bias."""
    log = sample_log(page_count)
    curves = {"truth": PROPENSITIES}
    for name in model_names:
        curves[name] = clicks.train(log, model=name).position_bias
        print(f"{name}: rank 10 is examined {curves[name][-1]:.3f} times as often as rank 1; the truth is 0.1")
    Path("build").mkdir(exist_ok=True)
    plot_by_rank(curves, "examination probability", "build/position_bias.png")
    return curves


if __name__ == "__main__":
    main()
