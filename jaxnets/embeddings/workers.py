"""Several workers on one pair of tables, with the same result however their threads are scheduled.

In a round, each worker copies the rows that its tokens use, trains on that copy and returns the change. The tables
are only read until all workers have finished. Their changes are then added in a fixed order.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
lazy from jaxtyping import Float, Int

from jaxnets.embeddings import sgd
from jaxnets.embeddings.objectives import AnyArray, Loss, Params
from jaxnets.training import cluster


class RowSelection(NamedTuple):
    """The words of a worker's round, and the weight of the change of each. Padding has the weight 0."""

    word_ids: Int[AnyArray, " rows"]
    merge_weights: Float[AnyArray, " rows"]


class Update(NamedTuple):
    """What a worker adds to the rows `word_ids` of the tables."""

    word_ids: Int[Array, " rows"]
    deltas: Params


@partial(jax.jit, static_argnames="config", donate_argnames="params")
def train_directly(
    params: Params, batches: sgd.Batches, weights: sgd.WordWeights, config: sgd.StepConfig
) -> tuple[Params, Loss]:
    """Run the round of the only worker, which needs no copy."""
    return sgd.run_sgd_steps(params, batches, weights, config=config)


@partial(jax.jit, static_argnames="config")
def compute_update(
    params: Params, batches: sgd.Batches, weights: sgd.WordWeights, selection: RowSelection, config: sgd.StepConfig
) -> tuple[Update, Loss]:
    """Run one worker's round on a copy of the selected rows, which the word ids in `batches` index."""
    rows, row_weights = jax.tree.map(partial(sgd.gather_rows, row_ids=selection.word_ids), (params, weights))
    trained_rows, loss = sgd.run_sgd_steps(rows, batches, row_weights, config=config)
    # Gathering the rows again is faster than keeping a copy. The barrier stops XLA from reusing the first gather.
    trained_rows, word_ids = lax.optimization_barrier((trained_rows, selection.word_ids))

    def compute_deltas(trained: Array, table: Array) -> Array:
        return jnp.expand_dims(selection.merge_weights, 1) * (trained - sgd.gather_rows(table, word_ids))

    deltas = jax.tree.map(compute_deltas, trained_rows, params)
    return Update(jnp.asarray(selection.word_ids), deltas), loss


@partial(jax.jit, donate_argnames="params")
def apply_update(params: Params, update: Update) -> Params:
    """Add an update to the tables."""
    return jax.tree.map(lambda table, deltas: sgd.add_to_rows(table, update.word_ids, deltas), params, update.deltas)


def _return_unchanged(update: Update) -> Update:
    return update


def gather_updates(local_updates: Sequence[Update], devices: Sequence[jax.Device]) -> list[Update]:
    """Concatenate one update from each of `devices`, and return a copy on each of this process's devices.

    Args:
        local_updates: An update on each of this process's devices. All processes' have the same shape.
        devices: The devices of all processes.
    """
    sharding = cluster.make_sharding(devices, cluster.AXIS)

    def join_shards(*shards: Array) -> Array:
        shape = (len(devices) * len(shards[0]), *shards[0].shape[1:])
        return jax.make_array_from_single_device_arrays(shape, sharding, list(shards))

    replicate = jax.jit(_return_unchanged, out_shardings=cluster.make_sharding(devices))
    gathered = replicate(jax.tree.map(join_shards, *local_updates))
    return [
        jax.tree.map(lambda array, index=index: array.addressable_shards[index].data, gathered)
        for index in range(len(local_updates))
    ]
