"""A linear scorer: the MLP scorer without hidden layers."""

from dataclasses import dataclass
from typing import ClassVar

from jaxnets.ranking.networks.mlp import apply, init, loss, make_decay_mask, set_output_bias

__all__ = ["DEFAULT_LEARNING_RATE", "Config", "apply", "init", "loss", "make_decay_mask", "set_output_bias"]

DEFAULT_LEARNING_RATE = 0.02


@dataclass(frozen=True)
class Config:
    """The architecture of a linear scorer.

    Attributes:
        feature_count: The number of features.
        ensemble: The number of scorers to average.
    """

    feature_count: int
    ensemble: int = 1
    hidden: ClassVar[tuple[int, ...]] = ()
    dropout: ClassVar[float] = 0.0
