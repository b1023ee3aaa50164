"""Each kind of command and its Python call, as whole processes, on generated input of three sizes.

.venv/bin/python experiments/benchmarks/commands.py DATA
"""

import contextlib
import json
import shlex
import sys
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import numpy as np
from harness import JAXNETS, WORK_DIRECTORY, Context, Measurement, run_benchmark, time_process

ROW_COUNTS = {"tiny": 100, "usual": 5000, "large": 50_000}
TEXT_LENGTH = 20
SHORT_TEXT_LENGTH = 2
FEATURE_COUNT = 20
LIST_LENGTH = 10  # of a query's rows, and of a result page

CALLS_BY_COMMAND = {
    "embed train text.txt -o m": "embeddings.train('text.txt', output='m')",
    "embed similar m w1": "embeddings.load('m').similar('w1')",
    "embed neighbours m -o near.csv": "embeddings.load('m').export_neighbours('near.csv')",
    "search index table.csv -o m": "search.index('table.csv', output='m')",
    "search query m w1": "search.load('m').query('w1')",
    "search add m table.csv": "search.load('m').add('table.csv').save('m')",
    "classify train table.csv -o m": "classification.train('table.csv', output='m')",
    "classify predict m table.csv": "classification.load('m').predict('table.csv')",
    "rank train rows.letor -o m": "ranking.train('rows.letor', output='m')",
    "rank predict m rows.letor": "ranking.load('m').predict('rows.letor')",
    "clicks train clicks.csv -o m": "clicks.train('clicks.csv', output='m')",
    "clicks evaluate m clicks.csv": "clicks.load('m').evaluate('clicks.csv')",
    "match train table.csv -o m --epochs 1": "matching.train('table.csv', output='m', epochs=1)",
    "match predict m table.csv": "matching.load('m').predict('table.csv')",
    "lm train short.txt -o m --epochs 1": "language.train('short.txt', output='m', epochs=1)",
    "lm score m short.txt": "language.load('m').score('short.txt')",
    "seq2seq train table.csv -o m --epochs 1": "seq2seq.train('table.csv', output='m', epochs=1)",
    "seq2seq predict m short.txt": "seq2seq.load('m').predict('short.txt')",
    "respond train table.csv -o m --epochs 1": "responses.train('table.csv', output='m', epochs=1)",
    "respond reply m w1": "responses.load('m').reply('w1')",
}


def write_lines(name: str, lines: Iterable[str]) -> None:
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def write_inputs(row_count: int) -> None:
    """Write the files that `CALLS_BY_COMMAND` names to the working directory."""
    rng = np.random.default_rng(row_count)
    word_ranks = (row_count ** rng.random((row_count, TEXT_LENGTH))).astype(int)
    word_lists = [[f"w{rank}" for rank in ranks] for ranks in word_ranks.tolist()]
    labels = rng.integers(2, size=row_count)
    features = rng.random((row_count, FEATURE_COUNT))
    texts = [" ".join(words) for words in word_lists]
    short_texts = [" ".join(words[:SHORT_TEXT_LENGTH]) for words in word_lists]

    table_lines = ["label,text,query,document,source,target,context,reply"]
    letor_lines = []
    click_lines = ["session,query,document,rank,click"]
    for row, (label, text, short_text) in enumerate(zip(labels, texts, short_texts, strict=True)):
        query_id = row // LIST_LENGTH
        cells = [label, text, short_texts[query_id], text, short_text, short_text[::-1], text, short_text]
        table_lines.append(",".join(map(str, cells)))
        pairs = " ".join(f"{index}:{value:.3f}" for index, value in enumerate(features[row], 1))
        letor_lines.append(f"{label} qid:{query_id} {pairs}")
        page = word_lists[row][:LIST_LENGTH]
        for rank, document in enumerate(page):
            click = 1 if document.startswith("w1") else 0
            click_lines.append(f"{row},{page[0]},{document},{rank},{click}")

    write_lines("text.txt", texts)
    write_lines("short.txt", short_texts)
    write_lines("table.csv", table_lines)
    write_lines("rows.letor", letor_lines)
    write_lines("clicks.csv", click_lines)


@contextlib.contextmanager
def enter_input_directory(row_count: int) -> Generator[None]:
    directory = WORK_DIRECTORY / "commands"
    directory.mkdir(exist_ok=True)
    with contextlib.chdir(directory):
        write_inputs(row_count)
        yield


def build_arguments(command: str, call: str) -> list[str]:
    quiet_flags = ["-q"] if "output=" in call else []
    return [*shlex.split(command), *quiet_flags]


def measure_commands(context: Context) -> Iterator[Measurement]:
    """Yield each command's time, with the time of its Python call as the result."""
    for size_name, row_count in ROW_COUNTS.items():
        with enter_input_directory(row_count):
            for command, call in CALLS_BY_COMMAND.items():
                call_seconds = time_process(sys.executable, "-c", f"import jaxnets; jaxnets.{call}").seconds
                command_seconds = time_process(JAXNETS, *build_arguments(command, call)).seconds
                yield Measurement(command, size_name, command_seconds, call_seconds)


def measure_phases(context: Context) -> Iterator[Measurement]:
    """Yield the seconds that each command spends in each phase, on the usual size."""
    script = Path(__file__).resolve().with_name("phases.py")
    with enter_input_directory(ROW_COUNTS["usual"]):
        for command, call in CALLS_BY_COMMAND.items():
            run = time_process(sys.executable, script, *build_arguments(command, call))
            yield Measurement(command, "jaxnets", run.seconds, json.loads(run.output.splitlines()[-1]))


if __name__ == "__main__":
    run_benchmark("commands", __doc__, {"commands": measure_commands, "phases": measure_phases})
