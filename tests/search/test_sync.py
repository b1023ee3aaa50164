import os
import shutil
from pathlib import Path

import pytest
from released.cases import DATA_DIRECTORY
from search_collections import write_files

from jaxnets import InputError, search
from jaxnets.data.collection import CollectionReader
from jaxnets.errors import InputWarning
from jaxnets.search import sources

NOTES = {"notes/a.md": "apples", "notes/b.md": "bananas", "notes/deep/c.md": "cherries", "notes/d.md": "dates"}


def get_texts(index):
    return {id: index[id] for id in index}


@pytest.fixture(autouse=True)
def trust_fresh_timestamps(monkeypatch):
    monkeypatch.setattr(sources, "_TIMESTAMP_RESOLUTION_NS", -(10**9))


@pytest.fixture
def index():
    write_files(NOTES)
    search.index("notes", ranker="bm25", output="index")
    return search.load("index")


def test_new_changed_renamed_and_deleted_files(index, monkeypatch):
    write_files({"notes/a.md": "apricots", "notes/new.md": "nectarines"})
    Path("notes/b.md").rename("notes/deep/renamed.md")
    Path("notes/d.md").unlink()
    read_names = []
    read_files = CollectionReader.read_files

    def record_files(reader, files):
        read_names.extend(Path(file.path).name for file in files)
        return read_files(reader, files)

    monkeypatch.setattr(CollectionReader, "read_files", record_files)
    monkeypatch.chdir("notes/deep")
    assert get_texts(index.sync()) == {
        "notes/a.md": "apricots",
        "notes/new.md": "nectarines",
        "notes/deep/renamed.md": "bananas",
        "notes/deep/c.md": "cherries",
    }
    assert sorted(read_names) == ["a.md", "new.md", "renamed.md"]


def test_sync_without_changes_writes_nothing(index):
    assert index.sync(output="copy") is index
    assert not Path("copy").exists()


@pytest.mark.parametrize("private_path", ["notes/private", "notes/private/a.md"])
def test_private_file_makes_the_index_private(index, private_path):
    assert index.file_mode & 0o044
    write_files({"notes/private/a.md": "password"})
    Path(private_path).chmod(0o700)
    index.sync(output="index")
    assert Path("index").stat().st_mode & 0o777 == 0o600


def test_index_inside_its_source(run_cli):
    write_files(NOTES)
    run_cli("search index notes --ranker bm25 -o notes/index")
    assert run_cli("search sync notes/index").err == "notes/index had 4 documents, and now has 4\n"


def test_change_within_the_timestamp_resolution_is_seen(monkeypatch):
    monkeypatch.setattr(sources, "_TIMESTAMP_RESOLUTION_NS", 10**12)
    write_files(NOTES)
    index = search.index("notes", ranker="bm25")
    assert set(index.provenance.files.signatures) == {sources.UNKNOWN_SIGNATURE}
    status = Path("notes/a.md").stat()
    Path("notes/a.md").write_text("APPLES")
    os.utime("notes/a.md", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert index.sync()["notes/a.md"] == "APPLES"


def test_removed_documents_stay_removed_and_others_stay_in(index):
    index = index.add({"memo": "mangoes"}).remove(["notes/a.md", "notes/b.md"])
    Path("notes/a.md").write_text("apples, edited")
    Path("notes/b.md").rename("notes/renamed.md")
    assert set(index.sync()) == {"memo", "notes/deep/c.md", "notes/d.md"}
    restored = index.add("notes/a.md")
    Path("notes/a.md").write_text("apples again")
    assert restored.sync()["notes/a.md"] == "apples again"


def test_removing_a_copy_does_not_hide_the_original(index):
    shutil.copy("notes/a.md", "notes/copy.md")
    index = index.sync().remove("notes/copy.md")
    Path("notes/a.md").rename("notes/moved.md")
    assert {id for id, text in get_texts(index.sync()).items() if text == "apples"} == {"notes/moved.md"}


def test_rows_of_a_table_with_its_recorded_options():
    Path("items.csv").write_text("sku,name,price\n1,tea,3\n2,cup,4\n3,pot,5\n4,lid,1\n")
    index = search.index("items.csv", ranker="bm25", id="sku", field="name", store="price").remove("3")
    Path("items.csv").write_text("sku,name,price\n1,tea,30\n3,teapot,5\n4,lid,1\n5,mug,6\n")
    for previous in (index, index.add("items.csv", id="sku", field="name", store="price").remove("3")):
        synced = previous.sync()
        assert get_texts(synced) == {"1": "tea", "4": "lid", "5": "mug"}
        assert list(synced.list_documents(where="price>10")) == ["1"]


def test_removed_line_stays_removed_when_it_moves():
    Path("log.txt").write_text("one\nsecret\nthree\n")
    index = search.index("log.txt", ranker="bm25", format="lines").remove("log.txt:2")
    Path("log.txt").write_text("zero\none\nsecret\nthree\n")
    assert get_texts(index.sync()) == {"log.txt:1": "zero", "log.txt:2": "one", "log.txt:4": "three"}


def test_document_that_replaced_a_row_stays():
    Path("items.csv").write_text("id,text\n1,tea\n2,cup\n")
    index = search.index("items.csv", ranker="bm25").add({"1": "green tea"})
    Path("items.csv").write_text("id,text\n1,tea\n2,large cup\n")
    with pytest.warns(InputWarning, match="kept 1 documents, such as '1'"):
        assert get_texts(index.sync()) == {"1": "green tea", "2": "large cup"}


def test_missing_source_is_an_error_until_it_is_replaced(index):
    Path("moved").mkdir()
    Path("notes").rename("moved/notes")
    with pytest.raises(InputError, match=r"source .*notes is missing"):
        index.sync()
    Path("notes").mkdir()
    with pytest.raises(InputError):
        index.sync()
    Path("notes").rmdir()
    os.chdir("moved")
    assert get_texts(index.sync("notes").sync()) == NOTES


def test_moved_source_keeps_its_globs():
    write_files(NOTES)
    index = search.index("notes", ranker="bm25", exclude="deep")
    Path("notes").rename("renamed")
    assert set(index.sync("renamed")) == {"renamed/a.md", "renamed/b.md", "renamed/d.md"}


def test_deleted_file_that_was_named_is_dropped():
    write_files({"a.md": "apples", "b.md": "bananas"})
    index = search.index(["a.md", "b.md"], ranker="bm25")
    Path("b.md").unlink()
    assert list(index.sync().sync()) == ["a.md"]


def test_damaged_file_keeps_its_last_version(index):
    Path("notes/a.md").write_bytes(b"\0\1\2\xff" * 100)
    Path("notes/broken.pdf").write_bytes(b"%PDF-1.7 truncated")
    with pytest.warns(InputWarning) as warnings:
        assert get_texts(index.sync()) == NOTES
    assert "broken.pdf" in " ".join(str(warning.message) for warning in warnings)


def test_globs_and_html_apply_to_later_files():
    write_files(NOTES)
    index = search.index("notes", ranker="bm25", include=["*.md", "*.html"], exclude="deep")
    page = "<title>Figs</title><script>tracker()</script><nav>menu</nav><h2>Ripening</h2><p>Wait for autumn."
    write_files({"notes/deep/e.md": "elderberries", "notes/f.txt": "figs", "notes/g.html": page})
    synced = index.sync()
    assert set(synced) == {"notes/a.md", "notes/b.md", "notes/d.md", "notes/g.html"}
    assert synced.query("autumn")[0].heading == "Ripening"
    assert set(index.add("notes")) == set(synced)
    assert "tracker" not in synced["notes/g.html"]


def test_index_without_sources_asks_for_them():
    index = search.load(DATA_DIRECTORY / "models" / "search-default.model")
    with pytest.raises(InputError, match="records no sources"):
        index.sync()
    write_files({"items.csv": "id,text\nd0,zebra\n"})
    with pytest.warns(InputWarning, match=f"{len(index) - 1} documents come from none of the sources"):
        synced = index.sync("items.csv")
    assert (len(synced), synced["d0"]) == (len(index), "zebra")
    assert get_texts(synced.sync()) == get_texts(synced)


def test_redirected_link_is_followed():
    write_files({"v1/a.md": "old", "v2/a.md": "new"})
    Path("current").symlink_to("v1")
    index = search.index("current", ranker="bm25")
    Path("current").unlink()
    Path("current").symlink_to("v2")
    assert get_texts(index.sync()) == {"current/a.md": "new"}
