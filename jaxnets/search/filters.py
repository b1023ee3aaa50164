"""Filters on documents' ids and stored fields: equality, membership, range and prefix."""

import datetime
import json
import operator
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np

from jaxnets.data.formats.trec import escape_id
from jaxnets.errors import InputError, quote_excerpt, warn_input
from jaxnets.search.documents import Documents, FieldValue
lazy from jaxnets.data.numbers import MISSING_VALUES

ID_FIELD = "id"

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS = ("=", "!=", "^=", *_ORDERINGS)
_ALTERNATIVE_OPERATORS = ("=", "^=")  # several conditions with one of these on one field match any of their values
_CONDITION = re.compile(r"\s*(.+?)\s*(==|!=|\^=|<=|>=|=|<|>)\s*(.*?)\s*", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_DECIMAL_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d\d?")  # three digits could be a group of thousands
_LEADING_ZERO = re.compile(r"0\d")
_ISO_DATE = re.compile(r"\d{4}-\d\d")


class Condition(NamedTuple):
    """A comparison of a field with a value, which is spelled as at the command line."""

    field: str
    operator: str
    value: str


def _format_operand(field: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, str | Real):
        return str(value)
    if value is None:
        return ""
    raise InputError(f"`where` can't compare the field {field!r} with {quote_excerpt(repr(value))}")


def _expand_mapping(conditions: Mapping[str, object]) -> Iterator[Condition]:
    for field, test in conditions.items():
        for symbol, operand in test.items() if isinstance(test, Mapping) else [("=", test)]:
            if symbol not in _OPERATORS:
                raise InputError(f"`where` has the operator {symbol!r}; expected one of {' '.join(_OPERATORS)}")
            is_collection = isinstance(operand, Collection) and not isinstance(operand, str)
            values = list(operand) if is_collection else [operand]
            if not values and symbol in _ALTERNATIVE_OPERATORS:
                yield Condition(field, "in", "")  # membership in an empty set matches nothing
            yield from (Condition(field, str(symbol), _format_operand(field, value)) for value in values)


def parse_conditions(where: Iterable[str | Mapping[str, object]]) -> tuple[Condition, ...]:
    """Parse strings such as `year>=2020`, and mappings such as `{"tag": ["a", "b"], "year": {">=": 2020}}`.

    >>> parse_conditions(["year >= 2020"]) == parse_conditions([{"year": {">=": 2020}}])
    True
    """
    conditions = []
    for item in where:
        if isinstance(item, Mapping):
            conditions += _expand_mapping(item)
        elif isinstance(item, str) and (match := _CONDITION.fullmatch(item)):
            conditions.append(Condition(match[1], match[2].replace("==", "="), match[3]))
        else:
            expected = f"FIELD=VALUE, with one of {' '.join(_OPERATORS)}"
            raise InputError(f"`where` must be {expected}, not {quote_excerpt(str(item))}")
    return tuple(conditions)


def _parse_number(text: str) -> Decimal | None:
    """Parse exactly, since a long integer may be an identifier."""
    if _DECIMAL_COMMA_NUMBER.fullmatch(text):
        text = text.replace(",", ".")
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def _compare_order(symbol: str, value: FieldValue, bound: str) -> bool:
    """Compare as numbers if the bound is a number, and otherwise as strings, which orders ISO dates."""
    text = str(value)
    bound_number = _parse_number(bound)
    if bound_number is None:
        if not isinstance(value, str):
            raise InputError(f"`where` compares the number {value} with {quote_excerpt(bound)}, which is not a number")
        # A date bound applies to the whole day, whatever the time.
        return _ORDERINGS[symbol](text[: len(bound)] if _ISO_DATE.match(bound) else text, bound)
    number = _parse_number(text[:4] if _ISO_DATE.match(text) and len(bound) == len("YYYY") else text)
    if number is None:
        if text.strip().lower() in MISSING_VALUES:
            return False
        raise InputError(f"`where` compares the number {bound} with {quote_excerpt(text)}, which is not a number")
    return _ORDERINGS[symbol](number, bound_number)


def _is_match(symbol: str, operands: Collection[str], value: FieldValue) -> bool:
    """Test one stored value. A list matches if one of its items does, and a missing value equals the empty string."""
    if symbol == "!=":
        return not _is_match("=", operands, value)
    if isinstance(value, list):
        return any(_is_match(symbol, operands, item) for item in value)
    if value in (None, "") or isinstance(value, dict):
        return symbol == "=" and not value and "" in operands
    if symbol in _ORDERINGS:
        return all(_compare_order(symbol, value, bound) for bound in operands)
    if symbol == "^=":
        return str(value).startswith(tuple(operands))
    if isinstance(value, bool):
        return str(value).lower() in map(str.lower, operands)
    if isinstance(value, str):
        return value in operands
    return Decimal(str(value)) in map(_parse_number, operands)


def _match_ids(documents: Documents, symbol: str, operands: Collection[str]) -> np.ndarray:
    if symbol in _ORDERINGS:
        return np.fromiter(map(partial(_is_match, symbol, operands), documents.ids), bool)
    mask = np.zeros(len(documents), bool)
    if symbol == "^=":
        for prefix in operands:
            mask[documents.find_prefix_range(prefix)] = True
        return mask
    indices = documents.find_all(list(map(escape_id, operands)))
    mask[indices[indices >= 0]] = True
    return mask if symbol == "=" else ~mask


def _add_number_spellings(operands: Collection[str], texts: Collection[str]) -> set[str]:
    """Let 9.5 match the text 9.50, unless a text is spelled as 9.5: versions 3.1 and 3.10 differ, as 7 and 007 do."""
    numbers = set(map(_parse_number, set(operands).difference(texts))) - {None}
    equal_texts = (text for text in texts if _parse_number(text) in numbers and not _LEADING_ZERO.match(text))
    return {*operands, *equal_texts} if numbers else set(operands)


def _match_field(documents: Documents, field: str, symbol: str, operands: Collection[str]) -> np.ndarray:
    if field != ID_FIELD and field not in documents.field_names:
        known = ", ".join(dict.fromkeys([ID_FIELD, *documents.field_names]))
        raise InputError(
            f"`where` names the field {quote_excerpt(field)}, but the index has only {known}; "
            "index the documents again with `store` for that column"
        )
    if symbol not in _OPERATORS:
        return np.zeros(len(documents), bool)
    if field == ID_FIELD:
        return _match_ids(documents, symbol, operands)
    column = list(documents.get_column(field))
    values = {encoded: json.loads(encoded or "null") for encoded in dict.fromkeys(column)}
    if symbol in ("=", "!="):
        operands = _add_number_spellings(operands, [value for value in values.values() if isinstance(value, str)])
    is_match = {encoded: _is_match(symbol, operands, value) for encoded, value in values.items()}
    return np.fromiter(map(is_match.__getitem__, column), bool, len(column))


def match_documents(documents: Documents, conditions: Iterable[Condition]) -> np.ndarray:
    """Return the mask of the documents that meet all conditions. Equalities on one field are alternatives."""
    operands_by_test = defaultdict(set)
    for condition in conditions:
        operands_by_test[condition.field, condition.operator].add(condition.value)
    mask = np.ones(len(documents), bool)
    for (field, symbol), operands in operands_by_test.items():
        mask &= _match_field(documents, field, symbol, operands)
    return mask


def warn_no_documents(conditions: Iterable[Condition]) -> None:
    described = " and ".join(quote_excerpt("".join(condition)) for condition in conditions)
    warn_input(f"no document meets the `where` conditions {described}")
