"""The features by which the hybrid ranker rescores each query's best passages. NumPy only."""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from jaxnets.similarity import l2_normalize
lazy from jaxnets.search.scorer import Candidates, QueryBatch, Scorer, TermMatches

FEEDBACK_FEATURES = ("feedback", "neighbour_score")
"""The features that are functions of the scores that the other features give."""
FEATURES = (
    "bm25",
    "cosine",
    "encoder_cosine",
    "bm25_reweighting",
    "matched_fraction",
    "early_match",
    "log_length",
    "soft_match",
    "document_cosine",
    *FEEDBACK_FEATURES,
)
"""The attributes of `RescoringFeatures` that can be given a weight."""
_VECTOR_FEATURES = frozenset({"cosine", "soft_match", "document_cosine", *FEEDBACK_FEATURES})

_EARLY_MATCH_HALF_POSITION = 15  # in terms: about the length of a title
_FEEDBACK_TEMPERATURE = 0.06
_NEIGHBOUR_TEMPERATURE = 0.1
_MAX_PASSAGES_PER_DOCUMENT = 32  # that are sampled for its vector
_EPSILON = 1e-9


def scale_rows(scores: np.ndarray, maximum: float | np.ndarray = 1.0) -> np.ndarray:
    """Scale each row of `scores` so that its largest value, if positive, becomes `maximum`."""
    return scores * (maximum / np.maximum(scores.max(axis=1, keepdims=True), _EPSILON))


def _normalize_sums(weights: np.ndarray) -> np.ndarray:
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), _EPSILON)


def _count_query_terms(queries: QueryBatch) -> np.ndarray:
    """Return the total weight in its query of the term at each position, of shape `[queries, terms]`."""
    query_count = len(queries.term_ids)
    _, groups = np.unique(
        queries.term_ids * np.int64(query_count) + np.arange(query_count)[:, None], return_inverse=True
    )
    return np.bincount(groups.ravel(), queries.weights.ravel()).astype(np.float32)[groups]


class _DocumentVectorCache(NamedTuple):
    vectors: np.ndarray
    is_computed: np.ndarray


_document_vector_caches: WeakKeyDictionary[Scorer, _DocumentVectorCache] = WeakKeyDictionary()


def _get_passage_vectors(scorer: Scorer, passages: np.ndarray) -> np.ndarray:
    if scorer.passage_vectors is None:
        raise ValueError("the index has no term vectors")
    return scorer.passage_vectors.take(passages)


def _get_document_vectors(scorer: Scorer, documents: np.ndarray, dim: int) -> np.ndarray:
    """Return the normalized sum of each document's passage vectors, computed on first use."""
    cache = _document_vector_caches.get(scorer)
    if cache is None:
        # Pages of zeros take no memory until they are written.
        vectors = np.zeros((scorer.document_count, dim), np.float32)
        cache = _document_vector_caches[scorer] = _DocumentVectorCache(vectors, np.zeros(len(vectors), bool))
    missing = np.unique(documents[~cache.is_computed[documents]])
    starts = np.searchsorted(scorer.document_indices, missing).tolist()
    ends = np.searchsorted(scorer.document_indices, missing, side="right").tolist()
    for document, start, end in zip(missing.tolist(), starts, ends, strict=True):
        passages = np.arange(start, end, (end - start - 1) // _MAX_PASSAGES_PER_DOCUMENT + 1)
        cache.vectors[document] = l2_normalize(_get_passage_vectors(scorer, passages).sum(axis=0))
    cache.is_computed[missing] = True
    return cache.vectors.take(documents, axis=0)


class RescoringFeatures:
    """Features of shape `[queries, depth]`, computed on access. Their values at padding are arbitrary but finite.

    Args:
        scorer: The index's arrays.
        queries: The queries.
        candidates: Each query's passages, by descending first-stage score.
        depth: The number of candidates to describe.
        idf_exponent: The power of its idf by which a query term is weighted.
        query_frequency_exponent: The power of its count in the query by which it is weighted.
    """

    def __init__(
        self,
        scorer: Scorer,
        queries: QueryBatch,
        candidates: Candidates,
        *,
        depth: int,
        idf_exponent: float,
        query_frequency_exponent: float,
    ) -> None:
        self._scorer = scorer
        self._queries = queries
        self._signals = candidates.signals
        self._head = np.s_[:, :depth]
        self._passages = candidates.passages[self._head]
        self.scores = candidates.scores[self._head]
        self._mask = self.scores > 0

        # Repetitions of a term saturate, but a weight below 1, as an expansion has, is kept.
        weights = queries.weights * _count_query_terms(queries).clip(1) ** (query_frequency_exponent - 1)
        weights *= scorer.get_query_weights(queries.term_ids)
        self._term_weights = _normalize_sums(weights * scorer.get_idf(queries.term_ids) ** idf_exponent)

    def is_available(self, name: str) -> bool:
        """Return whether the index has what the feature `name` is computed from."""
        if name == "encoder_cosine":
            return self._signals.encoder_cosine is not None
        return name not in _VECTOR_FEATURES or self._signals.cosine is not None

    def _scale_valid(self, values: np.ndarray) -> np.ndarray:
        return scale_rows(np.where(self._mask, values, 0).clip(0))

    @cached_property
    def _matches(self) -> TermMatches:
        return self._scorer.match_terms(self._queries, self._passages)

    @cached_property
    def _term_vectors(self) -> np.ndarray:
        return self._scorer.get_query_term_vectors(self._queries)

    @cached_property
    def _term_norms(self) -> np.ndarray:
        return np.sqrt(np.vecdot(self._term_vectors, self._term_vectors))

    @cached_property
    def _passage_vectors(self) -> np.ndarray:
        return _get_passage_vectors(self._scorer, self._passages)

    @property
    def bm25(self) -> np.ndarray:
        """BM25, divided by its maximum."""
        return self._scale_valid(self._signals.bm25[self._head])

    @property
    def cosine(self) -> np.ndarray:
        """The term vectors' cosine, divided by its maximum."""
        return self._scale_valid(np.asarray(self._signals.cosine)[self._head])

    @property
    def encoder_cosine(self) -> np.ndarray:
        """The pretrained encoder's cosine."""
        return np.asarray(self._signals.encoder_cosine)[self._head]

    @property
    def bm25_reweighting(self) -> np.ndarray:
        """The change in scaled BM25 under the query term weights of rescoring."""
        return self._scale_valid(np.vecmat(self._term_weights, self._matches.saturations)) - self.bm25

    @property
    def matched_fraction(self) -> np.ndarray:
        """The weighted fraction of the query's terms that the passage holds."""
        return np.vecmat(self._term_weights, np.sign(self._matches.saturations))

    @property
    def early_match(self) -> np.ndarray:
        """The weighted mean of `1 / (1 + position / 15)` at each query term's first occurrence, or 0 if it has none."""
        decays = _EARLY_MATCH_HALF_POSITION / (self._matches.positions + np.float32(_EARLY_MATCH_HALF_POSITION))
        return np.vecmat(self._term_weights, decays * np.sign(self._matches.saturations))

    @property
    def log_length(self) -> np.ndarray:
        """The logarithm of the passage's number of terms."""
        return np.log1p(self._scorer.passage_lengths[self._passages], dtype=np.float32)

    @property
    def soft_match(self) -> np.ndarray:
        """The weighted mean of each query term's cosine with the passage, times what its BM25 saturation lacks."""
        similarities = (self._term_vectors @ self._passage_vectors.mT).clip(0)
        weights = self._term_weights / np.maximum(self._term_norms, _EPSILON)
        return np.vecmat(weights, similarities * (1 - self._matches.saturations))

    @property
    def document_cosine(self) -> np.ndarray:
        """The scaled cosine of the passage's whole document, minus the passage's own."""
        scorer = self._scorer
        if scorer.passage_count == scorer.document_count:
            return np.zeros_like(self.scores)
        query_vectors = np.vecmat(self._term_weights, self._term_vectors)
        passage_cosines = np.matvec(self._passage_vectors, query_vectors)
        documents = scorer.document_indices[self._passages]
        is_split = scorer.passage_counts[documents] > 1
        document_vectors = _get_document_vectors(scorer, documents[is_split], query_vectors.shape[1])
        document_cosines = passage_cosines.copy()
        document_cosines[is_split] = np.vecdot(document_vectors, query_vectors[is_split.nonzero()[0]])
        return self._scale_valid(document_cosines) - self._scale_valid(passage_cosines)

    @cached_property
    def _passage_similarities(self) -> np.ndarray:
        return self._passage_vectors @ self._passage_vectors.mT

    def feedback(self, scores: np.ndarray) -> np.ndarray:
        """Pseudo-relevance feedback: the dot product with the passages' centroid under `softmax(scores)`."""
        scores = np.where(self._mask, scores, -np.inf)
        max_scores = scores.max(axis=1, keepdims=True, initial=np.finfo(np.float32).min)
        weights = _normalize_sums(np.exp((scores - max_scores) / _FEEDBACK_TEMPERATURE))
        return np.matvec(self._passage_similarities, weights).clip(0)

    def neighbour_score(self, scores: np.ndarray) -> np.ndarray:
        """The mean of the other candidates' `scores`, weighted by the softmax of their cosines with the passage."""
        is_neighbour = self._mask[:, None, :] & ~np.eye(scores.shape[1], dtype=bool)[None]
        weights = np.where(is_neighbour, np.exp(self._passage_similarities / _NEIGHBOUR_TEMPERATURE), 0)
        return np.matvec(_normalize_sums(weights), scores)
