import numpy as np
import pytest

from jaxnets.training import hold_out, hold_out_queries


def test_split_keeps_duplicates_and_groups_together_and_every_class_in_training():
    rng = np.random.default_rng(0)
    contents = rng.integers(9000, size=3000)
    groups = rng.integers(1500, size=3000)
    classes = np.array([2, *rng.choice(2, 2999, p=[0.8, 0.2])])
    mask = hold_out(classes, 0, contents.tolist(), groups.tolist())
    assert set(contents[mask]).isdisjoint(contents[~mask])
    assert set(groups[mask]).isdisjoint(groups[~mask])
    assert [mask[classes == class_id].mean() for class_id in range(3)] == pytest.approx([0.1, 0.1, 0], abs=0.04)


def test_large_group_is_not_lost_to_validation():
    keys = [0] * 400 + list(range(1, 601))
    assert all(hold_out(np.zeros(1000, int), seed, keys, max_fraction=0.2).sum() == 100 for seed in range(40))


@pytest.mark.parametrize(("query_count", "expected_count"), [(50, 0), (200, 20)])
def test_whole_queries_are_held_out(query_count, expected_count):
    query_ids = np.tile(np.arange(query_count), 3)
    mask = hold_out_queries(query_ids, np.ones(len(query_ids), bool), 0, keys=query_ids // 2)
    assert mask.sum() == 3 * expected_count
    assert set(query_ids[mask] // 2).isdisjoint(query_ids[~mask] // 2)
