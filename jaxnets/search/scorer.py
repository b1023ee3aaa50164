"""BM25 scores and cosines for batches of analyzed queries. NumPy only, so that a query starts quickly."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from jaxnets.search.arrays import MISSING, invert_selection
from jaxnets.search.dense import TermVectors, VectorTable
from jaxnets.search.documents import Passages
from jaxnets.search.postings import MAX_POSITION, Postings, compute_idf
from jaxnets.similarity import l2_normalize

_MAX_SOURCE_PASSAGES = 32  # from which a term without a vector borrows one
_NORM_SAMPLE_SIZE = 200
_MAX_SCATTERED_TERMS = 256
_MAX_JOINED_POSTINGS = 1 << 18


class QueryBatch(NamedTuple):
    """Analyzed queries.

    Attributes:
        term_ids: Of shape `[queries, terms]`.
        weights: The factor of each term's BM25 weight. It is 0 for padding, which follows a query's terms.
        encoder_vectors: The pretrained encoder's unit vectors, of shape `[queries, dim]`, if it is used.
        term_vectors: The result of `Scorer.get_term_vectors`, if it has been computed.
    """

    term_ids: np.ndarray
    weights: np.ndarray
    encoder_vectors: np.ndarray | None = None
    term_vectors: np.ndarray | None = None

    def select(self, row: int) -> QueryBatch:
        """Return a batch of one query."""
        rows = slice(row, row + 1)
        encoder_vectors = None if self.encoder_vectors is None else self.encoder_vectors[rows]
        return QueryBatch(self.term_ids[rows], self.weights[rows], encoder_vectors)


class Signals(NamedTuple):
    """The first-stage scores, each of shape `[queries, passages]`. An index may lack either kind of vector."""

    bm25: np.ndarray
    cosine: np.ndarray | None = None
    encoder_cosine: np.ndarray | None = None


class TermMatches(NamedTuple):
    """How passages hold the query terms, in arrays of shape `[queries, terms, passages]`.

    Attributes:
        saturations: The term's BM25 weight divided by its idf, in `[0, 1]`. It is 0 if the passage lacks the term.
        positions: The term's first position. It is `MAX_POSITION` if the passage lacks the term, and in format 1.
    """

    saturations: np.ndarray
    positions: np.ndarray


class Candidates(NamedTuple):
    """Each query's best passages, of shape `[queries, candidates]`, by descending score. A score of 0 is padding."""

    passages: np.ndarray
    scores: np.ndarray
    signals: Signals


def _join_arrays(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


@dataclass(frozen=True, eq=False)
class Scorer:
    """The arrays of an index that scoring reads."""

    postings: Postings
    passages: Passages
    term_vectors: TermVectors | None = None
    passage_vectors: VectorTable | None = None
    encoder_vectors: VectorTable | None = None

    @property
    def passage_count(self) -> int:
        return len(self.passages)

    @property
    def term_count(self) -> int:
        return len(self.postings.offsets) - 1

    @property
    def document_count(self) -> int:
        return int(self.passages.document_indices[-1]) + 1

    @cached_property
    def document_indices(self) -> np.ndarray:
        """The document of each passage."""
        return np.asarray(self.passages.document_indices)

    @cached_property
    def passage_counts(self) -> np.ndarray:
        """The number of passages of each document."""
        return np.bincount(self.document_indices)

    @property
    def passage_lengths(self) -> np.ndarray:
        return np.asarray(self.passages.lengths)

    @cached_property
    def coverage(self) -> float:
        """The fraction of the terms in the collection that were present when the vectors were trained."""
        is_trained = np.asarray(self.passages.is_trained)
        if is_trained.all():
            return 1.0
        return float(self.passage_lengths.sum(where=is_trained) / max(self.passage_lengths.sum(), 1))

    def get_idf(self, term_ids: np.ndarray) -> np.ndarray:
        """Return each term's inverse passage frequency, which is the upper bound of its BM25 weight."""
        return compute_idf(self.postings.count_passages(np.asarray(term_ids)), self.passage_count)

    def get_weight_matrix(self) -> sparse.csc_array:
        """Return the BM25 weights, of shape `[passages, terms]`."""
        postings = self.postings
        offsets = np.asarray(postings.offsets)
        offsets = offsets.astype(sparse.get_index_dtype(maxval=offsets[-1]))  # or SciPy widens every passage index
        arrays = np.asarray(postings.weights), np.asarray(postings.passages), offsets
        return sparse.csc_array(arrays, (self.passage_count, self.term_count))

    @cached_property
    def _verified_postings(self) -> Postings:
        return Postings(*(np.asarray(array) for array in vars(self.postings).values()))

    def _get_postings(self, queries: QueryBatch) -> Postings:
        """Return the postings. For many terms, verifying a mapped file's at once is faster than term by term."""
        return self._verified_postings if queries.term_ids.size > _MAX_SCATTERED_TERMS else self.postings

    def _list_spans(self, term_ids: np.ndarray) -> list[slice]:
        """Return the range of each term's postings."""
        offsets = self.postings.offsets
        return list(map(slice, offsets[term_ids].tolist(), offsets[term_ids + 1].tolist(), strict=True))

    def score_bm25(self, queries: QueryBatch) -> np.ndarray:
        """Return BM25 scores of shape `[queries, passages]`."""
        postings = self._get_postings(queries)
        is_term = queries.weights > 0
        spans = self._list_spans(queries.term_ids[is_term])
        passage_lists = [postings.passages[span] for span in spans]
        weight_lists = [
            postings.weights[span] if factor == 1 else factor * postings.weights[span]
            for span, factor in zip(spans, queries.weights[is_term].tolist(), strict=True)
        ]
        scores = np.zeros((len(is_term), self.passage_count), np.float32)
        # Joining short postings saves calls, but copying long ones costs more than that.
        group_size = max(1, _MAX_JOINED_POSTINGS // self.passage_count)
        start = 0
        for row, end in zip(scores, is_term.sum(axis=1).cumsum().tolist(), strict=True):
            for group_start in range(start, end, group_size):
                group = slice(group_start, min(group_start + group_size, end))
                np.add.at(row, _join_arrays(passage_lists[group]), _join_arrays(weight_lists[group]))
            start = end
        return scores

    def match_terms(self, queries: QueryBatch, passages: np.ndarray) -> TermMatches:
        """Look up each query's terms in its `passages`, which have the shape `[queries, count]`."""
        postings = self._get_postings(queries)
        shape = (*queries.term_ids.shape, passages.shape[1])
        matches = TermMatches(np.zeros(shape, np.float32), np.full(shape, MAX_POSITION, np.uint8))
        has_postings = (queries.weights > 0) & (postings.count_passages(queries.term_ids) > 0)
        term_ids = queries.term_ids[has_postings]
        targets = passages.astype(np.int32)[has_postings.nonzero()[0]]
        pairs = zip(self._list_spans(term_ids), targets, strict=True)
        entries = np.array([postings.passages[span].searchsorted(row) for span, row in pairs], np.int64)
        entries = entries.reshape(targets.shape)
        entries += postings.offsets[term_ids][:, None]
        np.minimum(entries, postings.offsets[term_ids + 1][:, None] - 1, out=entries)
        is_match = postings.passages[entries] == targets
        weights = np.where(is_match, postings.weights[entries], 0)
        matches.saturations[has_postings] = weights / self.get_idf(term_ids)[:, None]
        if len(postings.positions):
            matches.positions[has_postings] = np.where(is_match, postings.positions[entries], MAX_POSITION)
        return matches

    def _get_dual_encoder(self) -> tuple[TermVectors, VectorTable]:
        if self.term_vectors is None or self.passage_vectors is None:
            raise ValueError("the index has no term vectors")
        return self.term_vectors, self.passage_vectors

    @cached_property
    def _vector_rows(self) -> np.ndarray:
        """The row of each term's vector, or `MISSING`."""
        term_vectors, _ = self._get_dual_encoder()
        return invert_selection(np.asarray(term_vectors.term_ids), self.term_count)

    @cached_property
    def _mean_vector_norm(self) -> float:
        vectors = self._get_dual_encoder()[0].vectors
        sample = vectors[:: len(vectors) // _NORM_SAMPLE_SIZE + 1]
        return float(np.linalg.norm(sample, axis=1).mean()) if len(sample) else 0.0

    def _borrow_vector(self, term_id: int) -> np.ndarray:
        """Return a vector in the mean direction of the passages that hold a term."""
        _, passage_vectors = self._get_dual_encoder()
        passages = self.postings.passages[self.postings.get_span(term_id)]
        source_passages = passages[:: len(passages) // _MAX_SOURCE_PASSAGES + 1]
        return self._mean_vector_norm * l2_normalize(passage_vectors.take(source_passages).sum(axis=0))

    def get_term_vectors(self, term_ids: np.ndarray) -> np.ndarray:
        """Return vectors of shape `[*term_ids.shape, dim]`. A term that has none borrows one from its passages."""
        term_vectors, passage_vectors = self._get_dual_encoder()
        distinct_ids, inverse = np.unique(term_ids, return_inverse=True)
        rows = self._vector_rows[distinct_ids]
        has_vector = rows != MISSING
        vectors = np.empty((len(rows), passage_vectors.dim), np.float32)
        vectors[has_vector] = term_vectors.vectors[rows[has_vector]]
        for position in np.flatnonzero(~has_vector).tolist():
            vectors[position] = self._borrow_vector(distinct_ids[position])
        return vectors.take(inverse.reshape(np.shape(term_ids)), axis=0)

    def get_query_weights(self, term_ids: np.ndarray) -> np.ndarray:
        """Return each term's factor in a query, which is 1 unless `search.train` has fitted another."""
        if self.term_vectors is None or self.term_vectors.query_weights is None:
            return np.ones(term_ids.shape, np.float32)
        rows = self._vector_rows[term_ids]
        return np.where(rows == MISSING, 1, np.asarray(self.term_vectors.query_weights)[rows])

    def get_query_term_vectors(self, queries: QueryBatch) -> np.ndarray:
        """Return the vectors of the queries' terms, of shape `[queries, terms, dim]`."""
        return self.get_term_vectors(queries.term_ids) if queries.term_vectors is None else queries.term_vectors

    def embed_queries(self, queries: QueryBatch) -> np.ndarray:
        """Return the normalized sum of each query's term vectors, weighted by idf, of shape `[queries, dim]`."""
        weights = queries.weights * self.get_idf(queries.term_ids)
        return l2_normalize(np.vecmat(weights, self.get_query_term_vectors(queries)))
