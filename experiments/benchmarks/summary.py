"""Rewrite the summary table at the top of `docs/benchmarks.md` from the stored results.

.venv/bin/python experiments/benchmarks/summary.py
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from report import PAGE_DIRECTORY, Row, Table, get_results_path
from tables.word_vectors import CORPORA, GENSIM_TRAINERS, OBJECTIVE_NAMES, Setting, group_trials

PAGE = PAGE_DIRECTORY.with_suffix(".md")
_TABLE_PATTERN = re.compile(r"(?<=<!-- summary -->\n)(?:\|.*\n)*")


class Comparison(NamedTuple):
    """A part's tasks, beside the tool whose name starts with `peer`."""

    label: str
    area: str
    part: str
    peer: str


COMPARISONS = (
    Comparison("subwords", "word-vectors", "subwords", "gensim"),
    Comparison("default text classifier", "classification", "default", "TF-IDF, default"),
    Comparison("default text classifier", "classification", "default", "TF-IDF, tuned"),
    Comparison("training a CNN", "classification", "cnn", "PyTorch"),
    Comparison("training matchers", "matching", "matchers", "PyTorch"),
    Comparison("training rankers", "ranking", "rankers", "PyTorch"),
    Comparison("training recurrent networks", "language", "steps", "PyTorch"),
    Comparison("sampling text", "language", "sampling", "PyTorch"),
    Comparison("training encoder-decoders", "seq2seq", "training", "PyTorch"),
    Comparison("beam search", "seq2seq", "search", "PyTorch"),
)


def read_rows(area: str, part: str) -> list[Row]:
    return json.loads(get_results_path(area, part).read_text())["results"]


def format_line(label: str, area: str, peer: str, speedups: Sequence[float]) -> list[str]:
    bounds = dict.fromkeys(f"{speedup:.1f}x" for speedup in (min(speedups), max(speedups)))
    return [f"[{label}](benchmarks/{area}.md)", peer, " to ".join(bounds)]


def summarize_word_vectors() -> Iterator[list[str]]:
    for objective, objective_name in OBJECTIVE_NAMES.items():
        trials = group_trials(read_rows("word-vectors", objective))
        speedups = []
        for corpus in CORPORA:
            peer_seconds = min(trials[Setting(corpus, objective, name)].seconds for name in GENSIM_TRAINERS)
            speedups.append(peer_seconds / trials[Setting(corpus, objective, "jaxnets")].seconds)
        yield format_line(objective_name, "word-vectors", "gensim", speedups)


def summarize_comparison(comparison: Comparison) -> list[str]:
    rows = read_rows(comparison.area, comparison.part)
    own_seconds = {row["task"]: row["seconds"] for row in rows if row["tool"] == "jaxnets"}
    speedups = [row["seconds"] / own_seconds[row["task"]] for row in rows if row["tool"].startswith(comparison.peer)]
    return format_line(comparison.label, comparison.area, comparison.peer, speedups)


def render_summary() -> str:
    """Return the text of the page, with its summary rebuilt."""
    table = Table(["task", "peer", "speed"], [*summarize_word_vectors(), *map(summarize_comparison, COMPARISONS)])
    return _TABLE_PATTERN.sub(table.to_markdown(), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(render_summary())
