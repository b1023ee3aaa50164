from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ortho_group

from jaxnets.embeddings import UnknownWordError, WordVectors, load
from jaxnets.errors import InputError

ROYALS = WordVectors.from_arrays(
    ["man", "woman", "king", "queen", "apple"], [[1, 0, 0], [0, 2, 0], [1, 0, 1], [0, 1, 1], [-1, -1, 0]]
)


def list_words(neighbours):
    return [word for word, _ in neighbours]


def make_random_model(word_count, dim, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(word_count, dim))
    return WordVectors.from_arrays([f"w{row}" for row in range(word_count)], vectors)


def test_cosine():
    assert ROYALS.cosine("man", "king") == pytest.approx(0.5**0.5)
    assert ROYALS.cosine("woman", np.array([0, -5, 0])) == -1


def test_neighbours_of_words_vectors_and_batches():
    assert list_words(ROYALS.similar("KING", 2)) == ["man", "queen"]
    assert list_words(ROYALS.similar(ROYALS["king"], 2)) == ["king", "man"]
    assert list_words(ROYALS.similar([2, 0, 2], 2)) == ["king", "man"]
    assert list(map(list_words, ROYALS.similar(["king", ROYALS["apple"]], 1))) == [["man"], ["apple"]]
    assert list(map(list_words, ROYALS.similar(ROYALS.vectors[:2], 1))) == [["man"], ["woman"]]
    assert list_words(ROYALS.similar("king", within=["apple", "king", "queen", "queen"])) == ["queen", "apple"]
    assert ROYALS.similar([]) == ROYALS.similar("king", within=[]) == []


def test_analogy_excludes_its_own_words():
    assert list_words(ROYALS.analogy("man", "king", "woman")) == ["queen", "apple"]


def test_positive_and_negative_terms_combine_with_the_query():
    expected = ROYALS.analogy("man", "king", "woman")
    assert ROYALS.similar("woman", positive="king", negative=["man"]) == expected
    assert list_words(ROYALS.similar(negative="apple", k=2)) == ["man", "woman"]
    with pytest.raises(InputError, match="no direction"):
        ROYALS.similar(positive="king", negative="king")
    with pytest.raises(InputError, match="`query` is one word"):
        ROYALS.similar(["king", "woman"], negative="man")


def test_text_vectors(word_vectors):
    np.testing.assert_allclose(ROYALS.embed(["Man, woman, child!", "", ["man"]]), [[0.5, 0.5, 0], [0, 0, 0], [1, 0, 0]])
    rows = [word_vectors.index("a1"), word_vectors.index("b1")]
    weights = 1e-3 / (1e-3 + word_vectors.counts[rows] / word_vectors.counts.sum())
    expected = np.average(word_vectors.unit_vectors[rows], axis=0, weights=weights)
    np.testing.assert_allclose(word_vectors.embed("a1 b1", weighted=True), expected, atol=1e-6)


def test_an_unknown_word_gets_suggestions():
    with pytest.raises(UnknownWordError, match="'qeuen' is not in the vocabulary; did you mean 'queen'"):
        ROYALS.similar("qeuen")
    with pytest.raises(KeyError, match="reads it as 'king', 'man'"):
        ROYALS["king man"]


@pytest.mark.parametrize("query", [[1, 2], [0, 0, 0], [1, np.nan, 0], None, 3])
def test_invalid_queries_are_refused(query):
    with pytest.raises(InputError, match="vector"):
        ROYALS.similar(query)


def test_saving_keeps_every_field(word_vectors):
    word_vectors.save("m")
    loaded = load("m")
    for field in fields(WordVectors):
        if field.name != "file_mode":
            np.testing.assert_equal(getattr(loaded, field.name), getattr(word_vectors, field.name))


def test_format_1_opens():
    model = load(Path(__file__).parent / "data/format-1.model")
    assert list(model) == ["red", "fish", "blue", "café"]
    assert model.counts.tolist() == [20, 15, 10, 5]
    assert model.vectors.shape == model.output_vectors.shape == (4, 3)
    assert (model.config["window"], model.summary["tokens"], model.history["epoch"][-1]) == (2, 50, 200)
    assert model["CAFÉ"].tolist() == pytest.approx([-0.33921, -1.60526, -0.60102], abs=1e-5)


def test_a_plot_labels_every_word_without_parsing_markup():
    model = WordVectors.from_arrays(["$x^", "<b>$", "\x1b", "far"], [[1, 0], [1, 0.1], [1, 0.2], [-1, 0]])
    figure = model.plot(["$x^", "far"], "p.svg", neighbours=2)
    positions = {text.get_text(): np.array(text.xy) for text in figure.axes[0].texts}
    assert set(positions) == {"$x^", "<b>$", r"\x1b", "far"}
    assert np.linalg.norm(positions["$x^"] - positions["far"]) == pytest.approx(2)
    assert "<svg" in Path("p.svg").read_text()
    with pytest.raises(InputError, match=r"\.png"):
        model.plot(["far"], "p.txt")


def test_alignment_undoes_a_rotation(word_vectors):
    rotation = ortho_group.rvs(word_vectors.dim, random_state=0)
    target = WordVectors.from_arrays(word_vectors.words[:4:-1], word_vectors.vectors[:4:-1] @ rotation)
    aligned = word_vectors.align_to(target)
    np.testing.assert_allclose(aligned[target.words], target.vectors, atol=1e-3)
    scores = word_vectors.vectors @ word_vectors.output_vectors.T
    np.testing.assert_allclose(aligned.vectors @ aligned.output_vectors.T, scores, atol=1e-4)


def test_moved_words_are_those_that_no_rotation_explains():
    model = make_random_model(300, 8)
    vectors = model.vectors @ ortho_group.rvs(8, random_state=0)
    vectors[[7, 250]] *= -1
    other = WordVectors.from_arrays(model.words, vectors)
    moved = model.find_moved_words(other, 3)
    assert set(list_words(moved[:2])) == {"w7", "w250"}
    assert [distance for _, distance in moved] == pytest.approx([2, 2, 0], abs=0.01)
    assert list_words(model.find_moved_words(other, 1, restrict=100)) == ["w7"]


@pytest.mark.parametrize(
    ("shape", "message"), [((30, 4), "of 8 dimensions to vectors of 4"), ((7, 8), "share 7 words")]
)
def test_alignment_needs_equal_dimensions_and_enough_words(shape, message):
    with pytest.raises(InputError, match=message):
        make_random_model(30, 8).align_to(make_random_model(*shape))


@pytest.mark.parametrize(("bits", "min_cosine", "min_ratio"), [(3, 0.975, 9), (8, 0.9995, 3.7)])
def test_compression_keeps_directions_and_norms(bits, min_cosine, min_ratio):
    vectors = make_random_model(500, 300).vectors * np.linspace(0.1, 3, 300) + 0.5
    model = WordVectors.from_arrays([str(row) for row in range(500)], vectors)
    model.save("full")
    compressed = model.compress(bits)
    compressed.save("small")
    assert Path("full").stat().st_size / Path("small").stat().st_size > min_ratio
    assert load("small").vectors.tobytes() == compressed.vectors.tobytes()
    assert np.vecdot(compressed.unit_vectors, model.unit_vectors).mean() > min_cosine
    np.testing.assert_allclose(np.linalg.norm(compressed.vectors, axis=1), np.linalg.norm(vectors, axis=1), rtol=1e-4)
