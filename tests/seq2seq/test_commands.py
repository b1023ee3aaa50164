import json
from pathlib import Path


def test_the_commands_with_optimized_compilation(run_cli, xla_optimizations):
    Path("t.csv").write_text("typed,meant\n" + "teh,the\nred\x1b,red\x1b\n" * 40)
    Path("new.txt").write_text("teh\nred\x1b\n")
    options = "--hidden 16 --dim 8 --cell gru --epochs 30 --learning-rate 0.02"
    run_cli(f"seq2seq train t.csv -o m --source typed --target meant --level char {options}")
    assert run_cli("seq2seq predict m new.txt").out == "the\nred\\x1b\n"
    assert run_cli("seq2seq predict m new.txt --n-best 1").out.splitlines()[0].split("\t")[::2] == ["1", "the"]
    assert json.loads(run_cli("seq2seq evaluate m t.csv --json").out)["exact_match"] == 1
    run_cli("seq2seq plot m $teh^$ -o a.svg")
    assert Path("a.svg").exists()

    Path("other.csv").write_text("query\nteh\nred\x1b\n")
    assert "--source" in run_cli("seq2seq predict m other.csv", status=1).err
    assert run_cli("seq2seq predict m other.csv --source query").out == "the\nred\\x1b\n"
