import numpy as np
import pytest

from jaxnets.data.ragged import EOS_ID, PADDING_ID, RaggedArray, pack_id_pairs


def to_lists(ragged):
    return [row.tolist() for row in ragged]


@pytest.mark.parametrize("seed", range(5))
def test_operations_match_nested_lists(seed):
    rng = np.random.default_rng(seed)
    rows = [rng.integers(2, 50, rng.integers(5)).tolist() for _ in range(12)]
    ragged = RaggedArray.from_rows(rows)
    indices = rng.integers(len(rows), size=7)

    assert to_lists(ragged) == rows
    assert to_lists(ragged.take(indices)) == [rows[index] for index in indices]
    assert to_lists(ragged.append_eos()) == [[*row, EOS_ID] for row in rows]
    assert to_lists(RaggedArray.from_offsets(ragged.values, ragged.offsets[3:])) == rows[3:]
    assert ragged.row_indices.tolist() == [index for index, row in enumerate(rows) for _ in row]
    expected = [(rows[index][1:] + [PADDING_ID] * 2)[:2] for index in indices]
    assert ragged.to_padded(indices, width=2, skip=1).tolist() == expected


def test_merged_rows_may_overlap():
    ragged = RaggedArray.from_rows([[2], [3, 4], [], [5]])
    merged = ragged.merge_rows(np.array([1, 0]), np.array([3, 1]))
    assert to_lists(merged) == [[3, 4, 5], [2, 3, 4]]
    assert to_lists(merged.append_eos()) == [[3, 4, 5, EOS_ID], [2, 3, 4, EOS_ID]]
    assert to_lists(RaggedArray.concatenate([merged, ragged])) == to_lists(merged) + to_lists(ragged)


def test_stream_starts_with_eos():
    assert RaggedArray.from_rows([[2, 3], []]).to_stream().tolist() == [EOS_ID, 2, 3, EOS_ID, EOS_ID]
    assert RaggedArray.from_rows([]).to_stream().tolist() == [EOS_ID]


def test_packed_pair_is_negative_if_either_id_is():
    keys = pack_id_pairs(np.array([1, -1, 1], np.int32), np.array([2, 2, -1], np.int32))
    assert keys[0] == 2**32 + 2
    assert (keys[1:] < 0).all()
