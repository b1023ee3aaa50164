import pickle

import numpy as np
import pytest

from jaxnets.search import arrays
from jaxnets.search.arrays import MISSING, StringArray


def make_strings(generator, count):
    return list({"".join(generator.choice(list("abé東"), generator.integers(4))) for _ in range(count)})


@pytest.mark.parametrize("max_hashed", [0, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_merge_is_the_sorted_union(seed, max_hashed, monkeypatch):
    monkeypatch.setattr(arrays, "_MAX_HASHED_STRINGS", max_hashed)
    generator = np.random.default_rng(seed)
    old = sorted(make_strings(generator, 20 * seed))
    new = make_strings(generator, 30)
    merged = StringArray.from_strings(old).merge(new)
    assert merged.strings.tolist() == sorted({*old, *new})
    assert merged.strings.select(merged.old_indices) == old
    assert merged.strings.select(merged.new_indices) == new
    assert merged.strings.find("absent") == MISSING


def test_take_copies_any_selection():
    generator = np.random.default_rng(0)
    strings = [*make_strings(generator, 30), "bad\udcffname"]
    array = StringArray.from_strings(strings)
    for indices in (np.arange(3, 9), generator.integers(len(strings), size=50), np.arange(0)):
        assert list(array.take(indices)) == [strings[index] for index in indices]
    assert array[2] == pickle.loads(pickle.dumps(array))[2]
