"""Word vectors beside gensim: training, subwords, phrases, items, queries, memory and scale.

.venv/bin/python experiments/benchmarks/word_vectors.py DATA [PART...]
"""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import NamedTuple

import corpora
import numpy as np
import psutil
import pyarrow as pa
from harness import JAXNETS, WORK_DIRECTORY, Context, Measurement, run_benchmark, time_process
from report import Row

from jaxnets import embeddings
from jaxnets.embeddings.neighbours import find_all_neighbours
from jaxnets.outputs import write_atomically

MODEL = WORK_DIRECTORY / "trained.model"
PEER_MODEL = WORK_DIRECTORY / "gensim.model"
PEER_VECTORS = WORK_DIRECTORY / "gensim.bin"
TRAIN = [JAXNETS, "embed", "train", "-o", MODEL, "--quiet"]
SEEDS = (1, 2, 3)
TEST_FILES = {
    "google": "analogy/questions-words.txt",
    "wordsim": "similarity/wordsim353.tsv",
    "simlex": "similarity/simlex999.txt",
    "men": "similarity/EN-MEN-TR-3k.txt",
    "rare": "similarity/EN-RW-STANFORD.txt",
}
ANALOGY_VOCABULARY_SIZE = 30_000
MIN_NEIGHBOUR_AGREEMENT = 0.995  # rounding can swap a near tie for the tenth rank
TEST_SESSION_STRIDE = 10

QUERY_PROGRAM = """
import json, sys, time
from jaxnets.embeddings import load
words = sys.argv[2].split()
start = time.perf_counter()
model = load(sys.argv[1])
loaded = time.perf_counter()
neighbours = [[word for word, _ in result] for result in model.similar(words)]
batched = time.perf_counter()
for word in words:
    model.similar(word)
seconds = {"load": loaded - start, "batched": batched - loaded, "single": time.perf_counter() - batched}
print(json.dumps(seconds | {"neighbours": neighbours}))
"""


class Trainer(NamedTuple):
    """jaxnets with its defaults, or gensim with a `learning_rate`."""

    objective: str
    learning_rate: float | None = None

    @property
    def name(self) -> str:
        return "jaxnets" if self.learning_rate is None else f"gensim {self.learning_rate}"


def score_vectors(context: Context, path: Path, tests: Sequence[str]) -> dict[str, float]:
    model = embeddings.load(path)
    scores = {}
    for test in tests:
        restrict = ANALOGY_VOCABULARY_SIZE if test == "google" else len(model)
        result = model.evaluate(context.data_directory / "wordvec" / TEST_FILES[test], restrict=restrict)
        scores[test] = round(result.score, 4)
    return scores


def run_trainer(context: Context, corpus: Path, trainer: Trainer, seed: int) -> Row:
    """Time one run of `trainer`, and score its vectors."""
    if trainer.learning_rate is None:
        vectors = MODEL
        process = time_process(*TRAIN, corpus, "--objective", trainer.objective, "--seed", seed)
    else:
        vectors = PEER_VECTORS
        peer = context.get_peer_command("gensim")
        process = time_process(*peer, "train", corpus, PEER_MODEL, trainer.objective, trainer.learning_rate, seed)
        time_process(*peer, "export", PEER_MODEL, PEER_VECTORS)
    setting = {"corpus": corpus.stem, "objective": trainer.objective, "trainer": trainer.name, "seed": seed}
    usage = {"seconds": process.seconds, "megabytes": process.megabytes}
    return setting | usage | score_vectors(context, vectors, ["google", "wordsim", "simlex", "men"])


def measure_training(context: Context, objective: str) -> Iterator[Row]:
    data = context.data_directory
    texts = [corpora.prepare_short(data), corpora.prepare_dictionary(), corpora.prepare_mixed(data)]
    for corpus, seed, learning_rate in product(texts, SEEDS, [0.025, None, 0.05]):
        yield run_trainer(context, corpus, Trainer(objective, learning_rate), seed)


def describe_subword_scores(context: Context, path: Path) -> str:
    scores = score_vectors(context, path, ["google", "rare"])
    return f"Google {scores['google']:.3f}, Rare Words {scores['rare']:.3f}"


def measure_subwords(context: Context) -> Iterator[Measurement]:
    """gensim's vectors are read from its `.bin` file, so both sides are scored by the same code."""
    corpus = corpora.prepare_short(context.data_directory)
    task = "subwords, short corpus"
    process = time_process(*TRAIN, corpus, "--subwords", "--seed", 1)
    yield Measurement(task, "jaxnets", process.seconds, describe_subword_scores(context, MODEL))
    process = time_process(*context.get_peer_command("gensim"), "fasttext", corpus, PEER_VECTORS, 0.05)
    yield Measurement(task, "gensim", process.seconds, describe_subword_scores(context, PEER_VECTORS))


def measure_phrases(context: Context) -> Iterator[Measurement]:
    task = "phrases and one epoch, short corpus"
    corpus = corpora.prepare_short(context.data_directory)
    yield Measurement(task, "jaxnets", time_process(*TRAIN, corpus, "--phrases", "--epochs", 1).seconds)
    peer = context.get_peer_command("gensim")
    yield Measurement(task, "gensim", time_process(*peer, "phrases", corpus, PEER_MODEL).seconds)


def generate_sessions(session_count: int) -> list[list[str]]:
    """Return random walks of 2 to 6 steps among 10,000 items of uneven popularity on a ring. One step in ten jumps."""
    rng = np.random.default_rng(0)
    ring = np.repeat(np.arange(10_000), rng.lognormal(2, 1, 10_000).astype(int) + 1)
    shape = (session_count, 6)
    steps = np.where(rng.random(shape) < 0.1, rng.integers(len(ring), size=shape), 0)
    steps += rng.laplace(0, 60, shape).astype(int)
    steps[:, 0] = rng.integers(len(ring), size=session_count)
    walks = ring[steps.cumsum(axis=1) % len(ring)].astype(str).tolist()
    return [walk[:length] for walk, length in zip(walks, rng.integers(2, 7, session_count).tolist(), strict=True)]


def read_click_sessions(data_directory: Path) -> list[list[str]]:
    sessions = defaultdict(list)
    for line in (data_directory / "clicks/yandex-wscd-sample/log.tsv").read_text().splitlines():
        session, _, action, item, *_ = line.split()
        if action == "C":
            sessions[session].append(item)
    return [items for items in sessions.values() if len(items) > 1]


def compute_next_item_recall(path: Path, sessions: list[list[str]]) -> dict[str, float]:
    """Return how often a session's next item is among the ten nearest to the current one."""
    model = embeddings.load(path)
    steps = [step for items in sessions for step in pairwise(items) if step[0] != step[1]]
    current_items, next_items = zip(*(step for step in steps if all(item in model for item in step)), strict=True)
    results = zip(next_items, model.similar(current_items), strict=True)
    return {"recall@10": fmean(next_item in dict(neighbours) for next_item, neighbours in results)}


def measure_items(context: Context) -> Iterator[Measurement]:
    table = WORK_DIRECTORY / "events.csv"
    session_sets = {
        "Yandex's clicks": read_click_sessions(context.data_directory),
        "300,000 generated sessions": generate_sessions(300_000),
    }
    for task, sessions in session_sets.items():
        test_sessions = sessions[::TEST_SESSION_STRIDE]
        rows = (
            f"{session},{time},{item}\n"
            for session, items in enumerate(sessions)
            if session % TEST_SESSION_STRIDE
            for time, item in enumerate(items)
        )
        table.write_text("session,time,item\n" + "".join(rows))
        time_process(*TRAIN, table, "--group-by", "session", "--order-by", "time")
        yield Measurement(task, "jaxnets", result=compute_next_item_recall(MODEL, test_sessions))
        time_process(*context.get_peer_command("gensim"), "items", table, PEER_VECTORS)
        yield Measurement(task, "gensim", result=compute_next_item_recall(PEER_VECTORS, test_sessions))


def measure_queries(context: Context, word_counts: Sequence[int] = (80_000, 400_000)) -> Iterator[Row]:
    peer = context.get_peer_command("gensim")
    binary_path = WORK_DIRECTORY / "vectors.bin"
    pickle_path = WORK_DIRECTORY / "vectors.kv"
    rng = np.random.default_rng(0)
    for word_count in word_counts:
        vectors = rng.standard_normal((word_count, 100), np.float32)
        model = embeddings.WordVectors.from_arrays((f"w{row}" for row in range(word_count)), vectors)
        model.export(binary_path, "word2vec-binary")
        model.save(MODEL)
        words = " ".join(rng.choice(model.words, 1000, replace=False))
        own = json.loads(time_process(sys.executable, "-c", QUERY_PROGRAM, binary_path, words).output)
        other = json.loads(time_process(*peer, "query", binary_path, words, pickle_path).output)
        agreement = fmean(set(a) == set(b) for a, b in zip(own["neighbours"], other["neighbours"], strict=True))
        if agreement < MIN_NEIGHBOUR_AGREEMENT:
            sys.exit(f"jaxnets and gensim agree on the neighbours of only {agreement:.1%} of the words")
        own_command = time_process(JAXNETS, "embed", "similar", MODEL, "w7")
        other_command = time_process(*peer, "similar", pickle_path, "w7")
        for task, own_seconds, other_seconds in [
            ("load binary vectors", own["load"], other["load"]),
            ("1,000 neighbour queries, in one call", own["batched"], other["single"]),
            ("1,000 neighbour queries, one call each", own["single"], other["single"]),
            ("`embed similar`, whole process", own_command.seconds, other_command.seconds),
        ]:
            yield {
                "task": task,
                "words": word_count,
                "jaxnets": round(own_seconds, 3),
                "gensim": round(other_seconds, 3),
            }


def measure_neighbour_table(context: Context) -> Iterator[Measurement]:
    time_process(*TRAIN, corpora.prepare_dictionary())
    yield from compare_neighbour_methods(embeddings.load(MODEL))


def compare_neighbour_methods(model: embeddings.WordVectors) -> Iterator[Measurement]:
    task = f"ten neighbours of each of {len(model):,} words"
    exact_rows = None
    for tool, approximate in {"jaxnets": False, "jaxnets, `--approximate`": True}.items():
        start = perf_counter()
        rows = find_all_neighbours(model.vectors, 10, approximate=approximate, advance=lambda _: None).indices
        seconds = round(perf_counter() - start, 2)
        exact_rows = rows if exact_rows is None else exact_rows
        recall = (rows[:, :, None] == exact_rows[:, None, :]).any(axis=2).mean()
        yield Measurement(task, tool, seconds, f"recall {recall:.3f}")


def generate_large_corpus(token_count: int, word_count: int, line_length: int = 1000) -> Path:
    """Return text in which a word's probability is inverse to its rank. It is vectorised, for a billion tokens."""
    path = WORK_DIRECTORY / f"large-{token_count}-{word_count}.txt"
    if path.exists():
        return path
    rng = np.random.default_rng(0)
    words = pa.array([f"w{rank} " for rank in range(word_count)] + ["\n"])
    with write_atomically(path) as temp_path, temp_path.open("wb") as file:
        for _ in range(token_count // 1_000_000):
            ranks = np.exp(np.log(word_count + 1) * rng.random((1_000_000 // line_length, line_length))) - 1
            ids = np.pad(ranks.astype(np.int32), ((0, 0), (0, 1)), constant_values=word_count)
            _, offsets, data = words.take(ids.ravel()).buffers()
            file.write(data[: np.frombuffer(offsets, np.int32)[ids.size]])
    return path


def measure_memory(context: Context) -> Iterator[Row]:
    """One epoch of CBOW at 300 dimensions, on three million tokens and then every word once."""
    peer = context.get_peer_command("gensim")
    for word_count in (300_000, 1_000_000):
        corpus = WORK_DIRECTORY / "memory.txt"
        lines = (" ".join(f"w{rank}" for rank in ranks) + "\n" for ranks in np.arange(word_count).reshape(-1, 1000))
        corpus.write_text(generate_large_corpus(3_000_000, word_count).read_text() + "".join(lines))
        row = {"words": word_count, "gensim": time_process(*peer, "train_large", corpus, PEER_MODEL).megabytes}
        for workers in (2, 16):
            options = ["--objective", "cbow", "--dim", 300, "--epochs", 1, "--min-count", 1, "--workers", workers]
            row[f"{workers} workers"] = time_process(*TRAIN, corpus, *options).megabytes
        yield row


def measure_billion_tokens(context: Context) -> Iterator[Measurement]:
    corpus = generate_large_corpus(1_000_000_000, 1_000_000)
    process = time_process(*TRAIN, corpus, "--epochs", 1, "--sample", 1e-5, "--dim", 50, "--json")
    report = json.loads(process.output)
    task = f"{report['read']['tokens']:,} tokens, {report['vocabulary']:,} words"
    yield Measurement(task, "jaxnets", process.seconds, f"peak memory {process.megabytes:,} MB")


def measure_processes(context: Context, process_counts: Sequence[int] = (2, 8)) -> Iterator[Measurement]:
    """The traffic is all that crossed the loopback interface."""
    for count in process_counts:
        command = [*TRAIN, corpora.prepare_dictionary(), "--workers", count, "--processes", count, "--process"]
        initial_bytes = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        processes = [subprocess.Popen(list(map(str, [*command, index]))) for index in range(count)]
        statuses = [process.wait() for process in processes]
        if any(statuses):
            sys.exit(f"the processes ended with {statuses}")
        sent_bytes = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - initial_bytes
        scores = score_vectors(context, MODEL, ["google", "wordsim", "simlex"])
        result = dict(zip(["Google", "WordSim", "SimLex"], scores.values(), strict=True))
        yield Measurement(
            "dictionary", f"{count} processes", result=result | {"GB sent by each": sent_bytes / count / 1e9}
        )


PARTS = {
    "skipgram": partial(measure_training, objective="skipgram"),
    "cbow": partial(measure_training, objective="cbow"),
    "subwords": measure_subwords,
    "phrases": measure_phrases,
    "items": measure_items,
    "queries": measure_queries,
    "neighbours": measure_neighbour_table,
    "memory": measure_memory,
    "billion": measure_billion_tokens,
    "processes": measure_processes,
}

if __name__ == "__main__":
    run_benchmark("word-vectors", __doc__, PARTS, ["gensim"])
