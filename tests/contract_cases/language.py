import numpy as np
from contract import Case

from jaxnets.language import network


def make_cases():
    rng = np.random.default_rng(0)
    inputs = np.stack([rng.permutation(6) for _ in range(4)], axis=1).astype(np.int32)
    mask = np.arange(4) < np.array([4, 4, 3, 3, 2, 4])[:, None]
    configs = {
        "tied": network.Config(6, 4, 8, "lstm", layers=1, dropout=0.1),
        "untied": network.Config(6, 4, 8, "gru", layers=1, tied=False, dropout=0.1),
    }
    return {
        name: Case(
            network=network,
            config=config,
            inputs=inputs,
            targets=(inputs + 1) % 6,
            mask=mask,
            altered_inputs=np.where(mask, inputs, 5 - inputs),
        )
        for name, config in configs.items()
    }
