import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rax
from contract import assert_trees_close, check_trained_model

from jaxnets import InputError, InputWarning, matching
from jaxnets.embeddings import WordVectors
from jaxnets.matching.networks import ARCHITECTURES, make_list_loss

WORDS = ["ant", "bee", "cow", "dog", "eel", "fox"]
ROWS = [(query, f"the {word} is here", int(word == query)) for query in WORDS for word in WORDS]
OPTIONS = {
    "dssm": {"hidden": 16},
    "cdssm": {"hidden": 16},
    "drmm": {"hidden": 16, "dim": 16},
    "knrm": {"dim": 16, "tune_vectors": True},
    "matchpyramid": {"hidden": 16, "dim": 16},
    "duet": {"hidden": 16},
    "colbert": {"dim": 16},
}


@dataclass(frozen=True)
class OverlapConfig:
    initial_weight: float = -0.1


def init_overlap(key, config):
    return {"weight": jnp.array(config.initial_weight)}


def apply_overlap(params, inputs, *, config, mask=None, key=None):
    query, documents = inputs
    is_match = (query.ids[:, None, :, None] == documents.ids[:, :, None, :]) & documents.mask[:, :, None, :]
    return params["weight"] * is_match.sum(axis=(2, 3))


OVERLAP = SimpleNamespace(
    Config=OverlapConfig, init=init_overlap, apply=apply_overlap, loss=make_list_loss(apply_overlap)
)


def get_best_documents(scores):
    return scores.reshape(len(WORDS), len(WORDS)).argmax(axis=1).tolist()


@pytest.mark.parametrize("model", ARCHITECTURES)
def test_each_model_fits_a_tiny_set_and_is_stored(model):
    matcher = matching.train(ROWS, model=model, epochs=150, negatives=5, **OPTIONS[model])
    assert matcher.history["loss"][-1] < matcher.history["loss"][0]
    scores = matcher.predict(ROWS)
    assert get_best_documents(scores) == list(range(len(WORDS)))

    matcher.save("matcher.model")
    # The long pair adds padding to the others, and an empty text is all padding.
    actual = matching.load("matcher.model").predict([*ROWS, ("ant " * 9, "zebra " * 9), ("", ""), ("ant", "")])
    np.testing.assert_allclose(actual[: len(ROWS)], scores, atol=1e-4)
    assert np.isfinite(actual).all()


def test_a_matcher_is_a_pytree_whose_apply_gives_its_predictions():
    matcher = matching.train(ROWS, hidden=16, epochs=150, negatives=5)
    pairs = [("ant", "an ant"), ("unseen words", "words"), ("bee", "")]
    expected = matcher.predict(pairs)
    np.testing.assert_allclose(check_trained_model(matcher, pairs), expected, atol=1e-5)
    assert pickle.loads(pickle.dumps(matcher)).predict(pairs).tolist() == expected.tolist()
    assert matcher.predict([]).shape == (0,)


def test_a_users_architecture_trains_with_its_own_loss_and_loads_again():
    matcher = matching.train(ROWS, model=OVERLAP, epochs=20, learning_rate=0.1, output="overlap.model")
    assert matcher.history["loss"][0] == pytest.approx(np.log(1 + 4 * np.exp(0.1)), abs=1e-5)
    assert get_best_documents(matcher.predict(ROWS)) == list(range(len(WORDS)))
    assert matching.load("overlap.model", OVERLAP).predict(ROWS).tolist() == matcher.predict(ROWS).tolist()
    with pytest.raises(InputError, match="not built in"):
        matching.load("overlap.model")


def test_a_users_loss_function_replaces_the_architectures():
    matcher = matching.train(ROWS, model=OVERLAP, loss=rax.pairwise_hinge_loss, epochs=1)
    assert matcher.history["loss"] == pytest.approx([1.1])
    assert matcher.settings["loss"] == "custom:pairwise_hinge_loss"


def test_unranked_pairs_train_and_validate_with_the_pointwise_loss():
    rows = [("ant", "ant", 1), ("bee", "cow", 0)]
    matcher = matching.train(rows, valid=rows, model=OVERLAP, epochs=1)
    weight = float(matcher.params["weight"])
    assert matcher.settings["loss"] == "pointwise"
    assert matcher.history["valid_loss"] == pytest.approx([(np.log1p(np.exp(-weight)) + np.log(2)) / 2])


def test_the_default_model_matches_synonyms_through_pretrained_vectors():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 6)) for _ in range(40)]
    queries = words[:20]
    synonyms = words[20:]
    vectors = WordVectors.from_arrays(words, np.tile(rng.normal(size=(20, 32)), (2, 1)))

    def make_rows(indices):
        return [(queries[query], synonyms[other], int(query == other)) for query in indices for other in indices]

    matcher = matching.train(make_rows(range(10)), vectors=vectors, hidden=8, epochs=60)
    assert matcher.evaluate(make_rows(range(10, 20)))["MRR"] > 0.9  # a random order scores 0.29


def test_a_resumed_run_equals_an_uninterrupted_one():
    options = {"model": "knrm", "tune_vectors": True, "dim": 8, "epochs": 6, "patience": 6, "valid": ROWS[:12]}
    expected = matching.train(ROWS, **options)

    def interrupt(report):
        if report.epoch >= 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        matching.train(ROWS, output="matcher.model", checkpoint_every=0, callback=interrupt, **options)
    with pytest.raises(InputError, match="`negatives` was 4, not 2"):
        matching.train(ROWS, output="matcher.model", resume=True, negatives=2, **options)
    with pytest.raises(InputError, match="the training data has changed"):
        matching.train(ROWS[:-2] + ROWS[-1:], output="matcher.model", resume=True, **options)

    epochs = []
    actual = matching.train(
        ROWS, output="matcher.model", resume=True, callback=lambda report: epochs.append(report.epoch), **options
    )
    assert epochs == [3, 4, 5, 6]
    assert actual.history == expected.history
    assert_trees_close(jax.device_get(actual.params), jax.device_get(expected.params), atol=0)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {}, "no pairs"),
        ([("a", "b", 1), ("a", "c", 1)], {}, "same label"),
        ([("a", "b", 1), ("a", "c", "high")], {}, "row 2: column 'label'"),
        ([("a", "b", 1), ("b", "c", 0)], {"loss": "ranknet"}, "try `loss='pointwise'`"),
        ([("a", "b", 1), ("a", "c " * 20_001, 0)], {}, "row 2: the document has 20,001 words"),
        (ROWS, {"run": {}}, "give all of"),
        (ROWS, {"valid": ROWS[:1]}, "`valid` has no query"),
        (ROWS, {"tune_vectors": True}, "duet does not train its word vectors"),
        (ROWS, {"model": object()}, "`model` must be a name or an architecture"),
        (ROWS, {"vectors": WordVectors.from_arrays(["yak"], [[1.0]])}, "none of the text's words"),
    ],
)
def test_bad_input_is_refused(rows, options, message):
    with pytest.raises(InputError, match=message):
        matching.train(rows, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "knrm", "hidden": 8}, "`hidden` has no effect on knrm"),
        ({"model": "drmm", "dropout": 0.5}, "`dropout` has no effect on drmm"),
        ({"dim": 8}, "`dim` has no effect on duet"),
        ({"model": "dssm", "vectors": "absent.txt"}, "`vectors` has no effect on dssm"),
        ({"loss": "pointwise", "negatives": 2}, "`negatives` has no effect with the pointwise loss"),
        ({"query_id": "id"}, "`query_id` has no effect without `run`"),
    ],
)
def test_an_option_without_effect_is_reported(options, message):
    with pytest.raises(InputWarning, match=message):  # pytest raises warnings, which saves the training
        matching.train(ROWS, **options)


@pytest.mark.usefixtures("xla_optimizations")
def test_commands_train_predict_and_evaluate_with_optimizations(run_cli):
    Path("train.csv").write_text("q,d,y\n" + "".join(f"{query},{text},{label}\n" for query, text, label in ROWS))
    columns = "--query-column q --document-column d --label y"
    result = run_cli(f"match train train.csv --valid train.csv -o m --epochs 30 --json {columns}")
    assert json.loads(result.out)["nDCG@10"] == 1
    assert "saved m, with a validation nDCG@10 of 1.0000" in result.err

    Path("test.txt").write_text('yak\t"a dog\t0\nyak\ta yak\t1\n')
    low, high = map(float, run_cli("match predict m test.txt").out.split())
    assert low < high
    assert json.loads(run_cli("match evaluate m test.txt --json").out)["MAP"] == 1
