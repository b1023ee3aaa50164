"""`sync`: bring an index up to date with the files of its recorded sources."""

import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxnets.data.collection import CollectionReader, Document
from jaxnets.data.file_selection import FileIds, SourceFile
from jaxnets.data.formats.trec import escape_id
from jaxnets.errors import InputError, quote_excerpt, warn_input
from jaxnets.outputs import StrPath, compute_output_mode
from jaxnets.search.arrays import MISSING
from jaxnets.search.model import Index
from jaxnets.search.options import AddOptions
from jaxnets.search.reading import compute_signatures, get_reading_options, list_source_paths
from jaxnets.search.sources import (
    NO_FILE,
    UNKNOWN_SIGNATURE,
    Provenance,
    Source,
    compute_file_key,
    compute_signature,
    get_read_time,
)
from jaxnets.search.updates import apply_changes, compare_documents, list_record_digests

_SHARED_BITS = stat.S_IRGRP | stat.S_IROTH


class _FileGroup(NamedTuple):
    """Files that are read with the options and the base directory of `source`."""

    source: Source
    files: list[SourceFile]


class _FileChanges(NamedTuple):
    """The documents of the new and changed files, and the keys of the files that have changed or been deleted."""

    records: list[Document]
    superseded_keys: np.ndarray
    provenance: Provenance


def _list_present_sources(index: Index, *, allow_missing: bool) -> list[Source]:
    """Return the recorded sources that exist. One that was a single document may have been deleted."""
    documents = index.documents
    whole_file_keys = np.asarray(documents.file_keys)[np.asarray(documents.is_whole_file)]
    present_sources = []
    for source in index.provenance.list_sources():
        if Path(source.path).exists():
            present_sources.append(source)
            continue
        is_deleted_document = Path(source.path).parent.is_dir() and np.uint64(source.file_key) in whole_file_keys
        if not (allow_missing or is_deleted_document):
            raise InputError(
                f"the source {source.path} is missing, so the index is unchanged; "
                "restore it, or name the sources that replace it"
            )
    return present_sources


def _select_sources(index: Index, paths: Sequence[StrPath], options: AddOptions) -> Provenance:
    """Return the provenance with the sources to read. A missing one is an error, unless `paths` replace it."""
    for path in paths:
        if not list_source_paths([path]):
            raise InputError(f"{path}: no such file or directory")
    if not paths and not len(index.provenance.encoded_sources):
        raise InputError("the index records no sources; name the files and directories that it should follow")
    reading_options = get_reading_options(options)
    has_options = reading_options != get_reading_options(AddOptions())
    if has_options and not paths:
        raise InputError("options for reading apply only to the sources that are named; recorded ones keep theirs")
    sources = _list_present_sources(index, allow_missing=bool(paths))
    provenance = index.provenance.replace_sources(sources)
    if has_options:
        return provenance.add_sources(list_source_paths(paths), reading_options)
    # A source that replaces a missing one has probably been moved, so it keeps that one's globs and columns.
    present_paths = {source.path for source in sources}
    missing_sources = [source for source in index.provenance.list_sources() if source.path not in present_paths]
    options_by_name = {Path(source.path).name: source.options for source in missing_sources}
    if len(missing_sources) == len(paths) == 1:
        reading_options = missing_sources[0].options
    new_paths = (path for path in list_source_paths(paths) if str(path) not in present_paths)
    for path_options, group in groupby(new_paths, lambda path: options_by_name.get(path.name, reading_options)):
        provenance = provenance.add_sources(group, path_options)
    return provenance


def _list_source_files(sources: Iterable[Source], outputs: Sequence[StrPath]) -> list[_FileGroup]:
    """List each file once, under the latest source that holds it."""
    groups = []
    seen_paths = set()
    for _, grouped in groupby(reversed(list(sources)), lambda source: (source.base_directory, source.options)):
        members = list(grouped)
        reader = CollectionReader(**members[0].options, outputs=outputs)
        files = reader.list_files([Path(source.path) for source in members])
        groups.append(_FileGroup(members[0], [file for file in files if file.path not in seen_paths]))
        seen_paths.update(file.path for file in files)
    return groups[::-1]


def _is_unreachable(path: str) -> bool:
    """Return whether a file that was not listed may still exist, in a directory that can't be read."""
    directory = next(parent for parent in Path(path).parents if parent.exists())
    return not os.access(directory, os.R_OK | os.X_OK)


def _read_changed_files(
    index: Index, provenance: Provenance, named_paths: Sequence[Path], outputs: Sequence[StrPath]
) -> _FileChanges:
    """Read the files whose signatures have changed, and all files under `named_paths`, whose options may have."""
    read_time = get_read_time()
    groups = _list_source_files(provenance.list_sources(), outputs)
    listed_paths = {file.path for group in groups for file in group.files}
    old_signatures = provenance.files.get_signatures()
    deleted_paths = {path for path in old_signatures.keys() - listed_paths if not _is_unreachable(path)}
    ids_by_path = {path: id for path, id in provenance.files.get_ids_by_path().items() if path not in deleted_paths}

    def is_changed(file: SourceFile) -> bool:
        signature = old_signatures.get(file.path, UNKNOWN_SIGNATURE)
        if signature == UNKNOWN_SIGNATURE or any(Path(file.name).is_relative_to(path) for path in named_paths):
            return True
        return signature != compute_signature(file.path, read_time)

    records_by_id = {}
    signatures = {}
    superseded_paths = set(deleted_paths)
    for source, files in groups:
        changed_files = list(filter(is_changed, files))
        if not changed_files:
            continue
        file_ids = FileIds(ids_by_path, index, source.base_directory)
        reader = CollectionReader(**source.options, outputs=outputs, file_ids=file_ids)
        records_by_id |= {escape_id(record.id): record for record in reader.read_files(changed_files)}
        ids_by_path = file_ids.ids_by_path
        signatures |= compute_signatures(changed_files, read_time, reader.skipped_paths)
        superseded_paths |= {file.path for file in changed_files} - reader.skipped_paths
    superseded_keys = np.array(list(map(compute_file_key, superseded_paths)), np.uint64)
    provenance = replace(provenance, files=provenance.files.update(signatures, ids_by_path))
    return _FileChanges(list(records_by_id.values()), superseded_keys, provenance)


def _plan_changes(index: Index, changes: _FileChanges) -> tuple[list[Document], np.ndarray]:
    """Return the documents to insert, and the indices of the stored ones to remove."""
    file_keys = np.asarray(index.documents.file_keys)
    is_superseded = np.isin(file_keys, changes.superseded_keys)
    had_no_sources = not len(index.provenance.encoded_sources)
    removed_digests = set(np.asarray(changes.provenance.removed_digests).tolist())
    ids_by_path = changes.provenance.files.get_ids_by_path()
    positions, is_unchanged = compare_documents(index.documents, changes.records)

    is_removed = is_superseded.copy()
    is_removed[positions[is_unchanged]] = False
    inserted_records = []
    conflicting_ids = []
    for row in np.flatnonzero(~is_unchanged).tolist():
        record = changes.records[row]
        position = positions[row]
        if removed_digests and not removed_digests.isdisjoint(list_record_digests(record, ids_by_path)):
            continue
        if position == MISSING:
            inserted_records.append(record)
        elif had_no_sources or is_superseded[position] or file_keys[position] == compute_file_key(record.source):
            inserted_records.append(record)
            is_removed[position] = True
        else:
            conflicting_ids.append(record.id)

    if conflicting_ids:
        example = quote_excerpt(conflicting_ids[0])
        warn_input(f"kept {len(conflicting_ids):,} documents, such as {example}, whose ids another source has too")
    orphan_count = np.count_nonzero(~is_removed & (file_keys == NO_FILE))
    if had_no_sources and orphan_count:
        warn_input(f"{orphan_count:,} documents come from none of the sources; they stay until they are removed")
    return inserted_records, np.flatnonzero(is_removed)


def _compute_records_mode(records: Iterable[Document], sources: Iterable[Source]) -> int:
    """Return the widest permissions that the files of `records` and their directories allow, without a full walk."""
    roots = {Path(source.path).resolve() for source in sources}
    paths = {Path(record.source) for record in records if record.source}
    directories = {directory for parent in {path.parent for path in paths} for directory in (parent, *parent.parents)}
    private_directories = (
        directory
        for directory in directories
        if directory.stat().st_mode & _SHARED_BITS != _SHARED_BITS
        and not roots.isdisjoint((directory, *directory.parents))
    )
    return compute_output_mode([*paths, *private_directories])


def _has_same_records(first: Provenance, second: Provenance) -> bool:
    has_same_sources = list(first.encoded_sources) == list(second.encoded_sources)
    return has_same_sources and first.files.get_signatures() == second.files.get_signatures()


def sync_sources(index: Index, sources: StrPath | Sequence[StrPath], options: AddOptions) -> Index:
    """Implement `Index.sync`."""
    paths = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    outputs = [] if options.output is None else [options.output]
    changes = _read_changed_files(index, _select_sources(index, paths, options), list_source_paths(paths), outputs)
    records, removed_indices = _plan_changes(index, changes)
    provenance = changes.provenance
    has_same_documents = not records and not len(removed_indices)
    if has_same_documents and _has_same_records(
        index.provenance, provenance.drop_unused_files(index.documents.file_keys)
    ):
        return index
    file_mode = index.file_mode & _compute_records_mode(records, provenance.list_sources())
    updated = replace(index, provenance=provenance, file_mode=file_mode)
    return apply_changes(updated, records, removed_indices, options, options.embeddings)
