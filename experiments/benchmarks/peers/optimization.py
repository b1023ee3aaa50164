"""jaxnets's optimizer in PyTorch: AdamW with gradient clipping, linear warmup and linear decay."""

from collections.abc import Iterable

import torch

WARMUP_DIVISOR = 20  # warmup takes 5% of the steps
MAX_GRADIENT_NORM = 1


class Optimizer:
    def __init__(
        self, parameters: Iterable[torch.Tensor], step_count: int, learning_rate: float, weight_decay: float
    ) -> None:
        warmup_steps = step_count // WARMUP_DIVISOR + 1

        def compute_rate_factor(step: int) -> float:
            return min((step + 1) / warmup_steps, (step_count - step) / (step_count - warmup_steps + 1))

        self._parameters = list(parameters)
        self._adamw = torch.optim.AdamW(
            self._parameters, learning_rate, (0.9, 0.99), weight_decay=weight_decay, fused=True
        )
        self._schedule = torch.optim.lr_scheduler.LambdaLR(self._adamw, compute_rate_factor)

    def take_step(self, loss: torch.Tensor) -> None:
        self._adamw.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        self._adamw.step()
        self._schedule.step()
