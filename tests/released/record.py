"""Record `data/` from release 0.2.0 (commit 7a5360f). Never record from later code: these files pin that release.

    PYTHONPATH=RELEASE_CHECKOUT:tests python -P -m released.record

Models that are already recorded are kept, so a new case can be added without changing the others.
"""

import contextlib
import io
import json
import shlex
import shutil
import signal
import tempfile
from pathlib import Path

from released.cases import (
    CHECKPOINT_CASES,
    DATA_DIRECTORY,
    JSON_COMMANDS,
    MODEL_CASES,
    copy_inputs,
    read_recording,
)
from released.snapshots import describe_commands, list_json_paths

lazy from jaxnets import cli

CHECKPOINT_FRACTION = 0.7  # late, so that the parameters are far from their initial values


def write_recording(name, entries):
    """Write a JSON object with one entry on each line."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    (DATA_DIRECTORY / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record_model(case):
    path = DATA_DIRECTORY / "models" / f"{case.name}.model"
    case.train(output=path)
    model = case.load(path)
    return {"outputs": case.compute_outputs(model), "history": model.history}


def record_checkpoint(case):
    """Interrupt a run, and return its state at the first report and at the checkpoint."""
    states = {}

    def interrupt_late(report):
        is_late = report.step >= CHECKPOINT_FRACTION * report.steps
        if is_late or not states:
            model = report.model()
            states["checkpoint" if is_late else "first"] = {
                "epoch": report.epoch,
                "losses": list(model.history["loss"]),
                "signature": case.compute_signature(model).tolist(),
            }
        if is_late:
            signal.raise_signal(signal.SIGINT)

    with contextlib.suppress(KeyboardInterrupt):
        case.train(output=case.name, callback=interrupt_late)
    shutil.move(f"{case.name}.checkpoint", DATA_DIRECTORY / "checkpoints")
    return states


def record_cases(name, cases, record_case):
    entries = read_recording(name) if (DATA_DIRECTORY / f"{name}.json").exists() else {}
    for case in cases:
        if case.name not in entries:
            print(name, case.name, flush=True)
            entries[case.name] = record_case(case)
            write_recording(name, entries)


def record_json_paths(command):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert cli.run([*shlex.split(command), "--json"]) == 0, command
    Path("new.model").unlink(missing_ok=True)
    return sorted(list_json_paths(json.loads(output.getvalue())))


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores SIGINT
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        copy_inputs()
        write_recording("commands", describe_commands(cli.make_parser()))
        record_cases("models", MODEL_CASES, record_model)
        record_cases("checkpoints", CHECKPOINT_CASES, record_checkpoint)
        shutil.copytree(DATA_DIRECTORY / "models", ".", dirs_exist_ok=True)
        write_recording("json_paths", {command: record_json_paths(command) for command in JSON_COMMANDS})


if __name__ == "__main__":
    main()
