"""Encoder-decoders beside PyTorch, as whole processes, and spelling correction beside a dictionary.

    .venv/bin/python experiments/benchmarks/seq2seq.py DATA [PART...]

The parts `training` and `search` need the models that `cmudict` and `multi30k` train.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import datasets
import misspellings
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

from jaxnets import seq2seq
from jaxnets.metrics import evaluate_generation
from jaxnets.seq2seq.dataset import read_pairs
from jaxnets.seq2seq.inference import strip_eos
from jaxnets.seq2seq.options import SearchOptions
from jaxnets.seq2seq.spelling import CorrectionSearch
from jaxnets.training.device import choose_precision
from jaxnets.training.trees import flatten_params

TASKS = {"cmudict": "CMUdict", "multi30k": "Multi30k"}
SHORT_EPOCHS = 1
PEER_BATCH_SIZE = 128
COSQA_COPY_COUNT = 4  # the log has only 1,000 queries


class TimedMetrics(NamedTuple):
    seconds: float
    metrics: dict[str, float]


class PeerJob(NamedTuple):
    """A task's trained model and data, and a file with its settings and ids for the peer."""

    task: str
    model_path: Path
    splits: datasets.Splits
    path: Path


def time_training(group: str, name: str, splits: datasets.Splits, *options: object) -> TimedMetrics:
    output = WORK_DIRECTORY / f"{name}.model"
    run = time_process(
        JAXNETS, group, "train", splits["train"], "--valid", splits["valid"], "-o", output, "--json", *options
    )
    return TimedMetrics(run.seconds, json.loads(run.output))


def train_and_test(group: str, name: str, splits: datasets.Splits, *options: object) -> TimedMetrics:
    training = time_training(group, name, splits, *options)
    testing = time_process(JAXNETS, group, "evaluate", WORK_DIRECTORY / f"{name}.model", splits["test"], "--json")
    return TimedMetrics(training.seconds + testing.seconds, json.loads(testing.output))


def measure_cmudict(context: Context) -> Iterator[Measurement]:
    seconds, metrics = train_and_test("seq2seq", "cmudict", datasets.prepare_cmudict(context.data_directory))
    errors = f"words wrong {1 - metrics['exact_match']:.1%}, phones {metrics['word_error_rate']:.1%}"
    yield Measurement("CMUdict, spelling to sound", "jaxnets", seconds, errors)


def measure_multi30k(context: Context) -> Iterator[Measurement]:
    seconds, metrics = train_and_test("seq2seq", "multi30k", datasets.prepare_multi30k(context.data_directory))
    yield Measurement("Multi30k, German to English", "jaxnets", seconds, f"BLEU {metrics['bleu']:.1f}")


def write_peer_job(name: str, splits: datasets.Splits) -> PeerJob:
    """Describe the model that `measure_training` trained."""
    options = SearchOptions()
    model_path = WORK_DIRECTORY / f"{name}.short.model"
    model = seq2seq.load(model_path)
    job: dict[str, object] = {
        "config": asdict(model.config),
        "settings": model.settings,
        "length_limit": asdict(model.length_limit),
        "beam": options.beam,
        "penalty": options.length_penalty,
    }
    for split, path in splits.items():
        pairs = read_pairs(path, model.columns, options)
        sources = [ids.tolist() for ids in model.source_units.encode(pairs.sources).append_eos()]
        targets = [ids.tolist() for ids in model.target_units.encode(pairs.targets).append_eos()]
        job[split] = sources if split == "test" else list(zip(sources, targets, strict=True))
    job_path = WORK_DIRECTORY / "job.json"
    job_path.write_text(json.dumps(job))
    return PeerJob(TASKS[name], model_path, splits, job_path)


def measure_training(context: Context) -> Iterator[Measurement]:
    for name in TASKS:
        splits = getattr(datasets, f"prepare_{name}")(context.data_directory)
        seconds, metrics = time_training("seq2seq", f"{name}.short", splits, "--epochs", SHORT_EPOCHS, "-q")
        job = write_peer_job(name, splits)
        task = f"{job.task}, one epoch"
        precision = choose_precision()
        yield Measurement(task, "jaxnets", seconds, f"validation loss {math.log(metrics['perplexity']):.3f}")
        run = time_process(*context.get_peer_command("seq2seq"), "train_network", job.path, SHORT_EPOCHS, precision)
        yield Measurement(task, f"PyTorch, {precision}", run.seconds, f"validation loss {float(run.output):.3f}")


def measure_search(context: Context) -> Iterator[Measurement]:
    weights_path = WORK_DIRECTORY / "weights.npz"
    for name in TASKS:
        job = write_peer_job(name, getattr(datasets, f"prepare_{name}")(context.data_directory))
        model = seq2seq.load(job.model_path)
        np.savez(weights_path, allow_pickle=False, **flatten_params(model.params))
        commands = {
            "jaxnets": [JAXNETS, "seq2seq", "predict", job.model_path, job.splits["test"]],
            "PyTorch": [
                *context.get_peer_command("seq2seq"),
                "search_outputs",
                job.path,
                weights_path,
                PEER_BATCH_SIZE,
            ],
        }
        runs, peer_runs = time_interleaved(commands, 1).values()
        peer_texts = [model.target_units.decode(strip_eos(ids)) for ids in json.loads(peer_runs[0].output)]
        agreement = np.mean(np.array(peer_texts) == np.array(runs[0].output.split("\n")))
        task = f"{job.task}, beam search on {len(peer_texts):,} rows"
        yield Measurement(task, "jaxnets", compute_median_seconds(runs), "")
        yield Measurement(task, "PyTorch", compute_median_seconds(peer_runs), f"the same output for {agreement:.1%}")


def compare_correctors(
    task: str, model: seq2seq.Seq2Seq, splits: dict[str, misspellings.Pairs]
) -> Iterator[Measurement]:
    """Score the test queries, and apart those that have a word unseen in training."""
    typed_queries = [typed for typed, _ in splits["test"]]
    references = np.array([[intended] for _, intended in splits["test"]])
    training_queries = [intended for _, intended in splits["train"]]
    known_words = {word for query in training_queries for word in query.split()}
    has_unseen_word = np.array([not known_words.issuperset(intended.split()) for _, intended in splits["test"]])

    outputs_by_tool = {"no correction": typed_queries}
    for distance in (1, 2):
        outputs = misspellings.correct_with_dictionary(typed_queries, training_queries, distance)
        outputs_by_tool[f"dictionary, distance ≤ {distance}"] = outputs
    outputs_by_tool["jaxnets, `--no-lexicon`"] = model.replace(speller=None).predict(typed_queries)
    if model.speller is not None:
        search = CorrectionSearch(model.speller)
        outputs_by_tool["jaxnets, the lexicon alone"] = [
            search.find_corrections(typed, 1)[0] for typed in typed_queries
        ]
    outputs_by_tool["jaxnets"] = model.predict(typed_queries)

    for tool, outputs in outputs_by_tool.items():
        is_correct = np.array(outputs) == references[:, 0]
        result = {
            "exact match": is_correct.mean(),
            "with an unseen word": is_correct[has_unseen_word].mean(),
            "word error rate": evaluate_generation(outputs, references.tolist()).word_error_rate,
        }
        yield Measurement(f"{task}, {has_unseen_word.mean():.0%} with an unseen word", tool, result=result)


def measure_spelling_trec(context: Context) -> Iterator[Measurement]:
    splits = misspellings.make_splits(misspellings.read_trec_questions(context.data_directory), 1)
    return compare_correctors("TREC", seq2seq.train(splits["train"], epochs=1), splits)


def measure_spelling_cosqa(context: Context) -> Iterator[Measurement]:
    splits = misspellings.make_splits(misspellings.read_cosqa_queries(context.data_directory), COSQA_COPY_COUNT)
    return compare_correctors("CoSQA", seq2seq.train(splits["train"]), splits)


if __name__ == "__main__":
    parts = {
        "cmudict": measure_cmudict,
        "multi30k": measure_multi30k,
        "training": measure_training,
        "search": measure_search,
        "spelling_trec": measure_spelling_trec,
        "spelling_cosqa": measure_spelling_cosqa,
    }
    run_benchmark("seq2seq", __doc__, parts, ["torch", "numpy"])
