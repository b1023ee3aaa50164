"""Interpolation of a reranker's scores with a first stage's, and the choice of their weights."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxnets.matching.options import DEFAULT_DEPTH
lazy from jaxnets.data.formats.trec import Run, rank_documents
lazy from jaxnets.matching.runs import Candidates, JudgedRun, PairId
lazy from jaxnets.metrics.runs import evaluate_run

_MEASURE = "nDCG@10"
_KEEP_GRID = (0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0)
_GAIN_CONFIDENCE = 0.8  # of a two-sided interval, whose lower end is a one-sided bound at 90%
_MAX_SCORE = 1e100  # replaces infinity; its square is still finite

type PairScorer = Callable[[Sequence[tuple[str, str]]], np.ndarray]
"""Returns a score for each `(query, document)`."""


class KeepChoice(NamedTuple):
    """The first stage's weight, and the held-out results that it was chosen by.

    Attributes:
        keep: The first stage's weight. At 1, reranking changes nothing.
        first_stage_ndcg: The first stage's nDCG@10.
        reranked_ndcg: The nDCG@10 after reranking with `keep`.
        query_count: The number of held-out queries.
    """

    keep: float
    first_stage_ndcg: float
    reranked_ndcg: float
    query_count: int


def _standardize(scores: np.ndarray) -> np.ndarray:
    scores = np.nan_to_num(np.asarray(scores, np.float64)).clip(-_MAX_SCORE, _MAX_SCORE)
    return (scores - scores.mean()) / (scores.std() or 1)


def interpolate_scores(first_stage_scores: np.ndarray, scores: np.ndarray, keep: float) -> np.ndarray:
    """Compute keep·z(first_stage_scores) + (1 − keep)·z(scores) for one query, where z standardizes."""
    return keep * _standardize(first_stage_scores) + (1 - keep) * _standardize(scores)


def score_candidates(score_pairs: PairScorer, candidates: Candidates, depth: int) -> Run:
    """Return the reranker's score for each query's first `depth` documents."""
    ids = [PairId(query, id) for query, scores in candidates.run.items() for id in rank_documents(scores)[:depth]]
    scores = score_pairs([candidates.get_texts(pair) for pair in ids])
    scored: Run = {}
    for pair, score in zip(ids, scores.tolist(), strict=True):
        scored.setdefault(pair.query, {})[pair.document] = score
    return scored


def interpolate_runs(first_stage: Run, scored: Run, keep: float) -> Run:
    """Reorder the documents in `scored`, best first. The other documents of `first_stage` follow in their order."""
    reranked = {}
    for query, head in scored.items():
        old_scores = first_stage[query]
        head_scores = interpolate_scores(np.array([old_scores[id] for id in head]), np.array([*head.values()]), keep)
        scores = dict(zip(head, head_scores.tolist(), strict=True))
        min_score = float(head_scores.min())
        tail = [id for id in rank_documents(old_scores) if id not in head]
        scores |= {id: min_score - offset for offset, id in enumerate(tail, 1)}
        reranked[query] = {id: scores[id] for id in rank_documents(scores)}
    return reranked


def choose_keep(score_pairs: PairScorer, judged_run: JudgedRun) -> KeepChoice:
    """Choose the first stage's weight on held-out queries.

    The best weight has the highest lower confidence bound of the gain in nDCG@10 over the first stage. If no bound is
    positive, it is 1, so that a gain that may be noise does not replace the first stage.

    Args:
        score_pairs: The reranker.
        judged_run: The first stage's results for queries that the reranker was not trained on.
    """
    first_stage = judged_run.candidates.run
    scored = score_candidates(score_pairs, judged_run.candidates, DEFAULT_DEPTH)
    baseline = evaluate_run(first_stage, judged_run.qrels, _MEASURE)
    choice = KeepChoice(1.0, baseline[_MEASURE], baseline[_MEASURE], baseline.queries)
    best_bound = 0.0
    for keep in _KEEP_GRID:
        evaluation = evaluate_run(interpolate_runs(first_stage, scored, keep), judged_run.qrels, _MEASURE)
        bound = evaluation.against(baseline, confidence=_GAIN_CONFIDENCE)[_MEASURE].low
        if bound > best_bound:
            best_bound = bound
            choice = choice._replace(keep=keep, reranked_ndcg=evaluation[_MEASURE])
    return choice
