import signal
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxnets import InputError
from jaxnets.training import (
    Examples,
    Fitted,
    Hyperparameters,
    Stream,
    ValidationMetric,
    fit,
    make_optimizer,
    run_epochs,
)


class Line(NamedTuple):
    weight: jax.Array
    offset: jax.Array


def compute_squared_error(value, targets, key):
    return (value - targets) ** 2


def compute_line_error(line, batch, key):
    return (line.weight * batch["x"] + line.offset - batch["y"]) ** 2


def make_line_data():
    x = np.linspace(-1, 1, 10, dtype=np.float32)
    return {"x": x, "y": 3 * x + 1}


def test_default_optimizer_equals_adamw_written_in_numpy():
    targets = np.linspace(0, 9, 10, dtype=np.float32)
    data = Examples(targets, batch_size=4)
    epochs = 8
    step_count = 3 * epochs
    learning_rates = 0.5 * np.concatenate([[1 / 2, 1], np.arange(22, 0, -1) / 23])
    batches = [
        targets[rows[rows >= 0]]
        for epoch in range(epochs)
        for rows in data.make_chunks(np.random.default_rng([0, epoch]))[0].rows[:3]
    ]
    expected = np.array([1.0, 0.5])  # a matrix's only entry, and a bias
    first_moment = np.zeros(2)
    second_moment = np.zeros(2)
    for step in range(step_count):
        gradient = np.full(2, 2 * (expected.sum() - batches[step].mean()))
        gradient *= min(1, 2 / np.linalg.norm(gradient))
        first_moment = 0.9 * first_moment + 0.1 * gradient
        second_moment = 0.99 * second_moment + 0.01 * gradient**2
        denominator = np.sqrt(second_moment / (1 - 0.99 ** (step + 1))) + 1e-8
        update = first_moment / (1 - 0.9 ** (step + 1)) / denominator
        expected -= learning_rates[step] * (update + np.array([0.1, 0]) * expected)

    def compute_loss(params, batch, key):
        return (params["matrix"].sum() + params["bias"].sum() - batch) ** 2

    params = {"matrix": np.ones((1, 1)), "bias": np.full(1, 0.5)}
    fitted = fit(compute_loss, params, data, epochs=epochs, learning_rate=0.5, weight_decay=0.1, clip=2)
    assert [fitted.params["matrix"].item(), fitted.params["bias"].item()] == pytest.approx(expected, rel=1e-4)


def test_any_optax_optimizer_is_used_as_given():
    fitted = fit(compute_squared_error, 0.0, np.array([1.0, 3]), optimizer=optax.sgd(0.1), epochs=5)
    assert float(fitted.params) == pytest.approx(2 * (1 - 0.8**5))


def test_optimizer_with_line_search_receives_the_loss():
    fitted = fit(compute_line_error, Line(0.0, 0.0), make_line_data(), optimizer=optax.lbfgs(), epochs=6)
    np.testing.assert_allclose(fitted.params, [3, 1], atol=1e-3)


def test_schedule_sets_the_rate_of_each_step():
    # For a constant gradient, each of Adam's steps has the size of the learning rate.
    schedule = optax.exponential_decay(1.0, transition_steps=1, decay_rate=0.5)
    fitted = fit(lambda value, batch, key: value * batch, 0.0, np.ones(1), learning_rate=schedule, epochs=3)
    assert float(fitted.params) == pytest.approx(-1.75, rel=1e-4)


def test_decay_mask_selects_the_leaves_that_decay():
    params = {"weights": np.ones((1, 1)), "stacked_biases": np.ones((2, 1))}
    fitted = fit(
        lambda params, batch, key: batch,
        params,
        np.ones(1),
        epochs=1,
        learning_rate=0.5,
        weight_decay=0.2,
        decay_mask=lambda params: {"weights": True, "stacked_biases": False},
    )
    assert fitted.params["weights"].item() == pytest.approx(0.9)
    assert fitted.params["stacked_biases"].tolist() == [[1], [1]]


def test_batch_size_applies_to_a_dictionary():
    def compute_batch_size(value, batch, key):
        return jnp.full(len(batch["x"]), len(batch["x"]), jnp.float32)

    assert fit(compute_batch_size, 0.0, {"x": list(range(10))}, batch_size=4, epochs=1).history["loss"] == [4]


def test_auxiliary_outputs_are_averaged_without_padding():
    def compute_loss(value, batch, key, constants):
        return batch + value, {"square": batch**2, "constant": constants[0]}

    data = np.arange(5.0)
    history = fit(compute_loss, 0.0, data, data[3:], has_aux=True, constants=[np.array(7.0)], batch_size=2).history
    assert history["square"] == pytest.approx([6] * 10)
    assert history["valid_square"] == pytest.approx([12.5] * 10)
    assert history["constant"] == pytest.approx([7] * 10)


def test_carry_passes_between_windows_and_restarts_in_each_epoch():
    def compute_loss(value, batch, key, window_index):
        return jnp.broadcast_to(window_index[:, None], batch[0].shape), window_index + 1

    stream = Stream(np.arange(41), 1, 1)
    history = fit(compute_loss, 0.0, stream, stream, carry=jnp.zeros, epochs=2).history
    assert history["loss"] == [9.5, 29.5, 9.5, 29.5]
    assert history["valid_loss"] == [19.5, 19.5]


def test_bfloat16_reaches_training_but_not_validation():
    calls = set()

    def compute_loss(value, batch, key, compute_dtype=None):
        calls.add((key is not None, compute_dtype, jax.config.jax_default_matmul_precision))
        return batch * value

    with jax.default_matmul_precision("tensorfloat32"):
        fit(compute_loss, 0.0, np.ones(1), np.ones(1), precision="bfloat16", epochs=1)
    assert calls == {(True, jnp.dtype("bfloat16"), "bfloat16"), (False, None, "float32")}


def test_early_stopping_keeps_the_best_params():
    initial = jnp.zeros(())
    valid = Examples(np.array([1.0, 3]))
    fitted = fit(compute_squared_error, initial, Examples(np.full(4, 9.0)), valid, epochs=99, learning_rate=0.3)
    losses = fitted.history["valid_loss"]
    assert len(losses) == losses.index(min(losses)) + 1 + 3 < 99
    assert (float(fitted.params) - 2) ** 2 + 1 == pytest.approx(min(losses), rel=1e-5)
    assert initial == 0  # not donated


def test_validation_metric_is_maximised_and_shown_under_its_name(capsys):
    values = iter([0.25, 0.75, 0.5])
    seen_params = []

    def compute_metric(params):
        seen_params.append(float(params))
        return next(values)

    metric = ValidationMetric("nDCG@10", compute_metric)
    fitted = fit(compute_squared_error, 0.0, np.ones(1), metric, patience=1, progress=True)
    assert fitted.history["valid_nDCG@10"] == [0.25, 0.75, 0.5]
    assert fitted.history["valid_loss"] == [0.75, 0.25, 0.5]
    assert float(fitted.params) == seen_params[1]
    progress = capsys.readouterr().err
    assert "valid nDCG@10 0.500" in progress
    assert "valid loss" not in progress


def test_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(InputError, match=r"not finite.*`learning_rate`"):
        fit(lambda value, batch, key: jnp.log(value) + batch, 1.0, np.ones(2), learning_rate=9, output="model")
    assert not Path("model").exists()


def test_each_step_has_its_own_key():
    history = fit(lambda _, batch, key: jax.random.uniform(key, batch.shape), 1.0, np.ones(1)).history
    assert len(set(history["loss"])) == 10


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"optimizer": optax.sgd}, "`optimizer` must be"),
        ({"optimizer": optax.sgd(0.1), "learning_rate": 0.1}, "`learning_rate` configures the default"),
        ({"learning_rate": [0.1]}, "number or an optax schedule"),
        ({"resume": True}, "needs `output`"),
        ({"data": Examples(np.ones(2)), "batch_size": 2}, "pass it to Examples"),
        ({"data": {"x": np.ones(2), "y": np.ones(3)}}, "same number of rows"),
        ({"loss": lambda value, batch, key: batch.mean()}, "one value per example"),
        ({"loss": lambda value, batch, key: (batch, {})}, "has_aux=True"),
        ({"has_aux": True}, "must also return a dictionary"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(InputError, match=message):
        fit(**{"loss": compute_squared_error, "params": 0.0, "data": np.ones(2)} | keywords)


def test_result_is_saved_and_loaded():
    params = {"layers": [Line(np.zeros((), np.float32), np.zeros((), jnp.bfloat16))]}
    fitted = fit(
        lambda params, batch, key: compute_line_error(params["layers"][0], batch, key),
        params,
        make_line_data(),
        output="model",
    )
    loaded = Fitted.load("model", like=params)
    assert jax.tree.structure(loaded.params) == jax.tree.structure(params)
    assert loaded.params == fitted.params
    assert loaded.params["layers"][0].offset.dtype == jnp.bfloat16
    assert loaded.history == fitted.history
    assert Fitted.load("model").params["layers"][0]["weight"] == fitted.params["layers"][0].weight
    with pytest.raises(InputError, match="`like` does not match"):
        Fitted.load("model", like={"other": 0.0})


def interrupt_third_step(report):
    if report.step == 3:
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    "keywords",
    [
        {"learning_rate": 0.1},
        {"learning_rate": optax.cosine_decay_schedule(0.1, 20)},
        # This state holds a random key and an infinity.
        {"optimizer": optax.chain(optax.noisy_sgd(0.1, key=0), optax.contrib.reduce_on_plateau(accumulation_size=100))},
    ],
    ids=["default", "schedule", "optimizer"],
)
def test_resumed_run_equals_an_uninterrupted_one(keywords, xla_optimizations):
    arguments = (compute_line_error, Line(0.0, 0.0), make_line_data(), make_line_data())
    keywords = keywords | {"epochs": 6, "batch_size": 4}
    expected = fit(*arguments, **keywords)
    with pytest.raises(KeyboardInterrupt):
        fit(*arguments, **keywords, output="model", callback=interrupt_third_step)
    steps = []
    actual = fit(*arguments, **keywords, output="model", resume=True, callback=lambda report: steps.append(report.step))
    assert steps == [4, 5, 6]
    assert actual.params == expected.params
    assert actual.history == expected.history


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"optimizer": optax.sgd(0.2)}, "the optimizer has changed"),
        ({"optimizer": None}, "`optimizer` or the `learning_rate` schedule has changed"),
        ({"data": np.zeros(2)}, "the training data has changed"),
        ({"valid": np.ones(2)}, "the validation data has changed"),
        ({"params": np.zeros(1)}, "has changed"),
        ({"epochs": 7}, "`epochs` was 10, not 7"),
    ],
)
def test_resuming_refuses_changes(changes, message):
    keywords = {"loss": compute_squared_error, "params": 0.0, "data": np.ones(2), "optimizer": optax.sgd(0.1)}
    with pytest.raises(KeyboardInterrupt):
        fit(**keywords, output="model", callback=interrupt_third_step)
    with pytest.raises(InputError, match=message):
        fit(**keywords | changes, output="model", resume=True)


def test_pure_core_maps_over_initial_params_and_learning_rates():
    def train(initial, learning_rate):
        optimizer = optax.sgd(learning_rate)
        key = jax.random.key(0)
        return run_epochs(compute_squared_error, initial, np.array([1.0, 3]), optimizer=optimizer, key=key, epochs=4)

    initial_values = np.array([0.0, 5.0])
    learning_rates = np.array([0.1, 0.2, 0.4])
    params, metrics = jax.jit(jax.vmap(jax.vmap(train, (None, 0)), (0, None)))(initial_values, learning_rates)
    distances = (initial_values[:, None, None] - 2) * (1 - 2 * learning_rates[:, None]) ** np.arange(5)
    np.testing.assert_allclose(params, 2 + distances[..., 4], rtol=1e-5)
    np.testing.assert_allclose(metrics["loss"], 1 + distances[..., :4] ** 2, rtol=1e-5)


def test_pure_core_counts_each_example_once():
    optimizer = optax.sgd(0.0)
    data = np.arange(7.0)
    _, metrics = run_epochs(
        compute_squared_error, 0.0, data, optimizer=optimizer, key=jax.random.key(0), epochs=2, batch_size=3
    )
    np.testing.assert_allclose(metrics["loss"], [13, 13])


def test_concatenating_small_leaves_does_not_change_the_update():
    rng = np.random.default_rng(0)
    params = {"bias": np.zeros(3, np.float32), "table": np.zeros((300, 300), np.float32), "scale": np.float32(0)}
    gradients = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(np.float32), params)
    optimizer = make_optimizer(Hyperparameters(learning_rate=0.5, epsilon=0.01), step_count=1)
    actual, _ = jax.jit(lambda: optimizer.update(gradients, optimizer.init(params), params))()
    norm = np.sqrt(sum(np.sum(gradient**2) for gradient in gradients.values()))
    for name, gradient in gradients.items():
        np.testing.assert_allclose(actual[name], -0.5 * gradient / (np.abs(gradient) + 0.01 * norm), rtol=1e-4)
