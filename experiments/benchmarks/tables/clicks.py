"""The custom table of docs/benchmarks/clicks.md."""

from collections.abc import Sequence
from itertools import groupby

from report import Row, Table


def make_debiasing_table(rows: Sequence[Row]) -> Table:
    """Give each scenario a line: the nDCG@10 of raw clicks, then each method's with its interval against that."""
    lines = []
    methods = []
    for scenario, group in groupby(rows, lambda row: row["task"]):
        baseline, *others = group
        methods = [row["tool"] for row in (baseline, *others)]
        cells = ["{nDCG@10:.3f} ({low:+.3f} to {high:+.3f})".format_map(row["result"]) for row in others]
        lines.append([scenario, f"{baseline['result']['nDCG@10']:.3f}", *cells])
    return Table(["scenario", *methods], lines)
