"""The Muon optimizer, and the learning-rate schedules."""

import math
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import nn

from edgecrack.training.settings import TrainingSettings

MOMENTUM = 0.95
MUON_LR_SCALE = 7.5
"""Muon's learning rate, as a multiple of AdamW's."""
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315
MIN_LEARNING_RATE = 1e-6
WARM_UP_SHARE = 0.03


class Muon(torch.optim.AdamW):
    """Muon (Jordan and others, 2024) for convolutions that mix channels, and AdamW for the rest.

    It calls timm's Newton-Schulz iteration in FP32. timm's own optimizer always uses bfloat16, and
    on a CPU without BF16 instructions its step takes 7 to 25 times as long.
    """

    def __init__(self, network: nn.Module, weight_decay: float, **options: Any) -> None:
        super().__init__(network.parameters(), weight_decay=weight_decay, **options)
        self._matrices = [p for p in network.parameters() if p.ndim == 4 and min(p.shape[:2]) > 3]

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        rate = MUON_LR_SCALE * group["lr"]
        for weight in self._matrices:
            if (gradient := weight.grad) is None:
                continue
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            self.state[weight].setdefault("step", torch.zeros(()))  # AdamW looks for it on loading.
            momentum.lerp_(gradient, 1 - MOMENTUM)
            update = gradient.lerp(momentum, MOMENTUM).flatten(1)
            direction = zeropower_via_newtonschulz(
                update, steps=5, coefficients=[NEWTON_SCHULZ_COEFFICIENTS], dtype=torch.float32
            )
            aspect = max(1, direction.shape[0] / direction.shape[1])
            weight.mul_(1 - rate * group["weight_decay"])
            weight.sub_(direction.reshape(weight.shape) * (rate * aspect**0.5))
            weight.grad = None  # So that AdamW skips it.
        return super().step(closure)


def learning_rate(settings: TrainingSettings, step: int, steps_per_epoch: int) -> float:
    """A function of the step alone, so a checkpoint needs no scheduler state."""
    peak, steps = settings.learning_rate, settings.epochs * steps_per_epoch
    if settings.schedule == "constant":
        return peak
    if settings.schedule == "poly-by-epoch":
        return _poly(peak, step // steps_per_epoch / settings.epochs)
    return _poly(peak, step / steps) * min(1.0, (step + 1) / (WARM_UP_SHARE * steps))


def _poly(peak: float, progress: float) -> float:
    return (peak - MIN_LEARNING_RATE) * math.pow(1 - progress, 0.9) + MIN_LEARNING_RATE
