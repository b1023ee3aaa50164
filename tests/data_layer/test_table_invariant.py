"""In every format, each row and column of the input is either read or counted in a message."""

import csv
import json
import random
import re
import warnings
from functools import partial
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jaxnets.data import Column, Schema, read_batches, read_table, readers, records, sources
from jaxnets.errors import InputWarning

SCHEMA = Schema([Column("id", "id"), Column("text", missing="skip"), Column("weight", "number")])
PIECES = ["tea", "é", " ", ",", ";", "|", '"', '""', "'", "#", "text", "\\", "7"]


def generate_rows(generator, pieces):
    names = ["id", "text", "weight", *generator.sample(["note", "author", "year"], generator.randrange(4))]
    generator.shuffle(names)
    rows = []
    for index in range(generator.randrange(1, 40)):
        row = {name: "".join(generator.choices(pieces, k=generator.randrange(6))) or None for name in names}
        rows.append(row | {"id": f"d{index}", "weight": generator.randrange(-999, 999) / 8})
    return rows


def write_delimited(rows, name="a.csv", **dialect):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return name


def write_json_lines(rows):
    Path("a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "a.jsonl"


def write_json_array(rows):
    Path("a.json").write_text(json.dumps(rows, indent=1))
    return "a.json"


def write_parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet", row_group_size=7)
    return "a.parquet"


def write_workbook(rows):
    workbook = openpyxl.Workbook()
    for values in [rows[0].keys(), *(row.values() for row in rows)]:
        workbook.active.append(list(values))
    workbook.save("a.xlsx")
    return "a.xlsx"


def write_several_files(rows):
    return [write_delimited(rows[:1]), write_json_lines(rows[1:])]


SOURCE_MAKERS = {
    "csv": write_delimited,
    "semicolons": partial(write_delimited, delimiter=";", quoting=csv.QUOTE_ALL),
    "tsv": partial(write_delimited, name="a.tsv", delimiter="\t"),
    "jsonl": write_json_lines,
    "json": write_json_array,
    "parquet": write_parquet,
    "xlsx": write_workbook,
    "files": write_several_files,
    "dictionaries": list,
    "pandas": pd.DataFrame,
    "polars": partial(pl.DataFrame, infer_schema_length=None),
    "arrow": pa.Table.from_pylist,
}


@pytest.mark.parametrize("format", SOURCE_MAKERS)
def test_every_row_and_column_is_read_or_counted(monkeypatch, format):
    for seed in range(12):
        generator = random.Random(seed)
        monkeypatch.setattr(sources, "BLOCK_BYTES", generator.choice([50, 300, 1 << 20]))
        for module in (records, readers):
            monkeypatch.setattr(module, "ROWS_PER_BATCH", generator.choice([5, 100]))
        rows = generate_rows(generator, [*PIECES, "\n"] if seed % 2 else PIECES)
        source = SOURCE_MAKERS[format](rows)
        with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
            tables = list(read_batches(source, SCHEMA)) if seed % 3 == 0 else [read_table(source, SCHEMA)]
        notes = "\n".join(str(warning.message) for warning in caught)

        expected = [(row["id"], row["text"].strip(), row["weight"]) for row in rows if (row["text"] or "").strip()]
        actual = [
            (id, text.strip(), weight)
            for table in tables
            for id, text, weight in zip(*map(table.to_list, ["id", "text", "weight"]), strict=True)
        ]
        assert actual == expected, seed
        skipped_count = sum(map(int, re.findall(r"skipped (\d+) rows with no text", notes)))
        assert len(actual) + skipped_count == len(rows), seed
        assert set(re.findall(r"'(\w+)'", notes)) == rows[0].keys() - {"id", "text", "weight"}, seed


def test_tsv_with_no_quoting_keeps_every_row():
    for seed in range(50):
        generator = random.Random(seed)
        texts = ["".join(generator.choices(['"', "a", " b"], k=generator.randrange(1, 4))) for _ in range(20)]
        Path("a.tsv").write_text("id\ttext\n" + "".join(f"{index}\t{text}\n" for index, text in enumerate(texts)))
        table = read_table("a.tsv", Schema([Column("id", "integer"), Column("text")]))
        assert table.to_list("id") == list(range(20)), seed
        assert [text.strip(' "') for text in table.to_list("text")] == [text.strip(' "') for text in texts], seed
