"""Pytrees of parameters: creating them, and converting them to and from named arrays."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxnets.nn.layers import make_key
from jaxnets.serialization import Arrays, expect_array
from jaxnets.serialization.contents import SEPARATOR
from jaxnets.training.compilation import compile_program

type PyTree = Any
"""Nested containers of arrays, which Python's type system can't express."""


def _format_path(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=SEPARATOR)


def _get_storage_dtype(dtype: np.dtype) -> np.dtype:
    """Widen bfloat16, which NumPy can't read back."""
    return np.dtype(np.float32) if dtype == jax.dtypes.bfloat16 else dtype


def flatten_params(tree: PyTree) -> Arrays:
    """Return the leaves of `tree` on the host, named by paths such as `layers/0/W`."""
    return {
        _format_path(path): np.asarray(leaf, _get_storage_dtype(leaf.dtype))
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def unflatten_params[Tree](arrays: Arrays, like: Tree) -> Tree:
    """Invert `flatten_params`.

    Args:
        arrays: Arrays by path. Those that `like` lacks are ignored.
        like: A pytree whose leaves have the expected `shape` and `dtype`.

    Returns:
        A pytree like `like`, on the default device.

    Raises:
        KeyError: If an array is missing.
        ValueError: If an array has another shape or type.
    """

    def read_leaf(path: jax.tree_util.KeyPath, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
        return np.asarray(expect_array(arrays, _format_path(path), leaf.shape, _get_storage_dtype(dtype)), dtype)

    return jax.device_put(jax.tree.map_with_path(read_leaf, like), may_alias=False)


def nest_arrays(arrays: Arrays) -> PyTree:
    """Turn arrays that are named by path into nested dictionaries."""
    if "" in arrays:
        return arrays[""]
    root: dict[str, PyTree] = {}
    for path, array in arrays.items():
        *parent_keys, key = path.split(SEPARATOR)
        parent = root
        for parent_key in parent_keys:
            parent = parent.setdefault(parent_key, {})
        parent[key] = array
    return root


def copy_to_host[Tree](tree: Tree) -> Tree:
    """Return a NumPy copy of each leaf, in the type that JAX gives it. The copy survives the donation of `tree`."""
    return jax.tree.map(lambda leaf: np.array(leaf, jax.dtypes.result_type(leaf)), tree)


def trace_init[Config](init: Callable[[jax.Array, Config], PyTree], config: Config) -> jax.stages.Traced:
    """Trace a network's `init` as a function of the seed. The result's `out_info` has the parameters' shapes."""
    return jax.jit(lambda seed: init(make_key(seed), config)).trace(np.uint32(0))


def run_init(traced_init: jax.stages.Traced, seed: int) -> PyTree:
    """Compile and run the result of `trace_init`."""
    return compile_program(traced_init)(np.uint32(seed))


def get_param_shapes[Params, Config](init: Callable[[jax.Array, Config], Params], config: Config) -> Params:
    """Return the shapes and types of a network's parameters, without computing them."""
    return trace_init(init, config).out_info


def init_params[Params, Config](init: Callable[[jax.Array, Config], Params], config: Config, seed: int) -> Params:
    """Return a network's initial parameters, computed by one compiled program."""
    return run_init(trace_init(init, config), seed)


def count_params(tree: PyTree) -> int:
    """Return the total size of the leaves of `tree`."""
    return sum(leaf.size for leaf in jax.tree.leaves(tree))
