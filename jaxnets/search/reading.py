"""Reading of documents for an index, with a record of the files that they came from."""

import os
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from jaxnets.data.collection import CollectionReader, Document
from jaxnets.data.file_selection import STANDARD_INPUT, FileIds, SourceFile
from jaxnets.data.sources import as_paths
from jaxnets.errors import InputError
from jaxnets.outputs import StrPath
from jaxnets.search.options import DocumentOptions
from jaxnets.search.sources import UNKNOWN_SIGNATURE, Provenance, compute_signature, get_read_time


class ReadResult(NamedTuple):
    """Documents, and a provenance that includes their sources and files."""

    documents: list[Document]
    provenance: Provenance


def get_reading_options(options: DocumentOptions) -> dict[str, Any]:
    """Return the options that a `Source` records and that `CollectionReader` takes."""
    return {field.name: getattr(options, field.name) for field in fields(DocumentOptions)}


def _is_pipe(path: StrPath) -> bool:
    """Return whether an input can be read only once, such as standard input or a process substitution."""
    is_descriptor = os.fspath(path).startswith(("/dev/fd/", "/dev/stdin", "/proc/self/fd/"))
    return path == STANDARD_INPUT or is_descriptor or not (Path(path).is_file() or Path(path).is_dir())


def list_source_paths(paths: Iterable[StrPath]) -> list[Path]:
    """Return the absolute paths of the inputs that can be read again. Links are kept, since they may be redirected."""
    return [Path(os.path.abspath(path)) for path in paths if not _is_pipe(path)]  # noqa: PTH100


def compute_signatures(files: Iterable[SourceFile], read_time: int, skipped_paths: Container[str]) -> dict[str, int]:
    """Return the signature of each file that has been read."""
    return {
        file.path: UNKNOWN_SIGNATURE if file.path in skipped_paths else compute_signature(file.path, read_time)
        for file in files
        if file.path != STANDARD_INPUT
    }


def _find_next_numeric_id(ids: Iterable[str]) -> int:
    max_digit_count = 100  # `int` refuses very long strings
    return 1 + max((int(id) for id in ids if id.isdecimal() and len(id) < max_digit_count), default=0)


def read_input(
    data: object,
    reading_options: Mapping[str, Any],
    provenance: Provenance,
    *,
    existing_ids: Collection[str] = (),
    outputs: Collection[StrPath] = (),
) -> ReadResult:
    """Read the documents of `index` or `add`.

    Args:
        data: Paths, or documents in memory.
        reading_options: From `get_reading_options`.
        provenance: That of the index which the documents will join.
        existing_ids: The ids in that index, which the ids of piped and unnamed texts avoid.
        outputs: Files that are left out of a directory.
    """
    paths = as_paths(data)
    if not paths:
        reader = CollectionReader(**reading_options, first_id=_find_next_numeric_id(existing_ids))
        return ReadResult(reader.read(data), provenance)
    file_ids = FileIds(provenance.files.get_ids_by_path(), existing_ids)
    reader = CollectionReader(**reading_options, outputs=outputs, file_ids=file_ids)
    read_time = get_read_time()
    files = [
        replace(file, path=STANDARD_INPUT) if file.is_explicit and _is_pipe(file.name) else file
        for file in reader.list_files(paths)
    ]
    documents = reader.read_files(files)
    if not documents:
        raise InputError(f"found no documents in {', '.join(map(str, paths))}")
    signatures = compute_signatures(files, read_time, reader.skipped_paths)
    provenance = replace(provenance, files=provenance.files.update(signatures, file_ids.ids_by_path))
    return ReadResult(documents, provenance.add_sources(list_source_paths(paths), reading_options))
