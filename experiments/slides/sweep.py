"""Five seeds and three learning rates of an MLP on two spirals, trained by one compiled program.

    .venv/bin/python experiments/slides/sweep.py

It takes a few seconds, and writes build/sweep.png.
"""

from pathlib import Path

import jax
import numpy as np
import optax
from matplotlib.figure import Figure

from jaxnets.figures import save_figure
from jaxnets.nn import losses, mlp
from jaxnets.training import run_epochs

SEED_COUNT = 5
LEARNING_RATES = np.array([0.0003, 0.003, 0.03], np.float32)
CONFIG = mlp.Config((2, 32, 32, 2), activation="tanh")


def make_spirals(example_count: int) -> dict[str, np.ndarray]:
    """Return noisy points on two interleaved spirals, labelled by their spiral."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=example_count)
    radii = rng.uniform(0.2, 2, example_count)
    angles = 4 * radii + np.pi * labels
    points = radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return {"points": points + rng.normal(scale=0.1, size=points.shape), "labels": labels}


def compute_loss(params: mlp.Params, batch: dict[str, jax.Array], key: jax.Array) -> jax.Array:
    return losses.label_cross_entropy(mlp.apply(params, batch["points"], config=CONFIG, key=key), batch["labels"])


def main(epochs: int = 100, output_directory: Path = Path("build")) -> np.ndarray:
    """Plot the training losses and return them, with the shape `[learning_rate, seed, epoch]`."""
    data = make_spirals(512)

    def train(learning_rate: jax.Array, key: jax.Array) -> jax.Array:
        init_key, train_key = jax.random.split(key)
        params = mlp.init(init_key, CONFIG)
        optimizer = optax.adam(learning_rate)
        _, metrics = run_epochs(compute_loss, params, data, optimizer=optimizer, key=train_key, epochs=epochs)
        return metrics["loss"]

    train_all = jax.jit(jax.vmap(jax.vmap(train, in_axes=(None, 0)), in_axes=(0, None)))
    all_losses = np.asarray(train_all(LEARNING_RATES, jax.random.split(jax.random.key(0), SEED_COUNT)))

    figure = Figure(figsize=(6, 4))
    axes = figure.subplots()
    for index, (learning_rate, seed_losses) in enumerate(zip(LEARNING_RATES, all_losses, strict=True)):
        final_losses = seed_losses[:, -1]
        print(f"learning rate {learning_rate:g}: final loss {final_losses.mean():.3f} ± {final_losses.std():.3f}")
        lines = axes.plot(range(1, epochs + 1), seed_losses.T, color=f"C{index}", alpha=0.6)
        lines[0].set_label(f"learning rate {learning_rate:g}")
    axes.set(xlabel="epoch", ylabel="training loss", yscale="log")
    axes.legend()
    output_directory.mkdir(exist_ok=True)
    save_figure(figure, output_directory / "sweep.png")
    return all_losses


if __name__ == "__main__":
    main()
