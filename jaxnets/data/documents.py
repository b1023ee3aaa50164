"""Text corpora, for word vectors and language models.

A corpus is one or more paths (files, directories, archives, or `-` for standard input), a table in memory, or an
iterable of texts, token lists and `Path` objects. Each line of a text is a document. In a table the text is in the
column `text`, or in the columns that `fields` names. A cell that holds a list is a list of texts or, with the
whitespace tokenizer, of tokens. A missing text is skipped, and counted in a warning.
"""

import io
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import NamedTuple

from jaxnets.data import sources
from jaxnets.data.options import FORMATS, check_encoding
from jaxnets.data.tokenizer import SEPARATOR, Tokenizer
from jaxnets.errors import InputError, check_choice, quote_excerpt, warn_input
from jaxnets.outputs import StrPath
lazy from jaxnets.data.cells import format_cell
lazy from jaxnets.data.schema import Column, Schema
lazy from jaxnets.data.table import is_table, read_batches

MAX_TOKEN_LENGTH = 1 << 20
"""The longest run of characters without a token boundary. It bounds the text that is carried between blocks."""

# Chunk sizes are limited to about `sources.BLOCK_BYTES` of memory, by these estimates.
_BYTES_PER_CHARACTER = 2
_BYTES_PER_TOKEN = 8
_MAX_QUOTED_TOKENS = 20

type Documents = StrPath | Iterable[object]
"""A path, a table in memory, or an iterable of `Path` objects, texts, token lists or rows."""

type Chunk = str | list[str | None]
"""Text in which a newline ends a document, or tokens among which None does."""


class _MissingText(NamedTuple):
    location: str


type _Part = Chunk | _MissingText


@dataclass(frozen=True)
class CorpusReader:
    """Reads a corpus in one pass, with bounded memory.

    Attributes:
        tokenizer: The tokenizer that the chunks are for. No chunk ends inside one of its tokens.
        encoding: The encoding of text files.
        fields: The columns of a table that hold text. The default is `text`.
        format: One of `FORMATS`. By default the suffix decides, and an unknown one means text.
        outputs: The run's own outputs, which are left out of a directory's files.
    """

    tokenizer: Tokenizer = Tokenizer.WORDS
    encoding: str = "utf-8"
    fields: str | Sequence[str] | None = ()
    format: str | None = None
    outputs: Collection[StrPath] = ()

    def __post_init__(self) -> None:
        check_encoding(self.encoding)
        if self.format is not None:
            check_choice("format", self.format, FORMATS)

    def read_chunks(self, data: Documents) -> Iterator[Chunk]:
        """Yield all of `data`, in chunks of a few megabytes."""
        return _merge_small_chunks(self._read_unmerged_chunks(data))

    def _read_unmerged_chunks(self, data: Documents) -> Iterator[Chunk]:
        missing_count = 0
        first_missing_location = ""
        for part in self._read_data(data):
            if isinstance(part, _MissingText):
                missing_count += 1
                first_missing_location = first_missing_location or part.location
            else:
                yield part
        if missing_count:
            warn_input(f"skipped {missing_count:,} missing texts, the first at {first_missing_location}")

    def _read_data(self, data: Documents) -> Iterator[_Part]:
        if paths := sources.as_paths(data):
            return sources.read_sources(paths, self._read_source, self.outputs)
        # An Arrow array iterates over scalar objects, not over strings.
        if is_table(data) or hasattr(data, "to_pylist"):
            return self._read_table(data)
        if isinstance(data, bytes | Mapping) or not isinstance(data, Iterable):
            raise InputError(
                f"expected a path, a table, or an iterable of texts or token lists, not {type(data).__name__}"
            )
        items = iter(data)
        first_items = list(islice(items, 1))
        if first_items and isinstance(first_items[0], Mapping):
            return self._read_table(chain(first_items, items))
        return self._read_items(chain(first_items, items))

    def _read_items(self, items: Iterable[object]) -> Iterator[_Part]:
        for item_number, item in enumerate(items, 1):
            location = f"document {item_number}"
            if isinstance(item, str):
                yield from self._split_text(item, location)
            elif isinstance(item, os.PathLike):
                yield from sources.read_sources([item], self._read_source, self.outputs)
            elif isinstance(item, Iterable) and not isinstance(item, bytes | Mapping):
                yield _terminate_tokens(item, location)
            elif not isinstance(item, bytes | Mapping) and not format_cell(item):
                yield _MissingText(location)
            else:
                raise InputError(f"{location} is {type(item).__name__}, not a text or a list of tokens")

    def _read_source(self, source: sources.Source) -> Iterator[_Part]:
        format = self.format or sources.TABLE_SUFFIXES.get(source.suffix)
        if format is None and self.fields and source.suffix not in (".txt", ".md"):
            raise sources.UnreadableError(
                f"{source.name}: `field` needs `format='jsonl'` or `format='csv'`, since the suffix names no format"
            )
        if format in (None, "text"):
            return self._split_blocks(source.read_blocks(self.encoding), source.name)
        return self._read_table(source, format)

    def _read_table(self, data: object, format: str | None = None) -> Iterator[_Part]:
        if format in ("csv", "tsv"):
            kind = "text"
        elif self.tokenizer is Tokenizer.WHITESPACE:
            kind = "raw"  # the slowest kind, but the only one that tells a list of one token from a text
        else:
            kind = "texts"
        fields = [self.fields] if isinstance(self.fields, str) else self.fields
        columns = [Column(field, kind, override=field, option="field") for field in fields or ()]
        columns = columns or [Column("text", kind, option="field")]
        schema = Schema(
            columns, scalar=columns[0].name, hint="Name the text's column with `field`, or pass `format='text'`"
        )
        for batch in read_batches(data, schema, encoding=self.encoding, format=format):
            rows = zip(*(batch.to_list(column.name) for column in columns), strict=True)
            for row_index, cells in enumerate(rows):
                for cell in cells:
                    text = cell[0] if kind == "texts" and cell and len(cell) == 1 else cell
                    if isinstance(text, str) and 0 < len(text) <= MAX_TOKEN_LENGTH:
                        # No message can concern such a cell, so its location is not computed.
                        yield from self._split_text(text, location="")
                    else:
                        yield from self._read_cell(cell, batch.get_location(row_index))

    def _read_cell(self, cell: object, location: str) -> Iterator[_Part]:
        if isinstance(cell, list) and self.tokenizer is Tokenizer.WHITESPACE:
            yield _terminate_tokens(cell, location)
            return
        values = cell if isinstance(cell, list) else [cell]
        for value in values or [None]:
            if isinstance(value, dict | list):
                raise InputError(f"{location}: the field holds {quote_excerpt(str(value))}, not text")
            if text := format_cell(value):
                yield from self._split_text(text, location)
            else:
                yield _MissingText(location)

    def _split_text(self, text: str, location: str) -> Iterable[str]:
        """Return a text in memory as chunks, of which the last ends with a newline."""
        text = text.replace("\r", "\n").replace(SEPARATOR, " ")
        if len(text) <= MAX_TOKEN_LENGTH:
            return (text + "\n",)
        blocks = (text[offset : offset + MAX_TOKEN_LENGTH] for offset in range(0, len(text), MAX_TOKEN_LENGTH))
        return self._split_blocks(blocks, location)

    def _split_blocks(self, blocks: Iterable[str], location: str) -> Iterator[str]:
        """Regroup blocks of one text into chunks that end at token boundaries."""
        tail = ""
        for block in blocks:
            head, tail = self.tokenizer.split_incomplete_tail(tail + block)
            if len(tail) > sources.BLOCK_BYTES + MAX_TOKEN_LENGTH:
                raise InputError(
                    f"{location}: {quote_excerpt(tail)} has no token boundary in over {MAX_TOKEN_LENGTH:,} characters"
                )
            yield head + " "
        yield tail + "\n"


class LineReader(CorpusReader):
    """Reads a corpus line by line, keeping blank lines and every character, as a language model needs."""

    def read_lines(self, data: Documents) -> Iterator[str | list[str]]:
        """Yield each line without its line end, and each token list."""
        for chunk in self._read_unmerged_chunks(data):
            if isinstance(chunk, str):
                yield from chunk.split("\n")[:-1]
            else:
                yield [token for token in chunk if token is not None]

    def _split_text(self, text: str, location: str) -> Iterable[str]:
        text = io.StringIO(text, newline=None).read()  # translates every kind of line end
        return (text.removesuffix("\n") + "\n",)

    def _split_blocks(self, blocks: Iterable[str], location: str) -> Iterator[str]:
        return sources.align_to_lines(blocks, location)


def _terminate_tokens(items: Iterable[object], location: str) -> list[str | None]:
    """Return a document's tokens followed by None, after checking that they are strings."""
    tokens: list = list(items)
    try:
        # Joining and encoding is the fastest check of every token's type and of unpaired surrogates.
        "".join(tokens).encode()
    except TypeError, UnicodeEncodeError:
        excerpt = quote_excerpt(repr(tokens[:_MAX_QUOTED_TOKENS]))
        raise InputError(f"{location}: tokens must be strings of valid Unicode, not {excerpt}") from None
    tokens.append(None)
    return tokens


def _merge_small_chunks(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Merge consecutive chunks of the same type, since encoding has a fixed cost per chunk."""
    for is_text, group in groupby(chunks, lambda chunk: isinstance(chunk, str)):
        min_length = sources.BLOCK_BYTES // (_BYTES_PER_CHARACTER if is_text else _BYTES_PER_TOKEN)
        buffer: list = []
        length = 0
        for chunk in group:
            buffer += [chunk] if is_text else chunk
            length += len(chunk)
            if length >= min_length:
                yield "".join(buffer) if is_text else buffer
                buffer = []
                length = 0
        if buffer:
            yield "".join(buffer) if is_text else buffer
