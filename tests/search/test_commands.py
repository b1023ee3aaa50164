import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from search_collections import write_files

from jaxnets import search
from jaxnets.outputs import lock_output


def run_in_subprocess(*commands):
    """Return the commands' output, and the names of the modules that they imported."""
    program = (
        "import sys; from jaxnets.cli import run; "
        f"assert not any(run(command.split()) for command in {commands!r}); print(*sys.modules)"
    )
    *output, modules = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    return output, set(modules.split())


def test_query_gives_the_same_hits_without_jax(topic_index):
    topic_index.save("index")
    (output,), modules = run_in_subprocess("search query index aw1 --json")
    assert json.loads(output) == [hit.to_dict() for hit in topic_index.query("aw1")]
    assert {"jax", "scipy", "pyarrow"}.isdisjoint(modules)


def test_bm25_indexing_and_changes_import_no_jax(topic_index):
    topic_index.save("trained")
    write_files({"notes/a.md": "tea", "b.md": "coffee"})
    commands = ["index notes --ranker bm25 -o index", "add index b.md", "sync index", "add trained b.md"]
    _, modules = run_in_subprocess(*(f"search {command}" for command in commands))
    assert "jax" not in modules
    assert sorted(search.load("index")) == ["b.md", "notes/a.md"]


@pytest.mark.parametrize("command", ["remove index notes/a.md", "sync index"])
def test_interrupted_change_leaves_the_old_index(command, run_cli, monkeypatch):
    write_files({"notes/a.md": "tea", "notes/b.md": "coffee"})
    run_cli("search index notes --ranker bm25 -o index")
    write_files({"notes/c.md": "milk"})
    expected = Path("index").read_bytes()

    def interrupt(_descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", interrupt)
    run_cli(f"search {command}", 130)
    assert Path("index").read_bytes() == expected
    assert sorted(path.name for path in Path().iterdir()) == ["index", "notes"]
    Path("truncated").write_bytes(expected[:-9])
    assert "truncated or damaged" in run_cli("search query truncated tea", 1).err


def test_killed_sync_leaves_the_old_index_and_the_next_one_no_copy(run_cli):
    write_files({"notes/a.md": "tea"})
    run_cli("search index notes --ranker bm25 -o index")
    write_files({"notes/b.md": "milk"})
    program = (
        "import os, signal; from jaxnets.cli import run; "
        "os.fsync = lambda _: signal.raise_signal(signal.SIGKILL); run(['search', 'sync', 'index'])"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -signal.SIGKILL
    assert list(search.load("index")) == ["notes/a.md"]
    run_cli("search sync index")
    assert len(search.load("index")) == 2
    assert sorted(path.name for path in Path().iterdir()) == ["index", "notes"]


def test_add_waits_for_a_rebuild_and_keeps_it(run_cli):
    search.index({"old": "tea"}, ranker="bm25", output="index")
    write_files({"added.md": "milk"})
    adding = threading.Thread(target=run_cli, args=["search add index added.md"])
    with lock_output("index"):
        adding.start()
        adding.join(0.3)
        search.index({"rebuilt": "coffee"}, ranker="bm25", output="index")
    adding.join()
    assert sorted(search.load("index")) == ["added.md", "rebuilt"]


@pytest.mark.parametrize("id", ["my\u00a0note", "tab\there", "two words", "esc\x1b[31m"])
def test_printed_id_can_be_passed_back(id, run_cli):
    search.index({id: "zebra", "other": "tea"}, ranker="bm25", output="index")
    printed_id = run_cli("search query index zebra").out.split("\t")[0]
    assert printed_id.isprintable()
    assert printed_id in run_cli("search list index").out.splitlines()
    run_cli(f"search remove index '{printed_id}'")
    assert list(search.load("index")) == ["other"]


def test_store_where_list_passages_and_spelling(run_cli):
    write_files({"items.csv": 'id,text,price,owner\n1,"# Pot\n\nsteel kettle",30,ann\n2,glass kettle,20,bob\n'})
    assert "owner" in run_cli("search index items.csv --store price --ranker bm25 --b 0.5 -o index").err
    assert run_cli("search list index").out == "1\tprice=30\n2\tprice=20\n"
    assert json.loads(run_cli("search list index --where price<25 --json").out) == [
        {"id": "2", "fields": {"price": "20"}}
    ]
    captured = run_cli("search query index ketle --where price=30 --passages --json")
    (hit,) = json.loads(captured.out)
    assert hit.keys() == {"id", "score", "snippet", "passage", "span", "heading", "fields", "corrections"}
    assert (hit["heading"], hit["span"], hit["fields"]) == ("Pot", [0, 19], {"price": "30"})
    assert "'ketle'; searched for 'kettle'" in captured.err
    assert "with --store" in run_cli("search query index kettle --where owner=ann", 1).err
    assert run_cli("search query index 'kettle -glass' --operators --no-snippets").out.count("\n") == 1


@pytest.mark.usefixtures("xla_optimizations")
def test_end_to_end(run_cli, topic_documents):
    rows = "\n".join(json.dumps({"_id": id, "text": text}) for id, text in topic_documents.items())
    write_files({"documents.jsonl": rows, "my note.md": "zebra \x1b]0;title\x07\tstripes"})
    write_files({"queries.tsv": "1\taw1\n2\tzebra\n", "qrels": "1\t0\ta1\t1\n2\t0\tmy note.md\t2\n"})
    assert "language: german" in run_cli("search index documents.jsonl -o index --dim 32 --epochs 60 --language de").err
    run_cli("search add index 'my note.md'")
    id, _, snippet = run_cli("search query index zebra").out.splitlines()[0].split("\t")
    assert (id, snippet) == ("my note.md", r"zebra \x1b]0;title\x07 stripes")
    run_cli("search run index queries.tsv -o hybrid")
    Path("bm25").write_text(run_cli("search run index queries.tsv --ranker bm25 -k 1").out)
    results = json.loads(run_cli("search evaluate bm25 hybrid qrels -m R@100 --by-query --json").out)
    assert results["hybrid"]["by_query"] == {"R@100": {"1": 1, "2": 1}}
    assert results["hybrid"]["against_first"]["R@100"]["wins"] == 1
    assert run_cli("search evaluate hybrid qrels -m R@100").out == "R@100\t1.0000\n"
    assert "also an input" in run_cli("search run index queries.tsv -o queries.tsv", 1).err
    run_cli("search features index queries.tsv --qrels qrels --run hybrid --run bm25 -k 2 -o letor")
    label, query, *features, _, _, _, id = Path("letor").read_text().splitlines()[3].split()
    assert (label, query, len(features), features[-1], id) == ("2", "qid:2", 11, "11:1", "my%20note.md")
