"""The global click-through rate model."""

from jaxnets.clicks.networks.dctr import DocumentClickRate


class GlobalClickRate(DocumentClickRate):
    """Every result has the same click rate."""

    has_pair_attraction = False
