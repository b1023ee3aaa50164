import json
import pickle
import runpy
import signal
from pathlib import Path

import jax
import numpy as np
import pytest
from click_logs import (
    ATTRACTION,
    CCM_CONTINUATIONS,
    DBN_CONTINUATION,
    DCM_CONTINUATIONS,
    PROPENSITIES,
    SATISFACTION,
    make_log,
    sample_log,
)
from contract import check_trained_model
from scipy.special import expit

from jaxnets import InputError, InputWarning, clicks

DECLINING_RELEVANCE = np.array([0.6, 0.5, 0.4, 0.3, 0.2, 0.1])
UNIDENTIFIED = "too few clicked documents change rank"


def sample_fixed_log(propensities=1, *, query_count=20, page_count=10_000, swap_count=0):
    """Sample a PBM's clicks on a ranking by relevance. The first `swap_count` pages are reversed."""
    documents = np.tile(np.arange(6), (page_count, 1))
    documents[:swap_count] = documents[:swap_count, ::-1]
    is_clicked = np.random.default_rng(0).random(documents.shape) < propensities * DECLINING_RELEVANCE[documents]
    return make_log(documents, is_clicked, query_count)


def compute_mean_relevance(model):
    return np.mean([[values[name] for name in "abcdef"] for values in model.relevance().values()], axis=0)


@pytest.fixture(scope="module")
def dbn():
    return clicks.train(sample_log("dbn"), model="dbn")


@pytest.fixture(scope="module")
def fixed_pbm():
    with pytest.warns(InputWarning, match=f"{UNIDENTIFIED}.*rank 2, 3, 4, 5, 6;"):
        return clicks.train(sample_fixed_log(), model="pbm")


@pytest.mark.parametrize("name", ["pbm", "ubm", "cascade", "dcm", "ccm", "dbn", "sdbn"])
def test_known_parameters_are_recovered(name, request):
    model = request.getfixturevalue(name) if name == "dbn" else clicks.train(sample_log(name), model=name)
    expected = ATTRACTION * (SATISFACTION if name in ("dbn", "sdbn") else 1)
    assert model.relevance()["q"] == pytest.approx(dict(zip("abcd", expected, strict=True)), abs=0.03)
    continuations = expit(model.params["examination"].get("continuation_logits", 0))
    if name == "pbm":
        np.testing.assert_allclose(model.position_bias, PROPENSITIES, atol=0.02)
    if name == "dbn":
        assert continuations == pytest.approx(DBN_CONTINUATION, abs=0.02)
    if name == "dcm":
        np.testing.assert_allclose(continuations[:3], DCM_CONTINUATIONS[:3], atol=0.03)
    if name == "ccm":
        np.testing.assert_allclose(continuations, CCM_CONTINUATIONS, atol=0.06)


def test_simulated_clicks_follow_the_model(dbn):
    log = sample_log("dbn", 4096, seed=1)
    simulated = dbn.simulate(log)
    actual = simulated.compute_mean_by_rank(simulated.clicks)
    np.testing.assert_allclose(actual, log.compute_mean_by_rank(log.clicks), atol=0.04)


def test_the_neural_model_learns_that_clicks_end_a_search():
    log = sample_log("cascade", 2000)
    model = clicks.train(log, model="neural", hidden=4, epochs=15)
    follows_click = np.cumsum(log.clicks.reshape(-1, 4), axis=1)[:, :-1] > 0
    assert model.examination(log).reshape(-1, 4)[:, 1:][follows_click].mean() < 0.05
    assert "valid_loss" in model.history


def test_a_fixed_ranking_gives_no_position_bias_and_keeps_relevance(fixed_pbm):
    assert fixed_pbm.position_bias.tolist() == [1] * 6
    np.testing.assert_allclose(compute_mean_relevance(fixed_pbm), DECLINING_RELEVANCE, atol=0.02)
    reversed_log = sample_fixed_log(page_count=20, swap_count=20)
    probabilities = np.exp(fixed_pbm.apply(fixed_pbm.params, fixed_pbm.encode(reversed_log)))
    np.testing.assert_allclose(probabilities.mean(axis=0), DECLINING_RELEVANCE[::-1], atol=0.02)


def test_unseen_pairs_are_predicted_by_the_click_rate_of_their_rank(fixed_pbm):
    rows = [{"session": 1, "query": "q", "document": rank, "rank": rank, "click": 0} for rank in range(6)]
    probabilities = np.exp(fixed_pbm.apply(fixed_pbm.params, fixed_pbm.encode(rows)))
    np.testing.assert_allclose(probabilities[0], DECLINING_RELEVANCE, atol=0.05)


def test_a_few_changed_rankings_identify_nothing():
    with pytest.warns(InputWarning, match=UNIDENTIFIED):
        model = clicks.train(sample_fixed_log(swap_count=5))
    np.testing.assert_allclose(compute_mean_relevance(model), DECLINING_RELEVANCE, atol=0.02)


def test_a_few_clicks_identify_nothing_however_one_sided():
    """One document gets twelve clicks at the first rank, and none in as many impressions at the second."""
    documents = np.array([[0, 1], [1, 0]] * 12)
    estimate = clicks.estimate_propensities(make_log(documents, (documents == 0) & [True, False]))
    assert estimate.propensities.tolist() == [1, 1]


def test_known_propensities_recover_relevance_from_a_fixed_ranking(run_cli):
    propensities = np.array([1, 0.5, 0.4, 0.3, 0.3, 0.3])
    sample_fixed_log(propensities).save("log")
    run_cli("clicks train log -o model --model pbm --propensities 0.8,0.4,0.32,0.24")
    model = clicks.load("model")
    np.testing.assert_allclose(model.position_bias, propensities, rtol=1e-6)
    np.testing.assert_allclose(compute_mean_relevance(model), DECLINING_RELEVANCE, atol=0.03)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"propensities": [1, 0]}, "a positive number for each rank"),
        ({"propensities": "1,half"}, "a positive number for each rank"),
        ({"propensities": np.ones(2), "model": "dbn"}, "needs the `model` pbm, ubm or neural"),
        ({"model": object()}, "a subclass of ClickNetwork"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        clicks.train(sample_log("pbm", 10), **options)


def test_propensities_are_estimated_from_the_pairs_that_change_rank():
    """Reversal links rank 1 only to rank 6, rank 2 to rank 5, and rank 3 to rank 4."""
    estimate = clicks.estimate_propensities(sample_fixed_log(1 / np.arange(1, 7), page_count=40_000, swap_count=10_000))
    assert estimate.is_identified.tolist() == [True, False, False, True, True, True]
    np.testing.assert_allclose(estimate.propensities, [1, 1, 1, 3 / 4, 2 / 5, 1 / 6], rtol=0.1)


def test_apply_supports_transformations_and_gives_the_likelihood(fixed_pbm):
    log = sample_fixed_log(page_count=4, swap_count=2)
    probabilities = np.exp(check_trained_model(fixed_pbm, log)).ravel()
    expected = np.log(np.where(log.clicks, probabilities, 1 - probabilities)).mean()
    result = fixed_pbm.evaluate(log)
    assert result["log_likelihood"] == result.log_likelihood == pytest.approx(expected, abs=1e-5)


def test_a_model_survives_saving_and_pickling(fixed_pbm):
    fixed_pbm.save("model")
    for restored in (clicks.load("model"), pickle.loads(pickle.dumps(fixed_pbm))):
        assert repr(restored) == "ClickModel(pbm, 120 pairs)"
        assert restored.relevance() == fixed_pbm.relevance()


def test_resuming_is_exact():
    log = sample_log("dcm", 600)
    options = {"model": "dcm", "epochs": 4}
    expected = clicks.train(log, **options)

    def interrupt_training(report):
        if report.epoch > 1.1:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        clicks.train(log, output="model", callback=interrupt_training, **options)
    with pytest.raises(InputError, match="`model` was dcm, not ccm"):
        clicks.train(log, output="model", resume=True, model="ccm", epochs=4)
    epochs = []
    resumed = clicks.train(
        log, output="model", resume=True, callback=lambda report: epochs.append(report.epoch), **options
    )
    assert epochs[0] > 2
    jax.tree.map(np.testing.assert_array_equal, resumed.params, expected.params)


@pytest.mark.usefixtures("xla_optimizations")
def test_the_commands(run_cli):
    sample_log("pbm", 500).save("log")
    run_cli("clicks train log -o model --model pbm")
    Path("new").write_text("1\t0\tQ\tunseen\t0\tv\tw\tx\ty\tz\n1\t1\tC\tv\n")
    metrics = json.loads(run_cli("clicks evaluate model new --json").out)
    by_rank = metrics["perplexity_by_rank"]
    assert metrics["unseen_share"] == 1
    assert metrics["log_likelihood"] == pytest.approx(-np.log(by_rank).mean())
    assert 1 < min(by_rank) < metrics["perplexity"] < max(by_rank) < 3
    assert {"q 0 a 1", "q 0 d 0"} < set(run_cli("clicks relevance model --levels 2").out.splitlines())
    run_cli("clicks simulate model --pages 50 -o simulated")
    assert len(clicks.read_log("simulated")) == 50
    run_cli("clicks plot model -o bias.png")
    assert Path("bias.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def run_and_qrels():
    Path("run").write_text("".join(f"07 Q0 {name} 1 {-index} tag\n" for index, name in enumerate("abcd")))
    Path("qrels").write_text("7 0 a 1\n7 0 b 2\n7 0 c -1\n")


@pytest.mark.usefixtures("run_and_qrels")
def test_clicks_are_simulated_from_a_run_and_qrels(run_cli):
    Path("qrels").chmod(0o600)
    run_cli("clicks simulate --run run --qrels qrels --pages 5000 -k 3 -o log")
    log = clicks.read_log("log")
    assert log.pairs.list_names() == [("7", "a"), ("7", "b"), ("7", "c")]
    np.testing.assert_allclose(log.compute_mean_by_rank(log.clicks), [0.1 + 0.9 / 3, 1 / 2, 0.1 / 3], atol=0.02)
    assert Path("log").stat().st_mode & 0o777 == 0o600
    assert "both --run and --qrels" in run_cli("clicks simulate --run run", status=1).err
    assert "--noise needs --run" in run_cli("clicks simulate log --noise 0", status=1).err


@pytest.mark.usefixtures("run_and_qrels")
def test_randomization_samples_plackett_luce():
    log = clicks.simulate("run", "qrels", pages=5000, randomization=0.5)
    first_documents = log.pairs.document_indices[log.results.values[log.ranks == 0]]
    weights = 1 / np.arange(1, 5) ** 2
    np.testing.assert_allclose(np.bincount(first_documents) / 5000, weights / weights.sum(), atol=0.02)


@pytest.mark.usefixtures("run_and_qrels")
def test_simulated_users_can_follow_a_trained_models_examination(dbn):
    log = clicks.simulate("run", "qrels", dbn, pages=4096, noise=0)
    is_clicked = log.clicks.reshape(-1, 4)
    assert is_clicked[:, 0].mean() == pytest.approx(1 / 3, abs=0.03)
    assert is_clicked[~is_clicked[:, 0], 1].mean() == pytest.approx(DBN_CONTINUATION, abs=0.03)
    assert not is_clicked[:, 2:].any()


def test_the_position_bias_slide():
    script = runpy.run_path(str(Path(__file__).parents[2] / "experiments/slides/position_bias.py"))
    curves = script["main"](page_count=3000, model_names=["pbm"])
    np.testing.assert_allclose(curves["pbm"], curves["truth"], atol=0.08)
    assert Path("build/position_bias.png").stat().st_size
