import json
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxnets import bench
from jaxnets.bench import kernels, timing
from jaxnets.bench.options import KERNELS
from jaxnets.training.trees import get_param_shapes

EXPECTED_RESULT_SHAPES = {
    "beam": [(32, 5, 16), (32, 5)],
    "neighbours": [(128, 10), (128, 10)],
    "transformer": [(8, 128, 384)],
}


def test_a_run_is_printed_saved_and_compared(run_cli, monkeypatch):
    monkeypatch.setattr(timing, "measure_peaks", lambda *_: {"float32": 1e12, "bfloat16": 2e12, "memory": 1e18})
    assert "queries" in run_cli("bench neighbours --seconds 0.01 -o new.json").out
    results = bench.load("new.json")
    measurement = results.kernels["neighbours"]
    row_count = 100_000 if jax.default_backend() == "cpu" else 1_000_000
    assert measurement.bound == "matrix"
    assert measurement.share == pytest.approx(measurement.rate * 2 * row_count * 128 / 1e12)
    assert measurement.peak_bytes > 4 * row_count * 128
    replace(results, kernels={"neighbours": replace(measurement, rate=measurement.rate / 4)}).save("old.json")
    comparison = json.loads(run_cli("bench --compare old.json new.json --json --plot c.svg").out)
    assert comparison["speed_up"] == {"neighbours": 4}
    assert Path("c.svg").exists()
    assert "new.json" in run_cli("bench --compare old.json new.json -o new.json", 1).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("lstn", "kernel"), ("--compare other.json", "not a run saved"), ("--seconds 0", "--seconds")],
)
def test_bad_input(run_cli, arguments, message):
    Path("other.json").write_text('{"kernels": [1]}')
    assert message in run_cli(f"bench {arguments}", 1).err


def make_zero_params(init, config, seed):
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), get_param_shapes(init, config))


def list_shapes(tree):
    return [leaf.shape for leaf in jax.tree.leaves(tree)]


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_returns_its_next_state_or_its_result(name, monkeypatch):
    monkeypatch.setattr(kernels, "init_params", make_zero_params)
    workload = kernels.KERNEL_FACTORIES[name](False).workload
    state, result = jax.eval_shape(workload.function, workload.state, *workload.data)
    if name in EXPECTED_RESULT_SHAPES:
        assert list_shapes(result) == EXPECTED_RESULT_SHAPES[name]
    else:
        assert list_shapes(state) == list_shapes(workload.state) != []
