"""`jaxnets classify`, and the experiment that uses it."""

import json
import runpy
from pathlib import Path

import pytest


def test_classify(run_cli, topics):
    Path("t.tsv").write_text("Topic\tbody\n" + "".join(f"{line[0]}\t{line}\n" for line in topics[:300]))
    Path("new.jsonl").write_text('{"body": "c1 c2"}\n{"body": "a3"}\n')
    assert "--label" in run_cli("classify train t.tsv -o m", 1).err
    captured = run_cli("classify train t.tsv -o m --label topic --field body --epochs 20")
    assert "read 'body' as text" in captured.err
    summary, class_table = captured.out.split("\n\n")
    assert summary.startswith("accuracy\t1.0000\nmacro F1\t1.0000\nAUC\t1.0000\nmajority baseline\t0.2")
    assert class_table.startswith("class\tprecision\trecall\tF1\trows\na\t1.0000")

    assert run_cli("classify predict m new.jsonl").out == "c\na\n"
    header, first_row, _ = run_cli("classify predict m new.jsonl --probabilities").out.splitlines()
    assert header.split() == ["label", *"abcde"]
    assert float(first_row.split()[3]) > 0.5
    assert run_cli("classify explain m new.jsonl -k 1").out.splitlines()[1].startswith("a\ta3 (+")
    assert json.loads(run_cli("classify evaluate m t.tsv --json").out)["rows"] == 300


def test_each_task_prints_one_line_for_each_row(run_cli):
    rows = [(f"tea w{row}", "1.5", "a|b") if row % 2 else (f"milk w{row}", "0.5", "") for row in range(200)]
    Path("t.csv").write_text("\n".join(["text,price,tags", *map(",".join, rows)]))
    Path("new.txt").write_text("tea w1\nmilk w2\n")
    predict = "classify predict m new.txt --format text"

    assert "--task regression" in run_cli("classify train t.csv -o m --label price", 1).err
    assert "RMSE of the mean\t0.5" in run_cli("classify train t.csv -o m --label price --task regression").out
    assert list(map(float, run_cli(predict).out.split())) == pytest.approx([1.5, 0.5], abs=0.15)

    run_cli("classify train t.csv -o m --label price --task classes")
    assert run_cli(predict).out == "1.5\n0.5\n"

    assert "majority baseline\t0.5" in run_cli("classify train t.csv -o m --label tags --task multilabel").out
    assert run_cli(predict).out == "a|b\n\n"


def test_the_phrases_experiment_runs(capsys):
    script = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "slides" / "phrases.py"))
    script["main"](max_file_count=4, filter_count=4, epochs=1)
    assert capsys.readouterr().out.count(" → ") == 2
    assert Path("build/phrases.png").stat().st_size
