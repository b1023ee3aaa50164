import runpy
from pathlib import Path

import jax
import numpy as np

SCRIPT_PATH = Path(__file__).parents[2] / "experiments/slides/sweep.py"


def test_sweep_trains_fifteen_runs_in_one_compilation(caplog):
    with jax.log_compiles():
        losses = runpy.run_path(str(SCRIPT_PATH))["main"](epochs=3)
    assert sum(message.startswith("Compiling jit(train)") for message in caplog.messages) == 1
    assert losses.shape == (3, 5, 3)
    assert len(np.unique(losses[..., -1])) == 15
    assert (losses[1, :, -1] < losses[1, :, 0]).all()
    assert Path("build/sweep.png").exists()
