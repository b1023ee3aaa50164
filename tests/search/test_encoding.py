"""Pretrained encoders, functions and precomputed vectors."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from search_collections import HashingEncoder, get_ids, write_files

from jaxnets import InputError, encoders, search
from jaxnets.search import encoding

MODELS = Path(__file__).parents[1] / "encoders" / "data"
DOCUMENTS = {"vehicle": "automobile repair", "pet": "cat food", "weather": "heavy rain"}


def test_function_finds_a_document_with_no_word_of_the_query():
    search.index(DOCUMENTS, encoder=HashingEncoder(), dim=4, epochs=1, output="index")
    index = search.load("index", encoder=HashingEncoder())
    assert index.query("car")[0].id == index.query("car", ranker="dense")[0].id == "vehicle"
    assert pickle.loads(pickle.dumps(index)).query("cat food")[0].id == "pet"
    with pytest.raises(InputError, match=r"search\.load\(path, encoder=function\)"):
        search.load("index").query("car")
    assert get_ids(search.load("index").query("cat", ranker="bm25")) == ["pet"]
    with pytest.raises(InputError, match="other weights"):
        search.load("index", encoder=HashingEncoder(seed=1)).query("car")


def test_sync_encodes_only_new_passages():
    write_files({"notes/a.md": "intro\n\n# One\n\nfirst\n\n# Two\n\nsecond", "notes/b.md": "automobile"})
    encoder = HashingEncoder()
    index = search.index("notes", encoder=encoder, ranker="bm25")
    index.query("first")
    encoder.encoded_texts.clear()
    write_files({"notes/a.md": "intro\n\n# One\n\nfirst\n\n# Two\n\nedited", "notes/c.md": "lorry"})
    Path("notes/old").mkdir()
    Path("notes/b.md").rename("notes/old/b.md")
    synced = index.sync()
    last_words = [text.split()[-1] for text in encoder.encoded_texts if text != encoding._PROBE_TEXT]
    assert sorted(last_words) == ["edited", "lorry"]
    rebuilt = search.index("notes", encoder=encoder, ranker="bm25")
    np.testing.assert_array_equal(synced.encoder_vectors.vectors, rebuilt.encoder_vectors.vectors)


def test_interrupted_encoding_resumes(monkeypatch):
    monkeypatch.setattr(encoding, "_TEXTS_PER_STEP", 2)
    texts = [f"word{row}" for row in range(6)]
    interrupted = HashingEncoder()

    def encode_until_interrupt(batch):
        if len(interrupted.encoded_texts) > 4:
            raise KeyboardInterrupt
        return interrupted(batch)

    with pytest.raises(KeyboardInterrupt):
        search.index(texts, encoder=encode_until_interrupt, ranker="bm25", output="index")
    resumed = HashingEncoder()
    index = search.index(texts, encoder=resumed, ranker="bm25", output="index")
    assert sorted(interrupted.encoded_texts[1:] + resumed.encoded_texts[1:]) == texts
    assert index.query("word5", ranker="dense")[0].score == pytest.approx(1, abs=1e-3)
    assert [path.name for path in Path().iterdir()] == ["index"]


def test_precomputed_vectors():
    embeddings = dict(zip(DOCUMENTS, np.eye(3), strict=True))
    index = search.index(DOCUMENTS, embeddings=embeddings, ranker="bm25")
    assert get_ids(index.query("storm", embedding=[0, 0, 2])) == ["weather"]
    index = index.add({"new": "x"}, embeddings={"new": [0, 1, 1]})
    run = index.run({"q": "storm"}, embeddings={"q": [0, 0, 1]}, ranker="dense")
    assert run == {"q": pytest.approx({"weather": 1, "new": 0.5**0.5}, abs=1e-3)}
    for call, message in [
        (lambda: index.query("storm"), "pass the query's vector"),
        (lambda: index.query("storm", embedding=[1, 0]), r"shape \(1, 2\); expected \(1, 3\)"),
        (lambda: index.add({"other": "y"}), "pass `embeddings`"),
        (lambda: index.add({"other": "y"}, embeddings={}), "no vector for the document 'other'"),
        (lambda: index.add({"other": "y"}, embeddings={"other": [0, np.nan, 1]}), "not finite"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_command_records_the_model_and_refuses_other_weights(run_cli, monkeypatch):
    shutil.copytree(MODELS / "bi_encoder", "model")
    write_files({"notes/a.txt": "the cat", "notes/b.txt": "a dog", "elsewhere/c.txt": "rain"})
    run_cli("search index notes --encoder model --ranker bm25 -o index")
    monkeypatch.chdir("elsewhere")
    run_cli("search add ../index c.txt")
    model = encoders.load("../model")
    expected = model.score([("the cat", "a\nthe cat")])[0]
    scores = dict(
        line.split("\t")[:2] for line in run_cli("search query ../index the cat --ranker dense").out.splitlines()
    )
    assert float(scores["notes/a.txt"]) == pytest.approx(expected, abs=2e-3)
    arrays = load_file("../model/model.safetensors")
    save_file({name: array * 1.5 for name, array in arrays.items()}, "../model/model.safetensors")
    assert "has changed" in run_cli("search query ../index cat", 1).err
    write_files({"d.txt": "snow"})
    assert "other weights" in run_cli("search add ../index d.txt", 1).err


def test_text_past_the_length_limit_is_encoded_too():
    model = encoders.load(MODELS / "bi_encoder")
    texts = ["the cat " * 30 + ending for ending in ("a dog", "rain")]
    np.testing.assert_allclose(*model.embed(texts, warn_truncated=False), atol=1e-5)
    first, second, short = encoding.embed_passages(model, [*texts, "a dog"])
    assert not np.allclose(first, second, atol=1e-3)
    np.testing.assert_allclose(
        short / np.linalg.norm(short), model.embed(["a dog"], prompt="document", normalize=True)[0], atol=1e-5
    )
