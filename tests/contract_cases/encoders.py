import numpy as np
from contract import Case

from jaxnets.encoders.networks import bi_encoder, cross_encoder, static
from jaxnets.encoders.networks.contrastive import Labels
from jaxnets.nn.transformer import Tokens

SIZES = {"vocabulary_size": 24, "hidden": 8, "layers": 1, "heads": 2, "intermediate": 8, "max_positions": 2}


def make_cases():
    ids = np.random.default_rng(0).permutation(24).reshape(4, 6).astype(np.int32)
    tokens = Tokens(ids, ids % 2, np.array([[2, 2, 2], [2, 1, 2], [1, 2, 1], [2, 2, 2]], np.int32))
    mask = np.arange(6) < tokens.lengths.sum(axis=1, keepdims=True)
    batch = {"inputs": tokens, "mask": mask, "altered_inputs": tokens._replace(ids=np.where(mask, ids, 23 - ids))}
    gains = np.eye(3, dtype=np.float32)[[0, 1, 0, 1]]
    labels = Labels(gains[:, :2], np.arange(4, dtype=np.int32), np.arange(8, dtype=np.int32).reshape(4, 2))
    in_batch = batch | {"targets": labels, "independent_rows": False}
    return {
        "bi-encoder": Case(network=bi_encoder, config=bi_encoder.Config(**SIZES), **in_batch),
        "static": Case(network=static, config=static.Config(24, 8), has_dropout=False, **in_batch),
        "cross-encoder": Case(network=cross_encoder, config=cross_encoder.Config(**SIZES), targets=gains, **batch),
    }
