"""PyTorch's language models. Usage: language_peer.py FUNCTION ARGUMENT..."""

import json
import math
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy


def build_model(cell: str, vocabulary_size: int, dim: int, hidden: int, dropout: float) -> tuple:
    recurrent = {"elman": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}[cell](dim, hidden, 2, dropout=dropout)
    modules = nn.ModuleList(
        [nn.Embedding(vocabulary_size, dim), recurrent, nn.Linear(hidden, vocabulary_size), nn.Dropout(dropout)]
    )

    def forward(ids: "torch.Tensor", state: object) -> tuple:
        outputs, state = recurrent(modules[3](modules[0](ids)), state)
        state = tuple(tensor.detach() for tensor in state) if cell == "lstm" else state.detach()
        return modules[2](modules[3](outputs)).flatten(0, 1), state

    return modules, forward


def train_treebank(directory: str) -> None:
    """The recipe of PyTorch's wordbuild_model example, with tied weights and six epochs."""
    torch.manual_seed(1111)
    words: dict[str, int] = {}

    def read_batches(name: str, count: int) -> "torch.Tensor":
        text = Path(directory, f"ptb.{name}.txt").read_text().replace("\n", " <eos> ")
        ids = torch.tensor([words.setdefault(word, len(words)) for word in text.split()])
        return ids[: len(ids) // count * count].view(count, -1).T.contiguous()

    def iter_losses(ids: "torch.Tensor") -> object:
        state = None
        for start in range(0, len(ids) - 1, 35):
            window = ids[start : start + 36]
            logits, state = forward(window[:-1], state)
            yield cross_entropy(logits, window[1:].flatten()), len(window) - 1

    def compute_perplexity(ids: "torch.Tensor") -> float:
        model.eval()
        with torch.inference_mode():
            return math.exp(sum(loss.item() * steps for loss, steps in iter_losses(ids)) / (len(ids) - 1))

    train, valid, test = read_batches("train", 20), read_batches("valid", 10), read_batches("test", 10)
    model, forward = build_model("lstm", len(words), 200, 200, 0.2)
    model[2].weight = nn.init.uniform_(model[0].weight, -0.1, 0.1)
    nn.init.zeros_(model[2].bias)
    optimizer = torch.optim.SGD(model.parameters(), 20)
    best_perplexity = math.inf
    best_weights = {}
    for _ in range(6):
        model.train()
        for loss, _ in iter_losses(train):
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.25)
            optimizer.step()
        if (valid_perplexity := compute_perplexity(valid)) < best_perplexity:
            best_perplexity = valid_perplexity
            best_weights = {name: value.clone() for name, value in model.state_dict().items()}
        else:
            optimizer.param_groups[0]["lr"] /= 4
    model.load_state_dict(best_weights)
    print(compute_perplexity(test))


def time_steps(cell: str, count: str, precision: str) -> None:
    model, forward = build_model(cell, 66, 64, 256, 0.1)
    optimizer, state = torch.optim.AdamW(model.parameters(), fused=True), None
    times = [time.perf_counter()]
    for window in torch.randint(66, (int(count), 33, 64)):
        with torch.autocast("cpu", enabled=precision == "bfloat16"):
            logits, state = forward(window[:-1], state)
        optimizer.zero_grad()
        cross_entropy(logits.float(), window[1:].flatten()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        times.append(time.perf_counter())
    print(json.dumps({"step": float(np.median(np.diff(times)))}))


def sample_text(length: str) -> None:
    model, forward = build_model("lstm", 66, 64, 256, 0.1)
    model.eval()
    ids, state = [torch.zeros(1, 1, dtype=torch.long)], None
    with torch.inference_mode():
        for _ in range(int(length)):
            logits, state = forward(ids[-1], state)
            ids.append(torch.multinomial(logits.softmax(-1), 1))
    print(len(torch.cat(ids).tolist()))


globals()[sys.argv[1]](*sys.argv[2:])
