from pathlib import Path

import numpy as np
import pytest
from scipy.stats import zscore
from search_collections import get_ids

from jaxnets import InputError, encoders, matching, ranking, search

CROSS_ENCODER = Path(__file__).parents[1] / "encoders" / "data" / "cross_encoder"
DOCUMENTS = {
    "a": "tea tea tea",
    "b": "tea tea green",
    "c": "# One\n\nother words that are many\n\n# Two\n\ntea hot",
    "d": "green tea in a big pot with milk",
    "e": "tea with milk, sugar, lemon, honey and ginger",
}


class LengthMatcher:
    """Prefers long passages."""

    KIND = "matcher"
    keep = 1.0

    def __init__(self):
        self.pairs = []

    def predict(self, pairs):
        self.pairs += pairs
        return np.array([len(passage) for _, passage in pairs])


@pytest.fixture(scope="module")
def index():
    return search.index(DOCUMENTS, ranker="bm25", language="english")


def test_best_passages_are_reranked_to_the_depth(index):
    matcher = LengthMatcher()
    hits = index.query("tea", reranker=matcher, keep=0, depth=4)
    assert get_ids(index.query("tea")) == list("abcde")
    assert get_ids(hits) == list("dcbae")
    assert ("tea", "# Two\n\ntea hot") in matcher.pairs
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert get_ids(index.query("tea", 1, reranker=matcher, keep=0, depth=4)) == ["d"]
    assert get_ids(index.query("tea", reranker=matcher)) == list("abcde")
    assert get_ids(index.query('"tea tea"', reranker=matcher, keep=0)) == list("baedc")


def test_cross_encoder_is_joined_with_the_first_stage(index, run_cli):
    first_hits = index.query("tea")
    scores = encoders.load(CROSS_ENCODER).score([("tea", hit.passage) for hit in first_hits], warn_truncated=False)
    expected = 0.3 * zscore([hit.score for hit in first_hits]) + 0.7 * zscore(scores.astype(float))
    run = index.run(["tea", "green"], reranker=CROSS_ENCODER, keep=0.3)
    actual = np.array([run["1"][hit.id] for hit in first_hits])
    np.testing.assert_allclose(actual - actual.mean(), expected, atol=1e-2)
    index.save("index")
    output = run_cli(f"search query index tea --reranker {CROSS_ENCODER} --keep 0.3").out
    assert [line.split("\t")[0] for line in output.splitlines()] == list(run["1"])
    encoders.load(CROSS_ENCODER).save("stored")
    assert get_ids(index.query("tea", reranker="stored", keep=0.3)) == list(run["1"])
    assert "is a search index" in run_cli("search query index tea --reranker index", 1).err


def test_stored_matcher_reranks(index):
    rows = [{"query": "tea", "document": text, "label": int(id == "e")} for id, text in DOCUMENTS.items()]
    matcher = matching.train(rows, model="dssm", hidden=4, epochs=1, output="matcher")
    hits = index.query("tea", reranker="matcher", keep=0)
    scores = matcher.predict([("tea", hit.passage) for hit in hits])
    assert scores.tolist() == sorted(scores, reverse=True)


def test_learnt_ranker_gets_the_features_that_it_was_trained_on(index):
    queries = {str(row): text for row, text in enumerate(["tea", "green tea", "tea milk"])}
    search.features(index, queries, "train.letor", qrels={id: {"e": 1} for id in queries})
    ranker = ranking.train("train.letor", model="linear", epochs=20, learning_rate=0.1, output="ranker")
    expected = {id: list(scores) for id, scores in ranker.run("train.letor").items()}
    assert {id: list(scores) for id, scores in index.run(queries, reranker="ranker", keep=0).items()} == expected

    search.features(index, queries, "wide.letor", qrels={id: {"e": 1} for id in queries}, runs=[index.run(queries)] * 2)
    with pytest.raises(InputError, match="train it on the 9 features"):
        index.query("tea", reranker=ranking.train("wide.letor", model="linear", epochs=1))
