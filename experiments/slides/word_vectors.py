"""Cosines of three small word vectors, and the textbook CBOW on "all you need is love".

    .venv/bin/python experiments/slides/word_vectors.py

It takes a few seconds. Each context should give its own word a probability over 0.9. The figure is
build/word_vectors.png.
"""

from itertools import combinations
from pathlib import Path

import jax
import jax.numpy as jnp
from matplotlib.figure import Figure

from jaxnets.embeddings import WordVectors
from jaxnets.embeddings.objectives import Params, cbow_log_probabilities, init
from jaxnets.figures import save_figure

EXAMPLE_VECTORS = {"newspaper": [0.08, 0.31, 0.41], "magazine": [0.09, 0.35, 0.36], "biking": [0.59, 0.25, 0.01]}
WORDS = ["all", "you", "need", "is", "love"]


def predict_words(params: Params) -> jax.Array:
    """Return log probabilities, whose row i is predicted from word i's two neighbours."""
    contexts = jnp.eye(len(WORDS), k=-1) + jnp.eye(len(WORDS), k=1)
    return cbow_log_probabilities(params, contexts)


def train_cbow(key: jax.Array, step_count: int) -> tuple[Params, jax.Array]:
    def take_step(params: Params, _: None) -> tuple[Params, jax.Array]:
        loss, gradients = jax.value_and_grad(lambda params: -jnp.diag(predict_words(params)).mean())(params)
        return jax.tree.map(jnp.subtract, params, gradients), loss

    return jax.lax.scan(take_step, init(key, len(WORDS), dim=3), length=step_count)


def plot_results(cosines: dict[str, float], losses: jax.Array, probabilities: jax.Array, contexts: list[str]) -> Figure:
    figure = Figure(figsize=(12, 3.2), layout="constrained")
    cosine_axes, loss_axes, prediction_axes = figure.subplots(1, 3)
    cosine_axes.barh(list(cosines), list(cosines.values()))
    cosine_axes.set(xlabel="cosine")
    loss_axes.plot(losses)
    loss_axes.set(xlabel="step", ylabel="cross-entropy")
    figure.colorbar(prediction_axes.imshow(probabilities, vmin=0, vmax=1), label="probability")
    ticks = range(len(WORDS))
    prediction_axes.set(xticks=ticks, xticklabels=WORDS, yticks=ticks, yticklabels=contexts)
    return figure


def main(step_count: int = 300) -> None:
    example = WordVectors.from_arrays(EXAMPLE_VECTORS, list(EXAMPLE_VECTORS.values()))
    cosines = {f"{first}, {second}": example.cosine(first, second) for first, second in combinations(example, 2)}
    for pair, cosine in cosines.items():
        print(f"cos({pair}) = {cosine:.3f}")

    params, losses = jax.jit(train_cbow, static_argnums=1)(jax.random.key(0), step_count)
    probabilities = jnp.exp(predict_words(params))
    contexts = [
        " ".join([*WORDS[max(0, index - 1) : index], "_", *WORDS[index + 1 : index + 2]]) for index in range(len(WORDS))
    ]
    print(f"cross-entropy {losses[0]:.3f} → {losses[-1]:.3f}")
    for context, row in zip(contexts, probabilities, strict=True):
        print(f"{context:>12} → {WORDS[row.argmax()]} ({row.max():.2f})")

    Path("build").mkdir(exist_ok=True)
    save_figure(plot_results(cosines, losses, probabilities, contexts), "build/word_vectors.png")


if __name__ == "__main__":
    main()
