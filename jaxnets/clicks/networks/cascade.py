"""The cascade model."""

import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid

from jaxnets.clicks.networks.base import ClickNetwork, Config, Factors, Pages, Params, find_last_click

_INITIAL_CONTINUATION_LOGIT = -2.0


class CascadeModel(ClickNetwork):
    """The user reads from the top to the first click.

    In the paper nothing is clicked after that, which makes real logs impossible. Here all later results share one
    click rate, so they say nothing about their documents.

    References:
        Craswell et al., "An Experimental Comparison of Click Position-Bias Models", 2008.
    """

    @classmethod
    def init_examination(cls, key: Array, config: Config) -> Params:
        return {"continuation_logits": jnp.float32(_INITIAL_CONTINUATION_LOGIT)}

    @classmethod
    def compute_log_examination(
        cls, params: Params, pages: Pages, attraction_logits: Array, *, config: Config, key: Array | None
    ) -> Array:
        return jnp.where(find_last_click(pages) > 0, log_sigmoid(params["continuation_logits"]), 0)

    @classmethod
    def compute_factors(
        cls, params: Params, pages: Pages, attraction_logits: Array, *, config: Config, key: Array | None = None
    ) -> Factors:
        factors = super().compute_factors(params, pages, attraction_logits, config=config, key=key)
        return factors._replace(log_attraction=jnp.where(find_last_click(pages) > 0, 0, factors.log_attraction))
