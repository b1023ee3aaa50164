"""The hybrid ranker against a plain implementation of its documented formula."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from jaxnets import search
from jaxnets.search.fusion import FusionConfig, combine_scores, estimate_confidence
from jaxnets.search.scorer import Signals
from jaxnets.serialization.migrations.search import FUSION_SETTINGS

WORDS = [f"w{number}" for number in range(30)]
QUERIES = ["w1", "w2 w17 w5", "w3 w3 w3 w29 w11"]


def normalize(vector):
    return vector / np.linalg.norm(vector)


@pytest.fixture(scope="module")
def sections():
    """Each passage's words, by document and heading."""
    generator = np.random.default_rng(0)
    probabilities = special.softmax(-np.arange(30) / 15)
    return {
        (f"d{document}", f"h{document}x{section}"): generator.choice(WORDS, generator.integers(4, 30), p=probabilities)
        for document in range(40)
        for section in range(1 + document % 3)
    }


@pytest.fixture(scope="module")
def word_vectors():
    generator = np.random.default_rng(1)
    return {word: generator.normal(0.2, size=8) for word in WORDS}


@pytest.fixture(scope="module")
def index(sections, word_vectors):
    texts = {}
    for (document, heading), words in sections.items():
        texts[document] = texts.get(document, "intro\n\n") + f"# {heading}\n{' '.join(words)}\n\n"
    lexical = search.index(texts, ranker="bm25", language="none")
    return lexical.replace_term_vectors(list(map(lexical.terms.find, WORDS)), list(word_vectors.values()))


def compute_reference_scores(sections, word_vectors, query, config):
    """Return each document's score, by loops over passages and terms."""
    passages = [(document, [heading, *words]) for (document, heading), words in sections.items()]
    passages += [(document, ["intro"]) for document in {document for document, _ in sections}]
    mean_length = np.mean([len(words) for _, words in passages])
    frequencies = Counter(word for _, words in passages for word in set(words))
    idf = {word: math.log(1 + (len(passages) - count + 0.5) / (count + 0.5)) for word, count in frequencies.items()}
    passages = passages[: len(sections)]

    def saturate(word, words):
        return words.count(word) / (words.count(word) + 1.2 * (0.4 + 0.6 * len(words) / mean_length))

    def embed(weights):
        return normalize(sum(weight * word_vectors[word] for word, weight in weights.items()))

    def scale(values):
        return np.array(values) / max(values)

    counts = Counter(query.split())
    vectors = [embed({word: idf[word] * saturate(word, words) for word in words[1:]}) for _, words in passages]
    query_vector = embed({word: count * idf[word] for word, count in counts.items()})
    bm25 = scale(
        [sum(count * idf[word] * saturate(word, words) for word, count in counts.items()) for _, words in passages]
    )
    cosines = scale([query_vector @ other for other in vectors])
    scores = (1 - config.dense_weight) * bm25 + config.dense_weight * np.maximum(
        cosines, 0 if config.clip_cosines else -np.inf
    )

    head = [row for row in np.argsort(-scores)[: config.rescore_depth] if scores[row] > 0]
    head_words = [passages[row][1] for row in head]
    head_vectors = np.array(vectors)[head]
    weights = {
        word: count**config.query_frequency_exponent * idf[word] ** config.idf_exponent
        for word, count in counts.items()
    }

    def average(function):
        return np.array(
            [sum(weights[word] * function(word, row) for word in weights) for row in range(len(head))]
        ) / sum(weights.values())

    def embed_document(document):
        return normalize(sum(vector for (other, _), vector in zip(passages, vectors, strict=True) if other == document))

    def match_softly(word, row):
        return max(0, normalize(word_vectors[word]) @ head_vectors[row]) * (1 - saturate(word, head_words[row]))

    def match_early(word, row):
        return 1 / (1 + head_words[row].index(word) / 15) if word in head_words[row] else 0

    features = {
        "bm25_reweighting": scale(average(lambda word, row: saturate(word, head_words[row]))) - scale(bm25[head]),
        "soft_match": average(match_softly),
        "early_match": average(match_early),
        "document_cosine": scale([max(0, embed_document(passages[row][0]) @ embed(weights)) for row in head])
        - scale(np.maximum(head_vectors @ embed(weights), 0)),
    }

    def sum_features():
        return sum(config.feature_weights.get(name, 0) * values for name, values in features.items())

    partial_scores = scores[head] + sum_features()
    features["feedback"] = np.maximum(head_vectors @ (special.softmax(partial_scores / 0.06) @ head_vectors), 0)
    features["neighbour_score"] = np.array(
        [
            special.softmax(np.delete(head_vectors @ vector, row) / 0.1) @ np.delete(partial_scores, row)
            for row, vector in enumerate(head_vectors)
        ]
    )
    scores[head] += sum_features() - min(0, sum_features().min())
    return {passages[row][0]: scores[row] for row in np.argsort(scores) if scores[row] > 0}


@pytest.mark.parametrize(
    "config",
    [FusionConfig(), FusionConfig(**FUSION_SETTINGS), FusionConfig(feature_weights={"soft_match": -2.0})],
    ids=["default", "format 1", "negative weight"],
)
def test_scores_match_the_reference(index, sections, word_vectors, config):
    run = replace(index, fusion=config).run(QUERIES)
    for query, actual in zip(QUERIES, run.values(), strict=True):
        # Passage vectors are stored in float16.
        assert actual == pytest.approx(compute_reference_scores(sections, word_vectors, query, config), abs=3e-3)


def test_format_1_keeps_the_released_weights():
    fusion = FusionConfig(**FUSION_SETTINGS)
    assert (fusion.dense_weight, fusion.rescore_depth) == (0.4, 50)
    assert fusion.feature_weights == {"soft_match": 1, "feedback": 0.4}
    assert (fusion.idf_exponent, fusion.query_frequency_exponent, fusion.clip_cosines) == (1, 1, False)


def test_a_query_about_added_documents_is_ranked_by_bm25(index):
    generator = np.random.default_rng(2)
    added = {f"new{row}": " ".join(generator.choice(["yak", "gnu", "elk", *WORDS[:3]], 5 + row)) for row in range(8)}
    changed = index.add(added, retrain=False)
    confidences = estimate_confidence(changed.scorer, changed.encode_queries(["yak gnu", "w20 w11"]))
    assert confidences.tolist() == [[0], [1]]
    assert list(changed.run(["yak gnu"])["1"]) == list(changed.run(["yak gnu"], ranker="bm25")["1"])


def test_negative_cosines_do_not_cancel_a_match(index):
    signals = Signals(np.array([[4, 2, 0]], np.float32), np.array([[-0.1, -0.5, -0.2]], np.float32))
    scores = combine_scores(signals, FusionConfig(dense_weight=0.4), index.scorer, index.encode_queries(["w1"]))
    np.testing.assert_allclose(scores, [[0.6, 0.3, 0]], atol=1e-6)


def test_an_encoders_cosines_count_from_their_mean(index):
    signals = Signals(np.array([[4, 2, 0, 0]], np.float32), None, np.array([[0.7, 0.8, 0.9, 0.8]], np.float32))
    scores = combine_scores(signals, FusionConfig(encoder_weight=0.4), index.scorer, index.encode_queries(["w1"]))
    np.testing.assert_allclose(scores, [[0.6, 0.3, 0.4, 0]], atol=1e-5)
