import csv
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from corpus_makers import compute_topic_purity

from jaxnets.cli import run
from jaxnets.embeddings import WordVectors, load

COMMAND = [sys.executable, "-m", "jaxnets", "embed"]


@pytest.fixture
def run_embed(word_vectors, run_cli):
    word_vectors.save("m")
    return lambda arguments, status=0: run_cli(f"embed {arguments}", status)


def test_train_reports_what_it_does(run_embed, topics):
    Path("in.csv").write_text("\n".join(["body", *topics, "once twice twice"]))
    out, err = run_embed("train in.csv --field body -o new --dim 16 --epochs 2 --max-vocab 39 --json")
    assert "--min-count 5 removed 3 tokens of 2 words; --max-vocab removed" in err
    assert all(part in err for part in ["skipgram on", "words/s", "left", "loss"])
    assert json.loads(out)["history"] == load("new").history
    assert load("new").vectors.shape == (39, 16)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_one_core_and_standard_input_give_the_same_bits(run_embed, topics):
    Path("in.txt").write_text("\n".join(topics))
    assert run_embed("train in.txt -o here --epochs 3 --workers 2 --quiet") == ("", "")
    pinned = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); from jaxnets.cli import main; main()"
    arguments = shlex.split("embed train - -o there --epochs 3 --workers 2 -q")
    subprocess.run([sys.executable, "-c", pinned, *arguments], input="\n".join(topics), text=True, check=True)
    assert Path("here").read_bytes() == Path("there").read_bytes()


def test_a_directory_does_not_read_the_runs_own_output(run_embed, topics):
    Path("in").mkdir()
    Path("in/a.txt").write_text("\n".join(topics))
    for _ in range(2):
        assert "read 30,000 tokens" in run_embed("train in -o in/model --dim 4 --epochs 1").err


def test_similar_and_analogy(run_embed, word_vectors):
    word, score = word_vectors.similar("a1")[0]
    assert run_embed("similar m A1 -k 1").out == f"A1\t{word}\t{score:.4f}\n"
    assert json.loads(run_embed("similar m a1 b1 --json").out)["a1"][0] == {"word": word, "score": pytest.approx(score)}
    assert run_embed("analogy m a1 a2 b1 --within b2 c2").out.split()[::2] == ["b2", "c2"]


def test_evaluate(run_embed):
    Path("pairs").write_text("a1 a2 9\na1 b1 1\na1 zzz 5\n")
    Path("unknown").write_text("w x y z\n")
    assert run_embed("evaluate m pairs").out == "pairs\tspearman\t1.0000\t2 of 3 covered (67%)\n"
    assert json.loads(run_embed("evaluate m unknown --json").out)["unknown"]["accuracy"] is None


def test_events_give_a_table_of_neighbours(run_cli, topics):
    rows = sorted(
        (time, user, item) for user, line in enumerate(topics) for time, item in enumerate(line.upper().split())
    )
    Path("events.tsv").write_text("time\tuser\titem\n" + "".join("{}\t{}\t{}\n".format(*row) for row in rows))
    run_cli("embed train events.tsv --group-by user --order-by time -o m --dim 16 --epochs 5")
    assert "searching 100%" in run_cli("embed neighbours m -o near.csv -k 2").err
    model = load("m")
    _, *actual = csv.reader(Path("near.csv").read_text().splitlines())
    assert compute_topic_purity(model) == 1
    assert [row[:3] for row in actual] == [
        [word, neighbour, str(rank)] for word in model for rank, (neighbour, _) in enumerate(model.similar(word, 2), 1)
    ]


def test_compress_and_compare(run_embed, word_vectors):
    run_embed("compress m -o small")
    assert run_embed("similar small a1 -k 1").out.startswith("a1\ta")
    vectors = word_vectors.vectors.copy()
    vectors[word_vectors.index("a1")] = word_vectors["b1"]
    WordVectors.from_arrays(word_vectors.words, vectors).save("moved")
    assert run_embed("compare m moved -k 1").out.startswith("a1\t")


def test_a_projector_export_never_replaces_its_input(run_embed):
    run_embed("export m -o board --format projector")
    exported = Path("board/vectors.tsv").read_bytes()
    assert "also an input" in run_embed("export board/vectors.tsv -o board --format projector", 1).err
    assert Path("board/vectors.tsv").read_bytes() == exported


@pytest.mark.usefixtures("run_embed")
def test_a_query_imports_neither_jax_nor_pyarrow():
    script = "import sys; from jaxnets.cli import run; run('embed similar m a1'.split()); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "numpy" in modules
    assert not {"jax", "pyarrow", "scipy", "matplotlib"}.intersection(modules)


def test_export_and_plot(run_embed):
    run_embed("export m -o v.txt")
    assert Path("v.txt").read_text().startswith("40 16\n")
    assert run_embed("similar v.txt a1").out == run_embed("similar m a1").out
    run_embed("plot v.txt a1 b1 --neighbours 2 -o p.png")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("similar missing a1", "missing: No such file"),
        ("similar . a1", "Is a directory"),
        ("similar m a11", "did you mean 'a1'"),
        ("similar m a1 -k 0", "k must be"),
        ("evaluate m missing", "missing: no such file"),
        ("export m -o m", "also an input"),
        ("train missing -o new", "missing: no such file"),
        ("train m -o new", "binary file"),
        ("train m -o new --dim -3", "--dim must be"),
        ("train m -o new --encoding klingon", "not a text encoding"),
    ],
)
def test_bad_input_gets_one_line(run_embed, arguments, message):
    out, err = run_embed(arguments, status=1)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_bad_usage_exits_with_2():
    with pytest.raises(SystemExit, match="2"):
        run(["embed", "train", "text"])


def test_control_characters_are_escaped(run_embed):
    WordVectors.from_arrays(["a", "\x1b[2Jb\tc\n"], [[1], [1]]).save("escapes")
    assert run_embed("similar escapes a").out == "a\t\\x1b[2Jb\\tc\\n\t1.0000\n"


def test_skipped_input_is_reported(run_embed):
    Path("v").write_text("a 1 2\nb 2 1\na 3 4\n")
    assert run_embed("similar v a").err.startswith("note: v: 1 repeated")


def test_a_closed_pipe_is_no_error(run_embed):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, "similar", "m", "a1"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert result.stderr == b""
