"""Run a command, and print how long its main thread spent in each phase, as JSON.

    .venv/bin/python experiments/benchmarks/phases.py ARGUMENT...

A thread samples the main thread's stack. Work in other threads counts only while the main thread waits for it.
"""

import json
import os
import sys
import threading
import time
import traceback
from collections import Counter
from types import FrameType

_SAMPLE_INTERVAL = 0.004
_FUNCTIONS_BY_PHASE = {
    "import": {"_find_and_load"},
    "compilation": {"compile_or_get_cached", "wait_until_compiled", "_wait_until_compiled"},
    "tracing": {"trace_to_jaxpr", "lower_jaxpr_to_module", "lower", "eval_shape"},
    "saving": {"write_file"},
    "steps": {"run_step", "map_batches", "map_buckets", "_pjit_call_impl_python", "_value"},
}
"""The first phase with a function on the stack is the current one."""
_DEFAULT_PHASE = "reading"
PHASES = ("import", _DEFAULT_PHASE, "tracing", "compilation", "steps", "saving")


def classify_stack(frame: FrameType) -> str:
    functions = {caller.f_code.co_name for caller, _ in traceback.walk_stack(frame)}
    return next((phase for phase, names in _FUNCTIONS_BY_PHASE.items() if names & functions), _DEFAULT_PHASE)


def sample_phases(thread_id: int, seconds: Counter[str]) -> None:
    previous_time = time.perf_counter()
    while True:
        time.sleep(_SAMPLE_INTERVAL)
        phase = classify_stack(sys._current_frames()[thread_id])
        current_time = time.perf_counter()
        seconds[phase] += current_time - previous_time  # ty: ignore[invalid-assignment]
        previous_time = current_time


def main() -> None:
    seconds: Counter[str] = Counter()
    threading.Thread(target=sample_phases, args=(threading.get_ident(), seconds), daemon=True).start()
    from jaxnets import cli

    cli.prepare_process()
    status = cli.run()
    print(json.dumps({phase: round(seconds[phase], 2) for phase in PHASES}), flush=True)
    os._exit(status)


if __name__ == "__main__":
    main()
