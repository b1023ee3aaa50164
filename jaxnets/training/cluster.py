"""Several devices and processes, through JAX's sharding and `jax.distributed`."""

import hashlib
import ipaddress
import os
import re
import socket
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
lazy import jax
lazy from jax._src import distributed, xla_bridge
lazy from jax.experimental import multihost_utils
lazy from jax.sharding import Mesh, NamedSharding, PartitionSpec
lazy from jaxlib._jax import make_gloo_tcp_collectives  # ty: ignore[import-not-found]

from jaxnets.errors import InputError, check_integer, warn_input
from jaxnets.training.options import DEFAULT_COORDINATOR

AXIS = "replicas"
_HEARTBEAT_TIMEOUT_SECONDS = 30
_EXCHANGE_TIMEOUT_MILLISECONDS = 60_000
_MAX_PORT = 2**16 - 1
_STDOUT_DESCRIPTOR = 1
_GPU_SELECTION_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "JAX_LOCAL_DEVICE_IDS")


def find_local_address(coordinator: str) -> str:
    """Return the IP address of this machine's interface that routes to `coordinator`, which is HOST:PORT."""
    match = re.fullmatch(r"\[?(?P<host>\S+?)\]?:(?P<port>\d{1,5})", coordinator)
    if not match or not 0 < int(match["port"]) <= _MAX_PORT:
        raise InputError(f"`coordinator` must be HOST:PORT, not {coordinator!r}")
    host = match["host"]
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, match["port"], type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as route_socket:
            route_socket.connect(address)  # for UDP, this selects a route and sends nothing
            local_address = route_socket.getsockname()[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"can't reach the `coordinator` {coordinator!r}: {error}") from error
    if ipaddress.ip_address(address[0]).is_loopback and host not in (address[0], "localhost"):
        warn_input(
            f"{host} resolves to the loopback address {address[0]}, which other machines can't reach; "
            "for several machines, put an IP address in `coordinator`"
        )
    return local_address


def select_gpu(gpu_pools: Sequence[str], process: int) -> int | None:
    """Return the index of the one GPU that `process` may use, or `None` if no other process sees its GPUs.

    Args:
        gpu_pools: For each process, a name for the set of GPUs that it sees.
        process: The index of this process.
    """
    peers = [index for index, pool in enumerate(gpu_pools) if pool == gpu_pools[process]]
    return peers.index(process) if len(peers) > 1 else None


def _partition_gpus(processes: int, process: int) -> None:
    """Give each of the processes that see the same GPUs one of them, as JAX does under Slurm and Open MPI."""
    client = distributed.global_state.client
    assert client is not None
    gpu_pool = repr([socket.gethostname(), *map(os.environ.get, _GPU_SELECTION_VARIABLES)])
    client.key_value_set(f"jaxnets/gpu_pool/{process}", gpu_pool)
    gpu_pools = [
        client.blocking_key_value_get(f"jaxnets/gpu_pool/{index}", _EXCHANGE_TIMEOUT_MILLISECONDS)
        for index in range(processes)
    ]
    gpu_index = select_gpu(gpu_pools, process)
    if gpu_index is not None and "JAX_LOCAL_DEVICE_IDS" not in os.environ:
        jax.config.update("jax_cuda_visible_devices", str(gpu_index))
        jax.config.update("jax_rocm_visible_devices", str(gpu_index))


def _bind_cpu_collectives(local_address: str) -> None:
    """Make Gloo listen on `local_address`. JAX has no public setting for it, and would use the host name's address."""

    def make_cpu_client() -> object:
        client = distributed.global_state.client
        assert client is not None
        return xla_bridge.make_cpu_client(make_gloo_tcp_collectives(client, hostname=local_address))

    xla_bridge.register_backend_factory("cpu", make_cpu_client, fail_quietly=False)


@contextmanager
def _suppress_native_stdout() -> Generator[None]:
    saved_descriptor = os.dup(_STDOUT_DESCRIPTOR)
    with Path(os.devnull).open("w") as null_device:
        os.dup2(null_device.fileno(), _STDOUT_DESCRIPTOR)
    try:
        yield
    finally:
        os.dup2(saved_descriptor, _STDOUT_DESCRIPTOR)
        os.close(saved_descriptor)


def join(processes: int, process: int, coordinator: str = DEFAULT_COORDINATOR) -> None:
    """Make this process one of several that train together. Call it before anything else uses JAX.

    Each process listens only on the interface that routes to `coordinator`, which is loopback by default. Processes
    that see the same GPUs take one each.

    Args:
        processes: The number of processes.
        process: The index of this process, from 0.
        coordinator: The HOST:PORT that process 0 listens on.
    """
    check_integer("processes", processes)
    check_integer("process", process, 0, processes - 1)
    local_address = find_local_address(coordinator)
    jax.config.update("jax_enable_preemption_service", False)  # its handler would swallow SIGTERM
    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
        heartbeat_timeout_seconds=_HEARTBEAT_TIMEOUT_SECONDS,
    )
    _partition_gpus(processes, process)
    _bind_cpu_collectives(local_address)
    with _suppress_native_stdout():  # Gloo announces its first connection there
        gather(0)


def leave() -> None:
    """Wait for the other processes, which would take an early exit for a failure."""
    jax.distributed.shutdown()


def count_processes() -> int:
    """Return the number of processes that train together."""
    return jax.process_count()


def is_leader() -> bool:
    """Return whether this is process 0, the only one that writes files."""
    return jax.process_index() == 0


def get_default_device() -> jax.Device:
    """Return the device of new arrays. Unlike `jax.devices()[0]`, this follows `jax.default_device`."""
    (device,) = jax.device_put(0).devices()
    return device


def get_devices() -> list[jax.Device]:
    """Return the devices to train on: the default device if the user has set one, or else those of all processes."""
    if jax.config.jax_default_device is not None and jax.process_count() == 1:
        return [get_default_device()]
    return sorted(jax.devices(), key=lambda device: device.process_index)


def make_sharding(devices: Sequence[jax.Device], *axes: str) -> NamedSharding:
    """Return a sharding that replicates an array on `devices`, or with `AXIS`, splits its first axis."""
    return NamedSharding(Mesh(devices, (AXIS,)), PartitionSpec(*axes))


def replicate[Tree](tree: Tree, devices: Sequence[jax.Device]) -> Tree:
    """Put a pytree on each of `devices`. Every process must pass the same values.

    An array that occurs several times in `tree` is transferred once.
    """
    sharding = make_sharding(devices)

    def put_array(array: np.ndarray) -> jax.Array:
        if jax.process_count() == 1:
            return jax.device_put(array, sharding)
        values = np.array(array, jax.dtypes.result_type(array))
        return jax.make_array_from_callback(values.shape, sharding, values.__getitem__)

    leaves, structure = jax.tree.flatten(tree)
    distinct_leaves = {id(leaf): leaf for leaf in leaves}
    device_arrays = {leaf_id: put_array(leaf) for leaf_id, leaf in distinct_leaves.items()}
    return structure.unflatten(device_arrays[id(leaf)] for leaf in leaves)


def gather(values: ArrayLike) -> np.ndarray:
    """Return the `values` of every process, stacked along a new first axis."""
    values = np.asarray(values)
    return values[None] if jax.process_count() == 1 else multihost_utils.process_allgather(values)


def check_same(value: object, hint: str) -> None:
    """Raise `InputError` in every process unless `repr(value)` is the same in all."""
    digests = gather(np.frombuffer(hashlib.sha256(repr(value).encode()).digest(), np.uint8))
    if (digests != digests[0]).any():
        raise InputError(f"the processes disagree: {hint}")


@contextmanager
def translate_connection_errors() -> Generator[None]:
    """Report a failed collective operation as the loss of another process."""
    try:
        yield
    except InputError:
        raise
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if jax.process_count() == 1 or not re.search("(?i)gloo|nccl|UNAVAILABLE", str(error)):
            raise
        message = "lost the connection to another process; to continue, restart all of them with `resume=True`"
        raise InputError(message) from error
