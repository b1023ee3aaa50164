"""The models that decide by phrases: n-grams and the CNN."""

import jax
import numpy as np
import pytest

from jaxnets import InputError
from jaxnets.classification import Inputs, load, train
from jaxnets.classification.dataset import DatasetReader
from jaxnets.classification.defaults import choose_architecture
from jaxnets.classification.networks import cnn, ngrams
from jaxnets.classification.ngram_vocabulary import NgramVocabulary
from jaxnets.classification.options import TrainOptions
from jaxnets.data.ragged import RaggedArray
from jaxnets.embeddings import WordVectors
from jaxnets.training.trees import get_param_shapes

LABEL_BY_PHRASE = {"not good": "bad", "not bad": "good", "very good": "good", "very bad": "bad"}
SMALL_CNN = {"model": "cnn", "hidden": 8, "widths": [2, 3], "dropout": 0, "epochs": 8, "learning_rate": 0.02}


def make_phrase_data():
    rng = np.random.default_rng(0)
    phrases = rng.choice(list(LABEL_BY_PHRASE), 400)
    texts = [" ".join(rng.permutation([*"abcd", phrase])) for phrase in phrases]
    return texts, [LABEL_BY_PHRASE[phrase] for phrase in phrases]


@pytest.mark.parametrize("options", [{}, SMALL_CNN | {"dim": 8}], ids=["ngrams", "cnn"])
def test_the_deciding_phrase_is_returned(options):
    train(make_phrase_data(), output="m", **options)
    explanations = load("m").explain(["a b Not good c d", "", "bad", "d c b a not bad"], k=1)
    assert (explanations[0].label, explanations[1].phrases, explanations[3].label) == ("bad", [], "good")
    assert "not good" in explanations[0].phrases[0][0]
    assert "not bad" in explanations[3].phrases[0][0]


@pytest.mark.parametrize(
    ("network", "config"), [(ngrams, ngrams.Config(3, 9)), (cnn, cnn.Config(3, 9, (4,), dim=4))], ids=["ngrams", "cnn"]
)
def test_phrase_scores_sum_to_the_logits(network, config):
    rng = np.random.default_rng(0)
    shapes = get_param_shapes(network.init, config)
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(leaf.dtype), shapes)
    ids = np.array([[2, 2, 2, 2, 2, 2, 2], [5, 3, -1, -1, -1, -1, -1]])
    inputs = Inputs(ids, np.stack([ids, ids[::-1]], axis=-1), ngram_weights=rng.normal(size=(2, 7, 2)))
    scores, logits = jax.jit(
        lambda: (network.score_phrases(params, inputs, config=config), network.apply(params, inputs, config=config))
    )()
    bias = ngrams.BIAS_SCALE * params.bias if network is ngrams else params.head.b
    np.testing.assert_allclose(np.sum(np.array(scores), axis=(1, 2)) + bias, logits, atol=1e-4)


def test_ngrams_count_once_and_never_span_two_texts():
    vocabulary = NgramVocabulary.fit(RaggedArray.from_rows([[2, 3], [], [4]]), word_count=5, output_size=2)
    unigrams, bigrams = vocabulary.encode(RaggedArray.from_rows([[2, 3, 2, 3, 4], [4, 1]]))
    assert unigrams.values.tolist() == [2, 3, -1, -1, 4, 4, -1]
    assert bigrams.values.tolist() == [5, 7, -1, -1, -1, 6, -1]


def test_a_text_without_known_words_gets_the_class_frequencies():
    labels = np.random.default_rng(0).random(400) < 0.1
    model = train(([f"w{row} w{row + 1}" for row in range(0, 800, 2)], labels))
    assert model.probabilities(["unseen"])[0, 1] == pytest.approx(labels.mean(), abs=0.04)


def test_an_uninformative_ngram_has_no_weight():
    texts = RaggedArray.from_rows([[2, 3], [2, 4]] * 4)
    memberships = RaggedArray.from_rows([[0], [1]] * 4)
    weights = NgramVocabulary(6, np.zeros(0, np.int64)).compute_weights(texts, memberships)
    assert weights[2:].tolist() == pytest.approx([0, *[np.log(5 / 3) ** 0.5] * 2, 0])


@pytest.mark.parametrize("freeze", [True, False])
def test_pretrained_vectors_cover_unseen_words(freeze):
    table = np.random.default_rng(0).normal(size=(5, 8))
    vectors = WordVectors.from_arrays(["not", "very", "good", "bad", "other", "fine"], [*table, table[2]])
    model = train(make_phrase_data(), vectors=vectors, freeze=freeze, output="m", **SMALL_CNN)
    assert load("m").predict(["a not fine b", "a very fine b"]) == ["bad", "good"]

    assert (model.params.vectors is None) == freeze
    embeddings = model.tables.vectors if freeze else model.params.vectors
    good, fine = (embeddings[model.encoder.vocabulary.token_ids[word]] for word in ("good", "fine"))
    assert (good.tolist() == fine.tolist()) == freeze


def test_unusable_vectors_are_refused():
    with pytest.raises(InputError, match="none of the text's words has a vector"):
        train(make_phrase_data(), vectors=WordVectors.from_arrays(["x", "y"], np.eye(2)), freeze=True)
    with pytest.raises(InputError, match="`freeze` needs `vectors`"):
        train(make_phrase_data(), freeze=True)


@pytest.mark.parametrize(
    ("inputs", "keywords", "class_count", "expected"),
    [
        (["text"], {"epochs": 1}, 2, "ngrams"),
        (["text"], {"learning_rate": 0.1}, 2, "mlp"),
        (["text"], {}, 5000, "mlp"),
        (["text"], {"vectors": "file", "dim": 4}, 2, "cnn"),
        (np.ones((1, 3)), {}, 2, "tabular"),
        (np.ones((1, 28, 28)), {}, 2, "mlp"),
    ],
)
def test_the_default_architecture(inputs, keywords, class_count, expected):
    options = TrainOptions(**keywords)
    assert choose_architecture(options, DatasetReader(options).read(inputs), class_count) == expected
