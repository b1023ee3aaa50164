"""Neural networks for information retrieval, as pure JAX functions."""

# Packages load on first use, so that a command pays only for what it runs.
from jaxnets.errors import InputError, InputWarning
lazy import jaxnets.bench as bench
lazy import jaxnets.classification as classification
lazy import jaxnets.clicks as clicks
lazy import jaxnets.embeddings as embeddings
lazy import jaxnets.encoders as encoders
lazy import jaxnets.language as language
lazy import jaxnets.matching as matching
lazy import jaxnets.nn as nn
lazy import jaxnets.ranking as ranking
lazy import jaxnets.responses as responses
lazy import jaxnets.search as search
lazy import jaxnets.seq2seq as seq2seq
lazy import jaxnets.training as training

__all__ = [
    "InputError",
    "InputWarning",
    "bench",
    "classification",
    "clicks",
    "embeddings",
    "encoders",
    "language",
    "matching",
    "nn",
    "ranking",
    "responses",
    "search",
    "seq2seq",
    "training",
]
