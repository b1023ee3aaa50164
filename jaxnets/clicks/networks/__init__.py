"""The built-in click models. Each is one module and one entry of `NETWORKS`."""

from jaxnets.clicks.networks.base import ClickNetwork, Config, Pages
from jaxnets.clicks.networks.cascade import CascadeModel
from jaxnets.clicks.networks.ccm import ClickChainModel
from jaxnets.clicks.networks.dbn import DynamicBayesianNetwork
from jaxnets.clicks.networks.dcm import DependentClickModel
from jaxnets.clicks.networks.dctr import DocumentClickRate
from jaxnets.clicks.networks.gctr import GlobalClickRate
from jaxnets.clicks.networks.neural import NeuralClickModel
from jaxnets.clicks.networks.pbm import PositionBasedModel
from jaxnets.clicks.networks.rctr import RankClickRate
from jaxnets.clicks.networks.sdbn import SimplifiedDBN
from jaxnets.clicks.networks.ubm import UserBrowsingModel

NETWORKS: dict[str, type[ClickNetwork]] = {
    "gctr": GlobalClickRate,
    "rctr": RankClickRate,
    "dctr": DocumentClickRate,
    "cascade": CascadeModel,
    "pbm": PositionBasedModel,
    "ubm": UserBrowsingModel,
    "dcm": DependentClickModel,
    "ccm": ClickChainModel,
    "dbn": DynamicBayesianNetwork,
    "sdbn": SimplifiedDBN,
    "neural": NeuralClickModel,
}

__all__ = ["NETWORKS", "ClickNetwork", "Config", "Pages"]
