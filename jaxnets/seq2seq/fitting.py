"""Fitting an encoder-decoder to ids, which the response generator shares."""

from collections.abc import Callable, Mapping
from functools import partial

import jax

from jaxnets.nn.softmax import compute_unigram_prior
from jaxnets.seq2seq import network, packing
from jaxnets.seq2seq.dataset import PairIds
from jaxnets.training import cluster
from jaxnets.training.batches import MAX_BATCH_TOKENS, TokenExamples
from jaxnets.training.model import TrainedModel
from jaxnets.training.run import Run

_MAX_BATCH_SIZE = 128
_MIN_PACKED_BATCH_SIZE = 64  # a smaller batch would have too few rows for efficient matrix products
_MAX_PACKED_MEAN_LENGTH = 40  # attention is quadratic in a row's width
_ROW_COUNT_MULTIPLE = 8  # the batch is the axis that a recurrent step vectorizes
_MIN_STEPS = 1500
_VALIDATION_BATCH_SIZE = 64
_VALIDATION_COST = 1 / 3  # of a training pass, since there is no backward pass
_ACTIVATIONS_PER_UNIT = 48  # the gates of both networks and their gradients, for each token


def _should_pack(config: network.Config, ids: PairIds, batch_size: int) -> bool:
    """Packing trades padding for more sequential steps, which suits a CPU."""
    is_supported = not (config.copy or config.turns)
    is_short = all(side.lengths.mean() <= _MAX_PACKED_MEAN_LENGTH for side in ids)
    is_cpu = cluster.get_default_device().platform == "cpu"
    return is_supported and is_short and is_cpu and batch_size >= _MIN_PACKED_BATCH_SIZE


def _count_batch_rows(group: packing.PackedGroup, batch_size: int) -> int:
    """Return the number of rows that hold about `batch_size` pairs."""
    row_count = batch_size * len(group.sources) / group.pair_count
    return _ROW_COUNT_MULTIPLE * max(1, round(row_count / _ROW_COUNT_MULTIPLE))


def _make_examples(ids: PairIds, batch_size: int, passes: float, is_packed: bool) -> TokenExamples:
    """Return batches of about `batch_size` pairs."""
    if is_packed:
        packed_groups = list(packing.pack_pairs(ids))
        groups = [(group.sources, group.targets) for group in packed_groups]
        row_counts = [_count_batch_rows(group, batch_size) for group in packed_groups]
    else:
        groups = [arrays for _, arrays in ids.pad_buckets(passes)]
        row_counts = [batch_size] * len(groups)
    return TokenExamples(*groups, batch_size=row_counts, max_tokens=MAX_BATCH_TOKENS)


def fit_network[Model: TrainedModel](
    run: Run,
    config: network.Config,
    ids: PairIds,
    validation_ids: PairIds | None,
    *,
    min_epochs: int,
    build_model: Callable[..., Model],
    settings: Mapping[str, object],
    vocabulary: object,
) -> Model:
    """Train the network with its default hyperparameters.

    Args:
        run: The run, whose options override the defaults.
        config: The architecture.
        ids: The training pairs.
        validation_ids: The validation pairs, if there are any.
        min_epochs: The default number of epochs for a large dataset.
        build_model: As in `Run.fit`.
        settings: As in `Run.fit`.
        vocabulary: The tokens, which must be unchanged for the run to resume.

    Returns:
        The model.
    """
    batch_size, epochs = run.choose_schedule(
        len(ids.sources), max_batch_size=_MAX_BATCH_SIZE, min_epochs=min_epochs, min_steps=_MIN_STEPS
    )
    run.apply_defaults(epochs=epochs, batch_size=batch_size, learning_rate=0.005, weight_decay=0.1)
    vocabulary_size = config.target_vocabulary_size
    params = run.init_params(
        network.init,
        config,
        name=f"{config.layers}×{config.hidden} {config.cell}",
        activation_count=MAX_BATCH_TOKENS * (vocabulary_size + _ACTIVATIONS_PER_UNIT * config.layers * config.hidden),
        hint="lower `hidden` or `max_vocab`",
    )
    target_ids = ids.targets.values
    prior = compute_unigram_prior(target_ids[target_ids < vocabulary_size], vocabulary_size)
    is_packed = _should_pack(config, ids, batch_size)
    return run.fit(
        partial(packing.compute_packed_loss if is_packed else network.compute_pair_loss, config=config),
        params._replace(bias=jax.device_put(prior.bias)),
        _make_examples(ids, batch_size, epochs, is_packed),
        validation_ids and _make_examples(validation_ids, _VALIDATION_BATCH_SIZE, _VALIDATION_COST * epochs, is_packed),
        build_model=build_model,
        config=config,
        settings=dict(settings),
        digests={"the vocabulary": vocabulary},
        released_digests={"the vocabulary": vocabulary},
        constants=prior.inclusion_probabilities,
    )
