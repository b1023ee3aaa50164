"""Response models beside TF-IDF, as whole processes.

.venv/bin/python experiments/benchmarks/responses.py DATA [PART...]
"""

import json
from collections.abc import Iterator
from pathlib import Path

import datasets
import numpy as np
from harness import JAXNETS, WORK_DIRECTORY, Context, Measurement, run_benchmark, save_results, time_process
from seq2seq import train_and_test

from jaxnets import responses
from jaxnets.responses.dataset import read_dialogues
from jaxnets.responses.options import DialogueOptions
from jaxnets.responses.retrieval import Recall, sample_choices

EXAMPLE_COUNT = 5
TIE_BREAKING_NOISE = 1e-9  # most of TF-IDF's ties are at 0, where it would guess
GENERATOR_RESULT = "perplexity {perplexity:.1f}, distinct-1 {distinct_1:.3f}, distinct-2 {distinct_2:.3f}"


def save_example_replies(name: str, test_path: Path) -> None:
    """Store a model's replies to the first two turns of the first test dialogues."""
    dialogues = read_dialogues(test_path, DialogueOptions()).dialogues[:EXAMPLE_COUNT]
    contexts = [[turn.text for turn in turns[:2]] for turns in dialogues]
    replies = responses.load(WORK_DIRECTORY / f"{name}.model").replies(contexts)
    rows = [{"turns": turns, "reply": reply} for turns, reply in zip(contexts, replies, strict=True)]
    save_results("responses", f"{name}_replies", rows)


def measure_retrieval(context: Context) -> Iterator[Measurement]:
    task = "picking a reply among 10"
    splits = datasets.get_dialogue_splits(context.data_directory)
    seconds, metrics = train_and_test("respond", "retrieve", splits)
    yield Measurement(task, "jaxnets", seconds, f"recall at 1 {metrics['recall_at_1']:.3f}")
    save_example_replies("retrieve", splits["test"])

    dialogues = read_dialogues(splits["test"], DialogueOptions())
    choices = sample_choices(dialogues)
    contexts = list(map(dialogues.get_context, dialogues.reply_indices.tolist()))
    job_path = WORK_DIRECTORY / "job.json"
    job_path.write_text(json.dumps({"turns": dialogues.texts, "contexts": contexts, "choices": choices.tolist()}))
    run = time_process(*context.get_peer_command("responses"), splits["train"], job_path)
    noise = TIE_BREAKING_NOISE * np.random.default_rng(0).random(choices.shape)
    recall, turn_count = max(
        (Recall.from_scores(scores + noise).recall_at_1, turn_count)
        for turn_count, scores in json.loads(run.output).items()
    )
    yield Measurement(task, "TF-IDF", run.seconds, f"recall at 1 {recall:.3f}, at its best, with {turn_count} turns")


def measure_generation(context: Context) -> Iterator[Measurement]:
    task = "writing a reply"
    splits = datasets.get_dialogue_splits(context.data_directory)
    seconds, metrics = train_and_test("respond", "generate", splits, "--model", "generate")
    yield Measurement(task, "jaxnets", seconds, GENERATOR_RESULT.format_map(metrics))
    save_example_replies("generate", splits["test"])

    model_path = WORK_DIRECTORY / "generate.model"
    greedy = time_process(JAXNETS, "respond", "evaluate", model_path, splits["test"], "--json", "--temperature", 0)
    result = GENERATOR_RESULT.format_map(json.loads(greedy.output))
    yield Measurement(task, "jaxnets, greedy (testing only)", greedy.seconds, result)

    seconds, metrics = train_and_test("respond", "unconditional", splits, "--model", "generate", "--context", 0)
    yield Measurement(task, "jaxnets, no context", seconds, GENERATOR_RESULT.format_map(metrics))


if __name__ == "__main__":
    parts = {"retrieve": measure_retrieval, "generate": measure_generation}
    run_benchmark("responses", __doc__, parts, ["scikit-learn"])
