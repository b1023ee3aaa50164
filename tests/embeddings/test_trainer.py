import math
from itertools import pairwise
from pathlib import Path

import jax
import numpy as np
import pytest
from corpus_makers import compute_topic_purity, make_topic_lines

from jaxnets.embeddings import WordVectors, load, train
from jaxnets.errors import InputError
from jaxnets.training.device import DeviceInfo

pytestmark = pytest.mark.usefixtures("basic_optimizations")

SMALL_RUN = {"dim": 16, "epochs": 5}


@pytest.mark.parametrize("objective", ["skipgram", "cbow", "softmax"])
def test_topics_are_learnt(topics, objective):
    model = train(iter(topics), objective=objective, workers=2, **SMALL_RUN)
    assert compute_topic_purity(model, k=7) == 1
    assert model.history["loss"][-1] < 0.9 * model.history["loss"][0]
    assert model.history["epoch"][-1] == 5


@pytest.mark.parametrize(("objective", "power"), [("skipgram", 0.5), ("cbow", 0.75)])
def test_training_reaches_the_shifted_pmi(objective, power):
    """Levy and Goldberg (2014): at the optimum, u·v = log(p(context | word) / (k noise(context))).

    Subsampling leaves words this frequent with about the square root of their counts.
    """
    joint = np.array([[8, 2, 1], [2, 1, 1], [1, 1, 2]]) / 19
    pairs = np.random.default_rng(0).choice(9, 60_000, p=joint.ravel())
    model = train(
        [["abc"[pair // 3], "abc"[pair % 3]] for pair in pairs],
        objective=objective,
        dim=8,
        sample=0,
        learning_rate=0.01,
    )
    rows = [model.index(word) for word in "abc"]
    noise = joint.sum(axis=0) ** power
    expected = np.log(joint / joint.sum(axis=1, keepdims=True) / (5 * noise / noise.sum()))
    np.testing.assert_allclose(model.vectors[rows] @ model.output_vectors[rows].T, expected, atol=0.06)


def test_the_initial_loss_is_that_of_zero_scores(topics):
    history = train(topics, learning_rate=1e-9, negatives=3, **SMALL_RUN).history
    assert history["loss"] == pytest.approx([4 * math.log(2)] * len(history["loss"]), rel=0.02)


def test_the_same_seed_gives_the_same_bits(topics):
    first, second, other = (train(topics, workers=3, seed=seed, **SMALL_RUN).vectors for seed in (1, 1, 2))
    assert first.tobytes() == second.tobytes() != other.tobytes()


def compute_neighbour_loss(model, lines):
    """Return the loss of all adjacent pairs, with five negatives. The history's loss is from too few batches."""
    pairs = [pair for line in lines for pair in pairwise(map(model.find, line.split()))]
    centers, contexts = np.array(pairs).T
    scores = model.vectors @ model.output_vectors.T
    noise_losses = np.logaddexp(0, scores) @ (model.counts / model.counts.sum())
    return np.mean(np.logaddexp(0, -scores[centers, contexts]) + 5 * noise_losses[centers])


def test_sorted_text_trains_as_well_as_shuffled():
    lines = make_topic_lines(12_000, size=30)
    losses = [compute_neighbour_loss(train(text, dim=16, epochs=1), lines) for text in (lines, sorted(lines))]
    assert losses[0] < 0.5 * 6 * math.log(2)
    assert losses[1] == pytest.approx(losses[0], rel=0.05)


def test_a_context_never_crosses_a_lines_end():
    model = train([*["a b", "isolated"] * 200, "isolated"], **SMALL_RUN)
    assert np.abs(model["isolated"]).max() <= 1 / 16 < np.abs(model["a"]).max()


@pytest.mark.parametrize("objective", ["skipgram", "cbow"])
@pytest.mark.parametrize(
    ("lines", "options"),
    [
        pytest.param(
            [line.replace(" ", " the ") for line in make_topic_lines(3000)], {"sample": 0}, id="one word is half"
        ),
        pytest.param(make_topic_lines(5000, topics="ab", size=5), {}, id="ten words"),
        pytest.param(make_topic_lines(5000, length=3), {}, id="three-word lines"),
        pytest.param([" ".join(make_topic_lines(1000, length=30))], {}, id="one line"),
        pytest.param(make_topic_lines(300, length=90), {"window": 10**12}, id="unbounded window"),
        pytest.param(make_topic_lines(3000), {"window": 1, "workers": 12}, id="many workers"),
    ],
)
def test_hard_text_does_not_diverge(lines, options, objective):
    model = train(lines, objective=objective, **options | SMALL_RUN)
    assert np.linalg.norm(model.vectors, axis=1).max() < 20
    assert compute_topic_purity(model, [word for word in model if word != "the"]) > 0.9


def test_a_diverged_run_saves_nothing(topics, monkeypatch):
    monkeypatch.setattr("jaxnets.embeddings.sgd.MAX_STEP_MASS", 1000)  # no other test compiles a step for dim=13
    with pytest.raises(InputError, match=r"diverged: the loss rose from 4.16 to .* lower `learning_rate`"):
        train(topics, learning_rate=10, output="m", checkpoint_every=0, dim=13, epochs=1)
    assert not list(Path().iterdir())


@pytest.mark.usefixtures("xla_optimizations")
def test_an_optimised_run_learns_the_topics(topics):
    assert compute_topic_purity(train(topics, workers=2, **SMALL_RUN), k=7) == 1


def test_the_model_is_no_more_readable_than_its_text(topics):
    Path("private.txt").touch(0o600)
    Path("private.txt").write_text("\n".join(topics))
    train("private.txt", output="m", **SMALL_RUN).export("v.txt")
    train(topics, from_=load("m"), output="further")
    assert {path.stat().st_mode & 0o777 for path in Path().iterdir()} == {0o600}


def test_one_sentence_is_enough_for_the_textbook_cbow():
    model = train(["all you need is love"], objective="softmax", min_count=1, window=1, dim=4, epochs=1000)
    hidden = model[["you", "is"]].mean(axis=0)
    assert model.words[np.argmax(model.output_vectors @ hidden)] == "need"


def test_a_run_compiles_twice(topics, caplog):
    jax.config.update("jax_log_compiles", True)  # for every thread, unlike `jax.log_compiles`
    try:
        train(topics, workers=2, dim=11, epochs=3)
    finally:
        jax.config.update("jax_log_compiles", False)
    assert caplog.text.count("Finished XLA compilation") == 2


def test_a_callback_sees_the_model_and_stops_the_run(topics):
    snapshots = []

    def stop_early(report):
        snapshots.append(report.model().vectors)
        return report.step == 3

    model = train(topics, callback=stop_early, output="m", **SMALL_RUN)
    assert len(model.history["loss"]) == 3
    assert snapshots[0].tobytes() != snapshots[2].tobytes() == model.vectors.tobytes() == load("m").vectors.tobytes()


def test_the_tokenizer_stays_with_the_model():
    for data, options in [([["Cat", "cat"]] * 9, {}), (["Cat cat"] * 9, {"tokenized": True})]:
        train(data, output="m", **options | SMALL_RUN)
        assert list(load("m")) == ["Cat", "cat"]
        assert "CAT" not in load("m")


def test_the_library_is_silent(topics, capfd):
    train(topics, **SMALL_RUN)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("from_file", [False, True])
def test_further_training_adds_words_and_keeps_the_rest(word_vectors, from_file):
    model = word_vectors
    model.export("vectors.txt")
    text = [line.replace("a0", "a_new") for line in make_topic_lines(2000, topics="ab", seed=1)]
    further = train([*text, "c1 c2"], from_="vectors.txt" if from_file else model)
    assert list(further) == [*model, "a_new"]
    assert further["e1"].tolist() == model["e1"].tolist()
    assert further["a1"].tolist() != model["a1"].tolist()
    assert compute_topic_purity(further) == 1
    row = model.index("c1")
    assert further.counts[row] == 1 + (0 if from_file else model.counts[row])


def test_further_training_keeps_a_vector_files_capitals():
    base = WordVectors.from_arrays(["Paris", "Rome", "in"], np.eye(3))
    further = train(["In Paris", "in Rome"] * 90, from_=base)
    assert list(further) == list(base)
    assert further.counts.tolist() == [90, 90, 180]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "the corpus is empty"),
        (["a b"], {}, "no word occurs at least 5 times"),
        (["a", "b"] * 9, {}, "no line or document has two words"),
        ([f"a b{index}" for index in range(9)], {}, "two words that are in the vocabulary"),
        (["a b"] * 9, {"dim": 10**13}, "GB of memory"),
        ([list(map(str, range(20_001)))], {"objective": "softmax", "min_count": 1}, "at most 20,000 words"),
        (["a b"] * 9, {"from_": WordVectors.from_arrays("a", [[1, 2]]), "dim": 3}, "have 2 dimensions"),
        (["a b"] * 9, {"resume": True}, "`resume` needs `output`"),
    ],
)
def test_invalid_input_is_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        train(data, **options)


@pytest.mark.parametrize("value", [0, -1, math.nan, "5", True])
@pytest.mark.parametrize(
    "name", ["dim", "window", "epochs", "min_count", "negatives", "max_vocab", "workers", "learning_rate"]
)
def test_invalid_settings_are_refused_before_reading(name, value):
    with pytest.raises(InputError, match=f"`{name}` must be"):
        train("missing.txt", **{name: value})


@pytest.mark.parametrize(
    ("output", "message"),
    [("no/m", "there is no directory"), (".", "is a directory"), ("in.txt", "also an input"), ("x" * 300, "too long")],
)
def test_an_invalid_output_is_refused_before_reading(output, message):
    Path("in.txt").write_bytes(b"\xff")
    with pytest.raises(InputError, match=message):
        train("in.txt", output=output)


def test_an_accelerators_plan_finds_the_topics(topics, monkeypatch):
    monkeypatch.setattr("jaxnets.embeddings.trainer.get_device_info", lambda: DeviceInfo("large", 10**10))
    model = train(topics, **SMALL_RUN)
    assert (model.config["workers"], compute_topic_purity(model, k=7)) == (1, 1)
