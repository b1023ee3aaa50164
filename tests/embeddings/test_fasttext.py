import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from jaxnets.data import sources
from jaxnets.embeddings import load, train
from jaxnets.errors import InputError

DATA = Path(__file__).parent / "data"
GENSIM = json.loads((DATA / "gensim.json").read_text())
MODEL_PATH = DATA / "fasttext-3-6.bin"
HEADER_BYTES = 92


@pytest.mark.parametrize("name", ["fasttext-3-6.bin", "fasttext-1-2.bin"])
def test_known_and_unseen_words_agree_with_gensim(name, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 37)
    Path("model.bin.gz").write_bytes(gzip.compress((DATA / name).read_bytes()))
    load("model.bin.gz").save("stored")
    for model in (load(DATA / name), load("stored")):
        assert len(model) == 7
        np.testing.assert_allclose(model[GENSIM[name]], list(GENSIM[name].values()), atol=1e-6)


def test_a_compressed_model_keeps_unseen_words():
    model = load(MODEL_PATH)
    model.compress(bits=8).save("small")
    assert load("small").cosine("walking", model["walking"]) > 0.999


def test_alignment_rotates_the_ngrams_too():
    model = load(MODEL_PATH)
    mirrored = model.from_arrays(model.words, -model.vectors)
    np.testing.assert_allclose(model.align_to(mirrored)["walking"], -model["walking"], atol=1e-5)


def test_further_training_keeps_unseen_words():
    assert train(["walk walked a"] * 50, from_=MODEL_PATH).get("walking") is not None


@pytest.mark.parametrize("length", [6, 50, HEADER_BYTES + 20, 400, 1500])
def test_a_truncated_model_is_refused(length):
    Path("model.bin").write_bytes(MODEL_PATH.read_bytes()[:length])
    with pytest.raises(InputError, match="cut off"):
        load("model.bin")


@pytest.mark.parametrize(
    ("offset", "replacement", "message"),
    [(4, b"\x0d", "version 13"), (8, b"\x05", "does not match"), (HEADER_BYTES - 8, bytes(8), r"\.ftz")],
)
def test_an_unsupported_header_is_named(offset, replacement, message):
    data = bytearray(MODEL_PATH.read_bytes())
    data[offset : offset + len(replacement)] = replacement
    Path("model.bin").write_bytes(data)
    with pytest.raises(InputError, match=message):
        load("model.bin")
