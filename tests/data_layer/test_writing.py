import csv
import gzip
import json
from pathlib import Path

import pytest

from jaxnets.data.writing import escape_formula, write_table, write_text
from jaxnets.errors import InputError

ROWS = [("=1+1", -0.5), ('a,\t"b"', 2)]


@pytest.mark.parametrize("text", ["=1+1", "+cmd", " -1+1", "@SUM(A1)", "\tx"])
def test_formulas_are_escaped(text):
    assert escape_formula(text) == "'" + text


@pytest.mark.parametrize("text", ["", "a=b", "-7", "-1.5e-07"])
def test_other_text_is_unchanged(text):
    assert escape_formula(text) == text


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv.gz", ","), ("a.TSV.gz", "\t")])
def test_delimited_tables(name, delimiter):
    write_table(name, ["key", "score"], ROWS)
    with gzip.open(name, "rt") as file:
        assert list(csv.reader(file, delimiter=delimiter)) == [["key", "score"], ["'=1+1", "-0.5"], ['a,\t"b"', "2"]]


def test_json_lines_are_exact():
    write_table("a.jsonl", ["key", "score"], ROWS)
    assert [tuple(json.loads(line).values()) for line in Path("a.jsonl").read_text().splitlines()] == ROWS


def test_csv_is_not_written_under_another_formats_name():
    with pytest.raises(InputError, match="parquet is not an output format"):
        write_table("a.parquet", ["key", "score"], ROWS)


def test_an_input_is_neither_replaced_nor_exposed():
    Path("private.txt").touch(0o600)
    with pytest.raises(InputError, match="also an input"):
        write_text("private.txt", ["a"], ["private.txt"])
    write_text("a.txt", ["é", b"\n"], ["private.txt"])
    assert Path("a.txt").read_bytes() == "é\n".encode()
    assert Path("a.txt").stat().st_mode & 0o777 == 0o600


def test_a_failed_write_keeps_the_old_file():
    def generate_parts():
        yield "new"
        raise InputError("bad row")

    write_text("a.txt", ["old"])
    with pytest.raises(InputError, match="bad row"):
        write_text("a.txt", generate_parts())
    assert Path("a.txt").read_text() == "old"
