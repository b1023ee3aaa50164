"""The rank click-through rate model."""

from jaxnets.clicks.networks.pbm import PositionBasedModel


class RankClickRate(PositionBasedModel):
    """A result's click rate depends only on its rank."""

    has_pair_attraction = False
