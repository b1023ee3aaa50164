import bz2
import gzip
import io
import lzma
import random
import sys
import tarfile
import zipfile
from compression import zstd
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from jaxnets.data import documents, sources
from jaxnets.data.documents import CorpusReader, LineReader
from jaxnets.data.tokenizer import Tokenizer
from jaxnets.errors import InputError, InputWarning

TEXT = "Red fish, blue fish\nünë café\n"
DOCUMENTS = [["red", "fish", "blue", "fish"], ["ünë", "café"]]


def read_tokens(data, **options):
    """Return the tokens of each non-empty document."""
    reader = CorpusReader(**options)
    token_lists = [[]]
    for chunk in reader.read_chunks(data):
        if isinstance(chunk, str):
            chunk = [token for line in chunk.split("\n") for token in [*reader.tokenizer(line), None]][:-1]
        for token in chunk:
            if token is None:
                token_lists.append([])
            else:
                token_lists[-1].append(token)
    return list(filter(None, token_lists))


def write_file(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.mark.filterwarnings("ignore::jaxnets.errors.InputWarning")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", TEXT.rstrip()),
        ("a.txt", "\ufeff" + TEXT.replace("\n", "\r\n\r\n")),
        ("a", TEXT.replace("\n", "\r")),
        ("a.GZ", gzip.compress(TEXT.encode())),
        ("a.txt.bz2", bz2.compress(TEXT.encode())),
        ("a.xz", lzma.compress(TEXT.encode())),
        ("a.zst", zstd.compress(TEXT.encode())),
        ("a.jsonl", '{"id": 1, "text": "Red fish, blue fish"}\n\n{"text": null}\n{"Text": "\\u00fcnë café"}'),
        ("a.jsonl.gz", gzip.compress('{"text": ["Red fish, blue fish", "ünë café"]}'.encode())),
        ("a.csv", 'id,text\n1,"Red fish, blue fish"\n2,ünë café\n'),
        ("a.CSV", "My export\r\n\r\nID; Text \r\n1;Red fish, blue fish\r\n;\r\n2;ünë café\r\n"),
        ("a.csv", 'text,id\n"Red fish, ""blue"" fish\nünë café",1\n'),
        ("a.csv", "text\n" + TEXT),
        ("a.tsv", 'id\ttext\n1\t"Red fish, blue fish\n2\tünë café\n'),
    ],
)
def test_file_formats(name, content):
    assert read_tokens(write_file(name, content)) == DOCUMENTS


def test_other_encodings_and_fields():
    assert read_tokens(write_file("a.txt", TEXT.encode("utf-16")), encoding="utf-16") == DOCUMENTS
    table = write_file("a.data", "title|id|body\nRed fish, blue fish|7|ünë café\n")
    with pytest.warns(InputWarning, match="left out the columns 'id'"):
        assert read_tokens(table, fields=["title", "body"], format="csv") == DOCUMENTS


def test_directories_archives_and_standard_input(monkeypatch):
    first, second = TEXT.splitlines()
    Path("in/deep").mkdir(parents=True)
    paths = [write_file("in/a.txt", first), write_file("in/deep/b.txt", second)]
    Path("in/deep/loop").symlink_to("..")
    with zipfile.ZipFile("a.zip", "w") as archive, tarfile.open("a.tar.gz", "w:gz") as tar:
        for path in paths:
            archive.write(path)
            tar.add(path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    for data in ["in", paths, Path("in").rglob("*.txt"), "a.zip", "a.tar.gz", "-"]:
        assert sorted(read_tokens(data)) == DOCUMENTS
    write_file("in/.DS_Store", b"\0\0")
    with pytest.warns(InputWarning, match="skipped 1 hidden"):
        assert read_tokens("in") == DOCUMENTS


def test_generators_and_token_lists():
    assert read_tokens(line for line in TEXT.splitlines()) == DOCUMENTS
    token_lists = [["New York", "A,", ""], ["e\u0301", "x\ny"], ["San José"]]
    assert read_tokens(iter(token_lists)) == token_lists
    assert read_tokens({"text": token_lists}, tokenizer=Tokenizer.WHITESPACE) == token_lists


def test_missing_texts_are_counted_and_skipped():
    first, second = TEXT.splitlines()
    texts = [first, None, second]
    frame = pd.DataFrame({"text": texts})
    frame.to_parquet("a.parquet")
    columns = [texts, frame["text"], frame["text"].astype("string"), pl.Series(texts), pa.chunked_array([texts])]
    tables = [frame, pl.DataFrame({"text": texts}), pa.table({"text": texts}), ({"text": text} for text in texts)]
    csv_file = write_file("a.csv", f'text,id\n"{first}",1\n,2\n{second},3\n')
    for data in [*columns, *tables, "a.parquet", csv_file]:
        with pytest.warns(InputWarning) as warnings:
            assert read_tokens(data) == DOCUMENTS
        assert "skipped 1 missing texts" in str(warnings[-1].message)


@pytest.mark.parametrize("block_bytes", [7, 64, 1000])
def test_documents_do_not_depend_on_block_boundaries(monkeypatch, block_bytes):
    monkeypatch.setattr(sources, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(documents, "MAX_TOKEN_LENGTH", block_bytes)
    rng = random.Random(block_bytes)
    lines = [[f"é{rng.randrange(1000)}" for _ in range(rng.randrange(1, 9))] for _ in range(80)]
    text = "\r\n".join(map(" ".join, lines))
    assert read_tokens(write_file("a.txt", text)) == read_tokens([text]) == lines


def test_line_reader_keeps_blank_lines_and_whitespace():
    expected = [" a  b", "", "c"]
    assert list(LineReader().read_lines(write_file("a.txt", " a  b\r\n\r\nc"))) == expected
    assert list(LineReader().read_lines([" a  b\r\n\r\n", "c", ["d", "e"]])) == [*expected, ["d", "e"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", TEXT.encode("cp1252"), r"a\.txt, line 2: .*`encoding`"),
        ("a.txt", "plain".encode("utf-16-le"), r"a\.txt, line 1: .*`encoding`"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0", r"a\.png, line 1: a binary file"),
        ("a.gz", gzip.compress(TEXT.encode())[:-9], r"a\.gz is cut off"),
        ("a.zip", "no archive", r"a\.zip is cut off or damaged"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "line 2: not JSON Lines"),
        ("a.jsonl", '{"body": "a"}', "no column 'text'; the columns are 'body'.*`field`"),
        ("a.jsonl", '{"text": {"en": "a"}}', "line 1: .*'en'"),
        ("a.csv", "id,body\n1,a\n", "the columns are 'id', 'body'.*`field`"),
        ("a.csv", "id,text\n1,a, b\n", "line 2: 3 cells"),
        ("a.csv", 'id,text\n1,a\n2,"b\n3,c\n', "line 3: a quote is not closed"),
    ],
)
def test_invalid_file_is_named_with_the_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        read_tokens(write_file(name, content))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("missing", "missing: no such file"),
        (["here.txt", "missing.txt"], r"missing\.txt: no such file"),
        (["text", 7], "document 2 is int"),
        ([["a", 7]], "document 1: tokens must be strings"),
        (None, "not NoneType"),
    ],
)
def test_invalid_arguments(data, message):
    write_file("here.txt", TEXT)
    with pytest.raises(InputError, match=message):
        read_tokens(data)
