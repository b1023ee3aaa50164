"""Classification and regression on tables of text, numbers and categories: `train` or `load`, then `predict`."""

lazy from jaxnets.classification.explanation import Explanation
lazy from jaxnets.classification.model import Classifier, load
lazy from jaxnets.classification.networks.inputs import Inputs
lazy from jaxnets.classification.trainer import train

__all__ = ["Classifier", "Explanation", "Inputs", "load", "train"]
