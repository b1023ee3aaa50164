"""Checkpoints of format 1, written here as its release wrote them. tests/released has each task's real ones."""

import hashlib
import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from jaxnets import InputError
from jaxnets.serialization.migrations.checkpoint import CheckpointMigration
from jaxnets.training import Examples, Fitted, LoopOptions, Run, ValidationMetric

WORDS = ["a", "b"]
SETTINGS = {"epochs": 10, "batch_size": 1, "learning_rate": 0.5, "clip": None, "patience": 9, "lanes": 3}
MIGRATION = CheckpointMigration(
    migrate_params=lambda arrays, settings: {"weight": arrays["W"]},
    migrate_settings=lambda settings: settings | {"segment_count": settings["lanes"]},
)


@pytest.fixture(autouse=True)
def released_checkpoint(empty_directory):
    """A run that has taken 17 of its 20 steps, in a release that had two steps in an epoch."""
    info = {
        "settings": SETTINGS,
        "digests": {"the training data": "0", "the vocabulary": hashlib.sha256(b'["a", "b"]').hexdigest()},
        "step": 17,
        "history": {"epoch": [8.0, 8.5], "loss": [8.0, 7.0], "valid_epoch": [8.0], "valid_loss": [0.25]},
    }
    arrays = {
        "params/W": np.array(7, np.float32),
        "params/relevance": np.ones(3, np.float32),
        "best/W": np.array(8, np.float32),
        "best_loss": np.array(0.25, np.float32),
        "optimizer/1/0/mu/W": np.array(1, np.float32),
        "steps": np.array(17, np.int32),
        "json": np.frombuffer(json.dumps(info).encode(), np.uint8),
    }
    save_file(arrays, "model.checkpoint", metadata={"jaxnets": json.dumps({"format": 1, "kind": "checkpoint"})})


def resume(valid=None, words=WORDS, segment_count=3, shape=(), migration=MIGRATION):
    run = Run(LoopOptions(output="model", resume=True), migration=migration)
    hyperparameters = run.apply_defaults(epochs=99, batch_size=99, learning_rate=99)
    return run.fit(
        lambda params, batch, key: params["weight"].sum() * batch,
        {"weight": np.zeros(shape, np.float32)},
        Examples(np.ones(1), batch_size=hyperparameters.batch_size),
        valid,
        build_model=Fitted,
        settings={"segment_count": segment_count},
        released_digests={"the vocabulary": words},
    )


def test_run_continues_from_its_params_and_its_point_in_the_schedule():
    fitted = resume()
    assert fitted.history["epoch"] == [8, 8.5, 9, 10]
    # For a constant gradient, each of Adam's steps has the size of the learning rate: 0.2 and 0.1 of its peak.
    assert float(fitted.params["weight"]) == pytest.approx(7 - 0.5 * (0.2 + 0.1))


def test_best_params_are_kept_and_validated_again():
    fitted = resume(ValidationMetric("nDCG@10", lambda params: float(params["weight"]) / 100))
    assert float(fitted.params["weight"]) == 8
    assert fitted.history["valid_nDCG@10"] == pytest.approx([0.75, 0.069, 0.0685])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"words": ["a", "c"]}, "the vocabulary has changed"),
        ({"segment_count": 4}, "`segment_count` was 3, not 4"),
        ({"shape": (2,)}, r"weight is float32\[\], not float32\[2\]"),
        ({"migration": None}, "now has the array 'weight'"),
    ],
)
def test_other_data_or_settings_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        resume(**changes)
