"""Which files of a directory are documents, and the ids that they get."""

import glob
import os
import re
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePath, PurePosixPath

from jaxnets.outputs import StrPath

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class SourceFile:
    """A file that documents are read from.

    Attributes:
        path: The absolute path, with the links among its directories resolved, or `STANDARD_INPUT`. It identifies the
            file whatever the working directory.
        name: The path as the user spelled it.
        is_explicit: Whether the user named the file itself, as opposed to a directory that holds it.
    """

    path: str
    name: str
    is_explicit: bool = True

    @classmethod
    def from_path(
        cls, path: StrPath, *, is_explicit: bool = True, resolve_directory: Callable[[str], str] = os.path.realpath
    ) -> SourceFile:
        """Describe a file, or standard input. For many files, pass a cached `resolve_directory`."""
        name = os.fspath(path)
        if name == STANDARD_INPUT:
            return cls(name, name)
        # A link to a file is a document of its own, so the last component is not resolved.
        directory, file_name = os.path.split(name)
        return cls(os.path.join(resolve_directory(directory), file_name), name, is_explicit)  # noqa: PTH118 (speed)


class FileIds:
    """Gives each file an id that no other file has, and that it keeps from then on.

    Attributes:
        ids_by_path: The id of each `SourceFile.path` so far. Store it, and pass it back for later additions.
    """

    def __init__(
        self,
        ids_by_path: dict[str, str] | None = None,
        existing_ids: Container[str] = (),
        base_directory: StrPath | None = None,
    ) -> None:
        """Continue from earlier assignments.

        Args:
            ids_by_path: The ids assigned earlier. The dictionary is copied.
            existing_ids: The ids of the documents that the new ones will join. Piped input avoids them.
            base_directory: The directory that new ids are relative to. The default is the working directory.
        """
        self.ids_by_path = dict(ids_by_path or {})
        self._assigned_ids = set(self.ids_by_path.values())
        self._existing_ids = existing_ids
        self._base_directory = base_directory

    def assign_id(self, file: SourceFile) -> str:
        """Return a file's id: its path, relative to the base directory if it lies under it.

        If another file has that id, leading directories are added until the id is unique. Each read of standard input
        gets a new id: `standard input`, `standard input (2)`, and so on.
        """
        if file.path in self.ids_by_path:
            return self.ids_by_path[file.path]
        if file.path == STANDARD_INPUT:
            candidates = (id for id in _generate_numbered_ids("standard input") if id not in self._existing_ids)
        else:
            candidates = self._generate_candidate_ids(file)
        id = next(id for id in candidates if id not in self._assigned_ids)
        # Piped input has no path to come back by, but its id must stay reserved.
        key = STANDARD_INPUT + id if file.path == STANDARD_INPUT else file.path
        self.ids_by_path[key] = id
        self._assigned_ids.add(id)
        return id

    def _generate_candidate_ids(self, file: SourceFile) -> Iterator[str]:
        base_directory = Path(self._base_directory or Path.cwd())
        spelled_path = Path(os.path.abspath(file.name))  # noqa: PTH100 (a linked directory keeps its name)
        paths_under_base = [path for path in (spelled_path, Path(file.path)) if path.is_relative_to(base_directory)]
        path = paths_under_base[0] if paths_under_base else spelled_path
        if paths_under_base:
            for directory in [base_directory, *base_directory.parents][:-1] or [base_directory]:
                yield _format_path(path.relative_to(directory))
        yield from _generate_numbered_ids(_format_path(path))


def _format_path(path: PurePath) -> str:
    """Return a path with forward slashes, and with replacement characters for bytes that are not UTF-8."""
    return path.as_posix().encode(errors="replace").decode()


def _generate_numbered_ids(stem: str) -> Iterator[str]:
    yield stem
    for index in count(2):
        yield f"{stem} ({index})"


def _compile_globs(globs: Sequence[str]) -> re.Pattern[str]:
    """Compile globs into one pattern that matches the end of a path, from the start of a component."""
    expressions = [
        glob.translate(f"**/{PurePosixPath(pattern.strip('/'))}", recursive=True, include_hidden=True, seps="/")
        for pattern in globs
    ]
    never_matches = "(?!)"
    return re.compile("|".join(expressions) or never_matches)


class GlobFilter:
    """Selects files by `include` and `exclude` globs.

    A glob matches a file if it matches the end of its path (`*.md`, `api/*.md`) or of the path of a directory that
    holds it (`build`, `docs/old`). `**` stands for any number of directories. Paths start with the name of the
    directory that was given as the source, so the result does not depend on the working directory.
    """

    def __init__(self, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        self._has_includes = bool(include)
        self._has_excludes = bool(exclude)
        self._include_pattern = _compile_globs(include)
        self._exclude_pattern = _compile_globs(exclude)
        # `docs/*` selects a directory; it does not ask for the keys and binaries in it. A lone `*` does.
        file_globs = [pattern for pattern in include if PurePosixPath(pattern).name.strip("*") or "/" not in pattern]
        self._request_pattern = _compile_globs(file_globs)

    def is_excluded(self, path: PurePath) -> bool:
        """Return whether an `exclude` glob matches `path`."""
        return self._has_excludes and _matches_file_or_parent(self._exclude_pattern, path)

    def is_selected(self, path: PurePath) -> bool:
        """Return whether `path` passes both `include` and `exclude`."""
        is_included = not self._has_includes or _matches_file_or_parent(self._include_pattern, path)
        return is_included and not self.is_excluded(path)

    def is_requested(self, path: PurePath) -> bool:
        """Return whether an `include` glob names the file itself, so that it is read whatever its suffix."""
        return self._has_includes and self._request_pattern.match(path.as_posix()) is not None


def _matches_file_or_parent(pattern: re.Pattern[str], path: PurePath) -> bool:
    # The last two parents are the source directory and ".".
    return any(pattern.match(candidate.as_posix()) for candidate in [path, *path.parents[:-2]])
