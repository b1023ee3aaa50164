import csv
import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jaxnets import InputError, InputWarning, clicks

YANDEX = (
    "1\t0\tQ\tq\t0\ta\tb\n2\t0\tQ\tq\t0\tb\ta\n1\t1\tC\tb\n2\t1\tC\tz\n\n1\t2\tQ\tr\t0\tc\ta\n1\t3\tC\ta\n1\t4\tC\tb\n"
)
PERSONALIZED = (
    "1\tM\t3\t9\n1\t0\tQ\t0\tq\t5,6\ta,1\tb,2\n1\t1\tC\t0\tb\n1\t2\tQ\t1\tr\t7\tc,1\ta,1\n1\t3\tC\t1\ta\n1\t4\tC\t0\tb\n"
    "2\tM\t3\t8\n2\t0\tQ\t0\tq\t5,6\tb,2\ta,1\n2\t1\tC\t0\tz\n"
)
TABLE = (
    "Session;Query;Doc ID;Position;Clicked\n1;q;b;2;1\n1;q;b;2;TRUE\n"
    "2;q;b;1;0\n1;q;a;1;\n2;q;a;2;no\n2;q;z;;1\n1;r;c;1;0\n1;r;a;2;1\n"
)
EXPECTED_PAGES = ["q: a b!", "q: b a", "r: c a!"]
UNSHOWN = "1 clicks on documents that were never shown"


def save_as_spreadsheet(text, quoting=csv.QUOTE_MINIMAL):
    """Write tab-separated lines as comma-separated rows of one width."""
    rows = [line.split("\t") for line in text.splitlines()]
    output = io.StringIO()
    csv.writer(output, quoting=quoting).writerows(row + [""] * (8 - len(row)) for row in rows)
    return output.getvalue()


def describe_pages(log):
    names = log.pairs.list_names()
    results = [
        names[pair][1] + ("!" if click else "") for pair, click in zip(log.results.values, log.clicks, strict=True)
    ]
    pages = zip(log.queries, log.results.starts, log.results.lengths, strict=True)
    return sorted(
        f"{log.pairs.query_names[query]}: {' '.join(results[start : start + length])}" for query, start, length in pages
    )


@pytest.mark.parametrize(
    "text",
    [
        YANDEX,
        YANDEX.replace("\t", " ").replace("\n", "\r\n").lower(),
        save_as_spreadsheet(YANDEX),
        save_as_spreadsheet(YANDEX, csv.QUOTE_ALL),
        PERSONALIZED,
        save_as_spreadsheet(PERSONALIZED),
        TABLE,
    ],
    ids=["yandex", "spaces", "spreadsheet", "quoted", "personalized", "personalized spreadsheet", "table"],
)
def test_every_layout_gives_the_same_log(text):
    Path("log").write_text(text)
    with pytest.warns(InputWarning, match=UNSHOWN):
        log = clicks.read_log("log")
    assert describe_pages(log) == EXPECTED_PAGES
    assert (log.unshown_clicks, log.repeated_clicks) == (1, 1)


def test_titles_above_yandex_records_are_skipped_and_counted():
    Path("log").write_text("Clicks of May\n\nsession\ttime\ttype\tquery\n" + YANDEX)
    with pytest.warns(InputWarning, match=UNSHOWN), pytest.warns(InputWarning, match="skipped 2 rows above line 4"):
        assert describe_pages(clicks.read_log("log")) == EXPECTED_PAGES


def test_a_personalized_click_names_its_page_and_test_pages_are_left_out():
    Path("log").write_text("1\t0\tQ\t0\t5\t1\t7,1\n1\t1\tQ\t1\t6\t1\t7,1\n1\t2\tC\t0\t7\n1\t3\tT\t2\t6\t1\t8,1\n")
    with pytest.warns(InputWarning, match="1 pages of type T"):
        assert describe_pages(clicks.read_log("log")) == ["5: 7!", "6: 7"]


def test_an_id_written_as_a_float_is_the_same_id():
    Path("log").write_text("1,0,Q,5,0,7.0,8.0\n1,1,C,8,,,\n")
    assert describe_pages(clicks.read_log("log")) == ["5: 7 8!"]


def test_a_page_may_span_files_and_columns_have_options():
    columns = {"visit": [1], "text": ["q"], "sku": ["a"], "slot": [1], "bought": [False]}
    pq.write_table(pa.table(columns), "first.parquet")
    Path("second.jsonl").write_text('{"visit": 1, "text": "q", "sku": "b", "slot": 2, "bought": true}\n')
    options = {"session": "visit", "query": "text", "document": "sku", "rank": "slot", "click": "bought"}
    assert describe_pages(clicks.read_log(["first.parquet", "second.jsonl"], **options)) == ["q: a b!"]


def test_a_query_asked_twice_in_a_session_has_two_pages():
    rows = [{"session": 1, "query": 1, "document": rank, "rank": rank, "click": 0} for rank in (0, 2, 0, 2)]
    assert clicks.read_log(rows).results.values.tolist() == [0, -1, 1, 0, -1, 1]


def test_a_saved_log_reads_back_and_holds_no_formula():
    rows = [
        {"session": 1, "query": '"tea"', "document": "=SUM(A1)", "rank": 1, "click": 1},
        {"session": 1, "query": '"tea"', "document": "b", "rank": 3, "click": 0},
    ]
    clicks.read_log(rows).save("log")
    log = clicks.read_log("log")
    assert log.pairs.list_names() == [('"tea"', "=SUM(A1)"), ('"tea"', "b")]
    assert (log.results.values.tolist(), log.clicks.tolist()) == ([0, -1, 1], [True, False, False])
    assert "\t=" not in Path("log").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (YANDEX + "3\t0\tX\ta\n", "line 9: '3' begins a line that is neither"),
        (PERSONALIZED + "3\t0\tC\ta\n", "line 10: '3' begins a line that is neither `session M"),
        (TABLE + "3;q;a;first;0\n", "line 10: column 'Position' holds 'first'"),
        (TABLE + "3;q;a;1;0.5\n", "line 10: column 'Clicked' holds '0.5'"),
        (TABLE + "3;q;a;-1;0\n", "line 10: the rank is -1"),
        (TABLE + "3;q;a;;0\n", "line 10: the rank is empty"),
        ("session,query,document,click\n", "no column 'rank'"),
        ("session,query,document,rank,click\n", "no results"),
        ("1\t0\tQ\tq\t0\ta\n", "no click"),
    ],
)
def test_a_bad_log_is_refused(text, cause):
    Path("log").write_text(text)
    with pytest.raises(InputError, match=cause):
        clicks.train("log")


@pytest.mark.parametrize(
    ("column", "expected"), [("query", ["Green%20tea"]), ("query_id", ["Green%20tea", "GREEN%20TEA"])]
)
def test_a_query_text_ignores_case_and_an_id_does_not(column, expected):
    rows = [
        {"session": 1, column: query, "document": "a", "rank": rank, "click": 1}
        for rank, query in enumerate(["Green tea", "GREEN TEA"])
    ]
    assert clicks.read_log(rows).pairs.query_names == expected
    matches = clicks.read_log(rows[:1]).pairs.find_in(clicks.read_log(rows[1:]).pairs)
    assert matches.pairs.tolist() == [0 if column == "query" else -1]
