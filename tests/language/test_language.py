import json
import math
import signal
from pathlib import Path

import jax
import numpy as np
import pytest
from contract import check_trained_model

from jaxnets import InputError
from jaxnets.data.ragged import EOS_ID
from jaxnets.embeddings import WordVectors
from jaxnets.language import dataset, load, network, train
from jaxnets.language.query_log import QueryLog
from jaxnets.nn import softmax

QUERIES = {"new york pizza": 0.5, "new york map": 0.25, "new jersey map": 0.125, "old town": 0.125}
LINES = np.random.default_rng(0).choice(list(QUERIES), 3000, p=list(QUERIES.values())).tolist()
SMALL = {"hidden": 16, "layers": 1, "dropout": 0, "batch_size": 8}


@pytest.fixture(scope="module")
def words():
    return train(iter(LINES), **SMALL)


@pytest.fixture(scope="module")
def characters():
    return train(LINES, level="char", cell="gru", **SMALL | {"hidden": 32})


def test_the_loss_reaches_the_sources_entropy(words, characters):
    for model in (words, characters):
        score = model.score(LINES)
        assert score.loss * score.tokens / len(LINES) == pytest.approx(1.75 * math.log(2), rel=0.05)


def compute_log_probability(model, lines):
    ids = model.vocabulary.encode(lines).to_stream()
    log_probabilities = jax.nn.log_softmax(network.apply(model.params, ids[:-1], config=model.config))
    return float(log_probabilities[np.arange(len(ids) - 1), ids[1:]].sum())


def test_every_token_and_line_end_counts(words):
    lines = ["New York, Paris", "", "old town " * 30]
    Path("t.txt").write_bytes("\r\n".join(lines).encode())
    score = words.score("t.txt")
    assert (score.tokens, score.unknown, score.unknown_share) == (66, 1, 1 / 66)
    assert score.perplexity == pytest.approx(math.exp(-compute_log_probability(words, lines) / 66), rel=1e-4)
    line_scores = words.score_lines("t.txt")
    assert [(line.tokens, line.unknown) for line in line_scores] == [(4, 1), (1, 0), (61, 0)]
    expected = [-compute_log_probability(words, [line]) for line in lines]
    assert [line.loss * line.tokens for line in line_scores] == pytest.approx(expected, rel=1e-4)


def test_lines_keep_their_order_across_batches(words):
    scores = words.score_lines(LINES[:100])
    score_by_line = dict(zip(LINES, scores, strict=False))
    assert [score.loss for score in scores] == pytest.approx(
        [score_by_line[line].loss for line in LINES[:100]], rel=1e-4
    )
    assert len({round(score.loss, 3) for score in scores}) == 4


def test_unseen_characters_are_counted(characters):
    score = characters.score(["né"])
    assert (score["tokens"], score["unknown"]) == (3, 1)
    assert characters.sample("é", length=1, seed=0).startswith("é")


def test_completions_have_the_sources_probabilities(words, characters):
    without_logs = [model.replace(query_log=QueryLog()) for model in (words, characters)]
    for model in (words, characters, *without_logs):
        assert model.complete("new ", 3) == [
            (text, pytest.approx(QUERIES[text] / 0.875, abs=0.08)) for text in list(QUERIES)[:3]
        ]
        assert model.complete("new je", 1) == [("new jersey map", pytest.approx(1, abs=0.1))]
        assert model.complete("old town", 1)[0].text == "old town"


def test_sampling(words, characters):
    assert words.sample("Old", length=4, temperature=0) == "Old town\nnew york"
    assert characters.sample("ol", length=6, top_k=1) == "old town"
    text = words.sample(length=2000, seed=1)
    assert text == words.sample(length=2000, seed=1) != words.sample(length=2000, seed=2)
    assert np.mean([line == "new york pizza" for line in text.splitlines()]) == pytest.approx(0.5, abs=0.1)
    assert "<unk>" not in words.sample(length=500, temperature=100)


def test_a_saved_model_is_the_same(characters):
    characters.save("m")
    assert load("m").score(LINES[:9]) == characters.score(LINES[:9])
    assert (load("m").history, load("m").settings) == (characters.history, characters.settings)


def test_resuming_is_exact():
    options = SMALL | {"valid": LINES[:50], "epochs": 3, "dropout": 0.2, "batch_size": 4, "cell": "elman"}
    expected = train(LINES, **options)
    with pytest.raises(KeyboardInterrupt):
        train(LINES, output="m", callback=lambda r: r.epoch > 1.1 and signal.raise_signal(signal.SIGINT), **options)
    with pytest.raises(InputError, match="the validation data has changed"):
        train(LINES, output="m", resume=True, **options | {"valid": LINES[:49]})
    epochs = []
    resumed = train(LINES, output="m", resume=True, callback=lambda report: epochs.append(report.epoch), **options)
    assert 1.1 < epochs[0] < 2.1
    assert resumed.history == expected.history
    jax.tree.map(np.testing.assert_array_equal, resumed.params, expected.params)


def test_a_start_from_word_vectors():
    vectors = WordVectors.from_arrays(["york", "jersey", "map", "unused"], [[5, 5, 0], [5, 5, 0], [0, 0, 5], [1, 2, 3]])
    model = train(LINES[:99], vectors=vectors, epochs=1, learning_rate=1e-9, **SMALL)
    york, jersey, other = np.asarray(model.params.vectors)[model.vocabulary.encode(["york jersey map"]).values]
    np.testing.assert_allclose([york, jersey, -other], [[0.1, 0.1, -0.1]] * 3, atol=1e-5)
    assert model.params.output is None


def test_a_text_shorter_than_a_batch_is_learned():
    assert train(["abc"], level="char", learning_rate=0.05, **SMALL).sample(length=4, temperature=0) == "abc\n"


def test_a_sampled_softmax_learns_the_full_ones_distribution():
    rng = np.random.default_rng(0)
    tokens = [f"w{rank % 5000}" for rank in rng.zipf(1.1, 40_000)]
    model = train([tokens], min_count=1, epochs=1, **SMALL)
    assert len(model.vocabulary) > 2 * softmax.CANDIDATE_COUNT
    assert np.mean(model.history["loss"]) == pytest.approx(model.score([tokens]).loss, abs=0.05)


def test_held_out_lines_that_training_also_holds_are_not_scored():
    lines = [[2, 3, EOS_ID] if index % 2 else [4, 10 + index, EOS_ID] for index in range(2000)]
    ids = np.array([EOS_ID, *np.concatenate(lines)])
    training_ids, validation = dataset.hold_out_tail(ids)
    assert [*training_ids, *validation.ids[1:]] == ids.tolist()
    assert (len(validation.ids), validation.target_mask.sum()) == (301, 150)
    assert {2, 3}.isdisjoint(validation.ids[validation.target_mask])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (["", "..."], {}, "the text is empty"),
        (["all different words"], {}, "lower `min_count`"),
        (LINES, {"valid": ["nothing alike"]}, "`valid` text"),
        (LINES, {"hidden": 10**6}, "GB of memory"),
        (LINES, {"vectors": WordVectors.from_arrays(["x"], [[1]])}, "none of the text's"),
        ("missing", {"bptt": 0}, "`bptt` must be"),
        ("missing", {"dropout": 1}, "`dropout` can be at most"),
        ("missing", {"cell": "rnn"}, "`cell` must be one of"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(InputError, match=message):
        train(data, **options)


def test_ready_tokens_keep_their_capitals():
    model = train([["New", "York"]] * 2, epochs=1, **SMALL)
    assert model.complete("New ", 1)[0].text == "New York"


def test_the_model_is_open_to_jax(words):
    lines = ["old town", "new york map"]
    log_probabilities = jax.nn.log_softmax(check_trained_model(words, lines))
    targets = words.vocabulary.encode(lines).append_eos()[0]
    actual = float(log_probabilities[0, np.arange(3), targets].mean())
    assert actual == pytest.approx(-words.score_lines(lines)[0].loss, rel=1e-4)


def test_padding_is_not_read_as_a_token(words):
    ids = np.array([EOS_ID, 2, 3])
    expected = network.apply(words.params, ids, config=words.config)
    actual = network.apply(words.params, np.array([-1, EOS_ID, 2, -1, 3]), config=words.config)
    np.testing.assert_allclose(actual[np.array([1, 2, 4])], expected, atol=1e-5)


def test_completion_smooths_logged_counts_with_the_language_model(words):
    network_only = words.replace(query_log=QueryLog())
    expected = {text: probability / 6 for text, probability in network_only.complete("old ", 3)}
    expected["old town"] += 2 / 6
    expected["old zebra crossing"] = 3 / 6
    model = words.replace(query_log=QueryLog(["old town ", "old zebra crossing ", "older "], [2, 3, 9]))
    assert dict(model.complete("old ", 4)) == pytest.approx(expected)
    assert model.complete("Old zeb") == [("old zebra crossing", pytest.approx(3 / 4))]
    assert model.complete("OLD zebra ", 1)[0].text == "OLD zebra crossing"


def test_the_prior_weighs_as_much_as_the_unstored_lines_with_the_prefix(words):
    model = words.replace(query_log=QueryLog(["old zebra "], [100], unstored_count=800))
    first_word_probabilities = jax.nn.softmax(words.apply(words.params, np.array([EOS_ID])))[0]
    prior_weight = 1 + 800 * float(first_word_probabilities[words.vocabulary.token_ids["old"]])
    assert dict(model.complete("old "))["old zebra"] == pytest.approx(100 / (100 + prior_weight), rel=1e-4)


@pytest.mark.parametrize(("options", "expected"), [({}, ["new york "]), ({"min_query_count": 0}, [])])
def test_rare_lines_are_not_stored(options, expected):
    train(["New York", "new york!", "york secret", "", ""], epochs=1, output="m", **SMALL, **options)
    assert load("m").query_log.queries == expected
    assert b"secret" not in Path("m").read_bytes()


def test_commands(run_cli, xla_optimizations):
    Path("t.txt").write_text("red\tfox\x1b\nred hen\n" * 200)
    Path("v.txt").write_text("red hen\n\n")
    options = "--level char --layers 1 --hidden 32 --epochs 60 --plot p.png --json"
    out, err = run_cli(f"lm train t.txt --valid t.txt -o m {options}")
    assert "lstm on" in err
    expected_perplexity = json.loads(run_cli("lm score m t.txt --json").out)["perplexity"]
    assert json.loads(out)["perplexity"] == pytest.approx(expected_perplexity, rel=0.02)
    assert Path("p.png").exists()
    assert run_cli("lm score m v.txt").out.startswith(f"perplexity\t{load('m').score('v.txt').perplexity:.4f}\n")
    assert [line.split("\t")[1] for line in run_cli("lm score m v.txt --lines").out.splitlines()] == ["8", "1"]
    assert run_cli("lm sample m 'red\tf' --length 5 --temperature 0").out == "red\tfox\\x1b\nr\n"
    assert json.loads(run_cli("lm complete m 'red h' -k 1 --json").out)[0]["text"] == "red hen"
    assert "kind 'language model', not 'classifier'" in run_cli("classify predict m v.txt", 1).err
