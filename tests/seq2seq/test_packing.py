from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from contract import assert_trees_close

from jaxnets import seq2seq
from jaxnets.data.ragged import EOS_ID, RaggedArray
from jaxnets.seq2seq import network, packing
from jaxnets.seq2seq.dataset import PairIds, pad_rows
from jaxnets.training.trees import get_param_shapes


def make_pairs(source_lengths, target_lengths):
    rng = np.random.default_rng(0)
    sides = (RaggedArray(rng.integers(2, 7, lengths.sum()), lengths) for lengths in (source_lengths, target_lengths))
    return PairIds(*(side.append_eos() for side in sides))


def split_rows(rows):
    """Return the sequences of packed rows, in order."""
    ids = rows[rows >= 0]
    return [tuple(sequence) for sequence in np.split(ids, np.flatnonzero(ids == EOS_ID)[:-1] + 1)]


def test_every_pair_is_packed_once_with_little_padding():
    rng = np.random.default_rng(0)
    lengths = np.append(rng.poisson(12, 5000), [0, 200, 3])
    ids = make_pairs(lengths, np.append(lengths[:-1] + rng.integers(3, size=len(lengths) - 1), 900))
    groups = list(packing.pack_pairs(ids))
    actual = Counter()
    for group in groups:
        assert (group.sources == EOS_ID).sum(axis=1).tolist() == (group.targets == EOS_ID).sum(axis=1).tolist()
        actual.update(zip(split_rows(group.sources), split_rows(group.targets), strict=True))
    assert actual == Counter(zip(map(tuple, ids.sources), map(tuple, ids.targets), strict=True))
    assert [group.pair_count for group in groups] == [5001, 2]
    assert np.mean(groups[0].targets >= 0) > 0.9


@pytest.mark.parametrize(
    ("options", "compute_dtype"), [({"layers": 2}, jnp.float32), ({"cell": "gru", "attention": False}, None)], ids=str
)
def test_packed_rows_have_the_loss_and_gradient_of_separate_pairs(options, compute_dtype):
    config = network.Config(7, 7, 4, 6, **options)
    rng = np.random.default_rng(0)
    shapes = get_param_shapes(network.init, config)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype(leaf.dtype), shapes)
    ids = make_pairs(*rng.integers(6, size=(2, 9)))
    (group,) = packing.pack_pairs(ids)
    assert len(group.sources) < len(ids.sources)

    def differentiate(loss, batch, compute_dtype):
        def sum_losses(params):
            return loss(params, batch, config=config, compute_dtype=compute_dtype).sum()

        return jax.jit(jax.value_and_grad(sum_losses))(params)

    actual = differentiate(packing.compute_packed_loss, (group.sources, group.targets), compute_dtype)
    assert_trees_close(actual, differentiate(network.compute_pair_loss, tuple(map(pad_rows, ids)), None))


def test_training_in_large_batches_learns_to_reverse():
    rng = np.random.default_rng(0)
    words = sorted({"".join(rng.choice(list("abcdef"), length)) for length in rng.integers(2, 6, 1200)})
    pairs = [(word, word[::-1].upper()) for word in rng.permutation(words).tolist()]
    model = seq2seq.train(pairs[50:], batch_size=64, epochs=30, hidden=32, dim=16, dropout=0, learning_rate=0.02)
    assert model.evaluate(pairs[:50])["exact_match"] > 0.9
