"""The first stage: from analyzed queries to each one's best passages or documents."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaxnets.search.arrays import MISSING
from jaxnets.search.dense import VectorTable
from jaxnets.search.fusion import RESCORE_DEPTH, FusionConfig, combine_scores, rescore_candidates
from jaxnets.search.scorer import Candidates, QueryBatch, Scorer, Signals
from jaxnets.similarity import TopK, select_top_k

# The passages of a large index that are scored exactly: the closest by Hamming distance, and the best by BM25.
_DENSE_POOL_SIZE = 2000
_LEXICAL_POOL_SIZE = 1000
_DEPTH_GROWTH = 8


def _map_signals(function: Callable[[np.ndarray], np.ndarray], signals: Signals) -> Signals:
    return Signals(*(None if scores is None else function(scores) for scores in signals))  # ty: ignore[invalid-argument-type]


def _concatenate_candidates(parts: list[Candidates]) -> Candidates:
    passages, scores, signals = zip(*parts, strict=True)
    columns = (None if rows[0] is None else np.concatenate(rows) for rows in zip(*signals, strict=True))
    return Candidates(np.concatenate(passages), np.concatenate(scores), Signals(*columns))  # ty: ignore[invalid-argument-type]


def _mask_first_occurrences(values: np.ndarray) -> np.ndarray:
    """Return whether each integer is the first of its value in its row."""
    width = values.shape[1]
    sorted_values, columns = np.divmod(np.sort(values.astype(np.int64) * width + np.arange(width)[None, :]), width)
    is_first = np.ones(values.shape, bool)
    np.put_along_axis(is_first, columns[:, 1:], sorted_values[:, 1:] != sorted_values[:, :-1], axis=1)
    return is_first


@dataclass(frozen=True)
class Retriever:
    """Ranks the passages of an index.

    Attributes:
        scorer: The index's arrays.
        fusion: The weights of the hybrid ranker.
        ranker: One of `RANKERS`.
        allowed_passages: The passages that pass the filters, ascending, or `None` for all.
    """

    scorer: Scorer
    fusion: FusionConfig
    ranker: str = "hybrid"
    allowed_passages: np.ndarray | None = None

    @property
    def _passage_count(self) -> int:
        return self.scorer.passage_count if self.allowed_passages is None else len(self.allowed_passages)

    def _list_dense_queries(self, queries: QueryBatch) -> dict[str, tuple[VectorTable, np.ndarray]]:
        """Return the table and the query vectors of each cosine in `Signals` that the ranker needs."""
        scorer = self.scorer
        dense_queries = {}
        if self.ranker != "bm25" and scorer.encoder_vectors is not None and queries.encoder_vectors is not None:
            dense_queries["encoder_cosine"] = scorer.encoder_vectors, queries.encoder_vectors
        needs_cosine = self.ranker == "hybrid" or (self.ranker == "dense" and not dense_queries)
        if needs_cosine and scorer.passage_vectors is not None:
            dense_queries["cosine"] = scorer.passage_vectors, scorer.embed_queries(queries)
        return dense_queries

    def _select_pool(
        self, bm25: np.ndarray, dense_queries: dict[str, tuple[VectorTable, np.ndarray]], depth: int
    ) -> np.ndarray:
        """Return the passages that are worth scoring exactly for a batch of one query."""
        allowed = self.allowed_passages
        pool_size = max(_DENSE_POOL_SIZE, depth)
        parts = [table.find_candidates(vectors[0], pool_size, allowed) for table, vectors in dense_queries.values()]
        if self.ranker == "hybrid":
            scores = bm25[0] if allowed is None else bm25[0, allowed]
            best = select_top_k(scores, max(_LEXICAL_POOL_SIZE, depth), min_score=0)
            indices = best.indices[best.scores > 0]
            parts.append(indices if allowed is None else allowed[indices])
        return np.unique(np.concatenate(parts))

    def find_candidates(self, queries: QueryBatch, depth: int) -> Candidates:
        """Return each query's `depth` best passages by the first-stage score, before rescoring."""
        tables = filter(None, (self.scorer.passage_vectors, self.scorer.encoder_vectors))
        is_exact = self.ranker == "bm25" or all(table.is_exact for table in tables)
        query_count = len(queries.term_ids)
        if not is_exact and query_count > 1:
            return _concatenate_candidates(
                [self.find_candidates(queries.select(row), depth) for row in range(query_count)]
            )
        dense_queries = self._list_dense_queries(queries)
        bm25 = self.scorer.score_bm25(queries)
        pool = self.allowed_passages if is_exact else self._select_pool(bm25, dense_queries, depth)
        cosines = {name: table.compute_cosines(vectors, pool) for name, (table, vectors) in dense_queries.items()}
        signals = Signals(bm25 if pool is None else bm25.take(pool, axis=1), **cosines)
        if self.ranker == "bm25":
            scores = signals.bm25
        elif self.ranker == "dense":
            (scores,) = cosines.values()
        else:
            scores = combine_scores(signals, self.fusion, self.scorer, queries)
        best = select_top_k(scores, depth, min_score=0)
        columns = best.indices.clip(0)
        best_signals = _map_signals(lambda values: np.take_along_axis(values, columns, axis=1), signals)
        return Candidates(columns if pool is None else pool[columns], best.scores, best_signals)

    def rank_passages(self, queries: QueryBatch, depth: int) -> TopK:
        """Return each query's `depth` best passages. A score of 0 is padding."""
        if self.ranker != "hybrid":
            passages, scores, _ = self.find_candidates(queries, depth)
            return TopK(passages, scores)
        if self.scorer.term_vectors is not None:
            queries = queries._replace(term_vectors=self.scorer.get_term_vectors(queries.term_ids))
        passages, scores, signals = self.find_candidates(queries, max(depth, RESCORE_DEPTH))
        head = np.s_[:, :RESCORE_DEPTH]
        candidates = Candidates(passages[head], scores[head], _map_signals(lambda values: values[head], signals))
        new_scores = rescore_candidates(self.scorer, queries, candidates, self.fusion)
        order = np.lexsort((candidates.passages, -new_scores))
        passages[head] = np.take_along_axis(candidates.passages, order, axis=1)
        scores[head] = np.take_along_axis(new_scores, order, axis=1)
        return TopK(passages[:, :depth], scores[:, :depth])

    def search(
        self, queries: QueryBatch, k: int, *, by_passage: bool = False, accept: Callable[[int], bool] | None = None
    ) -> list[TopK]:
        """Return each query's k best passages with their scores, or as many as match.

        Args:
            queries: The queries.
            k: The maximum number of results of a query.
            by_passage: Whether a document may have several results, rather than only its best passage.
            accept: A test of a passage that is too slow to apply to all. It is applied from the best one down.
        """
        scorer = self.scorer
        if not self._passage_count:
            return [TopK(np.empty(0, np.int64), np.empty(0, np.float32))] * len(queries.term_ids)
        needs_grouping = not by_passage and scorer.passage_count > scorer.document_count

        def search_to_depth(queries: QueryBatch, depth: int) -> list[TopK]:
            passages, scores = self.rank_passages(queries, depth)
            mask = scores > 0
            is_truncated = mask[:, -1] & (depth < self._passage_count)
            if accept is not None:
                mask[mask] = list(map(accept, passages[mask].tolist()))
            if needs_grouping:
                mask &= _mask_first_occurrences(np.where(mask, scorer.document_indices[passages], MISSING))
            results = [TopK(passages[row][keep][:k], scores[row][keep][:k]) for row, keep in enumerate(mask)]
            for row in np.flatnonzero(is_truncated & (mask.sum(axis=1) < k)).tolist():
                (results[row],) = search_to_depth(queries.select(row), _DEPTH_GROWTH * depth)
            return results

        # The margin saves most queries a second pass when documents have several passages.
        depth = k * scorer.passage_count // scorer.document_count + k // 10 + 10 if needs_grouping else k
        return search_to_depth(queries, depth)


def select_rows(result: TopK, rows: np.ndarray | slice) -> TopK:
    """Return some of one query's results."""
    return TopK(result.indices[rows], result.scores[rows])
