import math

import numpy as np
import pytest

from jaxnets.errors import InputError
from jaxnets.metrics import RankingLists


def evaluate_in_order(labels, measures, **options):
    """Evaluate one query whose rows are ranked as given."""
    lists = RankingLists(["q"], np.zeros(len(labels), int), np.array(labels, float))
    return lists.evaluate(-np.arange(len(labels)), measures, **options)


def test_lists_follow_the_stated_conventions():
    lists = RankingLists(["a", "b"], np.array([0, 1, 0, 0]), np.array([2.0, 0, 1, 0]))
    worst = (1 / math.log2(3) + 2 / 2) / (2 + 1 / math.log2(3))
    assert lists.evaluate(np.zeros(4))["nDCG@10"] == pytest.approx(worst / 2)
    assert lists.evaluate(np.zeros(4), answerable=True)["MRR"] == 0.5
    exponential = lists.evaluate(np.zeros(4), gain="exponential", answerable=True)["nDCG@10"]
    assert exponential == pytest.approx((1 / math.log2(3) + 3 / 2) / (3 + 1 / math.log2(3)))


@pytest.mark.parametrize(
    ("labels", "measure", "expected"),
    [
        ([20, 30], "nDCG@10", 0.6315),
        ([2000, 3000], "nDCG@10", 0.6309),
        ([2, 0], "ERR@10", 0.1875),
        ([3, 0], "ERR@10", 0.4375),
        ([2, 3], "P(rel=3)@2", 0.5),
    ],
)
def test_exponential_gain_changes_only_ndcg_and_clips_nothing(labels, measure, expected):
    assert evaluate_in_order(labels, measure, gain="exponential")[measure] == pytest.approx(expected, abs=5e-5)


def test_fractional_labels_keep_their_thresholds():
    evaluation = evaluate_in_order([0.2, 1.5, 2.5, 0], ["P@4", "P(rel=2)@4"])
    assert evaluation.means == {"P@4": 0.75, "P(rel=2)@4": 0.25}


@pytest.mark.parametrize("label_step", [1, 0.3])
def test_the_vectorized_ndcg_is_the_reported_one(label_step):
    rng = np.random.default_rng(0)
    lists = RankingLists(list("abcdefgh"), rng.integers(1, 8, 150), label_step * rng.integers(-1, 3, 150))
    scores = rng.integers(9, size=150).astype(float)
    evaluation = lists.evaluate(scores)
    assert lists.compute_ndcg(scores) == pytest.approx(evaluation["nDCG@10"])
    assert lists.compute_ndcg_by_query(scores).tolist() == pytest.approx(list(evaluation.by_query["nDCG@10"].values()))
    assert math.isnan(lists.compute_ndcg(np.full(150, np.nan)))


def test_rankable_rows_and_normalized_labels():
    lists = RankingLists(["a", "b", "c"], np.array([0, 1, 0, 1, 2, 2]), np.array([4.0, 1, 2, 1, -1, 0]))
    assert lists.compute_rankable_mask().tolist() == [True, False, True, False, False, False]
    assert lists.normalized_labels.tolist() == [1, 0.25, 0.5, 0.25, 0, 0]
    assert lists.take(np.array([2, 3])).labels.tolist() == [2, 1]


def test_bad_arguments_are_refused():
    with pytest.raises(InputError, match="no queries with a relevant document"):
        evaluate_in_order([0, 0], "MAP", answerable=True)
    with pytest.raises(InputError, match="no queries to evaluate"):
        evaluate_in_order([], "MAP")
    with pytest.raises(InputError, match="at least one measure"):
        evaluate_in_order([1], [])
    with pytest.raises(InputError, match=r"`scores` must have the labels' shape \(1,\)"):
        RankingLists(["a"], np.zeros(1, int), np.ones(1)).evaluate(np.zeros(2))
