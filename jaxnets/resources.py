"""The cores and memory that this process may use."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
lazy from concurrent.futures import ThreadPoolExecutor

lazy import psutil

from jaxnets.errors import InputError

CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
_MAX_THREADS = 8  # the work that is mapped holds the interpreter lock too often to gain from more


def _iter_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield this process's cgroup and its ancestors, in version 1 and 2 hierarchies. The limits of each apply."""
    if not CGROUP_MEMBERSHIP.exists():
        return
    for line in CGROUP_MEMBERSHIP.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        hierarchy = CGROUP_ROOT / controller if controllers else CGROUP_ROOT
        group_path = PurePosixPath(group.lstrip("/"))
        for ancestor in (group_path, *group_path.parents):
            yield hierarchy / ancestor


def _read_limit(directory: Path, *file_names: str) -> list[int]:
    """Return the numbers in a cgroup's files, or none if they are absent or set no limit."""
    paths = [directory / name for name in file_names]
    values = [value for path in paths if os.access(path, os.R_OK) for value in path.read_text().split()]
    return [int(value) for value in values] if all(map(str.isdecimal, values)) else []


def count_cores() -> int:
    """Return the number of cores that this process's affinity and CPU quota allow."""
    core_count = os.process_cpu_count() or 1
    for directory in _iter_cgroup_directories("cpu"):
        limit = _read_limit(directory, "cpu.max") or _read_limit(directory, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if limit:
            quota, period = limit
            core_count = min(core_count, math.ceil(quota / period))
    return core_count


def get_free_memory() -> int:
    """Return the number of bytes that this process can still allocate."""
    free_bytes = psutil.virtual_memory().available
    resident_bytes = psutil.Process().memory_info().rss
    for directory in _iter_cgroup_directories("memory"):
        for limit in _read_limit(directory, "memory.max", "memory.limit_in_bytes"):
            free_bytes = min(free_bytes, limit - resident_bytes)
    return free_bytes


def check_memory(required_bytes: int, subject: str, hint: str, free_bytes: int | None = None) -> None:
    """Raise `InputError` if `required_bytes` exceed the free memory.

    Args:
        required_bytes: The size of the planned allocations.
        subject: What they are, as the plural subject of the message.
        hint: How the user can lower them.
        free_bytes: An accelerator's free memory. By default, the host's.
    """
    if free_bytes is None:
        free_bytes = get_free_memory()
    if required_bytes > free_bytes:
        raise InputError(
            f"{subject} need {required_bytes / 1e9:,.1f} GB of memory, but {free_bytes / 1e9:,.1f} GB is free; {hint}"
        )


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map `function` over `items` on a thread pool, in order, with a bounded number of pending items."""
    thread_count = min(count_cores(), _MAX_THREADS)
    with ThreadPoolExecutor(thread_count) as executor:
        pending = deque()
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
