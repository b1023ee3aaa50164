"""Word vectors: `train` them on your own text or `load` them, then query the `WordVectors`."""

lazy from jaxnets.embeddings.alignment import MovedWord
lazy from jaxnets.embeddings.evaluation import AnalogyScore, PairScore
lazy from jaxnets.embeddings.loading import load
lazy from jaxnets.embeddings.model import Neighbour, UnknownWordError, WordVectors
lazy from jaxnets.embeddings.trainer import train

__all__ = ["AnalogyScore", "MovedWord", "Neighbour", "PairScore", "UnknownWordError", "WordVectors", "load", "train"]
