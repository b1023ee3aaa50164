"""A PyTorch training loop for sequences. A batch holds similar lengths, so it has almost no padding."""

import math
import random
from collections.abc import Callable

import torch
from optimization import Optimizer

PADDING_ID = -1
VALIDATION_BATCH_SIZE = 128


def pad_rows(rows: list) -> list[torch.Tensor]:
    """Return a padded tensor for each side of rows such as `(input_ids, target_ids)`."""
    tensors = []
    for sequences in zip(*rows, strict=True):
        width = max(map(len, sequences))
        tensors.append(torch.tensor([ids + [PADDING_ID] * (width - len(ids)) for ids in sequences]))
    return tensors


def make_batches(rows: list, batch_size: int) -> list[list[torch.Tensor]]:
    """Group rows of similar lengths, and shuffle the batches."""
    sorted_rows = sorted(random.sample(rows, len(rows)), key=lambda row: [len(side) for side in row])
    batches = [pad_rows(sorted_rows[start : start + batch_size]) for start in range(0, len(rows), batch_size)]
    return random.sample(batches, len(batches))


@torch.inference_mode()
def _compute_mean_loss(compute_loss: Callable, batches: list[list[torch.Tensor]]) -> float:
    target_counts = [(targets != PADDING_ID).sum().item() for _, targets in batches]
    total_loss = sum(compute_loss(*batch).item() * count for batch, count in zip(batches, target_counts, strict=True))
    return total_loss / sum(target_counts)


def train_model(
    model: torch.nn.Module, compute_loss: Callable, rows: list, validation_rows: list, settings: dict, precision: str
) -> float:
    """Train with a jaxnets model's `settings`. Keep the best epoch's weights, and return their validation loss."""
    step_count = settings["epochs"] * math.ceil(len(rows) / settings["batch_size"])
    optimizer = Optimizer(model.parameters(), step_count, settings["learning_rate"], settings["weight_decay"])
    validation_batches = make_batches(validation_rows, VALIDATION_BATCH_SIZE)
    best_loss = math.inf
    best_weights = {}
    for _ in range(settings["epochs"]):
        model.train()
        for batch in make_batches(rows, settings["batch_size"]):
            with torch.autocast("cpu", enabled=precision == "bfloat16"):
                loss = compute_loss(*batch)
            optimizer.take_step(loss)
        model.eval()
        validation_loss = _compute_mean_loss(compute_loss, validation_batches)
        if validation_loss < best_loss:
            best_loss = validation_loss
            best_weights = {name: weights.clone() for name, weights in model.state_dict().items()}
    model.load_state_dict(best_weights)
    return best_loss
