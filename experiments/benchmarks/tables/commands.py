"""The tables of `docs/benchmarks/commands.md`."""

from collections import defaultdict
from collections.abc import Sequence

from report import Row, Table


def _format_command(row: Row) -> str:
    group, command, *_ = row["task"].split()
    return f"`{group} {command}`"


def make_phases_table(rows: Sequence[Row]) -> Table:
    lines = [[_format_command(row), *(f"{seconds:.1f}" for seconds in row["result"].values())] for row in rows]
    return Table(["command", *rows[0]["result"]], lines)


def make_commands_table(rows: Sequence[Row]) -> Table:
    cells_by_command = defaultdict(list)
    for row in rows:
        cells_by_command[_format_command(row)].append(f"{row['seconds']:.1f} ({row['result']:.1f})")
    lines = [[command, *cells] for command, cells in cells_by_command.items()]
    return Table(["command", "100 rows", "5,000 rows", "50,000 rows"], lines)
