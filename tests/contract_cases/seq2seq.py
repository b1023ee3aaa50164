import numpy as np
from contract import Case

from jaxnets.seq2seq import network

VOCABULARY_SIZE = 7


def make_cases():
    rng = np.random.default_rng(0)
    mask = np.arange(4) < np.array([4, 4, 3, 2])[:, None]
    source = rng.integers(2, VOCABULARY_SIZE, (4, 4), np.int32)
    source[:2, 1] = 0
    source[np.arange(4), mask.sum(axis=1) - 1] = 0
    targets = np.array([[2, 3, 0], [4, 2, 0], [5, 0, -1], [6, 6, 0]], np.int32)
    previous = np.pad(targets[:, :-1], ((0, 0), (1, 0)))
    options_by_name = {
        "two layers without attention": {"cell": "elman", "layers": 2, "attention": False},
        "hierarchical": {"cell": "gru", "turns": 2},
        "copy": {"cell": "lstm", "copy": True},
    }
    return {
        name: Case(
            network=network,
            config=network.Config(VOCABULARY_SIZE, VOCABULARY_SIZE, dim=4, hidden=8, dropout=0.1, **options),
            inputs=network.Inputs(source, previous),
            targets=targets,
            mask=mask,
            altered_inputs=network.Inputs(np.where(mask, source, 0), previous),
        )
        for name, options in options_by_name.items()
    }
