"""The language models beside PyTorch, as whole processes.

.venv/bin/python experiments/benchmarks/language.py DATA [PART...]
"""

import json
import re
import sys
import zipfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
from harness import (
    JAXNETS,
    WORK_DIRECTORY,
    Context,
    Measurement,
    run_benchmark,
    time_interleaved,
    time_process,
)

from jaxnets import language
from jaxnets.data.tokenizer import Tokenizer
from jaxnets.language.query_log import QueryCounter, QueryLog, join_tokens
from jaxnets.training.device import choose_precision

LOG_SIZE = 6000
TEST_SIZE = 400
ZIPF_EXPONENT = 0.8
COMPLETION_COUNT = 10
CHARACTER_MODEL = WORK_DIRECTORY / "characters.model"
LARGE_CHARACTER_OPTIONS = ("--layers", 2, "--hidden", 256, "--batch-size", 64, "--learning-rate", 0.006)

STEP_TIMING_PROGRAM = """
import json, sys, time, numpy as np
from jaxnets import language
text = "".join(map(chr, np.random.default_rng(0).integers(48, 112, int(sys.argv[2]) * 64 * 32 - 64)))
times = []
language.train([text], valid=[text[:9]], level="char", cell=sys.argv[1], layers=2, hidden=256, dropout=0.1,
               batch_size=64, epochs=1, output=sys.argv[3], callback=lambda report: times.append(time.perf_counter()))
print(json.dumps({"step": float(np.median(np.diff(times))) * len(times) / int(sys.argv[2])}))
"""


def train_and_score(train: Path, test: Path, *settings: object) -> tuple[float, dict[str, float]]:
    training = time_process(JAXNETS, "lm", "train", train, "-o", WORK_DIRECTORY / "language.model", *settings)
    scoring = time_process(JAXNETS, "lm", "score", WORK_DIRECTORY / "language.model", test, "--json")
    return training.seconds + scoring.seconds, json.loads(scoring.output)


def run_treebank(data: Path, *settings: object) -> tuple[float, str]:
    with zipfile.ZipFile(data / "lm/ptb/ptb.zip") as archive:
        for name in archive.namelist():
            if Path(name).name.startswith("ptb."):
                (WORK_DIRECTORY / Path(name).name).write_bytes(archive.read(name))
    common = ["--valid", WORK_DIRECTORY / "ptb.valid.txt", "--tokenized", "--min-count", 1]
    seconds, score = train_and_score(
        WORK_DIRECTORY / "ptb.train.txt", WORK_DIRECTORY / "ptb.test.txt", *common, *settings
    )
    return seconds, f"perplexity {score['perplexity']:.1f}"


def measure_lstm(context: Context) -> Iterator[Measurement]:
    yield Measurement("Penn Treebank, LSTM 2×200", "jaxnets", *run_treebank(context.data_directory))


def measure_lstm_peer(context: Context) -> Iterator[Measurement]:
    """It reads the files that `measure_lstm` unpacks."""
    run = time_process(*context.get_peer_command("language"), "train_treebank", WORK_DIRECTORY)
    yield Measurement("Penn Treebank, LSTM 2×200", "PyTorch", run.seconds, f"perplexity {float(run.output):.1f}")


def measure_elman(context: Context) -> Iterator[Measurement]:
    yield Measurement(
        "Penn Treebank, Elman 1×400",
        "jaxnets",
        *run_treebank(context.data_directory, "--cell", "elman", "--hidden", 400),
    )


def run_shakespeare(data: Path, *settings: object) -> tuple[float, str]:
    text = (data / "lm/tinyshakespeare/input.txt").read_text()
    offsets = [0, len(text) // 50, len(text) * 9 // 10, len(text)]
    parts = {}
    for name, (start, end) in zip(["valid", "train", "test"], pairwise(offsets), strict=True):
        parts[name] = WORK_DIRECTORY / f"shakespeare.{name}.txt"
        parts[name].write_text(text[start:end])
    options = ["--level", "char", "--valid", parts["valid"], *settings]
    seconds, score = train_and_score(parts["train"], parts["test"], *options)
    return seconds, f"{score['loss']:.3f} nats a character"


def measure_shakespeare(context: Context) -> Iterator[Measurement]:
    options = [*LARGE_CHARACTER_OPTIONS, "--epochs", 16, "--dropout", 0.2, "--weight-decay", 0.3]
    yield Measurement("tiny Shakespeare, LSTM 2×256", "jaxnets", *run_shakespeare(context.data_directory, *options))


def measure_default_characters(context: Context) -> Iterator[Measurement]:
    yield Measurement("tiny Shakespeare, defaults", "jaxnets", *run_shakespeare(context.data_directory))


def measure_steps(context: Context) -> Iterator[Measurement]:
    for cell in ("elman", "gru", "lstm"):
        commands: dict[str, list[object]] = {
            "jaxnets": [sys.executable, "-c", STEP_TIMING_PROGRAM, cell, 128, CHARACTER_MODEL]
        }
        precision = choose_precision()
        commands[f"PyTorch, {precision}"] = [*context.get_peer_command("language"), "time_steps", cell, 128, precision]
        for tool, runs in time_interleaved(commands, 1).items():
            step = 1000 * median(json.loads(run.output)["step"] for run in runs)
            yield Measurement(
                f"128 steps, {cell} 2×256", tool, median(run.seconds for run in runs), f"{step:.1f} ms a step"
            )


def measure_sampling(context: Context) -> Iterator[Measurement]:
    """It samples from the LSTM that `measure_steps` trains."""
    for length in (200, 5000):
        commands = {
            "jaxnets": [JAXNETS, "lm", "sample", CHARACTER_MODEL, "--length", length],
            "PyTorch": [*context.get_peer_command("language"), "sample_text", length],
        }
        for tool, runs in time_interleaved(commands).items():
            yield Measurement(
                f"sampling {length:,} characters, LSTM 2×256", tool, median(run.seconds for run in runs), ""
            )


def read_query_pools(data: Path) -> dict[str, list[str]]:
    trec_lines = (data / "classification/trec/TREC.train").read_bytes().decode("latin-1").strip().split("\n")
    cosqa_lines = (data / "retrieval/cosqa/queries.jsonl").read_text().splitlines()
    pools = {
        "TREC questions": [re.sub(r"^\S+", "", line) for line in trec_lines],
        "CoSQA queries": [json.loads(line)["text"] for line in cosqa_lines],
    }
    return {name: sorted({" ".join(Tokenizer.WORDS(query)) for query in pool}) for name, pool in pools.items()}


def build_query_log(queries: list[str], min_count: int) -> QueryLog:
    counter = QueryCounter(Tokenizer.WORDS, min_count)
    list(counter.count_lines(queries))
    return counter.build_log()


def compute_reciprocal_rank(candidates: list[str], query: str) -> float:
    return 1 / (candidates.index(query) + 1) if query in candidates else 0.0


def measure_completion(context: Context) -> Iterator[Measurement]:
    """Sample a log and later queries from a pool with Zipf frequencies, and complete a random prefix of each."""
    for task, pool in read_query_pools(context.data_directory).items():
        rng = np.random.default_rng(0)
        weights = (1 + rng.permutation(len(pool))) ** -ZIPF_EXPONENT
        log = rng.choice(pool, LOG_SIZE, p=weights / weights.sum()).tolist()
        queries = rng.choice(pool, TEST_SIZE, p=weights / weights.sum()).tolist()
        prefixes = [query[: rng.integers(query.find(" ") + 1, len(query))] for query in queries]
        model = language.train(log)
        logs = {min_count: build_query_log(log, min_count) for min_count in (0, 2, 1)}
        is_seen = np.array([logs[1].find_matches(prefix, 1).total_count > 0 for prefix in prefixes])

        candidates_by_tool = {}
        for min_count, query_log in logs.items():
            if min_count:
                matches = [query_log.find_matches(prefix, COMPLETION_COUNT).counts for prefix in prefixes]
                candidates_by_tool[f"most-popular completion, count ≥ {min_count}"] = list(map(list, matches))
            completer = model.replace(query_log=query_log)
            candidates_by_tool[f"jaxnets, `--min-query-count {min_count}`"] = [
                [join_tokens(text.split(), Tokenizer.WORDS) for text, _ in completer.complete(prefix, COMPLETION_COUNT)]
                for prefix in prefixes
            ]
        for tool, candidates in candidates_by_tool.items():
            expected = [f"{query} " for query in queries]
            ranks = np.array(list(map(compute_reciprocal_rank, candidates, expected, strict=True)))
            result = {"seen": ranks[is_seen].mean(), "unseen": ranks[~is_seen].mean(), "all": ranks.mean()}
            yield Measurement(f"{task}, {is_seen.mean():.0%} seen", tool, result=result)


if __name__ == "__main__":
    run_benchmark(
        "language",
        __doc__,
        {
            "lstm": measure_lstm,
            "lstm_peer": measure_lstm_peer,
            "elman": measure_elman,
            "shakespeare": measure_shakespeare,
            "characters": measure_default_characters,
            "steps": measure_steps,
            "sampling": measure_sampling,
            "completion": measure_completion,
        },
        ["torch", "numpy"],
    )
