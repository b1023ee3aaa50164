"""Three of the matchers in PyTorch, with each batch padded to its own longest text.

Usage: match_peer.py MODEL TRAIN VALID EPOCHS
"""

import json
import math
import random
import re
import sys
import zlib
from collections.abc import Iterator
from itertools import batched, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from lists import compute_ndcg, minimize_losses
from torch import Tensor, nn
from torch.nn.functional import dropout, normalize, one_hot

PADDING_ID = 0
BUCKET_COUNT = 4096
MAX_TRIGRAMS = 10
HIDDEN = 64
DROPOUT = 0.1
BATCH_SIZE = 16
VALIDATION_BATCH_SIZE = 128
NEGATIVE_COUNT = 4
WEIGHT_DECAY = 0.01
QUERY_SUM_SCALE = 0.3


class Row(NamedTuple):
    query: list[int]
    document: list[int]
    label: int


class WordTable(NamedTuple):
    trigrams: Tensor
    vectors: Tensor
    idf: Tensor


def read_lists(path: str, word_ids: dict[str, int]) -> list[list[Row]]:
    """Return the rows of each query, and add their words to `word_ids`."""

    def encode_text(text: str) -> list[int]:
        return [word_ids.setdefault(word, len(word_ids)) for word in re.findall(r"\w+", text.lower())] or [PADDING_ID]

    cells = (line.split("\t") for line in Path(path).read_text().splitlines())
    rows = [Row(encode_text(query), encode_text(document), int(label)) for query, document, label in cells]
    return [list(group) for _, group in groupby(rows, lambda row: row.query)]


def pad_rows(rows: list[list[int]]) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([row + [PADDING_ID] * (width - len(row)) for row in rows])


def hash_trigrams(word: str) -> list[int]:
    starts = range(min(len(word), MAX_TRIGRAMS))
    return [1 + zlib.crc32(f"#{word}#"[start : start + 3].encode()) % BUCKET_COUNT for start in starts]


def build_word_table(words: list[str], lists: list[list[Row]]) -> WordTable:
    occurrences = [word for rows in lists for row in rows for word in set(row.document)]
    idf = 1 - np.log1p(np.bincount(occurrences, minlength=len(words))) / np.log(sum(map(len, lists)))
    trigrams = pad_rows(list(map(hash_trigrams, words)))
    vectors = normalize(nn.EmbeddingBag(BUCKET_COUNT + 1, 64, padding_idx=PADDING_ID)(trigrams).detach())
    return WordTable(trigrams, vectors, torch.tensor(idf).float())


def repeat_queries(queries: Tensor, documents: Tensor) -> Tensor:
    """Return a row for each document. Every query has the same number of documents."""
    return queries.repeat_interleave(len(documents) // len(queries), 0)


def compute_pair_mask(queries: Tensor, documents: Tensor) -> Tensor:
    return (queries != PADDING_ID)[:, :, None] & (documents != PADDING_ID)[:, None, :]


class KNRM(nn.Module):
    learning_rate = 0.03

    def __init__(self) -> None:
        super().__init__()
        self.means = torch.tensor([*np.linspace(-0.9, 0.9, 10), 1]).float()
        self.widths = torch.tensor([0.1] * 10 + [0.001])
        self.output = nn.Linear(len(self.means), 1)

    def forward(self, table: WordTable, queries: Tensor, documents: Tensor) -> Tensor:
        queries = repeat_queries(queries, documents)
        cosines = table.vectors[queries] @ table.vectors[documents].mT
        kernels = (-0.5 * (((cosines[..., None] - self.means) / self.widths) ** 2).clamp(max=100)).exp()
        soft_counts = (kernels * compute_pair_mask(queries, documents)[..., None]).sum(2)
        return self.output(QUERY_SUM_SCALE * soft_counts.log1p().sum(1))[:, 0]


class MatchPyramid(nn.Module):
    learning_rate = 0.005
    segment_count = 4

    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.Conv2d(2, 8, 3, padding=1)
        self.hidden = nn.Linear(8 * self.segment_count, HIDDEN)
        self.output = nn.Linear(HIDDEN, 1)

    def pool_segments(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Take the maximum over equal segments of the second axis."""
        segments = torch.arange(self.segment_count)[:, None]
        lengths = lengths.clamp(1)[:, None, None]
        offsets = torch.arange(math.ceil(x.shape[1] / self.segment_count) + 1)
        last_positions = ((segments + 1) * lengths - 1) // self.segment_count
        positions = torch.minimum(segments * lengths // self.segment_count + offsets, last_positions)
        return x[torch.arange(len(x))[:, None, None], positions].amax(2)

    def forward(self, table: WordTable, queries: Tensor, documents: Tensor) -> Tensor:
        queries = repeat_queries(queries, documents)
        cosines = table.vectors[queries] @ table.vectors[documents].mT
        image = torch.stack([cosines, 2 * cosines * table.idf[queries][..., None]], 1)
        feature_maps = self.filters(image).permute(0, 3, 2, 1)
        pooled = self.pool_segments(feature_maps, (documents != PADDING_ID).sum(1)).relu()
        features = QUERY_SUM_SCALE * (pooled * (queries != PADDING_ID)[:, None, :, None]).sum(2)
        return self.output(dropout(self.hidden(features.flatten(1)).relu(), DROPOUT, self.training))[:, 0]


class Duet(nn.Module):
    learning_rate = 0.005
    bin_count = 8

    def __init__(self) -> None:
        super().__init__()
        weights = 0.02 * torch.randn(BUCKET_COUNT + 1, 32)
        self.embeddings = nn.EmbeddingBag(*weights.shape, mode="sum", padding_idx=PADDING_ID, _weight=weights)
        self.query_filters = nn.Conv1d(32, HIDDEN, 3, padding=1)
        self.document_filters = nn.Conv1d(32, HIDDEN, 3, padding=1)
        self.query_semantic = nn.Linear(HIDDEN, HIDDEN)
        self.distributed_output = nn.Linear(HIDDEN, 1)
        self.local_hidden = nn.Linear(self.bin_count, HIDDEN)
        self.local_output = nn.Linear(HIDDEN, 1)

    def encode_texts(self, table: WordTable, filters: nn.Module, texts: Tensor) -> Tensor:
        words = self.embeddings(table.trigrams[texts].flatten(0, 1)).view(*texts.shape, -1).mT
        return filters(words).masked_fill((texts == PADDING_ID)[:, None], -math.inf).amax(-1).tanh()

    def forward(self, table: WordTable, queries: Tensor, documents: Tensor) -> Tensor:
        query_features = self.query_semantic(self.encode_texts(table, self.query_filters, queries)).tanh()
        document_features = self.encode_texts(table, self.document_filters, documents)
        distributed = repeat_queries(query_features, documents) * document_features

        queries = repeat_queries(queries, documents)
        bins = (torch.arange(documents.shape[1]) + 1.5).log2().long().clamp(max=self.bin_count - 1)
        is_match = (queries[:, :, None] == documents[:, None, :]) & compute_pair_mask(queries, documents)
        counts = torch.where(is_match, table.idf[queries][..., None], 0) @ one_hot(bins, self.bin_count).float()
        local = (self.local_hidden(counts).tanh() * (queries != PADDING_ID)[..., None]).sum(1)

        local_scores = self.local_output(dropout(local, DROPOUT, self.training))
        return (local_scores + self.distributed_output(dropout(distributed, DROPOUT, self.training)))[:, 0]


@torch.inference_mode()
def compute_validation_ndcg(model: nn.Module, table: WordTable, lists: list[list[Row]]) -> float:
    rows = [row for query_rows in lists for row in query_rows]
    scores = [
        model(table, pad_rows([row.query for row in batch]), pad_rows([row.document for row in batch]))
        for batch in batched(rows, VALIDATION_BATCH_SIZE, strict=False)
    ]
    query_indices = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    return compute_ndcg(torch.cat(scores).numpy(), np.array([row.label for row in rows]), query_indices)


def select_rankable(lists: list[list[Row]]) -> list[list[Row]]:
    return [rows for rows in lists if len({row.label for row in rows}) > 1]


def main(model_name: str, train_path: str, valid_path: str, epochs: int) -> None:
    word_ids = {"": PADDING_ID}
    training_lists = read_lists(train_path, word_ids)
    validation_lists = select_rankable(read_lists(valid_path, word_ids))
    table = build_word_table(list(word_ids), training_lists)
    model = {"knrm": KNRM, "matchpyramid": MatchPyramid, "duet": Duet}[model_name]()
    anchors = [
        (row, [other.document for other in rows if not other.label])
        for rows in select_rankable(training_lists)
        for row in rows
        if row.label
    ]
    validation_values = []

    def generate_losses() -> Iterator[Tensor]:
        for _ in range(epochs):
            model.train()
            random.shuffle(anchors)
            for batch in batched(anchors, BATCH_SIZE, strict=False):
                documents = []
                for row, negatives in batch:
                    documents += [row.document, *random.choices(negatives, k=NEGATIVE_COUNT)]
                scores = model(table, pad_rows([row.query for row, _ in batch]), pad_rows(documents))
                yield -scores.view(len(batch), -1).log_softmax(1)[:, 0].mean()
            model.eval()
            validation_values.append(compute_validation_ndcg(model, table, validation_lists))

    step_count = epochs * math.ceil(len(anchors) / BATCH_SIZE)
    minimize_losses(list(model.parameters()), generate_losses(), step_count, model.learning_rate, WEIGHT_DECAY)
    print(json.dumps({"nDCG@10": max(validation_values)}))


if __name__ == "__main__":
    main(*sys.argv[1:4], epochs=int(sys.argv[4]))
