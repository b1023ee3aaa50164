import runpy
from pathlib import Path

SLIDES_DIRECTORY = Path(__file__).parents[2] / "experiments" / "slides"


def run_slide(name, **keywords):
    runpy.run_path(str(SLIDES_DIRECTORY / f"{name}.py"))["main"](**keywords)
    assert Path(f"build/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_the_delta_rule_classifies_every_pattern(capsys):
    run_slide("delta_rule")
    assert "16 of 16 patterns correct" in capsys.readouterr().out


def test_every_cell_recalls_a_token_over_a_short_distance(capsys):
    run_slide("recall", distances=[2], example_count=800)
    accuracies = dict(line.split("\t") for line in capsys.readouterr().out.splitlines()[1:])
    assert list(accuracies) == ["elman", "gru", "lstm"]
    assert min(map(float, accuracies.values())) > 0.9
