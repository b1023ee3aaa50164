"""The state of the process that a command runs in: standard streams, the umask and JAX's compilation cache."""

import os
import re
import sys
from collections.abc import Generator, Iterable
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxnets.outputs import DEFAULT_MODE, StrPath, compute_output_mode

_MAX_CACHE_BYTES = 200_000_000
_MIN_CACHED_COMPILE_SECONDS = 0.05
_CACHE_READ_ERROR = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


def open_missing_streams() -> None:
    """Point each closed standard stream at the null device, or a file opened later would take its descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115 (it stays open until the process ends)


@contextmanager
def restrict_umask(input_paths: Iterable[StrPath]) -> Generator[None]:
    """Make every file that the block creates no more readable than `input_paths`."""
    denied_bits = DEFAULT_MODE & ~compute_output_mode(input_paths)
    previous_umask = os.umask(0o077)
    os.umask(previous_umask | denied_bits)
    try:
        yield
    finally:
        os.umask(previous_umask)


def _get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxnets")


def enable_compilation_cache() -> None:
    """Turn on JAX's persistent cache through the environment, which needs no import and lets users override it."""
    with suppress(OSError, RuntimeError):  # without a cache directory, commands compile again
        directory = _get_cache_directory()
        directory.mkdir(0o700, parents=True, exist_ok=True)
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ and os.access(directory, os.W_OK):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(directory)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MAX_CACHE_BYTES))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", str(_MIN_CACHED_COMPILE_SECONDS))


def evict_corrupt_cache_entries(warning: str) -> bool:
    """If `warning` reports an unreadable entry of the commands' own cache, delete it and return true.

    JAX never overwrites an entry. It names only the function, so all of that function's entries go.
    """
    match = _CACHE_READ_ERROR.match(warning)
    if match is None or os.environ.get("JAX_COMPILATION_CACHE_DIR") != str(_get_cache_directory()):
        return False
    for path in _get_cache_directory().glob(f"{match[1]}-*"):
        path.unlink(missing_ok=True)
    return True
