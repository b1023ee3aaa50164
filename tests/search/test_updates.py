"""`add` and `remove`."""

import io
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from released.cases import DATA_DIRECTORY
from search_collections import get_ids, make_topic_documents, write_files

from jaxnets import InputError, search
from jaxnets.search.fusion import FusionConfig
from jaxnets.serialization.migrations.search import FUSION_SETTINGS


def test_adding_replacing_and_removing(topic_index, topic_documents):
    changed = topic_index.add({"x 1": "zebra aw1", "x2": "zebra aw1", "a0": "yak"}).remove("b0")
    assert len(changed) == 121
    assert (changed["a0"], topic_index["a0"]) == ("yak", topic_documents["a0"])
    assert "b0" not in changed
    assert get_ids(changed.query("zebra", 2)) == ["x2", "x 1"]  # a tie goes to the greater id
    assert changed.query("yak")[0].id == "a0"
    assert "yak" not in changed.remove(["a0"]).terms
    assert "8" in topic_index.add({"7": "p"}).add(["q"])
    restored = changed.remove(["x 1", "x2"]).add(topic_documents)
    assert restored.run(["aw1 bw2"], ranker="dense")["1"] == pytest.approx(
        topic_index.run(["aw1 bw2"], ranker="dense")["1"], abs=1e-5
    )
    with pytest.raises(InputError, match="no document 'z'"):
        topic_index.remove("z")
    with pytest.raises(InputError, match="every document"):
        topic_index.remove(list(topic_index))


@pytest.mark.parametrize("seed", range(3))
def test_any_series_of_changes_equals_a_rebuild(seed):
    generator = np.random.default_rng(seed)
    words = ["the", "running", "runs", "café", "max_size", "東京", "\n\n# Heading\n\n", *map("w{}".format, range(30))]

    def make_documents(count):
        ids = generator.choice(["a", "a b", "a!", "é", "Z", *map(str, range(25))], count, replace=False).tolist()
        return {id: " ".join(["tea", *generator.choice(words, generator.integers(15))]).strip() for id in ids}

    documents = make_documents(10)
    index = search.index(documents, ranker="bm25", language="english")
    for _ in range(5):
        added = make_documents(4)
        documents |= added
        removed_ids = generator.choice(list(documents), 2, replace=False).tolist()
        documents = {id: text for id, text in documents.items() if id not in removed_ids}
        index.add(added, retrain=False).remove(removed_ids, retrain=False, output="index")
        index = search.load("index")
    expected = search.index(documents, ranker="bm25", language="english")
    assert {id: index[id] for id in index} == documents
    assert list(index) == list(expected)
    assert list(index.terms) == list(expected.terms)
    assert list(index.lexicon.words) == list(expected.lexicon.words)
    np.testing.assert_array_equal(index.lexicon.word_counts, expected.lexicon.word_counts)
    for name in ("offsets", "passages", "frequencies", "positions", "weights"):
        np.testing.assert_array_equal(getattr(index.lexicon.postings, name), getattr(expected.lexicon.postings, name))
    assert [hit.to_dict() for hit in index.query("tea w1", passages=True)] == [
        hit.to_dict() for hit in expected.query("tea w1", passages=True)
    ]


def test_index_is_retrained_once_it_has_doubled(topic_documents):
    small = search.index({"x": "ein Haus", "y": "rot"}, dim=32)
    grown = small.add(topic_documents)
    assert grown.scorer.coverage == 1
    assert len(grown.term_vectors.term_ids) > 160
    assert grown.add(make_topic_documents("e", 100)).scorer.coverage < 1

    queries = ["aw1 bw2", "cw5 dw7"]
    for untrained in (
        small.add(topic_documents, retrain=False),
        replace(small, is_finetuned=True).add(topic_documents),
    ):
        np.testing.assert_array_equal(untrained.term_vectors.vectors, small.term_vectors.vectors)
        assert list(map(list, untrained.run(queries).values())) == list(
            map(list, untrained.run(queries, ranker="bm25").values())
        )


def test_changed_fields_do_not_count_as_new_text(topic_index, topic_documents):
    rows = [{"id": id, "text": text, "price": 3} for id, text in topic_documents.items()]
    assert topic_index.add(rows, store="price", retrain=False).scorer.coverage == 1


def test_guessed_language_is_guessed_again():
    english = ["The cats are running to the houses", "They have been there for many years"]
    assert search.index(["xyz"], ranker="bm25").add(english).language == "english"
    assert search.index(["xyz"], ranker="bm25", language="none").add(english).language == "none"


def test_remove_leaves_no_trace_in_the_file():
    write_files({"notes/a.md": "merge the branches", "zanzibar.md": "# Quokka\n\nmerging with xylophones"})
    index = search.index(["notes", "zanzibar.md"], dim=4, epochs=1, language="english")
    index.add([{"id": "pangolin", "text": "merge", "owner": "mallory"}], store="owner", retrain=False, output="index")
    secrets = [b"zanzibar", b"quokka", b"xylophon", b"merging", b"pangolin", b"mallory"]
    assert all(secret in Path("index").read_bytes().lower() for secret in secrets)
    search.load("index").remove(["zanzibar.md", "pangolin"], output="index")
    assert not any(secret in Path("index").read_bytes().lower() for secret in secrets)
    assert get_ids(search.load("index").query("merge")) == ["notes/a.md"]


def test_file_keeps_its_id_from_any_directory(monkeypatch):
    write_files({"notes/a.md": "tea", "one/README.md": "first", "two/README.md": "second"})
    index = search.index("notes", ranker="bm25")
    root = Path.cwd()
    for directory, path in [("notes", "."), ("one", "../notes/a.md"), ("one", "README.md"), ("two", "README.md")]:
        monkeypatch.chdir(root / directory)
        index = index.add(path)
    assert {id: index[id] for id in index} == {"notes/a.md": "tea", "README.md": "first", "two/README.md": "second"}


def test_piped_documents_do_not_replace_each_other(monkeypatch):
    index = search.index(["tea"], ranker="bm25")
    for text in ("first", "second"):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        index = index.add("-")
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, b"third")
    os.close(write_descriptor)
    index = index.add(Path(f"/dev/fd/{read_descriptor}"))
    os.close(read_descriptor)
    assert sorted(index[id] for id in index) == ["first", "second", "tea", "third"]
    assert index.provenance.list_sources() == []


def test_index_is_no_more_readable_than_its_documents():
    write_files({"public.txt": "tea", "private.txt": "password"})
    Path("public.txt").chmod(0o644)
    Path("private.txt").chmod(0o600)
    search.index("private.txt", ranker="bm25").save("built")
    search.index("public.txt", ranker="bm25").add("private.txt").save("added")
    search.load("added").save("copied")
    assert {Path(name).stat().st_mode & 0o777 for name in ("built", "added", "copied")} == {0o600}


@pytest.mark.parametrize("name", ["search-default", "search-pretrained", "search-long"])
def test_format_1_index_can_be_changed_and_saved(name):
    shutil.copyfile(DATA_DIRECTORY / "models" / f"{name}.model", "index")
    released = search.load("index")
    queries = ["cold coffee", "river boats"]
    released.add({"new": "zebra coffee"}, output="index")
    assert search.load("index").query("zebra")[0].id == "new"
    restored = search.load("index").remove("new")
    assert (restored.analyzer.version, restored.fusion) == (1, FusionConfig(**FUSION_SETTINGS))
    for actual, expected in zip(restored.run(queries).values(), released.run(queries).values(), strict=True):
        assert actual == pytest.approx(expected, abs=1e-5)
