"""Scores and their order."""

from dataclasses import replace

import bm25s
import numpy as np
import pytest
from search_collections import get_ids

from jaxnets import InputError, search
from jaxnets.errors import InputWarning
from jaxnets.search import dense, retrieval
from jaxnets.search.dense import VectorTable
from jaxnets.search.postings import MAX_POSITION
from jaxnets.similarity import l2_normalize


def test_bm25_equals_bm25s():
    generator = np.random.default_rng(0)
    words = ["red", "green", "blue", "cyan", "pink", "gold"]
    token_lists = [generator.choice(words, generator.integers(1, 20)).tolist() for _ in range(50)]
    index = search.index(list(map(" ".join, token_lists)), ranker="bm25", k1=0.9, b=0.4)
    peer = bm25s.BM25(k1=0.9, b=0.4)
    peer.index(token_lists, show_progress=False)
    expected = {str(row): score for row, score in enumerate(peer.get_scores(["red", "gold", "red"]), 1) if score}
    assert index.run(["red gold RED"])["1"] == pytest.approx(expected, rel=1e-5)


def test_vectors_find_documents_on_the_topic_that_lack_the_word(topic_index):
    qrels = {topic: {id: 1 for id in topic_index if id[0] == topic} for topic in "abcd"}
    queries = {topic: f"{topic}w3" for topic in qrels}
    scores = {
        ranker: search.evaluate(topic_index.run(queries, ranker=ranker), qrels, "AP")["AP"]
        for ranker in ("bm25", "dense", "hybrid")
    }
    assert scores["bm25"] < 0.4 < 0.7 < min(scores["dense"], scores["hybrid"])


def test_k_and_batching_change_no_rank(topic_index):
    queries = ["aw1 bw2", "cw5", "dw1 dw2 dw3 aw4"] * 50
    for query, scores in list(zip(queries, topic_index.run(queries).values(), strict=True))[::7]:
        hits = topic_index.query(query, 5)
        assert get_ids(hits) == list(scores)[:5]
        assert [hit.score for hit in hits] == pytest.approx(list(scores.values())[:5], abs=1e-4)


def test_term_matches_give_saturation_and_first_position():
    index = search.index({"b": "tea milk tea", "a": "sugar " * 300 + "tea"}, ranker="bm25", b=0)
    queries = index.encode_queries(["tea milk"])
    matches = index.scorer.match_terms(queries, np.array([[0, 1]]))
    np.testing.assert_allclose(matches.saturations[0], [[2 / 3.2, 1 / 2.2], [1 / 2.2, 0]], rtol=1e-6)
    assert matches.positions[0].tolist() == [[0, MAX_POSITION], [1, MAX_POSITION]]


def test_long_document_is_found_by_its_last_words_and_listed_once(topic_index):
    index = topic_index.add({"long": "aw1 é " * 30_000 + "the needle is here"}, retrain=False)
    assert "needle is here" in index.query("needle")[0].snippet
    ids = get_ids(index.query("aw1", 5, ranker="bm25"))
    assert ids[0] == "long"
    assert len(set(ids)) == 5


def test_queries_without_results_are_explained(topic_index):
    for text, cause in {"?!": "only stop words or punctuation", "zebra": "no word that any document has"}.items():
        with pytest.warns(InputWarning, match=cause):
            assert topic_index.query(text) == []
    with pytest.raises(InputError, match="empty"):
        topic_index.query(" ")
    with pytest.warns(InputWarning, match="1 of 2 queries: '1' is empty"):
        assert list(map(len, topic_index.run(["", "aw1"], 3).values())) == [0, 3]
    with pytest.raises(InputError, match="10,001 terms; the limit is 10,000"):
        search.index(["tea"], ranker="bm25").query("tea " * 10_001)


def test_hamming_prefilter_keeps_the_nearest_vectors(monkeypatch):
    monkeypatch.setattr(dense, "MAX_EXACT_PASSAGES", 100)
    generator = np.random.default_rng(0)
    vectors = l2_normalize(generator.normal(1, 1, (5000, 200)))
    table = VectorTable.from_vectors(vectors.astype(np.float16))
    for row in range(10):
        query = l2_normalize(vectors[row] + generator.normal(0, 0.05, 200))
        assert row in table.find_candidates(query, 10)
        assert row in table.find_candidates(query, 10, np.arange(row % 2, 5000, 2))


@pytest.mark.parametrize("ranker", ["hybrid", "dense"])
def test_approximate_search_equals_exact_search_at_the_top(topic_index, ranker, monkeypatch):
    monkeypatch.setattr(dense, "MAX_EXACT_PASSAGES", 100)
    monkeypatch.setattr(retrieval, "_DENSE_POOL_SIZE", 70)
    index = replace(topic_index, passage_vectors=VectorTable.from_vectors(topic_index.passage_vectors.vectors))
    assert not index.passage_vectors.is_exact
    index.save("index")
    index = search.load("index")
    queries = ["aw1 aw2", "cw5", "dw1 dw2 dw3"]
    for where in ((), "id^=c"):
        expected = topic_index.run(queries[1:2] if where else queries, 5, ranker=ranker, where=where)
        actual = index.run(queries[1:2] if where else queries, 5, ranker=ranker, where=where)
        assert list(map(list, actual.values())) == list(map(list, expected.values()))
