import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnets.training import (
    Examples,
    IndexedDataset,
    Stream,
    TokenExamples,
    by_width,
    map_batches,
    map_buckets,
    round_up_to_power_of_two,
)


def list_batches(data, rng):
    return [
        data.take(data.groups[chunk.group], rows)
        for chunk in data.make_chunks(rng)
        for rows in chunk.rows[: chunk.step_count]
    ]


def list_examples(data, seed):
    return np.concatenate([batch[mask] for batch, mask in list_batches(data, np.random.default_rng(seed))]).tolist()


@pytest.mark.parametrize(("row_counts", "batch_size"), [([1], 8), ([601], 2), ([50, 3, 77], 4), ([9, 9], [2, 5])])
def test_epoch_holds_each_example_once(row_counts, batch_size):
    data = Examples(*np.split(np.arange(sum(row_counts)), np.cumsum(row_counts)[:-1]), batch_size=batch_size)
    first = list_examples(data, seed=0)
    second = list_examples(data, seed=1)
    assert sorted(first) == sorted(second) == list(range(sum(row_counts)))
    assert first != second or row_counts == [1]


def test_batch_size_is_exact_for_wide_integer_arrays():
    ids = np.zeros((1024, 512), np.int32)
    for max_tokens, expected_shape in {None: (4, 256), 2**14: (32, 32)}.items():
        (chunk,) = Examples(ids, batch_size=256, max_tokens=max_tokens).make_chunks(None)
        assert chunk.rows[: chunk.step_count].shape == expected_shape


def test_token_examples_mask_padding_rows_and_tokens():
    targets = np.array([[1, 2], [3, -1], [4, -1]])
    data = TokenExamples((targets, targets), batch_size=2)
    tokens = np.concatenate([batch[1][mask] for batch, mask in list_batches(data, None)])
    assert sorted(tokens) == [1, 2, 3, 4]
    assert data.size == 4


def test_indexed_dataset_gathers_from_its_table():
    data = IndexedDataset([np.array([2, 0, 2])], [np.array([10, 11, 12])], 2, gather=lambda rows, table: table[rows])
    assert sorted(list_examples(data, seed=0)) == [10, 12, 12]


@pytest.mark.parametrize("seed", [None, 0, 1])
@pytest.mark.parametrize("length", [2, 6, 40, 700])
def test_stream_predicts_each_token_once_in_contiguous_rows(length, seed):
    batches = list_batches(Stream(np.arange(length), 3, 5), None if seed is None else np.random.default_rng(seed))
    (inputs, targets), mask = jax.tree.map(lambda *windows: np.hstack(windows), *batches)
    assert targets[mask].tolist() == (inputs[mask] + 1).tolist() == list(range(1, length))


def test_many_lengths_need_few_widths():
    lengths = np.random.default_rng(0).geometric(0.02, 20_000) - 1
    buckets = by_width(lengths)
    assert len(buckets) <= 7
    assert all(lengths[rows].max() <= width for rows, width in buckets)
    assert sorted(np.concatenate([rows for rows, _ in buckets])) == list(range(len(lengths)))
    assert sum(len(rows) * width for rows, width in buckets) < 1.6 * lengths.sum()


def test_buckets_split_on_any_side_only_if_that_pays():
    lengths = (np.full(2000, 10), np.repeat([20, 300], 1000))
    assert [bucket.width for bucket in by_width(lengths, passes=10)] == [(10, 20), (10, 300)]
    assert [bucket.width for bucket in by_width(lengths, passes=1)] == [(16, 300)]
    assert by_width(np.zeros(0, int)) == []


def test_sizes_round_up_to_a_power_of_two():
    assert [round_up_to_power_of_two(size) for size in (0, 1, 2, 3, 8, 9)] == [1, 1, 2, 4, 8, 16]
    assert round_up_to_power_of_two(3, minimum=32) == 32


@pytest.mark.parametrize("row_count", [0, 1, 11])
def test_batches_are_mapped_in_order(row_count):
    inputs = np.arange(2 * row_count).reshape(row_count, 2)
    actual = map_batches(jax.jit(lambda batch: {"sum": batch.sum(axis=1)}), inputs, 4)
    np.testing.assert_array_equal(actual["sum"], inputs.sum(axis=1))


def test_every_batch_is_mapped_at_full_precision():
    def is_float32(batch):
        return np.full(len(batch), jax.config.jax_default_matmul_precision == "float32")

    previous_precision = jax.config.jax_default_matmul_precision
    jax.config.update("jax_default_matmul_precision", None)  # for all threads
    try:
        assert map_batches(is_float32, np.zeros(9), 2).all()
    finally:
        jax.config.update("jax_default_matmul_precision", previous_precision)


def test_buckets_are_merged_in_row_order():
    buckets = [(np.array([7, 1]), np.array([[1], [2]])), (np.array([4]), np.array([[3, 4]]))]
    doubled, sums = map_buckets(jax.jit(lambda ids: (2 * ids, jnp.sum(ids, axis=1))), buckets, fill_value=-1)
    assert doubled.tolist() == [[4, -1], [6, 8], [2, -1]]
    assert sums.tolist() == [2, 7, 1]
