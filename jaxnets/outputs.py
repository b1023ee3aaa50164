"""Atomic file output: a reader, a second writer or a full disk never meets a partial file."""

import hashlib
import os
import shutil
import stat
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from filelock import FileLock

from jaxnets.errors import InputError

type StrPath = str | os.PathLike[str]

DEFAULT_MODE = 0o666
"""The permissions of a new file, before the umask."""
_GROUP_BITS = 0o060
_OTHER_BITS = 0o006


def _iter_modes(path: Path) -> Iterator[int]:
    """Yield the mode of `path`, and of everything under it that is not hidden."""
    paths = [path]
    for directory, directory_names, file_names in path.walk():
        directory_names[:] = [name for name in directory_names if not name.startswith(".")]
        paths += [directory / name for name in [*directory_names, *file_names] if not name.startswith(".")]
    for entry in paths:
        with suppress(OSError, ValueError):  # the reader reports an input that is missing
            mode = entry.stat().st_mode
            if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
                yield mode


def compute_output_mode(input_paths: Iterable[StrPath]) -> int:
    """Return the widest permissions that give nobody access who is denied one of the inputs.

    Args:
        input_paths: Files and directories. Those that do not exist are ignored.
    """
    output_mode = DEFAULT_MODE
    for path in input_paths:
        for mode in _iter_modes(Path(path)) if os.fspath(path) else ():
            if not mode & stat.S_IRGRP:
                output_mode &= ~_GROUP_BITS
            if not mode & stat.S_IROTH:
                output_mode &= ~_OTHER_BITS
    return output_mode


@contextmanager
def _translate_write_errors(path: StrPath) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror or error}") from error


def _resolve_target(path: StrPath) -> Path:
    """Follow the links in `path`, and check that a regular file can be written there."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"can't write {path}: there is no directory {target.parent}")
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return target
    if not stat.S_ISREG(mode):
        raise InputError(f"can't write {path}: it is {'a directory' if stat.S_ISDIR(mode) else 'not a regular file'}")
    if not os.access(target, os.W_OK):
        raise InputError(f"can't write {path}: it is read-only")
    return target


def _get_sibling_path(target: Path, suffix: str) -> Path:
    """Return a hidden path that belongs to `target`. It is named by a hash, so its length is bounded."""
    name_hash = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]
    return target.with_name(f".jaxnets-{name_hash}{suffix}")


@contextmanager
def lock_output(path: StrPath) -> Generator[None]:
    """Wait until no other process or thread writes `path`, and exclude them until the block ends.

    Every write takes this lock, and it is reentrant. Hold it from reading a file until saving its successor, so that
    no concurrent change is lost.
    """
    with _translate_write_errors(path):
        lock_path = _get_sibling_path(_resolve_target(path), ".lock")
        lock = FileLock(lock_path, is_singleton=True)
        lock.acquire()
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # a waiter notices that the file is unlinked, and locks a new one
                lock_path.unlink()
        lock.release()


@contextmanager
def _open_staging_directory(path: StrPath) -> Generator[Path]:
    """Yield an empty private directory beside `path`. It replaces any that a killed writer left."""
    with lock_output(path), _translate_write_errors(path):
        directory = _get_sibling_path(_resolve_target(path), ".tmp")
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(0o700)
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def write_atomically(path: StrPath, mode: int = DEFAULT_MODE) -> Generator[Path]:
    """Yield a temporary path, which one rename moves to `path` if the block ends without an exception.

    Args:
        path: The file to create or replace.
        mode: The widest permissions allowed. The umask and a replaced file's permissions narrow them.
    """
    with _open_staging_directory(path) as directory:
        target = _resolve_target(path)
        if target.exists():
            mode &= target.stat().st_mode
        temp_path = directory / "output"
        temp_path.touch(mode)
        effective_mode = temp_path.stat().st_mode
        yield temp_path
        temp_path.chmod(effective_mode)  # some writers recreate the file, with permissions of their own
        with temp_path.open("r+b") as file:
            os.fsync(file.fileno())
        temp_path.replace(target)


def check_writable(path: StrPath, input_paths: Iterable[StrPath] = ()) -> None:
    """Refuse, before any work is done, an output that can't be written or that is one of `input_paths`."""
    with _translate_write_errors(path):
        target = _resolve_target(path)
        if not os.access(target.parent, os.W_OK):
            raise InputError(f"can't write {path}: the directory {target.parent} is read-only")
        if not target.exists():
            return
        if any(Path(input_path).exists() and target.samefile(input_path) for input_path in input_paths):
            raise InputError(f"can't write {path}: it is also an input; choose another output")
