"""Compiling a program with as much optimisation as its run repays.

The choice depends only on the program and its number of steps, never on a clock, so that results are reproducible.
"""

import math
from concurrent.futures import ThreadPoolExecutor

from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.stages import Compiled, Traced

from jaxnets.resources import count_cores
from jaxnets.training import cluster

_UNOPTIMISED_OPTIONS = {"xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE", "xla_backend_optimization_level": 0}
"""On a CPU these halve the time to compile. Matrix products are library calls, and lose no speed."""
_BREAK_EVEN_ELEMENTS_PER_OPERATION = 1_000_000  # optimising an operation takes as long as it saves on this many
_BASIC_OPTIONS = {"xla_backend_optimization_level": 1}
"""These save up to a third of the time to compile, and nearly none of a step's speed is lost."""
_LONG_RUN_FACTOR = 300  # this far past the break-even point, compilation is a small part of a run


def _count_operations(jaxpr: Jaxpr) -> tuple[int, int]:
    """Return the number of operations, and of the elements that they compute. A `while` loop counts once."""
    operation_count = 0
    element_count = 0
    for equation in jaxpr.eqns:
        inner_counts = [_count_operations(inner) for inner in jaxprs_in_params(equation.params)]
        if inner_counts:
            repeat_count = equation.params["length"] if equation.primitive.name == "scan" else 1
            operation_count += sum(operations for operations, _ in inner_counts)
            element_count += repeat_count * sum(elements for _, elements in inner_counts)
        else:
            operation_count += 1
            shapes = [getattr(variable.aval, "shape", ()) for variable in equation.outvars]
            element_count += sum(map(math.prod, shapes))
    return operation_count, element_count


def choose_compiler_options(traced: Traced, step_count: int = 1) -> dict[str, object]:
    """Return XLA's options for a program whose work is repeated `step_count` times in all."""
    operation_count, element_count = _count_operations(traced.jaxpr.jaxpr)
    run_elements = step_count * element_count
    break_even_elements = _BREAK_EVEN_ELEMENTS_PER_OPERATION * operation_count
    if cluster.get_default_device().platform != "cpu" or run_elements >= _LONG_RUN_FACTOR * break_even_elements:
        return {}
    return dict(_UNOPTIMISED_OPTIONS if run_elements < break_even_elements else _BASIC_OPTIONS)


def compile_program(traced: Traced) -> Compiled:
    """Compile a program that runs once."""
    return traced.lower().compile(choose_compiler_options(traced))


_executor = ThreadPoolExecutor(count_cores(), "compile")


class PendingProgram:
    """A program that compiles in the background, for a run of `step_count` iterations of its loop."""

    def __init__(self, traced: Traced, step_count: int) -> None:
        self._future = _executor.submit(traced.lower().compile, choose_compiler_options(traced, step_count))

    def wait_until_compiled(self) -> Compiled:
        """Return the compiled program."""
        return self._future.result()
