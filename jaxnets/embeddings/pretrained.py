"""Initialise a network's embedding table from trained word vectors."""

from collections.abc import Sequence

import numpy as np

from jaxnets.embeddings.loading import load
from jaxnets.embeddings.model import WordVectors
from jaxnets.embeddings.options import VectorSource
from jaxnets.errors import InputError
from jaxnets.similarity import l2_normalize

__all__ = ["VectorSource", "copy_pretrained_rows", "open_vectors"]


def open_vectors(vectors: VectorSource, dim: int | None = None) -> WordVectors | None:
    """Load `vectors` unless they are loaded or None, and check that they have any `dim` that the user set."""
    model = vectors if isinstance(vectors, WordVectors | None) else load(vectors)
    if model is not None and dim not in (None, model.dim):
        raise InputError(f"`dim` is {dim}, but the pretrained vectors have {model.dim} dimensions")
    return model


def copy_pretrained_rows(
    vectors: WordVectors, tokens: Sequence[str], table: np.ndarray, scale: float, reserved_count: int = 0
) -> int:
    """Overwrite the row of each token that has a vector, centred and scaled to a root mean square of `scale`.

    Args:
        vectors: The pretrained vectors.
        tokens: The token of each row of `table`.
        table: The embedding table, of shape `[len(tokens), vectors.dim]`. It is modified in place.
        scale: The root mean square of a copied row.
        reserved_count: How many tokens were added to the text's vocabulary from `vectors`.

    Returns:
        How many of the text's own tokens have a vector.
    """
    row_by_token_id = {
        token_id: row for token_id, token in enumerate(tokens) if (row := vectors.find(token)) is not None
    }
    if len(row_by_token_id) <= reserved_count:
        raise InputError("none of the text's words has a vector in `vectors`; check how each was tokenized")
    rows = vectors.vectors[list(row_by_token_id.values())]
    if len(rows) > 1:
        rows = rows - rows.mean(axis=0)
    table[list(row_by_token_id)] = scale * np.sqrt(vectors.dim) * l2_normalize(rows)
    return len(rows) - reserved_count
