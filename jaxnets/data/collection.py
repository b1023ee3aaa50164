"""Documents and queries with ids, from files, directories, tables or memory.

| source | a document is | its id is |
| --- | --- | --- |
| text, Markdown, HTML, reStructuredText, source code, PDF | the file | the file's id (see `FileIds`) |
| a table, or a BEIR directory | a row's `title` and `text` | its id column, else `FILE:ROW` |
| TREC | a `<DOC>` | its `<DOCNO>` |
| `format="lines"` | a line | `FILE:LINE` |
| texts, `(id, text)` pairs, a mapping or a Series | an item | its key, else its position |

Queries are a table, TREC topics, `id<TAB>text` or `number:text` lines, or plain lines with their numbers as ids.

In a directory or an archive, a file of another kind, or one that can't be read, is skipped and named in a warning.
"""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import repeat
from pathlib import Path, PurePath
from types import MappingProxyType
from typing import NamedTuple

from jaxnets.data import extraction, sources
from jaxnets.data.file_selection import STANDARD_INPUT, FileIds, GlobFilter, SourceFile
from jaxnets.data.formats import COLLECTION_FORMATS, trec_markup
from jaxnets.data.formats.trec import escape_id
from jaxnets.data.options import FORMATS, check_encoding
from jaxnets.data.sources import Source, UnreadableError
from jaxnets.errors import InputError, check_choice, quote_excerpt, warn_input
from jaxnets.outputs import StrPath
lazy from jaxnets.data.readers import detect_format
lazy from jaxnets.data.schema import Column, Fields, Schema
lazy from jaxnets.data.table import Table, matches_schema, read_batches

_DOCUMENT_ID_COLUMNS = ("_id", "docno", "doc_id", "document_id", "pid")
_GUESSED_DOCUMENT_ID_COLUMNS = ("key", "path", "url")
_DOCUMENT_TEXT_COLUMNS = ("contents", "content", "body", "abstract", "passage", "document", "description")
_QUERY_ID_COLUMNS = ("qid", "query_id", "_id", "topic_id", "topic", "num")
_QUERY_TEXT_COLUMNS = ("query", "question", "title")

_MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx")
_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_TREC_SUFFIXES = (".trec", ".sgml")
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz")
# A `.json` file in a directory is usually configuration, so it is read only on request.
_DOCUMENT_SUFFIXES = frozenset(
    {".txt", ".text", ".rst", ".pdf", *_MARKDOWN_SUFFIXES, *_HTML_SUFFIXES, *_TREC_SUFFIXES, *_ARCHIVE_SUFFIXES}
    | sources.TABLE_SUFFIXES.keys() - {".json"}
)
# These formats accept any text, so they can't tell a document from a private key.
_UNSTRUCTURED_FORMATS = (None, "text", "lines")
# Each of the first unreadable files gets a warning of its own, and the rest share one.
_MAX_SKIP_WARNINGS = 20
# `detect_format` recognizes these by their contents.
_SELF_DESCRIBING_FORMATS = ("jsonl", "parquet")
# The TREC Terabyte and Million Query tracks: "number:text" or "number:priority:text".
_NUMBERED_QUERY = re.compile(r"(\d+):(?:\d:)?(.+)")


class Document(NamedTuple):
    """A document or a query, and where it came from.

    Attributes:
        id: Its id, unescaped.
        text: Its text, without the title.
        title: Its title, if the source gives one apart from the text.
        fields: The JSON values of the stored columns.
        markup: "text", "code" or "markdown". HTML, reStructuredText and PDF are converted to "markdown".
        source: The `SourceFile.path` of its file, or None if it was piped or passed in memory.
        file_name: The id of its file if the document is that whole file, and else empty.
    """

    id: str
    text: str
    title: str = ""
    fields: Mapping[str, object] = MappingProxyType({})
    markup: str = "text"
    source: str | None = None
    file_name: str = ""

    @property
    def full_text(self) -> str:
        """The title and the text, on separate lines."""
        return f"{self.title}\n{self.text}" if self.title and self.text else self.title or self.text


class _Batch(NamedTuple):
    """Consecutive documents of one source, and a function from a document's index to its location."""

    documents: list[Document]
    get_location: Callable[[int], str]

    @classmethod
    def from_records(cls, records: Iterable[trec_markup.Record], name: str, path: str | None = None) -> _Batch:
        records = list(records)
        documents = [Document(record.id, record.text, source=path) for record in records]
        return cls(documents, lambda index: f"{name}, line {records[index].line_number}")


def _merge_batches(batches: Sequence[_Batch]) -> list[Document]:
    """Concatenate batches. An id may be repeated only with the same text."""
    documents_by_id: dict[str, Document] = {}
    duplicate_locations = []
    for batch in batches:
        for index, document in enumerate(batch.documents):
            first = documents_by_id.setdefault(escape_id(document.id), document)
            if first is document:
                continue
            if (first.id, first.full_text) != (document.id, document.full_text):
                first_batch = next(other for other in batches if first in other.documents)
                raise InputError(
                    f"{batch.get_location(index)}: the id {quote_excerpt(document.id)} is taken by another text, "
                    f"at {first_batch.get_location(first_batch.documents.index(first))}"
                )
            duplicate_locations.append(batch.get_location(index))
    if duplicate_locations:
        warn_input(
            f"skipped {len(duplicate_locations):,} repeats of an id and its text, the first at {duplicate_locations[0]}"
        )
    return list(documents_by_id.values())


def _as_names(names: str | Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else names or ()


def _build_text_columns(fields: Sequence[str], aliases: tuple[str, ...], option: str) -> list[Column]:
    """Return a column for each of the user's `fields`, or else the default text column. The first is named `text`."""
    if not fields:
        return [Column("text", aliases=aliases, option=option)]
    names = ["text", *(f"text {index}" for index in range(1, len(fields)))]
    return [Column(name, override=field, option=option) for name, field in zip(names, fields, strict=True)]


def _join_text_columns(table: Table, columns: Sequence[Column]) -> Iterable[str]:
    """Return the non-empty texts of each row, stripped, on separate lines."""
    texts_by_column = [map(str.strip, table.to_list(column.name)) for column in columns]
    if len(columns) == 1:
        return texts_by_column[0]
    return ("\n".join(filter(None, texts)) for texts in zip(*texts_by_column, strict=True))


def _read_head(source: Source, encoding: str) -> str:
    return "".join(source.peek_lines(trec_markup.HEAD_LINE_COUNT, encoding))


def _read_line_records(source: Source, encoding: str, id_prefix: str) -> Iterator[trec_markup.Record]:
    for line_number, line in enumerate(source.read_lines(encoding), 1):
        if text := line.strip():
            yield trec_markup.Record(f"{id_prefix}{line_number}", text, line_number)


def _resolve_beir_directory(path: StrPath, file_name: str) -> StrPath:
    """Return the file `file_name` if `path` is a BEIR data set, and else `path`."""
    file = Path(path, file_name)
    return file if os.fspath(path) and Path(path, "qrels").is_dir() and file.is_file() else path


def _describe_input(data: object) -> str:
    return ", ".join(map(str, sources.as_paths(data))) or "the input"


class CollectionReader:
    """Reads documents with their ids, titles, stored fields and source files.

    Attributes:
        file_ids: The files' ids, including those that reading has assigned.
        skipped_paths: The `SourceFile.path` of each file that could not be read, in whole or in part.
    """

    def __init__(
        self,
        *,
        encoding: str = "utf-8",
        format: str | None = None,
        field: str | Sequence[str] | None = None,
        id: str | None = None,
        store: str | Sequence[str] | None = (),
        optional_store: Sequence[str] = (),
        include: str | Sequence[str] | None = (),
        exclude: str | Sequence[str] | None = (),
        outputs: Collection[StrPath] = (),
        file_ids: FileIds | None = None,
        first_id: int = 1,
    ) -> None:
        """Set the reading options.

        Args:
            encoding: The encoding of text files.
            format: One of `COLLECTION_FORMATS`, for all files. By default a file's suffix and first lines decide.
            field: The columns of a table that hold the text. By default they are `title` and `text`, or a synonym.
            id: The column of a table that holds the id.
            store: The columns of a table to keep in `Document.fields`.
            optional_store: Further columns to keep there, from the tables that have them.
            include: Globs for the files to read in a directory (see `GlobFilter`). A file with no suffix or an unknown
                one is read only if one of them names it.
            exclude: Globs for the files to leave out.
            outputs: The run's own outputs, which are left out of a directory's files.
            file_ids: The ids of the files that were read earlier.
            first_id: The id of the first text in memory that has none.
        """
        check_encoding(encoding)
        if format is not None:
            check_choice("format", format, COLLECTION_FORMATS)
        self.file_ids = file_ids or FileIds()
        self.skipped_paths: set[str] = set()
        self._encoding = encoding
        self._format = format
        self._text_fields = _as_names(field)
        self._id_column = id
        self._stored_fields = _as_names(store)
        self._optional_columns = {
            name: Column(f"stored {index}", "raw", aliases=(name,), optional=True)
            for index, name in enumerate(optional_store)
            if name not in self._stored_fields
        }
        self._glob_filter = GlobFilter(_as_names(include), _as_names(exclude))
        self._outputs = outputs
        self._first_id = first_id

    def read(self, source: object) -> list[Document]:
        """Read paths or data in memory.

        Raises:
            InputError: If there is no document, or an id has two different texts.
        """
        if paths := sources.as_paths(source):
            documents = self.read_files(self.list_files(paths))
        else:
            documents = _merge_batches(list(self._read_table(source, None, None)))
        if not documents:
            raise InputError(f"found no documents in {_describe_input(source)}")
        return documents

    def list_files(self, paths: Iterable[StrPath]) -> list[SourceFile]:
        """Return the files to read under `paths`, each once. Only files with no suffix are opened, to recognize TREC.

        Raises:
            InputError: If a path does not exist.
        """
        files: dict[str, SourceFile] = {}
        other_file_names = []
        resolve_directory = cache(os.path.realpath)
        for source_path in paths:
            root = _resolve_beir_directory(source_path, "corpus.jsonl")
            root_name = Path(root).resolve().name or "root"
            root_prefix = str(Path(root, "_")).removesuffix("_")  # `relative_to` is too slow for a large tree
            for path in sources.list_files([root], self._outputs):
                is_explicit = path is root
                glob_name = Path(path).name if is_explicit else f"{root_name}/{str(path).removeprefix(root_prefix)}"
                glob_path = PurePath(glob_name)
                is_selected = self._glob_filter.is_selected(glob_path)
                if self._glob_filter.is_excluded(glob_path) or not (is_explicit or is_selected):
                    continue
                if is_explicit or self._is_document_path(glob_path) or self._is_trec_file(path):
                    file = SourceFile.from_path(path, is_explicit=is_explicit, resolve_directory=resolve_directory)
                    if is_explicit or file.path not in files:
                        files[file.path] = file
                else:
                    other_file_names.append(os.fspath(path))
        sources.warn_skipped(other_file_names, "files of other kinds (`include` selects them)")
        return list(files.values())

    def read_files(self, files: Iterable[SourceFile]) -> list[Document]:
        """Read the files that `list_files` gave. An error in a file that is not explicit skips it, with a warning."""
        batches = []
        skip_reasons: list[str] = []
        for file in files:
            try:
                batches += self._read_file(file, skip_reasons)
            except InputError as error:
                if file.is_explicit:
                    raise
                skip_reasons.append(str(error))
                self.skipped_paths.add(file.path)
        for reason in skip_reasons[:_MAX_SKIP_WARNINGS]:
            warn_input(f"skipped {reason}")
        sources.warn_skipped(skip_reasons[_MAX_SKIP_WARNINGS:], "more files")
        return _merge_batches(batches)

    def _is_document_path(self, path: PurePath) -> bool:
        """Return whether a file in a directory or an archive is a document, by its name."""
        if self._glob_filter.is_requested(path):
            return True
        suffix = sources.get_suffix(path)
        if not suffix:
            return self._format not in _UNSTRUCTURED_FORMATS
        is_numbered_part = suffix[1:].isdigit()
        if self._format is not None or is_numbered_part or suffix in _DOCUMENT_SUFFIXES:
            return True
        return suffix in extraction.get_source_code_suffixes()

    def _is_trec_file(self, path: StrPath) -> bool:
        with suppress(InputError), sources.open_source(path) as source:
            return self._is_trec_source(source)
        return False

    def _is_trec_source(self, source: Source) -> bool:
        """Recognize the files of the TREC disks, which have no suffix."""
        if self._format is not None or source.suffix:
            return False
        with suppress(UnreadableError):
            return trec_markup.is_trec_collection(_read_head(source, self._encoding))
        return False

    def _read_file(self, file: SourceFile, skip_reasons: list[str]) -> list[_Batch]:
        """Read a file or an archive, and append to `skip_reasons` for each member that is skipped."""
        batches = []
        path = None if file.path == STANDARD_INPUT else file.path
        get_file_id = cache(lambda: self.file_ids.assign_id(file))
        for source in sources.iterate_sources(file.name):
            if source.is_explicit:
                batches += self._read_source(source, path, get_file_id)
                continue
            member_name = source.name.removeprefix(f"{file.name}/")
            glob_path = PurePath(Path(file.name).name, member_name)
            if not self._glob_filter.is_selected(glob_path):
                continue
            if not (self._is_document_path(glob_path) or self._is_trec_source(source)):
                skip_reasons.append(f"{source.name} (`include` selects other kinds of file)")
                continue
            try:
                member_id = f"{get_file_id()}/{member_name}".encode(errors="replace").decode()
                batches += list(self._read_source(source, path, partial(str, member_id)))
            except InputError as error:
                skip_reasons.append(str(error))
                self.skipped_paths.add(file.path)
        return batches

    def _detect_format(self, source: Source) -> str:
        if source.suffix in sources.TABLE_SUFFIXES:
            return sources.TABLE_SUFFIXES[source.suffix]
        if source.suffix == ".pdf" or source.peek_bytes().startswith(b"%PDF-"):
            return "pdf"
        if not source.suffix and (format := detect_format(source, (), self._encoding)) in _SELF_DESCRIBING_FORMATS:
            return format
        head = _read_head(source, self._encoding)
        if trec_markup.is_trec_collection(head) or (source.suffix in _TREC_SUFFIXES and "<DOCNO>" in head.upper()):
            return "trec"
        if source.suffix in _HTML_SUFFIXES:
            return "html"
        if source.suffix == ".rst":
            return "rst"
        return "text"

    def _read_source(self, source: Source, path: str | None, get_file_id: Callable[[], str]) -> Iterator[_Batch]:
        """Read one stream. `get_file_id` is called only if a document needs it, since it reserves the id."""
        format = self._format or self._detect_format(source)
        is_table = format in FORMATS and format != "text"
        if (is_table or source.suffix in _TREC_SUFFIXES) and not source.peek_bytes().strip():
            return
        if format == "trec":
            records = trec_markup.parse_documents(source.read_lines(self._encoding), source.name)
            batch = _Batch.from_records(records, source.name, path)
            if not batch.documents:
                raise UnreadableError(f"{source.name} has no <DOC> element")
            yield batch
        elif format == "lines":
            records = _read_line_records(source, self._encoding, id_prefix=f"{get_file_id()}:")
            yield _Batch.from_records(records, source.name, path)
        elif is_table:
            yield from self._read_table(source, path, get_file_id, format)
        else:
            title, text = self._extract_text(source, format)
            file_id = get_file_id()
            markup = _get_markup(source.suffix, format)
            document = Document(file_id, text, title, markup=markup, source=path, file_name=file_id if path else "")
            yield _Batch([document], lambda _: source.name)

    def _extract_text(self, source: Source, format: str) -> extraction.ExtractedText:
        content = b"".join(source.read_chunks())
        text = "" if format == "pdf" else "".join(sources.decode_chunks([content], source.name, self._encoding))
        try:
            match format:
                case "pdf":
                    return extraction.extract_pdf(content)
                case "html":
                    return extraction.extract_html(text)
                case "rst":
                    return extraction.extract_rst(text)
                case _:
                    return extraction.ExtractedText("", text.strip())
        except UnreadableError as error:
            raise UnreadableError(f"{source.name}: {error}") from error

    def _read_table(
        self, data: object, path: str | None, get_file_id: Callable[[], str] | None, format: str | None = None
    ) -> Iterator[_Batch]:
        """Read a table file, or data in memory if `get_file_id` is None."""
        id_column = Column(
            "id",
            "id",
            aliases=_DOCUMENT_ID_COLUMNS,
            guesses=_GUESSED_DOCUMENT_ID_COLUMNS,
            override=self._id_column,
            option="id",
            optional=self._id_column is None,
        )
        text_columns = _build_text_columns(self._text_fields, _DOCUMENT_TEXT_COLUMNS, "field")
        title_columns = [] if self._text_fields else [Column("title", optional=True)]
        schema = Schema(
            [id_column, *title_columns, *text_columns, *self._optional_columns.values()],
            Fields("raw", self._stored_fields, option="store", missing="keep") if self._stored_fields else None,
            positional=("id", "text"),
            scalar="text",
            index="id",
        )
        row_count = 0
        for table in read_batches(data, schema, encoding=self._encoding, format=format):
            if "id" in table:
                ids = table.to_list("id")
            elif get_file_id is None:
                ids = [str(self._first_id + row_count + index) for index in range(len(table))]
            else:
                ids = [f"{get_file_id()}:{row_count + index + 1}" for index in range(len(table))]
            row_count += len(table)
            texts = _join_text_columns(table, text_columns)
            titles = map(str.strip, table.to_list("title")) if "title" in table else repeat("")
            documents = map(Document, ids, texts, titles, self._get_stored_fields(table), repeat("text"), repeat(path))
            yield _Batch(list(documents), table.locations.describe)

    def _get_stored_fields(self, table: Table) -> Iterable[Mapping[str, object]]:
        """Return each row's stored fields, under the names that the user gave."""
        cells_by_name = dict(table.fields)
        cells_by_name |= {
            name: table[column.name] for name, column in self._optional_columns.items() if column.name in table
        }
        if not cells_by_name:
            return repeat(Document._field_defaults["fields"])
        columns = [[json.loads(cell or "null") for cell in cells.to_pylist()] for cells in cells_by_name.values()]
        return (dict(zip(cells_by_name, values, strict=True)) for values in zip(*columns, strict=True))


def _get_markup(suffix: str, format: str) -> str:
    if format != "text" or suffix in _MARKDOWN_SUFFIXES:
        return "markdown"
    is_code = suffix not in ("", ".txt") and suffix in extraction.get_source_code_suffixes()
    return "code" if is_code else "text"


def read_documents(
    source: object,
    *,
    encoding: str = "utf-8",
    format: str | None = None,
    field: str | Sequence[str] | None = None,
    id: str | None = None,
    outputs: Collection[StrPath] = (),
) -> dict[str, str]:
    """Return each document's title and text by its id. The arguments are those of `CollectionReader`."""
    reader = CollectionReader(encoding=encoding, format=format, field=field, id=id, outputs=outputs)
    return {document.id: document.full_text for document in reader.read(source)}


class _QueryReader:
    def __init__(self, encoding: str, format: str | None, fields: Sequence[str], id_column: str | None) -> None:
        self._encoding = encoding
        self._format = format
        self._fields = fields
        self._id_column = id_column

    def read_source(self, source: Source) -> Iterator[_Batch]:
        """Read one stream, in whichever layout it has."""
        format = self._format or sources.TABLE_SUFFIXES.get(source.suffix)
        if format in FORMATS and format != "text":
            yield from self.read_table(source, format)
            return
        head = _read_head(source, self._encoding)
        topic_tag = trec_markup.find_topic_tag(head) if format in (None, "trec") else None
        if topic_tag:
            records = trec_markup.parse_topics(source.read_lines(self._encoding), source.name, topic_tag, self._fields)
            yield _Batch.from_records(records, source.name)
        elif format == "trec" or (format is None and trec_markup.is_markup(head)):
            raise UnreadableError(
                f"{source.name} has no topics in a known layout, such as <top> with <num>, or <topic number=…>"
            )
        elif format is None and (table_format := self._detect_table_format(source, head)):
            yield from self.read_table(source, table_format)
        else:
            records = list(_read_line_records(source, self._encoding, id_prefix=""))
            if format is None:
                records = _split_query_numbers(records, source.name)
            yield _Batch.from_records(records, source.name)

    def _detect_table_format(self, source: Source, head: str) -> str | None:
        """Return the format of a table whose suffix does not name one, or None for plain lines."""
        if detect_format(source, (), self._encoding) == "jsonl":
            return "jsonl"
        lines = [line.strip() for line in head.split("\n") if line.strip()]
        if 2 * sum("\t" in line for line in lines) > len(lines):
            return "tsv"
        header_schema = Schema([self._build_id_column(optional=False), *self._build_text_columns()])
        if self._fields or self._id_column or matches_schema(source, header_schema, self._encoding):
            return "csv"
        return None

    def _build_id_column(self, *, optional: bool) -> Column:
        return Column(
            "id", "id", aliases=_QUERY_ID_COLUMNS, override=self._id_column, option="query_id", optional=optional
        )

    def _build_text_columns(self) -> list[Column]:
        return _build_text_columns(self._fields, _QUERY_TEXT_COLUMNS, "query_field")

    def read_table(self, data: object, format: str | None = None) -> Iterator[_Batch]:
        """Read a table, or data in memory. Without an id column, the rows are numbered from 1."""
        text_columns = self._build_text_columns()
        schema = Schema(
            [self._build_id_column(optional=self._id_column is None), *text_columns],
            positional=("id", "text"),
            scalar="text",
            index="id",
            hint="Name the columns with `query_field` and `query_id`. With no header, each line must be id<TAB>text",
        )
        row_count = 0
        for table in read_batches(data, schema, encoding=self._encoding, format=format):
            row_numbers = range(row_count + 1, row_count + len(table) + 1)
            ids = table.to_list("id") if "id" in table else map(str, row_numbers)
            row_count += len(table)
            queries = map(Document, ids, _join_text_columns(table, text_columns), strict=True)
            yield _Batch(list(queries), table.locations.describe)


def _split_query_numbers(records: list[trec_markup.Record], name: str) -> list[trec_markup.Record]:
    """Take the ids from the lines if there are several, and all have the form `number:text`."""
    matches = [match for record in records if (match := _NUMBERED_QUERY.fullmatch(record.text))]
    if len(matches) < max(len(records), 2):
        return records
    warn_input(f"{name}: the number before each colon is taken as the query's id")
    return [record._replace(id=match[1], text=match[2].strip()) for record, match in zip(records, matches, strict=True)]


def read_queries(
    source: object,
    encoding: str = "utf-8",
    *,
    query_field: str | Sequence[str] | None = None,
    query_id: str | None = None,
    format: str | None = None,
) -> dict[str, str]:
    """Return each query's text by its id.

    Args:
        source: Paths, a BEIR directory, texts, `(id, text)` pairs, a mapping, or a table in memory.
        encoding: The encoding of text files.
        query_field: The columns of a table, or the tags of a topic, that hold the text.
        query_id: The column of a table that holds the id.
        format: One of `COLLECTION_FORMATS`. By default a file's suffix and first lines decide.

    Raises:
        InputError: If there is no query, or an id has two different texts.
    """
    if format is not None:
        check_choice("format", format, COLLECTION_FORMATS)
    reader = _QueryReader(encoding, format, _as_names(query_field), query_id)
    if paths := sources.as_paths(source):
        paths = [_resolve_beir_directory(path, "queries.jsonl") for path in paths]
        batches = sources.read_sources(paths, reader.read_source)
    else:
        batches = reader.read_table(source)
    queries = _merge_batches(list(batches))
    if not queries:
        raise InputError(f"found no queries in {_describe_input(source)}")
    return {query.id: query.text for query in queries}
