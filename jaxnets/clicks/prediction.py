"""The pure computations of a trained click model."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array, lax
from jax.typing import ArrayLike

from jaxnets.clicks.networks.base import (
    UNSEEN_ID,
    ClickNetwork,
    Config,
    Factors,
    Pages,
    Params,
    compute_log_likelihood,
    gather_by_rank,
    mask_pages,
)
from jaxnets.nn.layers import make_key

_MAX_CORRECTED_LOG_CLICK = -1e-3  # a corrected factor can exceed 1, and a skip must stay possible


class BiasCorrection(NamedTuple):
    """Moves the part of the fitted position bias that the log does not support from examination to attraction.

    The click probabilities of the training log stay as fitted, and so do those of unseen pairs.

    Attributes:
        rank_offsets: Added to each rank's log examination, of shape `[rank_count]`.
        pair_offsets: Added to each pair's log attraction, of shape `[pair_count]`.
    """

    rank_offsets: ArrayLike
    pair_offsets: ArrayLike


@struct.dataclass
class Predictor:
    """A click model without its names, so that models of one shape share their compiled functions."""

    params: Params
    correction: BiasCorrection | None
    network: type[ClickNetwork] = struct.field(pytree_node=False)
    config: Config = struct.field(pytree_node=False)

    def compute_factors(self, pages: Pages, attraction_logits: Array | None = None) -> Factors:
        """Compute both factors, with examination relative to the first rank's, since only their product is known.

        Args:
            pages: The pages.
            attraction_logits: The logits of each result's click probability at the first rank, in place of the model's.
        """
        logits = attraction_logits
        if logits is None:
            logits = self.network.compute_attraction_logits(self.params, pages)
        log_attraction, log_examination = self.network.compute_factors(self.params, pages, logits, config=self.config)
        log_first_rank = log_examination[..., :1]
        rank_offsets = 0.0
        pair_offsets = 0.0
        if self.correction is not None:
            rank_offsets = gather_by_rank(jnp.asarray(self.correction.rank_offsets), pages)
            known_offsets = jnp.asarray(self.correction.pair_offsets)[pages.pairs]
            pair_offsets = jnp.where(pages.pairs > UNSEEN_ID, known_offsets, -rank_offsets)
        if attraction_logits is None:
            log_attraction += log_first_rank + pair_offsets
        return Factors(log_attraction, log_examination - log_first_rank + rank_offsets)

    def compute_log_click(self, pages: Pages) -> Array:
        """Compute log P(click | earlier clicks) for each result, and 0 for padding."""
        log_click = self.compute_factors(mask_pages(pages, None)).log_click
        if self.correction is not None:
            log_click = jnp.minimum(log_click, _MAX_CORRECTED_LOG_CLICK)
        return jnp.where(pages.pairs >= 0, log_click, 0)

    @jax.jit
    def compute_log_likelihood(self, pages: Pages) -> Array:
        """Compute the log probability of each result's click or skip, given the clicks above it."""
        return compute_log_likelihood(self.compute_log_click(pages), pages.clicks, pages.pairs >= 0)

    @jax.jit
    def compute_examination(self, pages: Pages) -> Array:
        """Compute each result's examination probability, relative to the first rank's."""
        return jnp.exp(self.compute_factors(pages).log_examination)

    @jax.jit
    def compute_relevance(self, pages: Pages) -> Array:
        """Compute the probability of a satisfying click on each page's first result."""
        log_satisfaction = self.network.compute_log_satisfaction(self.params["examination"], pages)
        return jnp.exp(self.compute_log_click(pages) + log_satisfaction)[..., 0]

    def sample_page(self, key: Array, page: Pages, attraction_logits: Array | None) -> Array:
        """Sample the clicks on one page, from the top down."""
        log_uniforms = jnp.log(jax.random.uniform(key, page.pairs.shape))

        def sample_rank(rank: Array, clicks: Array) -> Array:
            log_click = self.compute_factors(page._replace(clicks=clicks), attraction_logits).log_click
            is_clicked = (log_uniforms < log_click) & (page.pairs >= 0)
            return clicks.at[rank].set(is_clicked[rank])

        return lax.fori_loop(0, len(page.pairs), sample_rank, jnp.zeros_like(page.clicks))

    @jax.jit
    def sample_pages(self, seed: Array, page_indices: Array, pages: Pages, attraction_logits: Array | None) -> Array:
        """Sample the clicks on a batch. A page's randomness depends only on `seed` and its index."""
        keys = jax.vmap(partial(jax.random.fold_in, make_key(seed)))(page_indices)
        return jax.vmap(self.sample_page)(keys, pages, attraction_logits)
