"""The default optimizer, and optimizer states as stored arrays."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxnets.serialization import Arrays, expect_array
from jaxnets.training.options import DecayMask, Hyperparameters
from jaxnets.training.trees import PyTree

_WARMUP_DIVISOR = 20  # the warmup takes 5% of the steps
_ADAM_B2 = 0.99  # runs are short, so the second moment must adapt faster than with the usual 0.999
_MAX_CONCATENATED_SIZE = 1 << 16  # copying a larger leaf in each step costs more than compiling its own kernels


class ScheduleInputs(NamedTuple):
    """The arguments of `make_schedule`. A compiled step reads them, so that runs which differ in them share it."""

    peak_learning_rate: np.float32
    step_count: np.int32


def make_schedule(peak_learning_rate: jax.typing.ArrayLike, step_count: jax.typing.ArrayLike) -> optax.Schedule:
    """Return a linear warmup over 5% of the steps, followed by a linear decay to 0. The arguments may be traced.

    Args:
        peak_learning_rate: The rate at the end of the warmup.
        step_count: The number of optimizer steps in the run.
    """

    def get_learning_rate(step: jax.typing.ArrayLike) -> jax.Array:
        step = jnp.asarray(step)
        warmup_steps = jnp.floor_divide(step_count, _WARMUP_DIVISOR) + 1
        decay_steps = jnp.maximum(step_count - warmup_steps + 1, 1)
        factor = jnp.minimum((step + 1) / warmup_steps, (step_count - step) / decay_steps)
        return jnp.maximum(factor, 0) * peak_learning_rate

    return get_learning_rate


def select_matrices(params: PyTree) -> PyTree:
    """Return the default weight decay mask, which is true for the leaves with two or more axes."""
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def _is_small(leaf: jax.Array) -> bool:
    return leaf.size <= _MAX_CONCATENATED_SIZE and leaf.dtype == jnp.float32


def _concatenate_small_leaves(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """Apply `inner` to the small leaves as one vector, so that XLA compiles fewer kernels.

    Unlike `optax.flatten`, this does not copy large tables in each step. `inner` must not depend on the leaves' shapes.
    """

    def concatenate_leaves(tree: PyTree) -> list[jax.Array]:
        leaves = list(map(jnp.asarray, jax.tree.leaves(tree)))
        vectors = [leaf.ravel() for leaf in leaves if _is_small(leaf)]
        vector = jnp.concatenate(vectors) if vectors else jnp.zeros(0, jnp.float32)
        return [vector, *(leaf for leaf in leaves if not _is_small(leaf))]

    def init(params: PyTree) -> optax.OptState:
        return inner.init(concatenate_leaves(params))

    def update(updates: PyTree, state: optax.OptState, params: PyTree = None) -> tuple[PyTree, optax.OptState]:
        concatenated, state = inner.update(concatenate_leaves(updates), state)
        vector, *large_leaves = jax.tree.leaves(concatenated)
        leaves, structure = jax.tree.flatten(updates)
        offset = 0
        for index, leaf in enumerate(leaves):
            if _is_small(leaf):
                leaves[index] = vector[offset : offset + leaf.size].reshape(leaf.shape)
                offset += leaf.size
            else:
                leaves[index] = large_leaves.pop(0)
        return structure.unflatten(leaves), state

    return optax.GradientTransformation(init, update)


def _clip_by_global_norm(max_norm: float) -> optax.GradientTransformation:
    """Clip by one factor, which XLA fuses into Adam's kernels. optax's division makes a pass over every leaf."""

    def scale_gradients(gradients: PyTree, _params: PyTree) -> PyTree:
        factor = jnp.minimum(max_norm / optax.tree.norm(gradients), 1)
        return jax.tree.map(lambda gradient: gradient * factor.astype(gradient.dtype), gradients)

    return optax.stateless(scale_gradients)


def make_optimizer(
    hyperparameters: Hyperparameters, step_count: jax.typing.ArrayLike, decay_mask: DecayMask | None = None
) -> optax.GradientTransformation:
    """Return `hyperparameters.optimizer`, or else AdamW with gradient clipping (Loshchilov and Hutter, 2019).

    Args:
        hyperparameters: A `learning_rate` that is a number is the peak of `make_schedule`.
        step_count: The number of optimizer steps in the run.
        decay_mask: Selects the leaves that get weight decay. By default, `select_matrices`.
    """
    if hyperparameters.optimizer is not None:
        return hyperparameters.optimizer
    learning_rate = hyperparameters.learning_rate
    clip = optax.identity() if hyperparameters.clip is None else _clip_by_global_norm(hyperparameters.clip)
    adam = optax.scale_by_adam(b2=_ADAM_B2, eps=hyperparameters.epsilon)
    transformations = [_concatenate_small_leaves(optax.chain(clip, adam))]
    if hyperparameters.weight_decay:
        transformations.append(optax.add_decayed_weights(hyperparameters.weight_decay, decay_mask or select_matrices))
    schedule = make_schedule(learning_rate, step_count) if isinstance(learning_rate, int | float) else learning_rate
    return optax.chain(*transformations, optax.scale_by_learning_rate(schedule))


def set_schedule_step(state: optax.OptState, step: int) -> optax.OptState:
    """Move the default optimizer's schedule to `step`. Adam's own count, which corrects its bias, is unchanged."""
    *states, _ = state  # ty: ignore[not-iterable]
    return (*states, optax.ScaleByScheduleState(np.asarray(step, np.int32)))


def describe_update_rule(optimizer: optax.GradientTransformation, params: PyTree) -> str:
    """Return the program of one update, which includes the optimizer's hyperparameters and schedule."""
    optimizer = optax.with_extra_args_support(optimizer)

    def update(params: PyTree, state: optax.OptState, value: jax.Array) -> PyTree:
        return optimizer.update(params, state, params, value=value, grad=params, value_fn=optax.tree.sum)

    return jax.jit(update).lower(params, jax.eval_shape(optimizer.init, params), np.float32(0)).as_text()


def _is_key(leaf: jax.Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def flatten_optimizer_state(state: optax.OptState) -> Arrays:
    """Return each leaf as bytes, since a state may hold random keys, bfloat16 or infinities, which a file can't."""
    leaves = [jax.random.key_data(leaf) if _is_key(leaf) else leaf for leaf in jax.tree.leaves(state)]
    return {str(index): np.ravel(np.asarray(leaf)).view(np.uint8) for index, leaf in enumerate(leaves)}


def unflatten_optimizer_state(arrays: Arrays, like: optax.OptState) -> optax.OptState:
    """Invert `flatten_optimizer_state`, given the shapes and types of a state."""
    expected_leaves, structure = jax.tree.flatten(like)
    leaves = []
    for index, expected in enumerate(expected_leaves):
        stored = jax.eval_shape(jax.random.key_data, expected) if _is_key(expected) else expected
        data = expect_array(arrays, str(index), (stored.size * stored.dtype.itemsize,), np.uint8)
        leaf = data.copy().view(stored.dtype).reshape(stored.shape)
        leaves.append(jax.random.wrap_key_data(jnp.asarray(leaf), dtype=expected.dtype) if _is_key(expected) else leaf)
    return structure.unflatten(leaves)
