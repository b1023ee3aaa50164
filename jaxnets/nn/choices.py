"""The values that network options accept. This module imports neither JAX nor NumPy, so that `--help` is fast."""

from jaxnets.errors import check_choice

GATE_COUNTS = {"elman": 1, "gru": 3, "lstm": 4}
CELLS = tuple(GATE_COUNTS)
HIDDEN_ACTIVATIONS = ("sigmoid", "tanh", "relu", "gelu")
RANKING_LOSSES = ("pointwise", "ranknet", "lambdarank", "listnet", "listmle", "approxndcg")

MAX_DROPOUT = 0.99
"""Inverted dropout divides by `1 - rate`, so the rate must stay below 1."""


def check_cell(cell: str, activation: str = "tanh") -> None:
    """Raise `InputError` unless `cell` is a recurrent cell that supports `activation`."""
    check_choice("cell", cell, CELLS)
    check_choice("activation", activation, ("tanh", "relu") if cell == "elman" else ("tanh",))


def check_ranking_loss(loss: object) -> None:
    """Raise `InputError` unless `loss` is a function or one of `RANKING_LOSSES`."""
    if not callable(loss):
        check_choice("loss", loss, RANKING_LOSSES)
