"""A trained ranker."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnets.data.formats.trec import Run, rank_documents
from jaxnets.errors import InputError
from jaxnets.metrics.ranking import Evaluation
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath
from jaxnets.ranking.alignment import FeatureLayout
from jaxnets.ranking.dataset import RowReader, RowSource
from jaxnets.ranking.options import ARCHITECTURES, EvaluateOptions, RowOptions
from jaxnets.ranking.scaling import FeatureScaler
from jaxnets.training.architectures import Architecture, Registry
from jaxnets.training.inference import map_batches
from jaxnets.training.model import TrainedModel, array_field
from jaxnets.training.trees import PyTree


@partial(jax.jit, static_argnames=("apply", "config"))
def score_rows(
    params: PyTree, scaler: FeatureScaler, features: Array, *, apply: Callable[..., Array], config: Hashable
) -> Array:
    """Scale `features`, of shape `[..., feature_count]`, and score each row as a list of one document."""
    lists = scaler.transform(features, jnp)[..., None, :]
    return apply(params, lists, config=config, mask=jnp.ones(lists.shape[:-1], bool))[..., 0]


class Ranker(TrainedModel):
    """A scorer of query-document features. Its methods take rows in any form that `train` does.

    Attributes:
        columns: The names of the features.
        scaler: The scaling that `apply` starts with.
        is_positional: Whether the features came from an array, whose columns are named from 1.
    """

    KIND = "ranker"
    architectures: ClassVar[Registry] = ARCHITECTURES

    columns: Sequence[str]
    scaler: FeatureScaler = array_field()
    is_positional: bool = False

    def _make_reader(self, options: RowOptions, *, needs_labels: bool, needs_queries: bool) -> RowReader:
        layout = FeatureLayout(self.columns, self.is_positional)
        return RowReader(options, layout=layout, needs_labels=needs_labels, needs_queries=needs_queries)

    def _score(self, features: np.ndarray) -> np.ndarray:
        return map_batches(partial(self.apply, self.params), features)

    @accept_options(RowOptions)
    def encode(self, data: RowSource, options: RowOptions) -> np.ndarray:
        """Convert rows to the input of `apply`: unscaled features, of shape `[row_count, len(columns)]`."""
        return self._make_reader(options, needs_labels=False, needs_queries=False).read(data).features

    def apply(self, params: PyTree, inputs: Array) -> Array:
        """Scale `inputs`, of shape `[..., len(columns)]`, and return their scores, of shape `[...]`."""
        return score_rows(params, self.scaler, inputs, apply=self.architecture.apply, config=self.config)

    @accept_options(RowOptions)
    def predict(self, data: RowSource, options: RowOptions) -> np.ndarray:
        """Return a score for each row, in the rows' order. `data` may be a matrix of features."""
        return self._score(self.encode(data, **vars(options)))

    @accept_options(RowOptions)
    def run(self, data: RowSource, options: RowOptions) -> Run:
        """Return `{query: {document: score}}`, the best documents first, for rows that have document ids."""
        rows = self._make_reader(options, needs_labels=False, needs_queries=True).read(data)
        scores = self._score(rows.features).tolist()
        run: Run = {}
        for row, ((query, document), score) in enumerate(zip(rows.list_ids(), scores, strict=True)):
            if run.setdefault(query, {}).setdefault(document, score) != score:
                raise InputError(f"row {row + 1}: query {query!r} has the document {document!r} twice")
        return {
            query: {document: scores[document] for document in rank_documents(scores)} for query, scores in run.items()
        }

    @accept_options(EvaluateOptions, positional=("measures",))
    def evaluate(self, data: RowSource, options: EvaluateOptions) -> Evaluation:
        """Evaluate the order that the ranker gives to each query's labelled rows."""
        rows = self._make_reader(options, needs_labels=True, needs_queries=True).read(data)
        return rows.lists.evaluate(self._score(rows.features), options.measures, options.gain, options.answerable)


def load(path: StrPath, architecture: Architecture | None = None) -> Ranker:
    """Open a stored ranker. One of the user's own `architecture` needs that again."""
    return Ranker.load(path, architecture)
