"""Timing the kernels, and the device's peak throughput to compare them with."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxnets.bench.kernels import KERNEL_FACTORIES, Kernel, Workload
from jaxnets.bench.options import KERNELS, BenchOptions
from jaxnets.bench.results import Measurement, Results
from jaxnets.errors import check_choice
from jaxnets.nn.mixed_precision import dot
from jaxnets.options import accept_options
from jaxnets.resources import count_cores
from jaxnets.training.cluster import get_default_device
from jaxnets.training.options import PRECISIONS
from jaxnets.training.progress import Progress

_TRIAL_COUNT = 5
_WARMUP_TRIAL_COUNT = 2  # these also find how many calls fill a trial


class _Timing(NamedTuple):
    compile_seconds: float
    calls_per_second: np.ndarray
    peak_bytes: int


def _count_peak_bytes(compiled: jax.stages.Compiled) -> int:
    memory = compiled.memory_analysis()
    assert memory is not None
    new_output_bytes = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return memory.argument_size_in_bytes + memory.temp_size_in_bytes + new_output_bytes


def _time_workload(workload: Workload, seconds: float) -> _Timing:
    state, data = jax.block_until_ready(jax.device_put((workload.state, workload.data)))
    start_time = time.perf_counter()
    compiled = jax.jit(workload.function, donate_argnums=0).lower(state, *data).compile()
    compile_seconds = time.perf_counter() - start_time

    rates = []
    call_count = 1
    for _ in range(_WARMUP_TRIAL_COUNT + _TRIAL_COUNT):
        start_time = time.perf_counter()
        for _ in range(call_count):
            state, result = compiled(state, *data)
        jax.block_until_ready((state, result))
        rates.append(call_count / (time.perf_counter() - start_time))
        call_count = max(1, round(rates[-1] * seconds / _TRIAL_COUNT))
    return _Timing(compile_seconds, np.array(rates[_WARMUP_TRIAL_COUNT:]), _count_peak_bytes(compiled))


def measure_peaks(is_accelerator: bool, seconds: float) -> dict[str, float]:
    """Return the FLOP/s of a large matrix product in each precision, and under `memory` the bytes per second."""
    side = 8192 if is_accelerator else 1024
    matrix = np.random.default_rng(0).standard_normal((side, side), np.float32)
    peaks = {}
    for precision in PRECISIONS:
        product = Workload(lambda state, a: (state, dot(a, a)), None, (jnp.asarray(matrix, precision),))
        peaks[precision] = 2 * side**3 * float(_time_workload(product, seconds).calls_per_second.max())

    buffer = np.zeros(2**28 if is_accelerator else 2**25, np.float32)
    increment = Workload(lambda buffer: (buffer + 1, None), buffer, ())
    traffic_bytes = 2 * buffer.nbytes  # each element is read and written
    peaks["memory"] = traffic_bytes * float(_time_workload(increment, seconds).calls_per_second.max())
    return peaks


def _measure_kernel(kernel: Kernel, peaks: dict[str, float], seconds: float) -> Measurement:
    timing = _time_workload(kernel.workload, seconds)
    median_calls = float(np.median(timing.calls_per_second))
    rate = median_calls * kernel.item_count
    peak_fractions = {
        "matrix": rate * kernel.flops / peaks[kernel.precision],
        "memory": rate * kernel.memory_bytes / peaks["memory"],
    }
    bound = max(peak_fractions, key=peak_fractions.__getitem__)
    return Measurement(
        size=kernel.size,
        unit=kernel.unit,
        compile_seconds=timing.compile_seconds,
        rate=rate,
        spread=float(np.ptp(timing.calls_per_second)) / median_calls,
        peak_bytes=timing.peak_bytes,
        bound=bound,
        share=peak_fractions[bound],
    )


@accept_options(BenchOptions)
def run(kernels: Sequence[str] = KERNELS, *, options: BenchOptions) -> Results:
    """Time kernels on JAX's default device.

    Args:
        kernels: The names of the kernels. By default, all of them.

    Returns:
        Each kernel's measurement, with the device's peaks.
    """
    for name in kernels:
        check_choice("kernel", name, KERNELS)
    device = get_default_device()
    is_accelerator = device.platform != "cpu"
    device_name = device.device_kind if is_accelerator else f"cpu, {count_cores()} cores"
    progress = Progress(options.progress)
    progress.log_info(f"measuring the peaks of {device_name}")
    peaks = measure_peaks(is_accelerator, options.seconds / 2)
    measurements = {}
    for name in kernels:
        progress.log_info(f"measuring {name}")
        measurements[name] = _measure_kernel(KERNEL_FACTORIES[name](is_accelerator), peaks, options.seconds)
    return Results(device_name, jax.__version__, peaks, measurements)
