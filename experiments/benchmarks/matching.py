"""The matchers on WikiQA and as rerankers, beside simple baselines and PyTorch.

.venv/bin/python experiments/benchmarks/matching.py DATA [PART...]
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from harness import (
    JAXNETS,
    WORK_DIRECTORY,
    Context,
    Measurement,
    compute_median_seconds,
    run_benchmark,
    time_interleaved,
)

from jaxnets import matching, search
from jaxnets.data.collection import read_documents, read_queries
from jaxnets.data.formats.trec import Qrels, Run, read_qrels
from jaxnets.matching.dataset import read_pairs
from jaxnets.matching.options import DEFAULT_DEPTH, PairOptions
from jaxnets.matching.pairs import Pairs
from jaxnets.matching.reranking import interpolate_runs, score_candidates
from jaxnets.matching.runs import Candidates
from jaxnets.metrics import Evaluation, compare_paired

MATCHZOO_MAP = {"dssm": 0.565, "cdssm": 0.559, "drmm": 0.620, "knrm": 0.626, "duet": 0.630, "matchpyramid": 0.643}
SEED_COUNT = 3
TIMED_RUNS = (("knrm", 4), ("matchpyramid", 4), ("duet", 4), ("duet", 30))  # model and epochs
MEASURE = "nDCG@10"

type AnyMatcher = matching.Matcher | matching.PretrainedMatcher


def get_wikiqa_path(context: Context, split: str) -> Path:
    return context.data_directory / f"matching/wikiqa/WikiQA-{split}.txt"


def train_on_wikiqa(context: Context, **options: object) -> AnyMatcher:
    return matching.train(get_wikiqa_path(context, "train"), valid=get_wikiqa_path(context, "dev"), **options)


def score_with_bm25(pairs: Pairs) -> np.ndarray:
    """Return each row's BM25 score in an index of all the rows' documents."""
    documents = {str(index): pairs.texts[index] for index in np.unique(pairs.document_indices)}
    queries = {str(index): pairs.texts[index] for index in np.unique(pairs.lists.query_indices)}
    run = search.index(documents, ranker="bm25").run(queries, k=len(documents), ranker="bm25", spelling=False)
    rows = zip(pairs.lists.query_indices, pairs.document_indices, strict=True)
    return np.array([run.get(str(query), {}).get(str(document), 0) for query, document in rows])


def average_measures(evaluations: Sequence[Evaluation]) -> dict[str, float]:
    return {name: round(fmean(evaluation[name] for evaluation in evaluations), 3) for name in ("MAP", "MRR")}


def measure_wikiqa_baselines(context: Context) -> Iterator[Measurement]:
    pairs = read_pairs(get_wikiqa_path(context, "test"), PairOptions(), has_labels=True)
    order_scores = -np.arange(len(pairs))
    bm25_scores = score_with_bm25(pairs)
    # Evaluation resolves ties against the scorer, and BM25 gives 0 to every sentence without a query word.
    random_tiebreaks = np.random.default_rng(0).random((SEED_COUNT, len(pairs)))
    scores_by_name = {
        "original sentence order": [order_scores],
        "BM25, ties in random order": [bm25_scores + 1e-9 * tiebreaks for tiebreaks in random_tiebreaks],
        "BM25, ties in original order": [bm25_scores + 1e-9 * order_scores / len(pairs)],
    }
    for name, trials in scores_by_name.items():
        evaluations = [pairs.lists.evaluate(scores, answerable=True) for scores in trials]
        yield Measurement("WikiQA", name, result=average_measures(evaluations))


def measure_wikiqa(context: Context, models: Iterable[str], seed_count: int) -> Iterator[Measurement]:
    for model in models:
        matchers = [train_on_wikiqa(context, model=model, seed=seed) for seed in range(seed_count)]
        evaluations = [matcher.evaluate(get_wikiqa_path(context, "test"), answerable=True) for matcher in matchers]
        published = {"MatchZoo": MATCHZOO_MAP[model]} if model in MATCHZOO_MAP else {}
        yield Measurement("WikiQA", model, result=average_measures(evaluations) | published)


class Fold(NamedTuple):
    """The qrels that a matcher trains on, and those that it is tested on."""

    training: Qrels
    test: Qrels

    def list_unseen_queries(self) -> list[str]:
        """Return the test queries none of whose relevant documents is relevant to a training query."""
        seen_ids = {id for grades in self.training.values() for id, grade in grades.items() if grade > 0}
        return [
            query
            for query, grades in self.test.items()
            if seen_ids.isdisjoint(id for id, grade in grades.items() if grade > 0)
        ]


def make_folds(directory: Path) -> list[Fold]:
    """Use a collection's own split, or else two-fold cross-validation over its queries."""
    test = read_qrels(directory / "qrels/test.tsv")
    if (directory / "qrels/train.tsv").exists():
        return [Fold(read_qrels(directory / "qrels/train.tsv"), test)]
    even, odd = ({query: test[query] for query in list(test)[start::2]} for start in (0, 1))
    return [Fold(even, odd), Fold(odd, even)]


@dataclass(frozen=True)
class RerankingTask:
    """A first stage's results on a collection."""

    name: str
    candidates: Candidates
    folds: Sequence[Fold]

    def evaluate(self, run: Run) -> Mapping[str, float]:
        """Return the nDCG@10 of each test query."""
        qrels = {query: grades for fold in self.folds for query, grades in fold.test.items()}
        return search.evaluate({query: run[query] for query in qrels}, qrels, MEASURE).by_query[MEASURE]

    def summarize(self, tool: str, run: Run, keep: str) -> dict[str, object]:
        """Return a row with the mean over all test queries and over the unseen ones, and a test against the run."""
        values = self.evaluate(run)
        baseline = self.evaluate(self.candidates.run)
        unseen_queries = {query for fold in self.folds for query in fold.list_unseen_queries()}
        groups = {"all": list(values), "seen": values.keys() - unseen_queries, "unseen": unseen_queries}
        return {
            "task": self.name,
            "tool": tool,
            "keep": keep,
            "means": {name: fmean(values[query] for query in queries) for name, queries in groups.items()},
            "query_counts": {name: len(queries) for name, queries in groups.items()},
            "p": compare_paired(list(values.values()), [baseline[query] for query in values]).p,
        }

    def train_and_rerank(self) -> Iterator[dict[str, object]]:
        """Yield the first stage's row, and those of matchers that are trained on each fold's qrels."""
        candidates = self.candidates
        yield self.summarize("none", candidates.run, "")
        matchers = [
            matching.train(
                fold.training, run=candidates.run, queries=candidates.queries, documents=candidates.documents
            )
            for fold in self.folds
        ]
        yield from self.rerank(f"trained on {self.name}", matchers)

    def rerank(self, tool: str, matchers: Sequence[AnyMatcher]) -> Iterator[dict[str, object]]:
        """Rerank each fold's test queries with its matcher: with the default weight, and with the matcher alone."""
        first_stage = self.candidates.run
        default_run: Run = {}
        matcher_run: Run = {}
        for fold, matcher in zip(self.folds, matchers, strict=True):
            test_run = {query: first_stage[query] for query in fold.test}
            test_candidates = Candidates(test_run, self.candidates.queries, self.candidates.documents)
            scored = score_candidates(matcher.score_best_passages, test_candidates, DEFAULT_DEPTH)
            default_run |= interpolate_runs(first_stage, scored, matcher.keep)
            matcher_run |= interpolate_runs(first_stage, scored, keep=0)
        weights = ", ".join(dict.fromkeys(f"{matcher.keep:g}" for matcher in matchers))
        yield self.summarize(tool, default_run, f"default: {weights}")
        yield self.summarize(tool, matcher_run, "0")


def prepare_reranking(context: Context, name: str) -> RerankingTask:
    """Run BM25 on the collection `name`."""
    directory = context.data_directory / "retrieval" / name.lower()
    queries = read_queries(directory / "queries.jsonl")
    documents = read_documents(directory / "corpus.jsonl")
    run = search.index(directory / "corpus.jsonl", ranker="bm25").run(queries, k=DEFAULT_DEPTH, ranker="bm25")
    return RerankingTask(name, Candidates(run, queries, documents), make_folds(directory))


def measure_scifact(context: Context) -> Iterator[dict[str, object]]:
    yield from prepare_reranking(context, "SciFact").train_and_rerank()


def measure_cacm(context: Context) -> Iterator[dict[str, object]]:
    task = prepare_reranking(context, "CACM")
    yield from task.train_and_rerank()
    yield from task.rerank("trained on WikiQA", [train_on_wikiqa(context)] * len(task.folds))


def measure_training_speed(context: Context) -> Iterator[Measurement]:
    train_path = get_wikiqa_path(context, "train")
    valid_path = get_wikiqa_path(context, "dev")
    command = [JAXNETS, "match", "train", train_path, "--valid", valid_path, "-o", WORK_DIRECTORY / "matcher"]
    for model, epochs in TIMED_RUNS:
        commands = {
            "jaxnets": [*command, "--model", model, "--epochs", epochs, "--patience", epochs, "-q", "--json"],
            "PyTorch": [*context.get_peer_command("match"), model, train_path, valid_path, epochs],
        }
        for tool, results in time_interleaved(commands, 1).items():
            quality = f"validation {MEASURE} {json.loads(results[0].output)[MEASURE]:.3f}"
            yield Measurement(f"WikiQA, {model}, {epochs} epochs", tool, compute_median_seconds(results), quality)


PARTS = {
    "baselines": measure_wikiqa_baselines,
    "wikiqa": partial(measure_wikiqa, models=MATCHZOO_MAP, seed_count=SEED_COUNT),
    "colbert": partial(measure_wikiqa, models=["colbert"], seed_count=1),
    "scifact": measure_scifact,
    "cacm": measure_cacm,
    "matchers": measure_training_speed,
}

if __name__ == "__main__":
    run_benchmark("matching", __doc__, PARTS, ["torch", "numpy"])
