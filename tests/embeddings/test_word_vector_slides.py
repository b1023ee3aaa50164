import runpy
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "experiments/slides/word_vectors.py"


def test_the_textbook_cbow_fills_in_each_word(capsys):
    runpy.run_path(str(SCRIPT))["main"](step_count=100)
    output = capsys.readouterr().out
    assert "cos(newspaper, magazine) = 0.99" in output
    assert "you _ is → need" in output
    assert Path("build/word_vectors.png").exists()
