"""Learning to rank from features: `train` or `load` a ranker, then call its `predict`."""

lazy from jaxnets.ranking.dataset import Rows, read_rows
lazy from jaxnets.ranking.model import Ranker, load
lazy from jaxnets.ranking.trainer import train

__all__ = ["Ranker", "Rows", "load", "read_rows", "train"]
