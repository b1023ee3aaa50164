import signal
from pathlib import Path

import jax
import numpy as np
import pytest
from contract import check_trained_model

from jaxnets import InputError
from jaxnets.metrics import evaluate_generation
from jaxnets.seq2seq import load, train

TINY = {"hidden": 4, "dim": 4, "cell": "elman"}


@pytest.fixture(scope="module")
def pairs():
    rng = np.random.default_rng(0)
    words = dict.fromkeys("".join(rng.choice(list("abcdef"), rng.integers(1, 7))) for _ in range(1500))
    return [(word, " ".join(word.upper()[::-1])) for word in words]


@pytest.fixture(scope="module")
def reverser(pairs):
    return train(pairs[60:], hidden=48, dim=16, dropout=0, cell="gru", epochs=14, learning_rate=0.015)


def test_unseen_words_are_reversed_and_stored_models_agree(reverser, pairs):
    assert (reverser.settings["level"], reverser.settings["target_level"]) == ("char", "word")
    assert not reverser.config.copy
    report = reverser.evaluate(pairs[:60])
    assert report["exact_match"] == report.exact_match > 0.9
    reverser.save("m")
    words = [word for word, _ in pairs[:60]]
    assert load("m").predict(words) == reverser.predict(words)


def test_unusual_sources_get_an_output_in_their_own_row(reverser):
    Path("in.txt").write_bytes(f"abc\r\n\r\n{'fa' * 40}\r\nzß\r\n fed \r\n".encode())
    outputs = reverser.predict("in.txt", beam=1)
    assert (len(outputs), outputs[0], outputs[4]) == (5, "C B A", "D E F")
    assert reverser.predict([]) == []
    with pytest.raises(InputError, match="row 2: the text has 1,025 tokens, and the limit is 1,024"):
        reverser.predict(["a", "a" * 1025])


def test_scores_are_the_penalized_log_probabilities_of_apply(reverser):
    (outputs,) = reverser.best(["abcd"], 3, length_penalty=0.7)
    log_probabilities = check_trained_model(reverser, [("abcd", output.text) for output in outputs])
    targets = reverser.target_units.encode(output.text for output in outputs).append_eos()
    totals = [log_probabilities[row, np.arange(len(ids)), ids].sum() for row, ids in enumerate(targets)]
    expected = totals / ((5 + targets.lengths) / 6) ** 0.7
    assert [output.score for output in outputs] == pytest.approx(sorted(expected.tolist(), reverse=True), abs=2e-3)


def test_attention_runs_backwards(reverser):
    source, output, weights = reverser.align("abcde")
    assert (source, output) == ([*"abcde", "\n"], [*"EDCBA", "\n"])
    mean_positions = weights @ np.arange(6)
    assert mean_positions[0] > mean_positions[2] > mean_positions[4]


def test_a_resumed_run_equals_an_uninterrupted_one(pairs):
    options = TINY | {"epochs": 3, "attention": False}
    expected = train(pairs[:120], **options)

    def interrupt(report):
        if report.epoch > 1.1:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(pairs[:120], output="m", callback=interrupt, **options)
    epochs = []
    resumed = train(
        pairs[:120], output="m", resume=True, callback=lambda report: epochs.append(report.epoch), **options
    )
    assert epochs[0] > 2
    assert resumed.history == expected.history
    jax.tree.map(np.testing.assert_array_equal, resumed.params, expected.params)
    with pytest.raises(InputError, match="trained without attention"):
        resumed.align("a")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "no rows"),
        (["ab", "cd"], {}, r"row 1: expected \(source, target\)"),
        ([{"from": "a", "target": "b"}], {}, "no column 'source'.*`source`"),
        ([("a", "")], {}, "every target is empty"),
        ([("a", "b"), ("a", "b" * 2000)], {"level": "char"}, "row 2: the text has 2,000 tokens"),
        ([("a", "b")], {"hidden": 7}, "`hidden` must be even"),
        ([("a", "b")], {"level": "bytes"}, "`level` must be"),
        ([("a", "b")], {"copy": True, "attention": False}, "`copy` needs `attention`"),
        ([("a", "b")], {"copy": True, "level": "char", "target_level": "word"}, "`target_level` can't differ"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(InputError, match=message):
        train(data, **options)


def test_scores_match_a_manual_count():
    report = evaluate_generation(["a b c d", "x y"], [["a b c d"], ["q r s t", "x z z"]])
    assert (report.exact_match, report.word_error_rate, report.character_error_rate) == (0.5, 2 / 7, 3 / 12)
    assert report.bleu == pytest.approx(100 * np.exp(1 - 7 / 6) * (5 / 6 * 3 / 4) ** 0.25)
