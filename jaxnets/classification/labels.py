"""Labels as users write them: spellings of one class, sets of labels, and numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from jaxnets.data.batches import Locations
from jaxnets.data.numbers import is_number, parse_number
from jaxnets.errors import InputError, quote_excerpt

type Label = str | int | float | bool

SEPARATORS = "|;,"
"""Between the labels of a set, in order of preference."""
MULTILABEL_HINT = "pass `task='multilabel'` to predict sets of labels"

_INTEGER_WITH_POINT = re.compile(r"(-?\d+)\.0")
_PRINTED_LIST = re.compile(r"\[\s*((['\"]).*['\"])?\s*\]")  # as pandas writes a list to CSV


def normalize_label(label: Label) -> str:
    """Return a key that is equal for 1, "1" and "1.0", and for Spam and spam. Single letters keep their case."""
    name = unicodedata.normalize("NFKC", str(label))
    if match := _INTEGER_WITH_POINT.fullmatch(name):
        return match[1]
    return name.casefold() if len(name) > 1 else name


def list_classes(labels: Iterable[Label]) -> list[Label]:
    """Return each class under its most frequent spelling, in sorted order."""
    spellings: dict[str, Label] = {}
    for label, _ in Counter(labels).most_common():
        spellings.setdefault(normalize_label(label), label)
    return sorted(spellings.values())


def choose_separator(cells: Iterable[str]) -> str:
    """Return the first of `SEPARATORS` that occurs in `cells`."""
    characters = set().union(*set(cells))
    return next((separator for separator in SEPARATORS if separator in characters), SEPARATORS[0])


def split_label_set(cell: str, separator: str) -> list[str]:
    """Return the labels in a cell such as `a|b` or `['a', 'b']`."""
    if _PRINTED_LIST.fullmatch(cell.strip()):
        return [match[2] for match in re.finditer(r"(['\"])(.+?)\1", cell)]
    return [label for part in cell.split(separator) if (label := part.strip())]


def _find_fraction(distinct_labels: Sequence[Label]) -> Label | None:
    """Return a label that is not an integer, if most labels are numbers."""
    numbers = [label for label in distinct_labels if is_number(label)]
    if 2 * len(numbers) <= len(distinct_labels):
        return None
    return next((label for label in numbers if not parse_number(str(label)).is_integer()), None)


def _find_label_set(distinct_labels: Sequence[Label]) -> Label | None:
    """Return a label that looks like several. A comma or a semicolon may be part of a name: "Health, beauty"."""
    texts = [label for label in distinct_labels if isinstance(label, str)]
    separator = choose_separator(texts)
    parts_by_text = {text: split_label_set(text, separator) for text in texts}
    part_counts = Counter(part for parts in parts_by_text.values() for part in set(parts))
    for text, parts in parts_by_text.items():
        is_unambiguous = separator == "|" or _PRINTED_LIST.fullmatch(text)
        if len(parts) > 1 and (is_unambiguous or all(part_counts[part] > 1 for part in parts)):
            return text
    return None


def check_labels_are_classes(labels: list[Label], locations: Locations) -> None:
    """Raise `InputError` if the labels look like numbers to regress on, or like sets."""
    distinct_labels = list(dict.fromkeys(labels))
    if (label := _find_fraction(distinct_labels)) is not None:
        cause = "is a number with a fraction; pass `task='regression'` to predict numbers"
    elif (label := _find_label_set(distinct_labels)) is not None:
        cause = f"looks like several labels; {MULTILABEL_HINT}"
    else:
        return
    raise InputError(
        f"{locations.describe(labels.index(label))}: the label {quote_excerpt(str(label))} {cause}, "
        f"or `task='classes'` to make {len(distinct_labels):,} classes of the labels"
    )
