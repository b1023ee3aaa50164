"""Progress messages and bars on standard error."""

import shutil
import sys
import time
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass

lazy from tqdm import tqdm

from jaxnets.notes import print_note, write_stderr

_TERMINAL_INTERVAL_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 10.0


@dataclass
class _Bar:
    """The state of one progress bar."""

    label: str = ""
    unit: str = ""
    total: float | None = None
    initial: float = 0
    completed: float = 0
    status: str = ""
    start_time: float = 0
    draw_time: float = 0


def _is_interactive() -> bool:
    try:
        return sys.stderr.isatty() or "ipykernel" in sys.modules
    except AttributeError, ValueError:  # standard error is None or closed
        return False


class Progress:
    """A live bar on a terminal, a periodic line in a log, and nothing unless `enabled`.

    A closed or full standard error is ignored, so that it can't abort a run.
    """

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._is_live = enabled and _is_interactive()
        self._interval = _TERMINAL_INTERVAL_SECONDS if self._is_live else _LOG_INTERVAL_SECONDS
        self._bar = _Bar()

    def log_info(self, message: str) -> None:
        """Write one line."""
        if self._enabled:
            print_note(message)

    @contextmanager
    def track(self, label: str, unit: str, total: float | None = None, completed: float = 0) -> Generator[None]:
        """Show a bar during the block, which `advance` and `set_status` update.

        Args:
            label: The name of the activity.
            unit: What is counted, in the plural.
            total: The amount of work, if it is known.
            completed: The amount that was done before the block.
        """
        now = time.monotonic()
        self._bar = _Bar(label, unit, total, initial=completed, completed=completed, start_time=now, draw_time=now)
        try:
            yield
            if total and self._enabled:
                self._draw_bar()
        finally:
            if self._is_live and self._bar.draw_time > now:
                write_stderr("\n")

    def advance(self, amount: float) -> None:
        """Add `amount` to the completed work."""
        self._bar.completed += amount
        if self._enabled and time.monotonic() > self._bar.draw_time + self._interval:
            self._draw_bar()

    def set_status(self, text: str) -> None:
        """Show `text` at the end of the bar."""
        self._bar.status = text

    def _draw_bar(self) -> None:
        bar = self._bar
        bar.draw_time = time.monotonic()
        width = shutil.get_terminal_size().columns - 1 if self._is_live else None
        if not bar.total:
            meter_format = "{n_fmt}{unit}, {rate_noinv_fmt}"
        elif self._is_live:
            meter_format = "{percentage:3.0f}% {bar} {rate_noinv_fmt}, {remaining} left{postfix}"
        else:
            meter_format = "{percentage:3.0f}% {rate_noinv_fmt}, {remaining} left{postfix}"
        line = tqdm.format_meter(
            min(bar.completed, bar.total) if bar.total else bar.completed,
            bar.total,
            bar.draw_time - bar.start_time,
            ncols=width,
            unit=f" {bar.unit}",
            unit_scale=True,
            bar_format=f"{bar.label} {meter_format}",
            postfix=bar.status,
            initial=bar.initial,
        )
        write_stderr(f"\r{line:{width}}" if self._is_live else f"{line}\n")
