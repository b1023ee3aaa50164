import bz2
import gzip
import io
import lzma
import os
import subprocess
import sys
import tarfile
import zipfile
from compression import zstd
from pathlib import Path

import pytest

from jaxnets.data import sources
from jaxnets.data.options import TableOptions
from jaxnets.data.sources import Source, as_paths, collect_paths, open_source, read_sources
from jaxnets.errors import InputError, InputWarning

TEXT = "red fox\ncafé\n"
LINES = ["red fox\n", "café\n"]


def read_lines(*paths, encoding="utf-8", outputs=()):
    return list(read_sources(paths, lambda source: source.read_lines(encoding), outputs))


@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", TEXT.rstrip().encode()),
        ("a.txt", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a", TEXT.replace("\n", "\r").encode()),
        ("a.GZ", gzip.compress(TEXT.encode(), mtime=0)),
        ("a.txt.bz2", bz2.compress(TEXT.encode())),
        ("a.xz", lzma.compress(TEXT.encode())),
        ("a.zst", zstd.compress(TEXT.encode())),
    ],
)
def test_peeking_consumes_nothing(monkeypatch, name, content, block_bytes):
    monkeypatch.setattr(sources, "BLOCK_BYTES", block_bytes)
    Path(name).write_bytes(content)
    with open_source(name) as source:
        assert source.peek_lines(1) == LINES[:1]
        assert source.peek_lines(9) == LINES
        assert list(source.read_lines()) == LINES


def test_archives_and_standard_input(monkeypatch):
    Path("a.txt").write_text(LINES[0])
    Path("b.txt").write_text(LINES[1])
    with zipfile.ZipFile("a.zip", "w") as archive, tarfile.open("a.tar.gz", "w:gz") as tar:
        for name in ["a.txt", "b.txt"]:
            archive.write(name)
            tar.add(name)
        archive.writestr("__MACOSX/._a.txt", b"\0")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    for path in ["a.zip", "a.tar.gz", "-"]:
        assert read_lines(path) == LINES
    with pytest.raises(InputError, match="holds several files"), open_source("a.zip"):
        pass


def test_a_directory_is_read_around_its_unreadable_entries():
    Path("in/deep").mkdir(parents=True)
    Path("in/a.txt").write_text(LINES[0])
    Path("in/deep/b.txt").write_text(LINES[1])
    Path("in/output.txt").write_text("not input")
    Path("in/deep/cycle").symlink_to("..")
    Path("in/dangling").symlink_to("absent")
    Path("in/.hidden").write_text("secret")
    Path("in/binary").write_bytes(b"\x7fELF\0")
    Path("in/windows.txt").write_bytes(TEXT.encode("cp1252"))
    os.mkfifo("in/fifo")
    with pytest.warns(InputWarning) as caught:
        assert read_lines("in", outputs=["in/output.txt"]) == LINES
    notes = "\n".join(str(warning.message) for warning in caught)
    for expected in [
        "skipped 1 hidden files or directories: in/.hidden",
        "in/dangling (a dangling link)",
        "in/fifo (not a regular file)",
        "in/binary, line 1: a NUL byte",
        "in/windows.txt, line 2: the text is not utf-8",
    ]:
        assert expected in notes


def test_a_file_that_fails_late_is_named_as_partly_read(monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 8)
    Path("in").mkdir()
    Path("in/a.txt").write_bytes(TEXT.encode("cp1252"))
    with pytest.raises(InputError, match=r"^in/a\.txt, line 2"):
        read_lines("in")
    Path("in/b.txt").write_text(LINES[1])
    with pytest.warns(InputWarning, match=r"the rest of in/a\.txt, line 2"):
        assert read_lines("in") == LINES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", TEXT.encode("cp1252"), r"a\.txt, line 2: .*`encoding`"),
        ("a.txt", "plain".encode("utf-16-le"), r"a\.txt, line 1: .*`encoding`"),
        ("a.pdf", b"%PDF-1.7\n\xe2\xe3", r"a\.pdf, line 1: a binary file, a PDF document, which is not supported"),
        ("a.gz", gzip.compress(TEXT.encode(), mtime=0)[:-9], r"a\.gz is cut off"),
        ("a.zip", b"no archive", r"a\.zip is cut off or damaged"),
    ],
)
def test_a_named_file_is_never_skipped(name, content, message):
    Path("good.txt").write_text(TEXT)
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_lines("good.txt", name)


def test_other_encodings():
    source = Source("a", lambda: io.BytesIO(TEXT.encode("utf-16")))
    assert list(source.read_lines("utf-16")) == LINES
    with pytest.raises(InputError, match="`encoding` 'hex' is not a text encoding"):
        TableOptions(encoding="hex")


def test_paths_are_told_from_texts():
    Path("notes").write_text(TEXT)
    assert as_paths("any text") == ["any text"]
    assert as_paths(["notes", "absent.csv", Path("a"), "-"]) == ["notes", "absent.csv", Path("a"), "-"]
    assert as_paths(["notes", "a sentence"]) == []
    assert collect_paths(None, "a", ["notes"], [{"text": "b"}]) == ["a", "notes"]


def test_imports_stay_light():
    modules = ", ".join(f"jaxnets.data.{name}" for name in ["sources", "writing", "schema", "delimited", "numbers"])
    program = f"import sys, {modules}; print([name for name in ('pyarrow', 'jax') if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
