import json
import shutil
from pathlib import Path

import pytest

from jaxnets import encoders

DATA_DIRECTORY = Path(__file__).with_name("data")


@pytest.fixture(scope="session")
def checkpoints():
    """The directory of tiny random checkpoints, from `data/record_outputs.py`."""
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def expected():
    """sentence-transformers' recorded outputs."""
    return json.loads((DATA_DIRECTORY / "expected.json").read_text())


@pytest.fixture(scope="session")
def bi_encoder():
    return encoders.load(DATA_DIRECTORY / "bi_encoder")


@pytest.fixture(scope="session")
def cross_encoder():
    return encoders.load(DATA_DIRECTORY / "cross_encoder")


@pytest.fixture
def edit_checkpoint():
    """Copy a checkpoint to `target`, and update the keys of one of its JSON files."""

    def copy_and_edit(name, file_name="config.json", target="edited", **overrides):
        directory = Path(shutil.copytree(DATA_DIRECTORY / name, target))
        path = directory / file_name
        if overrides:
            path.write_text(json.dumps(json.loads(path.read_text()) | overrides))
        return directory

    return copy_and_edit
