"""`jaxnets bench` beside the same kernels in PyTorch, on the device that each finds.

.venv/bin/python experiments/benchmarks/kernels.py DATA [PART...]
"""

import json
from collections.abc import Iterator

from harness import (
    JAXNETS,
    Context,
    Measurement,
    run_benchmark,
    time_process,
)


def measure_kernels(context: Context) -> Iterator[Measurement]:
    results = json.loads(time_process(JAXNETS, "bench", "-q", "--json").output)
    peer_rates = json.loads(time_process(*context.get_peer_command("kernel")).output)
    for name, measurement in results["kernels"].items():
        yield Measurement(name, results["device"], 0, measurement | {"PyTorch": peer_rates.get(name)})


if __name__ == "__main__":
    run_benchmark("kernels", __doc__, {"kernels": measure_kernels}, ["torch", "numpy"])
