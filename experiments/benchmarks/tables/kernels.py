"""The table of `docs/benchmarks/kernels.md`."""

from collections.abc import Sequence

from report import Row, Table


def make_kernels_table(rows: Sequence[Row]) -> Table:
    lines = []
    for row in rows:
        result = row["result"]
        lines.append(
            [
                row["task"],
                result["size"],
                f"{result['compile_seconds']:.1f} s",
                f"{result['rate']:,.0f} {result['unit']}",
                f"{result['spread']:.0%}",
                f"{result['share']:.0%} {result['bound']}",
                f"{result['rate'] / result['PyTorch']:.1f}x" if result["PyTorch"] else "",
            ]
        )
    return Table(["kernel", "size", "compile", "per second", "spread", "of peak", "against PyTorch"], lines)
