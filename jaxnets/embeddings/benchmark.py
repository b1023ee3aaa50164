"""The training step on generated ids, for `jaxnets bench`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxnets.embeddings import sgd
from jaxnets.embeddings.objectives import Block, Loss, Params
from jaxnets.embeddings.options import Config
from jaxnets.embeddings.plan import ACCELERATOR_BATCH_TOKENS, CPU_BATCH_TOKENS, choose_block_shape

_LEARNING_RATE = 0.025
_FLOPS_PER_SCORE_AND_DIMENSION = 6  # three products, each with a multiplication and an addition
_BYTES_PER_GATHERED_FLOAT = 12  # a read to gather it, then a read and a write to update it


class BenchmarkStep(NamedTuple):
    """`function(table, *arguments)` trains on `token_count` tokens, and returns the new `table` and a loss."""

    function: Callable[..., tuple[Params, Loss]]
    table: Params
    arguments: tuple[sgd.Batches, sgd.WordWeights]
    token_count: int
    tokens_per_step: int
    flops_per_token: int
    bytes_per_token: int


def make_benchmark_step(
    objective: str, word_count: int, dim: int, *, step_count: int, accelerator: bool
) -> BenchmarkStep:
    """Return `step_count` steps with the default settings, on ids with Zipf's frequencies."""
    rng = np.random.default_rng(0)
    config = Config(objective=objective)
    block = choose_block_shape(config, max_distance=config.window)
    max_batch_tokens = ACCELERATOR_BATCH_TOKENS if accelerator else CPU_BATCH_TOKENS
    group_count = max_batch_tokens // block.group_width
    batch_size = block.group_size * group_count
    words = (word_count ** rng.random((step_count, batch_size, block.length)) - 1).astype(np.int32)
    window_sizes = None
    if objective != "skipgram":
        window_sizes = rng.integers(1, block.window, words.shape, np.int32, endpoint=True)
    batches = sgd.Batches(
        Block(words, np.zeros_like(words), window_sizes),
        np.full(step_count, _LEARNING_RATE, np.float32),
        np.array(step_count, np.int32),
    )
    weights = sgd.WordWeights(*np.ones((2, word_count), np.float32))
    step_config = sgd.StepConfig(objective, block.window, config.negatives, block.group_size)
    return BenchmarkStep(
        function=partial(sgd.run_sgd_steps, config=step_config),
        table=Params._make(rng.standard_normal((2, word_count, dim), np.float32) / dim),
        arguments=(batches, weights),
        token_count=words.size,
        tokens_per_step=batch_size * block.length,
        flops_per_token=_FLOPS_PER_SCORE_AND_DIMENSION * block.group_width * dim,
        bytes_per_token=_BYTES_PER_GATHERED_FLOAT * dim * len(Params._fields),
    )
