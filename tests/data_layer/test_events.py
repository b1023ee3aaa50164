from pathlib import Path

import pytest

from jaxnets.data.events import read_sessions
from jaxnets.errors import InputError, InputWarning


def parse_sessions(text, order_by="time"):
    Path("events.csv").write_text(text)
    return list(read_sessions("events.csv", "user", order_by))


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("9", "10"),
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
def test_rows_are_grouped_and_ordered(early, late):
    text = f"User,Item,Time\na,Red Hat,{late}\nb,x,{early}\na,SKU-1,{early}\na,007,{late}\n"
    assert parse_sessions(text) == [["SKU-1", "Red Hat", "007"], ["x"]]
    with pytest.warns(InputWarning, match="Time"):
        assert parse_sessions(text, None) == [["Red Hat", "SKU-1", "007"], ["x"]]


def test_rows_may_be_dictionaries():
    rows = [{"user": 1, "article": "a"}, {"user": 2, "article": "b"}, {"user": 1, "article": "c"}]
    assert list(read_sessions(rows, "user", field="article")) == [["a", "c"], ["b"]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,x,01/02/2027\na,y,02/01/2027", "line 2: can't tell"),
        ("a,x,may", "line 2: can't order by"),
        ("a,,1", "line 2"),
        (",x,1", "line 2"),
    ],
)
def test_invalid_rows_are_located(row, message):
    with pytest.raises(InputError, match=message):
        parse_sessions(f"user,item,time\n{row}\n")
