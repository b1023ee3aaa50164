"""The document click-through rate model."""

import jax.numpy as jnp
from jax import Array

from jaxnets.clicks.networks.base import ClickNetwork, Config, Pages, Params


class DocumentClickRate(ClickNetwork):
    """Every result is examined, so a pair's attraction is its click rate."""

    @classmethod
    def init_examination(cls, key: Array, config: Config) -> Params:
        return {}

    @classmethod
    def compute_log_examination(
        cls, params: Params, pages: Pages, attraction_logits: Array, *, config: Config, key: Array | None
    ) -> Array:
        return jnp.zeros(pages.pairs.shape)
