"""The click chain model (CCM)."""

import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid

from jaxnets.clicks.networks.base import ClickNetwork, Config, Pages, Params, scan_examination

_INITIAL_CONTINUATION_LOGITS = (2.0, 0.5, -0.5)


class ClickChainModel(ClickNetwork):
    """The user continues with the probability τ₁ after a skip, and τ₂(1 − a) + τ₃a after a click of attraction a.

    The attractions are point estimates, where the paper infers their posterior.

    References:
        Guo et al., "Click Chain Model in Web Search", 2009.
    """

    @classmethod
    def init_examination(cls, key: Array, config: Config) -> Params:
        return {"continuation_logits": jnp.array(_INITIAL_CONTINUATION_LOGITS)}

    @classmethod
    def compute_log_examination(
        cls, params: Params, pages: Pages, attraction_logits: Array, *, config: Config, key: Array | None
    ) -> Array:
        log_after_skip, log_if_unsatisfied, log_if_satisfied = log_sigmoid(params["continuation_logits"])
        log_after_click = jnp.logaddexp(
            log_sigmoid(-attraction_logits) + log_if_unsatisfied, log_sigmoid(attraction_logits) + log_if_satisfied
        )
        return scan_examination(pages, attraction_logits, log_after_click, log_after_skip)
