"""The dual encoder's training data: passages as term sequences, from which spans are sampled on the device."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from jaxnets.data.ragged import PADDING_ID, RaggedArray, pack_id_pairs
from jaxnets.nn.layers import sample_stratified_indices
from jaxnets.search.analysis import Analyzer, is_stop_term
from jaxnets.search.network import Targets, WeightedTerms

SPAN_LENGTH = 12
"""The maximum number of terms in a pseudo-query."""
CONTEXT_LENGTH = 48
"""The number of terms sampled from the rest of its passage."""
_TEACHER_LENGTH = 256
_TITLE_PROBABILITY = 0.4  # of using a passage's first line, if it has one, as the pseudo-query

_MIN_VOCABULARY_SIZE = 8192
_MAX_VOCABULARY_SIZE = 65_536
_MAX_TOKEN_COUNT = 8_000_000  # a larger collection is sampled
_MAX_TITLE_LENGTH = 300  # in characters
_MIN_PART_LENGTH = 2  # in terms, of both a span and its context


class PassageRows(NamedTuple):
    """The location of each passage in a `TokenTable`. A title length of 0 means no title."""

    starts: np.ndarray | Array
    lengths: np.ndarray | Array
    title_lengths: np.ndarray | Array


class TokenTable(NamedTuple):
    """The concatenated passages.

    Attributes:
        term_ids: Rows of the vector table, of shape `[tokens]`.
        weights: Each term's BM25 weight in its passage, divided among its occurrences, of shape `[tokens]`.
        idf: The inverse document frequency of each row of the vector table.
    """

    term_ids: np.ndarray | Array
    weights: np.ndarray | Array
    idf: np.ndarray | Array


def select_vocabulary(weights: sparse.csc_array, terms: Sequence[str]) -> np.ndarray:
    """Return the ids of the terms that get a vector, most frequent first.

    Stop words get none. Nor, unless the vocabulary is small, does a term of one passage, whose vector would only
    copy that passage's.

    Args:
        weights: BM25 weights, of shape `[passages, terms]`.
        terms: The terms, by id.
    """
    frequencies = np.diff(weights.indptr)
    is_content = np.fromiter((not is_stop_term(term) for term in terms), bool) & (frequencies > 0)
    if not is_content.any():  # a collection of stop words alone
        is_content = frequencies > 0
    term_ids = np.flatnonzero(is_content)
    size = np.clip(np.sum(frequencies[term_ids] > 1), _MIN_VOCABULARY_SIZE, _MAX_VOCABULARY_SIZE)
    return term_ids[np.argsort(-frequencies[term_ids], stable=True)[:size]]


def _count_title_terms(text: str, analyzer: Analyzer) -> int:
    """Count the terms of a short first line."""
    title, newline, _ = text[:_MAX_TITLE_LENGTH].partition("\n")
    return len(analyzer.analyze(title)) if newline else 0


def build_dataset(
    passages: RaggedArray,
    texts: Sequence[str],
    analyzer: Analyzer,
    weights: sparse.csc_array,
    vocabulary: np.ndarray,
    idf: np.ndarray,
    seed: int,
) -> tuple[PassageRows, TokenTable]:
    """Restrict a sample of the passages to the terms that get a vector.

    Args:
        passages: Each passage's term ids.
        texts: The text that each passage's terms came from.
        analyzer: The analyzer that produced them.
        weights: BM25 weights, of shape `[passages, terms]`.
        vocabulary: The ids of the terms that get a vector.
        idf: The inverse document frequency of each term of `vocabulary`.
        seed: The seed of the sample.
    """
    rows_by_term = np.full(weights.shape[1], PADDING_ID, np.int32)
    rows_by_term[vocabulary] = np.arange(len(vocabulary))
    sampling_probability = _MAX_TOKEN_COUNT / np.diff(weights.indptr)[vocabulary].sum()
    sample = np.flatnonzero(np.random.default_rng(seed).random(len(passages)) < sampling_probability)
    passages = passages.take(sample)

    has_vector = rows_by_term[passages.values] >= 0
    term_ids = rows_by_term[passages.values[has_vector]]
    passage_indices = passages.row_indices[has_vector]
    _, pair_indices, counts = np.unique(
        pack_id_pairs(passage_indices, term_ids), return_inverse=True, return_counts=True
    )
    token_weights = weights[:, vocabulary].tocsr()[sample[passage_indices], term_ids] / counts[pair_indices]

    kept_before = np.cumulative_sum(has_vector, dtype=np.int32, include_initial=True)
    starts = kept_before[passages.starts]
    lengths = kept_before[passages.starts + passages.lengths] - starts
    title_ends = passages.starts + np.array([_count_title_terms(texts[index], analyzer) for index in sample.tolist()])
    title_lengths = kept_before[title_ends] - starts
    title_lengths[(title_lengths < _MIN_PART_LENGTH) | (lengths - title_lengths < _MIN_PART_LENGTH)] = 0

    is_long_enough = lengths >= min(2 * _MIN_PART_LENGTH, lengths.max())
    rows = PassageRows(starts[is_long_enough], lengths[is_long_enough], title_lengths[is_long_enough])
    return rows, TokenTable(term_ids, token_weights.astype(np.float32), idf.astype(np.float32))


def _gather_tokens(table: TokenTable, indices: Array, mask: Array) -> WeightedTerms:
    indices = jnp.where(mask, indices, 0)
    term_ids = jnp.where(mask, jnp.asarray(table.term_ids)[indices], PADDING_ID)
    return WeightedTerms(term_ids, jnp.asarray(table.weights)[indices])


def sample_spans(key: Array, rows: PassageRows, table: TokenTable) -> tuple[WeightedTerms, Targets]:
    """Sample a pseudo-query from each passage: its title, or a random span.

    Args:
        key: The random key.
        rows: A batch of passages, with leaves of shape `[batch]`.
        table: The tokens that `rows` refers to.

    Returns:
        The inputs and the targets of `network.loss`.
    """
    starts, lengths, title_lengths = (jnp.asarray(column)[:, None] for column in rows)
    uniforms = jax.random.uniform(key, (len(starts), 2 + CONTEXT_LENGTH))
    title_draws, position_draws, jitter = jnp.split(uniforms, [1, 2], axis=1)
    is_title = (title_draws < _TITLE_PROBABILITY) & (title_lengths > 0)
    span_lengths = jnp.minimum(jnp.where(is_title, title_lengths, lengths // 2), SPAN_LENGTH)
    span_offsets = jnp.where(is_title, 0, (position_draws * (lengths - span_lengths + 1)).astype(jnp.int32))

    positions = jnp.arange(SPAN_LENGTH)[None, :]
    span_ids = _gather_tokens(table, starts + span_offsets + positions, positions < span_lengths).term_ids
    queries = WeightedTerms(span_ids, jnp.asarray(table.idf)[span_ids])

    offsets, mask = sample_stratified_indices(lengths - span_lengths, CONTEXT_LENGTH, jitter)
    offsets = jnp.where(offsets >= span_offsets, offsets + span_lengths, offsets)
    contexts = _gather_tokens(table, starts + offsets, mask)

    offsets, mask = sample_stratified_indices(lengths, _TEACHER_LENGTH, 0.0)
    return queries, Targets(contexts, _gather_tokens(table, starts + offsets, mask))
