"""`search.train`: fine-tune an index and fit its ranker, and keep what wins under cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxnets.data.sources import as_paths
from jaxnets.metrics import Result, compare_paired
from jaxnets.options import accept_options
from jaxnets.outputs import compute_output_mode
from jaxnets.search.feedback.finetuning import FineTuner
from jaxnets.search.feedback.judgements import JudgedQueries, read_judgements
from jaxnets.search.feedback.options import FeedbackOptions
from jaxnets.search.feedback.ranker import CandidateLists, collect_candidates, fit_ranker
from jaxnets.search.feedback.term_weights import fit_term_weights
from jaxnets.search.model import Index
from jaxnets.search.retrieval import Retriever
from jaxnets.training.progress import Progress

FOLD_COUNT = 3
_CUTOFF = 10
_MAX_P_VALUE = 0.1  # of the two-sided paired t-test of all changes together


@dataclass(frozen=True)
class FeedbackReport(Result):
    """The outcome of `search.train`. Scores are the mean nDCG@10 of queries while they were held out.

    Attributes:
        queries: The number of queries with a relevant document in the index.
        before: The score of the index as it was.
        after: The score with the changes that were kept.
        changes: The changes that were kept: any of `"term vectors"`, `"term weights"` and `"ranker"`.
    """

    queries: int
    before: float
    after: float
    changes: tuple[str, ...]


class FeedbackResult(NamedTuple):
    """The improved index, or the original one if nothing won, and the held-out scores."""

    index: Index
    report: FeedbackReport


def _compute_ndcg(index: Index, judged: JudgedQueries) -> np.ndarray:
    """Return each query's nDCG@10 under the hybrid ranker."""
    retriever = Retriever(index.scorer, index.fusion)
    discounts = 1 / np.log2(np.arange(_CUTOFF) + 2)
    values = []
    for rows in judged.split_batches():
        results = retriever.search(index.encode_queries([judged.texts[row] for row in rows]), _CUTOFF)
        for row, result in zip(rows, results, strict=True):
            documents = index.scorer.document_indices[result.indices].tolist()
            gains = [judged.gains[row].get(document, 0.0) for document in documents]
            ideal_gains = sorted(judged.gains[row].values(), reverse=True)[:_CUTOFF]
            values.append((discounts[: len(gains)] @ gains) / (discounts[: len(ideal_gains)] @ ideal_gains))
    return np.array(values)


class _CrossValidation:
    """The best index so far, with its counterpart for each fold, which has not been trained on that fold's queries."""

    def __init__(self, index: Index, judged: JudgedQueries, seed: int, progress: Progress) -> None:
        fold_indices = np.random.default_rng(seed).permutation(len(judged)) % FOLD_COUNT
        self.training_masks = [fold_indices != fold for fold in range(FOLD_COUNT)]
        self.folds = [judged.select(~mask) for mask in self.training_masks]
        self.index = index
        self.fold_indexes = [index] * FOLD_COUNT
        self.values = self._evaluate(self.fold_indexes)
        self.changes: list[str] = []
        self._progress = progress

    def _evaluate(self, fold_indexes: list[Index]) -> np.ndarray:
        return np.concatenate(list(map(_compute_ndcg, fold_indexes, self.folds, strict=True)))

    def try_change(self, name: str, apply_change: Callable[[Index, np.ndarray], Index]) -> None:
        """Keep `apply_change(index, training_mask)`, trained on all queries, if it wins on held-out ones."""
        fold_indexes = list(map(apply_change, self.fold_indexes, self.training_masks, strict=True))
        values = self._evaluate(fold_indexes)
        self._progress.log_info(f"with fitted {name}: held-out nDCG@10 {values.mean():.4f}")
        if values.mean() > self.values.mean():
            self.index = replace(apply_change(self.index, np.ones(len(values), bool)), is_finetuned=True)
            self.fold_indexes = fold_indexes
            self.values = values
            self.changes.append(name)


def _try_ranker(validation: _CrossValidation) -> None:
    """Try a ranker fitted to each query's features from the index that was not trained on that query."""
    fold_lists = map(collect_candidates, validation.fold_indexes, validation.folds, strict=True)
    lists = CandidateLists.concatenate(list(fold_lists))
    query_indices = np.concatenate([np.flatnonzero(~mask) for mask in validation.training_masks])

    def replace_ranker(index: Index, training_mask: np.ndarray) -> Index:
        return replace(index, fusion=fit_ranker(lists.select(training_mask[query_indices]), index.fusion))

    validation.try_change("ranker", replace_ranker)


@accept_options(FeedbackOptions)
def train(index: Index, options: FeedbackOptions) -> FeedbackResult:
    """Improve an index's hybrid ranker from judged queries or from a click log.

    Three changes are tried in turn: fine-tuning of the term vectors with hard negatives, weights for query terms, and
    a linear ranker over the rescoring features. Each is kept only if it raises nDCG@10 under 3-fold cross-validation,
    and is then trained on all queries. None is kept unless their joint gain is significant by a paired t-test.

    Args:
        index: The index, which is not modified.
        options: Keywords, as declared by `FeedbackOptions`.

    Returns:
        The new index, and the held-out scores before and after.
    """
    progress = Progress(options.progress)
    judged = read_judgements(index, options, min_query_count=2 * FOLD_COUNT)
    validation = _CrossValidation(index, judged, options.seed, progress)
    initial_values = validation.values
    initial_score = float(initial_values.mean())
    progress.log_info(f"{len(judged):,} queries: nDCG@10 {initial_score:.4f}")

    if index.term_vectors is not None:
        tuner = FineTuner(index, index.term_vectors, judged, options)
        validation.try_change("term vectors", lambda _, mask: tuner.train(mask))
        validation.try_change("term weights", lambda index, mask: fit_term_weights(index, judged.select(mask)))
    _try_ranker(validation)

    report = FeedbackReport(len(judged), initial_score, initial_score, ())
    if validation.changes and compare_paired(validation.values, initial_values).p < _MAX_P_VALUE:
        report = replace(report, after=float(validation.values.mean()), changes=tuple(validation.changes))
        # The index now reflects the queries, so the file is no more readable than they are.
        input_paths = [path for source in (options.queries, options.qrels, options.clicks) for path in as_paths(source)]
        index = replace(validation.index, file_mode=index.file_mode & compute_output_mode(input_paths))
    elif validation.changes:
        progress.log_info("the gain is not statistically significant, so no change is kept")
    if options.output is not None:
        index.save(options.output)
    return FeedbackResult(index, report)
