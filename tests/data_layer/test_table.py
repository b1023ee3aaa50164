import gzip
import io
import json
import re
import sys
import warnings
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from jaxnets.data import Column, Fields, Schema, read_batches, read_table, sources
from jaxnets.data.delimited import detect_delimiter
from jaxnets.data.table import is_table, matches_schema
from jaxnets.errors import InputError, InputWarning

DOCUMENTS = Schema(
    [
        Column("id", "id", aliases=["doc_id"], guesses=["url"], option="id", optional=True),
        Column("text", aliases=["query"], option="field"),
    ],
    positional=["id", "text"],
    scalar="text",
    index="id",
)
TEXTS = Schema([Column("text")], scalar="text", keep_blank_rows=True)


def make_ranking_schema(label=None, fields=()):
    columns = [
        Column("query", "id", aliases=["qid"]),
        Column("label", "number", guesses=["score", "target"], override=label, option="label"),
        Column("document", "id", optional=True),
    ]
    return Schema(columns, Fields("number", fields, missing="keep"))


def write_file(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def read_with_notes(source, schema, **options):
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
        table = read_table(source, schema, **options)
    return table, "\n".join(str(warning.message) for warning in caught)


def list_documents(table):
    return list(zip(table.to_list("id"), table.to_list("text"), strict=True))


def read_column(cells, kind, **options):
    return read_table({"x": cells}, Schema([Column("x", kind, **options)])).to_list("x")


@pytest.mark.parametrize("block_bytes", [5, 1 << 20])
@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("a.csv", 'id,text\n1,"red, fox"\n2,café\n', ""),
        ("a.csv", '\ufeff"Text", "Doc ID",\r\n"red, fox", 1,\r\n\r\n,,\r\ncafé,2\r\n\r\n', ""),
        ("a.csv", "Export\n\nID; Text \n1;red, fox\n;\n2;café", r"skipped 1 rows above the header .*line 1\)"),
        ("a.csv", "id|text\n1|red, fox\n\ufeffid|text\n2|café\n", r"skipped 1 repeated headers .*line 3\)"),
        ("a.csv", ',id,text,note\n0,1,"red, fox",x\n1,2,café\n', "left out the columns 'note', 'Unnamed: 0'"),
        ("a.csv", "url;text\n1;red, fox\n2;café\n", "using the column 'url' as the id; to use another, set `id`"),
        ("q.csv", "topic_id;query\n1;red, fox\n2;café\n", "using the column 'topic_id' as the id.*"),
        ("a.tsv", " 1 \tred, fox\t\n2\tcafé\t\n", "found no header, so the columns are read as 'id', 'text'.*"),
        ("a.tsv.gz", gzip.compress("id\ttext\n1\tred, fox\n2\tcafé".encode()), ""),
        ("a.jsonl", '{"id": 1.0, "text": "red, fox"}\n\n\ufeff{"ID": "2", "Text": "caf\\u00e9"}', ""),
        ("a.json", '[\n {"id": 1, "text": "red, fox"},\n {"id": 2, "text": "café"}\n]', ""),
        ("a", '{"id": 1, "text": "red, fox"}\n{"id": 2, "text": "café"}', ""),
    ],
)
def test_files_as_users_save_them(monkeypatch, name, content, note, block_bytes):
    monkeypatch.setattr(sources, "BLOCK_BYTES", block_bytes)
    table, notes = read_with_notes(write_file(name, content), DOCUMENTS)
    assert list_documents(table) == [("1", "red, fox"), ("2", "café")]
    assert re.fullmatch(note, notes)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('d1\t"The kite.\nd2\tThe boat.\nd3\tThe barn."\n', ['"The kite.', "The boat.", 'The barn."']),
        ('d1\t"Go" she said\nd2\t"open\n', ['"Go" she said', '"open']),
        ('d1\t"two\nlines"\nd2\t"a ""b""\tc"\n', ["two\nlines", 'a "b"\tc']),
    ],
)
@pytest.mark.parametrize("header", ["id\ttext\n", ""])
def test_a_quote_in_tsv_swallows_no_rows(header, content, expected):
    table, _ = read_with_notes(write_file("a.tsv", header + content), DOCUMENTS)
    assert table.to_list("text") == expected


def test_headerless_tsv_takes_any_later_id_and_a_text_that_is_a_column_name():
    table, _ = read_with_notes(write_file("q.tsv", "q1\tkite\nq_two\ttext\n"), DOCUMENTS)
    assert list_documents(table) == [("q1", "kite"), ("q_two", "text")]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "text\nArrived broken\nWorks well\nText, call or mail them: no answer\nGreat, would buy again\n",
            ["Arrived broken", "Works well", "Text, call or mail them: no answer", "Great, would buy again"],
        ),
        ('text\na\n\ntext\n"b, c"\n""\n\n', ["a", "", "text", "b, c", ""]),
        ("Text\n\nid,text\n1,a\n", ["a"]),
    ],
)
def test_one_column_files(content, expected):
    table, _ = read_with_notes(write_file("a.csv", content), TEXTS)
    assert table.to_list("text") == expected


def test_plain_lines():
    path = write_file("a.txt", "red fox\n\nhen\n")
    assert read_table(path, TEXTS, format="text").to_list("text") == ["red fox", "", "hen"]
    schema = Schema(DOCUMENTS.columns, scalar="text", positional=["id", "text"], plain_text=True)
    table = read_table(path, schema)
    assert "id" not in table
    assert table.locations.row_numbers.tolist() == [1, 3]
    assert list_documents(read_table(write_file("a.txt", "id\ttext\n7\then\n"), schema)) == [("7", "hen")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,body\n1,a\n", "line 1: no column 'text'; the columns are 'id', 'body'. Set `field`"),
        ("a.csv", "id,text\n1,a, b\n", "line 2: 3 cells, but the table has 2 columns; put quotes"),
        ("a.csv", 'id,text\n1,"a\nb"\n2\n', "line 4: 1 cells"),
        ("a.csv", 'id,text\n1,a\n2,"b\n3,c\n', "line 3: a quote is not closed"),
        ("a.csv", 'id,text\n1,"a" b\n', "line 2: a quote is not closed or doubled"),
        ("a.csv", "id,text\n\n,x\n", "line 3: the id is empty"),
        ("a.csv", "text,text\na,b\n", "two columns are named 'text'"),
        ("a.csv", "1,2\n3,4\n", "the first row holds numbers"),
        ("a.csv", " \n", r"a\.csv is empty"),
        ("a.csv", "text\né".encode("cp1252"), "line 2: the text is not utf-8; set `encoding`"),
        ("a.tsv", "1\tkite\n2\tboat\ton a lake\n", "line 2: 3 cells"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "line 2: not JSON Lines"),
        ("a.jsonl", '{"text": "a"}\n7', "line 2: not a JSON object"),
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}', "line 2: no field 'text'; its fields are 'body'"),
        ("a.jsonl", '{"text": "a"}\n{"text": ["b"]}', "line 2: expected a string or a number"),
        ("a.json", '[{"text": "a"},', "not a valid JSON array"),
        ("a.json", '[{"text": "a"}, 7]', "row 2: not a JSON object"),
        ("a.parquet", "text\na\n", "is not Parquet"),
        ("a.xlsx", "text\na\n", r"is not an \.xlsx workbook"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\0", "a legacy Office document [^`]*not supported[^`]*$"),
    ],
)
def test_bad_files_are_named_with_the_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write_file(name, content), DOCUMENTS)


@pytest.mark.parametrize(
    "data",
    [
        [{"id": 7, "text": "a"}, {"id": np.int64(9), "text": None}],
        [(7, "a"), ["9", float("nan")]],
        {7: "a", 9: {"text": ""}},
        {"id": np.array([7.0, 9.0]), "text": ["a", pd.NA]},
        pd.Series(["a", None], index=[7, 9]),
        pd.DataFrame({"id": [7, 9], "text": ["a", None]}).set_index("id"),
        pd.DataFrame({"id": [7, "9"], "text": pd.Categorical(["a", None])}, index=[5, 3]),
        pl.DataFrame({"id": [7, 9], "text": pl.Series(["a", None], dtype=pl.Categorical)}),
        {"id": pl.Series([7, 9]), "text": pa.chunked_array([["a"], [""]])},
        pa.table({"id": [7, 9], "text": ["a", None]}),
    ],
)
def test_tables_in_memory(data):
    table = read_table(data, DOCUMENTS)
    assert list_documents(table) == [("7", "a"), ("9", "")]
    assert table.get_location(1) == "row 2"


@pytest.mark.parametrize("make_data", [list, iter, np.array, pl.Series, pytest.param(pa.array, id="arrow")])
def test_texts_in_memory(make_data):
    assert list_documents(read_table(make_data(["a b", "c d"]), DOCUMENTS)) == [(None, "a b"), (None, "c d")]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "not NoneType"),
        ([("1", "a", "b")], r"row 1: expected \(id, text\) or a single text or a dictionary"),
        ({"id": [1], "text": ["a", "b"]}, "column 'id' has 1 rows, but column 'text' has 2"),
        ("absent.csv", "absent.csv: no such file"),
    ],
)
def test_bad_arguments(data, message):
    with pytest.raises(InputError, match=message):
        read_table(data, DOCUMENTS)


def test_no_rows():
    assert read_table([], make_ranking_schema(fields=["a"])).to_matrix().shape == (0, 1)
    assert read_table(write_file("a.csv", "query,label,a,b\n"), make_ranking_schema()).to_matrix().shape == (0, 2)


def test_is_table():
    assert all(map(is_table, ["a.csv", [{"a": 1}], {"a": [1]}, pd.DataFrame(), pl.DataFrame(), pa.table({})]))
    assert not any(map(is_table, [[], ["some text"], np.ones((2, 2)), ([1], [2]), pd.Series([1]), {"a": "b"}]))


def test_the_label_is_never_guessed_in_silence():
    path = write_file("t.csv", "query,document,target,score,length\nq,a,1,2.5,10\nq,b,0,3.5,20\n")
    with pytest.raises(InputError, match="could be any of the columns 'score', 'target'; to choose one, set `label`"):
        read_table(path, make_ranking_schema())
    table = read_table(path, make_ranking_schema(label="target"))
    assert table.to_list("label") == [1, 0]
    assert list(table.fields) == ["score", "length"]
    table, notes = read_with_notes(path, make_ranking_schema(fields=["score", "length"]))
    assert table.headers["label"] == "target"
    assert "using the column 'target' as the label" in notes
    with pytest.raises(InputError, match="`field` must not name the label's column"):
        read_table(path, make_ranking_schema(label="target", fields=["target"]))


@pytest.mark.parametrize("block_bytes", [8, 1 << 20])
def test_late_json_keys_are_fields(monkeypatch, block_bytes):
    monkeypatch.setattr(sources, "BLOCK_BYTES", block_bytes)
    path = write_file("r.jsonl", '{"query":"q","label":1,"a":1}\n{"query":"q","label":0,"a":2.5,"b":5}\n')
    table = read_table(path, make_ranking_schema())
    assert list(table.fields) == ["a", "b"]
    np.testing.assert_array_equal(table.to_matrix(), [[1, np.nan], [2.5, 5]])


def test_id_columns_are_no_fields():
    row = {"query": "q", "qid": 1, "label": 1, "user_id": 3, "itemId": 4, "Unnamed: 0": 0, "paid": 1}
    table, notes = read_with_notes([row], make_ranking_schema())
    assert list(table.fields) == ["paid"]
    assert notes == "left out the columns 'qid', 'user_id', 'itemId', 'Unnamed: 0'; `field` names the columns to read"


def test_optional_fields():
    schema = Schema([], Fields("number", ["a", "b"], optional=True, missing="keep"), ignore=["label"])
    table, notes = read_with_notes([{"B": 2, "label": 0}], schema)
    np.testing.assert_array_equal(table.to_matrix(), [[np.nan, 2]])
    assert notes == "1 columns are missing throughout: 'a'"
    with pytest.raises(InputError, match="no column 'a', 'b'"):
        read_table([{"c": 1}], schema)


def test_sniffing_does_not_consume_standard_input(monkeypatch):
    content = b"query,document,label,bm25,length\ntv,a,1,2,3\n16:9 monitor,a,1,2,3\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    with sources.open_source("-") as source:
        assert matches_schema(source, make_ranking_schema())
        assert read_table(source, make_ranking_schema()).to_list("query") == ["tv", "16:9 monitor"]
    with sources.open_source(write_file("letor.csv", "1,qid:1,1:0.5\n")) as source:
        assert not matches_schema(source, make_ranking_schema())


def test_alternative_layouts_and_raw_values():
    schemas = [Schema([Column("turns", "raw")], scalar="turns"), Schema([Column("context"), Column("reply")])]
    turns = ["Hi", {"role": "user", "content": 42}]
    assert read_table([{"Turns": turns}], schemas).to_list("turns") == [turns]
    assert read_table([turns], schemas).to_list("turns") == [turns]
    assert read_table(write_file("a.csv", "reply,context\nb,a\n"), schemas).schema is schemas[1]
    with pytest.raises(InputError, match=r"b\.jsonl, line 1: this table's layout differs"):
        read_table(["a.csv", write_file("b.jsonl", json.dumps({"turns": turns}))], schemas)


def test_several_files_and_unrelated_ones_in_a_directory():
    write_file("in/a.csv", "query,label,Size\nq,1,5\n")
    write_file("in/b.jsonl", '\n{"qid": "r", "label": 0, "size": 6}\n')
    write_file("in/empty.csv", "")
    write_file("in/other.csv", "name,price\ntea,3,4\n")
    write_file("in/package.json", '{\n "name": "x"\n}')
    write_file("in/picture.png", b"\x89PNG\0")
    write_file("in/windows.csv", "query,label,size\né,1,5\n".encode("cp1252"))
    table, notes = read_with_notes("in", make_ranking_schema())
    assert table.to_matrix().tolist() == [[5], [6]]
    assert table.take(np.array([1])).get_location(0) == "in/b.jsonl, line 2"
    for name in ["empty.csv", "other.csv", "package.json", "picture.png", "windows.csv"]:
        assert f"in/{name}" in notes
    with pytest.raises(InputError, match=r"other\.csv, line 1: no column"):
        read_table(["in/a.csv", "in/other.csv"], make_ranking_schema())


def test_batches_skip_and_count_missing_texts(monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 16)
    path = write_file("a.jsonl", '{"text": "a"}\n{"text": null}\n{}\n{"text": ["b", 7]}\n{"text": " "}\n')
    with pytest.warns(InputWarning, match=r"skipped 3 rows with no text \(first: a.jsonl, line 2\)"):
        batches = list(read_batches(path, Schema([Column("text", "texts", missing="skip")])))
    assert [batch.to_list("text") for batch in batches] == [[["a"]], [["b", "7"]]]


def test_workbook_with_a_title_and_several_sheets():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("Data")
    for row in [["Export"], [], ["ID", "Text"], [7, "a"], [], [9.0]]:
        sheet.append(row)
    workbook.save("a.xlsx")
    table, notes = read_with_notes("a.xlsx", DOCUMENTS)
    assert list_documents(table) == [("7", "a"), ("9", "")]
    assert table.get_location(1) == "a.xlsx, row 6"
    assert "read the sheet 'Data', and left out 'Sheet'" in notes


def test_xlsx_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r"jaxnets\[xlsx\]"):
        read_table(write_file("a.xlsx", b"PK"), DOCUMENTS)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([["0,5", "1.200"], ["2", "30"]], [[0.5, 1200], [2, 30]]),
        ([["0,5", "1.200"], ["2", "0.25"]], [[0.5, 1.2], [2, 0.25]]),
        ([["2", "1.200"]] * 20_000 + [["0,5", "1.000"]], [[2, 1200]] * 20_000 + [[0.5, 1000]]),
        ([["1,200.5", "1.200"], ["2", "30"]], [[1200.5, 1.2], [2, 30]]),
        ([["1.234.567", "1.234,5"], ["2.000", "−1 000"]], [[1234567, 1234.5], [2000, -1000]]),
        ([[True, "FALSE"], ["1e3", "+2"]], [[1, 0], [1000, 2]]),
    ],
)
def test_a_point_groups_thousands_only_beside_decimal_commas(rows, expected):
    schema = Schema([], Fields("number", ["a", "b"]), positional=["a", "b"])
    assert read_table(rows, schema).to_matrix().tolist() == expected


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("integer", ["1", "2.0", "TRUE", "no", "", "NA"], [1, 2, 1, 0, None, None]),
        ("boolean", ["yes", "0", None], [True, False, None]),
        ("id", [2**70, " 007 ", "NA", "\ud800"], [str(2**70), "007", "NA", "?"]),
        ("label", [1.0, 2.0], [1, 2]),
        ("label", [0.5, 2], [0.5, 2.0]),
        ("label", [True, False], [True, False]),
        ("label", [1, " a "], ["1", "a"]),
        ("category", ["a", "N/A", 3], ["a", None, "3"]),
        ("time", [datetime(2027, 1, 2), None, "2027-01-01", "2027-01-02 00:00"], [1, None, 0, 1]),
        ("time", np.array(["2027-01-02", "2026-05-01"], "datetime64[ns]"), [1, 0]),
    ],
)
def test_kinds(kind, cells, expected):
    actual = read_column(cells, kind, missing="keep")
    assert actual == expected
    assert list(map(type, actual)) == list(map(type, expected))


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("9", "10"),
        ("9,5", "10"),
        ("1700000000000000001", "1700000000000000002"),
        ("2027-01-01T01:00+02:00", "2027-01-01 00:00:00"),
        ("2026/12/31", "2027/01/01"),
        ("9:05", "10:00"),
        ("14/01/2027 10:05", "02/02/2027 09:00"),
        ("2/1/2027 11:00 AM", "2/13/2027 1:00 PM"),
        ("02.01.2027", "01.02.2027"),
        ("14 Jan 2027", "1 Feb 2027"),
    ],
)
def test_times_are_ranked(early, late):
    assert read_column([late, early, late], "time") == [1, 0, 1]


@pytest.mark.parametrize(
    ("kind", "cells", "message"),
    [
        ("number", ["1", ""], "row 2: column 'x' is empty"),
        ("number", ["1", "NaN"], "row 2: column 'x' holds 'NaN', not a number"),
        ("number", ["1", "1_2"], "row 2: column 'x' holds '1_2', not a number"),
        ("number", [1, float("inf")], "row 2: column 'x' holds 'inf', not a number"),
        ("number", ["2", "1,234"], "row 2: .*can't tell whether the comma is a decimal mark"),
        ("number", ["0,5", "1,234.5"], "row 1: .*can't tell"),
        ("integer", [1, 1.5], "row 2: .*not an integer"),
        ("boolean", [1, 2], "row 2: .*not true or false"),
        ("label", ["a", " "], "row 2: the x is empty"),
        ("time", ["01/02/2027", "02/01/2027"], "row 1: can't tell"),
        ("time", ["1", "1", "may"], "row 3: can't order by 'may'"),
    ],
)
def test_bad_cells(kind, cells, message):
    with pytest.raises(InputError, match=message):
        read_column(cells, kind)


def test_a_number_must_fit_the_matrix():
    with pytest.raises(InputError, match=r"row 2: column 'x' .*too large for float32"):
        read_table({"x": [1, 1e39]}, Schema([], Fields())).to_matrix(np.float32)


def test_inferred_kinds():
    content = "Export\nage;city;review\n1,5;New York;a very good tea\nNA;;far too cold\n3;Oslo;\n"
    table, _ = read_with_notes(write_file("a.csv", content), Schema([], Fields("infer")))
    assert table.field_kinds == {"age": "number", "city": "category", "review": "text"}
    np.testing.assert_array_equal(table.fields["age"], [1.5, np.nan, 3])
    assert table.fields["city"].to_pylist() == ["New York", None, "Oslo"]
    assert table.fields["review"].to_pylist() == ["a very good tea", "far too cold", ""]
    with pytest.raises(InputError, match="row 3: column 'x' holds '3O', not a number"):
        read_table({"x": ["1", "2", "3O"]}, Schema([], Fields("infer")))


def test_factorize():
    values, codes = read_table({"x": ["b", "a", "b"]}, Schema([Column("x", "id")])).factorize("x")
    assert values.to_pylist() == ["b", "a"]
    assert codes.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [(["1\ta, b, c", "2\td"], "\t"), (['"a;b;c",1'], ","), (["a b", "c  d"], " "), (["a", "b"], None)],
)
def test_detect_delimiter(lines, expected):
    assert detect_delimiter(lines, "\t,;| ") == expected
