"""Click models: `train` or `load` one, then call its `evaluate`, `relevance` or `simulate`."""

lazy from jaxnets.clicks.dataset import read_log
lazy from jaxnets.clicks.log import Log
lazy from jaxnets.clicks.model import ClickModel, Fit, load
lazy from jaxnets.clicks.propensities import estimate_propensities
lazy from jaxnets.clicks.simulation import simulate
lazy from jaxnets.clicks.trainer import train

__all__ = ["ClickModel", "Fit", "Log", "estimate_propensities", "load", "read_log", "simulate", "train"]
