"""The user browsing model (UBM)."""

import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid

from jaxnets.clicks.networks.base import (
    ClickNetwork,
    Config,
    Pages,
    Params,
    find_last_click,
    gather_by_rank,
    init_rank_logits,
)


class UserBrowsingModel(ClickNetwork):
    """Examination depends on the rank and on the rank of the last click.

    Its logit is the rank's plus an offset for the last click, so that the prior shrinks rare combinations to the PBM.

    References:
        Dupret and Piwowarski, "A User Browsing Model to Predict Search Engine Click Data from Past Observations", 2008.
    """

    has_rank_examination = True

    @classmethod
    def init_examination(cls, key: Array, config: Config) -> Params:
        return {
            "rank_logits": init_rank_logits(config),
            "last_click_logits": jnp.zeros((config.rank_count, config.rank_count)),
        }

    @classmethod
    def compute_log_examination(
        cls, params: Params, pages: Pages, attraction_logits: Array, *, config: Config, key: Array | None
    ) -> Array:
        table = log_sigmoid(params["rank_logits"][:, None] + params["last_click_logits"])
        ranks = gather_by_rank(jnp.arange(config.rank_count), pages)
        return table[ranks, jnp.minimum(find_last_click(pages), config.rank_count - 1)]
