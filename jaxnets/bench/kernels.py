"""The product's own kernels, on random data whose size suits the device."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnets.classification.networks import cnn, mlp
from jaxnets.classification.networks.inputs import Inputs
from jaxnets.clicks import networks as click_networks
from jaxnets.clicks.trainer import compute_regularized_loss
from jaxnets.embeddings.benchmark import make_benchmark_step
from jaxnets.language import network as language
from jaxnets.nn import decoding, rnn, transformer
from jaxnets.nn.mixed_precision import ComputeDtype
from jaxnets.nn.similarity import find_nearest
from jaxnets.ranking.networks import mlp as ranker
from jaxnets.seq2seq import network as seq2seq
from jaxnets.training import steps
from jaxnets.training.architectures import bind_loss
from jaxnets.training.batches import Examples
from jaxnets.training.device import choose_precision
from jaxnets.training.optimizers import make_optimizer
from jaxnets.training.options import Hyperparameters
from jaxnets.training.trees import PyTree, count_params, init_params

_STEPS_PER_CALL = 8
_SCHEDULE_STEPS = 10**9  # so that the learning rate never decays to 0 while a kernel is timed
_FLOAT32_BYTES = 4
_FORWARD_FLOPS = 2  # per weight and example: a multiplication and an addition
_TRAINING_FLOPS = 3 * _FORWARD_FLOPS  # the output, and the gradients of the weights and of the inputs
_FIRST_LAYER_FLOPS = 2 * _FORWARD_FLOPS  # the data needs no gradient
_SEQUENCE_LENGTH = 32


class Workload(NamedTuple):
    """A function to time: `function(state, *data)` returns the next state and a result."""

    function: Callable[..., tuple[PyTree, PyTree]]
    state: PyTree
    data: tuple[PyTree, ...]


class Kernel(NamedTuple):
    """A workload, and what it processes.

    Attributes:
        workload: What is timed.
        size: A description of the shapes.
        unit: What an item is, in the plural.
        item_count: The items in one call.
        flops: The minimum arithmetic that an item needs.
        memory_bytes: The minimum memory traffic that an item needs.
        precision: The type of the operands of its matrix products.
    """

    workload: Workload
    size: str
    unit: str
    item_count: int
    flops: float = 0
    memory_bytes: float = 0
    precision: str = "float32"


def _sample_ids(id_count: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(id_count).integers(id_count, size=shape, dtype=np.int32)


def _sample_zipf_ids(id_count: int, *shape: int) -> np.ndarray:
    return (id_count ** np.random.default_rng(0).random(shape)).astype(np.int32) - 1


def _sample_floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _make_training_workload(
    loss: steps.Loss, params: PyTree, data: PyTree, batch_size: int, precision: str = "float32", carry: PyTree = None
) -> Workload:
    """Return the loop's own steps over `data`, with the default optimizer."""
    optimizer = make_optimizer(Hyperparameters(), _SCHEDULE_STEPS)
    examples = Examples(data, batch_size=batch_size)
    (chunk,) = examples.make_chunks(None)
    function = partial(steps.run_train_steps, steps.Objective(loss, precision=precision), optimizer, examples.take)
    state = jax.jit(lambda params, carry: steps.init_state(params, optimizer, carry))(params, carry)
    return Workload(function, state, (examples.groups[0], chunk.rows, chunk.step_count))


def _make_inference_workload(function: Callable[..., PyTree], *data: PyTree) -> Workload:
    return Workload(lambda state, *data: (state, function(*data)), None, data)


def _make_embedding_kernel(objective: str, is_accelerator: bool) -> Kernel:
    word_count = 100_000
    dim = 100
    step_count = _STEPS_PER_CALL if is_accelerator else 128
    step = make_benchmark_step(objective, word_count, dim, step_count=step_count, accelerator=is_accelerator)
    return Kernel(
        Workload(step.function, step.table, step.arguments),
        size=f"{word_count:,}×{dim}, {step.tokens_per_step:,} a step",
        unit="words",
        item_count=step.token_count,
        flops=step.flops_per_token,
        memory_bytes=step.bytes_per_token,
    )


def _make_mlp_kernel(is_accelerator: bool) -> Kernel:
    batch_size = 4096 if is_accelerator else 256
    row_count = _STEPS_PER_CALL * batch_size
    config = mlp.Config(output_size=10, number_count=784, hidden=(256, 128))
    data = Inputs(numbers=jnp.asarray(_sample_floats(row_count, 784))), _sample_ids(10, row_count)
    return Kernel(
        _make_training_workload(bind_loss(mlp.loss, config), init_params(mlp.init, config, 0), data, batch_size),
        size=f"784-256-128-10, batch {batch_size}",
        unit="rows",
        item_count=row_count,
        flops=_FIRST_LAYER_FLOPS * 784 * 256 + _TRAINING_FLOPS * (256 + 10) * 128,
        memory_bytes=_FLOAT32_BYTES * 784,
    )


def _make_cnn_kernel(is_accelerator: bool) -> Kernel:
    batch_size = 1024 if is_accelerator else 64
    config = cnn.Config(output_size=2, vocabulary_size=10_000)
    tokens = _sample_zipf_ids(config.vocabulary_size, _STEPS_PER_CALL * batch_size, _SEQUENCE_LENGTH)
    data = Inputs(tokens=jnp.asarray(tokens)), _sample_ids(2, len(tokens))
    params = init_params(cnn.init, config, 0)
    precision = choose_precision()
    return Kernel(
        _make_training_workload(bind_loss(cnn.loss, config), params, data, batch_size, precision),
        size=f"3×100 filters, batch {batch_size}×{_SEQUENCE_LENGTH}",
        unit="words",
        item_count=tokens.size,
        flops=_TRAINING_FLOPS * sum(config.widths) * config.dim * config.hidden[0],
        precision=precision,
    )


def _make_recurrent_kernel(cell: str, is_accelerator: bool) -> Kernel:
    batch_size = 1024 if is_accelerator else 64
    config = language.Config(vocabulary_size=64, dim=256, hidden=256, cell=cell)
    ids = _sample_ids(config.vocabulary_size, _STEPS_PER_CALL * batch_size, _SEQUENCE_LENGTH + 1)
    inputs = ids[:, :-1]
    params = init_params(language.init, config, 0)

    def compute_loss(
        params: language.Params, batch: PyTree, key: Array, states: rnn.States, compute_dtype: ComputeDtype = None
    ) -> tuple[Array, rnn.States]:
        losses, states = language.compute_window_loss(
            params, batch, key, states, config=config, compute_dtype=compute_dtype
        )
        return losses.mean(axis=1), states

    precision = choose_precision()
    states = language.init_states(params, config, (batch_size,))
    return Kernel(
        _make_training_workload(compute_loss, params, (inputs, ids[:, 1:]), batch_size, precision, states),
        size=f"2×256, batch {batch_size}×{_SEQUENCE_LENGTH}",
        unit="tokens",
        item_count=inputs.size,
        flops=_TRAINING_FLOPS * count_params(params),
        precision=precision,
    )


def _make_beam_kernel(is_accelerator: bool) -> Kernel:
    width = 5
    length = 16
    config = seq2seq.Config(4000, 4000)
    sources = _sample_ids(config.source_vocabulary_size, 1024 if is_accelerator else 32, length)

    def search_batch(params: seq2seq.Params, sources: Array) -> decoding.Hypotheses:
        def search_source(memory: seq2seq.Memory) -> decoding.Hypotheses:
            start = seq2seq.start_decoding(params, memory, config=config)
            return decoding.beam_search(*start, width=width, length=length, end=-1)  # no hypothesis ends early

        return jax.vmap(search_source)(seq2seq.encode(params, sources, config=config))

    output_weight_count = config.target_vocabulary_size * config.dim
    lstm_weight_count = 4 * config.hidden * (config.hidden + config.dim)
    return Kernel(
        _make_inference_workload(search_batch, init_params(seq2seq.init, config, 0), sources),
        size=f"{width} wide, batch {len(sources)}×{length}",
        unit="tokens",
        item_count=sources.size,
        flops=_FORWARD_FLOPS * width * (output_weight_count + lstm_weight_count),
    )


def _make_neighbours_kernel(is_accelerator: bool) -> Kernel:
    table = _sample_floats(1_000_000 if is_accelerator else 100_000, 128)
    queries = _sample_floats(1024 if is_accelerator else 128, 128)
    return Kernel(
        _make_inference_workload(partial(find_nearest, k=10), table, queries),
        size=f"top 10 of {len(table):,}×128, batch {len(queries)}",
        unit="queries",
        item_count=len(queries),
        flops=_FORWARD_FLOPS * table.size,
        memory_bytes=table.nbytes / len(queries),
    )


def _make_ranking_kernel(is_accelerator: bool) -> Kernel:
    batch_size = 1024 if is_accelerator else 32
    config = ranker.Config(feature_count=136, hidden=(32,), ensemble=8)
    features = _sample_floats(_STEPS_PER_CALL * batch_size, 64, config.feature_count)
    gains = _sample_ids(5, *features.shape[:2]) / np.float32(4)
    params = init_params(ranker.init, config, 0)
    return Kernel(
        _make_training_workload(bind_loss(ranker.loss, config), params, (features, gains), batch_size),
        size=f"8 of 136-32-1, batch {batch_size}×64",
        unit="rows",
        item_count=gains.size,
        flops=_FIRST_LAYER_FLOPS * config.ensemble * config.feature_count * config.hidden[0],
        memory_bytes=_FLOAT32_BYTES * config.feature_count,
    )


def _make_clicks_kernel(is_accelerator: bool) -> Kernel:
    batch_size = 2**15
    page_count = _STEPS_PER_CALL * batch_size
    network = click_networks.NETWORKS["dbn"]
    config = click_networks.Config(query_count=100_000, pair_count=1_000_000, rank_count=10)
    pages = click_networks.Pages._make(
        [
            _sample_ids(config.query_count, page_count),
            _sample_ids(config.pair_count, page_count, config.rank_count),
            _sample_ids(7, page_count, config.rank_count) == 0,
        ]
    )
    params = init_params(network.init, config, 0)
    loss = partial(compute_regularized_loss, network=network, config=config, page_count=page_count)
    page_bytes = 290  # ten ids and clicks, and a gather and a scatter for each of two logits of a result
    adam_bytes = 6 * _FLOAT32_BYTES * count_params(params)  # a weight and its two moments are read and written
    return Kernel(
        _make_training_workload(loss, params, pages, batch_size),
        size=f"DBN, {config.pair_count:,} pairs, batch {batch_size}×{config.rank_count}",
        unit="pages",
        item_count=page_count,
        memory_bytes=page_bytes + adam_bytes / batch_size,
    )


def _make_transformer_kernel(is_accelerator: bool) -> Kernel:
    config = transformer.Config(vocabulary_size=30_522)  # the other defaults are MiniLM-L6's too
    ids = _sample_ids(config.vocabulary_size, 512 if is_accelerator else 8, 128)
    params = init_params(transformer.init, config, 0)
    precision = choose_precision()
    encode = partial(transformer.apply, config=config, compute_dtype=jnp.bfloat16 if precision == "bfloat16" else None)
    return Kernel(
        _make_inference_workload(encode, params, ids),
        size=f"{config.layers}×{config.hidden}, batch {len(ids)}×128",
        unit="tokens",
        item_count=ids.size,
        flops=_FORWARD_FLOPS * count_params(params.blocks),
        precision=precision,
    )


KERNEL_FACTORIES: dict[str, Callable[[bool], Kernel]] = {
    "skipgram": partial(_make_embedding_kernel, "skipgram"),
    "cbow": partial(_make_embedding_kernel, "cbow"),
    "mlp": _make_mlp_kernel,
    "elman": partial(_make_recurrent_kernel, "elman"),
    "gru": partial(_make_recurrent_kernel, "gru"),
    "lstm": partial(_make_recurrent_kernel, "lstm"),
    "cnn": _make_cnn_kernel,
    "beam": _make_beam_kernel,
    "neighbours": _make_neighbours_kernel,
    "ranking": _make_ranking_kernel,
    "clicks": _make_clicks_kernel,
    "transformer": _make_transformer_kernel,
}
"""Each takes whether the device is an accelerator."""
