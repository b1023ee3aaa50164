"""The benchmarks' command line, process timing and peer environments.

Each area has one script here, named like its page in `docs/benchmarks/`. The script lists its parts and calls
`run_benchmark`, which stores each part's rows in `experiments/results/AREA/PART.json` and updates the page's tables.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from statistics import median

import psutil
from report import PROJECT_DIRECTORY, Row, get_results_path, update_page

WORK_DIRECTORY = PROJECT_DIRECTORY / "build" / "benchmarks"
JAXNETS = str(Path(sys.executable).with_name("jaxnets"))

_PEER_SCRIPT_DIRECTORY = Path(__file__).resolve().parent / "peers"
_THREAD_LIMIT_PREFIXES = ("OPENBLAS_", "OMP_")
_MAX_RSS_BYTES = 1 if sys.platform == "darwin" else 1024  # the unit of `ru_maxrss`
_VECTOR_EXTENSIONS = {"avx512f": "AVX-512", "avx2": "AVX2"}

# A child inherits its parent's peak resident memory, so a small intermediate process starts the command.
_MEASURE_PROGRAM = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_LIST_PACKAGES_PROGRAM = """
import importlib.metadata, json
print(json.dumps({package.name.lower(): package.version for package in importlib.metadata.distributions()}))
"""

type Command = Sequence[object]
"""A program and its arguments. Each is converted with `str`."""


@dataclass(frozen=True)
class Measurement:
    """A row of results, in the layout that the `timings` and `scores` tables read.

    Attributes:
        task: What was run.
        tool: What ran it. Times are compared with those of the tool named `jaxnets` on the same task.
        seconds: The wall time, or 0 where only quality is measured.
        result: A description of the quality for `timings`, or `{column: number}` for `scores`.
    """

    task: str
    tool: str
    seconds: float = 0
    result: object = ""


@dataclass(frozen=True)
class ProcessResult:
    """The wall time, peak resident memory and standard output of a process."""

    seconds: float
    megabytes: int
    output: str


def time_process(*command: object) -> ProcessResult:
    """Run a command with no compilation cache and no limit on BLAS threads."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_THREAD_LIMIT_PREFIXES)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start would compile every module again
    environment["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    arguments = [sys.executable, "-c", _MEASURE_PROGRAM, *map(str, command)]
    *output_lines, usage_line = subprocess.check_output(arguments, env=environment, text=True).splitlines()
    seconds, max_rss = map(float, usage_line.split())
    return ProcessResult(round(seconds, 3), round(max_rss * _MAX_RSS_BYTES / 1e6), "\n".join(output_lines))


def time_interleaved(commands: Mapping[str, Command], repeat_count: int = 3) -> dict[str, list[ProcessResult]]:
    """Run the commands in alternation, so that a change in the host's load affects all of them alike."""
    results: dict[str, list[ProcessResult]] = {name: [] for name in commands}
    for _ in range(repeat_count):
        for name, command in commands.items():
            results[name].append(time_process(*command))
    return results


def compute_median_seconds(results: Iterable[ProcessResult]) -> float:
    return median(result.seconds for result in results)


@dataclass
class Context:
    """What a part needs: the data, and the peers.

    Attributes:
        data_directory: The public data sets, laid out as `docs/benchmarks.md` lists them.
        area: The name of the script's page.
        peer_packages: The packages that the peers' scripts import.
        base_python: The interpreter that the peers' environment is created from.
        peer_environment: An existing virtual environment to use instead.
        used_peer: Whether the current part has asked for a peer's command.
    """

    data_directory: Path
    area: str
    peer_packages: Sequence[str]
    base_python: str
    peer_environment: Path | None
    used_peer: bool = field(default=False, init=False)

    def _install_peers(self) -> Path:
        """Return the peers' interpreter. The first call creates their environment."""
        if self.peer_environment is None:
            environment = WORK_DIRECTORY / "environments" / self.area
            subprocess.run([self.base_python, "-m", "venv", environment], check=True)
            subprocess.run([environment / "bin/pip", "install", "--quiet", *self.peer_packages], check=True)
            self.peer_environment = environment
        return self.peer_environment.absolute() / "bin/python"

    def get_peer_command(self, name: str) -> list[object]:
        """Return the command that runs `peers/NAME_peer.py` in the peers' environment."""
        self.used_peer = True
        return [self._install_peers(), _PEER_SCRIPT_DIRECTORY / f"{name}_peer.py"]

    def describe_peers(self) -> str:
        """Return the names and versions of `peer_packages`."""
        versions = json.loads(subprocess.check_output([self._install_peers(), "-c", _LIST_PACKAGES_PROGRAM]))
        return ", ".join(f"{name} {versions[name.lower()]}" for name in self.peer_packages if name.lower() in versions)


type Part = Callable[[Context], Iterable[Measurement | Row]]
"""A generator of results. A row is a `Measurement`, or any JSON object that a custom table reads."""


def _describe_processor() -> str:
    cpu_info = Path("/proc/cpuinfo")
    if not cpu_info.exists():
        return platform.processor()
    entries = (line.partition(":") for line in cpu_info.read_text().splitlines())
    values = {key.strip(): value.strip() for key, _, value in entries}
    name = values.get("model name", platform.machine())
    extensions = [label for flag, label in _VECTOR_EXTENSIONS.items() if flag in values.get("flags", "").split()]
    return f"{name} ({extensions[0]})" if extensions else name


def save_results(area: str, part_name: str, rows: Sequence[Row], peer_versions: str = "") -> None:
    """Store a part's rows with a description of this machine."""
    machine = {
        "date": time.strftime("%Y-%m-%d"),
        "processor": _describe_processor(),
        "architecture": platform.machine(),
        "cores": os.process_cpu_count(),
        "gigabytes": round(psutil.virtual_memory().total / 1e9),
        "python": platform.python_version(),
        "jax": version("jax"),
        "peer": peer_versions,
    }
    path = get_results_path(area, part_name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"machine": machine, "results": rows}, indent=1) + "\n")


def run_benchmark(
    area: str, description: str | None, parts: Mapping[str, Part], peer_packages: Sequence[str] = ()
) -> None:
    """Run the parts that the command line names, store their results and update the area's page.

    Args:
        area: The name of the page in `docs/benchmarks/` and of the directory in `experiments/results/`.
        description: The script's docstring.
        parts: The parts by name, in the order in which they run by default.
        peer_packages: The packages to install for `Context.get_peer_command`.
    """
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DATA", help="see docs/benchmarks.md")
    parser.add_argument("parts", nargs="*", choices=parts, help="(default: all)")
    parser.add_argument("--peer-python", default="python3.13", help="a Python that the peers have builds for")
    parser.add_argument("--peer-environment", type=Path, help="a virtual environment that already has the peers")
    arguments = parser.parse_args()
    context = Context(
        arguments.data_directory.absolute(), area, peer_packages, arguments.peer_python, arguments.peer_environment
    )
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)

    for part_name in arguments.parts or parts:
        context.used_peer = False
        rows = []
        for result in parts[part_name](context):
            rows.append(asdict(result) if isinstance(result, Measurement) else result)
            print(*rows[-1].values(), sep="\t", flush=True)
        save_results(area, part_name, rows, context.describe_peers() if context.used_peer else "")
    update_page(area)
