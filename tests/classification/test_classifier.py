"""Training and using a classifier of texts or of numbers."""

import pickle
import signal
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from contract import check_trained_model
from corpus_makers import make_topic_lines

from jaxnets.classification import load, train
from jaxnets.classification.scaling import Scaler
from jaxnets.errors import InputError, InputWarning
from jaxnets.metrics import ClassScore, evaluate_classes

TEXTS = make_topic_lines(400, length=4, topics="abc")
TOPICS = [text[0] for text in TEXTS]


def make_xor_points(row_count=1200):
    points = np.random.default_rng(0).uniform(-1, 1, (row_count, 2))
    return points, (points.prod(axis=1) > 0).astype(int)


@pytest.fixture(scope="module")
def topic_model():
    return train((TEXTS, TOPICS), epochs=20)


@pytest.mark.usefixtures("xla_optimizations")
def test_numbers_of_any_scale_are_learnt():
    points, labels = make_xor_points()
    matrix = np.column_stack([1.7e12 + 50 * points[:, 0], 1e-9 * points[:, 1], np.full(len(points), 7)])
    model = train((matrix[:1000], labels[:1000]), hidden=32)
    assert model.evaluate((matrix[1000:], labels[1000:])).accuracy > 0.95
    assert model.validation.rows == pytest.approx(100, abs=1)
    assert check_trained_model(model, matrix[:20]).argmax(axis=1).tolist() == model.predict(matrix[:20])

    model.save("m")
    assert load("m").predict(matrix * [1, 1, 1000]) == model.predict(matrix)
    assert load("m").validation == model.validation
    with pytest.raises(InputError, match="reads 3 numbers a row, not 2"):
        model.predict(points)
    Path("bare.csv").write_text("1,2,3\n4,5,6\n")
    with pytest.raises(InputError, match="add a header"):
        model.predict("bare.csv")
    with pytest.warns(InputWarning, match=r"training mean for 1 missing numbers .* row 2"):
        assert len(model.predict([matrix[0], [np.nan, 0, 7]])) == 2


def test_scaling_in_jax_equals_float64_z_scores():
    noise = np.random.default_rng(0).normal(size=(200, 5))
    matrix = noise * [3, 50, 1e-60, 1e60, 0] + [10, 1.7e12, 0, 0, 7]
    matrix[0, 0] = np.nan
    scaler = Scaler.fit(matrix)
    encoded = scaler.encode(matrix)
    np.testing.assert_array_equal(encoded[:, 0], matrix[:, 0].astype(np.float32))

    varying = matrix[:, :4]
    z_scores = np.nan_to_num((varying - np.nanmean(varying, axis=0)) / np.nanstd(varying, axis=0))
    expected = np.column_stack([z_scores, np.zeros(200), np.isnan(matrix[:, 0])])
    np.testing.assert_allclose(jax.jit(scaler.standardize)(encoded), expected, atol=1e-4)


def test_ranks_interpolate_and_ties_get_their_mean_rank():
    matrix = np.column_stack([np.arange(65.0), np.arange(65) > 48])
    scaler = Scaler.fit(matrix, with_quantiles=True)
    ranks = jax.jit(scaler.rank)(np.array([[-5, 0], [33, 1], [np.nan, 2]], np.float32))
    np.testing.assert_allclose(ranks, [[0, 12 / 32], [33 / 64, 28.5 / 32], [0.5, 1]], atol=1e-6)


def test_an_rnn_sees_the_word_order_that_an_mlp_cannot():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.permutation(list("abcdef"))) for _ in range(600)]
    labels = [text.index("a") < text.index("b") for text in texts]
    models = {name: train((texts, labels), model=name, dim=16, hidden=16, dropout=0) for name in ("mlp", "rnn")}
    assert models["mlp"].validation.accuracy < 0.7 < 0.95 < models["rnn"].validation.accuracy


def test_every_text_gets_a_prediction_in_its_own_row(topic_model):
    texts = ["b1 " * 3000, "", "A1!", "never seen", *["c1 unknown"] * 40, "b2"]
    predictions = topic_model.predict(texts)
    probabilities = topic_model.probabilities(texts)
    assert (predictions[0], predictions[2], predictions[4:]) == ("b", "a", ["c"] * 40 + ["b"])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(probabilities[2], topic_model.probabilities(["a1"])[0], atol=1e-5)
    assert topic_model.predict([]) == []
    assert topic_model.predict(["b1 report.csv"]) == topic_model.predict(iter(["b1"])) == ["b"]
    with pytest.raises(InputError, match="row 2: the text has 70,000 tokens"):
        topic_model.predict(["a1", "a1 " * 70_000])


def test_apply_gives_the_logits_of_the_probabilities(topic_model):
    texts = ["a1 b2", "c1", ""]
    logits = check_trained_model(topic_model, texts)
    np.testing.assert_allclose(jax.nn.softmax(logits), topic_model.probabilities(texts), atol=1e-5)
    assert topic_model.params._fields == ("coefficients", "bias")
    assert pickle.loads(pickle.dumps(topic_model)).predict(texts) == topic_model.predict(texts)


def test_a_saved_model_reads_a_table_without_labels(topic_model):
    topic_model.save("m")
    Path("t.csv").write_text("Id;TEXT\n1;a1 a2\n2;\n3;c1\n")
    with pytest.warns(InputWarning, match="left out the columns 'Id'"):
        assert load("m").predict("t.csv")[::2] == ["a", "c"]
    assert load("m").predict([{"text": "a1"}, {"text": "c2", "label": "b"}]) == ["a", "c"]


def test_a_blank_line_gets_a_label_in_its_own_row(topic_model):
    Path("t.csv").write_text("text\na1\n\nc1\n\n")
    Path("t.txt").write_text("a1\n\nc1\n")
    expected = topic_model.predict(["a1", "", "c1"])
    assert topic_model.predict("t.csv") == topic_model.predict("t.txt", format="text") == expected


def test_a_data_row_is_not_taken_for_the_header_of_one_column(topic_model):
    texts = ["Arrived broken", "Works well", "Text, call or mail them: no answer", "Great, would buy again"]
    Path("t.csv").write_text("\n".join(["text", *texts, ""]))
    assert len(topic_model.predict("t.csv")) == 4


def test_an_unseen_label_counts_as_missed():
    model = train((TEXTS, TOPICS), valid=(["a1", "b1", "c1"], ["a", "b", "new"]), epochs=20)
    assert model.validation.accuracy == pytest.approx(2 / 3)
    assert model.validation.classes["new"] == ClassScore(0, 0, 0, 1)


def test_spellings_of_a_label_are_one_class():
    texts = ["x", "x", "x", "y", "z"]
    labels = ["café", "CAFE\u0301", "café", "a", "A"]
    model = train((texts, labels))
    assert model.labels == ["A", "a", "café"]
    assert model.evaluate((texts, labels)).classes["café"] == ClassScore(1, 1, 1, 3)


def test_duplicates_and_groups_cannot_inflate_the_validation_score():
    rng = np.random.default_rng(0)
    rows = [{"text": f"w{index}", "label": rng.choice(["x", "y"]), "query": index} for index in range(200)]
    varied_rows = [row | {"text": f"{row['text']} filler{copy}"} for row in rows for copy in range(5)]
    with pytest.warns(InputWarning, match="'query'"):
        assert train(rows * 5, epochs=10).validation.accuracy < 0.8
    with pytest.warns(InputWarning, match="'query'"):
        assert train(varied_rows, epochs=10).validation.accuracy > 0.8
    assert train(varied_rows, group="query", epochs=10).validation.accuracy < 0.8


def test_resuming_is_exact(topic_model):
    def interrupt(report):
        if report.step == 3:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train((TEXTS, TOPICS), epochs=20, output="m", callback=interrupt)
    with pytest.raises(InputError, match="can't resume"):
        train((TEXTS[1:], TOPICS[1:]), epochs=20, output="m", resume=True)
    resumed = train((TEXTS, TOPICS), epochs=20, output="m", resume=True)
    assert resumed.probabilities(TEXTS).tolist() == topic_model.probabilities(TEXTS).tolist()


def test_many_classes_of_three_rows_are_learnt():
    rng = np.random.default_rng(0)
    class_words = rng.integers(1000, size=(600, 4))

    def make_texts():
        return [
            " ".join(f"w{word}" for word in [*rng.permutation(words)[:3], rng.integers(20)]) for words in class_words
        ]

    texts = make_texts() + make_texts() + make_texts()
    labels = list(range(600))
    model = train((texts, labels * 3))
    assert model.evaluate((texts, labels * 3)).accuracy > 0.95
    assert model.evaluate((make_texts(), labels)).accuracy > 0.8


def test_many_classes_of_three_numeric_rows_are_learnt():
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(600, 8))
    labels = np.tile(np.arange(600), 4)
    matrix = centers[labels] + 0.1 * rng.normal(size=(len(labels), 8))
    model = train((matrix[600:], labels[600:]))
    assert model.evaluate((matrix[:600], labels[:600])).accuracy > 0.95


@dataclass(frozen=True)
class ProductConfig:
    output_size: int


def apply_product(params, inputs, *, config, mask=None, key=None):
    return inputs.numbers.prod(axis=-1, keepdims=True) * params[None]


def compute_product_loss(params, inputs, targets, *, config, mask=None, key=None):
    return optax.softmax_cross_entropy_with_integer_labels(apply_product(params, inputs, config=config), targets)


PRODUCT_NETWORK = SimpleNamespace(
    Config=ProductConfig,
    init=lambda key, config: jnp.zeros(config.output_size),
    apply=apply_product,
    loss=compute_product_loss,
)


def test_a_users_architecture_is_trained_and_loaded():
    data = make_xor_points()
    model = train(data, model=PRODUCT_NETWORK, epochs=2, learning_rate=0.1, output="m")
    assert model.validation.accuracy > 0.9
    assert load("m", architecture=PRODUCT_NETWORK).predict(data[0]) == model.predict(data[0])
    with pytest.raises(InputError, match="not built in"):
        load("m")


def test_a_users_loss_function_is_minimized():
    def compute_flipped_loss(logits, labels):
        return optax.softmax_cross_entropy_with_integer_labels(logits, 1 - labels)

    model = train(make_xor_points(), model=PRODUCT_NETWORK, loss=compute_flipped_loss, epochs=2, learning_rate=0.1)
    assert model.validation.accuracy < 0.2
    assert model.settings["loss"] == "compute_flipped_loss"


def test_the_report_matches_a_count_by_hand():
    report = evaluate_classes(list("aaabbc"), list("aabbba"))
    assert (report.accuracy, report.macro_f1) == pytest.approx((4 / 6, (2 / 3 + 0.8) / 3))
    assert report.classes["b"] == ClassScore(2 / 3, 1, 0.8, 2)


NUMBERS = (np.eye(4), [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((np.zeros((1200, 2)), [0] * 5), {}, "1,200 inputs but 5 labels"),
        (([[1, 2], [3]], [0, 1]), {}, "rows of numbers of one length"),
        (([[1], [np.inf]], [0, 1]), {}, "row 2: a number is infinite"),
        (NUMBERS, {"model": "rnn"}, "reads text"),
        (NUMBERS, {"valid": (TEXTS, [0] * len(TEXTS))}, "reads numbers, not text"),
        (NUMBERS, {"valid": (np.eye(4), [7] * 4)}, "no row with a label that the training data has"),
        (NUMBERS, {"loss": "absolute-error"}, "needs `task='regression'`"),
        ((TEXTS, TOPICS), {"model": "tabular"}, "needs a numeric or categorical column"),
        (TEXTS, {}, r"the pair \(inputs, labels\)"),
        (7, {}, "not int"),
        ("missing", {"hidden": [8, 0]}, "`hidden` must be"),
    ],
)
def test_bad_arguments(data, options, message):
    with pytest.raises(InputError, match=message):
        train(data, **options)
