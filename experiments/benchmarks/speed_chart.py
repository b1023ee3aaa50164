"""Draw the README's chart, `docs/speed.png`, from the stored results of training word vectors.

.venv/bin/python experiments/benchmarks/speed_chart.py
"""

import json

import numpy as np
from matplotlib.figure import Figure
from report import PROJECT_DIRECTORY, get_results_path
from tables.word_vectors import GENSIM_TRAINERS, OBJECTIVE_NAMES, Setting, group_trials

from jaxnets.figures import save_figure

BAR_HEIGHT = 0.36
BAR_OFFSET = 0.19


def main() -> None:
    paths = [get_results_path("word-vectors", objective) for objective in OBJECTIVE_NAMES]
    trials = group_trials([row for path in paths for row in json.loads(path.read_text())["results"]])
    labels = []
    own_seconds = []
    gensim_seconds = []
    for corpus in ("dictionary", "mixed"):
        for objective, objective_name in OBJECTIVE_NAMES.items():
            labels.append(f"{objective_name}, {corpus} corpus")
            own_seconds.append(trials[Setting(corpus, objective, "jaxnets")].seconds)
            gensim_seconds.append(min(trials[Setting(corpus, objective, name)].seconds for name in GENSIM_TRAINERS))

    figure = Figure(figsize=(7.5, 2.7))
    axes = figure.subplots()
    positions = np.arange(len(labels))
    own_bars = axes.barh(positions - BAR_OFFSET, own_seconds, BAR_HEIGHT, color="#1a73e8", label="jaxnets")
    gensim_bars = axes.barh(positions + BAR_OFFSET, gensim_seconds, BAR_HEIGHT, color="#b0b6bd", label="gensim")
    speedups = [
        f"{own:.1f} s: {peer / own:.1f}x as fast" for own, peer in zip(own_seconds, gensim_seconds, strict=True)
    ]
    axes.bar_label(own_bars, speedups, padding=3, fontsize=9)
    axes.bar_label(gensim_bars, fmt="{:.0f} s", padding=3, fontsize=9)
    axes.set_yticks(positions, labels)
    axes.set(xticks=[], title="Seconds from text to saved vectors, on two cores")
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    save_figure(figure, PROJECT_DIRECTORY / "docs" / "speed.png")


if __name__ == "__main__":
    main()
