"""The rankers' peers. Usage: rank_peer.py FUNCTION ARGUMENT..."""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lists import compute_ndcg, minimize_losses

OPTIONS_BY_TOOL = {"LightGBM": {}, "LightGBM, 7 leaves": {"num_leaves": 7, "min_data_in_leaf": 50}}
LIGHTGBM_SETTINGS = {
    "objective": "lambdarank",
    "eval_at": 10,
    "label_gain": [0, 1, 2, 3],
    "learning_rate": 0.05,
    "feature_fraction": 0.8,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "verbose": -1,
}
ENSEMBLE_SIZE = 8
HIDDEN_SIZE = 32
SCALING_SAMPLE_SIZE = 50_000


class Rows(NamedTuple):
    features: np.ndarray
    labels: np.ndarray
    query_indices: np.ndarray


def read_rows(path: str) -> Rows:
    """Read a LETOR file in which every line has every feature."""
    lines = (line.replace("qid:", "").replace(":", " ") for line in Path(path).read_text().splitlines())
    cells = np.loadtxt(lines, np.float32)
    starts_query = np.diff(cells[:, 1], prepend=cells[0, 1]) != 0
    return Rows(cells[:, 3::2], cells[:, 0], np.cumsum(starts_query))


def fit_booster(train: Rows, valid: Rows, **options: int) -> object:
    import lightgbm

    train_set, valid_set = (
        lightgbm.Dataset(rows.features, rows.labels, group=np.bincount(rows.query_indices)) for rows in (train, valid)
    )
    callbacks = [lightgbm.early_stopping(50, verbose=False)]
    return lightgbm.train(LIGHTGBM_SETTINGS | options, train_set, 1000, [valid_set], callbacks=callbacks)


def score_lightgbm(*paths: str) -> None:
    """Print each configuration's test scores."""
    train, valid, test = map(read_rows, paths)
    scores_by_tool = {
        tool: fit_booster(train, valid, **options).predict(test.features).tolist()
        for tool, options in OPTIONS_BY_TOOL.items()
    }
    print(json.dumps(scores_by_tool))


def train_lightgbm(*paths: str) -> None:
    train, valid = map(read_rows, paths)
    scores = fit_booster(train, valid).predict(valid.features)
    print(json.dumps({"nDCG@10": compute_ndcg(scores, valid.labels, valid.query_indices)}))


def scale_features(train: Rows, valid: Rows) -> list[np.ndarray]:
    sample = train.features[:SCALING_SAMPLE_SIZE]
    median = np.median(sample, axis=0)
    spread = 2 * np.median(np.abs(sample - median), axis=0) + 0.01
    compressed = [np.arcsinh((rows.features - median) / spread) for rows in (train, valid)]
    mean = compressed[0].mean(axis=0)
    std = compressed[0].std(axis=0) + 1e-6
    return [(features - mean) / std for features in compressed]


def train_network(train_path: str, valid_path: str, epochs: str, batch_size: str) -> None:
    """Train eight MLPs in one batched product, with ListNet. No scorer ever sees padding."""
    import torch

    train = read_rows(train_path)
    valid = read_rows(valid_path)
    features, valid_features = map(torch.tensor, scale_features(train, valid))
    hidden_layer = torch.nn.Linear(features.shape[1], ENSEMBLE_SIZE * HIDDEN_SIZE)
    output_weights = torch.nn.Parameter(0.02 * torch.randn(ENSEMBLE_SIZE, HIDDEN_SIZE))
    gains = torch.tensor(train.labels / train.labels.max())
    rows_by_query = np.split(np.arange(len(features)), np.cumsum(np.bincount(train.query_indices))[:-1])
    lists = [torch.tensor(rows) for rows in rows_by_query if np.ptp(train.labels[rows])]
    ndcgs = []

    def score_rows(inputs: torch.Tensor, is_training: bool) -> torch.Tensor:
        hidden = torch.dropout(hidden_layer(inputs).relu(), 0.1, is_training)
        return (hidden.view(-1, ENSEMBLE_SIZE, HIDDEN_SIZE) * output_weights).sum(-1)

    def generate_losses() -> Iterator[torch.Tensor]:
        for _ in range(int(epochs)):
            for indices in torch.randperm(len(lists)).split(int(batch_size)):
                batch = [lists[index] for index in indices.tolist()]
                rows = torch.cat(batch)
                list_indices = torch.repeat_interleave(torch.tensor(list(map(len, batch))))
                scores = score_rows(features[rows], True)
                normalizers = torch.zeros(len(batch), ENSEMBLE_SIZE).index_add(0, list_indices, scores.exp())
                yield (gains[rows] @ (normalizers.log()[list_indices] - scores)).mean() / len(batch)
            with torch.inference_mode():
                valid_scores = score_rows(valid_features, False).mean(1).numpy()
                ndcgs.append(compute_ndcg(valid_scores, valid.labels, valid.query_indices))

    step_count = int(epochs) * math.ceil(len(lists) / int(batch_size))
    minimize_losses([*hidden_layer.parameters(), output_weights], generate_losses(), step_count, 0.003, 0.1)
    print(json.dumps({"nDCG@10": max(ndcgs)}))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
