"""How closely a deployed model's masks agree with the reference's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgecrack_runtime.arrays import Mask
from edgecrack_runtime.topology import centreline, measure

MIN_CENTRELINE_PX = 500
"""With less crack than this on both sides, agreement proves nothing."""


@dataclass(frozen=True)
class Parity:
    """Pooled over the frames. A figure is None where it would divide by zero."""

    reference: str | None
    iou: float | None
    cldice: float | None
    length_ratio: float | None
    components_ratio: float | None
    frames: int
    passed: bool | None


@dataclass(frozen=True)
class Budget:
    min_iou: float = 0.0
    min_cldice: float = 0.0
    max_length_error: float = float("inf")

    def allows(self, iou: float, cldice: float, length_ratio: float) -> bool:
        return (
            iou >= self.min_iou
            and cldice >= self.min_cldice
            and abs(length_ratio - 1) <= self.max_length_error
        )

    def halved(self) -> "Budget":
        """It allows half the error."""
        iou, cldice = (least and (1 + least) / 2 for least in (self.min_iou, self.min_cldice))
        return Budget(iou, cldice, self.max_length_error / 2)

    def __str__(self) -> str:
        if self.min_iou:
            return f"IoU of {self.min_iou} or more"
        return f"clDice of {self.min_cldice} or more, length within {self.max_length_error:.0%}"


BUDGETS = {
    "fp32": Budget(min_iou=0.995),
    "fp16": Budget(min_iou=0.98),
    "bf16": Budget(min_iou=0.98),
    "int8": Budget(min_cldice=0.95, max_length_error=0.05),
}


class SkeletonizedMask:
    """A mask with its centreline and topology, which are slow to find."""

    def __init__(self, mask: Mask) -> None:
        self.mask, self.centreline, self.topology = mask, centreline(mask), measure(mask)


class Agreement:
    """The sums that parity is made of, gathered frame by frame."""

    def __init__(self) -> None:
        self.frames = 0
        self._sums: defaultdict[str, float] = defaultdict(float)

    @property
    def centreline_px(self) -> float:
        """The evidence so far. Cracks that only the deployed model draws are evidence too."""
        return max(self._sums["line"], self._sums["reference line"])

    def add(self, deployed: SkeletonizedMask, reference: SkeletonizedMask) -> None:
        pixels = {
            "intersection": deployed.mask & reference.mask,
            "union": deployed.mask | reference.mask,
            "line": deployed.centreline,
            "line in reference": deployed.centreline & reference.mask,
            "reference line": reference.centreline,
            "reference line in mask": reference.centreline & deployed.mask,
        }
        for name, mask in pixels.items():
            self._sums[name] += int(np.count_nonzero(mask))
        for prefix, topology in (("", deployed.topology), ("reference ", reference.topology)):
            self._sums[f"{prefix}length"] += topology.length_px
            self._sums[f"{prefix}components"] += topology.components
        self.frames += 1

    def parity(self, reference: str | None, budget: Budget) -> Parity:
        sums = self._sums
        iou = _ratio(sums["intersection"], sums["union"])
        precision = _ratio(sums["line in reference"], sums["line"]) or 0.0
        recall = _ratio(sums["reference line in mask"], sums["reference line"]) or 0.0
        cldice = _ratio(2 * precision * recall, precision + recall) or 0.0
        length_ratio = _ratio(sums["length"], sums["reference length"])
        passed = None
        if self.centreline_px >= MIN_CENTRELINE_PX:
            passed = budget.allows(iou or 0.0, cldice, length_ratio or 0.0)
        return Parity(
            reference=reference,
            iou=iou,
            cldice=None if iou is None else cldice,
            length_ratio=length_ratio,
            components_ratio=_ratio(sums["components"], sums["reference components"]),
            frames=self.frames,
            passed=passed,
        )


class Reference:
    """The reference's masks, measured once, against which many candidates can be judged."""

    def __init__(self, name: str, masks: Sequence[Mask]) -> None:
        self.name = name
        self.masks = masks
        self._traced = [SkeletonizedMask(mask) for mask in masks]

    def compare(self, masks: Sequence[Mask], budget: Budget) -> Parity:
        agreement = Agreement()
        for mask, reference in zip(masks, self._traced, strict=True):
            agreement.add(SkeletonizedMask(mask), reference)
        return agreement.parity(self.name, budget)

    def not_finite(self) -> Parity:
        """NaN misses every budget, with or without cracks in view."""
        return Parity(self.name, None, None, None, None, len(self.masks), passed=False)


def pooled_f1(masks: Sequence[Mask], labels: Sequence[Mask]) -> float | None:
    return _ratio(2 * _overlap(masks, labels), _count(masks) + _count(labels))


def _count(masks: Sequence[Mask]) -> int:
    return sum(int(np.count_nonzero(mask)) for mask in masks)


def _overlap(first: Sequence[Mask], second: Sequence[Mask]) -> int:
    return _count([a & b for a, b in zip(first, second, strict=True)])


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
