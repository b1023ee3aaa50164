import json
import math
import pickle

import numpy as np
import pytest

from jaxnets.errors import InputError
from jaxnets.metrics import (
    ClassScore,
    compare_paired,
    compute_auc,
    compute_distinct_n,
    compute_pearson,
    compute_spearman,
    evaluate_classes,
    evaluate_generation,
    evaluate_multilabel,
    evaluate_regression,
)
from jaxnets.metrics.significance import adjust_p_values


def test_class_report_matches_a_confusion_matrix():
    report = evaluate_classes(list("aaaabbc"), list("aaabbdb"))
    assert report.classes == {
        "a": ClassScore(1, 3 / 4, 6 / 7, 4),
        "b": ClassScore(1 / 3, 1 / 2, 2 / 5, 2),
        "c": ClassScore(0, 0, 0, 1),
        "d": ClassScore(0, 0, 0, 0),
    }
    assert report.accuracy == 4 / 7
    assert report.macro_f1 == pytest.approx((6 / 7 + 2 / 5) / 4)
    assert report["majority_accuracy"] == 4 / 7
    assert report.auc is None


def test_auc_is_the_fraction_of_correctly_ordered_pairs():
    rng = np.random.default_rng(0)
    is_positive = rng.random(80) < 0.2
    scores = rng.integers(6, size=80) + is_positive.astype(int)
    signs = np.sign(np.subtract.outer(scores[is_positive], scores[~is_positive]))
    assert compute_auc(is_positive, scores) == pytest.approx((signs.mean() + 1) / 2)
    assert math.isnan(compute_auc([True, True], [0.1, 0.2]))


def test_auc_of_a_report_averages_the_classes_that_occur():
    probabilities = [[0.1, 0.6, 0.3], [0.1, 0.3, 0.6], [0.5, 0.4, 0.1], [0.2, 0.1, 0.7]]
    report = evaluate_classes(list("aaxb"), list("abcb"), probabilities=probabilities, class_labels=list("cab"))
    assert report.auc == pytest.approx((3 / 4 + 1) / 2)
    assert evaluate_classes(["a"], ["a"], probabilities=[[1, 0]], class_labels=list("ab")).auc is None


def test_a_report_round_trips_through_json_and_pickle():
    report = evaluate_classes(list("ab"), list("aa"), probabilities=[[0.9, 0.1], [0.6, 0.4]], class_labels=list("ab"))
    assert json.loads(json.dumps(report.to_dict())) == report.to_dict()
    assert pickle.loads(pickle.dumps(report)) == report
    assert list(report) == ["accuracy", "macro_f1", "rows", "classes", "auc", "majority_accuracy"]
    assert "accuracy" in report
    assert "to_dict" not in report


def test_multilabel_report_matches_hand_counts():
    targets = [[1, 0], [1, 0], [1, 1], [0, 0]]
    predictions = [[1, 0], [1, 1], [0, 1], [0, 0]]
    probabilities = [[0.9, 0.1], [0.8, 0.7], [0.3, 0.6], [0.2, 0.2]]
    report = evaluate_multilabel(targets, predictions, ["x", "y"], probabilities=probabilities)
    assert report.classes == {"x": ClassScore(1, 2 / 3, 4 / 5, 3), "y": ClassScore(1 / 2, 1, 2 / 3, 1)}
    assert (report.accuracy, report.micro_f1, report.hamming_loss, report.majority_accuracy) == (0.5, 0.75, 0.25, 0.5)
    assert report.macro_f1 == pytest.approx((4 / 5 + 2 / 3) / 2)
    assert report.auc == pytest.approx((1 + 2 / 3) / 2)


def test_regression_report_matches_closed_forms():
    report = evaluate_regression([1, 2, 6], [2, 2, 4])
    expected = {"rmse": (5 / 3) ** 0.5, "mae": 1, "r2": 1 - 5 / 14, "spearman": 3**0.5 / 2, "rows": 3}
    assert report.to_dict() == pytest.approx(expected | {"baseline_rmse": (14 / 3) ** 0.5, "baseline_mae": 5 / 3})
    assert math.isnan(evaluate_regression([0.1, 0.1, 0.1], [1, 2, 3]).r2)


def test_generation_is_scored_against_the_nearest_reference():
    report = evaluate_generation(["a b c", "x y"], [["a b", "a b c"], ["x z w", "p q r s t"]])
    assert (report.exact_match, report.word_error_rate, report.character_error_rate) == (0.5, 2 / 6, 3 / 10)
    assert report.sources == 2
    # All n-grams match, so BLEU is the brevity penalty.
    assert evaluate_generation(["a b c d"], [["a b c d e"]]).bleu == pytest.approx(100 * math.exp(1 - 5 / 4))


def test_distinct_ngrams_do_not_cross_texts():
    assert [compute_distinct_n(["I see", "i see you"], n) for n in (1, 2, 3, 4)] == [3 / 5, 2 / 3, 1, 0]


def test_correlations_match_closed_forms():
    assert compute_pearson([1, 2, 3], [1, 2, 6]) == pytest.approx(5 / 28**0.5)
    assert compute_spearman([1, 2, 3, 4], [10, 1000, 100, 10_000]) == pytest.approx(1 - 6 * 2 / (4 * 15))


@pytest.mark.parametrize("correlate", [compute_pearson, compute_spearman])
@pytest.mark.parametrize(("first", "second"), [([], []), ([1], [2]), ([1, 1], [1, 2]), ([1, 2], [3, 3])])
def test_an_undefined_correlation_is_nan(correlate, first, second):
    assert math.isnan(correlate(first, second))


def test_holms_correction_is_monotone_and_at_most_one():
    assert adjust_p_values([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert adjust_p_values([0.7, 0.6]) == [1, 1]


def test_degenerate_comparisons():
    assert compare_paired([1, 1], [0, 0]).p == 0
    single = compare_paired([1], [0])
    assert single.difference == 1
    assert np.isnan([single.p, single.low, single.high]).all()


@pytest.mark.parametrize(
    ("evaluate", "arguments"),
    [
        (evaluate_classes, (["a"], [])),
        (evaluate_classes, ([], [])),
        (evaluate_multilabel, ([[1, 0]], [[1]], ["x", "y"])),
        (evaluate_regression, ([1, 2], [[1], [2]])),
        (evaluate_generation, (["a"], ["a"])),
        (compare_paired, ([1, 2], [1])),
    ],
)
def test_mismatched_arguments_are_refused(evaluate, arguments):
    with pytest.raises(InputError, match="must"):
        evaluate(*arguments)
