"""What a scorer is trained on: a ranking loss over labelled lists, or a click model's likelihood (two towers)."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnets.clicks.networks import base as click_networks
from jaxnets.data.ragged import PADDING_ID, RaggedArray
from jaxnets.metrics.lists import RankingLists
from jaxnets.nn.layers import split_key
from jaxnets.nn.mixed_precision import ComputeDtype
from jaxnets.nn.ranking import RankingLoss, list_loss
from jaxnets.ranking.click_labels import ClickedRows
from jaxnets.ranking.options import TrainOptions
from jaxnets.training.architectures import Architecture, accepts_keyword, bind_loss
from jaxnets.training.batches import IndexedDataset, by_width
from jaxnets.training.options import DecayMask
from jaxnets.training.run import Run
from jaxnets.training.steps import Loss
from jaxnets.training.trees import PyTree, init_params
lazy from jaxnets.clicks.batching import PageEncoder

MAX_LIST_SIZE = 256
"""A pairwise loss costs the square of a list's size, so a longer list is split for training."""
_ROWS_PER_LIST = 128  # longer lists get smaller batches
_DEFAULT_LEARNING_RATE = 0.003
_WEIGHT_DECAY = 0.1
_MIN_BASE_RATE = 1e-4
_ACTIVATIONS_PER_UNIT = 6
_CLICK_PARAM_SCALE = 10.0
"""Multiplies a click model's parameters, so that Adam moves these few logits faster than the scorer's weights."""


class Scorer(NamedTuple):
    """An architecture, with its config and its name."""

    architecture: Architecture
    config: Hashable
    name: str


class Objective(NamedTuple):
    """The arguments of `Run.fit`, and a function from its parameters to the scorer's."""

    loss: Loss
    params: PyTree
    data: IndexedDataset
    decay_mask: DecayMask
    get_scorer_params: Callable[[PyTree], PyTree]


def split_into_lists(lists: RankingLists, rows: np.ndarray) -> RaggedArray:
    """Group `rows` by query. A query with over `MAX_LIST_SIZE` is split into lists with the same mix of labels."""
    rows = rows[np.lexsort([lists.labels[rows], lists.query_indices[rows]])]
    queries = lists.query_indices[rows]
    list_counts = np.ceil(np.bincount(queries) / MAX_LIST_SIZE).astype(np.int64)
    first_lists = np.cumsum(list_counts) - list_counts
    list_indices = first_lists[queries] + np.arange(len(rows)) % list_counts[queries]
    return RaggedArray(rows[np.argsort(list_indices, stable=True)].astype(np.int32), np.bincount(list_indices))


def _limit_batch_size(batch_size: int, width: int) -> int:
    return max(1, min(batch_size, batch_size * _ROWS_PER_LIST // width))


def _compute_logit(probability: float) -> float:
    probability = min(max(probability, _MIN_BASE_RATE), 1 - _MIN_BASE_RATE)
    return math.log(probability / (1 - probability))


def _get_decay_mask(architecture: Architecture) -> DecayMask:
    return getattr(architecture, "make_decay_mask", partial(jax.tree.map, lambda leaf: leaf.ndim > 1))


def _start_training(
    run: Run[TrainOptions], scorer: Scorer, example_count: int, *, max_batch_size: int, min_epochs: int
) -> PyTree:
    """Apply the loop's defaults, and return the scorer's initial parameters."""
    schedule = run.choose_schedule(example_count, max_batch_size=max_batch_size, min_epochs=min_epochs, min_steps=400)
    run.apply_defaults(
        epochs=schedule.epochs,
        batch_size=schedule.batch_size,
        learning_rate=getattr(scorer.architecture, "DEFAULT_LEARNING_RATE", _DEFAULT_LEARNING_RATE),
        weight_decay=_WEIGHT_DECAY,
        precision="float32",
    )
    unit_count = getattr(scorer.config, "ensemble", 1) * (np.sum(getattr(scorer.config, "hidden", 0)) + MAX_LIST_SIZE)
    return run.init_params(
        scorer.architecture.init,
        scorer.config,
        name=scorer.name,
        activation_count=int(_ACTIVATIONS_PER_UNIT * schedule.batch_size * _ROWS_PER_LIST * unit_count),
        hint="lower `hidden`, `ensemble` or `batch_size`",
    )


def _apply_scorer(
    scorer: Scorer, params: PyTree, features: Array, mask: Array, key: Array | None, compute_dtype: ComputeDtype
) -> Array:
    apply = scorer.architecture.apply
    keywords = {"compute_dtype": compute_dtype} if accepts_keyword(apply, "compute_dtype") else {}
    return apply(params, features, config=scorer.config, mask=mask, key=key, **keywords)


def _bind_ranking_loss(scorer: Scorer, ranking_loss: RankingLoss | None) -> Loss:
    """Return the architecture's own loss, or `ranking_loss` over its scores."""
    architecture_loss = scorer.architecture.loss
    if ranking_loss is None:
        return bind_loss(architecture_loss, scorer.config)
    if accepts_keyword(architecture_loss, "ranking_loss"):
        return bind_loss(architecture_loss, scorer.config, ranking_loss=ranking_loss)

    def compute_losses(
        params: PyTree, batch: tuple[Array, ...], key: Array | None, compute_dtype: ComputeDtype = None
    ) -> Array:
        features, gains, mask = batch
        dropout_key, loss_key = split_key(key, 2)
        scores = _apply_scorer(scorer, params, features, mask, dropout_key, compute_dtype)
        return list_loss(ranking_loss, scores, gains, mask=mask, key=loss_key)

    return compute_losses


def _gather_lists(rows: Array, tables: tuple[Array, Array]) -> tuple[Array, Array, Array]:
    features, gains = tables
    return features[rows], gains[rows], rows != PADDING_ID


def build_list_objective(
    run: Run[TrainOptions], scorer: Scorer, features: np.ndarray, lists: RankingLists, training_mask: np.ndarray
) -> Objective:
    """Build the objective for labelled rows.

    Args:
        run: The run, whose hyperparameters this sets.
        scorer: The network.
        features: The scaled features of all rows.
        lists: Their queries and labels.
        training_mask: True for the rows to train on.
    """
    is_pointwise = run.options.loss == "pointwise"
    if not is_pointwise:  # a list with one label has no order to learn
        training_mask = training_mask & lists.compute_rankable_mask()
    training_lists = split_into_lists(lists, np.flatnonzero(training_mask))
    params = _start_training(run, scorer, len(training_lists), max_batch_size=64, min_epochs=10)
    gains = lists.normalized_labels
    if is_pointwise and (set_output_bias := getattr(scorer.architecture, "set_output_bias", None)):
        # Otherwise the first epochs would distort the weights to fit the base rate.
        params = set_output_bias(params, _compute_logit(float(gains[training_mask].mean())))

    buckets = by_width(training_lists.lengths, passes=run.hyperparameters.epochs)
    data = IndexedDataset(
        [training_lists.to_padded(bucket.rows, bucket.width) for bucket in buckets],
        [(features, gains)] * len(buckets),
        [_limit_batch_size(run.hyperparameters.batch_size, bucket.width) for bucket in buckets],
        _gather_lists,
    )
    loss = _bind_ranking_loss(scorer, run.options.loss)
    return Objective(loss, params, data, _get_decay_mask(scorer.architecture), lambda params: params)


class _TowerBatch(NamedTuple):
    """Pages, with the features of their results. `has_features` is false for padding and for pairs without a row."""

    pages: click_networks.Pages
    features: Array
    has_features: Array


def _gather_pages(pages: click_networks.Pages, tables: tuple[Array, Array]) -> _TowerBatch:
    features, row_by_pair_id = tables
    rows = row_by_pair_id[pages.pairs]
    return _TowerBatch(pages, features[rows], (pages.pairs != PADDING_ID) & (rows != PADDING_ID))


def build_two_tower_objective(
    run: Run[TrainOptions],
    scorer: Scorer,
    features: np.ndarray,
    clicked: ClickedRows,
    training_mask: np.ndarray,
    network: type[click_networks.ClickNetwork],
) -> Objective:
    """Build the likelihood of a click model whose attraction logits are the scorer's scores, plus an offset.

    Args:
        run: The run, whose hyperparameters this sets.
        scorer: The network of the relevance tower.
        features: The scaled features of `clicked.rows`.
        clicked: The log and its rows.
        training_mask: True for the rows whose queries' pages are trained on.
        network: The click model, which is the bias tower.
    """
    pairs = clicked.log.pairs
    log = clicked.log.take(np.isin(clicked.log.queries, pairs.query_indices[clicked.pair_indices[training_mask]]))
    row_by_pair_id = np.full(len(pairs) + 1, PADDING_ID, np.int32)
    row_by_pair_id[clicked.pair_indices + 1] = np.arange(len(features))
    click_config = click_networks.Config(len(pairs.query_names) + 1, len(pairs) + 1, log.rank_count)

    scorer_params = _start_training(run, scorer, len(log), max_batch_size=256, min_epochs=5)
    base_logit = np.float32(_compute_logit(np.nanmax(log.compute_mean_by_rank(log.clicks))))
    click_params = {
        "examination": init_params(network.init_examination, click_config, run.seed),
        "score_offset": base_logit,
        "featureless_logit": base_logit,
    }
    params = {"scorer": scorer_params, "clicks": jax.tree.map(lambda leaf: leaf / _CLICK_PARAM_SCALE, click_params)}

    def compute_losses(
        params: PyTree, batch: _TowerBatch, key: Array | None, compute_dtype: ComputeDtype = None
    ) -> Array:
        scorer_key, click_key = split_key(key, 2)
        click_params = jax.tree.map(lambda leaf: leaf * _CLICK_PARAM_SCALE, params["clicks"])
        scores = _apply_scorer(scorer, params["scorer"], batch.features, batch.has_features, scorer_key, compute_dtype)
        logits = jnp.where(batch.has_features, scores + click_params["score_offset"], click_params["featureless_logit"])
        pages = batch.pages
        factors = network.compute_factors(click_params, pages, logits, config=click_config, key=click_key)
        log_likelihoods = click_networks.compute_log_likelihood(factors.log_click, pages.clicks, pages.pairs >= 0)
        penalty = network.compute_prior_penalty(click_params["examination"], click_config)
        return penalty / len(log) - log_likelihoods.sum(axis=-1)

    def make_decay_mask(params: PyTree) -> PyTree:
        scorer_mask = _get_decay_mask(scorer.architecture)(params["scorer"])
        return {"scorer": scorer_mask, "clicks": jax.tree.map(lambda _: False, params["clicks"])}

    groups = [bucket.pages for bucket in PageEncoder(log, pairs).encode_buckets(run.hyperparameters.epochs)]
    batch_sizes = [_limit_batch_size(run.hyperparameters.batch_size, pages.pairs.shape[1]) for pages in groups]
    data = IndexedDataset(groups, [(features, row_by_pair_id)] * len(groups), batch_sizes, _gather_pages)
    return Objective(compute_losses, params, data, make_decay_mask, lambda params: params["scorer"])
