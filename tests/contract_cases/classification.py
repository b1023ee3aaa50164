from dataclasses import replace

import numpy as np
from contract import Case

from jaxnets.classification import Inputs
from jaxnets.classification.networks import cnn, mlp, ngrams, rnn, tabular


def make_cases():
    rng = np.random.default_rng(0)
    mask = np.arange(4) < np.array([4, 2, 3, 4, 1])[:, None]
    inputs = Inputs(
        tokens=rng.permutation(20).reshape(5, 4).astype(np.int32),
        ngrams=rng.permutation(40).reshape(5, 4, 2).astype(np.int32),
        ngram_weights=rng.uniform(0.5, 1, (5, 4, 2)).astype(np.float32),
        numbers=rng.normal(size=(5, 2)).astype(np.float32),
        quantiles=rng.uniform(size=(5, 2)).astype(np.float32),
        categories=np.array([[0, 2], [1, 3], [0, 4], [-1, 2], [1, 4]], np.int32),
        vectors=rng.normal(size=(5, 4, 6)).astype(np.float32),
    )
    altered_inputs = inputs._replace(
        tokens=np.where(mask, inputs.tokens, 7),
        ngrams=np.where(mask[..., None], inputs.ngrams, 7),
        ngram_weights=np.where(mask[..., None], inputs.ngram_weights, np.nan),
        vectors=np.where(mask[..., None], inputs.vectors, np.nan),
    )
    class_ids = np.array([0, 1, 2, 1, 0], np.int32)
    columns = {"number_count": 2, "category_counts": (2, 3), "hidden": (8,)}

    def make_case(network, config, targets=class_ids):
        return Case(
            network=network, config=config, inputs=inputs, targets=targets, mask=mask, altered_inputs=altered_inputs
        )

    cnn_config = cnn.Config(3, 20, hidden=(4,), widths=(1, 2), dim=6)
    return {
        "ngrams": make_case(ngrams, ngrams.Config(3, 40)),
        "tabular-regression": make_case(
            tabular, tabular.Config(1, 40, bin_count=3, **columns), rng.normal(size=(5, 1)).astype(np.float32)
        ),
        "mlp-multilabel": make_case(mlp, mlp.Config(3, 20, dim=6, **columns), rng.random((5, 3)) < 0.5),
        "cnn": make_case(cnn, cnn_config),
        "cnn-frozen": make_case(cnn, replace(cnn_config, freeze=True)),
        "rnn": make_case(rnn, rnn.Config(3, 20, hidden=(4,), dim=6)),
    }
