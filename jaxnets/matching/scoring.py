"""Scoring any number of pairs, in batches of similar lengths."""

from collections.abc import Callable, Hashable
from functools import partial

import jax
import numpy as np
from jax import Array

from jaxnets.data.ragged import RaggedArray
from jaxnets.matching.lexicon import WordTable
from jaxnets.matching.networks.interface import Inputs, Tokens
from jaxnets.training.batches import by_width
from jaxnets.training.inference import map_buckets
from jaxnets.training.trees import PyTree

_MAX_BATCH_CELLS = 1 << 18  # pairs of a query word and a document word; a larger batch overflows a CPU's caches

# In words. A document up to the first length, such as an abstract, is one passage.
_MAX_UNSPLIT_LENGTH = 600
_PASSAGE_LENGTH = 300
_MAX_PASSAGE_STRIDE = 225


def build_inputs(table: WordTable, query_ids: Array | np.ndarray, document_ids: Array | np.ndarray) -> Inputs:
    """Look up the features of padded ids, of shapes `[batch_size, length]` and `[batch_size, list_size, length]`."""

    def build_tokens(ids: Array | np.ndarray) -> Tokens:
        return Tokens._make([ids, *(column[ids] for column in table)])

    return Inputs(build_tokens(query_ids), build_tokens(document_ids))


@partial(jax.jit, static_argnames=("apply", "config"))
def _score_batch(
    params: PyTree, table: WordTable, ids: tuple[Array, Array], *, apply: Callable[..., Array], config: Hashable
) -> Array:
    query_ids, document_ids = ids
    return apply(params, build_inputs(table, query_ids, document_ids[:, None, :]), config=config)[:, 0]


def _choose_batch_size(ids: tuple[np.ndarray, np.ndarray]) -> int:
    query_ids, document_ids = ids
    return max(1, _MAX_BATCH_CELLS // (query_ids.shape[1] * document_ids.shape[1]))


class PaddedPairs:
    """Pairs that are padded once, and can then be scored with different parameters.

    Args:
        queries: Each pair's query, as indices into `table`.
        documents: Each pair's document, likewise.
        table: The words' features.
        passes: How often the pairs will be scored.
    """

    def __init__(self, queries: RaggedArray, documents: RaggedArray, table: WordTable, passes: float = 1) -> None:
        self._table = jax.device_put(table)
        self._buckets = [
            (rows, (queries.to_padded(rows, query_width), documents.to_padded(rows, document_width)))
            for rows, (query_width, document_width) in by_width((queries.lengths, documents.lengths), passes=passes)
        ]

    def score(self, apply: Callable[..., Array], params: PyTree, config: Hashable) -> np.ndarray:
        """Return the score that an architecture's `apply` gives to each pair, of shape `[pair_count]`."""
        if not self._buckets:
            return np.zeros(0, np.float32)
        score_batch = partial(_score_batch, params, self._table, apply=apply, config=config)
        return map_buckets(score_batch, self._buckets, _choose_batch_size, max_tokens=None)


def split_long_documents(documents: RaggedArray) -> tuple[RaggedArray, np.ndarray]:
    """Cover each long document with evenly spaced, overlapping passages.

    Returns:
        A view with at least one passage of each document, and the ascending index of each passage's document.
    """
    passage_lengths = np.where(documents.lengths > _MAX_UNSPLIT_LENGTH, _PASSAGE_LENGTH, documents.lengths)
    last_offsets = documents.lengths - passage_lengths
    stride_counts = np.ceil(last_offsets / _MAX_PASSAGE_STRIDE).astype(np.int64)
    rows = np.repeat(np.arange(len(documents)), stride_counts + 1)
    passage_numbers = np.arange(len(rows)) - np.searchsorted(rows, rows)
    offsets = last_offsets[rows] * passage_numbers // np.maximum(stride_counts[rows], 1)
    return RaggedArray(documents.values, passage_lengths[rows], documents.starts[rows] + offsets), rows
