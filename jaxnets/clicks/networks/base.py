"""What all click models share: P(click | earlier clicks) = attraction × P(examined | earlier clicks).

The models differ in the second factor. See Chuklin, Markov and de Rijke, "Click Models for Web Search", 2015.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.nn import log1mexp, log_sigmoid
from jax.typing import ArrayLike
lazy from jaxtyping import Bool, Float, Int

from jaxnets.data.ragged import PADDING_ID
from jaxnets.nn.layers import resolve_mask
from jaxnets.nn.mixed_precision import ComputeDtype
from jaxnets.training.trees import PyTree

UNSEEN_ID = 0
"""The id of every query and pair that training never saw."""

_MIN_COMPLEMENT = 1e-30  # keeps log(1 - p) finite where p rounds to 1
_WEAK_PRIOR_STD = 10.0  # only keeps a probability that many results share from reaching 0 or 1
_PRIOR_STDS = {
    "common": _WEAK_PRIOR_STD,
    "rank_logits": _WEAK_PRIOR_STD,
    "continuation_logits": _WEAK_PRIOR_STD,
    "last_click_logits": 2.0,
}

type Params = dict[str, PyTree]


@dataclass(frozen=True)
class Config:
    """The sizes of a click model.

    Attributes:
        query_count: The number of query ids, including `UNSEEN_ID`.
        pair_count: The number of query-document pair ids, including `UNSEEN_ID`.
        rank_count: The number of ranks with parameters of their own. Deeper ranks share the last one's.
        prior: The prior standard deviation of a pair's logit about its query's, and of that about the common one.
        hidden: The neural model's hidden size.
        dropout: The neural model's dropout rate.
    """

    query_count: int
    pair_count: int
    rank_count: int
    prior: float = 1.0
    hidden: int = 16
    dropout: float = 0.0


class Pages(NamedTuple):
    """A batch of result pages.

    Attributes:
        queries: Query ids, of shape `[...]`.
        pairs: Pair ids by rank, of shape `[..., ranks]`. Padding is negative.
        clicks: The observed clicks, of shape `[..., ranks]`. A prediction depends only on those above it.
    """

    queries: Int[Array, "..."]
    pairs: Int[Array, "... ranks"]
    clicks: Bool[Array, "... ranks"]


jax.export.register_namedtuple_serialization(Pages, serialized_name="jaxnets.clicks.Pages")


class Factors(NamedTuple):
    """The logarithms of the two factors of each result's click probability."""

    log_attraction: Float[Array, "... ranks"]
    log_examination: Float[Array, "... ranks"]

    @property
    def log_click(self) -> Float[Array, "... ranks"]:
        return self.log_attraction + self.log_examination


def init_effects(config: Config) -> Params:
    """Initialize a logit for each pair, as the sum of a common effect, its query's and its own."""
    return {"common": jnp.zeros(()), "queries": jnp.zeros(config.query_count), "pairs": jnp.zeros(config.pair_count)}


def sum_effects(effects: Params, pages: Pages) -> Float[Array, "... ranks"]:
    """Return each result's logit, from the parameters of `init_effects`."""
    return effects["common"] + effects["queries"][pages.queries][..., None] + effects["pairs"][pages.pairs]


def init_rank_logits(config: Config) -> Float[Array, " rank_count"]:
    """Initialize examination logits to a typical decay, from 0.88 at the first rank to 0.19 at the tenth."""
    return 2 - 1.5 * jnp.log1p(jnp.arange(config.rank_count, dtype=jnp.float32))


def gather_by_rank(table: Array, pages: Pages) -> Array:
    """Return each result's row of `table`. Deeper ranks get its last row."""
    ranks = jnp.minimum(jnp.arange(pages.pairs.shape[-1]), len(table) - 1)
    return jnp.broadcast_to(table[ranks], pages.pairs.shape + table.shape[1:])


def find_last_click(pages: Pages) -> Int[Array, "... ranks"]:
    """Return the rank, from 1, of the last click above each result, or 0 if there is none."""
    follows_click = jnp.roll(pages.clicks, 1, axis=-1)
    ranks = jnp.where(follows_click, jnp.arange(pages.clicks.shape[-1]), 0)
    return lax.cummax(ranks, axis=ranks.ndim - 1)


def compute_log_complement(log_probabilities: Array) -> Array:
    """Return log(1 - p), given log p."""
    return log1mexp(jnp.maximum(-log_probabilities, _MIN_COMPLEMENT))


def compute_log_likelihood(log_click: Array, clicks: Array, mask: Array) -> Float[Array, "... ranks"]:
    """Return the log probability of each observed click or skip, and 0 where `mask` is false."""
    return jnp.where(mask, jnp.where(clicks, log_click, compute_log_complement(log_click)), 0)


def mask_pages(pages: Pages, mask: Array | None) -> Pages:
    """Turn the results that `mask` leaves out into padding, which has no clicks."""
    mask = resolve_mask(pages.pairs, mask)
    return Pages(pages.queries, jnp.where(mask, pages.pairs, PADDING_ID), pages.clicks & mask)


def scan_examination(
    pages: Pages, attraction_logits: Array, log_continue_after_click: Array, log_continue_after_skip: ArrayLike
) -> Float[Array, "... ranks"]:
    """Compute log P(examined | earlier clicks) for a user who reads from the top, and may stop after any result.

    With ε the examination probability and a the attraction of a result, the next result's is
    `continue_after_click` after a click, and `continue_after_skip` × ε(1 − a) / (1 − εa) otherwise.

    Args:
        pages: The pages.
        attraction_logits: Of shape `[..., ranks]`.
        log_continue_after_click: Of shape `[..., ranks]`.
        log_continue_after_skip: A scalar.
    """

    def step(log_examination: Array, result: tuple[Array, ...]) -> tuple[Array, Array]:
        attraction_logit, log_after_click, is_clicked, is_shown = result
        log_no_click = compute_log_complement(log_examination + log_sigmoid(attraction_logit))
        log_posterior = jnp.minimum(log_examination + log_sigmoid(-attraction_logit) - log_no_click, 0)
        log_after_skip = log_continue_after_skip + jnp.where(is_shown, log_posterior, log_examination)
        return jnp.where(is_clicked, log_after_click, log_after_skip), log_examination

    results = (attraction_logits, log_continue_after_click, pages.clicks, pages.pairs >= 0)
    rank_major_results = tuple(jnp.moveaxis(array, -1, 0) for array in results)
    _, log_examination = lax.scan(step, jnp.zeros(pages.queries.shape), rank_major_results)
    return jnp.moveaxis(log_examination, 0, -1)


class ClickNetwork:
    """A click model that follows the network contract. The class itself is the architecture.

    A subclass implements `init_examination` and `compute_log_examination`. Its attraction can then come from a table
    of pairs, or from features through the argument `attraction_logits`.

    Attributes:
        has_pair_attraction: Whether pairs differ in attraction.
        has_rank_examination: Whether each rank's examination has a free parameter. Such a model can't tell position
            bias from relevance unless documents change rank.
        is_neural: Whether the model can overfit despite its prior, and so needs validation.
    """

    Config = Config
    has_pair_attraction: ClassVar[bool] = True
    has_rank_examination: ClassVar[bool] = False
    is_neural: ClassVar[bool] = False

    @classmethod
    def init_examination(cls, key: Array, config: Config) -> Params:
        """Initialize every parameter but those of attraction."""
        raise NotImplementedError

    @classmethod
    def compute_log_examination(
        cls, params: Params, pages: Pages, attraction_logits: Array, *, config: Config, key: Array | None
    ) -> Float[Array, "... ranks"]:
        """Compute log P(examined | earlier clicks), from the parameters of `init_examination`."""
        raise NotImplementedError

    @classmethod
    def compute_log_satisfaction(cls, params: Params, pages: Pages) -> ArrayLike:
        """Compute the log of the factor that turns attraction into relevance."""
        return 0.0

    @classmethod
    def init(cls, key: Array, config: Config) -> Params:
        """Initialize the parameters of `attraction` and `examination`."""
        attraction = init_effects(config) if cls.has_pair_attraction else {"common": jnp.zeros(())}
        return {"attraction": attraction, "examination": cls.init_examination(key, config)}

    @classmethod
    def compute_attraction_logits(cls, params: Params, pages: Pages) -> Float[Array, "... ranks"]:
        """Look up the logit of each result's attraction."""
        if cls.has_pair_attraction:
            return sum_effects(params["attraction"], pages)
        return jnp.broadcast_to(params["attraction"]["common"], pages.pairs.shape)

    @classmethod
    def compute_factors(
        cls, params: Params, pages: Pages, attraction_logits: Array, *, config: Config, key: Array | None = None
    ) -> Factors:
        """Compute both factors of each result's click probability. Only `params["examination"]` is used."""
        log_examination = cls.compute_log_examination(
            params["examination"], pages, attraction_logits, config=config, key=key
        )
        return Factors(log_sigmoid(attraction_logits), log_examination)

    @classmethod
    def apply(
        cls,
        params: Params,
        inputs: Pages,
        *,
        config: Config,
        mask: Bool[Array, "... ranks"] | None = None,
        key: Array | None = None,
        compute_dtype: ComputeDtype = None,
    ) -> Float[Array, "... ranks"]:
        """Compute log P(click | earlier clicks) for each result.

        Args:
            params: The parameters, from `init`.
            inputs: The pages.
            config: The sizes.
            mask: True for the ranks that hold a result, of shape `[..., ranks]`.
            key: A PRNG key, which enables dropout.
            compute_dtype: Unused, since a click model has no large products.

        Returns:
            Log probabilities of shape `[..., ranks]`, and 0 for padding.
        """
        pages = mask_pages(inputs, mask)
        attraction_logits = cls.compute_attraction_logits(params, pages)
        factors = cls.compute_factors(params, pages, attraction_logits, config=config, key=key)
        return jnp.where(pages.pairs >= 0, factors.log_click, 0)

    @classmethod
    def loss(
        cls,
        params: Params,
        inputs: Pages,
        targets: Bool[Array, "... ranks"],
        *,
        config: Config,
        mask: Bool[Array, "... ranks"] | None = None,
        key: Array | None = None,
        compute_dtype: ComputeDtype = None,
    ) -> Float[Array, "..."]:
        """Compute each page's negative log-likelihood. `targets` are its clicks; see `apply` for the rest."""
        log_click = cls.apply(params, inputs, config=config, mask=mask, key=key)
        return -compute_log_likelihood(log_click, targets, resolve_mask(inputs.pairs, mask)).sum(axis=-1)

    @classmethod
    def compute_prior_penalty(cls, params: Params, config: Config) -> Float[Array, ""]:
        """Compute the negative log density of independent normal priors, up to a constant."""
        stds = _PRIOR_STDS | {"pairs": config.prior, "queries": config.prior}
        penalty = jnp.zeros(())
        for path, leaf in jax.tree.leaves_with_path(params):
            std = stds.get(jax.tree_util.keystr(path[-1:], simple=True), 1.0)
            penalty += jnp.sum((leaf / std) ** 2) / 2
        return penalty
