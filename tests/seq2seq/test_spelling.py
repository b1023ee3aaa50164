import math
import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from rapidfuzz.distance import OSA

from jaxnets.seq2seq import load, train
from jaxnets.seq2seq.error_model import ErrorModel, find_edits
from jaxnets.seq2seq.lexicon import BOUNDARY, Lexicon
from jaxnets.seq2seq.spelling import CorrectionSearch, Speller

EXPERIMENTS_DIRECTORY = Path(__file__).parents[2] / "experiments"
MISSPELLINGS = runpy.run_path(str(EXPERIMENTS_DIRECTORY / "benchmarks" / "misspellings.py"))
MODIFIERS = ["cheap", "used", "best", "local", "new", "small", "quiet", "french", "modern", "luxury"]
NOUNS = ["hotel", "camera", "pizza", "flight", "jacket", "laptop", "garden", "violin", "bakery", "window"]
QUERIES = [" ".join(words) for words in product(MODIFIERS, NOUNS, ["prices", "map", "jobs"])]
TINY = {"hidden": 8, "dim": 8, "cell": "elman"}


def misspell(queries, seed):
    rng = np.random.default_rng(seed)
    return [(MISSPELLINGS["add_typing_error"](query, rng), query) for query in queries]


def compute_accuracy(outputs, pairs):
    return np.mean([output == intended for output, (_, intended) in zip(outputs, pairs, strict=True)])


@pytest.fixture(scope="module")
def corrector():
    return train(misspell(QUERIES, 0), level="char", epochs=3, **TINY)


@pytest.fixture(scope="module")
def search():
    return CorrectionSearch(Speller.fit(*zip(*misspell(QUERIES, 0), strict=True), 0.5))


def test_queries_with_unseen_words_are_corrected_better_than_by_a_dictionary(corrector):
    pairs = misspell(
        [f"{modifier} {noun} map" for modifier in MODIFIERS for noun in ["hotel", "boat", "garden"]] * 4, 1
    )
    corrections = MISSPELLINGS["correct_with_dictionary"]([typed for typed, _ in pairs], QUERIES, 1)
    outputs = corrector.predict([typed for typed, _ in pairs])
    assert compute_accuracy(outputs, pairs) > compute_accuracy(corrections, pairs) > 0.5


def test_unseen_characters_are_never_lost(corrector):
    sources = ["Café prices", "Café pirces", "東京 hotle map", "new pizza 🍕🍕", ""]
    expected = ["Café prices", "Café prices", "東京 hotel map", "new pizza 🍕🍕", ""]
    corrector.save("m")
    assert load("m").predict(sources) == expected
    (outputs,) = corrector.replace(speller=None).best(["Café prices"], 5)
    assert outputs[0].text == "Café prices"
    assert {(text.count("C"), text.count("é")) for text, _ in outputs} == {(1, 1)}
    assert corrector.predict([]) == []


def test_the_alignment_names_unseen_characters(corrector):
    source, output, weights = corrector.align("Café map")
    assert source == output == [*"Café map\n"]
    assert weights.argmax(axis=1).tolist() == list(range(9))


def test_a_lexicon_that_loses_to_the_network_is_not_stored(monkeypatch):
    """The lexicon prefers a known word, but the validation pairs keep their unseen ones."""
    monkeypatch.setattr("jaxnets.seq2seq.trainer._NETWORK_WEIGHTS", (0.0,))
    pairs = [(f"{noun[:-1]}{letter}", noun) for noun in NOUNS for letter in "xyz"] * 20
    validation = [(f"{noun[:-1]}x", f"{noun[:-1]}x") for noun in NOUNS]
    model = train(pairs, valid=validation, level="char", epochs=1, learning_rate=1e-6, **TINY)
    assert model.is_corrector
    assert model.speller is None


@pytest.mark.parametrize(
    "typed", ["cheaphotel map", "cheapxhotel map", "cheap ho tel map", "cheap ho el map", "chea photel map"]
)
def test_misplaced_spaces_are_corrected(search, typed):
    assert search.find_corrections(typed, 1) == ["cheap hotel map"]


def test_edits_are_as_many_as_the_distance():
    rng = np.random.default_rng(0)
    for _ in range(500):
        intended, typed = ("".join(rng.choice(list("abc"), rng.integers(7))) for _ in range(2))
        edits = list(find_edits(intended, typed))
        assert len(edits) == OSA.distance(intended, typed)
        assert sum(len(edit.typed) - len(edit.intended) for edit in edits) == len(typed) - len(intended)


def test_the_error_model_estimates_the_rate_of_an_edit():
    errors = ErrorModel.fit([("o", "a")] * 2500 + [("a", "a")] * 7500)
    assert math.exp(errors.score("o", "a")) == pytest.approx(0.25, rel=0.01)
    assert errors.score("u", "a") < math.log(1e-4)
    assert errors.score("a", "a") == 0


def test_the_lexicon_matches_absolute_discounting_and_stores_no_bigram_of_one_text():
    lexicon = Lexicon.fit(["new york", "new york map", "new secret", "new secret"])
    assert lexicon.bigram_counts == {BOUNDARY: {"new": 3}, "new": {"york": 2}}
    # The distinct texts have 5 types in 10 tokens, and "york" is 2 of all 13 tokens.
    unigram = (1 - 5 / 15) * 2 / 13
    actual = lexicon.score_bigram("new", "york", lexicon.score_word("york"))
    assert math.exp(actual) == pytest.approx(1.25 / 3 + (1 - 1.25 / 3) * unigram)


def test_the_spelling_slide_runs(capsys):
    slide = runpy.run_path(str(EXPERIMENTS_DIRECTORY / "slides" / "spelling.py"))
    slide["main"](query_count=60, epochs=1, copy=False, **TINY)
    assert "nearest word" in capsys.readouterr().out
    assert Path("build/spelling.png").read_bytes().startswith(b"\x89PNG")
