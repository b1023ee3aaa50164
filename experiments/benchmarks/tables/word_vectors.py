"""The tables of `docs/benchmarks/word-vectors.md`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

from report import Row, Table

TEST_NAMES = {"google": "Google", "wordsim": "WordSim", "simlex": "SimLex"}
OBJECTIVE_NAMES = {"skipgram": "skip-gram", "cbow": "CBOW"}
CORPORA = ("dictionary", "mixed", "short")
GENSIM_TRAINERS = ("gensim 0.025", "gensim 0.05")
MAX_SCORE_LOSS = 0.02  # on any one test, for quality to count as equal


class Setting(NamedTuple):
    corpus: str
    objective: str
    trainer: str


@dataclass(frozen=True)
class Trials:
    """The runs of one setting. A run may lack a time, or a score."""

    runs: list[Row]

    def list_values(self, column: str) -> list[float]:
        return [run[column] for run in self.runs if run.get(column) is not None]

    @property
    def seconds(self) -> float:
        """The median time, or infinity if no run was timed."""
        return median(self.list_values("seconds") or [math.inf])

    @property
    def scores(self) -> list[float]:
        return [fmean(self.list_values(test)) for test in TEST_NAMES]

    def compute_gains(self, baseline: Trials) -> list[float]:
        return [score - baseline_score for score, baseline_score in zip(self.scores, baseline.scores, strict=True)]


def group_trials(rows: Sequence[Row]) -> dict[Setting, Trials]:
    runs_by_setting = defaultdict(list)
    for row in rows:
        runs_by_setting[Setting(row["corpus"], row["objective"], row["trainer"])].append(row)
    return {setting: Trials(runs) for setting, runs in sorted(runs_by_setting.items())}


def _format_comparison(speedup: float, gains: Sequence[float], is_equal: bool) -> list[str]:
    return [f"{speedup:.1f}x", *(f"{gain:+.3f}" for gain in gains), "yes" if is_equal else "no"]


def make_summary_table(rows: Sequence[Row]) -> Table:
    trials = group_trials(rows)
    lines = []
    for corpus in CORPORA:
        for objective, objective_name in OBJECTIVE_NAMES.items():
            own = trials[Setting(corpus, objective, "jaxnets")]
            peers = [trials[Setting(corpus, objective, trainer)] for trainer in GENSIM_TRAINERS]
            gains = own.compute_gains(max(peers, key=lambda peer: sum(peer.scores)))
            speedup = min(peer.seconds for peer in peers) / own.seconds
            is_equal = sum(gains) >= 0 and min(gains) >= -MAX_SCORE_LOSS
            lines.append([corpus, objective_name, *_format_comparison(speedup, gains, is_equal)])

        own = trials[Setting(corpus, "skipgram", "jaxnets")]
        peer = trials[Setting(corpus, "cbow", "gensim 0.025")]
        gains = own.compute_gains(peer)
        cells = _format_comparison(peer.seconds / own.seconds, gains, is_equal=min(gains) >= 0)
        lines.append([corpus, "each one's defaults", *cells])
    return Table(["corpus", "training", "speed", *TEST_NAMES.values(), "at least equal"], lines)


def make_training_table(rows: Sequence[Row]) -> Table:
    lines = []
    for setting, trials in group_trials(rows).items():
        times = trials.list_values("seconds")
        megabytes = trials.list_values("megabytes")
        men_scores = trials.list_values("men")
        lines.append(
            [
                setting.corpus,
                OBJECTIVE_NAMES[setting.objective],
                setting.trainer,
                ", ".join(f"{seconds:.1f}" for seconds in times),
                max(megabytes, default=""),
                len(trials.list_values("google")),
                *(f"{score:.3f}" for score in trials.scores),
                f"{fmean(men_scores):.3f}" if men_scores else "",
            ]
        )
    return Table(["corpus", "objective", "trainer", "seconds", "peak MB", "seeds", *TEST_NAMES.values(), "MEN"], lines)


def make_queries_table(rows: Sequence[Row]) -> Table:
    lines = []
    for row in rows:
        times = [f"{row[tool]:.2f} s" for tool in ("jaxnets", "gensim")]
        lines.append([row["task"], f"{row['words']:,}", *times, f"{row['gensim'] / row['jaxnets']:.1f}x"])
    return Table(["task", "words", "jaxnets", "gensim", "speed"], lines)


def make_memory_table(rows: Sequence[Row]) -> Table:
    worker_columns = ["2 workers", "16 workers"]
    lines = []
    for row in rows:
        usages = [f"{row[column]:,} MB ({row[column] / row['gensim']:.2f}x)" for column in worker_columns]
        lines.append([f"{row['words']:,}", f"{row['gensim']:,} MB", *usages])
    return Table(["words", "gensim", *(f"jaxnets, {column}" for column in worker_columns)], lines)
