import io
from pathlib import Path


def test_the_commands_with_optimized_compilation(run_cli, monkeypatch, xla_optimizations):
    Path("d.csv").write_text("context,reply\n" + "ping,pong\nhi,hello\n" * 20)
    run_cli("respond train d.csv -o m --dim 8 --hidden 8 --context 1 --epochs 30")
    assert run_cli("respond reply m hi ping").out == "pong\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"hi\nping\n")))
    assert run_cli("respond reply m --json").out == '{"reply": "hello"}\n{"reply": "pong"}\n'
    assert "--seed is for a model trained with --model generate" in run_cli("respond reply m hi --seed 1", status=1).err
    assert "at least 10 different replies" in run_cli("respond evaluate m d.csv", status=1).err
