"""Training a click model."""

import math
from functools import partial

import numpy as np
from jax import Array

from jaxnets.clicks.batching import PageEncoder
from jaxnets.clicks.dataset import LogReader, LogSource
from jaxnets.clicks.log import Log
from jaxnets.clicks.model import ClickModel
from jaxnets.clicks.networks import NETWORKS
from jaxnets.clicks.networks.base import ClickNetwork, Config, Pages, Params
from jaxnets.clicks.options import TrainOptions
from jaxnets.clicks.prediction import BiasCorrection
from jaxnets.clicks.propensities import (
    estimate_propensities,
    extend_propensities,
    parse_propensities,
    warn_unidentified,
)
from jaxnets.data.sources import collect_paths
from jaxnets.errors import InputError
from jaxnets.options import accept_options
from jaxnets.serialization.migrations.clicks import CHECKPOINT_MIGRATION
from jaxnets.training.architectures import get_architecture_name
from jaxnets.training.batches import Examples
from jaxnets.training.checkpoint import History, Settings
from jaxnets.training.run import Run
from jaxnets.training.splitting import VALIDATION_FRACTION

_MIN_EPOCHS = 12
_MIN_BATCH_SIZE = 256
_MAX_VALIDATION_PAGES = 20_000
_MIN_VALIDATION_PAGES = 100
_RESULTS_PER_PAGE = 16  # longer pages get smaller batches
_ACTIVATIONS_PER_RESULT = 30
_ACTIVATIONS_PER_HIDDEN_UNIT = 20
_EPOCHS_PER_BUCKETING_PASS = 10  # a result costs far less than the token that `by_width` assumes
_MIN_EXAMINATION = 1e-12


def resolve_network(model: str | type[ClickNetwork]) -> type[ClickNetwork]:
    """Return the built-in click model of that name, or the user's own."""
    if isinstance(model, str):
        return NETWORKS[model]
    if not (isinstance(model, type) and issubclass(model, ClickNetwork)):
        raise InputError(f"a click model must be a name or a subclass of ClickNetwork, not {model!r}")
    return model


def _needs_propensities(network: type[ClickNetwork]) -> bool:
    """Return whether the model could explain a rank's click rate by either of its factors."""
    return network.has_rank_examination and network.has_pair_attraction


def _hold_out_sessions(log: Log, seed: int) -> np.ndarray:
    """Return a mask of the validation pages. It is all false if there would be too few or too many."""
    uniforms = np.random.default_rng(seed).random(log.sessions.max() + 1)
    validation_mask = uniforms[log.sessions] < min(VALIDATION_FRACTION, _MAX_VALIDATION_PAGES / len(log))
    if _MIN_VALIDATION_PAGES <= validation_mask.sum() <= len(log) / 2:
        return validation_mask
    return np.zeros(len(log), bool)


def _apply_loop_defaults(run: Run[TrainOptions], page_count: int, *, is_neural: bool) -> None:
    """Every step moves every pair's logit, through the prior, so steps are few and large."""
    steps_per_epoch = 32 if is_neural else 8
    max_batch_size = 1 << 12 if is_neural else 1 << 15
    min_steps = 800 if is_neural else 400
    batch_size = run.options.batch_size or min(max(page_count // steps_per_epoch, _MIN_BATCH_SIZE), max_batch_size)
    run.apply_defaults(
        epochs=max(_MIN_EPOCHS, min_steps // math.ceil(page_count / batch_size)),
        batch_size=batch_size,
        learning_rate=0.03 if is_neural else 0.15,
        clip=None,
        precision="float32",
    )


def compute_regularized_loss(
    params: Params, pages: Pages, key: Array | None, *, network: type[ClickNetwork], config: Config, page_count: int
) -> Array:
    """Return each page's negative log-likelihood. In training, each also bears an equal part of the prior."""
    losses = network.loss(params, pages, pages.clicks, config=config, key=key)
    if key is None:
        return losses
    return losses + network.compute_prior_penalty(params, config) / page_count


def _correct_position_bias(model: ClickModel, log: Log, known_propensities: np.ndarray | None) -> ClickModel:
    """Set the position bias, and restrict it to the propensities that are known or that the log identifies.

    The prior makes a fit explain every decline of the click rate by examination, even where the logging policy only
    ranks better documents higher.
    """
    examination = np.maximum(model.examination(log), _MIN_EXAMINATION)
    fitted_bias = np.bincount(log.ranks, examination) / np.bincount(log.ranks)
    model = model.replace(position_bias=fitted_bias.astype(np.float32))
    if not _needs_propensities(model.architecture):
        return model

    if known_propensities is None:
        estimate = estimate_propensities(log, examination / model.position_bias[log.ranks])
        if estimate.supports(fitted_bias):
            return model
        warn_unidentified(estimate)
        propensities = estimate.propensities
    else:
        propensities = extend_propensities(known_propensities / known_propensities[0], log.rank_count)
    rank_ratios = (propensities / fitted_bias).astype(np.float32)
    with np.errstate(invalid="ignore"):  # a pair of `log.pairs` may be on none of its pages
        pair_ratios = log.sum_by_pair(examination) / log.sum_by_pair(examination * rank_ratios[log.ranks])
    pair_offsets = np.concatenate([[0], np.nan_to_num(np.log(pair_ratios))], dtype=np.float32)
    correction = BiasCorrection(np.log(rank_ratios), pair_offsets)
    return model.replace(position_bias=propensities.astype(np.float32), correction=correction)


@accept_options(TrainOptions)
def train(log: LogSource, options: TrainOptions) -> ClickModel:
    """Fit a click model by maximum a posteriori estimation.

    >>> rows = [
    ...     {"session": session, "query": "q", "document": document, "rank": (session + click) % 2, "click": click}
    ...     for session in range(200)
    ...     for click, document in enumerate(["dull", "good"])
    ... ]
    >>> train(rows, model="pbm").relevance(levels=2)
    {'q': {'dull': 0, 'good': 1}}

    Args:
        log: Anything that `read_log` takes.

    Returns:
        The model.
    """
    network = resolve_network(options.model)
    name = get_architecture_name(network, NETWORKS)
    known_propensities = None
    if options.propensities is not None:
        if not _needs_propensities(network):
            raise InputError(f"`propensities` needs the `model` pbm, ubm or neural, not {name}")
        known_propensities = parse_propensities(options.propensities)
    run = Run(options, collect_paths(log, options.valid), migration=CHECKPOINT_MIGRATION)

    reader = LogReader.from_options(options, run.output_paths)
    log = reader.read(log)
    if not log.clicks.any():
        raise InputError("the log has no click on any result that it shows")
    training_log = log
    validation_log = None if options.valid is None else reader.read(options.valid)
    if validation_log is None and network.is_neural:
        validation_mask = _hold_out_sessions(log, run.seed)
        training_log = log.take(~validation_mask)
        validation_log = log.take(validation_mask)
    pairs = log.pairs
    run.log_info(
        f"training on {len(training_log):,} pages, {len(pairs.query_names):,} queries, {len(pairs):,} pairs, "
        f"{training_log.clicks.sum():,} clicks; {log.repeated_clicks:,} repeated clicks count once"
    )

    _apply_loop_defaults(run, len(training_log), is_neural=network.is_neural)
    batch_size = run.hyperparameters.batch_size
    config = run.build_config(
        Config, query_count=len(pairs.query_names) + 1, pair_count=len(pairs) + 1, rank_count=log.rank_count
    )
    hidden_size = config.hidden if network.is_neural else 0
    activations_per_result = _ACTIVATIONS_PER_RESULT + _ACTIVATIONS_PER_HIDDEN_UNIT * hidden_size
    params = run.init_params(
        network.init,
        config,
        name=name,
        activation_count=batch_size * _RESULTS_PER_PAGE * activations_per_result,
        hint="lower `batch_size`",
    )

    def make_examples(pages: Log) -> Examples:
        buckets = PageEncoder(pages, pairs).encode_buckets(run.hyperparameters.epochs / _EPOCHS_PER_BUCKETING_PASS)
        groups = [bucket.pages for bucket in buckets]
        return Examples(*groups, batch_size=batch_size, max_tokens=_RESULTS_PER_PAGE * batch_size)

    def build_model(params: Params, settings: Settings, history: History) -> ClickModel:
        model = ClickModel(
            params=params,
            config=config,
            architecture=network,
            settings=settings,
            history=history,
            pairs=pairs,
            position_bias=np.empty(0, np.float32),
        )
        return _correct_position_bias(model, log, known_propensities)

    digests = {"the log's names": (pairs.query_names, pairs.document_names)}
    return run.fit(
        partial(compute_regularized_loss, network=network, config=config, page_count=len(training_log)),
        params,
        make_examples(training_log),
        make_examples(validation_log) if validation_log else None,
        build_model=build_model,
        config=config,
        settings={"model": name, "unshown_clicks": log.unshown_clicks, "repeated_clicks": log.repeated_clicks},
        digests=digests,
        released_digests=digests,
    )
