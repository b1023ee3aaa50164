"""Results on standard output. Users' text stays text."""

import json
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

from jaxnets.errors import escape_control_characters

# A formula, or a sign or @ followed by a function call or a DDE link. Scripts read these rows, so a cell that can run
# nothing, such as the label +1 or the word @name, stays as it is.
_EXECUTABLE_CELL = re.compile(r"\s*(=.|[-+@].*(\w\(|\|.*!))")


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.4f}"
    text = escape_control_characters(str(cell))
    if _EXECUTABLE_CELL.match(text) and not sys.stdout.isatty():
        return "'" + text
    return text


def print_rows(rows: Iterable[Sequence[object]]) -> None:
    """Print one row a line, with tabs between its cells. Unless on a terminal, a formula gets a leading '."""
    for row in rows:
        print("\t".join(map(_format_cell, row)))


def print_aligned(rows: Sequence[Sequence[str]]) -> None:
    """Print rows in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(escape_control_characters(line).rstrip())


def _replace_non_finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def print_json(value: object) -> None:
    """Print `value` as JSON. An undefined number is `null`, since JSON has no NaN."""
    print(json.dumps(_replace_non_finite(value)))


def print_metrics(metrics: Mapping[str, object], as_json: bool) -> None:
    """Print named values, as JSON or one a line."""
    if as_json:
        print_json(metrics)
    else:
        print_rows(metrics.items())
