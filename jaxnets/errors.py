"""The exception and the warning for bad input, and the value checks that every task shares.

A message names a parameter in backticks, as `min_count` or `model='mlp'`. The command line shows those as the options
--min-count and --model mlp.
"""

import math
import unicodedata
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from pathlib import Path

MAX_INTEGER = 2**63 - 1
_ZERO_WIDTH_JOINERS = "\u200c\u200d"  # not printable, but part of Persian words and of emoji


class InputError(ValueError):
    """An input or an option is invalid. The message names the location and the cause."""


class InputWarning(UserWarning):
    """Part of the input was skipped or interpreted, for the reason in the message."""


def warn_input(message: str) -> None:
    """Issue an `InputWarning`, attributed to the first caller outside this package."""
    warnings.warn(message, InputWarning, skip_file_prefixes=(str(Path(__file__).parent),))


def _escape_character(character: str) -> str:
    is_space = unicodedata.category(character) == "Zs"  # a no-break space is harmless, and may be part of an id
    if character.isprintable() or is_space or character in _ZERO_WIDTH_JOINERS:
        return character
    return character.encode("unicode_escape").decode()


def escape_control_characters(text: str) -> str:
    r"""Replace the characters that a terminal would interpret with their escape sequences.

    >>> print(escape_control_characters("red\x1b[31m"))
    red\x1b[31m
    """
    if text.isprintable():
        return text
    return "".join(map(_escape_character, text))


def quote_excerpt(text: str, max_length: int = 60) -> str:
    """Quote the first `max_length` characters of a user's text, for a message."""
    if len(text) > max_length:
        text = text[:max_length] + "…"
    return repr(text)


def check_integer(name: str, value: object, minimum: int = 1, maximum: int = MAX_INTEGER) -> None:
    """Raise `InputError` unless the parameter `name` is an integer in `[minimum, maximum]`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"`{name}` must be an integer of at least {minimum}, not {value!r}")
    if int(value) > maximum:
        raise InputError(f"`{name}` can be at most {maximum:,}, not {value}")


def check_number(name: str, value: object, *, allow_zero: bool = False, maximum: float = math.inf) -> None:
    """Raise `InputError` unless the parameter `name` is finite and in `(0, maximum]`, or 0 with `allow_zero`."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    number = float(value) if is_number else math.nan
    is_above_minimum = number >= 0 if allow_zero else number > 0
    if not (math.isfinite(number) and is_above_minimum):
        bound = "of at least 0" if allow_zero else "above 0"
        raise InputError(f"`{name}` must be a number {bound}, not {value!r}")
    if number > maximum:
        raise InputError(f"`{name}` can be at most {maximum:g}, not {value}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise `InputError` unless the parameter `name` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(choices)}, not {value!r}")
