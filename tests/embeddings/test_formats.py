import csv
import gzip
import pickle
import stat
from pathlib import Path

import numpy as np
import pytest

from jaxnets.data import sources
from jaxnets.embeddings import WordVectors, load
from jaxnets.errors import InputError, InputWarning

ROWS = np.array([[1, -2.5], [0.001, 4]], "<f4")
BINARY_ROWS = [b"the " + ROWS[0].tobytes(), "é ".encode() + ROWS[1].tobytes()]


def load_content(content, name="v", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load(name, **options)


@pytest.mark.parametrize("name", ["v", "v.gz"])
@pytest.mark.parametrize("format", ["word2vec", "word2vec-binary", "fasttext", "glove"])
def test_round_trips_are_exact(format, name, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 300)
    rng = np.random.default_rng(0)
    words = ["7", "no\u00a0break", "\u00a0", "東京", "nan", '"', "a\x85b", *(f"w{index}" for index in range(49))]
    model = WordVectors.from_arrays(words, rng.normal(size=(56, 5)) * 10.0 ** rng.integers(-20, 20, (56, 5)))
    model.export(name, format)
    assert list(load(name)) == words
    assert load(name).vectors.tobytes() == model.vectors.tobytes()


@pytest.mark.parametrize(
    "content",
    [
        "2 2\nthe 1 -2.5\né 1e-3 4\n",
        "2 2\nthe 1.000000 -2.500000 \né 0.001000 4.000000 \n",
        "\ufeff2 2\r\nthe 1 -2.5\r\n\r\né .001 +4\r\n\r\n",
        "\n2 2\nthe 1 -2.5\né 1e-3 4\n",
        "the\t1\t-2.5\né  1E-03  4\n",
        b"2 2\n" + b"".join(BINARY_ROWS),
        b"2 2\n" + b"\n".join(BINARY_ROWS) + b"\n",
    ],
)
def test_each_tools_dialect(content):
    model = load_content(content)
    assert list(model) == ["the", "é"]
    assert model.vectors.tolist() == ROWS.tolist()


def test_a_missing_final_line_end_gets_a_warning():
    with pytest.warns(InputWarning, match="cut off"):
        assert load_content("2 2\nthe 1 -2.5\né 1e-3 4").vectors.tolist() == ROWS.tolist()


def test_irregular_keys():
    assert list(load_content("a 1 2\n. . . 3 4\n")) == ["a", ". . ."]
    assert list(load_content("é 1 2\n".encode("cp1252"), encoding="cp1252")) == ["é"]
    truncated_word = ("語" * 33).encode()[:98]
    assert list(load_content(b"1 2\n" + truncated_word + b" " + ROWS[0].tobytes())) == ["語" * 32]
    with pytest.warns(InputWarning, match="1 repeated words"):
        assert load_content("a 1 2\nb 3 4\na 5 6\n").vectors.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "content",
    [
        "3 2\ntea 1 2\n  3 4\nmilk 5 6\n",
        "3 2\n 3 4\ntea 1 2\nmilk 5 6\n",
        " 3.5 4\ntea 1 2\nmilk 5 6\n",
        b"3 2\n " + np.float32([3, 4]).tobytes() + b"tea " + np.float32([1, 2]).tobytes() + b"milk \0\0\xa0@\0\0\xc0@",
    ],
)
def test_a_blank_key_is_skipped_and_counted(content):
    with pytest.warns(InputWarning, match="skipped 1 vectors with a blank key"):
        model = load_content(content)
    assert model.vectors.tolist() == [[1, 2], [5, 6]]
    assert model.similar("tea", 1)[0].word == "milk"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("Some prose here.\n", "not a jaxnets model or a vector file"),
        ("3 2\na 1 2\nb 3 4\n", "declares 3 vectors, but it holds 2; the file is cut off"),
        ("a 1 2\nb 3 ", "line 2: 1 numbers where 2 are expected"),
        ("a 1 2\n7 3\n", "line 2: 1 numbers where 2 are expected"),
        ("a 1 2\nb 3 x\n", "line 2: 'x' is not a number"),
        ("a 1 2\nb 3 4 5\n", "line 2: more than the 2 numbers"),
        ("a 1 2\nb nan 4\n", "'b' holds a number that is not finite"),
        (b"2 2\n" + b"".join(BINARY_ROWS)[:-1], "cut off or damaged, in vector 2"),
        ("é 1 2\n".encode("cp1252"), "line 1.*`encoding`"),
        ("99999999999999 300\na 1\n", "GB of memory"),
        (pickle.dumps({}), "save_word2vec_format"),
    ],
)
def test_invalid_files_are_refused(content, message):
    with pytest.raises(InputError, match=message):
        load_content(content)


def test_a_compressed_pickle_is_refused():
    with pytest.raises(InputError, match="save_word2vec_format"):
        load_content(gzip.compress(pickle.dumps({})), "v.gz")


@pytest.mark.parametrize("format", ["word2vec", "word2vec-binary", "glove", "projector"])
def test_a_key_that_the_format_cannot_hold_stops_the_export(format):
    with pytest.raises(InputError, match="can't hold"):
        WordVectors.from_arrays(["valid", "two\nlines"], ROWS).export("v", format)
    assert not Path("v").exists()


def test_a_projector_export_replaces_an_earlier_one():
    WordVectors.from_arrays(["old"], [[1]]).export("board", "projector")
    WordVectors.from_arrays(["new york", "é"], ROWS).export("board", "projector")
    assert Path("board/metadata.tsv").read_text() == "new york\né\n"
    assert np.loadtxt("board/vectors.tsv", np.float32, delimiter="\t").tolist() == ROWS.tolist()
    assert 'tensor_path: "vectors.tsv"' in Path("board/projector_config.pbtxt").read_text()


@pytest.mark.parametrize("name", ["vectors.tsv", "metadata.tsv", "projector_config.pbtxt"])
def test_a_projector_export_replaces_no_other_file(name):
    Path(name).write_text("a\t1\t2\n")
    with pytest.raises(InputError, match=f"{name} exists and is not from an earlier export"):
        load(name).export(".", "projector")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "a\t1\t2\n")]


def test_an_export_never_replaces_a_model(word_vectors):
    word_vectors.save("m")
    with pytest.raises(InputError, match="is a jaxnets model"):
        word_vectors.export("m")


def test_outputs_are_no_more_readable_than_the_vectors():
    Path("private").touch(0o600)
    model = load_content("a 1 2\nb 3 4\n", "private")
    model.export("v.txt")
    model.export("board", "projector")
    model.export_neighbours("near.csv")
    model.plot(["a"], "p.svg")
    model.compress().save("small")
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path().rglob("*") if path.is_file()} == {0o600}


def test_a_neighbour_table_escapes_formulas():
    WordVectors.from_arrays(["=1+1", "a,b"], [[1, 0], [1, 1]]).export_neighbours("near.csv")
    _, *rows = csv.reader(Path("near.csv").read_text().splitlines())
    assert rows == [["'=1+1", "a,b", "1", "0.7071"], ["a,b", "'=1+1", "1", "0.7071"]]
