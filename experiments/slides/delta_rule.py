"""Train a 4-4-3 sigmoid network with the delta rule alone, and plot σ and σ′.

    .venv/bin/python experiments/slides/delta_rule.py

It takes a few seconds. The loss falls below 0.01 and every pattern is classified correctly. The image is
build/delta_rule.png.
"""

from itertools import product
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from matplotlib.figure import Figure

from jaxnets.figures import save_figure
from jaxnets.nn import backprop, mlp

CONFIG = mlp.Config((4, 4, 3), activation="sigmoid", output="sigmoid")
LEARNING_RATE = 0.5


class StepMetrics(NamedTuple):
    loss: Array
    hidden_delta: Array
    output_delta: Array


def train(inputs: Array, targets: Array, step_count: int) -> tuple[mlp.Params, StepMetrics]:
    """Run full-batch gradient descent, and record the loss and each layer's mean |δ| at every step."""

    def run_step(params: mlp.Params, _: None) -> tuple[mlp.Params, StepMetrics]:
        hidden_delta, output_delta = backprop.deltas(params, inputs, targets, config=CONFIG)
        loss = mlp.loss(params, inputs, targets, config=CONFIG).mean()
        metrics = StepMetrics(loss, jnp.abs(hidden_delta).mean(), jnp.abs(output_delta).mean())
        return backprop.step(params, inputs, targets, config=CONFIG, rate=LEARNING_RATE), metrics

    return jax.lax.scan(run_step, mlp.init(jax.random.key(0), CONFIG), length=step_count)


def plot(history: StepMetrics) -> Figure:
    figure = Figure(figsize=(10, 3.5))
    sigmoid_axes, history_axes = figure.subplots(1, 2)
    x = jnp.linspace(-8, 8, 200)
    sigmoid_axes.plot(x, jax.nn.sigmoid(x), label="σ(x)")
    sigmoid_axes.plot(x, jax.vmap(jax.grad(jax.nn.sigmoid))(x), label="σ′(x) = σ(x)(1 − σ(x))")
    sigmoid_axes.set(xlabel="x")
    sigmoid_axes.legend()
    for values, label in zip(history, ["loss", "mean |δ|, hidden", "mean |δ|, output"], strict=True):
        history_axes.semilogy(values, label=label)
    history_axes.set(xlabel="step")
    history_axes.legend()
    return figure


def main(step_count: int = 2000) -> None:
    # The classes are fewer than two, exactly two and more than two of four bits set. The second needs the hidden layer.
    inputs = jnp.array(list(product([0.0, 1.0], repeat=4)))
    labels = jnp.sign(inputs.sum(axis=1) - 2).astype(int) + 1
    params, history = jax.jit(train, static_argnums=2)(inputs, jax.nn.one_hot(labels, 3), step_count)
    correct_count = jnp.sum(mlp.apply(params, inputs, config=CONFIG).argmax(axis=1) == labels)
    print(f"loss {history.loss[0]:.4f} → {history.loss[-1]:.4f}; {correct_count} of {len(labels)} patterns correct")
    Path("build").mkdir(exist_ok=True)
    save_figure(plot(history), "build/delta_rule.png")


if __name__ == "__main__":
    main()
