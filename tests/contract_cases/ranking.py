import numpy as np
from contract import Case

from jaxnets.ranking.networks import linear, mlp


def make_cases():
    rng = np.random.default_rng(0)
    mask = np.arange(4) < np.array([[4], [3], [4], [2]])
    features = rng.normal(size=(4, 4, 8)).astype(np.float32)
    batch = {
        "inputs": features,
        "targets": np.eye(4, dtype=np.float32)[[3, 0, 2, 1]],
        "mask": mask,
        "altered_inputs": np.where(mask[..., None], features, np.float32("nan")),
    }
    return {
        "mlp": Case(network=mlp, config=mlp.Config(8, hidden=(6,), ensemble=2, dropout=0.2), **batch),
        "linear": Case(network=linear, config=linear.Config(8), has_dropout=False, **batch),
    }
