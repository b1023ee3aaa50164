"""Dates and times as numbers that sort as they do."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

lazy from dateutil.parser import parse as parse_datetime

from jaxnets.data.numbers import parse_number
from jaxnets.errors import InputError, quote_excerpt

_YEAR_LAST = re.compile(r"(?P<first>\d\d?)(?P<separator>[./-])(?P<second>\d\d?)(?P=separator)\d\d")
_YEAR_OR_CLOCK = re.compile(r"\d{4}|^\d\d?:\d\d")
_EPOCH = datetime(1970, 1, 1)
_MONTH_COUNT = 12
_MAX_INTEGER_DIGITS = 100


def _is_day_first(texts: Sequence[str], locate: Callable[[int], str]) -> bool:
    """Decide the order in dates such as 14/01/2027 by what the whole column allows."""
    dates = {index: date for index, text in enumerate(texts) if (date := _YEAR_LAST.match(text))}
    is_day_first = any(int(date["first"]) > _MONTH_COUNT or date["separator"] == "." for date in dates.values())
    is_month_first = any(int(date["second"]) > _MONTH_COUNT for date in dates.values())
    order_matters = len({date.group("first", "second") for date in dates.values()}) > 1
    if is_day_first == is_month_first and (is_day_first or order_matters):
        index = next(iter(dates))
        raise InputError(
            f"{locate(index)}: can't tell if {quote_excerpt(texts[index])} has the day or the month first; "
            "write 2027-01-31"
        )
    return is_day_first


def _parse_time(text: str, *, is_day_first: bool) -> float:
    if text.isdecimal() and len(text) < _MAX_INTEGER_DIGITS:
        return int(text)  # a float is too coarse for nanoseconds
    is_year_last = _YEAR_LAST.match(text) is not None
    if ":" not in text and math.isfinite(number := parse_number(text)):
        return number
    if is_year_last or _YEAR_OR_CLOCK.search(text):
        with suppress(ValueError, OverflowError):
            try:
                moment = datetime.fromisoformat(text)  # far faster than dateutil
            except ValueError:
                moment = parse_datetime(text, default=_EPOCH, dayfirst=is_day_first and is_year_last)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return math.nan


def parse_times(texts: Sequence[str], locate: Callable[[int], str]) -> list[float]:
    """Parse a column's numbers, dates or times. A time with no zone is in UTC.

    Args:
        texts: Stripped cells.
        locate: Returns the location of the cell at an index, for messages.
    """
    is_day_first = _is_day_first(texts, locate)
    times = [_parse_time(text, is_day_first=is_day_first) for text in texts]
    for index, time in enumerate(times):
        if math.isnan(time):
            raise InputError(
                f"{locate(index)}: can't order by {quote_excerpt(texts[index])}; "
                "write a number, or a time as in 2027-01-31 14:05:00"
            )
    return times
