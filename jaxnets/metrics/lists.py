"""The evaluation of scores for labelled rows, each of which belongs to a query."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jaxnets.errors import InputError, check_choice
from jaxnets.metrics.measures import JudgedRanking
from jaxnets.metrics.options import GAINS, LIST_MEASURES
from jaxnets.metrics.ranking import Evaluation, evaluate_rankings


@dataclass(frozen=True, eq=False)
class RankingLists:
    """Rows that each have a query and a relevance label. A query's rows need not be adjacent.

    A negative label counts as 0. Among equal scores the less relevant row ranks first, so constant scores get the
    worst possible value.

    Attributes:
        query_names: The queries' names.
        query_indices: Each row's index into `query_names`, of shape `[rows]`.
        labels: Each row's label, of shape `[rows]`.
    """

    query_names: Sequence[str]
    query_indices: np.ndarray
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        """Select rows by an index array or a boolean mask."""
        return replace(self, query_indices=self.query_indices[rows], labels=self.labels[rows])

    @property
    def normalized_labels(self) -> np.ndarray:
        """The labels divided by the highest, as float32 values in `[0, 1]`."""
        max_label = self.labels.max(initial=0) or 1
        return (self.labels.clip(0) / max_label).astype(np.float32)

    def compute_rankable_mask(self) -> np.ndarray:
        """Return, for each row, whether its query has at least two different labels."""
        labels = self.normalized_labels
        reference_labels = np.zeros(len(self.query_names), np.float32)
        reference_labels[self.query_indices] = labels
        differing_rows = labels != reference_labels[self.query_indices]
        return np.isin(self.query_indices, self.query_indices[differing_rows])

    def _sort_rows(self, scores: np.ndarray) -> np.ndarray:
        """Return the row indices by ascending query, then descending score, then ascending label."""
        if np.shape(scores) != self.labels.shape:
            raise InputError(f"`scores` must have the labels' shape {self.labels.shape}, not {np.shape(scores)}")
        return np.lexsort([self.labels, -np.asarray(scores, np.float64), self.query_indices])

    def _compute_dcg(self, scores: np.ndarray, k: int) -> np.ndarray:
        order = self._sort_rows(scores)
        query_indices = self.query_indices[order]
        ranks = np.arange(1, len(order) + 1) - np.searchsorted(query_indices, query_indices)
        discounted_gains = np.where(ranks <= k, self.labels[order].clip(0) / np.log2(ranks + 1), 0)
        return np.bincount(query_indices, discounted_gains)[np.unique(query_indices)]

    def compute_ndcg_by_query(self, scores: np.ndarray, k: int = 10) -> np.ndarray:
        """Compute `evaluate`'s nDCG@k with array operations, fast enough for validation in every epoch.

        Args:
            scores: Each row's score, of shape `[rows]`.
            k: The rank cutoff.

        Returns:
            One value for each query that has rows, by ascending query index.
        """
        ideal_dcg = self._compute_dcg(self.labels, k)
        return self._compute_dcg(scores, k) / np.where(ideal_dcg > 0, ideal_dcg, 1)

    def compute_ndcg(self, scores: np.ndarray, k: int = 10) -> float:
        """Return the mean of `compute_ndcg_by_query`, or NaN if a score is not finite."""
        if not np.isfinite(scores).all():
            return math.nan
        return float(self.compute_ndcg_by_query(scores, k).mean())

    def evaluate(
        self,
        scores: np.ndarray,
        measures: str | Sequence[str] = LIST_MEASURES,
        gain: str = "linear",
        answerable: bool = False,
    ) -> Evaluation:
        """Evaluate the order that `scores` gives to each query's rows.

        Args:
            scores: Each row's score, of shape `[rows]`.
            measures: One or more measures, by their names in `ir_measures` or `trec_eval`.
            gain: nDCG's gain: `"linear"` for the label, or `"exponential"` for `2^label - 1`.
            answerable: Whether to leave out the queries that have no relevant row, which otherwise score 0.

        Returns:
            Each measure's value on each query.
        """
        check_choice("gain", gain, GAINS)
        order = self._sort_rows(scores)
        labels = self.labels.clip(0).astype(np.float64)
        query_indices, starts = np.unique(self.query_indices[order], return_index=True)
        rankings = {}
        for query_index, rows in zip(query_indices.tolist(), np.split(order, starts)[1:], strict=True):
            if labels[rows].any() or not answerable:
                grades = dict(zip(map(str, rows.tolist()), labels[rows].tolist(), strict=True))
                rankings[self.query_names[query_index]] = JudgedRanking(list(grades), grades)
        if not rankings:
            subject = "queries with a relevant document" if answerable else "queries"
            raise InputError(f"there are no {subject} to evaluate on")
        treatment = "is left out" if answerable else "scores 0"
        rules = ["ties go to the less relevant", f"a query with nothing relevant {treatment}"]
        return evaluate_rankings(rankings, measures, gain=gain, rules=rules)
