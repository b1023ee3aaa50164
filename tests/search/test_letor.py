import math
from pathlib import Path

import pytest

from jaxnets import InputError, search
from jaxnets.errors import InputWarning


def test_features_follow_their_definitions():
    index = search.index({"a": "tea milk", "b": "# One\n\ntea\n\n# Two\n\nsugar"}, ranker="bm25", language="none", b=0)
    runs = [{"q": {"a": 2.0, "b": 1.0}}, {"q": {"b": 5.0}}]
    with pytest.warns(InputWarning, match="1 queries have no judgements"):
        search.features(index, {"q": "tea milk", "other": "tea"}, "letor", qrels={"q": {"b": 2}}, runs=runs)
    rows = [line.split(" #")[0].split() for line in Path("letor").read_text().splitlines()[1:]]
    assert [row[:2] for row in rows] == [["0", "qid:q"], ["2", "qid:q"]]

    tea_idf = math.log(1 + 1.5 / 2.5)  # in two of three passages
    total_idf = tea_idf + math.log(1 + 2.5 / 1.5)
    fraction = tea_idf / total_idf
    expected = [
        [total_idf / 2.2, 1, 0, 0, 1, math.log(9), 2, 2, 1, 5, 0],
        [tea_idf / 2.2, fraction, 0, 0, fraction, math.log(len(index["b"]) + 1), 2, 1, 0.5, 5, 1],
    ]
    for row, expected_values in zip(rows, expected, strict=True):
        assert [float(cell.split(":")[1]) for cell in row[2:]] == pytest.approx(expected_values, rel=1e-5)
    with pytest.raises(InputError, match="none of the queries is judged"):
        search.features(index, ["tea"], "letor", qrels={"q": {"b": 2}})
