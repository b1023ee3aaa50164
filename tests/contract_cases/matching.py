from importlib import import_module

import jax
import numpy as np
from contract import Case

from jaxnets.data.ragged import RaggedArray
from jaxnets.matching.lexicon import Lexicon
from jaxnets.matching.networks import ARCHITECTURES
from jaxnets.matching.scoring import build_inputs

WORDS = ["apple", "apples", "boat", "coat", "door", "eel", "fog", "goat"]
DIM = 8
OPTIONS = {
    "dssm": {"hidden": 8},
    "cdssm": {"hidden": 8},
    "drmm": {"hidden": 4, "dim": DIM},
    "knrm": {"dim": DIM, "tuned_count": len(WORDS)},
    "matchpyramid": {"hidden": 8, "dim": DIM, "tuned_count": len(WORDS)},
    "duet": {"hidden": 4, "pretrained_dim": DIM},
    "colbert": {"dim": DIM},
}


def make_cases():
    rng = np.random.default_rng(0)
    lexicon = Lexicon.fit(WORDS, RaggedArray.from_rows([[0, 1, 2], [2, 3], [4, 5, 6, 7]]), None, DIM)
    query_ids = np.array([[0, 2, -1], [3, 4, 5], [6, -1, -1], [7, 1, -1]], np.int32)
    document_ids = rng.integers(len(WORDS), size=(4, 3, 5), dtype=np.int32)
    document_ids[:, 0, :2] = query_ids[:, :1]
    document_ids[:, 1, 3:] = -1
    inputs = build_inputs(lexicon.build_table(WORDS), query_ids, document_ids)
    targets = np.tile(np.float32([1, 0, 0]), (4, 1))
    mask = np.ones((4, 3), bool)
    mask[1:3, 2] = False

    def alter_padding(leaf):
        altered = leaf.copy()
        altered[~mask] = np.nan if leaf.dtype == np.float32 else 1
        return altered

    altered_inputs = inputs._replace(documents=jax.tree.map(alter_padding, inputs.documents))
    cases = {}
    for name, module_path in ARCHITECTURES.items():
        network = import_module(module_path)
        config = network.Config(**OPTIONS[name])
        cases[name] = Case(
            network=network,
            config=config,
            inputs=inputs,
            targets=targets,
            mask=mask,
            altered_inputs=altered_inputs,
            has_dropout=hasattr(config, "dropout"),
        )
    return cases
