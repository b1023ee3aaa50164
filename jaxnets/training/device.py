"""What the training device offers, and the precision of matrix products on it."""

import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

lazy import jax

from jaxnets.errors import MAX_INTEGER
from jaxnets.training import cluster

_CPU_INFO_PATH = Path("/proc/cpuinfo")
_BFLOAT16_CPU_FLAGS = re.compile(r"\b(avx512_bf16|amx_bf16)\b")


class DeviceInfo(NamedTuple):
    """The device that training runs on."""

    name: str
    free_memory: int | None
    """An accelerator's free bytes, or `None` for a CPU."""


def get_device_info() -> DeviceInfo:
    """Describe the default device, with the number of devices if there are several."""
    device = cluster.get_default_device()
    device_count = len(cluster.get_devices())
    suffix = f" × {device_count}" if device_count > 1 else ""
    if device.platform == "cpu":
        return DeviceInfo(f"cpu{suffix}", None)
    statistics = device.memory_stats() or {}
    free_memory = statistics.get("bytes_limit", MAX_INTEGER) - statistics.get("bytes_in_use", 0)
    return DeviceInfo(f"{device.platform} ({device.device_kind}){suffix}", free_memory)


def _has_native_bfloat16() -> bool:
    if cluster.get_default_device().platform != "cpu":
        return True
    with suppress(OSError):  # only Linux has the file
        return bool(_BFLOAT16_CPU_FLAGS.search(_CPU_INFO_PATH.read_text()))
    return False


def choose_precision() -> str:
    """Return "bfloat16" if the devices of all processes have instructions for it, or else "float32"."""
    return "bfloat16" if cluster.gather(_has_native_bfloat16()).all() else "float32"


def float32_precision() -> AbstractContextManager[None]:
    """Return a context in which this thread traces matrix products in full float32.

    By default, JAX lowers them to TF32 on a GPU and to bfloat16 on a TPU.
    """
    return jax.default_matmul_precision("float32")
