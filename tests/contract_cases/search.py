import numpy as np
from contract import Case

from jaxnets.search import network


def make_cases():
    generator = np.random.default_rng(0)

    def make_texts(length):
        weights = generator.uniform(0.5, 1.5, (5, length)).astype(np.float32)
        return network.WeightedTerms(generator.integers(40, size=(5, length), dtype=np.int32), weights)

    inputs = make_texts(4)
    mask = np.arange(4)[None, :] < np.array([4, 3, 2, 4, 1])[:, None]
    altered_inputs = network.WeightedTerms(np.where(mask, inputs.term_ids, 7), np.where(mask, inputs.weights, np.nan))
    case = Case(
        network=network,
        config=network.Config(term_count=40, dim=8),
        inputs=inputs,
        targets=network.Targets(make_texts(3), make_texts(6)),
        mask=mask,
        altered_inputs=altered_inputs,
        has_dropout=False,
        can_overfit=False,  # the teacher's soft targets bound the loss from below
        independent_rows=False,
    )
    return {"dual_encoder": case}
