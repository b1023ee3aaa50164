"""Fine-tuning of an index's term vectors on judged queries, with hard negatives from its own ranking."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxnets.data.ragged import PADDING_ID
from jaxnets.nn.mixed_precision import matmul
from jaxnets.search import network
from jaxnets.search.arrays import invert_selection
from jaxnets.search.dense import TermVectors
from jaxnets.search.feedback.judgements import JudgedQueries
from jaxnets.search.feedback.options import FeedbackOptions
from jaxnets.search.model import Index
from jaxnets.search.network import WeightedTerms
from jaxnets.search.rescoring import scale_rows
from jaxnets.training.loop import fit

_NEGATIVE_COUNT = 7
_MAX_POSITIVE_COUNT = 8  # for each query
_RETRIEVAL_DEPTH = 50
_QUERY_LENGTH = 32  # a longer text keeps its terms of the highest weight
_PASSAGE_LENGTH = 96
_BATCH_SIZE = 32
_TEMPERATURE = 0.1
# The vectors learn what BM25 lacks: a logit is their cosine plus this multiple of scaled BM25.
_BM25_WEIGHT = 0.4


class Examples(NamedTuple):
    """Each example is a query with one relevant passage, which comes first, and its hard negatives.

    Attributes:
        query_indices: Of shape `[examples]`.
        passages: Of shape `[examples, 1 + negatives]`, with `PADDING_ID` where negatives are lacking.
        bm25: The scaled BM25 score of each of `passages`.
    """

    query_indices: np.ndarray
    passages: np.ndarray
    bm25: np.ndarray


class _Batch(NamedTuple):
    query_indices: jax.Array
    passage_rows: jax.Array
    bm25: jax.Array


class _Texts(NamedTuple):
    queries: WeightedTerms
    passages: WeightedTerms


def mine_examples(index: Index, judged: JudgedQueries) -> Examples:
    """Pair the best passage of each relevant document with the best-ranked passages of irrelevant ones."""
    scorer = index.scorer
    query_indices = []
    passage_lists = []
    bm25_lists = []
    for rows in judged.split_batches():
        queries, candidates = index.find_candidates([judged.texts[row] for row in rows], _RETRIEVAL_DEPTH)
        for position, row in enumerate(rows):
            bm25 = scale_rows(scorer.score_bm25(queries.select(position)))[0]
            gains = judged.gains[row]
            retrieved = candidates.passages[position, candidates.scores[position] > 0]
            is_negative = ~np.isin(scorer.document_indices[retrieved], list(gains))
            negatives = np.full(_NEGATIVE_COUNT, PADDING_ID)
            negatives[: is_negative.sum()] = retrieved[is_negative][:_NEGATIVE_COUNT]
            for document in sorted(gains, key=gains.__getitem__, reverse=True)[:_MAX_POSITIVE_COUNT]:
                start, end = np.searchsorted(scorer.document_indices, [document, document + 1])
                passages = np.append(start + bm25[start:end].argmax(), negatives)
                query_indices.append(row)
                passage_lists.append(passages)
                bm25_lists.append(bm25[passages])
    return Examples(np.array(query_indices), np.array(passage_lists), np.array(bm25_lists))


def _pad_top_terms(weights: sparse.csr_array, length: int) -> WeightedTerms:
    """Return the columns and values of each row's `length` largest entries."""
    entries = weights.tocoo()
    order = np.lexsort((-entries.data, entries.row))
    ranks = np.arange(len(order)) - weights.indptr[entries.row[order]]
    kept = order[ranks < length]
    cells = entries.row[kept], ranks[ranks < length]
    term_ids = np.full((weights.shape[0], length), PADDING_ID, np.int32)
    values = np.zeros(term_ids.shape, np.float32)
    term_ids[cells] = entries.col[kept]
    values[cells] = entries.data[kept]
    return WeightedTerms(jnp.asarray(term_ids), jnp.asarray(values))


def _build_query_weights(index: Index, judged: JudgedQueries) -> sparse.csr_array:
    """Return each query term's weight in its query's vector, of shape `[queries, terms]`."""
    blocks = []
    for rows in judged.split_batches():
        queries = index.encode_queries([judged.texts[row] for row in rows])
        cells = queries.weights.nonzero()
        term_ids = queries.term_ids[cells]
        values = queries.weights[cells] * index.scorer.get_idf(term_ids)
        blocks.append(sparse.csr_array((values, (cells[0], term_ids)), (len(rows), index.scorer.term_count)))
    return sparse.vstack(blocks, format="csr")


def compute_loss(
    params: network.Params, batch: _Batch, key: jax.Array, *, constants: _Texts, config: network.Config
) -> jax.Array:
    """Return the cross-entropy of each relevant passage against the query's hard negatives and the batch's others."""
    del key
    passage_rows = batch.passage_rows.ravel()
    query_terms = jax.tree.map(lambda leaf: leaf[batch.query_indices], constants.queries)
    passage_terms = jax.tree.map(lambda leaf: leaf[passage_rows], constants.passages)
    query_vectors = network.apply(params, query_terms, config=config)
    passage_vectors = network.apply(params, passage_terms, config=config)

    example_count, list_length = batch.passage_rows.shape
    examples = jnp.arange(example_count)
    cosines = matmul(query_vectors, passage_vectors.T).reshape(example_count, example_count, list_length)
    logits = cosines.at[examples, examples].add(_BM25_WEIGHT * batch.bm25) / _TEMPERATURE
    # Another example's list is no source of negatives if it has the same query, and never is the positive itself.
    is_other_query = batch.query_indices[:, None] != batch.query_indices[None, :]
    is_other_passage = batch.passage_rows[None, :, :] != batch.passage_rows[:, :1, None]
    mask = (is_other_query[:, :, None] & is_other_passage).at[examples, examples].set(True)
    mask &= batch.passage_rows[None, :, :] >= 0
    return jax.nn.logsumexp(logits, axis=(1, 2), where=mask) - logits[examples, examples, 0]


class FineTuner:
    """Fine-tunes an index on subsets of its judged queries, whose examples are prepared once.

    Args:
        index: The index.
        term_vectors: Its term vectors.
        judged: The queries.
        options: The number of epochs, the learning rate and the seed.
    """

    def __init__(
        self, index: Index, term_vectors: TermVectors, judged: JudgedQueries, options: FeedbackOptions
    ) -> None:
        self._index = index
        self._options = options
        self._term_vectors = term_vectors
        self._term_ids = np.asarray(term_vectors.term_ids)
        self._vectors = np.asarray(term_vectors.vectors)

        examples = mine_examples(index, judged)
        passages = np.unique(examples.passages[examples.passages >= 0])
        rows_by_passage = invert_selection(passages, index.scorer.passage_count)
        passage_rows = np.where(examples.passages >= 0, rows_by_passage[examples.passages], PADDING_ID)
        self._examples = examples._replace(passages=passage_rows)
        passage_weights = index.scorer.get_weight_matrix()[:, self._term_ids].tocsr()[passages]
        self._texts = _Texts(
            _pad_top_terms(_build_query_weights(index, judged)[:, self._term_ids], _QUERY_LENGTH),
            _pad_top_terms(passage_weights, min(_PASSAGE_LENGTH, np.diff(passage_weights.indptr).max(initial=1))),
        )

    def train(self, is_training_query: np.ndarray) -> Index:
        """Return the index with term vectors fine-tuned on the queries that a boolean mask selects."""
        is_selected = is_training_query[self._examples.query_indices]
        fitted = fit(
            partial(compute_loss, config=network.Config(*self._vectors.shape)),
            self._vectors,
            _Batch(*(column[is_selected] for column in self._examples)),
            constants=self._texts,
            epochs=self._options.epochs,
            batch_size=_BATCH_SIZE,
            learning_rate=self._options.learning_rate,
            seed=self._options.seed,
        )
        tuned = self._index.replace_term_vectors(self._term_ids, np.asarray(fitted.params))
        return replace(tuned, term_vectors=replace(self._term_vectors, vectors=np.asarray(fitted.params)))
