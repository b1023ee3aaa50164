"""`add` and `remove`, and the steps that every change of an index takes."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from jaxnets.errors import InputError
from jaxnets.outputs import StrPath, compute_output_mode
from jaxnets.search.arrays import MISSING
from jaxnets.search.dense import STORAGE_DTYPE
from jaxnets.search.documents import Documents, encode_field
from jaxnets.search.encoding import encode_passage_texts, get_checkpoint_path, open_passage_encoder
from jaxnets.search.indexer import AnalyzedDocuments, analyze_documents, restore_frequencies, splice_index
from jaxnets.search.model import Index
from jaxnets.search.options import AddOptions, Embeddings, UpdateOptions
from jaxnets.search.sources import (
    UNKNOWN_SIGNATURE,
    Provenance,
    compute_file_key,
    compute_id_digest,
    compute_text_digest,
)
lazy from jaxnets.data.collection import Document
lazy from jaxnets.data.sources import as_paths
lazy from jaxnets.search.reading import get_reading_options, list_source_paths, read_input
lazy from jaxnets.search.trainer import expand_embeddings, rebuild_index, warn_about_empty_documents
lazy from jaxnets.training.progress import Progress

_MIN_COVERAGE = 0.5  # an index is retrained once it has doubled


class Comparison(NamedTuple):
    """For each document that was read: the index of the stored one with its id, and whether the two are the same."""

    indices: np.ndarray
    is_unchanged: np.ndarray


def compare_documents(documents: Documents, records: Sequence[Document]) -> Comparison:
    indices = documents.find_all([record.id for record in records])
    rows = np.flatnonzero(indices != MISSING)
    matched = indices[rows]
    candidates = [records[row] for row in rows.tolist()]
    keys_by_path = {path: compute_file_key(path) for path in {record.source for record in candidates}}
    is_equal = documents.file_keys[matched] == np.array(
        [keys_by_path[record.source] for record in candidates], np.uint64
    )
    texts = (record.full_text for record in candidates)
    is_equal &= np.fromiter(map(operator.eq, documents.texts.select(matched), texts, strict=True), bool)
    for name in {*documents.field_names, *chain.from_iterable(record.fields for record in candidates)}:
        values = (encode_field(record.fields.get(name)) for record in candidates)
        is_equal &= np.fromiter(map(operator.eq, documents.get_column(name).select(matched), values, strict=True), bool)
    is_unchanged = np.zeros(len(records), bool)
    is_unchanged[rows] = is_equal
    return Comparison(indices, is_unchanged)


def _encode_added_passages(
    index: Index,
    added: AnalyzedDocuments,
    removed_indices: np.ndarray,
    options: UpdateOptions,
    embeddings: Embeddings | None,
) -> np.ndarray | None:
    """Return the pretrained encoder's vectors. A passage that a replaced or renamed document had keeps its vector."""
    table = index.encoder_vectors
    if table is None:
        if embeddings is not None:
            raise InputError("`embeddings` can't be added to an index that was built without them")
        return None
    if not added.texts:
        return np.empty((0, table.dim), STORAGE_DTYPE)
    if embeddings is not None:
        return expand_embeddings(embeddings, added, table.dim)
    old_passages = np.flatnonzero(np.isin(index.passages.document_indices, removed_indices))
    old_texts = index.passages.select_scored_texts(index.documents, old_passages, index.analyzer.version)
    known_vectors = dict(zip(old_texts, table.vectors[old_passages], strict=True))
    encoder = open_passage_encoder(index)
    return encode_passage_texts(
        encoder,
        added.texts,
        Progress(options.progress),
        known_vectors=known_vectors,
        output=options.output,
        mode=index.file_mode,
    )


def apply_changes(
    index: Index,
    records: Sequence[Document],
    removed_indices: np.ndarray,
    options: UpdateOptions,
    embeddings: Embeddings | None = None,
) -> Index:
    """Insert `records` and remove the documents `removed_indices`, retrain if that is due, and save to `output`."""
    removed_indices = np.unique(removed_indices)
    if len(removed_indices) == len(index) and not records:
        raise InputError("that would remove every document; delete the index instead")
    if records or len(removed_indices):
        index = restore_frequencies(index)
        added = analyze_documents(Documents.from_records(records), index.analyzer)
        if records:
            warn_about_empty_documents(added)
        encoder_vectors = _encode_added_passages(index, added, removed_indices, options, embeddings)
        index = splice_index(index, added, removed_indices, encoder_vectors)
        if not len(index.terms):
            raise InputError("the remaining documents would hold no words; delete the index instead")
    is_outgrown = index.scorer.coverage < _MIN_COVERAGE and index.scorer.passage_lengths.any()
    if is_outgrown and options.retrain and not index.is_finetuned:
        index = rebuild_index(index, progress=options.progress)
    index = replace(index, provenance=index.provenance.drop_unused_files(index.documents.file_keys))
    if options.output is not None:
        index.save(options.output)
        if index.encoder_vectors is not None:
            get_checkpoint_path(options.output).unlink(missing_ok=True)
    return index


def _iterate_removal_digests(id: str, text: str | None, path: str | None, file_id: str | None) -> Iterator[int]:
    """Yield the hashes by which `sync` recognizes a removed document.

    An id that comes from a file's name or a row's number changes when the file is renamed or the row moves, so the
    text identifies such a document.
    """
    has_derived_id = file_id is not None and (id == file_id or id.startswith((f"{file_id}:", f"{file_id}/")))
    if id == file_id:
        yield compute_file_key(path)
    elif not (has_derived_id and id.rpartition(":")[2].isdecimal()):
        yield compute_id_digest(id)
    if has_derived_id and text:
        yield compute_text_digest(text)


def list_record_digests(record: Document, ids_by_path: Mapping[str, str]) -> list[int]:
    """Return the hashes of which one is recorded if `record` has been removed."""
    digests = _iterate_removal_digests(record.id, record.full_text, record.source, ids_by_path.get(record.source or ""))
    return [*digests, compute_id_digest(record.id)]


def _forget_stale_signatures(
    provenance: Provenance, index: Index, records: Sequence[Document], read_indices: np.ndarray
) -> Provenance:
    """Make `sync` read again the files that no longer hold all of their stored rows, since only it removes those."""
    read_keys = np.array([compute_file_key(path) for path in {record.source for record in records}], np.uint64)
    unread_keys = np.delete(np.asarray(index.documents.file_keys), read_indices[read_indices != MISSING])
    stale_keys = read_keys[np.isin(read_keys, unread_keys)]
    files = provenance.files
    signatures = np.where(np.isin(files.keys, stale_keys), UNKNOWN_SIGNATURE, files.signatures)
    return replace(provenance, files=replace(files, signatures=signatures))


def _resolve_reading_options(index: Index, paths: Sequence[StrPath], options: AddOptions) -> Mapping[str, Any]:
    """Without options, read a recorded source as before, and keep the columns that the index stores."""
    reading_options = get_reading_options(options)
    if paths and reading_options == get_reading_options(AddOptions()):
        options_by_path = {source.path: source.options for source in index.provenance.list_sources()}
        recorded = [options_by_path.get(str(path)) for path in list_source_paths(paths)]
        if len(recorded) == len(paths) and recorded[0] is not None and recorded.count(recorded[0]) == len(paths):
            return recorded[0]
    return reading_options if options.store else reading_options | {"optional_store": index.documents.field_names}


def add_documents(index: Index, data: object, options: AddOptions) -> Index:
    """Implement `Index.add`."""
    outputs = [] if options.output is None else [options.output]
    reading_options = _resolve_reading_options(index, as_paths(data), options)
    records, provenance = read_input(data, reading_options, index.provenance, existing_ids=index, outputs=outputs)
    indices, is_unchanged = compare_documents(index.documents, records)
    if options.embeddings is not None:
        is_unchanged[:] = False
    provenance = _forget_stale_signatures(provenance, index, records, indices)
    if len(provenance.removed_digests):
        ids_by_path = provenance.files.get_ids_by_path()
        digests = (digest for record in records for digest in list_record_digests(record, ids_by_path))
        provenance = provenance.cancel_removals(digests)

    index = replace(index, provenance=provenance, file_mode=index.file_mode & compute_output_mode(as_paths(data)))
    changed_records = [records[row] for row in np.flatnonzero(~is_unchanged).tolist()]
    replaced_indices = indices[~is_unchanged & (indices != MISSING)]
    return apply_changes(index, changed_records, replaced_indices, options, options.embeddings)


def remove_documents(index: Index, ids: Sequence[str], options: UpdateOptions) -> Index:
    """Implement `Index.remove`."""
    documents = index.documents
    indices = np.unique(np.fromiter(map(index.find_document, ids), np.int64))
    texts = documents.texts.select(indices)
    # A text that a remaining document has too does not count as removed.
    lengths = np.diff(np.asarray(documents.texts.offsets))
    equally_long_indices = np.flatnonzero(np.isin(lengths, lengths[indices]))
    remaining_texts = set(documents.texts.select(np.setdiff1d(equally_long_indices, indices)))

    files = index.provenance.files
    paths_by_key = dict(zip(np.asarray(files.keys).tolist(), files.paths, strict=True))
    ids_by_path = files.get_ids_by_path()
    digests = []
    for id, text, key in zip(documents.ids.select(indices), texts, documents.file_keys[indices].tolist(), strict=True):
        path = paths_by_key.get(key)
        digests += _iterate_removal_digests(id, None if text in remaining_texts else text, path, ids_by_path.get(path))
    provenance = index.provenance.add_removals(digests)

    # A source that is itself a removed document has nothing left to follow, and its name may be confidential.
    removed_keys = set(digests)
    sources = [source for source in provenance.list_sources() if source.file_key not in removed_keys]
    return apply_changes(replace(index, provenance=provenance.replace_sources(sources)), [], indices, options)
