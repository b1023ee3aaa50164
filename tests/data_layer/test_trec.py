import random
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from jaxnets.data.formats.trec import (
    align_query_ids,
    escape_id,
    format_qrels,
    rank_documents,
    read_qrels,
    read_run,
    write_run,
)
from jaxnets.errors import InputError, InputWarning


@pytest.mark.parametrize(
    "text",
    [
        "# judged\n1 0 a 2\r\n\r\n1  Q0 b 0",
        "# 2 judged in 2020\n# round 1\n1 0.5 a 2\n1 0\tb\t0\n",
        "1\ta\t2.0\n1\tb\t0\n",
        '"1","0","a","2"\n"1","0","b","0"\n',
        "query-id\tcorpus-id\tscore\n1\ta\t2\n1\tb\t0\n",
        '{"query_id": 1, "doc_id": "a", "relevance": 2}\n{"query_id": 1.0, "doc_id": "b", "relevance": 0}',
    ],
)
def test_qrels_layouts(text):
    Path("qrels").write_text(text)
    assert read_qrels("qrels") == {"1": {"a": 2, "b": 0}}


@pytest.mark.filterwarnings("ignore::jaxnets.errors.InputWarning")
def test_qrels_table_with_a_title_row():
    Path("qrels").write_text("Judgements\nQID;DocNo;Relevance\n1;a;2\n1;b;0\n;;\n")
    assert read_qrels("qrels") == {"1": {"a": 2, "b": 0}}


@pytest.mark.parametrize(
    "text",
    [
        "1 Q0 a 1 2.5 tag\n",
        "1 Q0 a 1 2.5 tag a remark\n",
        "1 Q0 a 1 2.5\n",
        "1\tQ0\ta\t1\t2,5\tmy run\n",
        "1;Q0;a;1;2,5;tag\n",
        "qid,Q0,docno,rank,score,tag\n1,Q0,a,1,2.5,tag\n",
    ],
)
def test_run_layouts(text):
    Path("run.txt").write_text(text)
    assert read_run("run.txt") == {"1": {"a": 2.5}}


def test_data_frames_and_parquet():
    frame = pd.DataFrame({"qid": [1, 1], "docno": ["a b", "c"], "score": [2, 1]})
    frame.to_parquet("run.parquet")
    expected = {"1": {"a%20b": 2, "c": 1}}
    assert read_run(frame) == read_run("run.parquet") == read_qrels(frame) == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 Q0 b 2 nan t", "the score"),
        ("1 0 b 1", "expected"),
        ("1 Q0 a 2 1 t", "query '1' ranks"),
        ("1 Q0 my file 2 1.5 t", "expected"),
        ("1 Q0 chapter 7 2 1.5 t", "expected"),
    ],
)
def test_invalid_run_line_is_named(line, cause):
    Path("run").write_text(f"1 Q0 a 1 3 t\n{line}\n")
    with pytest.raises(InputError, match=f"line 2: {cause}"):
        read_run("run")


def test_invalid_grade_is_named():
    Path("qrels.csv").write_text("query,document,label\n1,a,1\n1,b,0.5\n")
    with pytest.raises(InputError, match=r"qrels\.csv, line 3: the grade is '0\.5'"):
        read_qrels("qrels.csv")
    with pytest.raises(InputError, match="query q: the grade is 'high'"):
        read_qrels({"q": {"a": "high"}})


def test_higher_of_two_grades_is_kept():
    Path("qrels").write_text("1 0 a 2\n1 0 a 1\n")
    with pytest.warns(InputWarning, match=r"1 pairs have two grades \(qrels, line 2\)"):
        assert read_qrels("qrels") == {"1": {"a": 2}}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_does_not_apply_to_a_utf8_run(encoding):
    write_run({"1": {"café.txt": 2.0}}, "run.txt")
    Path("qrels.txt").write_text("query\tdocument\tlabel\n1\tcafé.txt\t1\n", encoding)
    Path("other.txt").write_text("1 Q0 café.txt 1 2 t\n", encoding)
    assert read_run("run.txt", encoding) == read_run("other.txt", encoding) == {"1": {"café.txt": 2}}
    assert read_qrels("qrels.txt", encoding) == {"1": {"café.txt": 1}}


def test_unusual_ids_round_trip():
    write_run({"#1": {"my file#2": 2.0, "\x1b[2J": 1.0}}, "run.gz")
    Path("qrels").write_text("query-id\tcorpus-id\tscore\n#1\tmy file#2\t1\n")
    assert read_run("run.gz") == {"#1": {"my%20file#2": 2, "%1B[2J": 1}}
    assert read_qrels("qrels") == {"#1": {"my%20file#2": 1}}


def test_no_break_space_is_part_of_an_id():
    Path("qrels").write_text("1 0 a\u00a0b 1\n2 0 a%C2%A0b 1\n")
    expected = {escape_id("a\u00a0b"): 1}
    assert read_qrels("qrels") == {"1": expected, "2": expected}


@pytest.mark.parametrize("seed", range(3))
def test_written_files_are_read_back(seed):
    rng = random.Random(seed)

    def generate_id():
        return "".join(rng.choices("a0 #%,;é\u00a0\t", k=rng.randrange(5))).join("xy")

    qrels = {generate_id(): {generate_id(): rng.randrange(4) for _ in range(5)} for _ in range(20)}
    Path("qrels").write_text("".join(format_qrels(qrels)))
    write_run(qrels, "run")
    expected = {
        escape_id(query): {escape_id(id): grade for id, grade in grades.items()} for query, grades in qrels.items()
    }
    assert read_qrels("qrels") == read_run("run") == expected


def test_ties_go_to_the_greater_id():
    assert rank_documents({"a": 1.0, "c": 1.0, "b": 2.0}) == ["b", "c", "a"]


def test_ambiguous_zero_padding_is_not_aligned():
    assert align_query_ids({"01": "a", "1": "b", "02": "c"}, ["1", "2", "002"]) == {"01": "a", "1": "b", "02": "c"}


def test_import_loads_neither_arrow_nor_numpy():
    script = "import sys, jaxnets.data.formats.trec; sys.exit('pyarrow' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
