"""Measure each recurrent cell's memory: classify a sequence's first token after a number of distractor tokens.

    .venv/bin/python experiments/slides/recall.py

It takes about 40 seconds on two cores. Random guessing has an accuracy of 0.125. The image is build/recall.png.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.figure import Figure

from jaxnets.figures import save_figure
from jaxnets.nn import label_cross_entropy, mlp, rnn
from jaxnets.nn.choices import CELLS
from jaxnets.training import Examples, fit

CLASS_COUNT = 8
VOCABULARY_SIZE = 2 * CLASS_COUNT
HIDDEN_SIZE = 32
HEAD_CONFIG = mlp.Config((HIDDEN_SIZE, CLASS_COUNT))


class Params(NamedTuple):
    encoder: rnn.Params
    head: mlp.Params


def sample_sequences(rng: np.random.Generator, count: int, distance: int) -> np.ndarray:
    """Sample a class id followed by `distance` distractors, whose ids are disjoint from the class ids."""
    labels = rng.integers(CLASS_COUNT, size=count)
    distractors = rng.integers(CLASS_COUNT, VOCABULARY_SIZE, (count, distance))
    return np.column_stack([labels, distractors])


def compute_logits(params: Params, inputs: Array, config: rnn.Config) -> Array:
    return mlp.apply(params.head, rnn.encode(params.encoder, inputs, config=config), config=HEAD_CONFIG)


def compute_loss(params: Params, ids: Array, key: Array | None, config: rnn.Config) -> Array:
    return label_cross_entropy(compute_logits(params, jax.nn.one_hot(ids, VOCABULARY_SIZE), config), ids[:, 0])


@partial(jax.jit, static_argnames="config")
def compute_accuracy(params: Params, ids: Array, config: rnn.Config) -> Array:
    predictions = compute_logits(params, jax.nn.one_hot(ids, VOCABULARY_SIZE), config).argmax(axis=1)
    return jnp.mean(predictions == ids[:, 0])


@partial(jax.jit, static_argnames="config")
def compute_gradient_norms(params: Params, ids: Array, config: rnn.Config) -> Array:
    """Return the mean norm of the loss's gradient with respect to each input, from the last step to the first."""

    def sum_losses(inputs: Array) -> Array:
        return label_cross_entropy(compute_logits(params, inputs, config), ids[:, 0]).sum()

    gradients = jax.grad(sum_losses)(jax.nn.one_hot(ids, VOCABULARY_SIZE))
    return jnp.linalg.norm(gradients, axis=-1).mean(axis=0)[::-1]


def main(distances: Sequence[int] = (5, 10, 20, 40, 80), example_count: int = 6400) -> None:
    rng = np.random.default_rng(0)
    figure = Figure(figsize=(10, 3.5))
    accuracy_axes, gradient_axes = figure.subplots(1, 2)
    print("distance", *distances, sep="\t")
    for cell in CELLS:
        config = rnn.Config(VOCABULARY_SIZE, HIDDEN_SIZE, cell)
        initial_params = Params(rnn.init(jax.random.key(0), config), mlp.init(jax.random.key(1), HEAD_CONFIG))
        accuracies = []
        for distance in distances:
            examples = Examples(sample_sequences(rng, example_count, distance))
            fitted = fit(partial(compute_loss, config=config), initial_params, examples, epochs=4, learning_rate=0.01)
            accuracies.append(float(compute_accuracy(fitted.params, sample_sequences(rng, 1000, distance), config)))
        print(cell, *(f"{accuracy:.2f}" for accuracy in accuracies), sep="\t", flush=True)
        accuracy_axes.plot(distances, accuracies, "o-", label=cell)
        gradient_norms = compute_gradient_norms(initial_params, sample_sequences(rng, 200, max(distances)), config)
        gradient_axes.semilogy(gradient_norms)
    accuracy_axes.set(xlabel="distance", ylabel="accuracy after training", ylim=(0, 1.05))
    accuracy_axes.legend()
    gradient_axes.set(xlabel="distance", ylabel="gradient norm before training")
    Path("build").mkdir(exist_ok=True)
    save_figure(figure, "build/recall.png")


if __name__ == "__main__":
    main()
