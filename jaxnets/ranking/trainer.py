"""Training a ranker from labels or from clicks."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnets.clicks.dataset import LogReader
from jaxnets.data.sources import collect_paths
from jaxnets.errors import InputError
from jaxnets.options import accept_options
from jaxnets.ranking.click_labels import is_model_path, join_clicks
from jaxnets.ranking.dataset import RowReader, Rows, RowSource
from jaxnets.ranking.model import Ranker, score_rows
from jaxnets.ranking.networks.mlp import DEFAULT_LOSS
from jaxnets.ranking.objectives import Objective, Scorer, build_list_objective, build_two_tower_objective
from jaxnets.ranking.options import ARCHITECTURES, TrainOptions
from jaxnets.ranking.scaling import FeatureScaler
from jaxnets.serialization.migrations.ranking import CHECKPOINT_MIGRATION
from jaxnets.training.architectures import get_architecture_name, resolve_architecture
from jaxnets.training.checkpoint import History, Settings
from jaxnets.training.inference import map_batches
from jaxnets.training.job import ValidationMetric
from jaxnets.training.run import Run, describe_validation
from jaxnets.training.splitting import hold_out_queries
from jaxnets.training.trees import PyTree
lazy from jaxnets.clicks.networks import NETWORKS
lazy from jaxnets.clicks.trainer import resolve_network


@jax.jit
def _scale_features(scaler: FeatureScaler, features: Array) -> Array:
    return scaler.transform(features, jnp)


def _split_rows(run: Run[TrainOptions], rows: Rows) -> tuple[np.ndarray, Rows]:
    """Return a mask of the training rows, and the validation rows."""
    options = run.options
    is_rankable = rows.lists.compute_rankable_mask()
    if not rows.features.shape[1]:
        raise InputError("the rows have no features")
    if not is_rankable.any():
        raise InputError("no query has documents with different labels")
    if options.valid is None:
        validation_mask = hold_out_queries(rows.lists.query_indices, is_rankable, run.seed)
        return ~validation_mask, rows.take(np.flatnonzero(validation_mask))
    validation_rows = RowReader(options, layout=rows.layout, outputs=run.output_paths).read(options.valid)
    if not validation_rows.lists.compute_rankable_mask().any():
        raise InputError("`valid` has no query whose documents have different labels")
    return np.ones(len(rows), bool), validation_rows


def _describe_loss(options: TrainOptions) -> str:
    """Return the loss's name, for the settings."""
    if options.click_model is not None:
        return f"two towers:{get_architecture_name(resolve_network(options.click_model), NETWORKS)}"
    if options.loss is None:
        return DEFAULT_LOSS if isinstance(options.model, str) else "the architecture's"
    if isinstance(options.loss, str):
        return options.loss
    function = getattr(options.loss, "func", options.loss)  # a `functools.partial` has no name
    return f"custom:{getattr(function, '__name__', type(function).__name__)}"


def _make_validation_metric(
    rows: Rows, scorer: Scorer, scaler: FeatureScaler, objective: Objective
) -> ValidationMetric | None:
    if not len(rows):
        return None
    score_batch = partial(score_rows, apply=scorer.architecture.apply, config=scorer.config)

    def compute_ndcg(params: PyTree) -> float:
        scores = map_batches(partial(score_batch, objective.get_scorer_params(params), scaler), rows.features)
        return rows.lists.compute_ndcg(scores)

    return ValidationMetric("nDCG@10", compute_ndcg, (rows.features, rows.lists.labels))


@accept_options(TrainOptions)
def train(data: RowSource, options: TrainOptions) -> Ranker:
    """Learn to rank.

    >>> ranker = train(([[1.0], [3], [2], [5]], [0, 1, 0, 1], ["a", "a", "b", "b"]), model="linear")
    >>> ranker.predict([[4.0], [0], [9]]).argsort().tolist()
    [1, 0, 2]

    Args:
        data: Anything that `read_rows` takes. With `clicks`, the rows need document ids and no labels.

    Returns:
        The ranker, with the parameters of the epoch that has the best validation nDCG@10.
    """
    architecture = resolve_architecture(options.model, ARCHITECTURES)
    name = get_architecture_name(architecture, ARCHITECTURES)
    settings: dict[str, object] = {"model": name, "loss": _describe_loss(options)}
    model_path = options.propensities if is_model_path(options.propensities) else None
    run = Run(options, collect_paths(data, options.valid, options.clicks, model_path), migration=CHECKPOINT_MIGRATION)

    reader = RowReader(options, fields=options.field, needs_labels=options.clicks is None, outputs=run.output_paths)
    rows = reader.read(data)
    if not len(rows):
        raise InputError("there are no rows to train on")
    clicked = None
    if options.clicks is not None:
        log = LogReader.from_prefixed_options(options, options.encoding, run.output_paths).read(options.clicks)
        clicked = join_clicks(rows, log, options)
        rows = clicked.rows
        settings |= clicked.counts
    training_mask, validation_rows = _split_rows(run, rows)
    layout = rows.layout
    run.log_info(
        f"training on {training_mask.sum():,} rows of {len(layout.columns):,} features; "
        + describe_validation(len(validation_rows))
    )

    scaler = FeatureScaler.fit(rows.features if training_mask.all() else rows.features[training_mask])
    features = map_batches(partial(_scale_features, scaler), rows.features)
    config = run.build_config(architecture.Config, feature_count=len(layout.columns))
    scorer = Scorer(architecture, config, name)
    if clicked is None or options.click_model is None:
        objective = build_list_objective(run, scorer, features, rows.lists, training_mask)
    else:
        network = resolve_network(options.click_model)
        objective = build_two_tower_objective(run, scorer, features, clicked, training_mask, network)

    def build_model(params: PyTree, settings: Settings, history: History) -> Ranker:
        return Ranker(
            params=objective.get_scorer_params(params),
            config=config,
            architecture=architecture,
            settings=settings,
            history=history,
            columns=layout.columns,
            scaler=scaler,
            is_positional=layout.is_positional,
        )

    return run.fit(
        objective.loss,
        objective.params,
        objective.data,
        _make_validation_metric(validation_rows, scorer, scaler, objective),
        build_model=build_model,
        config=config,
        settings=settings,
        decay_mask=objective.decay_mask,
    )
