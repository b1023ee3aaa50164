"""Single cells as text."""

from collections.abc import Iterable

from jaxnets.errors import InputError, quote_excerpt


def format_cell(value: object, location: str | None = None) -> str:
    """Return a scalar as a string. A missing value (`None`, NaN, pandas' NA) is empty, and 7.0 is `"7"`.

    Raises:
        InputError: If `value` is a collection or bytes. The message starts with `location`.
    """
    if isinstance(value, str):
        # A JSON escape or a command's argument can hold a lone surrogate, which can't be printed or stored.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, Iterable):
        prefix = f"{location}: " if location else ""
        raise InputError(f"{prefix}expected a string or a number, not {quote_excerpt(str(value))}")
    if value is None or type(value).__name__ == "NAType" or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)
