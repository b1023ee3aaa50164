"""The dynamic Bayesian network (DBN)."""

import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid
from jax.typing import ArrayLike

from jaxnets.clicks.networks.base import (
    ClickNetwork,
    Config,
    Pages,
    Params,
    init_effects,
    scan_examination,
    sum_effects,
)

_INITIAL_CONTINUATION_LOGIT = 2.0


class DynamicBayesianNetwork(ClickNetwork):
    """A click satisfies with a probability of its pair's. A user who is not satisfied continues with the probability γ.

    References:
        Chapelle and Zhang, "A Dynamic Bayesian Network Click Model for Web Search Ranking", 2009.
    """

    @classmethod
    def init_examination(cls, key: Array, config: Config) -> Params:
        return {"satisfaction": init_effects(config), "continuation_logits": jnp.float32(_INITIAL_CONTINUATION_LOGIT)}

    @classmethod
    def compute_log_continuation(cls, params: Params) -> ArrayLike:
        """Compute log γ."""
        return log_sigmoid(params["continuation_logits"])

    @classmethod
    def compute_log_satisfaction(cls, params: Params, pages: Pages) -> Array:
        return log_sigmoid(sum_effects(params["satisfaction"], pages))

    @classmethod
    def compute_log_examination(
        cls, params: Params, pages: Pages, attraction_logits: Array, *, config: Config, key: Array | None
    ) -> Array:
        log_continuation = cls.compute_log_continuation(params)
        log_unsatisfied = log_sigmoid(-sum_effects(params["satisfaction"], pages))
        return scan_examination(pages, attraction_logits, log_unsatisfied + log_continuation, log_continuation)
