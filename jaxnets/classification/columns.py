"""The input columns of a classifier, and how each is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from pyarrow.compute import MatchSubstringOptions, ReplaceSubstringOptions

from jaxnets.data.arrow import call_kernel, factorize, split_strings, to_numpy
from jaxnets.data.batches import Locations, quote_names
from jaxnets.errors import InputError, quote_excerpt, warn_input

_PLURAL_BY_KIND = {"text": "text", "number": "numbers", "date": "dates", "category": "categories"}
_MAX_PHRASE_CATEGORIES = 100
_MIN_PHRASE_WORDS = 1.5
_MICROSECONDS_PER_SECOND = 1e6
_LEADING_NUMBER = MatchSubstringOptions(r"^[-+$€£¥ ]*\d")
_NANOSECOND_DIGITS = ReplaceSubstringOptions(r"(\.\d{6})\d+", r"\1")


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns that a model reads.

    Attributes:
        label: The column to predict.
        kinds: How each input column is read: as `text`, `number`, `date` or `category`. It is empty if the model was
            trained on a matrix.
    """

    label: str = "label"
    kinds: Mapping[str, str] = field(default_factory=dict)

    def list_columns(self, *kinds: str) -> list[str]:
        """Return the names of the input columns of these kinds."""
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def describe(self) -> str:
        """Return a sentence that says how each column is read."""
        parts = [
            f"{quote_names(names)} as {plural}"
            for kind, plural in _PLURAL_BY_KIND.items()
            if (names := self.list_columns(kind))
        ]
        return "read " + "; ".join(parts)


def _cast_to_seconds(cells: pa.Array) -> np.ndarray | None:
    """Return ISO 8601 times as seconds since 1970, with NaN for null, or `None` if a cell is no such time."""
    cells = call_kernel("replace_substring_regex", cells, options=_NANOSECOND_DIGITS)
    for zone in (None, "UTC"):  # Arrow requires that either all times or none have an offset
        try:
            microseconds = cells.cast(pa.timestamp("us", zone))
        except pa.ArrowInvalid:
            continue
        return to_numpy(microseconds.cast(pa.int64()).cast(pa.float64(), safe=False)) / _MICROSECONDS_PER_SECOND
    return None


def parse_dates(name: str, cells: pa.Array, locations: Locations) -> np.ndarray:
    """Return a column of the kind `date` as seconds since 1970, with NaN for a missing value."""
    seconds = _cast_to_seconds(cells)
    if seconds is not None:
        return seconds
    seconds = np.empty(len(cells))
    for row in range(len(cells)):
        row_seconds = _cast_to_seconds(cells[row : row + 1])
        if row_seconds is None:
            cell = quote_excerpt(cells[row].as_py())
            raise InputError(f"{locations.describe(row)}: column {name!r} holds {cell}, not a date such as 2024-01-31")
        seconds[row] = row_seconds[0]
    return seconds


def refine_category_kind(cells: pa.Array, is_only_column: bool) -> str:
    """Tell dates and short texts, such as queries and titles, from categories, whose values recur."""
    present = cells.drop_null()
    if _cast_to_seconds(present) is not None:
        return "date"
    distinct_count = len(factorize([call_kernel("utf8_lower", present)]).values)
    mean_word_count = to_numpy(split_strings(present, " ").value_lengths()).mean()
    if is_only_column and mean_word_count > 1:
        return "text"
    has_many_phrases = distinct_count > _MAX_PHRASE_CATEGORIES and mean_word_count > _MIN_PHRASE_WORDS
    return "text" if has_many_phrases or 2 * distinct_count > len(present) else "category"


def warn_if_numeric(name: str, cells: pa.Array) -> None:
    """Warn about a text column whose cells all start with a number, such as `3 kg` or `31/01/2024`."""
    present = cells.drop_null()
    if to_numpy(call_kernel("match_substring_regex", present, options=_LEADING_NUMBER)).all():
        warn_input(
            f"read the column {name!r} as text, though it holds values such as {quote_excerpt(present[0].as_py())}; "
            "write numbers without units and dates as 2024-01-31, or name it in `as_text` or `as_category`"
        )


def join_texts(columns: Sequence[pa.Array]) -> list[str]:
    """Return each row's text columns, joined by spaces."""
    return list(map(" ".join, zip(*(column.fill_null("").to_pylist() for column in columns), strict=True)))
