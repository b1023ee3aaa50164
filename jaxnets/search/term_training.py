"""Training of an index's term vectors on the shared loop."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import jax
import numpy as np

from jaxnets.data.ragged import RaggedArray
from jaxnets.nn.mixed_precision import ComputeDtype
from jaxnets.search import dataset, network
from jaxnets.search.analysis import Analyzer
from jaxnets.serialization import StoredModel
from jaxnets.training.batches import IndexedDataset
from jaxnets.training.run import Run
lazy from jaxnets.search.scorer import Scorer

_BATCH_SIZE = 256
_LEARNING_RATE = 0.03
# The default step count is this multiple of sqrt(tokens). Longer training overfits a small collection.
_STEP_COUNT_FACTOR = 0.55
_MIN_STEP_COUNT = 30


class TrainingData(Protocol):
    """An analyzed collection.

    Attributes:
        scorer: Its BM25 scorer.
        analyzer: Its analyzer.
        terms: Its terms, by id.
        texts: The scored text of each passage.
        term_ids: The passages' term ids, concatenated.
        lengths: The number of terms in each passage.
    """

    @property
    def scorer(self) -> Scorer: ...
    @property
    def analyzer(self) -> Analyzer: ...
    @property
    def terms(self) -> Sequence[str]: ...
    @property
    def texts(self) -> Sequence[str]: ...
    @property
    def term_ids(self) -> np.ndarray: ...
    @property
    def lengths(self) -> np.ndarray: ...


class TermVectorResult(NamedTuple):
    """Trained vectors of shape `[len(term_ids), dim]`, with the run's settings and learning curves."""

    term_ids: np.ndarray
    vectors: np.ndarray
    settings: Mapping[str, object]
    history: Mapping[str, list[float]]


def compute_batch_loss(
    params: network.Params,
    batch: tuple[dataset.PassageRows, dataset.TokenTable],
    key: jax.Array,
    *,
    config: network.Config,
    compute_dtype: ComputeDtype = None,
) -> jax.Array:
    """Sample a pseudo-query from each passage of `batch`, and return the loss of each."""
    inputs, targets = dataset.sample_spans(key, *batch)
    return network.loss(params, inputs, targets, config=config, compute_dtype=compute_dtype)


def train_term_vectors[Model: StoredModel](
    data: TrainingData,
    run: Run,
    build_model: Callable[[TermVectorResult], Model],
    *,
    dim: int,
    vocabulary: np.ndarray | None = None,
    settings: Mapping[str, object],
    digests: Mapping[str, object],
    released_digests: Mapping[str, object] | None = None,
) -> Model:
    """Train the dual encoder on a collection.

    Args:
        data: The collection.
        run: The run, which holds the loop's options, the output and the checkpoint.
        build_model: Makes the index that `run` saves and returns.
        dim: The dimension of the vectors.
        vocabulary: The terms that get a vector, in row order. By default, `dataset.select_vocabulary` chooses them.
        settings: Options that must not change when the run is resumed.
        digests: Data that must not change when the run is resumed.
        released_digests: The same, as format 1 checkpoints recorded it.
    """
    weights = data.scorer.get_weight_matrix()
    if vocabulary is None:
        vocabulary = dataset.select_vocabulary(weights, data.terms)
    passages = RaggedArray(data.term_ids, data.lengths)
    idf = data.scorer.get_idf(vocabulary)
    rows, table = dataset.build_dataset(passages, data.texts, data.analyzer, weights, vocabulary, idf, run.seed)

    example_count = len(rows.starts)
    batch_size = min(run.options.batch_size or _BATCH_SIZE, example_count)
    step_count = max(_MIN_STEP_COUNT, _STEP_COUNT_FACTOR * math.sqrt(len(table.term_ids)))
    epochs = max(1, round(step_count / math.ceil(example_count / batch_size)))
    run.apply_defaults(epochs=epochs, batch_size=batch_size, learning_rate=_LEARNING_RATE, clip=None)

    config = network.Config(len(vocabulary), dim)
    vector_count = 3 * batch_size * (dataset.SPAN_LENGTH + dataset.CONTEXT_LENGTH) + 2 * len(passages)
    params = run.init_params(
        network.init, config, name="dual encoder", activation_count=vector_count * dim, hint="lower `dim`"
    )

    def build_from_params(
        params: network.Params, settings: Mapping[str, object], history: Mapping[str, list[float]]
    ) -> Model:
        return build_model(TermVectorResult(vocabulary, np.asarray(params), settings, history))

    return run.fit(
        partial(compute_batch_loss, config=config),
        params,
        IndexedDataset([rows], [table], [batch_size]),
        build_model=build_from_params,
        config=config,
        settings=settings,
        digests=digests,
        released_digests=released_digests or {},
    )
