"""Which columns a classifier reads, and how."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxnets.classification import train
from jaxnets.classification.dataset import DatasetReader
from jaxnets.classification.labels import check_labels_are_classes, list_classes
from jaxnets.classification.options import TrainOptions
from jaxnets.data.batches import Locations
from jaxnets.errors import InputError, InputWarning

FASTTEXT = "__label__good fine tea\n__label__bad cold tea\n"


def read_data(data, **keywords):
    options = TrainOptions(**keywords)
    return DatasetReader(options, options.task or "classes").read(data)


def read_content(content, name="t.csv", **keywords):
    Path(name).write_text(content)
    return read_data(name, **keywords)


@pytest.mark.filterwarnings("ignore::jaxnets.InputWarning")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "x,y,label\n1.5,1000,a\n-2,1,b\n"),
        ("t.csv", "Measurements\r\n\r\nLABEL;x;y\r\n a ;1,5;1 000\r\n;;\r\nb;−2,0;TRUE\r\n"),
        ("t.csv", ',x,y,label,\n0,1.5,"1,000.0",a,\n1,-2,1e0,b,\n'),
        ("t.txt", "x\ty\tlabel\n1.5\t1000\ta\n-2\t1\tb"),
        (
            "t.jsonl",
            "\n".join(map(json.dumps, [{"x": 1.5, "y": "1000", "label": "a"}, {"label": "b", "y": True, "x": -2}])),
        ),
    ],
)
def test_tables_as_users_save_them(name, content):
    dataset = read_content(content, name)
    assert dataset.numbers.tolist() == [[1.5, 1000], [-2, 1]]
    assert dataset.labels == ["a", "b"]


def test_fields_select_columns_and_the_others_are_named():
    content = "user_id,title,body,stars,label\n7,Good,Liked it,5,a\n"
    with pytest.warns(InputWarning, match="'user_id', 'stars'"):
        assert read_content(content, field=["title", "body"]).texts == ["Good Liked it"]
    with pytest.warns(InputWarning, match="'user_id', 'title', 'body'"):
        assert read_content(content, field=["stars"]).numbers.tolist() == [[5]]
    with pytest.warns(InputWarning, match="user_id"):
        assert read_content("user_id,stars,label\n7,5,a\n").numbers.tolist() == [[5]]


def test_the_text_column_is_read_alone_unless_fields_name_more():
    content = "Text,stars,label\nNone,5,a\n"
    with pytest.warns(InputWarning, match="left out the columns 'stars'; `field`"):
        dataset = read_content(content)
    assert (dataset.texts, dataset.numbers) == (["None"], None)
    assert read_content(content, field=["text", "stars"]).layout.kinds == {"text": "text", "stars": "number"}


def test_each_column_gets_a_kind_and_may_have_missing_values():
    rows = [
        f"note {row} is long,query {row},{row},{'ab'[row % 2]},{10 + row % 2},2024-01-0{row},x" for row in range(1, 7)
    ]
    content = "\n".join(["note,query,price,color,zip,day,label", *rows, ",,NA,,,,y"])
    dataset = read_content(content, as_category="zip")
    assert dataset.layout.describe() == (
        "read 'note', 'query' as text; 'price' as numbers; 'day' as dates; 'color', 'zip' as categories"
    )
    assert dataset.texts[0] == "note 1 is long query 1"
    np.testing.assert_array_equal(dataset.numbers[[0, -1]], [[1, 1_704_067_200], [np.nan, np.nan]])
    assert [cells.to_pylist()[-2:] for cells in dataset.categories] == [["a", None], ["10", None]]

    reader = DatasetReader(TrainOptions(), layout=dataset.layout)
    row = dict.fromkeys(dataset.layout.kinds)
    assert reader.read([row | {"day": "1970-01-01T01:00:00+01:00"}, row | {"day": "1970-01-02"}]).numbers[
        :, 1
    ].tolist() == [
        0,
        86_400,
    ]
    with pytest.raises(InputError, match="row 2: column 'day' holds 'soon', not a date"):
        reader.read([row, row | {"day": "soon"}])


def test_numbers_with_units_are_not_read_as_text_in_silence():
    with pytest.warns(InputWarning, match="'weight' as text, though it holds values such as '3 kg'"):
        dataset = read_content("weight,color,label\n3 kg,red,a\n4 kg,Red,b\n")
    assert dataset.layout.kinds == {"weight": "text", "color": "category"}


def test_a_pair_may_hold_a_data_frame_or_a_series():
    frame = pd.DataFrame({"size": [1.0, None, 3, 4], "color": list("abab"), "day": pd.to_datetime(["2024-01-01"] * 4)})
    dataset = read_data((frame, pd.Series([1, 0, 1, 0])))
    assert dataset.layout.kinds == {"size": "number", "color": "category", "day": "date"}
    assert dataset.labels == [1, 0, 1, 0]
    assert read_data((pd.Series([None, "tea"], index=[5, 3]), [True, False])).texts == ["", "tea"]


def test_fasttext_labels_are_classes(monkeypatch):
    dataset = read_content(FASTTEXT, "train.txt")
    assert (dataset.labels, dataset.texts) == (["good", "bad"], ["fine tea", "cold tea"])
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FASTTEXT.encode())))
    assert read_data("-").labels == ["good", "bad"]

    content = FASTTEXT + "__label__good __label__bad tea\n"
    assert read_content(content, "train.txt", task="multilabel").labels == [["good"], ["bad"], ["good", "bad"]]
    with pytest.raises(InputError, match=r"line 3: the line has 2 labels; pass `task='multilabel'`"):
        read_content(content, "train.txt")
    with pytest.raises(InputError, match="line 3: the line has no __label__"):
        read_content(FASTTEXT + "tea\n", "train.txt")


@pytest.mark.parametrize(
    "labels", [[1, 2, 30], ["1", "2.0", "-7"], ["Health, beauty", "Health", "Toys"], ["1.5", "none", "many"]]
)
def test_integers_and_names_stay_classes(labels):
    check_labels_are_classes(labels, Locations.from_numbers("row", [1, 2, 3]))
    assert len(list_classes(labels)) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv is empty"),
        ("text,class\na,b\n", "no column 'label'; the columns are 'text', 'class'"),
        ("label\na\nb\n", "no column to learn from"),
        ("label,text\n", "there are no rows"),
        ("label,text\na,x\na,y\n", "every row has the label 'a'"),
        ("label,text\na,x\n,y\n", "line 3: the label is empty"),
        ("label,x,y\na,1,2\nb,3\n", "line 3: 2 cells, but the table has 3"),
        ("label,x,y\na,1,2\nb,3,4,5\n", "line 3: 4 cells"),
        ("label,x\na,1\nb,2\na,3\nb,4o\n", "line 5: column 'x' holds '4o', not a number"),
        ("label;x\na;1,234\nb;2\n", "line 2: column 'x' holds '1,234', but can't tell whether the comma"),
        ("label,x\n" + "".join(f"{row},{row}\n" for row in range(99)), "99 different labels"),
        ("label,text\n1,x\n0.37,y\n", "line 3: the label '0.37' .*`task='regression'`.*`task='classes'`"),
        ("label;text\n1;x\n0,37;y\n", "line 3: the label '0,37' .*`task='regression'`"),
        ("label,text\na|b,x\nb|a,y\n", r"line 2: the label 'a\|b' .*`task='multilabel'`.*`task='classes'`"),
        ("label,text\na;b,x\nb;a,y\n", "line 2: the label 'a;b' looks like several"),
        ("label,text\n\"['a', 'b']\",x\n['a'],y\n", "line 2: the label .* looks like several"),
        ('{"label": ["a", "b"], "text": "x"}\n', "line 1: .*`task='multilabel'`"),
    ],
)
def test_bad_tables(content, message):
    name = "t.jsonl" if content.startswith("{") else "t.csv"
    Path(name).write_text(content)
    with pytest.raises(InputError, match=message):
        train(name)


def test_a_kind_for_an_absent_column_is_refused():
    with pytest.raises(InputError, match="names 'zap', but the input columns are 'zip'"):
        read_content("zip,label\n1,a\n", as_category="zap")
