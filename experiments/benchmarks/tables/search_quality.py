"""The tables of `docs/benchmarks/search-quality.md`."""

from collections.abc import Sequence
from statistics import fmean

from report import Row, Table


def make_gains_table(rows: Sequence[Row]) -> Table:
    """Tabulate nDCG@10, with the gain and p-value of the last column against the first."""
    columns = [column for column in rows[0]["result"] if column not in ("gain", "p")]
    lines = []
    for row in rows:
        result = row["result"]
        p_value = "< 0.001" if result["p"] < 0.001 else f"{result['p']:.3f}"
        lines.append([row["task"], *(f"{result[column]:.3f}" for column in columns), f"{result['gain']:+.1%}", p_value])
    return Table(["collection", *columns, "gain", "p"], lines)


def make_mean_gains_table(rows: Sequence[Row]) -> Table:
    """Tabulate as `make_gains_table` does, with the mean gain in a last row."""
    table = make_gains_table(rows)
    mean_gain = fmean(row["result"]["gain"] for row in rows)
    return Table(
        table.header, [*table.rows, ["**mean**", *[""] * (len(table.header) - 3), f"**{mean_gain:+.1%}**", ""]]
    )
