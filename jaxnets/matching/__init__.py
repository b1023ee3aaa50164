"""Networks that score a document for a query: `train` or `load` one, then `predict`."""

lazy from jaxnets.matching.model import Matcher, load
lazy from jaxnets.matching.pretrained import PretrainedMatcher
lazy from jaxnets.matching.trainer import train

__all__ = ["Matcher", "PretrainedMatcher", "load", "train"]
