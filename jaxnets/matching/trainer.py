"""Training a matcher."""

from collections.abc import Hashable
from inspect import signature
from pathlib import Path

import numpy as np

from jaxnets.data.sources import collect_paths
from jaxnets.errors import InputError
from jaxnets.matching import sampling
from jaxnets.matching.dataset import read_split
from jaxnets.matching.lexicon import Lexicon
from jaxnets.matching.model import Matcher
from jaxnets.matching.networks import ARCHITECTURES
from jaxnets.matching.networks.interface import DEFAULT_LOSS, make_list_loss
from jaxnets.matching.options import (
    DEFAULT_DIM,
    DEFAULT_MODEL,
    DEFAULT_NEGATIVES,
    Source,
    TrainOptions,
    warn_unused_options,
)
from jaxnets.matching.pairs import Pairs
from jaxnets.matching.reranking import choose_keep
from jaxnets.matching.scoring import PaddedPairs
from jaxnets.nn.ranking import RankingLoss
from jaxnets.options import accept_options
from jaxnets.serialization.migrations.matching import CHECKPOINT_MIGRATION
from jaxnets.training.architectures import Architecture, get_architecture_name, resolve_architecture
from jaxnets.training.batches import IndexedDataset
from jaxnets.training.job import ValidationMetric
from jaxnets.training.run import Run, describe_validation
from jaxnets.training.trees import PyTree
lazy from jaxnets.embeddings.model import WordVectors
lazy from jaxnets.embeddings.pretrained import open_vectors
lazy from jaxnets.matching.pretrained import PretrainedMatcher, train_pretrained

_DEFAULT_LEARNING_RATE = 0.005  # for an architecture without a `LEARNING_RATE`
_WEIGHT_DECAY = 0.01
_MAX_BATCH_DOCUMENTS = 256
_MIN_MAX_BATCH_SIZE = 64  # long lists do not lower the default batch size below this
_MIN_EPOCHS = 4
_MIN_STEPS = 300
_ACTIVATIONS_PER_CELL = 100
_EPOCHS_PER_PADDING_PASS = 4  # scoring is cheap beside its compilation, so validation gets few buckets


def _reads_vectors(architecture: Architecture, name: str) -> bool:
    """Return whether pretrained vectors can affect the architecture. A user's may read them whatever its config."""
    return name not in ARCHITECTURES or bool(
        signature(architecture.Config).parameters.keys() & {"dim", "pretrained_dim"}
    )


def _check_model_options(run: Run[TrainOptions], architecture: Architecture, name: str) -> None:
    """Report the options that the architecture has no use for."""
    options = run.options
    config_fields = signature(architecture.Config).parameters
    if options.tune_vectors and "tuned_count" not in config_fields:
        raise InputError(f"`tune_vectors` is for knrm and matchpyramid; {name} does not train its word vectors")
    if run.saved_settings:  # they were reported when the run started
        return
    unused = [option for option in ("hidden", "dropout") if option not in config_fields]
    if name in ARCHITECTURES and "dim" not in config_fields and options.vectors is None:
        unused.append("dim")
    if not _reads_vectors(architecture, name):
        unused.append("vectors")
    warn_unused_options(options, unused, f"on {name}")


def _choose_loss(options: TrainOptions, pairs: Pairs) -> RankingLoss | None:
    """Return the loss to use instead of the architecture's own, if any."""
    loss = options.loss
    if not pairs.lists.compute_rankable_mask().any():
        if loss not in (None, "pointwise"):
            raise InputError("this `loss` needs a query whose documents have different labels; try `loss='pointwise'`")
        loss = "pointwise"
    if loss == "pointwise":
        warn_unused_options(options, ["negatives"], "with the pointwise loss")
    return loss


def _describe_loss(loss: RankingLoss | None, architecture_name: str) -> str:
    """Return a name for `settings`, by which a resumed run detects a change."""
    if loss is None:
        return DEFAULT_LOSS if architecture_name in ARCHITECTURES else architecture_name
    if isinstance(loss, str):
        return loss
    return f"custom:{getattr(loss, '__name__', type(loss).__name__)}"


def _fit_lexicon(pairs: Pairs, pretrained: WordVectors | None, dim: int) -> Lexicon:
    distinct_documents = pairs.token_ids.take(np.unique(pairs.document_indices))
    return Lexicon.fit(pairs.words, distinct_documents, pretrained, dim)


def _build_config(run: Run[TrainOptions], architecture: Architecture, lexicon: Lexicon) -> Hashable:
    vocabulary_size = len(lexicon.idf)
    pretrained_dim = lexicon.dim if len(lexicon.vectors) else 0
    return run.build_config(
        architecture.Config,
        dim=lexicon.dim,
        pretrained_dim=run.saved_settings.get("pretrained_dim", pretrained_dim),
        vocabulary_size=vocabulary_size,
        tuned_count=vocabulary_size if run.options.tune_vectors else 0,
    )


def _build_dataset(
    run: Run[TrainOptions], architecture: Architecture, pairs: Pairs, lexicon: Lexicon, negative_count: int
) -> IndexedDataset:
    """Resolve the loop's defaults for the number of lists, and batch the lists."""
    pairs = sampling.sort_pairs(pairs)
    anchors = sampling.select_anchors(pairs.lists, is_pointwise=negative_count == 0)
    list_size = 1 + negative_count
    max_batch_size = max(_MAX_BATCH_DOCUMENTS // list_size, _MIN_MAX_BATCH_SIZE)
    batch_size, epochs = run.choose_schedule(
        len(anchors.rows), max_batch_size=max_batch_size, min_epochs=_MIN_EPOCHS, min_steps=_MIN_STEPS
    )
    run.apply_defaults(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=getattr(architecture, "LEARNING_RATE", _DEFAULT_LEARNING_RATE),
        weight_decay=_WEIGHT_DECAY,
        precision="float32",
    )
    words = lexicon.build_table(pairs.words)
    return sampling.build_dataset(pairs, anchors, words, list_size=list_size, batch_size=batch_size, epochs=epochs)


def _select_validation_pairs(pairs: Pairs, is_pointwise: bool) -> Pairs:
    """Return the rows of the rankable queries or, if there are none, the rows that have a pointwise loss."""
    rankable_mask = pairs.lists.compute_rankable_mask()
    if is_pointwise and not rankable_mask.any():
        return pairs
    return pairs.take(rankable_mask)


def _make_validation_metric(pairs: Pairs, matcher: Matcher, epochs: int) -> ValidationMetric:
    """Return nDCG@10 or, if no query has documents with different labels, the pointwise loss."""
    table = matcher.lexicon.build_table(pairs.words)
    padded_pairs = PaddedPairs(pairs.queries, pairs.documents, table, passes=1 + epochs // _EPOCHS_PER_PADDING_PASS)

    def compute_scores(params: PyTree) -> np.ndarray:
        return padded_pairs.score(matcher.architecture.apply, params, matcher.config)

    def compute_pointwise_loss(params: PyTree) -> float:
        logits = compute_scores(params)
        return float(np.mean(np.logaddexp(0, logits) - logits * pairs.lists.normalized_labels))

    data = (pairs.token_ids.values, pairs.document_indices, pairs.lists.labels)
    if pairs.lists.compute_rankable_mask().any():
        return ValidationMetric("nDCG@10", lambda params: pairs.lists.compute_ndcg(compute_scores(params)), data)
    return ValidationMetric("loss", compute_pointwise_loss, data, higher_is_better=False)


@accept_options(TrainOptions)
def train(data: Source, options: TrainOptions) -> Matcher | PretrainedMatcher:
    """Train a matcher on labelled pairs, or on qrels and a first stage's run.

    >>> matcher = train([("cat", "a cat sat", 1), ("cat", "dogs bark", 0)], model="knrm")
    >>> first, second = matcher.predict([("zebra", "zebra stripes"), ("zebra", "dogs bark")])
    >>> bool(first > second)
    True

    Args:
        data: A table of query, document and label, or tuples of those. With `run`, the qrels.

    Returns:
        The matcher, with the best epoch's parameters. With `run`, it has the first stage's weight as `keep`.
    """
    input_paths = collect_paths(data, options.valid, options.vectors, options.run, options.queries, options.documents)
    if options.from_ is not None and Path(str(options.from_)).is_file():
        input_paths = [*input_paths, Path(str(options.from_))]
    run = Run(options, input_paths, migration=CHECKPOINT_MIGRATION)
    if options.from_ is not None:
        return train_pretrained(data, run)
    architecture = resolve_architecture(options.model or DEFAULT_MODEL, ARCHITECTURES)
    name = get_architecture_name(architecture, ARCHITECTURES)
    _check_model_options(run, architecture, name)
    pretrained = None
    if options.vectors is not None and _reads_vectors(architecture, name):
        pretrained = open_vectors(options.vectors, options.dim)

    split = read_split(data, run)
    loss = _choose_loss(options, split.training)
    is_pointwise = loss == "pointwise"
    negatives = options.negatives or DEFAULT_NEGATIVES
    negative_count = 0 if is_pointwise else negatives
    validation = _select_validation_pairs(split.validation, is_pointwise)
    if options.valid is not None and not len(validation):
        raise InputError("`valid` has no query whose documents have different labels")
    run.log_info(f"training on {len(split.training):,} pairs; {describe_validation(len(validation))}")

    lexicon = _fit_lexicon(split.training, pretrained, options.dim or DEFAULT_DIM)
    config = _build_config(run, architecture, lexicon)
    dataset = _build_dataset(run, architecture, split.training, lexicon, negative_count)
    params = run.init_params(
        architecture.init,
        config,
        name=name,
        activation_count=_ACTIVATIONS_PER_CELL * sampling.MAX_BATCH_CELLS,
        hint="lower `hidden` or `dim`",
    )
    untrained = Matcher(params=params, config=config, architecture=architecture, lexicon=lexicon)
    metric = _make_validation_metric(validation, untrained, run.hyperparameters.epochs) if len(validation) else None

    def build_model(**fields: object) -> Matcher:
        matcher = untrained.replace(**fields)
        if split.judged_run is None:
            return matcher
        return matcher.replace(keep_choice=choose_keep(matcher.score_best_passages, split.judged_run))

    network_loss = architecture.loss if loss is None else make_list_loss(architecture.apply, loss)
    return run.fit(
        sampling.make_sampled_loss(network_loss, config, negative_count),
        params,
        dataset,
        metric,
        build_model=build_model,
        config=config,
        settings={
            "model": name,
            "loss": _describe_loss(loss, name),
            "negatives": negatives,
            "ranked": bool(validation.lists.compute_rankable_mask().any()),
        },
        released_digests={} if metric is None else {"the validation data": metric.data},
    )
