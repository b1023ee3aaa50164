"""The dependent click model (DCM)."""

import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid

from jaxnets.clicks.networks.base import ClickNetwork, Config, Pages, Params, gather_by_rank, scan_examination


class DependentClickModel(ClickNetwork):
    """The user always continues after a skip, and after a click at rank r with the probability λ_r.

    The likelihood is exact. The paper's counting estimator assumes instead that the last click ends the examination.

    References:
        Guo, Liu and Wang, "Efficient Multiple-Click Models in Web Search", 2009.
    """

    @classmethod
    def init_examination(cls, key: Array, config: Config) -> Params:
        return {"continuation_logits": jnp.zeros(config.rank_count)}

    @classmethod
    def compute_log_examination(
        cls, params: Params, pages: Pages, attraction_logits: Array, *, config: Config, key: Array | None
    ) -> Array:
        log_after_click = gather_by_rank(log_sigmoid(params["continuation_logits"]), pages)
        return scan_examination(pages, attraction_logits, log_after_click, 0.0)
