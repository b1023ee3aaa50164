"""Every architecture that release 0.2.0 stored opens whole and gives the recorded outputs."""

import pytest
from released.cases import DATA_DIRECTORY, MODEL_CASES, copy_inputs, read_recording


def approximate(expected):
    """Replace each float in a JSON value with a `pytest.approx`."""
    if isinstance(expected, dict):
        return {key: approximate(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [approximate(value) for value in expected]
    if isinstance(expected, float):
        return pytest.approx(expected, rel=1e-4, abs=1e-4)
    return expected


@pytest.mark.parametrize("case", MODEL_CASES, ids=lambda case: case.name)
def test_outputs_are_unchanged_after_loading_and_after_saving_again(case):
    copy_inputs()
    recording = read_recording("models")[case.name]

    migrated = case.load(DATA_DIRECTORY / "models" / f"{case.name}.model")
    assert case.compute_outputs(migrated) == approximate(recording["outputs"])

    migrated.save("current.model")
    reloaded = case.load("current.model")
    assert case.compute_outputs(reloaded) == approximate(recording["outputs"])
    assert {name: list(reloaded.history[name]) for name in recording["history"]} == recording["history"]
