"""The options of `bench.run`."""

from dataclasses import dataclass

from jaxnets.options import Options, option

KERNELS = (
    "skipgram",
    "cbow",
    "mlp",
    "elman",
    "gru",
    "lstm",
    "cnn",
    "beam",
    "neighbours",
    "ranking",
    "clicks",
    "transformer",
)


@dataclass(frozen=True, kw_only=True)
class BenchOptions(Options):
    """How kernels are timed."""

    seconds: float = option(1.0, "how long to time each kernel for", maximum=600)
    progress: bool = option(False, "show progress on standard error", cli=False)
