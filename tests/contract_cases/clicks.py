import numpy as np
from contract import Case

from jaxnets.clicks.networks import NETWORKS, Config, Pages


def make_cases():
    rng = np.random.default_rng(0)
    mask = np.arange(4) < np.array([[4], [3], [4], [2]])
    clicks = np.array([[1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1], [1, 1, 0, 0]], bool)
    pages = Pages(np.array([1, 2, 1, 2], np.int32), rng.permutation(16).reshape(4, 4).astype(np.int32), clicks)
    altered_pages = pages._replace(pairs=np.where(mask, pages.pairs, 15 - pages.pairs), clicks=clicks | ~mask)
    return {
        name: Case(
            network=network,
            config=Config(query_count=3, pair_count=16, rank_count=4, hidden=4, dropout=0.2),
            inputs=pages,
            targets=clicks,
            mask=mask,
            altered_inputs=altered_pages,
            has_dropout=name == "neural",
            can_overfit=name not in ("gctr", "rctr", "cascade"),
        )
        for name, network in NETWORKS.items()
    }
