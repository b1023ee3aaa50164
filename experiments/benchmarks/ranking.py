"""The rankers on MQ2008 and on generated lists, beside PyTorch and LightGBM.

.venv/bin/python experiments/benchmarks/ranking.py DATA [PART...]
"""

import json
from collections import defaultdict
from collections.abc import Iterator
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
    time_process,
)

from jaxnets import ranking

MQ2008_FOLD_COUNT = 5
GENERATED_FEATURE_COUNT = 64


class Fold(NamedTuple):
    """The files of a cross-validation fold."""

    train: Path
    valid: Path
    test: Path


def prepare_mq2008_fold(data_directory: Path, fold: int) -> Fold:
    """Join a fold's three training parts into one file."""
    *training_parts, valid, test = (
        data_directory / f"ltr/mq2008/S{(fold + offset) % MQ2008_FOLD_COUNT + 1}.txt"
        for offset in range(MQ2008_FOLD_COUNT)
    )
    train = WORK_DIRECTORY / f"mq2008.{fold}.txt"
    train.write_text("".join(map(Path.read_text, training_parts)))
    return Fold(train, valid, test)


def measure_quality(context: Context) -> Iterator[Measurement]:
    """Score every tool on the test parts of MQ2008's five folds."""
    means_by_tool = defaultdict(list)
    for fold in range(MQ2008_FOLD_COUNT):
        paths = prepare_mq2008_fold(context.data_directory, fold)
        test_rows = ranking.read_rows(paths.test)
        scores_by_tool = json.loads(time_process(*context.get_peer_command("rank"), "score_lightgbm", *paths).output)
        for tool, model in {"jaxnets": "mlp", "jaxnets, linear": "linear"}.items():
            scores_by_tool[tool] = ranking.train(paths.train, valid=paths.valid, model=model).predict(test_rows)
        for tool, scores in scores_by_tool.items():
            means_by_tool[tool].append(test_rows.lists.evaluate(np.array(scores)).means)
    for tool, runs in means_by_tool.items():
        yield Measurement("MQ2008", tool, result={name: round(fmean(run[name] for run in runs), 4) for name in runs[0]})


def generate_lists(name: str, query_count: int, seed: int) -> Path:
    """Write lists of 5 to 1,000 rows with heavy-tailed features, unless the file exists."""
    path = WORK_DIRECTORY / name
    if path.exists():
        return path
    weights = np.random.default_rng(0).normal(size=(GENERATED_FEATURE_COUNT, 8)) / 8
    rng = np.random.default_rng(seed)
    queries = np.repeat(np.arange(query_count), rng.lognormal(3.5, 1, query_count).clip(5, 1000).astype(int))
    features = rng.normal(size=(len(queries), GENERATED_FEATURE_COUNT))
    labels = np.digitize(np.abs(features @ weights).sum(axis=1) + rng.normal(size=len(queries)), [7, 9, 11])
    line_format = "%d qid:%d " + " ".join(f"{index + 1}:%.4g" for index in range(GENERATED_FEATURE_COUNT))
    np.savetxt(path, np.column_stack([labels, queries, np.exp(2 * features)]), line_format)
    return path


def time_training(
    context: Context, task: str, train: Path, valid: Path, *, epochs: int, batch_size: int
) -> Iterator[Measurement]:
    """Time one run of each tool, from the start of its process."""
    options = ["--epochs", epochs, "--patience", epochs, "--batch-size", batch_size, "-q", "--json"]
    commands = {
        "jaxnets": [JAXNETS, "rank", "train", train, "--valid", valid, "-o", WORK_DIRECTORY / "ranker", *options],
        "PyTorch": [*context.get_peer_command("rank"), "train_network", train, valid, epochs, batch_size],
        "LightGBM": [*context.get_peer_command("rank"), "train_lightgbm", train, valid],
    }
    for tool, results in time_interleaved(commands, 1).items():
        ndcg = json.loads(results[0].output)["nDCG@10"]
        yield Measurement(task, tool, compute_median_seconds(results), f"validation nDCG@10 {ndcg:.3f}")


def measure_speed(context: Context) -> Iterator[Measurement]:
    """Time training on a small real data set and on a larger generated one."""
    paths = prepare_mq2008_fold(context.data_directory, 0)
    yield from time_training(context, "MQ2008's first fold", paths.train, paths.valid, epochs=18, batch_size=16)
    train = generate_lists("lists.train.txt", 1500, seed=1)
    valid = generate_lists("lists.valid.txt", 200, seed=2)
    yield from time_training(context, "1,500 generated queries", train, valid, epochs=10, batch_size=32)


if __name__ == "__main__":
    parts = {"mq2008": measure_quality, "rankers": measure_speed}
    run_benchmark("ranking", __doc__, parts, ["torch", "scikit-learn", "lightgbm"])
