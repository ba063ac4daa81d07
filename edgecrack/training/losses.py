"""The training losses. A loss's name joins the names of its terms with `+`, as in `dice+bce`.

To add a term, write one function and one line in TERMS. Then list the names of the losses that
use it in `settings.py`, which must not import torch.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from edgecrack.training.settings import TrainingSettings

IGNORE_INDEX = -1
"""No term counts a pixel that has this value in the target."""
SMOOTHING = 1
EPSILON = 1e-6
COARSE_STRIDE, COARSE_ITERATIONS = 4, 3


@dataclass(frozen=True)
class LossInputs:
    """What a term is computed from. The tensors are N×1×H×W, at the target's size."""

    logits: Tensor
    """Not masked: multiply what is computed from them by `known`."""
    probability: Tensor
    target: Tensor
    """From 0 to 1. This and `probability` are 0 at unknown pixels."""
    known: Tensor
    """0 at unknown pixels, else 1."""
    raw_logits: Tensor
    """At the network's own output size."""
    stride: int
    """The side of one pixel of the target, in pixels of the image."""


@dataclass(frozen=True)
class Loss:
    """The sum of the terms that `settings.loss` names."""

    settings: TrainingSettings
    all_reduce: Callable[[Tensor], Tensor] = lambda sums: sums
    """Adds up pooled sums over the ranks that share a batch."""

    def __call__(self, raw_logits: Tensor, target: Tensor, stride: int = 1) -> Tensor:
        logits = functional.interpolate(raw_logits, target.shape[2:], mode="bilinear")
        known, target = (target != IGNORE_INDEX).to(target.dtype), target.clamp(min=0)
        inputs = LossInputs(
            logits=logits,
            probability=logits.sigmoid() * known,
            target=target,
            known=known,
            raw_logits=raw_logits,
            stride=stride,
        )
        total = logits.new_zeros(())
        # The order of a sum decides its rounding, so a seeded run depends on the order of TERMS.
        for name in sorted(self.terms, key=list(TERMS).index):
            total = total + TERMS[name](self, inputs)
        return total

    @property
    def terms(self) -> list[str]:
        return self.settings.loss.split("+")

    def weight_beside_bce(self, weight: float) -> float:
        """Only a sum with BCE is weighted, so that lambda means what it does in clDice's paper."""
        return weight if "bce" in self.terms and len(self.terms) > 1 else 1.0

    def sums(self, *maps: Tensor) -> Tensor:
        """The sum of each map: for each image, or pooled over the batch of all ranks."""
        sums = torch.stack([each.sum(dim=(1, 2, 3)) for each in maps])
        return sums if self.settings.loss_per_image else self.all_reduce(sums.sum(dim=1))

    def cldice(
        self,
        probability: Tensor,
        target: Tensor,
        *,
        iterations: int | None = None,
        counted: Tensor | int = 1,
    ) -> Tensor:
        """1 - soft clDice, unweighted. Skeleton pixels where `counted` is 0 are ignored."""
        steps = self.settings.cldice_iterations if iterations is None else iterations
        predicted, true = (soft_skeleton(maps, steps) * counted for maps in (probability, target))
        correct, all_predicted, recalled, all_true = self.sums(
            predicted * target, predicted, true * probability, true
        )
        precision, recall = correct / (all_predicted + EPSILON), recalled / (all_true + EPSILON)
        return 1 - torch.mean(2 * precision * recall / (precision + recall + EPSILON))


def bce_loss(loss: Loss, inputs: LossInputs) -> Tensor:
    bce = functional.binary_cross_entropy_with_logits(inputs.logits, inputs.target, inputs.known)
    return loss.weight_beside_bce(loss.settings.bce_weight) * bce


def dice_loss(loss: Loss, inputs: LossInputs) -> Tensor:
    intersection, total = _overlap_sums(loss, inputs)
    return _overlap_loss(loss, 2 * intersection, total)


def iou_loss(loss: Loss, inputs: LossInputs) -> Tensor:
    intersection, total = _overlap_sums(loss, inputs)
    return _overlap_loss(loss, intersection, total - intersection)


def cldice_loss(loss: Loss, inputs: LossInputs) -> Tensor:
    return loss.settings.cldice_weight * loss.cldice(inputs.probability, inputs.target)


def coarse_cldice_loss(loss: Loss, inputs: LossInputs) -> Tensor:
    """clDice on cells of 4×4 pixels. At full size it would treble the time of a training step."""
    cell = COARSE_STRIDE // inputs.stride
    factor = cell * inputs.raw_logits.shape[3] // inputs.target.shape[3]
    logits = functional.max_pool2d(inputs.raw_logits, factor)
    # A cell that is half crack counts in full. Otherwise no thin crack would.
    target = (2 * functional.avg_pool2d(inputs.target, cell)).clamp(max=1)
    counted = (functional.avg_pool2d(inputs.known, cell) == 1) | (target == 1)
    cldice = loss.cldice(logits.sigmoid(), target, iterations=COARSE_ITERATIONS, counted=counted)
    return loss.settings.cldice_weight * cldice


TERMS: dict[str, Callable[[Loss, LossInputs], Tensor]] = {
    "bce": bce_loss,
    "dice": dice_loss,
    "iou": iou_loss,
    "cldice": cldice_loss,
    "coarse-cldice": coarse_cldice_loss,
}


def soft_skeleton(maps: Tensor, iterations: int) -> Tensor:
    """The differentiable skeleton of N×1×H×W maps from 0 to 1: the clDice paper's Algorithm 1.

    It has the algorithm's value and gradient, with less work. An opening's erosion is also the
    next step's, so it is done once. Erosions work on the negated map, where they are max-pools.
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
        # A label's cracks are eroded away in a few steps, and nothing is added after that.
        # On a GPU this check would synchronise, and could not be part of a CUDA graph.
        if maps.is_cpu and not maps.requires_grad and not current.any():
            break
    assert skeleton is not None
    return skeleton.transpose(0, 1)


def _max_pool(maps: Tensor, height: int, width: int) -> Tensor:
    return functional.max_pool2d(maps, (height, width), 1, (height // 2, width // 2))


def _overlap_sums(loss: Loss, inputs: LossInputs) -> Tensor:
    return loss.sums(inputs.probability * inputs.target, inputs.probability + inputs.target)


def _overlap_loss(loss: Loss, numerator: Tensor, denominator: Tensor) -> Tensor:
    overlap = (numerator + SMOOTHING) / (denominator + SMOOTHING)
    return loss.weight_beside_bce(loss.settings.overlap_weight) * (1 - overlap.mean())
