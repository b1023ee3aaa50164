"""How much of the gap between raw clicks and true labels do propensity weights and two towers close?

    .venv/bin/python experiments/slides/click_ranker.py

The logging policy ranks by a feature that is unrelated to relevance, so raw clicks teach a ranker to use it too. The
plot is build/click_ranker.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from jaxnets import clicks, ranking
from jaxnets.figures import save_figure

PAGE_SIZE = 10
PAGES_PER_QUERY = 100
FEATURE_NAMES = "abcdef"


def generate_rows(query_count: int, seed: int) -> list[dict]:
    """Generate labelled rows. Every feature but `a` adds to relevance."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(query_count, PAGE_SIZE, len(FEATURE_NAMES)))
    relevance = features[..., 1:].sum(axis=-1) + 0.5 * rng.normal(size=features.shape[:2])
    grades = np.digitize(relevance, [0, 1.5, 3])
    return [
        {"query": str(query), "document": str(document), "label": int(grades[query, document])}
        | dict(zip(FEATURE_NAMES, features[query, document].tolist(), strict=True))
        for query, document in np.ndindex(grades.shape)
    ]


def group_by_query(rows: list[dict], column: str) -> dict[str, dict]:
    """Return `{query: {document: value}}`."""
    table = {}
    for row in rows:
        table.setdefault(row["query"], {})[row["document"]] = row[column]
    return table


def main(query_count: int = 300, model: str = "mlp") -> dict[str, float]:
    """Plot and return the test nDCG@10 of each source of labels."""
    rows = generate_rows(query_count, seed=0)
    test_rows = generate_rows(query_count, seed=1)
    run = group_by_query(rows, "a")
    log = clicks.simulate(run, group_by_query(rows, "label"), pages=PAGES_PER_QUERY * query_count, randomization=0.3)
    options_by_source = {
        "raw clicks": {"clicks": log, "propensities": "none"},
        "weighted clicks": {"clicks": log},
        "two towers": {"clicks": log, "click_model": "pbm"},
        "true labels": {},
    }
    ndcgs = {}
    for source, options in options_by_source.items():
        ndcgs[source] = ranking.train(rows, model=model, **options).evaluate(test_rows)["nDCG@10"]
        print(f"{source}: test nDCG@10 {ndcgs[source]:.3f}")

    figure = Figure(figsize=(6, 2))
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(ndcgs), list(ndcgs.values())), fmt="%.3f", padding=3)
    axes.set(xlabel="test nDCG@10", xlim=(0, 1.1))
    Path("build").mkdir(exist_ok=True)
    save_figure(figure, "build/click_ranker.png")
    return ndcgs


if __name__ == "__main__":
    main()
