import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from jaxnets import InputError
from jaxnets.serialization import Contents, expect_array, files, read_file, read_kind, write_file
from jaxnets.serialization.checksums import BLOCK_BYTES


def write(path, info=None, **arrays):
    write_file(path, Contents("thing", info or {}, arrays))


def read(path, kind="thing", mapped=False):
    with read_file(path, kind, mapped=mapped) as contents:
        return contents


def flip_bit(data, bit_index):
    changed = bytearray(data)
    changed[bit_index // 8] ^= 1 << bit_index % 8
    return changed


def test_round_trip_keeps_values_in_any_memory_order():
    matrix = np.arange(6.0).reshape(2, 3)
    write("m", {"name": "naïve"}, transposed=matrix.T, strided=matrix[:, ::2], scalar=np.float16(2), empty=matrix[:0])
    contents = read("m")
    assert contents.info == {"name": "naïve"}
    assert contents.arrays["transposed"].tolist() == matrix.T.tolist()
    assert contents.arrays["strided"].tolist() == [[0, 2], [3, 5]]
    assert contents.arrays["scalar"].tolist() == 2
    assert contents.arrays["empty"].shape == (0, 3)
    assert read_kind("m") == "thing"
    assert safetensors.numpy.load_file("m")["transposed"].tolist() == matrix.T.tolist()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_numbers_that_are_not_finite_are_never_saved(value):
    with pytest.raises(InputError, match="not finite"):
        write("m", x=np.array([1, value]))
    assert not list(Path().iterdir())


def test_failed_save_leaves_only_the_old_model(monkeypatch):
    write("m", {"version": "old"})

    def fail_on_full_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, os.strerror(28))

    monkeypatch.setattr(files, "save_file", fail_on_full_disk)
    with pytest.raises(InputError, match="No space"):
        write("m", {"version": "new"})
    assert read("m").info == {"version": "old"}
    assert list(Path().iterdir()) == [Path("m")]


def test_save_replaces_nothing_but_a_model():
    Path("notes").write_text("precious")
    with pytest.raises(InputError, match="not a jaxnets model"):
        write("notes")
    assert Path("notes").read_text() == "precious"


def test_every_truncation_is_detected():
    write("m", {"a": 1}, x=np.ones(9))
    data = Path("m").read_bytes()
    for size in range(0, len(data), 7):
        Path("truncated").write_bytes(data[:size])
        with pytest.raises(InputError, match=r"truncated|not a jaxnets model"):
            read("truncated")


def test_every_single_bit_flip_is_detected():
    write("m", {"a": 1}, x=np.ones(3, np.float32), y=np.arange(3, dtype=np.int32))
    data = Path("m").read_bytes()
    for bit_index in range(8 * len(data)):
        Path("damaged").write_bytes(flip_bit(data, bit_index))
        with pytest.raises(InputError):
            read("damaged")


@pytest.mark.parametrize("row_length", [3, 5000])
def test_a_mapped_array_verifies_only_the_blocks_that_are_read(row_length):
    matrix = np.random.default_rng(0).random((5 * BLOCK_BYTES // row_length, row_length), np.float32)
    row = len(matrix) // 2
    write("m", x=matrix)
    data = Path("m").read_bytes()
    last_byte_of_row = data.index(matrix[row].tobytes()) + matrix[row].nbytes - 1
    Path("m").write_bytes(flip_bit(data, 8 * last_byte_of_row))

    mapped = read("m", mapped=True).arrays["x"]
    for key in (0, -1, slice(2), np.array([[1], [-2]]), (slice(-2, None), 0)):
        assert mapped[key].tolist() == matrix[key].tolist()
    for key in (row, row - len(matrix), slice(row, row + 1), slice(row, 0, -1), [0, row], (row, -1), ...):
        with pytest.raises(InputError, match="'x' fails its checksum"):
            mapped[key]
    with pytest.raises(InputError, match="'x' fails its checksum"):
        np.asarray(mapped)


def test_a_mapped_array_can_be_pickled_and_saved_again():
    write("m", x=np.arange(5))
    mapped = read("m", mapped=True).arrays["x"]
    write("m", x=mapped)
    assert pickle.loads(pickle.dumps(mapped)).tolist() == read("m").arrays["x"].tolist() == [0, 1, 2, 3, 4]


def test_other_kinds_newer_formats_and_wrong_shapes_are_refused(monkeypatch):
    write("m", x=np.ones(3, np.float32))
    with pytest.raises(InputError, match="'thing', not 'other'"):
        read("m", "other")
    with pytest.raises(InputError, match="damaged: x is"), read_file("m", "thing") as contents:
        expect_array(contents.arrays, "x", (4,))
    monkeypatch.setattr(files, "FORMAT_VERSION", 1)
    with pytest.raises(InputError, match="newer jaxnets"):
        read("m")


def test_move_renames_values_and_arrays():
    contents = Contents("thing", {"config": {"a": 1, "b": 2}}, {"w": np.ones(1), "w/0": np.ones(2), "wide": np.ones(3)})
    contents.move("config/a", "scaler/size")
    contents.move("config/b", None)
    contents.move("w", "params/w")
    contents.move("absent/key", "other")
    assert contents.info == {"config": {}, "scaler": {"size": 1}}
    assert {name: len(array) for name, array in contents.arrays.items()} == {"params/w": 1, "params/w/0": 2, "wide": 3}
