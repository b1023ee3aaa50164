"""Training lists: a document, and less relevant documents of its query that are sampled in each step."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnets.data.ragged import PADDING_ID
from jaxnets.matching.lexicon import WordTable
from jaxnets.matching.pairs import Pairs
from jaxnets.matching.scoring import build_inputs
from jaxnets.metrics.lists import RankingLists
from jaxnets.nn.layers import sample_stratified_indices
from jaxnets.nn.mixed_precision import ComputeDtype
from jaxnets.training.architectures import bind_loss
from jaxnets.training.batches import IndexedDataset, by_width
from jaxnets.training.steps import Loss
from jaxnets.training.trees import PyTree

MAX_BATCH_CELLS = 1 << 20
"""The maximum number of pairs of a query word and a document word in a training batch."""
_COMPILATION_SLOWDOWN = 4  # a matcher's step compiles this much longer than `by_width` assumes, for a token's cost


class Anchors(NamedTuple):
    """The rows that each start a list. Each field has the shape `[anchor_count]`.

    Attributes:
        rows: The anchor's row among pairs that are sorted by query and label.
        negative_starts: The first row of the anchor's query.
        negative_counts: How many rows from there on are less relevant than the anchor.
    """

    rows: np.ndarray
    negative_starts: np.ndarray
    negative_counts: np.ndarray


class _Spans(NamedTuple):
    """Each row's text within the token ids. `positions` is `arange(width)`, so that its shape sets the padding."""

    starts: np.ndarray
    lengths: np.ndarray
    positions: np.ndarray


class _Tables(NamedTuple):
    """The arrays that anchors index."""

    token_ids: np.ndarray
    queries: _Spans
    documents: _Spans
    gains: np.ndarray
    words: WordTable


def sort_pairs(pairs: Pairs) -> Pairs:
    """Sort by query and then by ascending label, so that a row's negatives are consecutive."""
    return pairs.take(np.lexsort([pairs.lists.normalized_labels, pairs.lists.query_indices]))


def select_anchors(lists: RankingLists, is_pointwise: bool) -> Anchors:
    """Return the sorted rows that have a less relevant row or, for a pointwise loss, all rows without negatives."""
    rows = np.arange(len(lists.labels), dtype=np.int32)
    query_starts = np.searchsorted(lists.query_indices, lists.query_indices).astype(np.int32)
    if is_pointwise:
        return Anchors(rows, query_starts, np.zeros_like(rows))
    labels = lists.normalized_labels
    starts_new_label = (rows == query_starts) | (labels != np.roll(labels, 1))
    label_starts = np.maximum.accumulate(np.where(starts_new_label, rows, 0))
    negative_counts = label_starts - query_starts
    has_negatives = negative_counts > 0
    return Anchors(rows[has_negatives], query_starts[has_negatives], negative_counts[has_negatives])


def compute_max_document_lengths(pairs: Pairs, anchors: Anchors) -> np.ndarray:
    """Return the length of the longest document that each anchor's list may contain."""
    lengths = pairs.documents.lengths
    # An offset that grows with the query restarts the running maximum at each query.
    query_offsets = pairs.lists.query_indices * (lengths.max() + 1)
    running_maxima = np.maximum.accumulate(lengths + query_offsets) - query_offsets
    last_negatives = anchors.negative_starts + anchors.negative_counts - 1
    negative_lengths = np.where(anchors.negative_counts > 0, running_maxima[last_negatives], 0)
    return np.maximum(lengths[anchors.rows], negative_lengths)


def build_dataset(
    pairs: Pairs, anchors: Anchors, words: WordTable, *, list_size: int, batch_size: int, epochs: int
) -> IndexedDataset:
    """Group the anchors of sorted `pairs` by length. Lists of long texts get smaller batches than `batch_size`."""
    token_ids = np.append(pairs.token_ids.values, np.int32(PADDING_ID))  # never empty, even if every text is
    gains = pairs.lists.normalized_labels
    query_spans, document_spans = (
        _Spans(texts.starts.astype(np.int32), texts.lengths.astype(np.int32), np.arange(0))
        for texts in (pairs.queries, pairs.documents)
    )
    lengths = (pairs.queries.lengths[anchors.rows], compute_max_document_lengths(pairs, anchors))

    groups = []
    tables = []
    batch_sizes = []
    for rows, (query_width, document_width) in by_width(lengths, passes=epochs * list_size / _COMPILATION_SLOWDOWN):
        groups.append(Anchors(*(column[rows] for column in anchors)))
        queries = query_spans._replace(positions=np.arange(query_width))
        documents = document_spans._replace(positions=np.arange(document_width))
        tables.append(_Tables(token_ids, queries, documents, gains, words))
        max_batch_size = MAX_BATCH_CELLS // (list_size * query_width * document_width)
        batch_sizes.append(max(1, min(batch_size, max_batch_size)))
    return IndexedDataset(groups, tables, batch_sizes)


def sample_lists(anchors: Anchors, negative_count: int, key: Array) -> tuple[Array, Array]:
    """Sample each anchor's negatives without replacement.

    Returns:
        Each list's rows, with the anchor first, and their mask. Both have the shape `[batch_size, 1 + negative_count]`.
    """
    anchor_rows = anchors.rows[:, None]
    jitter = jax.random.uniform(key, (len(anchor_rows), negative_count))
    available_counts = jnp.expand_dims(anchors.negative_counts, 1)
    offsets, negative_mask = sample_stratified_indices(available_counts, negative_count, jitter)
    negative_rows = jnp.where(negative_mask, anchors.negative_starts[:, None] + offsets, anchor_rows)
    mask = jnp.pad(negative_mask, ((0, 0), (1, 0)), constant_values=True)
    return jnp.hstack([anchor_rows, negative_rows]), mask


def _gather_texts(token_ids: np.ndarray, spans: _Spans, rows: Array | np.ndarray) -> Array:
    """Return the padded ids of the texts in `rows`, of shape `[*rows.shape, width]`."""
    positions = jnp.expand_dims(spans.positions, range(rows.ndim))
    ids = jnp.take(token_ids, spans.starts[rows, None] + positions, mode="clip")
    return jnp.where(positions < spans.lengths[rows, None], ids, PADDING_ID)


def make_sampled_loss(loss: Callable[..., Array], config: Hashable, negative_count: int) -> Loss:
    """Adapt an architecture's `loss` to the batches of `build_dataset`."""
    compute_list_losses = bind_loss(loss, config)

    def compute_losses(
        params: PyTree, batch: tuple[Anchors, _Tables], key: Array, compute_dtype: ComputeDtype = None
    ) -> Array:
        anchors, tables = batch
        sampling_key, loss_key = jax.random.split(key)
        rows, mask = sample_lists(anchors, negative_count, sampling_key)
        query_ids = _gather_texts(tables.token_ids, tables.queries, anchors.rows)
        document_ids = _gather_texts(tables.token_ids, tables.documents, rows)
        inputs = build_inputs(tables.words, query_ids, document_ids)
        return compute_list_losses(params, (inputs, tables.gains[rows], mask), loss_key, compute_dtype)

    return compute_losses
