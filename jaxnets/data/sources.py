"""Paths as streams of bytes or text: files, directories, archives, compression and standard input."""

import codecs
import importlib
import io
import os
import sys
import zlib
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import IO
lazy import lzma
lazy import tarfile
lazy import zipfile
lazy from compression.zstd import ZstdError

from jaxnets.data.options import check_encoding
from jaxnets.errors import InputError, warn_input
from jaxnets.outputs import StrPath

BLOCK_BYTES = 4 << 20
MAX_LINE_LENGTH = 1 << 28
TABLE_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}

_COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
_TAR_SUFFIXES = (".tar", ".tgz", *(".tar" + suffix for suffix in _COMPRESSION_MODULES))
_FILE_SUFFIXES = (".txt", ".md", ".zip", ".tar", ".tgz", *_COMPRESSION_MODULES, *TABLE_SUFFIXES)
_SYSTEM_NAMES = ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")
_MAX_NAMED_FILES = 5
_MAX_PATH_LENGTH = 200  # in a message, since a whole text may have been passed as a path
_BINARY_SIGNATURES = {
    b"%PDF-": "a PDF document",
    b"PK\x03\x04": "a ZIP archive or an office document (.xlsx, .docx, .ods)",
    b"\xd0\xcf\x11\xe0": "a legacy Office document (.xls, .doc)",
    b"PAR1\x15": "Parquet",
    b"ARROW1\0": "Arrow IPC (Feather)",
    b"Obj\x01": "Avro",
    b"SQLite format 3\0": "an SQLite database",
    b"\x89HDF": "HDF5",
    b"\x93NUMPY": "a NumPy array",
    b"\x80\x04\x95": "a Python pickle",
    b"\x80\x05\x95": "a Python pickle",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"\x1f\x8b\x08": "gzip data without the suffix .gz",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!\x1a": "a RAR archive",
}


class UnreadableError(InputError):
    """A file is not of the kind that its reader takes. In a directory or an archive, it is skipped and named."""


def open_compressed(stream: IO[bytes], name: StrPath, mode: str = "rb") -> AbstractContextManager[IO[bytes]]:
    """Wrap `stream` in the compression that the suffix of `name` calls for, if any."""
    module_name = _COMPRESSION_MODULES.get(PurePath(name).suffix.lower())
    if module_name is None:
        return nullcontext(stream)
    return importlib.import_module(module_name).open(stream, mode)


def get_suffix(name: StrPath) -> str:
    """Return the suffix under any compression, in lower case: `.csv` for `A.CSV.gz`."""
    path = PurePath(os.fspath(name).lower())
    return PurePath(path.stem).suffix if path.suffix in _COMPRESSION_MODULES else path.suffix


@contextmanager
def _translate_read_errors(name: StrPath) -> Generator[None]:
    try:
        yield
    except PermissionError as error:
        raise UnreadableError(f"{name}: {error.strerror}") from error
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from error
    except (EOFError, zlib.error, lzma.LZMAError, ZstdError, zipfile.BadZipFile, tarfile.TarError) as error:
        raise InputError(f"{name} is cut off or damaged: {error}") from error


class Source:
    """One stream of bytes: a file, a member of an archive or standard input. It can be read once.

    Attributes:
        name: What messages call the stream.
        suffix: The suffix of `name` under any compression, in lower case.
        is_explicit: Whether the user named the stream, as opposed to a directory or an archive that holds it.
    """

    def __init__(
        self, name: str, open_raw: Callable[[], AbstractContextManager[IO[bytes]]], *, is_explicit: bool = True
    ) -> None:
        self.name = name
        self.suffix = get_suffix(name)
        self.is_explicit = is_explicit
        self._open_raw = open_raw
        self._chunks = self._generate_chunks(name, open_raw)

    @staticmethod
    def _generate_chunks(name: str, open_raw: Callable[[], AbstractContextManager[IO[bytes]]]) -> Generator[bytes]:
        with _translate_read_errors(name), open_raw() as raw, open_compressed(raw, name) as stream:
            yield from iter(partial(stream.read, BLOCK_BYTES), b"")

    @cached_property
    def _peeked_chunks(self) -> list[bytes]:
        return [next(self._chunks, b"")]

    def close(self) -> None:
        """Close the stream, however much of it has been read."""
        self._chunks.close()

    def peek_bytes(self) -> bytes:
        """Return the first `BLOCK_BYTES` bytes without consuming them."""
        return self._peeked_chunks[0]

    def _peek_chunks(self) -> Iterator[bytes]:
        yield from self._peeked_chunks
        for chunk in self._chunks:
            self._peeked_chunks.append(chunk)
            yield chunk

    def peek_lines(self, count: int, encoding: str = "utf-8") -> list[str]:
        """Return the first `count` lines, with their line ends, without consuming them."""
        blocks = align_to_lines(decode_chunks(self._peek_chunks(), self.name, encoding), self.name)
        return list(islice(iterate_lines(blocks), count))

    def read_chunks(self) -> Iterator[bytes]:
        """Yield the decompressed bytes."""
        return filter(None, chain(self._peeked_chunks, self._chunks))

    def open_seekable(self) -> AbstractContextManager[IO[bytes]]:
        """Open the bytes for random access. Only a regular, uncompressed file is not read into memory."""
        if Path(self.name).is_file() and Path(self.name).suffix.lower() not in _COMPRESSION_MODULES:
            with _translate_read_errors(self.name):
                return self._open_raw()
        return io.BytesIO(b"".join(self.read_chunks()))

    def read_blocks(self, encoding: str = "utf-8") -> Iterator[str]:
        """Yield the text in blocks that may end anywhere."""
        return decode_chunks(self.read_chunks(), self.name, encoding)

    def read_line_blocks(self, encoding: str = "utf-8") -> Iterator[str]:
        """Yield the text in blocks of whole lines."""
        return align_to_lines(self.read_blocks(encoding), self.name)

    def read_lines(self, encoding: str = "utf-8") -> Iterator[str]:
        """Yield every line, with its line end."""
        return iterate_lines(self.read_line_blocks(encoding))


def iterate_lines(blocks: Iterable[str]) -> Iterator[str]:
    """Yield the lines, with their line ends, of blocks of whole lines."""
    return chain.from_iterable(map(io.StringIO, blocks))


def _check_signature(chunk: bytes, name: str) -> None:
    for signature, format_name in _BINARY_SIGNATURES.items():
        if chunk.startswith(signature):
            raise UnreadableError(f"{name}, line 1: a binary file, {format_name}, which is not supported here")


def decode_chunks(chunks: Iterable[bytes], name: str, encoding: str, errors: str = "strict") -> Iterator[str]:
    r"""Yield the text of `chunks`, with no byte-order mark and with `\n` for every kind of line end.

    Raises:
        UnreadableError: If the bytes are binary or not valid in `encoding`.
    """
    check_encoding(encoding)
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(codec)(errors), translate=True)
    line_number = 1

    def decode_chunk(chunk: bytes, *, is_final: bool) -> str:
        try:
            text = decoder.decode(chunk, is_final)
        except UnicodeDecodeError as error:
            error_line = line_number + error.object.count(b"\n", 0, error.start)
            subject = "a binary file, or text that is" if b"\0" in chunk else "the text is"
            raise UnreadableError(
                f"{name}, line {error_line}: {subject} not {encoding}; set `encoding` (cp1252, utf-16, …)"
            ) from None
        if "\0" in text:
            error_line = line_number + text.count("\n", 0, text.index("\0"))
            raise UnreadableError(
                f"{name}, line {error_line}: a NUL byte, so this is a binary file or needs another `encoding`"
            )
        return text

    for index, chunk in enumerate(chunks):
        if index == 0:
            _check_signature(chunk, name)
        text = decode_chunk(chunk, is_final=False)
        line_number += text.count("\n")
        yield text
    yield decode_chunk(b"", is_final=True)


def align_to_lines(blocks: Iterable[str], name: str) -> Iterator[str]:
    """Regroup blocks of text so that each ends with a line end."""
    pending = []
    for block in blocks:
        head, newline, tail = block.rpartition("\n")
        if newline:
            yield "".join([*pending, head, newline])
            pending.clear()
        pending.append(tail)
        if sum(map(len, pending)) > MAX_LINE_LENGTH:
            raise InputError(f"{name}: a line is longer than the limit of {MAX_LINE_LENGTH:,} characters")
    if any(pending):
        yield "".join([*pending, "\n"])


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_NAMES


def warn_skipped(descriptions: list[str], kind: str) -> None:
    """Warn once about skipped files of one `kind`, and name the first few."""
    if not descriptions:
        return
    listing = "; ".join(descriptions[:_MAX_NAMED_FILES])
    if len(descriptions) > _MAX_NAMED_FILES:
        listing += f"; and {len(descriptions) - _MAX_NAMED_FILES:,} more"
    warn_input(f"skipped {len(descriptions):,} {kind}: {listing}")


def _list_directory(root: Path, output_paths: Collection[Path]) -> list[Path]:
    """Return the regular files under `root` in order of name, except `output_paths`, and report other entries."""
    hidden, irregular = [], []
    visited = set()  # links can form a cycle
    output_names = {path.name for path in output_paths}

    def walk_directory(directory: Path) -> Iterator[Path]:
        visited.add(directory.resolve())
        with _translate_read_errors(directory), os.scandir(directory) as scan:
            listing = sorted(scan, key=lambda item: item.name)
        for item in listing:
            entry = directory / item.name
            if _is_hidden(item.name):
                if not item.name.startswith(".jaxnets-"):  # the lock or the temporary copy of an output
                    hidden.append(str(entry))
            elif item.is_file(follow_symlinks=False) and item.name not in output_names:
                yield entry  # the common case needs no system call
            elif entry.is_file():
                if entry.resolve() not in output_paths:
                    yield entry
            elif not entry.is_dir():
                irregular.append(f"{entry} ({'not a regular file' if entry.exists() else 'a dangling link'})")
            elif not os.access(entry, os.R_OK | os.X_OK):
                irregular.append(f"{entry} (permission denied)")
            elif entry.resolve() not in visited:
                yield from walk_directory(entry)

    files = list(walk_directory(root))
    warn_skipped(hidden, "hidden files or directories")
    warn_skipped(irregular, "directory entries")
    return files


def list_files(paths: Iterable[StrPath], outputs: Collection[StrPath] = ()) -> list[StrPath]:
    """Replace each directory among `paths` by the regular files under it, in order of name.

    Args:
        paths: Files, directories, or `-` for standard input.
        outputs: The run's own outputs, which are left out of a directory's files.
    """
    files: list[StrPath] = []
    output_paths = {Path(output).resolve() for output in outputs}
    for path in paths:
        name = os.fspath(path)
        if name != "-" and not os.path.exists(name):  # noqa: PTH110 (Path("") is the working directory)
            excerpt = name if len(name) < _MAX_PATH_LENGTH else name[:_MAX_PATH_LENGTH] + "…"
            raise InputError(f"{excerpt}: no such file or directory")
        if name != "-" and Path(name).is_dir():
            files += _list_directory(Path(name), output_paths)
        else:
            files.append(path)
    return files


def _iterate_members(name: str) -> Iterator[tuple[str, Callable[[], IO[bytes]]]]:
    """Yield the name and the opener of each regular file in an archive."""
    if name.lower().endswith(".zip"):
        with _translate_read_errors(name), zipfile.ZipFile(name) as archive:
            if any(member.flag_bits & 1 for member in archive.infolist()):
                raise UnreadableError(f"{name} is encrypted; extract it first")
            for member in archive.infolist():
                if not member.is_dir():
                    yield member.filename, partial(archive.open, member)
        return
    with _translate_read_errors(name), tarfile.open(name, "r|*") as tar:
        for member in tar:
            if member.isfile():
                yield member.name, partial(tar.extractfile, member)  # ty: ignore[invalid-yield]


def iterate_sources(path: StrPath, *, is_explicit: bool = True) -> Generator[Source]:
    """Yield a file, or the members of an archive. Each source is closed when the next one is requested."""
    name = os.fspath(path)
    if name == "-":
        sources = [Source("standard input", lambda: nullcontext(sys.stdin.buffer))]
    elif name.lower().endswith((".zip", *_TAR_SUFFIXES)):
        sources = (
            Source(f"{name}/{member_name}", open_member, is_explicit=False)
            for member_name, open_member in _iterate_members(name)
            if not any(map(_is_hidden, PurePath(member_name).parts))
        )
    else:
        sources = [Source(name, partial(open, name, "rb"), is_explicit=is_explicit)]
    for source in sources:
        with closing(source):
            yield source


@contextmanager
def open_source(path: StrPath) -> Generator[Source]:
    """Open a file, or the only member of an archive."""
    with closing(iterate_sources(path)) as sources:
        source = next(sources, None)
        if source is None:
            raise InputError(f"{path} holds no files")
        yield source
        if next(sources, None):
            raise InputError(f"{path} holds several files; extract it and name one")


def read_sources[Item](
    paths: Iterable[StrPath], read: Callable[[Source], Iterable[Item]], outputs: Collection[StrPath] = ()
) -> Iterator[Item]:
    """Yield the items that `read` gives for every stream in `paths`.

    If `read` raises `UnreadableError` for a file in a directory or an archive, the file is skipped and named in a
    warning, unless no file at all is readable.

    Args:
        paths: Files, directories, archives, or `-` for standard input.
        read: Reads one stream.
        outputs: The run's own outputs, which are left out of a directory's files.
    """
    errors = []
    has_readable_source = False
    for path in paths:
        for file in list_files([path], outputs):
            for source in iterate_sources(file, is_explicit=file is path):
                has_items = False
                try:
                    for item in read(source):
                        has_items = True
                        yield item
                except UnreadableError as error:
                    if source.is_explicit:
                        raise
                    errors.append(f"the rest of {error}" if has_items else str(error))
                else:
                    has_readable_source = True
    if errors and not has_readable_source:
        raise UnreadableError(errors[0].removeprefix("the rest of "))
    warn_skipped(errors, "files")


def _is_path(item: object) -> bool:
    if isinstance(item, str):
        return item == "-" or os.path.exists(item) or item.lower().endswith(_FILE_SUFFIXES)  # noqa: PTH110
    return isinstance(item, os.PathLike)


def as_paths(data: object) -> list[StrPath]:
    """Return the paths that `data` is: a lone string or `Path`, or a list of only `Path`s and file names. Else `[]`."""
    if isinstance(data, str | os.PathLike):
        return [data]
    if isinstance(data, list | tuple) and all(map(_is_path, data)):
        return list(data)
    return []


def collect_paths(*inputs: object) -> list[StrPath]:
    """Return all the paths among a function's `inputs`, which may also be in-memory data or `None`."""
    return [path for data in inputs for path in as_paths(data)]
