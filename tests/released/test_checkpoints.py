"""A checkpoint of release 0.2.0 resumes from its parameters and its fraction of the run."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from released.cases import CHECKPOINT_CASES, DATA_DIRECTORY, copy_inputs, read_recording


@pytest.mark.parametrize("case", CHECKPOINT_CASES, ids=lambda case: case.name)
def test_run_continues_from_the_checkpoint(case):
    copy_inputs()
    shutil.copyfile(DATA_DIRECTORY / "checkpoints" / f"{case.name}.checkpoint", "resumed.model.checkpoint")
    recording = read_recording("checkpoints")[case.name]
    first = recording["first"]
    checkpoint = recording["checkpoint"]
    epochs = []
    signatures = []

    def record_report(report):
        if not epochs:
            signatures.append(case.compute_signature(report.model()))
        epochs.append(report.epoch)

    case.train(output="resumed.model", resume=True, callback=record_report)

    # Only the remaining fraction of the run is trained.
    assert epochs[0] > checkpoint["epoch"]
    assert epochs[-1] == pytest.approx(case.options["epochs"], abs=0.1)
    losses = list(case.load("resumed.model").history["loss"])
    assert losses[: len(checkpoint["losses"])] == checkpoint["losses"]
    assert not Path("resumed.model.checkpoint").exists()

    # Reinitialized parameters would be at about `trained_distance` from the checkpoint.
    trained_distance = np.linalg.norm(np.subtract(first["signature"], checkpoint["signature"]))
    assert np.linalg.norm(signatures[0] - checkpoint["signature"]) < 0.5 * trained_distance

    # With validation, `report.model()` holds the best parameters, so only the loss shows the current ones.
    resumed_loss = losses[len(checkpoint["losses"])]
    assert resumed_loss < (first["losses"][0] + checkpoint["losses"][-1]) / 2
