import numpy as np
import pytest
from scipy import sparse

from jaxnets.embeddings import load, subwords, train

STEMS = ["walk", "jump", "sing", "cook"]
ENDINGS = ["", "s", "ed", "ing", "er", "ers"]


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    lines = [" ".join(stem + ending for ending in rng.choice(ENDINGS, 8)) for stem in rng.choice(STEMS, 2000)]
    return train(lines, dim=16, epochs=5, subwords=True)


def test_keys_are_equal_exactly_where_ngrams_are():
    words = ["where", "her", "東京都", "a"]
    word_indices, keys = subwords.compute_ngram_keys(words)
    expected = [
        (index, f"<{word}>"[start : start + length])
        for length in range(3, 7)
        for index, word in enumerate(words)
        for start in range(len(word) + 3 - length)
    ]
    expected_indices, ngrams = zip(*expected, strict=True)
    assert tuple(word_indices) == expected_indices
    assert len(set(keys)) == len(set(ngrams)) == len(set(zip(keys, ngrams, strict=True)))


def test_the_fit_is_ridge_regression():
    rng = np.random.default_rng(0)
    design, targets, weights = (rng.random(shape, np.float32) for shape in [(20, 4), (20, 1), 20])
    weighted_transpose = design.T * weights[None]
    normal_matrix = weighted_transpose @ design + 0.05 * np.eye(4)
    expected = np.linalg.solve(normal_matrix, weighted_transpose @ targets)
    actual = subwords.solve_ridge_regression(sparse.csr_array(design), targets, weights, 0.05)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_unseen_and_misspelt_words_are_near_their_stems(model):
    model.save("full")
    model.compress().save("small")
    for word, stem in {"Walkable": "walk", "jumpng": "jump", "cookery": "cook"}.items():
        assert word not in model
        for path in ("full", "small"):
            assert all(neighbour.startswith(stem) for neighbour, _ in load(path).similar(word, 3))
    assert model.cosine(model.embed("singable"), "sing") > model.cosine(model.embed("singable"), "cook") + 0.3


def test_a_word_without_known_ngrams_is_unknown(model):
    assert model.get("xyzzy") is None
    with pytest.raises(KeyError, match="xyzzy"):
        model["xyzzy"]


def test_further_training_keeps_subwords_and_other_words(model):
    further = train(["walk walks walked walking"] * 50, from_=model)
    assert further["cook"].tolist() == model["cook"].tolist()
    assert further.similar("cookery", 1)[0].word.startswith("cook")
