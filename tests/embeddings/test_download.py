import fnmatch
import json
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save

from jaxnets.embeddings import load
from jaxnets.errors import InputError

FASTTEXT_MODEL = (Path(__file__).parent / "data/fasttext-3-6.bin").read_bytes()


@pytest.fixture
def repository(monkeypatch):
    """The files of a mock Hub's one repository, by name."""
    files = {}

    def download_snapshot(name, *, allow_patterns, local_files_only, **_):
        assert name == "owner/name"
        directory = Path("cache")
        directory.mkdir(exist_ok=True)
        for pattern in () if local_files_only else allow_patterns:
            for file_name in fnmatch.filter(list(files), pattern):
                (directory / file_name).write_bytes(files[file_name])
        return directory

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_snapshot)
    return files


def test_a_fasttext_repository_is_downloaded_once(repository):
    repository |= {"model.bin": FASTTEXT_MODEL, "README.md": b""}
    assert "walk" in load("hf://owner/name")
    repository.clear()
    assert load("hf://owner/name").get("walking") is not None
    assert [path.name for path in Path("cache").iterdir()] == ["model.bin"]


def test_a_file_can_be_named(repository):
    repository |= {"a.vec": b"a 1 2\n", "b.vec": b"b 1 2\n", "glove.txt": b"c 1 2\n"}
    assert list(load("hf://owner/name/glove.txt")) == ["c"]
    with pytest.raises(InputError, match=r"several vector files \(a.vec, b.vec\)"):
        load("hf://owner/name")
    with pytest.raises(InputError, match="has no file missing"):
        load("hf://owner/name/missing")
    with pytest.raises(InputError, match="inside the repository"):
        load("hf://owner/name/../other")


def test_a_repository_without_vectors_is_refused(repository):
    with pytest.raises(InputError, match="name its vector file"):
        load("hf://owner/name")


def test_a_static_model_gives_its_whole_words(repository):
    tokenizer = {
        "added_tokens": [{"content": "[UNK]", "special": True}],
        "model": {"type": "WordPiece", "vocab": {"milk": 3, "[UNK]": 0, "tea": 1, "##s": 2}},
    }
    repository["tokenizer.json"] = json.dumps(tokenizer).encode()
    repository["model.safetensors"] = save({"embeddings": np.eye(4, dtype=np.float32)})
    model = load("hf://owner/name")
    assert list(model) == ["tea", "milk"]
    assert model.vectors.argmax(axis=1).tolist() == [1, 3]


@pytest.mark.parametrize("path", ["owner/name", Path("hf://owner/name")])
def test_a_plain_path_never_reaches_the_network(path, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    with pytest.raises(InputError, match="No such file"):
        load(path)
