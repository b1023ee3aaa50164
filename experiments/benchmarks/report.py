"""Rewrite the tables in `docs/benchmarks/` from the results in `experiments/results/`.

    .venv/bin/python experiments/benchmarks/report.py [AREA...]

A comment `<!-- KIND: PART... -->` in a page is followed by a table of those parts' results, and by a caption with their
hardware and date. KIND is `timings` or `scores`, or it names the function `make_KIND_table` of `tables/AREA.py`.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

PROJECT_DIRECTORY = Path(__file__).resolve().parents[2]
RESULTS_DIRECTORY = PROJECT_DIRECTORY / "experiments" / "results"
PAGE_DIRECTORY = PROJECT_DIRECTORY / "docs" / "benchmarks"

_TABLE_PATTERN = re.compile(
    r"(?P<marker><!-- (?P<kind>\w+): (?P<parts>[\w ]+) -->\n)(?:\|.*\n)*(?:\n(?:\*Measured .*\n)+)?"
)

type Row = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    """A Markdown table. Each cell is converted with `str`."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def to_markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def escape_markdown(text: str) -> str:
    """Return text that Markdown shows literally in a table's cell."""
    return re.sub(r"([\\`*_\[\]<>|&~])", r"\\\1", text)


def get_results_path(area: str, part_name: str) -> Path:
    return RESULTS_DIRECTORY / area / f"{part_name}.json"


def make_timings_table(rows: Sequence[Row]) -> Table:
    """Tabulate each tool's time, and its ratio to the time of `jaxnets` on the same task and processor."""
    own_seconds = {(row["task"], row["processor"]): row["seconds"] for row in rows if row["tool"] == "jaxnets"}
    lines = []
    for row in rows:
        seconds = row["seconds"]
        reference_seconds = own_seconds.get((row["task"], row["processor"]))
        is_comparable = reference_seconds and "jaxnets" not in row["tool"]
        ratio = f"{seconds / reference_seconds:.1f}x as long" if is_comparable else ""
        decimal_count = 2 if seconds < 1 else 1
        lines.append([row["task"], row["tool"], f"{seconds:.{decimal_count}f}", ratio, row["result"]])
    return Table(["task", "tool", "seconds", "against jaxnets", "result"], lines)


def make_scores_table(rows: Sequence[Row]) -> Table:
    """Tabulate results of the form `{column: number}`. The task gets a column if there are several."""
    key_columns = ["task", "tool"] if len({row["task"] for row in rows}) > 1 else ["tool"]
    score_columns = list(dict.fromkeys(column for row in rows for column in row["result"]))
    lines = []
    for row in rows:
        scores = [row["result"].get(column) for column in score_columns]
        cells = [f"{score:.3f}" if isinstance(score, float) else "" if score is None else score for score in scores]
        lines.append([*(row[column] for column in key_columns), *cells])
    return Table([*key_columns, *score_columns], lines)


def _find_table_function(area: str, kind: str) -> Callable[[Sequence[Row]], Table]:
    standard_functions = {"timings": make_timings_table, "scores": make_scores_table}
    if kind in standard_functions:
        return standard_functions[kind]
    return getattr(import_module(f"tables.{area.replace('-', '_')}"), f"make_{kind}_table")


def _format_caption(machines: Mapping[str, Row]) -> str:
    """Return a line for each kind of machine that the parts ran on."""
    parts_by_hardware = defaultdict(list)
    for part_name, machine in machines.items():
        software = f"Python {machine['python']} and jax {machine['jax']}"
        parts_by_hardware[f"{machine['cores']} cores of {machine['processor']}, with {software}"].append(part_name)
    lines = []
    for hardware, part_names in parts_by_hardware.items():
        dates = " and ".join(sorted({machines[name]["date"] for name in part_names}))
        peers = "; ".join(sorted({machines[name]["peer"] for name in part_names} - {""}))
        scope = f" ({', '.join(f'`{name}`' for name in part_names)})" if len(parts_by_hardware) > 1 else ""
        lines.append(f"*Measured {dates}{scope} on {hardware}{f'; {peers}' if peers else ''}.*\n")
    return "".join(lines)


def _render_table(area: str, match: re.Match[str]) -> str:
    machines = {}
    rows = []
    for part_name in match["parts"].split():
        path = get_results_path(area, part_name)
        if path.exists():  # a new part has no results until its first run
            stored = json.loads(path.read_text())
            machines[part_name] = stored["machine"]
            rows += [
                row | {"part": part_name, "processor": stored["machine"]["processor"]} for row in stored["results"]
            ]
    if not rows:
        return match["marker"]
    table = _find_table_function(area, match["kind"])(rows)
    return f"{match['marker']}{table.to_markdown()}\n{_format_caption(machines)}"


def render_page(area: str) -> str:
    """Return the text of an area's page with its tables rebuilt from the stored results."""
    return _TABLE_PATTERN.sub(partial(_render_table, area), (PAGE_DIRECTORY / f"{area}.md").read_text())


def update_page(area: str) -> None:
    (PAGE_DIRECTORY / f"{area}.md").write_text(render_page(area))


def list_areas() -> list[str]:
    return sorted(page.stem for page in PAGE_DIRECTORY.glob("*.md"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("areas", nargs="*", choices=list_areas(), help="(default: all)")
    for area in parser.parse_args().areas or list_areas():
        update_page(area)


if __name__ == "__main__":
    main()
