"""Models that were stored when each task was first released give the same outputs."""

from pathlib import Path

import pytest

lazy from jaxnets import classification, clicks, embeddings, language, matching, ranking, responses, search, seq2seq

MODEL_DIRECTORY = Path(__file__).parent / "data" / "first"


def approx(expected):
    return pytest.approx(expected, abs=1e-4)


def test_language_model():
    assert language.load(MODEL_DIRECTORY / "language-1.model").score(["ab ba"]).loss == approx(1.19970)


def test_classification_of_texts():
    model = classification.load(MODEL_DIRECTORY / "text-classifier-1.model")
    assert model.labels == ["x", "y"]
    assert model.probabilities(["Red bird fish"])[0, 0] == approx(0.50225)


def test_classification_of_numbers():
    model = classification.load(MODEL_DIRECTORY / "number-classifier-1.model")
    assert model.labels == [0, 1]
    assert model.validation.rows == 12
    assert model.probabilities([[100, 1]])[0, 0] == approx(0.46173)


@pytest.mark.parametrize(("architecture", "expected"), [("ngram", 0.43600), ("cnn", 0.21936)])
def test_classification_by_phrases(architecture, expected):
    model = classification.load(MODEL_DIRECTORY / f"{architecture}-classifier-1.model")
    assert model.probabilities(["Not red fish"])[0, 0] == approx(expected)


def test_seq2seq_model():
    assert seq2seq.load(MODEL_DIRECTORY / "seq2seq-1.model").best(["lower low"], 1) == [[("aa b", approx(-0.02425))]]


def test_responses_retriever():
    assert responses.load(MODEL_DIRECTORY / "retriever-1.model").best(["there"], 1) == [[("bye", approx(0.04707))]]


def test_responses_generator():
    assert responses.load(MODEL_DIRECTORY / "generator-1.model").reply(["hi", "hello there"], temperature=0) == "heee"


def test_search_index():
    hits = search.load(MODEL_DIRECTORY / "index-1.model").query("sitting cat", 1)
    assert [(hit.id, hit.score, hit.snippet) for hit in hits] == [("a", approx(1.95713), "The cats sat on the mat")]


def test_matching_model():
    assert matching.load(MODEL_DIRECTORY / "matcher-1.model").predict([("cats", "cat food")])[0] == approx(-0.0493)


def test_ranking_model():
    assert ranking.load(MODEL_DIRECTORY / "ranker-1.model").predict([[4, 2]])[0] == approx(0.05135)


def test_clicks_model():
    assert clicks.load(MODEL_DIRECTORY / "clicks-1.model").relevance()["q"] == approx({"a": 0.337, "b": 0.6539})


def test_embeddings_with_subwords():
    assert embeddings.load(MODEL_DIRECTORY / "subwords-1.model")["walked"].tolist() == approx([-0.05457, 0.01108])
