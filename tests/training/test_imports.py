import subprocess
import sys

SCRIPT = """
import sys
from jaxnets.training import LoopOptions
LoopOptions(epochs=2)
assert "numpy" not in sys.modules
import numpy as np
from jaxnets.training import Run, by_width, hold_out
Run(LoopOptions(output="model"))
by_width(np.arange(9))
hold_out(np.zeros(200, int), 0, np.arange(200) // 2)
assert not {"jax", "scipy"} & sys.modules.keys()
"""


def test_preparing_a_run_imports_neither_jax_nor_scipy():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
