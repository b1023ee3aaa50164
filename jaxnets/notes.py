"""One-line notes on standard error, for progress and for the command line."""

import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

from jaxnets.errors import escape_control_characters

_formatters: list[Callable[[str], str]] = []


@contextmanager
def set_note_formatter(formatter: Callable[[str], str]) -> Generator[None]:
    """Pass each note of the block through `formatter`. The command line shows parameters as options this way."""
    _formatters.append(formatter)
    try:
        yield
    finally:
        _formatters.pop()


def write_stderr(text: str) -> None:
    """Write to standard error. If that is closed or full, the text is dropped and the run goes on."""
    if sys.stderr is None:
        return
    with suppress(OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


def print_note(message: str) -> None:
    """Write one line to standard error, with control characters escaped."""
    for formatter in _formatters:
        message = formatter(message)
    write_stderr(escape_control_characters(message) + "\n")
