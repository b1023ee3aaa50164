"""An index's documents and their passages, stored by columns."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from jaxnets.data.formats.trec import escape_id
from jaxnets.search.arrays import MISSING, CachingRecord, StringArray
from jaxnets.search.passages import Passage, build_scored_text, find_title, split_passages
lazy from jaxnets.data.collection import Document
lazy from jaxnets.search.sources import compute_file_key

type FieldValue = str | int | float | bool | list[FieldValue] | dict[str, FieldValue] | None

MARKUPS = ("text", "markdown", "code")
"""The stored code of a markup is its index here."""
_BINARY_SEARCH_COST = 32  # relative to hashing one id


@dataclass(frozen=True, eq=False)
class Documents(CachingRecord):
    """Documents in descending order of escaped id, so that equal scores rank as in `trec_eval`.

    Attributes:
        ids: Each document's id.
        texts: Its whole text, which starts with a title that has a column of its own.
        titles: Its title, or an empty string.
        markups: The code of its markup.
        file_keys: The key of the file that it was read from, or 0.
        is_whole_file: Whether it is that file, rather than one of its rows.
        field_names: The names of the stored fields.
        field_columns: For each field, each document's value as JSON, or an empty string.
    """

    ids: StringArray
    texts: StringArray
    titles: StringArray
    markups: np.ndarray
    file_keys: np.ndarray
    is_whole_file: np.ndarray
    field_names: Sequence[str] = ()
    field_columns: Sequence[StringArray] = ()

    @classmethod
    def from_records(cls, records: Iterable[Document]) -> Documents:
        records = sorted(records, key=lambda record: escape_id(record.id), reverse=True)
        keys_by_path = {path: compute_file_key(path) for path in {record.source for record in records}}
        field_names = list(dict.fromkeys(name for record in records for name in record.fields))
        return cls(
            ids=StringArray.from_strings(record.id for record in records),
            texts=StringArray.from_strings(record.full_text for record in records),
            titles=StringArray.from_strings(map(_get_title, records)),
            markups=np.array([MARKUPS.index(record.markup) for record in records], np.uint8),
            file_keys=np.array([keys_by_path[record.source] for record in records], np.uint64),
            is_whole_file=np.array([bool(record.file_name) for record in records], bool),
            field_names=field_names,
            field_columns=[
                StringArray.from_strings(encode_field(record.fields.get(name)) for record in records)
                for name in field_names
            ],
        )

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def id_objects(self) -> np.ndarray:
        """The ids as an array of objects."""
        return np.array(self.ids.tolist(), object)

    def find_position(self, id: str) -> int:
        """Return the index that a document with this id has, or would be inserted at."""
        escaped_id = escape_id(id)
        return bisect_left(self.ids, True, key=lambda other: escape_id(other) <= escaped_id)

    def find_prefix_range(self, prefix: str) -> slice:
        """Return the range of the documents whose ids start with `prefix`."""
        escaped_prefix = escape_id(prefix)

        def truncate_id(id: str) -> str:
            return escape_id(id)[: len(escaped_prefix)]

        start = bisect_left(self.ids, True, key=lambda id: truncate_id(id) <= escaped_prefix)
        return slice(start, bisect_left(self.ids, True, key=lambda id: truncate_id(id) < escaped_prefix))

    def find(self, id: str) -> int:
        """Return the index of a document, or `MISSING`. Its id may be escaped, as in a run."""
        position = self.find_position(id)
        is_present = position < len(self) and escape_id(self.ids[position]) == escape_id(id)
        return position if is_present else MISSING

    def find_all(self, ids: Sequence[str]) -> np.ndarray:
        """Return the index of each document, or `MISSING`."""
        if len(ids) * _BINARY_SEARCH_COST < len(self):
            return np.fromiter(map(self.find, ids), np.int64)
        indices_by_id = {escape_id(id): index for index, id in enumerate(self.ids)}
        return np.array([indices_by_id.get(escape_id(id), MISSING) for id in ids], np.int64)

    def get_column(self, name: str) -> StringArray:
        """Return a field's column, which is empty for a field that is not stored."""
        if name not in self.field_names:
            return StringArray.from_empty_strings(len(self))
        return self.field_columns[self.field_names.index(name)]

    def select_fields(self, indices: np.ndarray) -> list[dict[str, FieldValue]]:
        """Return the stored fields of the documents at `indices`."""
        rows = [{} for _ in range(len(indices))]
        for name, column in zip(self.field_names, self.field_columns, strict=True):
            for row, value in zip(rows, column.select(indices), strict=True):
                if value:
                    row[name] = json.loads(value)
        return rows

    def splice(self, added: Documents, order: np.ndarray) -> Documents:
        """Return the rows `order` of these documents followed by `added`."""
        field_names = list(dict.fromkeys([*self.field_names, *added.field_names]))
        return Documents(
            ids=self.ids.append(added.ids).take(order),
            texts=self.texts.append(added.texts).take(order),
            titles=self.titles.append(added.titles).take(order),
            markups=np.append(self.markups, added.markups)[order],
            file_keys=np.append(self.file_keys, added.file_keys)[order],
            is_whole_file=np.append(self.is_whole_file, added.is_whole_file)[order],
            field_names=field_names,
            field_columns=[self.get_column(name).append(added.get_column(name)).take(order) for name in field_names],
        )


def _get_title(record: Document) -> str:
    return record.title or (find_title(record.text, markup=record.markup) if record.file_name else "")


def encode_field(value: object) -> str:
    """Return a field's value as it is stored."""
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _convert_to_byte_spans(text: str, passages: Sequence[Passage]) -> list[Passage]:
    """Convert character offsets to offsets in the UTF-8 encoding of `text`."""
    boundaries = sorted({0, *(offset for passage in passages for offset in (passage.start, passage.end))})
    lengths = (len(text[start:end].encode(errors="surrogatepass")) for start, end in pairwise(boundaries))
    byte_offsets = dict(zip(boundaries, accumulate(lengths, initial=0), strict=True))
    return [Passage(byte_offsets[start], byte_offsets[end], heading) for start, end, heading in passages]


@dataclass(frozen=True, eq=False)
class Passages:
    """The units that are scored. Every document has at least one.

    Attributes:
        document_indices: Each passage's document, ascending.
        spans: Its range of bytes within the document's text, of shape `[passages, 2]`.
        headings: The heading of its section, or an empty string.
        lengths: Its number of terms, without stop words.
        is_trained: Whether it was present when the index was last built and its vectors were trained.
    """

    document_indices: np.ndarray
    spans: np.ndarray
    headings: StringArray
    lengths: np.ndarray
    is_trained: np.ndarray

    @classmethod
    def from_documents(cls, documents: Documents, version: int) -> Passages:
        """Split documents by the rules of an analyzer version. `lengths` is zero until they are analyzed."""
        rows = []
        passage_counts = []
        for text, markup in zip(documents.texts, np.asarray(documents.markups).tolist(), strict=True):
            passages = split_passages(text, version=version, markup=MARKUPS[markup])
            rows += passages if text.isascii() else _convert_to_byte_spans(text, passages)
            passage_counts.append(len(passages))
        return cls(
            document_indices=np.repeat(np.arange(len(documents), dtype=np.int32), passage_counts),
            spans=np.fromiter((row[:2] for row in rows), (np.int64, 2), len(rows)),
            headings=StringArray.from_strings(row.heading for row in rows),
            lengths=np.zeros(len(rows), np.int32),
            is_trained=np.zeros(len(rows), bool),
        )

    def __len__(self) -> int:
        return len(self.document_indices)

    def select_texts(self, documents: Documents, indices: np.ndarray) -> list[str]:
        """Return the text of the passages at `indices`."""
        spans = self.spans[indices] + documents.texts.offsets[self.document_indices[indices]][:, None]
        return documents.texts.decode_spans(spans[:, 0], spans[:, 1])

    def select_scored_texts(self, documents: Documents, indices: np.ndarray, version: int) -> list[str]:
        """Return the passages at `indices` as they are analyzed and encoded: with file name, title and heading."""
        texts = self.select_texts(documents, indices)
        document_indices = self.document_indices[indices]
        titles = documents.titles.select(document_indices)
        headings = self.headings.select(indices)
        is_whole_file = documents.is_whole_file[document_indices].tolist()
        is_first = (indices == 0) | (self.document_indices[indices - 1] != document_indices)
        for row, (title, heading, is_file) in enumerate(zip(titles, headings, is_whole_file, strict=True)):
            if title or heading or is_file:
                texts[row] = build_scored_text(
                    texts[row],
                    title=title,
                    heading=heading,
                    file_name=documents.ids[int(document_indices[row])] if is_file else "",
                    is_first=bool(is_first[row]),
                    version=version,
                )
        return texts

    def find_character_starts(self, documents: Documents, indices: np.ndarray) -> list[int]:
        """Return the offset in characters of each passage at `indices` within its document's text."""
        document_starts = documents.texts.offsets[self.document_indices[indices]]
        prefixes = documents.texts.decode_spans(document_starts, document_starts + self.spans[indices][:, 0])
        return list(map(len, prefixes))

    def splice(self, added: Passages, order: np.ndarray, document_indices: np.ndarray) -> Passages:
        """Return the rows `order` of these passages followed by `added`, with new `document_indices`."""
        return Passages(
            document_indices=document_indices,
            spans=np.concatenate([np.asarray(self.spans), added.spans])[order],
            headings=self.headings.append(added.headings).take(order),
            lengths=np.append(self.lengths, added.lengths)[order],
            is_trained=np.append(self.is_trained, added.is_trained)[order],
        )
