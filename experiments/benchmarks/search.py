"""The speed of search beside bm25s: indexing, batched queries, changes, and a million passages.

    .venv/bin/python experiments/benchmarks/search.py DATA [PART...]

A part builds the indexes that it queries, unless an earlier run left them in the work directory.
"""

import gzip
import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import fmean, median

import corpora
import numpy as np
from harness import (
    JAXNETS,
    WORK_DIRECTORY,
    Context,
    Measurement,
    compute_median_seconds,
    run_benchmark,
    time_interleaved,
    time_process,
)

from jaxnets import search
from jaxnets.data.collection import read_documents, read_queries
from jaxnets.search.dense import VectorTable

ABSTRACT_COLLECTIONS = ("scifact", "cisi", "cranfield", "med", "cacm")
ABSTRACT_COUNT = 10_000
MIN_ABSTRACT_LENGTH = 200
PASSAGE_LENGTH = 40

TIME_BATCH_PROGRAM = """
import json, sys, time
from jaxnets import search
index = search.load(sys.argv[1])
queries = json.load(open(sys.argv[2]))
index.run(["cell"])
start_time = time.perf_counter()
index.run(queries, int(sys.argv[3]))
print(time.perf_counter() - start_time)
"""
TIME_QUERIES_PROGRAM = """
import json, sys, time
from jaxnets import search
index = search.load(sys.argv[1])
seconds = []
for query in sys.argv[2:]:
    start_time = time.perf_counter()
    index.query(query)
    seconds.append(time.perf_counter() - start_time)
print(json.dumps(seconds))
"""


def write_rows(path: Path, texts: Iterator[str] | list[str]) -> Path:
    path.write_text("".join(json.dumps({"id": str(row), "text": text}) + "\n" for row, text in enumerate(texts)))
    return path


def prepare_abstracts(context: Context) -> Path:
    """Write 10,000 abstracts, and beside them `queries.json` with all queries of their collections."""
    directories = [context.data_directory / "retrieval" / name for name in ABSTRACT_COLLECTIONS]
    queries = [query for directory in directories for query in read_queries(directory).values()]
    (WORK_DIRECTORY / "queries.json").write_text(json.dumps(queries))
    texts = (text for directory in directories for text in read_documents(directory).values())
    abstracts = (text for text in texts if len(text) > MIN_ABSTRACT_LENGTH)
    return write_rows(WORK_DIRECTORY / "abstracts.jsonl", islice(abstracts, ABSTRACT_COUNT))


def prepare_passages(count: int) -> Path:
    """Write passages of random words with Zipf frequencies, whose vocabulary keeps growing."""
    path = WORK_DIRECTORY / f"passages-{count}.jsonl"
    if not path.exists():
        lines = corpora.generate_zipf(PASSAGE_LENGTH * count, None, line_length=PASSAGE_LENGTH).read_text().splitlines()
        write_rows(path, lines)
    return path


def make_index_command(documents: Path, output: Path, *options: str) -> list[object]:
    return [JAXNETS, "search", "index", documents, "-o", output, "-q", *options]


def prepare_index(documents: Path, *options: str) -> Path:
    path = documents.with_suffix(".index")
    if not path.exists():
        time_process(*make_index_command(documents, path, *options))
    return path


def measure_indexing(context: Context) -> Iterator[Measurement]:
    abstracts = prepare_abstracts(context)
    for name, documents in {"10,000 abstracts": abstracts, "100,000 passages": prepare_passages(100_000)}.items():
        commands = {
            "jaxnets": make_index_command(documents, WORK_DIRECTORY / "bm25.index", "--ranker", "bm25"),
            "bm25s": [*context.get_peer_command("search"), "build_index", documents, WORK_DIRECTORY / "bm25s"],
        }
        for tool, results in time_interleaved(commands).items():
            seconds = compute_median_seconds(results)
            yield Measurement(f"BM25 index of {name}", tool, seconds, f"{results[0].megabytes:,} MB")
    result = time_process(*make_index_command(abstracts, abstracts.with_suffix(".index")))
    yield Measurement("hybrid index of 10,000 abstracts", "jaxnets", result.seconds, f"{result.megabytes:,} MB")


def measure_querying(context: Context) -> Iterator[Measurement]:
    abstracts = prepare_abstracts(context)
    index = prepare_index(abstracts)
    queries = WORK_DIRECTORY / "queries.json"
    query_count = len(json.loads(queries.read_text()))
    for k in (10, 1000):
        commands = {
            "jaxnets": [sys.executable, "-c", TIME_BATCH_PROGRAM, index, queries, k],
            "bm25s and NumPy": [*context.get_peer_command("search"), "time_hybrid_queries", abstracts, queries, k],
        }
        for tool, results in time_interleaved(commands).items():
            seconds = round(median(float(result.output) for result in results), 3)
            task = f"{query_count:,} queries at once, k = {k}"
            yield Measurement(task, tool, seconds, f"{query_count / seconds:,.0f} a second")
    results = time_interleaved({"": [JAXNETS, "search", "query", index, "vitamin D and bone density"]}, 5)[""]
    yield Measurement("`search query`, 10,000 abstracts", "jaxnets", compute_median_seconds(results))


def measure_updating(_context: Context) -> Iterator[Measurement]:
    """Time a rebuild, and then changes of one document: a new file, an edit of it, and a new row in the table."""
    table = prepare_passages(100_000).copy(WORK_DIRECTORY / "updated.jsonl")
    note = WORK_DIRECTORY / "note.txt"
    index = WORK_DIRECTORY / "updated.index"
    rebuild = time_process(*make_index_command(table, index))
    yield Measurement("hybrid index of 100,000 passages", "jaxnets", rebuild.seconds, f"{rebuild.megabytes:,} MB")
    changes = {
        "`search add` of one file to 100,000": (note, "w1 w20 added{} ", ["add", index, note]),
        "`search sync` of that file": (note, "edited{} ", ["sync", index]),
        "`search sync` of one new row in 100,000": (table, '{{"id": "new{}", "text": "w1 w20"}}\n', ["sync", index]),
    }
    for task, (path, template, arguments) in changes.items():
        results = []
        for repeat in range(3):
            with path.open("a") as file:
                file.write(template.format(repeat))
            results.append(time_process(JAXNETS, "search", *arguments))
        seconds = compute_median_seconds(results)
        yield Measurement(task, "jaxnets", seconds, f"1/{rebuild.seconds / seconds:.0f} of a rebuild")


def measure_scale(_context: Context) -> Iterator[Measurement]:
    """Query a million passages for five words from each of 200 of them, so that frequent words are frequent."""
    documents = prepare_passages(1_000_000)
    index = prepare_index(documents)
    with documents.open() as file:
        queries = [" ".join(json.loads(line)["text"].split()[:5]) for line in islice(file, 200)]
    seconds = json.loads(time_process(sys.executable, "-c", TIME_QUERIES_PROGRAM, index, *queries).output)
    slowest = f"95% within {1000 * np.quantile(seconds, 0.95):.0f} ms"
    result = f"median {1000 * median(seconds):.0f} ms, {slowest}"
    yield Measurement("`index.query`, a million passages", "jaxnets", median(seconds), result)
    results = [time_process(JAXNETS, "search", "query", index, query) for query in queries[:5]]
    size = f"the index takes {index.stat().st_size / 1e6:,.0f} MB"
    yield Measurement("`search query`, a million passages", "jaxnets", compute_median_seconds(results), size)


def measure_approximation(context: Context) -> Iterator[Measurement]:
    """Compare the top 10 of approximate and of exact search, for 300 test turns among all distinct training turns."""

    def read_turns(split: str) -> list[str]:
        with gzip.open(context.data_directory / "dialogue" / "self-dialogue" / f"{split}.jsonl.gz") as file:
            return list(dict.fromkeys(turn for line in file for turn in json.loads(line)["turns"]))

    index = search.load(prepare_index(write_rows(WORK_DIRECTORY / "turns.jsonl", read_turns("train"))))
    if index.passage_vectors is None or index.passage_vectors.is_exact:
        raise ValueError("the index is too small to be searched approximately")
    exact_index = replace(index, passage_vectors=VectorTable(index.passage_vectors.vectors))
    queries = read_turns("test")[::40][:300]
    recalls = {}
    for ranker in ("hybrid", "dense"):
        runs = (candidate.run(queries, 10, ranker=ranker).values() for candidate in (index, exact_index))
        pairs = zip(*runs, strict=True)
        recalls[ranker] = round(fmean(len(actual.keys() & exact) / len(exact) for actual, exact in pairs if exact), 3)
    yield Measurement("recall of the exact top 10", f"{len(index):,} dialogue turns", result=recalls)


if __name__ == "__main__":
    parts = {
        "indexing": measure_indexing,
        "querying": measure_querying,
        "updating": measure_updating,
        "scale": measure_scale,
        "approximation": measure_approximation,
    }
    run_benchmark("search", __doc__, parts, ["bm25s", "pystemmer", "scipy"])
