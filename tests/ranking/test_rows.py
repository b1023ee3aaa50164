from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from jaxnets import InputError, InputWarning, ranking
from jaxnets.metrics import RankingLists
from jaxnets.ranking.alignment import FeatureLayout, align_array, align_numbered_features
from jaxnets.ranking.objectives import MAX_LIST_SIZE, split_into_lists
from jaxnets.ranking.scaling import FeatureScaler

FILES = {
    "letor": "# a note\n2 qid:a 1:0.5 7:-3 # docid = x#1 inc = 1\r\n\n0  QID:b\t7:1e1 1:NULL #y\n+1 qid:a # docid=z",
    "spreadsheet": "2;qid:a;1:0,5;7:-3;#x#1\n0;qid:b;1:nan;7:10#y\n;;;\n1;qid:a;;;#z\n",
    "table": "Query;Doc ID;Label;1;7\na;x#1;2;0,5;-3\nb;y;0;;10\na;z;1;0;0\n",
}


def assert_expected_rows(rows):
    np.testing.assert_array_equal(rows.features, [[0.5, -3], [np.nan, 10], [0, 0]])
    assert (rows.columns, rows.lists.labels.tolist()) == (["1", "7"], [2, 0, 1])
    assert rows.list_ids() == [("a", "x#1"), ("b", "y"), ("a", "z")]


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_rows(name):
    Path("f").write_text(FILES[name])
    assert_expected_rows(ranking.read_rows("f"))


@pytest.mark.parametrize("name", ["letor", "table"])
def test_a_title_is_skipped_and_counted(name):
    Path("f").write_text("Export\n" + FILES[name])
    with pytest.warns(InputWarning, match="skipped 1 rows above"):
        assert_expected_rows(ranking.read_rows("f"))


def test_several_files_and_arrow_tables_are_read():
    Path("first").write_text("2 qid:a 1:0.5 7:-3 # x#1\n0 qid:b 1:nan 7:10 # y\n")
    Path("second").write_text("1 qid:a 7:0 # z\n")
    assert_expected_rows(ranking.read_rows(["first", "second"]))
    columns = {"topic": list("aba"), "name": ["x#1", "y", "z"], "y": [2, 0, 1], "1": [0.5, None, 0], "7": [-3, 10, 0]}
    assert_expected_rows(ranking.read_rows(pa.table(columns), query="topic", document="name", label="y"))


def test_a_no_break_space_does_not_split_a_query():
    rows = ranking.read_rows({"query": ["green tea", "green\xa0tea"], "label": [1, 0], "length": [3, 4]})
    assert (rows.lists.query_names, rows.lists.query_indices.tolist()) == (["green tea"], [0, 0])


def test_lightgbms_group_sizes():
    Path("f").write_text("1 1:1\n0 2:1\n1 1:2\n")
    with pytest.raises(InputError, match="line 1: there is no qid"):
        ranking.read_rows("f")
    Path("f.query").write_text("1\n2\n")
    assert ranking.read_rows("f").lists.query_indices.tolist() == [0, 1, 1]
    assert ranking.read_rows(["f", "f"]).lists.query_indices.tolist() == [0, 1, 1, 2, 3, 3]
    Path("f.query").write_text("4\n")
    with pytest.raises(InputError, match="4 rows in all, but f has 3"):
        ranking.read_rows("f")


@pytest.mark.parametrize("sidecar", ["f.weight", "f.position"])
def test_lightgbms_other_files_are_named(sidecar):
    Path("f").write_text("1 qid:1 1:1\n")
    Path(sidecar).write_text("1\n")
    with pytest.warns(InputWarning, match=f"left out {sidecar}"):
        ranking.read_rows("f")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x qid:1 1:1", "'x' is not a label"),
        ("1 qid:1 1:1 2:x", "'2:x' is not a feature"),
        ("1 qid:1 -1:1", "'-1:1' is not a feature"),
        ("1 qid:1 1", "'1' is not a feature"),
        ("1 qid:1 1:inf", "'1:inf' is not finite"),
        ("1 qid:1 1:1 1:2", "'1:1' is a feature that the line has twice"),
        ("qid:1 1:1", "the line has no label"),
        ("1 1:1", "there is no qid"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    Path("f").write_text(f"0 qid:1 1:1\n\n{line}\n0 qid:1 1:1\n")
    with pytest.raises(InputError, match=f"f, line 3: {cause}"):
        ranking.read_rows("f")


@pytest.mark.parametrize(
    ("ranker_indices", "is_positional", "file_indices", "zero_based", "expected"),
    [
        ([1, 2, 3], True, [0, 1, 2], None, [7, 8, 9]),
        ([1, 2, 3], True, [1, 2, 3], None, [7, 8, 9]),
        ([1, 2, 3], True, [1, 2], True, [0, 7, 8]),
        ([1, 2, 3], False, [0, 1, 2], None, [7, 8, 9]),
        ([0, 1, 2], False, [1, 2, 3], None, [7, 8, 9]),
        ([0, 1, 2], False, [1, 2], None, [0, 7, 8]),
        ([0, 1, 2], False, [1, 2], False, [7, 8, 0]),
    ],
)
def test_a_files_indices_may_start_at_zero_or_one(ranker_indices, is_positional, file_indices, zero_based, expected):
    layout = FeatureLayout(list(map(str, ranker_indices)), is_positional)
    features = np.array([[7, 8, 9][: len(file_indices)]], np.float32)
    assert align_numbered_features(features, np.array(file_indices), layout, zero_based).tolist() == [expected]


def test_an_ambiguous_base_is_named():
    with pytest.warns(InputWarning, match="Set `zero_based`"):
        actual = align_numbered_features(np.ones((1, 1)), np.array([1]), FeatureLayout(["1", "2"], True), None)
    assert actual.tolist() == [[1, 0]]


def test_an_array_may_have_the_zero_columns_that_a_file_left_out():
    assert align_array(np.array([[7, 0, 9]]), FeatureLayout(["1", "3"])).tolist() == [[7, 9]]
    assert align_array(np.array([[7, 0, 9]]), FeatureLayout(["0", "2"])).tolist() == [[7, 9]]
    assert align_array(np.array([[0, 7, 9]]), FeatureLayout(["1", "2"])).tolist() == [[7, 9]]
    with pytest.raises(InputError, match="takes 2 features, not 3"):
        align_array(np.array([[7, 8, 9]]), FeatureLayout(["1", "2"]))


def test_scaling_compresses_tails_and_keeps_order():
    heavy_tailed = np.sort(np.random.default_rng(0).pareto(0.3, 500))
    columns = [heavy_tailed, np.ones(500), np.full(500, np.nan), np.arange(500) == 7]
    features = np.column_stack(columns).astype(np.float32)
    scaled = FeatureScaler.fit(features).transform(features, np)
    assert (scaled[:, 0].mean(), scaled[:, 0].std()) == pytest.approx((0, 1), abs=0.01)
    assert (np.diff(scaled[:, 0]) >= 0).all()
    assert np.ptp(np.quantile(scaled[:, 0], [0.25, 0.75])) > 0.3
    assert not scaled[:, 1:3].any()
    assert scaled[:, 3].argmax() == 7


def test_a_long_list_is_split_into_parts_with_the_same_labels():
    lists = RankingLists(["a", "b"], np.repeat([1, 0], [600, 2]), np.arange(602) < 3)
    parts = split_into_lists(lists, np.arange(602))
    assert parts.lengths.tolist() == [2, 200, 200, 200]
    assert sorted(parts.values) == list(range(602))
    assert np.add.reduceat(lists.labels[parts.values], parts.starts).tolist() == [0, 1, 1, 1]
    assert parts.lengths.max() <= MAX_LIST_SIZE
