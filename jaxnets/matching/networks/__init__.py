"""The matchers' architectures, one to a module, and the parts from which a new one is built."""

lazy from jaxnets.matching.networks.interface import Inputs, Tokens, make_list_loss, vectorize_scorer

__all__ = ["ARCHITECTURES", "Inputs", "Tokens", "make_list_loss", "vectorize_scorer"]

ARCHITECTURES = {
    "dssm": "jaxnets.matching.networks.dssm",
    "cdssm": "jaxnets.matching.networks.cdssm",
    "drmm": "jaxnets.matching.networks.drmm",
    "knrm": "jaxnets.matching.networks.knrm",
    "matchpyramid": "jaxnets.matching.networks.matchpyramid",
    "duet": "jaxnets.matching.networks.duet",
    "colbert": "jaxnets.matching.networks.colbert",
}
"""The module of each built-in architecture. It is imported on use, so that listing the names does not load JAX."""
