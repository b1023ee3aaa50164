"""The position-based model (PBM)."""

from jax import Array
from jax.nn import log_sigmoid

from jaxnets.clicks.networks.base import ClickNetwork, Config, Pages, Params, gather_by_rank, init_rank_logits


class PositionBasedModel(ClickNetwork):
    """Examination depends only on the rank.

    References:
        Richardson, Dominowska and Ragno, "Predicting Clicks: Estimating the Click-Through Rate for New Ads", 2007.
    """

    has_rank_examination = True

    @classmethod
    def init_examination(cls, key: Array, config: Config) -> Params:
        return {"rank_logits": init_rank_logits(config)}

    @classmethod
    def compute_log_examination(
        cls, params: Params, pages: Pages, attraction_logits: Array, *, config: Config, key: Array | None
    ) -> Array:
        return gather_by_rank(log_sigmoid(params["rank_logits"]), pages)
