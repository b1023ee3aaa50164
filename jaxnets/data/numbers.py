"""Numbers as people write them: with decimal commas, grouped thousands, or as true and false."""

import math
import re
import unicodedata
from typing import NamedTuple

MISSING_VALUES = ("", "none", "null", "nan", "na", "n/a", "#n/a", "?")
GROUPING_POINT = r"[-+]?[1-9]\d{0,2}\.\d{3}"
"""A number whose point may group thousands, in a table with decimal commas."""

_GROUPING_COMMAS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+(e[-+]?\d+)?")
_GROUPING_POINTS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3}){2,}")
_GROUPING_SPACE = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_BOOLEANS = {"true": 1.0, "false": 0.0}


class Readings(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. NaN where it can't be read so."""

    with_point: float
    with_comma: float


def parse_readings(text: str) -> Readings:
    """Parse a number under both conventions. They agree unless `text` has a comma or several points."""
    text = _GROUPING_SPACE.sub("", unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-"))
    if "," in text or _GROUPING_POINTS.fullmatch(text):
        with_point = with_comma = math.nan
        if _GROUPING_COMMAS.fullmatch(text):
            with_point = float(text.replace(",", ""))
        if _DECIMAL_COMMA.fullmatch(text) or "," not in text:
            with_comma = float(text.replace(".", "").replace(",", "."))
        return Readings(with_point, with_comma)
    try:
        value = math.nan if "_" in text else float(text)  # Python would read 1_2 as 12
    except ValueError:
        value = _BOOLEANS.get(text, math.nan)
    return Readings(value, value)


def parse_number(text: str) -> float:
    """Parse one number, or return NaN. With no column to decide by, a lone comma is a decimal mark.

    >>> parse_number("0,5"), parse_number("1,234.5"), parse_number("tea")
    (0.5, 1234.5, nan)
    """
    readings = parse_readings(text)
    return readings.with_point if math.isnan(readings.with_comma) else readings.with_comma


def is_number(cell: object) -> bool:
    """Return whether `cell` is a finite number under either convention."""
    return math.isfinite(parse_number(str(cell)))
