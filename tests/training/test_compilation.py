import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnets.training import fit
from jaxnets.training.compilation import PendingProgram, choose_compiler_options

needs_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU's programs are left unoptimised")


def trace_scan(length):
    def iterate_tanh(x):
        return jax.lax.scan(lambda state, _: (jnp.tanh(state), None), x, length=length)[0]

    return jax.jit(iterate_tanh).trace(np.ones(1000, np.float32))


@needs_cpu
@pytest.mark.parametrize(
    ("length", "step_count", "level"), [(10, 10, 0), (10, 1000, 1), (10_000, 1, 1), (10_000, 1000, None)]
)
def test_steps_and_scans_both_count_as_work(length, step_count, level):
    assert choose_compiler_options(trace_scan(length), step_count).get("xla_backend_optimization_level") == level


@pytest.mark.parametrize("step_count", [1, 10**4, 10**9])
def test_a_program_gives_the_same_result_at_every_level(step_count):
    program = PendingProgram(trace_scan(2), step_count).wait_until_compiled()
    np.testing.assert_allclose(program(np.ones(1000, np.float32)), np.tanh(np.tanh(1)), rtol=1e-6)


def test_runs_that_differ_in_rate_epochs_and_seed_share_a_program(monkeypatch):
    programs = []

    def record_program(traced, step_count):
        programs.append(traced.lower().as_text())
        return PendingProgram(traced, step_count)

    def compute_losses(weight, x, key):
        return (weight * x - 1) ** 2

    monkeypatch.setattr("jaxnets.training.job.PendingProgram", record_program)
    first = fit(compute_losses, 0.0, np.ones(8), learning_rate=0.01, epochs=1)
    second = fit(compute_losses, 0.0, np.ones(8), learning_rate=0.02, epochs=2, seed=1)
    assert programs[0] == programs[1]
    # Adam's steps have the size of the rate: the peak, then half of it.
    assert (first.params, second.params) == pytest.approx((0.01, 0.03), rel=0.01)


def test_a_run_may_have_more_steps_than_an_int32_holds():
    def compute_losses(weight, x, key):
        return (weight * x - 1) ** 2

    fitted = fit(compute_losses, 0.0, np.ones(3000), batch_size=1, epochs=10**6, callback=lambda report: True)
    assert fitted.params > 0
