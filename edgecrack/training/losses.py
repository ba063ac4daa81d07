"""The losses. Targets are N×1×H×W; logits are that size, or as the network gives them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from edgecrack.training.settings import TrainingSettings

# The differentiable skeleton of the clDice paper's Algorithm 1.


def soft_skeleton(maps: Tensor, iterations: int) -> Tensor:
    """Of N×1×H×W maps from 0 to 1. The algorithm's value and gradient, with less work.

    An opening's erosion is also the next step's, and is done once. Erosions work on the negated
    map, where they are plain max-pools.
    """
    # Pooling is vectorised over channels only, so the images stand in for them.
    negated = -maps.transpose(0, 1).contiguous(memory_format=torch.channels_last)
    current, skeleton = -negated, None
    for _ in range(iterations + 1):
        negated = torch.maximum(_max_pool(negated, 3, 1), _max_pool(negated, 1, 3))
        eroded = -negated
        ridge = functional.relu(current - _max_pool(eroded, 3, 3))
        skeleton = (
            ridge if skeleton is None else skeleton + functional.relu(ridge - skeleton * ridge)
        )
        current = eroded
        # A label's cracks are worn away in a few steps, and nothing is added after that.
        # To ask a GPU would make it wait, and could not be part of a CUDA graph.
        if maps.is_cpu and not maps.requires_grad and not current.any():
            break
    assert skeleton is not None
    return skeleton.transpose(0, 1)


def _max_pool(maps: Tensor, height: int, width: int) -> Tensor:
    return functional.max_pool2d(maps, (height, width), 1, (height // 2, width // 2))


UNKNOWN = -1
"""In a target: whatever is drawn there costs nothing."""
SMOOTHING = 1
EPSILON = 1e-6
COARSE_STRIDE, COARSE_ITERATIONS = 4, 3


@dataclass(frozen=True)
class Loss:
    settings: TrainingSettings
    across_processes: Callable[[Tensor], Tensor] = lambda sums: sums
    """Adds up sums that are pooled over a batch, of which this process may hold a part."""

    def __call__(self, given: Tensor, target: Tensor, stride: int = 1) -> Tensor:
        """`stride` is the side of a target's cell, in pixels of the image."""
        settings, terms = self.settings, self.settings.loss.split("+")
        logits = functional.interpolate(given, target.shape[2:], mode="bilinear")
        known, target = (target != UNKNOWN).to(target.dtype), target.clamp(min=0)
        probability = logits.sigmoid() * known
        total = logits.new_zeros(())
        # Only a sum with BCE is weighted, so that lambda means what it does in the clDice paper.
        weights = settings.bce_weight, settings.overlap_weight
        bce_weight, overlap_weight = weights if terms[1:2] == ["bce"] else (1.0, 1.0)
        if "bce" in terms:
            bce = functional.binary_cross_entropy_with_logits(logits, target, known)
            total = total + bce_weight * bce
        if terms != ["bce"]:
            shared, both = self._sums(probability * target, probability + target)
            above, below = (2 * shared, both) if "dice" in terms else (shared, both - shared)
            overlap = (above + SMOOTHING) / (below + SMOOTHING)
            total = total + overlap_weight * (1 - overlap.mean())
        if "cldice" in terms:
            total = total + settings.cldice_weight * self.cldice(probability, target)
        if "coarse-cldice" in terms:
            coarse = self._coarse_cldice(given, target, known, COARSE_STRIDE // stride)
            total = total + settings.cldice_weight * coarse
        return total

    def cldice(self, probability: Tensor, target: Tensor) -> Tensor:
        return self._cldice(probability, target, self.settings.cldice_iterations)

    def _coarse_cldice(self, logits: Tensor, target: Tensor, known: Tensor, cell: int) -> Tensor:
        """A sixteenth of the pixels and a few steps, where clDice itself would treble a step."""
        factor = cell * logits.shape[3] // target.shape[3]
        cells = functional.max_pool2d(logits, factor)
        # A cell that is half crack counts in full, or no thin crack would.
        labelled = (2 * functional.avg_pool2d(target, cell)).clamp(max=1)
        counted = functional.avg_pool2d(known, cell) == 1
        return self._cldice(cells.sigmoid(), labelled, COARSE_ITERATIONS, counted | (labelled == 1))

    def _cldice(
        self, probability: Tensor, target: Tensor, iterations: int, counted: Tensor | int = 1
    ) -> Tensor:
        drawn, true = (soft_skeleton(maps, iterations) * counted for maps in (probability, target))
        hits, all_drawn, found, all_true = self._sums(
            drawn * target, drawn, true * probability, true
        )
        precision, recall = hits / (all_drawn + EPSILON), found / (all_true + EPSILON)
        return 1 - torch.mean(2 * precision * recall / (precision + recall + EPSILON))

    def _sums(self, *maps: Tensor) -> Tensor:
        sums = torch.stack([each.sum(dim=(1, 2, 3)) for each in maps])
        return sums if self.settings.loss_per_image else self.across_processes(sums.sum(dim=1))
