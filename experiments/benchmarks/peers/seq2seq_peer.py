"""jaxnets's encoder-decoder in PyTorch, on token ids. Usage: seq2seq_peer.py FUNCTION ARGUMENT..."""

import json
import sys
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from batching import train_model
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, linear, pad, scaled_dot_product_attention

EOS_ID = 0
UNKNOWN_ID = 1
PADDING_ID = -1

States = list[tuple[Tensor, ...]]


def get_stored_weight(arrays: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    """Return the jaxnets array for a PyTorch parameter, such as `encoder.weight_ih_l0_reverse`."""
    module, _, kind = name.partition(".")
    if not kind:
        return arrays[module]
    if kind in ("weight", "bias"):
        return arrays[f"{module}/{'W' if kind == 'weight' else 'b'}"].T
    role, connection, layer, *reverse = kind.split("_")
    cell_path = f"{module}/{layer.removeprefix('l')}/{len(reverse)}"
    if role == "weight":
        return arrays[f"{cell_path}/{'U' if connection == 'ih' else 'W'}"].T
    bias = arrays[f"{cell_path}/b"]
    return bias if connection == "ih" else np.zeros_like(bias)  # PyTorch has two biases where jaxnets has one


class Network(nn.Module):
    def __init__(self, config: dict) -> None:
        super().__init__()
        dim = config["dim"]
        hidden = config["hidden"]
        layers = config["layers"]
        self.source_vectors = nn.Parameter(torch.randn(config["source_vocabulary_size"], dim) / dim**0.5)
        self.vectors = nn.Parameter(torch.randn(config["target_vocabulary_size"], dim) / dim**0.5)
        layer_dropout = config["dropout"] if layers > 1 else 0
        self.encoder = nn.LSTM(dim, hidden // 2, layers, batch_first=True, bidirectional=True, dropout=layer_dropout)
        self.lower = nn.LSTM(dim, hidden, batch_first=True)
        self.upper = nn.LSTM(2 * hidden, hidden, layers - 1, batch_first=True) if layers > 1 else None
        self.bridge = nn.Linear(hidden, hidden)
        self.query = nn.Linear(hidden, hidden, bias=False)
        self.combine = nn.Linear(2 * hidden, dim)
        self.bias = nn.Parameter(torch.zeros(config["target_vocabulary_size"]))
        self.dropout = nn.Dropout(config["dropout"])
        self.embedding_scale = dim**0.5 / 2

    def load_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, parameter in self.named_parameters():
            parameter.data = torch.tensor(get_stored_weight(arrays, name)).contiguous()

    def embed(self, table: Tensor, ids: Tensor) -> Tensor:
        return self.dropout(self.embedding_scale * embedding(ids, table))

    def encode(self, source: Tensor) -> tuple[Tensor, States]:
        """Read padding as `EOS_ID`, since packing would turn off the fused kernel. Batches have almost none."""
        memory, (final_states, _) = self.encoder(self.embed(self.source_vectors, source.clamp(EOS_ID)))
        projected = self.bridge(torch.cat([final_states[-2], final_states[-1]], -1))[None]
        layer_counts = [1, self.upper.num_layers] if self.upper else [1]
        return memory, [(projected.tanh().repeat(count, 1, 1), projected.repeat(count, 1, 1)) for count in layer_counts]

    def decode(self, memory: Tensor, states: States, ids: Tensor) -> tuple[Tensor, States]:
        """Return the logits and the next states. Each source may have several rows of `ids`."""
        outputs, lower_states = self.lower(self.embed(self.vectors, ids), states[0])
        queries = self.query(outputs).reshape(len(memory), -1, outputs.shape[-1])
        context = scaled_dot_product_attention(queries, memory, memory).reshape(outputs.shape)
        next_states = [lower_states]
        if self.upper:
            residuals, upper_states = self.upper(self.dropout(torch.cat([outputs, context], -1)), states[1])
            outputs = outputs + residuals
            next_states.append(upper_states)
        features = self.combine(self.dropout(torch.cat([outputs, context], -1)))
        return linear(features, self.vectors, self.bias), next_states

    def compute_loss(self, source: Tensor, target: Tensor) -> Tensor:
        logits, _ = self.decode(*self.encode(source), pad(target.clamp(EOS_ID), (1, -1)))
        return cross_entropy(logits.flatten(0, 1), target.flatten(), ignore_index=PADDING_ID)


def train_network(job_path: str, epochs: str, precision: str) -> None:
    job = json.loads(Path(job_path).read_text())
    network = Network(job["config"])
    settings = job["settings"] | {"epochs": int(epochs)}
    print(train_model(network, network.compute_loss, job["train"], job["valid"], settings, precision))


@torch.inference_mode()
def search_batch(network: Network, sources: Tensor, width: int, max_length: int, penalty: float) -> list[list[int]]:
    batch_size = len(sources)
    memory, states = network.encode(sources)
    states = [tuple(part.repeat_interleave(width, 1) for part in state) for state in states]
    single_successor = torch.tensor([0] + [-torch.inf] * (width - 1))
    totals = single_successor.repeat(batch_size, 1)
    scores = totals
    is_finished = torch.zeros(batch_size, width, 1, dtype=torch.bool)
    tokens = torch.full((batch_size * width, 1), EOS_ID)
    for length in range(1, max_length + 1):
        logits, states = network.decode(memory, states, tokens[:, -1:])
        logits[..., UNKNOWN_ID] = -1e30
        increments, candidates = logits.view(batch_size, width, -1).log_softmax(-1).topk(width)
        totals = totals[..., None] + torch.where(is_finished, single_successor, increments)
        penalized = totals / ((5 + length) / 6) ** penalty
        scores, selected = (
            torch.where(is_finished, scores[..., None] + single_successor, penalized).flatten(1).topk(width)
        )
        totals = totals.flatten(1).gather(1, selected)
        next_tokens = candidates.masked_fill(is_finished, EOS_ID).flatten(1).gather(1, selected)
        parents = (selected // width + width * torch.arange(batch_size)[:, None]).flatten()
        states = [tuple(part[:, parents] for part in state) for state in states]
        tokens = torch.cat([tokens[parents], next_tokens.view(-1, 1)], 1)
        has_ended = next_tokens == EOS_ID
        is_finished = has_ended[..., None]
        score_upper_bound = totals.masked_fill(has_ended, -torch.inf).amax(1) / ((5 + max_length) / 6) ** penalty
        if (has_ended[:, 0] & (score_upper_bound <= scores[:, 0])).all():
            break
    return tokens[::width, 1:].tolist()


def search_outputs(job_path: str, weights_path: str, batch_size: str) -> None:
    """Print the output of beam search for each test source, in batches of sources of one length."""
    job = json.loads(Path(job_path).read_text())
    network = Network(job["config"]).eval()
    network.load_weights(np.load(weights_path))
    sources = job["test"]
    lengths = list(map(len, sources))
    outputs_by_row = {}
    for length, group in groupby(sorted(range(len(sources)), key=lengths.__getitem__), lengths.__getitem__):
        group_rows = list(group)
        max_length = job["length_limit"]["factor"] * length + job["length_limit"]["extra"]
        for start in range(0, len(group_rows), int(batch_size)):
            rows = group_rows[start : start + int(batch_size)]
            batch = torch.tensor([sources[row] for row in rows])
            outputs = search_batch(network, batch, job["beam"], max_length, job["penalty"])
            outputs_by_row.update(zip(rows, outputs, strict=True))
    print(json.dumps([outputs_by_row[row] for row in range(len(sources))]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
