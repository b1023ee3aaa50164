import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from jaxnets import embeddings
from jaxnets.cli.console import print_rows

COMMAND = f"{sys.executable} -m jaxnets"


def run_shell(command, **environment):
    return subprocess.run(command, shell=True, capture_output=True, text=True, env=os.environ | environment)


@pytest.fixture
def vector_file():
    Path("v.txt").write_text("2 2\ntea 1 0\nmilk 1 1\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_gives_one_line(vector_file):
    result = run_shell(f"{COMMAND} embed similar v.txt tea > /dev/full")
    assert result.returncode == 1
    assert result.stderr.splitlines() == ["jaxnets: [Errno 28] No space left on device"]


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_an_unusable_standard_error_loses_no_model(topics, redirection):
    Path("t.txt").write_text("\n".join(topics[:200]))
    assert run_shell(f"{COMMAND} embed train t.txt -o m --dim 4 --epochs 1 {redirection}").returncode == 0
    assert len(embeddings.load("m")) == 40


def test_a_corrupt_compilation_cache_entry_is_replaced(monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    model_path = Path(__file__).parents[1] / "released/data/first/ranker-1.model"
    Path("rows.txt").write_text("0 qid:1 1:4 2:2\n")
    command = f"{COMMAND} rank predict {model_path} rows.txt --json"
    environment = {"XDG_CACHE_HOME": str(Path.cwd()), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    expected = json.loads(run_shell(command, **environment).stdout)
    entries = list(Path("jaxnets").glob("*-cache"))
    assert entries
    for entry in entries:
        entry.write_bytes(b"corrupt")
    result = run_shell(command, **environment)
    assert (json.loads(result.stdout), result.stderr) == (expected, "")
    assert all(entry.read_bytes() != b"corrupt" for entry in entries)


def test_an_output_is_no_more_readable_than_its_input(run_cli, vector_file):
    Path("v.txt").chmod(0o600)
    run_cli("embed plot v.txt tea milk -o words.svg")
    assert Path("words.svg").stat().st_mode & 0o777 == 0o600
    Path("later").touch()
    assert Path("later").stat().st_mode & 0o044


def test_an_error_names_the_option_or_the_parameter(run_cli):
    assert "--min-count must be an integer of at least 1" in run_cli("embed train t -o m --min-count 0", 1).err
    with pytest.raises(ValueError, match="`min_count` must be an integer of at least 1"):
        embeddings.train("t", min_count=0)


def test_a_bad_plot_is_refused_before_training(run_cli):
    assert "can't write an image" in run_cli("lm train missing -o m --plot curve.txt", 1).err
    Path("text.svg").write_text("words")
    assert "it is also an input" in run_cli("lm train text.svg -o m --plot text.svg", 1).err


def test_printed_cells_stay_text(capsys):
    print_rows([["=1+1", "@SUM(A1)", "-2+3|cmd!A0", "red\x1b"], ["+1", "@name", "-ing", "=", "a\u00a0b", -0.5]])
    assert capsys.readouterr().out.splitlines() == [
        "'=1+1\t'@SUM(A1)\t'-2+3|cmd!A0\tred\\x1b",
        "+1\t@name\t-ing\t=\ta\u00a0b\t-0.5000",
    ]
