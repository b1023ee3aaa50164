"""Building, storing and sharing an index."""

import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from released.cases import DATA_DIRECTORY
from safetensors.numpy import save_file
from search_collections import get_ids

from jaxnets import InputError, search
from jaxnets.embeddings import WordVectors
from jaxnets.errors import InputWarning
from jaxnets.search.pretrained import open_pretrained


def test_three_documents_and_pretrained_vectors():
    vectors = WordVectors.from_arrays(["car", "automobile", "cat", "rain"], np.eye(3)[[0, 0, 1, 2]])
    with pytest.warns(InputWarning, match="1 documents have no words"):
        index = search.index(["fast cars", "a cat", "rain", ""], vectors=vectors, language="en", dim=8)
    assert [index.query(word, 100)[0].id for word in ("car", "automobiles", "cats")] == ["1", "1", "2"]
    with pytest.warns(InputWarning, match="no words"):
        retrained = index.add(["heavy rain today", "cat food bowl", "rain cloud", ""])
    assert retrained.scorer.coverage == 1
    assert retrained.query("automobiles")[0].id == "1"


@pytest.mark.parametrize("text", ["alone", "to be or not"])
def test_single_document(text):
    assert get_ids(search.index([text], dim=8, language="english").query(text)) == ["1"]


def test_model2vec_directory():
    model = {"type": "WordPiece", "vocab": {"[UNK]": 0, "car": 1, "##s": 2}, "unk_token": "[UNK]"}
    model |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    Path("tokenizer.json").write_text(json.dumps({"version": "1.0", "added_tokens": [], "model": model}))
    with pytest.raises(InputError, match="not a model2vec directory"):
        open_pretrained(".")
    save_file({"embeddings": np.eye(3, dtype=np.float16), "weights": np.array([1.0, 2, 3])}, "model.safetensors")
    assert open_pretrained(".").look_up(["cars", "dog"]).tolist() == [[0, 2, 3], [0, 0, 0]]


def test_bm25_index_has_no_dense_ranker():
    with pytest.raises(InputError, match="was built with `ranker='bm25'`"):
        search.index(["tea"], ranker="bm25").query("tea", ranker="dense")


def test_interrupted_training_resumes_to_the_same_index(topic_documents, topic_index):
    def interrupt(report):
        if report.step == 2:
            raise KeyboardInterrupt

    options = {"dim": 32, "epochs": 60, "output": "index", "checkpoint_every": 0}
    with pytest.raises(KeyboardInterrupt):
        search.index(topic_documents, callback=interrupt, **options)
    with pytest.raises(InputError, match="has changed"):
        search.index(topic_documents | {"a0": "aw1 aw2"}, resume=True, **options)
    steps = []
    search.index(topic_documents, resume=True, callback=lambda report: steps.append(report.step), **options)
    assert steps[0] == 2
    np.testing.assert_array_equal(search.load("index").term_vectors.vectors, topic_index.term_vectors.vectors)


def test_format_1_checkpoint_refuses_other_documents():
    shutil.copyfile(DATA_DIRECTORY / "checkpoints" / "search-default.checkpoint", "index.checkpoint")
    with pytest.raises(InputError, match="the documents have changed"):
        search.index(["other text"], output="index", resume=True, dim=4, epochs=12)


def test_index_is_shared_by_threads_and_pickled_after_queries(topic_index):
    topic_index.save("index")
    index = search.load("index")
    queries = [f'"{topic}w{word}" bw3' for topic in "abcd" for word in range(10)]

    def answer(query):
        return index.query(query, where="id!=a0")

    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(answer, queries))
    copy = pickle.loads(pickle.dumps(index))
    assert results == [copy.query(query, where="id!=a0") for query in queries]
    assert results == [topic_index.query(query, where="id!=a0") for query in queries]


def test_flipped_bit_is_reported_or_changes_no_answer(topic_index):
    topic_index.save("index")
    data = Path("index").read_bytes()
    expected = [hit.to_dict() for hit in topic_index.query("aw1 bw2")]
    error_count = 0
    for offset in np.random.default_rng(0).integers(len(data), size=60):
        Path("damaged").unlink(missing_ok=True)
        Path("damaged").write_bytes(data[:offset] + bytes([data[offset] ^ 4]) + data[offset + 1 :])
        try:
            assert [hit.to_dict() for hit in search.load("damaged").query("aw1 bw2")] == expected
        except InputError:
            error_count += 1
    assert error_count > 30
