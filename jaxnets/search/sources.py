"""Where an index's documents came from and which were removed: what `sync` needs to follow files."""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxnets.data.formats.trec import escape_id
from jaxnets.search.arrays import StringArray

NO_FILE = 0
"""The file key of a document that was piped or passed in memory."""
UNKNOWN_SIGNATURE = 0
"""The signature of a file that the next `sync` must read."""
_TIMESTAMP_RESOLUTION_NS = 2 * 10**9  # of the coarsest file systems


def compute_digest(kind: str, text: str) -> int:
    """Return a 64-bit hash of `text`, which is distinct for each `kind` of text."""
    data = text.encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8, person=kind.encode()).digest())


def compute_file_key(path: str | None) -> int:
    return NO_FILE if path is None else compute_digest("path", path)


def compute_id_digest(id: str) -> int:
    return compute_digest("id", escape_id(id))


def compute_text_digest(text: str) -> int:
    return compute_digest("text", text)


def get_read_time() -> int:
    """Return the time after which a change to a file that is read now may not show in its signature."""
    return time.time_ns() - _TIMESTAMP_RESOLUTION_NS


def compute_signature(path: str, read_time: int) -> int:
    """Hash a file's size and times. The signature of a file that changed after `read_time` is unknown."""
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib would double the time of a sync)
    except OSError:
        return UNKNOWN_SIGNATURE
    if status.st_ctime_ns >= read_time:
        return UNKNOWN_SIGNATURE
    return compute_digest("status", f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")


@dataclass(frozen=True)
class Source:
    """A file or directory that was named as an input.

    Attributes:
        path: Its absolute path.
        base_directory: The directory that the ids of its new files are relative to.
        options: The `DocumentOptions` that it is read with.
    """

    path: str
    base_directory: str
    options: Mapping[str, Any]

    @property
    def file_key(self) -> int:
        """The key that the source has if it is a file."""
        path = Path(self.path)
        return compute_file_key(str(path.parent.resolve() / path.name))


@dataclass(frozen=True, eq=False)
class FileTable:
    """The files that hold the documents.

    Attributes:
        keys: The hash of each file's path, by which documents refer to it.
        paths: Its absolute path.
        ids: The id that it got when it was first indexed. It is empty if the file holds its documents' ids.
        signatures: Its signature when it was last read.
    """

    keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    paths: StringArray = field(default_factory=StringArray.from_strings)
    ids: StringArray = field(default_factory=StringArray.from_strings)
    signatures: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))

    def select(self, mask: np.ndarray) -> FileTable:
        """Return the files where `mask` is true."""
        rows = np.flatnonzero(mask)
        return FileTable(self.keys[rows], self.paths.take(rows), self.ids.take(rows), self.signatures[rows])

    def update(self, signatures: Mapping[str, int], ids_by_path: Mapping[str, str]) -> FileTable:
        """Add or replace the entry of each path in `signatures`."""
        keys = np.array(list(map(compute_file_key, signatures)), np.uint64)
        kept = self.select(~np.isin(self.keys, keys))
        return FileTable(
            keys=np.append(kept.keys, keys),
            paths=kept.paths.append(StringArray.from_strings(signatures)),
            ids=kept.ids.append(StringArray.from_strings(ids_by_path.get(path, "") for path in signatures)),
            signatures=np.append(kept.signatures, np.array(list(signatures.values()), np.uint64)),
        )

    def get_signatures(self) -> dict[str, int]:
        return dict(zip(self.paths, np.asarray(self.signatures).tolist(), strict=True))

    def get_ids_by_path(self) -> dict[str, str]:
        return {path: id for path, id in zip(self.paths, self.ids, strict=True) if id}


@dataclass(frozen=True, eq=False)
class Provenance:
    """The sources, files and removals of an index.

    Attributes:
        encoded_sources: Each `Source` as JSON, oldest first. A shell pattern may name very many.
        files: The files that hold at least one document.
        removed_digests: Hashes of the ids, paths and texts of removed documents, which reveal none of their words.
    """

    encoded_sources: StringArray = field(default_factory=StringArray.from_strings)
    files: FileTable = field(default_factory=FileTable)
    removed_digests: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))

    def list_sources(self) -> list[Source]:
        return [Source(**json.loads(encoded)) for encoded in self.encoded_sources]

    def replace_sources(self, sources: Iterable[Source]) -> Provenance:
        encoded_sources = StringArray.from_strings(json.dumps(asdict(source)) for source in sources)
        return replace(self, encoded_sources=encoded_sources)

    def add_sources(self, paths: Iterable[Path], options: Mapping[str, object]) -> Provenance:
        """Record `paths`. One that is recorded already gets the new `options`, and keeps its base directory."""
        sources = {source.path: source for source in self.list_sources()}
        working_directory = str(Path.cwd())
        for path in map(str, paths):
            previous = sources.pop(path, None)
            sources[path] = Source(path, previous.base_directory if previous else working_directory, options)
        return self.replace_sources(sources.values())

    def add_removals(self, digests: Iterable[int]) -> Provenance:
        return replace(self, removed_digests=np.union1d(self.removed_digests, np.fromiter(digests, np.uint64)))

    def cancel_removals(self, digests: Iterable[int]) -> Provenance:
        if not len(self.removed_digests):
            return self
        return replace(self, removed_digests=np.setdiff1d(self.removed_digests, np.fromiter(digests, np.uint64)))

    def drop_unused_files(self, file_keys: np.ndarray) -> Provenance:
        """Forget the files that none of the documents' `file_keys` refers to."""
        return replace(self, files=self.files.select(np.isin(self.files.keys, file_keys)))
