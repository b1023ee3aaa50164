import numpy as np
from contract import Case

from jaxnets.nn import mlp, rnn, transformer


def make_cases():
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((4, 3, 3), np.float32)
    mask = np.arange(3) < np.array([[3], [2], [1], [3]])
    batch = {"inputs": inputs, "mask": mask, "altered_inputs": np.where(mask[..., None], inputs, np.nan)}

    def make_rnn_case(config):
        targets = rng.uniform(0.2, 0.4, (4, 3, config.output_size)).astype(np.float32)
        return Case(network=rnn, config=config, targets=targets, has_dropout=config.dropout > 0, **batch)

    ids = rng.permutation(12).reshape(4, 3).astype(np.int32)
    return {
        "transformer": Case(
            network=transformer,
            config=transformer.Config(12, hidden=8, layers=2, heads=2, intermediate=8, max_positions=3),
            inputs=ids,
            targets=(ids + 1) % 12,
            mask=mask,
            altered_inputs=np.where(mask, ids, 11 - ids),
        ),
        "mlp": Case(
            network=mlp, config=mlp.Config((3, 16, 2), dropout=0.1), targets=rng.random((4, 3, 2), np.float32), **batch
        ),
        "softmax mlp": Case(
            network=mlp,
            config=mlp.Config((3, 16, 5), output="softmax", dropout=0.1),
            targets=rng.integers(5, size=(4, 3), dtype=np.int32),
            **batch,
        ),
        "bidirectional elman": make_rnn_case(rnn.Config(3, 4, "elman", 2, bidirectional=True, dropout=0.1)),
        "gru": make_rnn_case(rnn.Config(3, 4, "gru")),
        "lstm large enough for bfloat16": make_rnn_case(rnn.Config(3, 64, "lstm")),
    }
