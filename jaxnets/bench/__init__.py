"""The throughput of each kernel on this device: `run`, then `save`, `plot` or compare with `against`."""

lazy from jaxnets.bench.results import Measurement, Results, load
lazy from jaxnets.bench.timing import run

__all__ = ["Measurement", "Results", "load", "run"]
