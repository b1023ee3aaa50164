"""Vector files: word2vec's text and binary formats, fastText's `.vec` and GloVe's text."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple, NoReturn

import numpy as np
lazy import pyarrow as pa

from jaxnets.data.sources import Source, align_to_lines, decode_chunks
from jaxnets.errors import InputError, quote_excerpt, warn_input
from jaxnets.resources import check_memory, map_in_threads
from jaxnets.similarity import slice_row_blocks
lazy from jaxnets.data.arrow import call_kernel, split_lines

_TEXT_HEADER = re.compile(r"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*\n", re.ASCII)
_BINARY_HEADER = re.compile(rb"(\d{1,18}) (\d{1,18}) ?\r?\n")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_NUMBER_BYTES = re.compile(rb"[-+.,\deE]+|[-+]?(?i:nan|inf)")
_FIELD = re.compile(r"[^ \t-\r]+")
_FLOAT_BYTES = 4
_MAX_KEY_BYTES = 1 << 20
_SNIFFED_BYTES = 4096
_MIN_TRUNCATED_WORD_BYTES = 48  # the original C tool truncates words at 50, 60 or 100 bytes, by version
_TRUNCATED_WORD_HANDLER = "jaxnets.truncated_word"


class KeyedRows(NamedTuple):
    """Words, and their vectors as float32 of shape `[len(words), dim]`."""

    words: list[str]
    vectors: np.ndarray


class _Header(NamedTuple):
    count: int | None
    dim: int


def _drop_truncated_character(error: UnicodeError) -> tuple[str, int]:
    """Drop the partial character that ends a word which the C tool truncated. Raise any other decoding error."""
    if isinstance(error, UnicodeDecodeError) and error.object[error.end : error.end + 1] in (b" ", b""):
        word = error.object[max(0, error.start - _MIN_TRUNCATED_WORD_BYTES) : error.start]
        if len(word.split()) == 1 and len(word.strip()) == _MIN_TRUNCATED_WORD_BYTES:
            return "", error.end
    raise error


codecs.register_error(_TRUNCATED_WORD_HANDLER, _drop_truncated_character)


def _is_float(field: str) -> bool:
    """Return whether the cast in `_parse_block` accepts `field`."""
    try:
        pa.scalar(field).cast(pa.float32())
    except pa.ArrowInvalid:
        return False
    return True


def _check_line(line: str, dim: int, location: str) -> None:
    fields = _FIELD.findall(line)
    if not fields:
        return
    if len(fields) < dim or (len(fields) == dim and not line[0].isspace()):
        raise InputError(f"{location}: {len(fields) - 1} numbers where {dim} are expected; the file may be cut off")
    for field in fields[-dim:]:
        if not _is_float(field):
            raise InputError(f"{location}: {quote_excerpt(field)} is not a number")
    if len(fields) > dim + 1 and _is_float(fields[-dim - 1]):
        raise InputError(
            f"{location}: more than the {dim} numbers expected, or a key that ends in a space and a number"
        )


def _parse_irregular_key(line: str, dim: int, location: str) -> str:
    """Return a key that contains spaces, or that is blank."""
    _check_line(line, dim, location)
    key_fields = list(_FIELD.finditer(line))[:-dim]
    if key_fields:
        return line[key_fields[0].start() : key_fields[-1].end()]
    indent_length = len(line) - len(line.lstrip())
    return line[: indent_length - 1]


def _parse_block(numbered_block: tuple[int, str], dim: int, name: str) -> KeyedRows:
    """Parse whole lines, given with the number of the first."""
    first_line_number, text = numbered_block

    def raise_line_error() -> NoReturn:
        for line_number, line in enumerate(text.split("\n"), first_line_number):
            _check_line(line, dim, f"{name}, line {line_number}")
        raise InputError(f"{name}: unreadable vectors after line {first_line_number}")

    lines = split_lines(text)
    trimmed_lines = call_kernel("ascii_trim_whitespace", lines)
    is_filled = call_kernel("binary_length", trimmed_lines).to_numpy() > 0
    line_indices = np.flatnonzero(is_filled)
    fields = call_kernel("ascii_split_whitespace", trimmed_lines.filter(is_filled))
    offsets = fields.offsets.to_numpy()
    key_lengths = np.diff(offsets) - dim

    keys = fields.values.take(offsets[:-1]).to_pylist()
    is_number = np.ones(offsets[-1], bool)
    is_number[offsets[:-1][key_lengths > 0]] = False
    for row in np.flatnonzero(key_lengths != 1):
        line_index = line_indices[row]
        location = f"{name}, line {first_line_number + line_index}"
        keys[row] = _parse_irregular_key(lines[line_index].as_py(), dim, location)
        is_number[offsets[row] : offsets[row] + key_lengths[row]] = False

    # Keys are masked as nulls, which the cast skips, so that the text of the numbers is not copied.
    validity = pa.py_buffer(np.packbits(is_number, bitorder="little"))
    masked_fields = pa.Array.from_buffers(pa.string(), len(is_number), [validity, *fields.values.buffers()[1:]])
    try:
        numbers = np.frombuffer(masked_fields.cast(pa.float32()).buffers()[1], np.float32, len(is_number))
    except pa.ArrowInvalid:
        raise_line_error()
    return KeyedRows(keys, numbers[is_number].reshape(-1, dim))


def _warn_if_unterminated(blocks: Iterable[str], name: str) -> Iterator[str]:
    """Yield `blocks`. A number at the very end of a file may be truncated, since tools write a final line end."""
    last_character = ""
    for block in blocks:
        last_character = block[-1:] or last_character
        yield block
    if last_character.isdigit():
        warn_input(f"{name} has no final line end; if it was cut off, its last number is truncated")


def _parse_header(match: re.Match[str] | re.Match[bytes], name: str) -> _Header:
    count, dim = map(int, match.groups())
    if not count or not dim:
        raise InputError(f"{name}: its header declares {count} vectors of {dim} numbers")
    subject = f"{name}: its {count:,} vectors of {dim:,} numbers"
    check_memory(2 * _FLOAT_BYTES * count * dim, subject, "use a smaller file")
    return _Header(count, dim)


def _infer_header(first_block: str, name: str) -> _Header:
    """Return the dimension of a file without a header: the count of numbers that end its first line."""
    first_line = re.search(r"^.*\S.*", first_block, re.MULTILINE | re.ASCII)
    if first_line is None:
        raise InputError(f"{name} is not a jaxnets model or a vector file: it is empty")
    fields = _FIELD.findall(first_line[0])
    has_blank_key = first_line[0][0].isspace() and _is_float(fields[0])
    candidates = fields if has_blank_key else fields[1:]
    dim = next((index for index, field in enumerate(reversed(candidates)) if not _is_float(field)), len(candidates))
    if not dim:
        raise InputError(
            f"{name} is not a jaxnets model or a vector file: "
            "its first line is neither 'count dim' nor a word and its numbers"
        )
    return _Header(None, dim)


def _read_text(source: Source, encoding: str) -> tuple[_Header, Iterator[KeyedRows]]:
    decoded = decode_chunks(source.read_chunks(), source.name, encoding, _TRUNCATED_WORD_HANDLER)
    blocks = align_to_lines(_warn_if_unterminated(decoded, source.name), source.name)
    first_block = next(blocks, "")
    match = _TEXT_HEADER.match(first_block)
    header = _parse_header(match, source.name) if match else _infer_header(first_block, source.name)
    body_start = match.end() if match else 0

    def number_blocks() -> Iterator[tuple[int, str]]:
        line_number = 1 + first_block.count("\n", 0, body_start)
        for block in chain([first_block[body_start:]], blocks):
            if block and not block.isspace():
                yield line_number, block
            line_number += block.count("\n")

    return header, map_in_threads(partial(_parse_block, dim=header.dim, name=source.name), number_blocks())


def _read_binary(chunks: Iterable[bytes], name: str, encoding: str, dim: int) -> Iterator[KeyedRows]:
    vector_bytes = _FLOAT_BYTES * dim
    remainder = b""
    row_count = 0
    for chunk in chunks:
        data = remainder + chunk
        offset = 0
        keys = []
        vectors = []
        while (key_end := data.find(b" ", offset)) >= 0 and key_end + vector_bytes < len(data):
            try:
                keys.append(data[offset:key_end].lstrip(b"\n").decode(encoding, _TRUNCATED_WORD_HANDLER))
            except UnicodeError:
                location = f"{name}, vector {row_count + len(keys) + 1:,}"
                raise InputError(f"{location}: its word is not {encoding}; set `encoding`") from None
            offset = key_end + 1 + vector_bytes
            vectors.append(data[key_end + 1 : offset])
        remainder = data[offset:]
        row_count += len(keys)
        if len(remainder) > vector_bytes + _MAX_KEY_BYTES:
            break
        yield KeyedRows(keys, np.frombuffer(b"".join(vectors), "<f4").reshape(-1, dim))
    if remainder.strip():
        raise InputError(f"{name} is cut off or damaged, in vector {row_count + 1:,}")


def _is_binary(body: bytes, dim: int) -> bool:
    """Return whether the bytes after the header hold raw floats rather than digits."""
    after_key = body[: _MAX_KEY_BYTES + _FLOAT_BYTES * dim].lstrip(b"\r\n").partition(b" ")[2]
    fields = after_key.partition(b"\n")[0].split()
    if len(fields) >= dim and all(map(_NUMBER_BYTES.fullmatch, fields[-dim:])):
        return False
    return bool(_CONTROL_BYTE.search(after_key[:_SNIFFED_BYTES])) or not after_key[: 2 * dim].isascii()


def _read_blocks(source: Source, encoding: str) -> tuple[_Header, Iterator[KeyedRows]]:
    head = source.peek_bytes()
    if re.match(rb"\x80[\x02-\x05]", head):
        raise InputError(
            f"{source.name} is a pickle, as gensim's `save` writes, and opening one can run any code. "
            "In gensim, write the vectors with `model.wv.save_word2vec_format(path)` and open that file"
        )
    match = _BINARY_HEADER.match(head)
    if not match or not _is_binary(head[match.end() :], int(match[2])):
        return _read_text(source, encoding)
    header = _parse_header(match, source.name)
    chunks = source.read_chunks()
    body_chunks = chain([next(chunks)[match.end() :]], chunks)
    return header, _read_binary(body_chunks, source.name, encoding, header.dim)


def _drop_repeated_words(rows: KeyedRows, name: str) -> KeyedRows:
    if len(set(rows.words)) == len(rows.words):
        return rows
    first_rows: dict[str, int] = {}
    repeats = [word for row, word in enumerate(rows.words) if first_rows.setdefault(word, row) != row]
    warn_input(f"{name}: {len(repeats):,} repeated words, such as {quote_excerpt(repeats[0])}, keep their first vector")
    return KeyedRows(list(first_rows), rows.vectors[list(first_rows.values())])


def _drop_blank_words(rows: KeyedRows, name: str) -> KeyedRows:
    """Drop the vectors of empty or white-space tokens, which no query can name and no export can write."""
    is_kept = np.fromiter(map(bool, map(_FIELD.search, rows.words)), bool, len(rows.words))
    if is_kept.all():
        return rows
    if not is_kept.any():
        raise InputError(f"{name} is not a jaxnets model or a vector file: its rows have numbers but no words")
    warn_input(
        f"{name}: skipped {np.sum(~is_kept):,} vectors with a blank key, such as vector {is_kept.argmin() + 1:,}"
    )
    return KeyedRows(np.array(rows.words, object)[is_kept].tolist(), rows.vectors[is_kept])


def read_vectors(source: Source, encoding: str = "utf-8") -> KeyedRows:
    """Read a vector file, whose format is told by its content. A repeated word keeps its first vector."""
    header, blocks = _read_blocks(source, encoding)
    words = []
    buffer = bytearray()  # grows in place, whereas concatenating the blocks would need twice the memory
    for block in blocks:
        is_finite = np.isfinite(block.vectors).all(axis=1)
        if not is_finite.all():
            word = quote_excerpt(block.words[is_finite.argmin()])
            raise InputError(f"{source.name}: the vector of {word} holds a number that is not finite")
        words += block.words
        buffer += block.vectors.astype(np.float32, copy=False).data
    if header.count is not None and header.count != len(words):
        hint = "; the file is cut off" if len(words) < header.count else ""
        raise InputError(
            f"{source.name}: its header declares {header.count:,} vectors, but it holds {len(words):,}{hint}"
        )
    rows = KeyedRows(words, np.frombuffer(buffer, np.float32).reshape(len(words), -1))
    return _drop_repeated_words(_drop_blank_words(rows, source.name), source.name)


def format_header(vectors: np.ndarray) -> bytes:
    """Return word2vec's first line."""
    return b"%d %d\n" % vectors.shape


def format_text_rows(words: Sequence[str] | None, vectors: np.ndarray, delimiter: str = " ") -> Iterator[bytes]:
    """Yield blocks of lines: a word, unless `words` is None, then the shortest decimals that read back exactly."""

    def format_block(block: slice) -> bytes:
        numbers = pa.array(vectors[block].ravel()).cast(pa.string())
        offsets = np.arange(0, len(numbers) + 1, vectors.shape[1], dtype=np.int32)
        lines = call_kernel("binary_join", pa.ListArray.from_arrays(offsets, numbers), delimiter)
        if words is not None:
            lines = call_kernel("binary_join_element_wise", pa.array(words[block]), lines, delimiter)
        return "\n".join([*lines.to_pylist(), ""]).encode()

    return map_in_threads(format_block, slice_row_blocks(*vectors.shape))


def format_binary_rows(words: Sequence[str], vectors: np.ndarray) -> Iterator[bytes]:
    """Yield blocks of rows as the C tool writes them, with a line feed after each vector."""
    for block in slice_row_blocks(*vectors.shape):
        rows = zip(words[block], vectors[block].astype("<f4"), strict=True)
        yield b"".join(b"%b %b\n" % (word.encode(), vector.tobytes()) for word, vector in rows)
