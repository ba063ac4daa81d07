"""The learning rate at each step."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from edgecrack.training.settings import TrainingSettings

# Muon (Jordan and others, 2024): momentum, with every direction of a matrix's step made equal.

MOMENTUM = 0.95
SPEED = 7.5
"""A matrix's learning rate, over that of the other weights."""
_QUINTIC = 3.4445, -4.775, 2.0315


class Muon(torch.optim.AdamW):
    """For convolutions that mix many channels. The first, the last and the rest are AdamW's."""

    def __init__(self, network: nn.Module, weight_decay: float, **options: Any) -> None:
        super().__init__(network.parameters(), weight_decay=weight_decay, **options)
        self._matrices = [p for p in network.parameters() if p.ndim == 4 and min(p.shape[:2]) > 3]

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        rate = SPEED * group["lr"]
        for weight in self._matrices:
            if (gradient := weight.grad) is None:
                continue
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            self.state[weight].setdefault("step", torch.zeros(()))  # AdamW looks for it on loading.
            momentum.lerp_(gradient, 1 - MOMENTUM)
            direction = _orthogonal(gradient.lerp(momentum, MOMENTUM).flatten(1))
            tallness = max(1, direction.shape[0] / direction.shape[1])
            weight.mul_(1 - rate * group["weight_decay"])
            weight.sub_(direction.reshape(weight.shape) * (rate * tallness**0.5))
            weight.grad = None  # So AdamW passes over it.
        return super().step(closure)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring the singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    first, third, fifth = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = first * matrix + (third * gram + fifth * gram @ gram) @ matrix
    return matrix


MIN_LEARNING_RATE = 1e-6
WARM_UP_SHARE = 0.03


def learning_rate(settings: TrainingSettings, step: int, steps_per_epoch: int) -> float:
    peak, steps = settings.learning_rate, settings.epochs * steps_per_epoch
    if settings.schedule == "constant":
        return peak
    if settings.schedule == "poly-by-epoch":
        return _poly(peak, step // steps_per_epoch / settings.epochs)
    return _poly(peak, step / steps) * min(1.0, (step + 1) / (WARM_UP_SHARE * steps))


def _poly(peak: float, progress: float) -> float:
    return (peak - MIN_LEARNING_RATE) * math.pow(1 - progress, 0.9) + MIN_LEARNING_RATE
