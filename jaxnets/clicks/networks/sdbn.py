"""The simplified dynamic Bayesian network (SDBN)."""

from jax import Array
from jax.typing import ArrayLike

from jaxnets.clicks.networks.base import Config, Params, init_effects
from jaxnets.clicks.networks.dbn import DynamicBayesianNetwork


class SimplifiedDBN(DynamicBayesianNetwork):
    """The DBN with γ = 1: the user continues until a click satisfies.

    The likelihood is exact. The paper's counting estimator assumes instead that the last click satisfied.
    """

    @classmethod
    def init_examination(cls, key: Array, config: Config) -> Params:
        return {"satisfaction": init_effects(config)}

    @classmethod
    def compute_log_continuation(cls, params: Params) -> ArrayLike:
        return 0.0
