"""`jaxnets bench`: this device's throughput on each kernel."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from jaxnets import bench
from jaxnets.bench.options import KERNELS, BenchOptions
from jaxnets.cli.commands import Argument, Command, make_output_argument
from jaxnets.cli.console import print_aligned, print_json
from jaxnets.errors import InputError
from jaxnets.options import Options, option
lazy from jaxnets.figures import check_image_path
lazy from jaxnets.serialization import check_result_output


@dataclass(frozen=True, kw_only=True)
class _BenchCommandOptions(Options):
    plot: str | None = option(None, "draw a chart", metavar="IMAGE")
    compare: Sequence[str] = option(
        (), "a saved run to compare with; given two, nothing is timed", metavar="FILE", nargs="+"
    )
    quiet: bool = option(False, "show no progress", flags=("-q", "--quiet"))


def _print_results(results: bench.Results, speed_ups: Mapping[str, float]) -> None:
    peaks = results.peaks
    products = ", ".join(f"{peaks[name] / 1e9:,.0f} GFLOP/s in {name}" for name in ("float32", "bfloat16"))
    print_aligned([[f"{results.device}, jax {results.jax}: {products}, {peaks['memory'] / 1e9:,.0f} GB/s"]])
    rows = [["kernel", "size", "compile", "throughput", "spread", "memory", "of peak", "speed-up" if speed_ups else ""]]
    for name, measurement in results.kernels.items():
        row = [
            name,
            measurement.size,
            f"{measurement.compile_seconds:.1f} s",
            f"{measurement.rate:,.0f} {measurement.unit}/s",
            f"{measurement.spread:.0%}",
            f"{measurement.peak_bytes / 1e6:,.0f} MB",
            f"{measurement.share:.0%} {measurement.bound}",
            f"{speed_ups[name]:.2f}x" if name in speed_ups else "",
        ]
        rows.append(row)
    print_aligned(rows)


def time_kernels(
    json: bool,
    kernels: Sequence[str] = KERNELS,
    output: str | None = None,
    plot: str | None = None,
    compare: Sequence[str] = (),
    quiet: bool = False,
    seconds: float | None = None,
) -> None:
    """Time each kernel on this device, or compare saved runs."""
    if len(compare) > 2:
        raise InputError("`compare` takes one saved run, or two")
    for path in filter(None, [output, plot]):
        check_result_output(path, compare)
    if plot is not None:
        check_image_path(plot)

    baseline = bench.load(compare[0]) if compare else None
    if len(compare) == 2:
        results = bench.load(compare[1])
    else:
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # a cache would hide the time to compile
        results = bench.run(kernels or KERNELS, seconds=seconds, progress=not quiet)
    if output is not None:
        results.save(output)
    if plot is not None:
        results.plot(plot, baseline)

    speed_ups = results.against(baseline) if baseline else {}
    if json:
        print_json(asdict(results) | ({"speed_up": speed_ups} if speed_ups else {}))
    else:
        _print_results(results, speed_ups)


COMMAND = Command(
    "bench",
    time_kernels,
    [
        Argument("kernels", f"by default, all of {', '.join(KERNELS)}", "KERNEL", nargs="*", is_path=False),
        make_output_argument("FILE", "save the run as JSON", required=False),
    ],
    [BenchOptions, _BenchCommandOptions],
    json=True,
)
