"""The ranking quality of search beside bm25s, and the gain from `search train`.

    .venv/bin/python experiments/benchmarks/search_quality.py DATA [PART...]

The two documentation trees are downloaded with `apt-get`, from Debian 12.
"""

import csv
import json
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import chdir
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from harness import WORK_DIRECTORY, Context, Measurement, run_benchmark
from search_encoder import MEASURE, Collection

from jaxnets import search
from jaxnets.data.formats.trec import Run
from jaxnets.metrics import compare_paired
from jaxnets.search.feedback.finetuning import FineTuner
from jaxnets.search.feedback.judgements import JudgedQueries
from jaxnets.search.feedback.options import FeedbackOptions
from jaxnets.similarity import select_top_k

QUESTION_DIRECTORY = Path(__file__).resolve().parent / "questions"
TREE_DIRECTORIES = {"git-doc": "git-doc", "postgresql-doc-15": "postgresql-doc-15/html"}
XQUAD_LANGUAGES = ("ar", "de", "en", "ru", "th", "zh")
PSEUDO_QUERY_COUNT = 1000
PSEUDO_QUERY_LENGTH = 14  # in words
PSEUDO_RELEVANT_COUNT = 4


@dataclass(frozen=True)
class Task:
    """A collection's title, its directory or Debian package, its judgements, and the number of seeds to average."""

    title: str
    name: str
    split: str = "test"
    seed_count: int = 1


TASKS = {
    "cranfield": Task("Cranfield", "cranfield"),
    "med": Task("MED", "med"),
    "scifact_train": Task("SciFact, training queries", "scifact", "train"),
    "cosqa_dev": Task("CoSQA, dev queries", "cosqa", "dev"),
    "git": Task("git-doc", "git-doc"),
    "cisi": Task("CISI", "cisi", seed_count=3),
    "cacm": Task("CACM", "cacm", seed_count=3),
    "vaswani": Task("Vaswani", "vaswani"),
    "scifact": Task("SciFact", "scifact", seed_count=3),
    "cosqa": Task("CoSQA", "cosqa", seed_count=3),
    "postgresql": Task("postgresql-doc-15", "postgresql-doc-15"),
}


def prepare_tree(package: str) -> Collection:
    """Download a package of HTML pages, and read its model-labelled questions."""
    directory = WORK_DIRECTORY / package
    if not directory.exists():
        subprocess.run(["apt-get", "download", package], cwd=WORK_DIRECTORY, check=True)
        subprocess.run(["dpkg", "--extract", max(WORK_DIRECTORY.glob(f"{package}_*.deb")), directory], check=True)
    pages = directory / "usr/share/doc" / TREE_DIRECTORIES[package]
    for path in list(pages.rglob("*")):
        # git-doc has each page as text too, and a link to one of them.
        if path.is_symlink() or (path.is_file() and path.suffix != ".html"):
            path.unlink()
    with (QUESTION_DIRECTORY / f"{package}.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    qrels = {row["id"]: dict.fromkeys(row["relevant"].split(), 1) for row in rows}
    return Collection(pages, {row["id"]: row["text"] for row in rows}, qrels)


def read_collection(context: Context, task: Task) -> Collection:
    if task.name in TREE_DIRECTORIES:
        return prepare_tree(task.name)
    return Collection.read(context.data_directory, task.name, task.split)


@cache
def build_index(path: Path, seed: int = 0) -> search.Index:
    """Index with the default options. A page's id is its path within the tree."""
    with chdir(path if path.is_dir() else path.parent):
        return search.index(path, seed=seed)


def run_bm25s(context: Context, index: search.Index, queries: Mapping[str, str]) -> Run:
    """Rank the whole texts of `index` with the peer."""
    ids = np.array(list(index), object)
    texts_path = WORK_DIRECTORY / "quality-collection.json"
    scores_path = WORK_DIRECTORY / "quality-scores.npy"
    texts_path.write_text(json.dumps({"documents": [index[id] for id in ids], "queries": list(queries.values())}))
    command = [*context.get_peer_command("search"), "save_scores", texts_path, scores_path]
    subprocess.run(list(map(str, command)), check=True)
    rows = zip(queries, *select_top_k(np.load(scores_path), 100), strict=True)
    return {id: dict(zip(ids[best], scores.tolist(), strict=True)) for id, best, scores in rows}


def score_queries(collection: Collection, run: Run) -> np.ndarray:
    by_query = search.evaluate(run, collection.qrels, MEASURE).by_query[MEASURE]
    return np.array([by_query[id] for id in sorted(by_query)])


def score_index(collection: Collection, index: search.Index, ranker: str = "hybrid") -> np.ndarray:
    return score_queries(collection, index.run(collection.queries, 10, ranker=ranker))


def summarize_scores(scores: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Return each column's mean, and the gain and p-value of the last column against the first."""
    baseline, *_, values = scores.values()
    means = {name: round(float(column.mean()), 4) for name, column in scores.items()}
    return means | {"gain": round(values.mean() / baseline.mean() - 1, 4), "p": compare_paired(values, baseline).p}


def measure_task(task: Task, context: Context) -> Iterator[Measurement]:
    collection = read_collection(context, task)
    indexes = [build_index(collection.path, seed) for seed in range(task.seed_count)]
    scores = {"bm25s": score_queries(collection, run_bm25s(context, indexes[0], collection.queries))}
    for title, ranker in {"our BM25": "bm25", "our dense": "dense", "hybrid": "hybrid"}.items():
        scores[title] = np.mean([score_index(collection, index, ranker) for index in indexes], axis=0)
    yield Measurement(task.title, "jaxnets", result=summarize_scores(scores))


def measure_languages(context: Context) -> Iterator[Measurement]:
    for code in XQUAD_LANGUAGES:
        collection = Collection.read(context.data_directory, f"xquad/{code}")
        index = build_index(collection.path)
        scores = {"our BM25": score_index(collection, index, "bm25"), "hybrid": score_index(collection, index)}
        yield Measurement(f"{code}, guessed as {index.language}", "jaxnets", result=summarize_scores(scores))


def measure_feedback(training_task: Task, test_task: Task, context: Context) -> Iterator[Measurement]:
    training = read_collection(context, training_task)
    test = read_collection(context, test_task)
    index = build_index(test.path, 0)
    trained, report = search.train(index, queries=training.queries, qrels=training.qrels)
    scores = {"before": score_index(test, index), "after": score_index(test, trained)}
    title = f"{test_task.title}, {report.queries} queries; kept: {', '.join(report.changes) or 'nothing'}"
    yield Measurement(title, "jaxnets", result=summarize_scores(scores))


def make_pseudo_queries(index: search.Index) -> JudgedQueries:
    """Sample spans of the documents, and take the hybrid's best results for each as relevant."""
    rng = np.random.default_rng(0)
    texts = []
    for id in rng.choice(list(index), PSEUDO_QUERY_COUNT):
        words = index[id].split()
        if len(words) > PSEUDO_QUERY_LENGTH:
            start = rng.integers(len(words) - PSEUDO_QUERY_LENGTH)
            texts.append(" ".join(words[start : start + PSEUDO_QUERY_LENGTH]))
    results = index.run(texts, PSEUDO_RELEVANT_COUNT).values()
    return JudgedQueries(texts, [{index.find_document(id): score for id, score in row.items()} for row in results])


def measure_adaptation(context: Context) -> Iterator[Measurement]:
    """Fine-tune without labels, by inverse cloze with the hybrid as the teacher."""
    for task in (TASKS["cranfield"], TASKS["med"], TASKS["cosqa_dev"]):
        collection = read_collection(context, task)
        index = build_index(collection.path, 0)
        assert index.term_vectors is not None
        judged = make_pseudo_queries(index)
        tuner = FineTuner(index, index.term_vectors, judged, FeedbackOptions(epochs=1, learning_rate=0.01))
        adapted = tuner.train(np.ones(len(judged), bool))
        scores = {"before": score_index(collection, index), "after": score_index(collection, adapted)}
        yield Measurement(task.title, "jaxnets", result=summarize_scores(scores))


if __name__ == "__main__":
    parts = {name: partial(measure_task, task) for name, task in TASKS.items()} | {
        "xquad": measure_languages,
        "scifact_feedback": partial(measure_feedback, TASKS["scifact_train"], TASKS["scifact"]),
        "cosqa_feedback": partial(measure_feedback, TASKS["cosqa_dev"], TASKS["cosqa"]),
        "adaptation": measure_adaptation,
    }
    run_benchmark("search-quality", __doc__, parts, ["bm25s", "pystemmer", "scipy"])
