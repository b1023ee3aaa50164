import datetime
from pathlib import Path

import pytest
from search_collections import get_ids

from jaxnets import InputError, search
from jaxnets.errors import InputWarning

ROWS = [
    {"id": "a/1", "text": "tea tea", "year": 2019, "team": "red", "tags": ["x", "y"], "day": "2019-05-01T10:00"},
    {"id": "a/2", "text": "tea cup", "year": 2021, "team": "blue", "tags": ["y"], "day": "2021-01-31T23:00"},
    {"id": "b 3", "text": "tea pot lid", "year": 2023, "team": "007", "tags": [], "day": "2023-02-01", "open": True},
    {"id": "b/4", "text": "tea in a long text", "year": None, "team": "Smith, J", "tags": None, "open": False},
]


@pytest.fixture(scope="module")
def index():
    return search.index(ROWS, ranker="bm25", store=["year", "team", "tags", "day", "open"])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("team=red", ["a/1"]),
        ("team = Smith, J", ["b/4"]),
        (["team=red", "team=007"], ["a/1", "b 3"]),
        ({"team": {"red", "blue"}}, ["a/1", "a/2"]),
        ("team!=red", ["a/2", "b 3", "b/4"]),
        ("year=2021.0", ["a/2"]),
        ({"year": 2021}, ["a/2"]),
        ({"year": None}, ["b/4"]),
        ({"year": range(2020, 2030)}, ["a/2", "b 3"]),
        (["year>2019", "year<=2021"], ["a/2"]),
        ({"year": {">=": 2021}, "id": {"^=": "a/"}}, ["a/2"]),
        ("year>300", ["a/1", "a/2", "b 3"]),
        ("tags=y", ["a/1", "a/2"]),
        ("open=true", ["b 3"]),
        ({"open": False}, ["b/4"]),
        ({"day": {"<=": datetime.date(2021, 1, 31)}}, ["a/1", "a/2"]),
        ("day>=2021", ["a/2", "b 3"]),
        ("id^=b", ["b 3", "b/4"]),
        ("id^=b ", ["b 3", "b/4"]),
        ({"id": ["b%203", "a/1", "absent"]}, ["a/1", "b 3"]),
    ],
)
def test_conditions(index, where, expected):
    assert list(index.list_documents(where=where)) == expected
    assert sorted(get_ids(index.query("tea", where=where))) == expected


def test_filter_applies_before_the_top_k(topic_index):
    assert all(id[0] == "a" for id in get_ids(topic_index.query("aw1 aw2 aw3 bw1", 3)))
    ids = list(topic_index.run(["aw1 aw2 aw3 bw1"], 3, where="id^=b")["1"])
    assert [id[0] for id in ids] == ["b"] * 3


@pytest.mark.parametrize("where", ["team=7", {"team": []}])
def test_filter_that_nothing_passes(index, where):
    with pytest.warns(InputWarning, match="no document meets"), pytest.warns(InputWarning, match="filtered out"):
        assert index.query("tea", where=where) == []


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("colour=red", "field 'colour', but the index has only id, year, team"),
        ("red", "must be FIELD=VALUE"),
        ({"year": {"about": 3}}, "operator 'about'"),
        ("year>soon", "'soon', which is not a number"),
        ("team>5", "'Smith, J', which is not a number"),
    ],
)
def test_invalid_filters(index, where, message):
    with pytest.raises(InputError, match=message):
        index.query("tea", where=where)


def test_only_the_named_columns_are_stored():
    Path("items.csv").write_text(
        "id,text,price,zip,secret\n1,tea,9.50,01234,hunter2\n2,tea cup,10,1234,swordfish\n3,tea,N/A,,\n"
    )
    with pytest.warns(InputWarning, match="secret"):
        search.index("items.csv", ranker="bm25", store=["price", "zip"], output="index")
    assert b"hunter2" not in Path("index").read_bytes()
    index = search.load("index")
    assert get_ids(index.query("tea", where="price<10")) == get_ids(index.query("tea", where="price=9.5")) == ["1"]
    assert get_ids(index.query("tea", where="zip=1234")) == ["2"]
    assert index.list_documents()["1"]["zip"] == "01234"


def test_versions_that_are_equal_as_numbers_stay_distinct():
    rows = [{"id": version, "text": "tea", "version": version} for version in ("3.1", "3.10")]
    assert list(search.index(rows, ranker="bm25", store="version").list_documents(where="version=3.1")) == ["3.1"]


def test_add_keeps_the_columns_that_the_index_stores(index):
    Path("more.csv").write_text("id,text,Team\nc,tea,red\n")
    changed = index.add("more.csv").add({"plain": "tea"})
    assert list(changed.list_documents(where="team=red")) == ["a/1", "c"]
    Path("more.csv").write_text("id,text,Team\nc,tea,red\nd,tea,red\n")
    assert list(changed.sync().list_documents(where="team=red")) == ["a/1", "c", "d"]


def test_fields_follow_their_documents_through_changes(index):
    changed = index.remove("a/1").add([{"id": "a/0", "text": "tea", "size": 3}], store="size")
    assert changed.list_documents(where="id^=a") == {
        "a/0": {"size": 3},
        "a/2": {"year": 2021, "team": "blue", "tags": ["y"], "day": "2021-01-31T23:00"},
    }
