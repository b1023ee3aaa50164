"""A trained click model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from jax import Array
lazy from matplotlib.figure import Figure

from jaxnets.clicks.batching import PageBucket, PageEncoder, map_results
from jaxnets.clicks.dataset import LogReader, LogSource
from jaxnets.clicks.log import Log, Pairs
from jaxnets.clicks.networks import NETWORKS
from jaxnets.clicks.networks.base import ClickNetwork, Pages, Params
from jaxnets.clicks.options import LogOptions, ModelSimulationOptions, RelevanceOptions
from jaxnets.clicks.prediction import BiasCorrection, Predictor
from jaxnets.data.ragged import RaggedArray
from jaxnets.errors import InputError
from jaxnets.metrics import Result
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath
from jaxnets.training.architectures import Registry, get_architecture_name
from jaxnets.training.inference import map_batches
from jaxnets.training.model import TrainedModel, array_field
lazy from jaxnets.figures import plot_by_rank

_DEFAULT_SIMULATED_PAGES = 1000
_MAX_SIMULATED_RANKS = 10
_BATCH_SIZE = 1 << 14
_MAX_BATCH_RESULTS = 1 << 17  # a result takes only a few floats, so batches can be large


@dataclass(frozen=True)
class Fit(Result):
    """How well a model predicts a log. Every metric is conditional on the page's earlier clicks.

    Attributes:
        log_likelihood: The mean over results, in nats.
        perplexity: The mean over ranks. 1 is perfect, and 2 is a fair coin.
        perplexity_by_rank: The perplexity at each rank.
        pages: The number of pages.
        unseen_share: The fraction of results whose pair training never saw.
        unshown_clicks: The number of clicks that were left out, since their document was not shown.
        repeated_clicks: The number of clicks on results that were already clicked.
    """

    log_likelihood: float
    perplexity: float
    perplexity_by_rank: list[float]
    pages: int
    unseen_share: float
    unshown_clicks: int
    repeated_clicks: int


def _map_pages[Batch](function: Callable[[Batch], Array], batch: Batch) -> np.ndarray:
    return map_batches(function, batch, _BATCH_SIZE, max_tokens=_MAX_BATCH_RESULTS)


class ClickModel(TrainedModel):
    """A click model. Its methods take a log in any form that `read_log` does.

    Attributes:
        pairs: The query-document pairs of the training log.
        position_bias: Each rank's mean examination probability in the training log, relative to the first rank's.
        correction: What restricts the position bias to the propensities that are known or identified.
    """

    KIND = "click model"
    architectures: ClassVar[Registry] = NETWORKS

    pairs: Pairs
    position_bias: np.ndarray
    correction: BiasCorrection | None = array_field(default=None)

    def __repr__(self) -> str:
        return f"ClickModel({self._name}, {len(self.pairs):,} pairs)"

    @property
    def _name(self) -> str:
        return get_architecture_name(self.architecture, self.architectures)

    @property
    def _predictor(self) -> Predictor:
        return Predictor(self.params, self.correction, self.architecture, self.config)

    def _map_results(self, function: Callable[[Pages], Array], log: Log) -> np.ndarray:
        return map_results(lambda bucket: _map_pages(function, bucket.pages), log, self.pairs)

    @accept_options(LogOptions)
    def encode(self, data: LogSource, options: LogOptions) -> Pages:
        """Convert a log to the input of `apply`: its pages in order, padded to the longest."""
        log = LogReader.from_options(options).read(data)
        return PageEncoder(log, self.pairs).encode(np.arange(len(log)), log.rank_count)

    def apply(self, params: Params, inputs: Pages) -> Array:
        """Compute log P(click | earlier clicks), of shape `[pages, ranks]`. Padding gives 0."""
        return replace(self._predictor, params=params).compute_log_click(inputs)

    @accept_options(LogOptions)
    def examination(self, log: LogSource, options: LogOptions) -> np.ndarray:
        """Return each result's examination probability, given the clicks above it, relative to the first rank's."""
        return self._map_results(self._predictor.compute_examination, LogReader.from_options(options).read(log))

    @accept_options(LogOptions)
    def evaluate(self, log: LogSource, options: LogOptions) -> Fit:
        """Return the log-likelihood and the perplexity of a log's clicks."""
        log = LogReader.from_options(options).read(log)
        log_likelihoods = self._map_results(self._predictor.compute_log_likelihood, log)
        perplexity_by_rank = np.exp(-log.compute_mean_by_rank(log_likelihoods))
        shown_pairs = log.results.values[log.is_shown]
        return Fit(
            log_likelihood=float(log_likelihoods.sum(dtype=np.float64) / len(shown_pairs)),
            perplexity=float(np.nanmean(perplexity_by_rank)),
            perplexity_by_rank=perplexity_by_rank.tolist(),
            pages=len(log),
            unseen_share=float(np.mean(log.pairs.find_in(self.pairs).pairs[shown_pairs] < 0)),
            unshown_clicks=log.unshown_clicks,
            repeated_clicks=log.repeated_clicks,
        )

    @cached_property
    def _relevance_by_pair(self) -> np.ndarray:
        if not self.architecture.has_pair_attraction:
            raise InputError(f"{self._name} does not tell documents apart; train another `model`, such as pbm or dbn")
        pair_ids = np.arange(1, self.config.pair_count, dtype=np.int32)[:, None]
        pages = Pages(self.pairs.query_indices + 1, pair_ids, np.zeros(pair_ids.shape, bool))  # ty: ignore[invalid-argument-type]
        return _map_pages(self._predictor.compute_relevance, pages)

    @accept_options(RelevanceOptions, positional=("levels",))
    def relevance(self, options: RelevanceOptions) -> dict[str, dict[str, Any]]:
        """Return `{query: {document: relevance}}` for the pairs of the training log.

        Relevance is the probability of a click at the first rank; for DBN and SDBN, of a click that satisfies. With
        `levels`, it is binned into that many equal intervals, which gives qrels.
        """
        values = self._relevance_by_pair
        if options.levels is not None:
            values = np.minimum(values * options.levels, options.levels - 1).astype(int)
        relevance = {}
        for (query, document), value in zip(self.pairs.list_names(), values.tolist(), strict=True):
            relevance.setdefault(query, {})[document] = value
        return relevance

    def _make_random_pages(self, page_count: int, rng: np.random.Generator) -> Log:
        """Return pages without clicks, which show random known documents of random known queries."""
        pair_counts = np.bincount(self.pairs.query_indices)
        pairs_by_query = RaggedArray(np.argsort(self.pairs.query_indices, stable=True), pair_counts)
        queries = rng.choice(np.flatnonzero(pair_counts), page_count).astype(np.int32)
        lengths = np.minimum(pair_counts[queries], min(self.config.rank_count, _MAX_SIMULATED_RANKS))
        results = RaggedArray.from_rows(
            rng.choice(pairs_by_query[query], length, replace=False)
            for query, length in zip(queries.tolist(), lengths.tolist(), strict=True)
        )
        return Log(self.pairs, np.arange(page_count), queries, results, np.zeros(len(results.values), bool))

    def sample_clicks(self, log: Log, seed: int, attraction_logits: np.ndarray | None = None) -> np.ndarray:
        """Sample a click for each of `log.results.values`.

        Args:
            log: The pages. Their clicks are ignored.
            seed: The random seed.
            attraction_logits: For each result, the logit of its click probability at the first rank. By default it is
                the model's own.
        """

        def sample_bucket(bucket: PageBucket) -> np.ndarray:
            logits = None
            if attraction_logits is not None:
                indices = RaggedArray(np.arange(len(log.clicks)), log.results.lengths)
                logits = attraction_logits[indices.to_padded(bucket.rows, bucket.pages.pairs.shape[1])]
            batch = (bucket.rows, bucket.pages, logits)
            return _map_pages(lambda batch: self._predictor.sample_pages(np.uint32(seed), *batch), batch)

        return map_results(sample_bucket, log, self.pairs) > 0

    @accept_options(ModelSimulationOptions)
    def simulate(self, log: LogSource | None = None, *, options: ModelSimulationOptions) -> Log:
        """Sample new clicks.

        Args:
            log: The pages to show, or with `pages` to draw from. By default, pages show known documents at random.

        Returns:
            A log with the sampled clicks.
        """
        rng = np.random.default_rng(options.seed)
        if log is None:
            log = self._make_random_pages(options.pages or _DEFAULT_SIMULATED_PAGES, rng)
        else:
            log = LogReader.from_options(options).read(log)
            if options.pages is not None:
                log = log.take(rng.integers(len(log), size=options.pages))
        clicks = self.sample_clicks(log, options.seed)
        file_mode = log.file_mode & self.file_mode
        return replace(log, clicks=clicks, unshown_clicks=0, repeated_clicks=0, file_mode=file_mode)

    def plot(self, path: StrPath | None = None) -> Figure:
        """Plot the position bias, and save the figure if `path` is given."""
        return plot_by_rank({self._name: self.position_bias}, "examination, relative to the first rank", path)


def load(path: StrPath, architecture: type[ClickNetwork] | None = None) -> ClickModel:
    """Open a stored click model. One of the user's own `architecture` needs that again."""
    return ClickModel.load(path, architecture)
