"""The results of a benchmark run: saving, comparing and plotting them."""

import json
from dataclasses import asdict, dataclass

lazy from matplotlib.figure import Figure

from jaxnets.data.sources import open_source
from jaxnets.data.writing import write_text
from jaxnets.errors import InputError, escape_control_characters
from jaxnets.outputs import StrPath
lazy from jaxnets.figures import save_figure


@dataclass(frozen=True)
class Measurement:
    """One kernel's timing. The fields are the keys of `--json`.

    Attributes:
        size: A description of the shapes.
        unit: What the kernel processes, in the plural.
        compile_seconds: The time to trace and compile it.
        rate: The median throughput of five trials, in units per second.
        spread: The range of those trials, divided by `rate`.
        peak_bytes: The size of a call's arguments, results and scratch space.
        bound: The peak that the kernel comes closer to: "matrix" or "memory".
        share: The fraction of that peak which it reaches.
    """

    size: str
    unit: str
    compile_seconds: float
    rate: float
    spread: float
    peak_bytes: int
    bound: str
    share: float


@dataclass(frozen=True)
class Results:
    """A run: the device, JAX's version, the device's peak throughputs and each kernel's measurement."""

    device: str
    jax: str
    peaks: dict[str, float]
    kernels: dict[str, Measurement]

    def against(self, baseline: Results) -> dict[str, float]:
        """Return the speed-up over `baseline` of each kernel that both runs have."""
        names = [name for name in self.kernels if name in baseline.kernels]
        if not names:
            raise InputError("the two runs have no kernel in common")
        return {name: self.kernels[name].rate / baseline.kernels[name].rate for name in names}

    def save(self, path: StrPath) -> None:
        """Write the run as JSON."""
        write_text(path, [json.dumps(asdict(self), indent=1), "\n"])

    def plot(self, path: StrPath | None = None, baseline: Results | None = None) -> Figure:
        """Plot each kernel's percentage of its peak, or its speed-up over `baseline`."""
        if baseline is None:
            values = {name: 100 * measurement.share for name, measurement in self.kernels.items()}
            axis_label = "% of the device's peak"
        else:
            values = self.against(baseline)
            axis_label = f"times as fast as {escape_control_characters(baseline.device)}"
        figure = Figure(figsize=(7, 1 + 0.35 * len(values)))
        axes = figure.subplots()
        bars = axes.barh(list(values), list(values.values()))
        bar_labels = [f"{self.kernels[name].rate:,.0f} {self.kernels[name].unit}/s" for name in values]
        axes.bar_label(bars, bar_labels, padding=3, fontsize=8)
        axes.set_title(escape_control_characters(self.device), parse_math=False)
        axes.set_xlabel(axis_label, parse_math=False)
        axes.margins(x=0.3)
        axes.invert_yaxis()
        return save_figure(figure, path)


def load(path: StrPath) -> Results:
    """Open a run that `Results.save` wrote."""
    with open_source(path) as source:
        text = "".join(source.read_blocks("utf-8"))
    try:
        values = json.loads(text)
        kernels = {name: Measurement(**fields) for name, fields in values.pop("kernels").items()}
        if not all(measurement.rate > 0 for measurement in kernels.values()):
            raise ValueError("a rate is not above 0")
        return Results(**values, kernels=kernels)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{path} is not a run saved by `jaxnets bench`: {error}") from None
