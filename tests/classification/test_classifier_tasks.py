"""Mixed tables, rare classes, calibration, regression and sets of labels."""

import math
from dataclasses import replace

import numpy as np
import pytest
from contract import check_trained_model
from scipy.special import expit, softmax

from jaxnets.classification import load, train
from jaxnets.classification.networks.losses import compute_task_loss
from jaxnets.classification.tasks import Classes, Multilabel, Regression
from jaxnets.errors import InputError

SMALL = {"hidden": 16, "epochs": 15, "learning_rate": 0.01}


def make_mixed_table(row_count, seed):
    """The label is the majority of three votes: a word, a category, and a number that is positive or missing."""
    rng = np.random.default_rng(seed)
    votes = rng.random((3, row_count)) < 0.5
    prices = np.where(votes[2], np.where(rng.random(row_count) < 0.5, np.nan, 1), -1) * rng.uniform(1, 2, row_count)
    return {
        "review": [f"{'fine' if vote else 'cold'} tea number {rng.integers(500)}" for vote in votes[0]],
        "color": [rng.choice(["red", None] if vote else ["green", "blue"]) for vote in votes[1]],
        "price": prices,
        "label": votes.sum(axis=0) >= 2,
    }


@pytest.mark.parametrize("options", [{}, {"model": "mlp", "dim": 4}], ids=["tabular", "mlp"])
def test_text_numbers_and_categories_are_learnt_together(options):
    train(make_mixed_table(800, seed=0), output="m", **SMALL, **options)
    model = load("m")
    assert model.layout.kinds == {"review": "text", "color": "category", "price": "number"}
    assert model.evaluate(make_mixed_table(200, seed=1)).accuracy > 0.95

    rows = [{"review": "fine tea number 7", "color": color, "price": -1.5} for color in ("RED", "green", "unseen")]
    assert model.predict(rows)[:2] == [True, False]
    np.testing.assert_allclose(softmax(check_trained_model(model, rows), axis=1), model.probabilities(rows), atol=1e-5)
    with pytest.raises(InputError, match="reads text and numbers and categories, not text"):
        model.predict(["fine"])


def test_a_rare_class_is_recalled_and_its_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12_000, 1))
    true_probabilities = expit(1.2 * x[:, 0] - 4.1)
    labels = rng.random(len(x)) < true_probabilities
    assert labels.mean() == pytest.approx(0.03, abs=0.005)
    assert (true_probabilities > 0.5).mean() < 0.001  # a threshold of ½ would recall nearly nothing

    model = train((x[:6000], labels[:6000]), hidden=8, epochs=10)
    report = model.evaluate((x[6000:], labels[6000:]))
    assert report.classes["True"].recall > 0.15
    assert report.classes["True"].precision > 0.1
    assert report.auc > 0.75
    assert report.majority_accuracy == pytest.approx(1 - labels[6000:].mean())
    assert np.abs(model.probabilities(x[6000:])[:, 1] - true_probabilities[6000:]).mean() < 0.01


def test_calibration_recovers_the_temperature_and_moves_the_threshold_only_for_rare_classes():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4000, 2))
    targets = (rng.random(4000) < softmax(logits, axis=1)[:, 1]).astype(int)
    calibration = Classes.from_labels([0, 1]).calibrate(3 * logits, targets, maximize_f1=True).calibration
    assert calibration.temperature == pytest.approx(3, rel=0.1)
    assert calibration.adjustment == 0

    logits[:, 1] -= 4
    targets = (rng.random(4000) < softmax(logits, axis=1)[:, 1]).astype(int)
    task = Classes.from_labels(targets.tolist())
    assert task.calibrate(logits, targets, maximize_f1=True).calibration.adjustment > 0.3
    assert task.calibrate(logits, targets, maximize_f1=False).calibration.adjustment == 0


def test_regression_predicts_in_the_labels_unit():
    x = np.random.default_rng(0).uniform(-1, 1, (800, 1))
    labels = 1.7e12 + 100 * x[:, 0] ** 2
    train((x[:600], labels[:600]), task="regression", output="m", dropout=0, **SMALL)
    model = load("m")
    report = model.evaluate((x[600:], labels[600:]))
    assert report.baseline_rmse == pytest.approx(labels[600:].std())
    assert report.rmse < 0.15 * report.baseline_rmse
    assert model.predict([[0.5]]) == [pytest.approx(1.7e12 + 25, abs=5)]
    with pytest.raises(InputError, match="no probabilities"):
        model.probabilities(x)

    model.replace(validation=replace(report, spearman=math.nan)).save("m")
    assert math.isnan(load("m").validation.spearman)


def test_regression_on_noise_shrinks_to_the_mean():
    outputs, targets = np.random.default_rng(0).normal(size=(2, 2000, 1))
    task = Regression(mean=5, deviation=1).calibrate(outputs, targets, maximize_f1=True)
    np.testing.assert_allclose(task.predict(outputs), 5, atol=0.2)


@pytest.mark.parametrize(
    "cells",
    [
        [["a|b"], ["b | a"], None, ["b"]],
        [["a, b"], ["b,a"], None, ["b"]],
        [["a", "b"], ["b", "a"], None, ["b"]],
        [["['a', 'b']"], ["['b', 'a']"], ["[]"], ["['b']"]],
    ],
)
def test_sets_of_labels_in_any_notation(cells):
    task = Multilabel.from_labels(cells)
    assert task.labels == ["a", "b"]
    assert task.encode_labels(cells).tolist() == [[True, True], [True, True], [False, False], [False, True]]


def test_sets_of_labels_are_learnt():
    rng = np.random.default_rng(0)
    indicators = rng.random((900, 3)) < [0.5, 0.3, 0.1]
    texts = [" ".join([*np.compress(row, ["tea", "milk", "sugar"]), f"w{rng.integers(99)}"]) for row in indicators]
    train((texts[:400], indicators[:400]), task="multilabel", output="m")
    model = load("m")
    assert model.predict(["tea sugar w1", "w2", "milk w3"]) == [["0", "2"], [], ["1"]]
    assert model.evaluate((texts[400:], indicators[400:])).micro_f1 > 0.95
    report = model.evaluate([{"text": "tea w1", "label": "0|new"}])
    assert (report.accuracy, report.classes["0"].recall, report.classes["new"].recall) == (0, 1, 0)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [([1], math.log(4 / 3)), ([[False, True]], math.log(2) + math.log(4 / 3)), ([[1.0, math.log(3)]], 0.5)],
)
def test_the_loss_follows_the_targets_type(targets, expected):
    assert compute_task_loss(np.log([[1, 3]]), np.array(targets)).tolist() == [pytest.approx(expected, abs=1e-6)]
