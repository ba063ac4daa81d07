"""Parity: how closely the masks of a deployed engine agree with those of the reference engine."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgecrack_runtime.arrays import Mask
from edgecrack_runtime.metrics import Confusion, PrecisionRecall, match_skeletons
from edgecrack_runtime.topology import centreline, measure

MIN_CENTRELINE_PX = 500
"""If neither engine predicts this much crack, the check neither passes nor fails."""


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
    """The error that a precision may show and still pass."""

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
        """A budget that allows half the error."""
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
    """A mask with its centreline and topology, which are slow to compute."""

    def __init__(self, mask: Mask) -> None:
        self.mask, self.centreline, self.topology = mask, centreline(mask), measure(mask)


class ParityAccumulator:
    """Accumulates, frame by frame, the counts from which parity is computed."""

    def __init__(self) -> None:
        self.frames = 0
        self._pixels, self._centrelines = Confusion.zeros(), PrecisionRecall()
        self._length_px = self._reference_length_px = 0.0
        self._components = self._reference_components = 0

    @property
    def centreline_px(self) -> float:
        """The amount of crack seen so far, by whichever engine predicted more."""
        return float(max(self._centrelines.precision.whole, self._centrelines.recall.whole))

    def add(self, deployed: SkeletonizedMask, reference: SkeletonizedMask) -> None:
        self._pixels += Confusion.from_masks(deployed.mask, reference.mask)
        self._centrelines += match_skeletons(
            (deployed.centreline, reference.centreline), (deployed.mask, reference.mask)
        )
        self._length_px += deployed.topology.length_px
        self._reference_length_px += reference.topology.length_px
        self._components += deployed.topology.components
        self._reference_components += reference.topology.components
        self.frames += 1

    def parity(self, reference: str | None, budget: Budget) -> Parity:
        iou, cldice = self._pixels.iou.item(), self._centrelines.f1
        has_cracks = self._pixels.union.any()
        length_ratio = _ratio(self._length_px, self._reference_length_px)
        passed = None
        if self.centreline_px >= MIN_CENTRELINE_PX:
            passed = budget.allows(iou, cldice, length_ratio or 0.0)
        return Parity(
            reference=reference,
            iou=iou if has_cracks else None,
            cldice=cldice if has_cracks else None,
            length_ratio=length_ratio,
            components_ratio=_ratio(self._components, self._reference_components),
            frames=self.frames,
            passed=passed,
        )


class ReferenceMasks:
    """The reference's masks, skeletonized once so that many engines can be compared with them."""

    def __init__(self, name: str, masks: Sequence[Mask]) -> None:
        self.name = name
        self.masks = masks
        self._skeletonized = [SkeletonizedMask(mask) for mask in masks]

    def compare(self, masks: Sequence[Mask], budget: Budget) -> Parity:
        agreement = ParityAccumulator()
        for mask, reference in zip(masks, self._skeletonized, strict=True):
            agreement.add(SkeletonizedMask(mask), reference)
        return agreement.parity(self.name, budget)

    def not_finite(self) -> Parity:
        """An engine that returned NaN fails, with or without cracks in view."""
        return Parity(
            self.name,
            iou=None,
            cldice=None,
            length_ratio=None,
            components_ratio=None,
            frames=len(self.masks),
            passed=False,
        )


def pooled_f1(masks: Sequence[Mask], labels: Sequence[Mask]) -> float | None:
    """F1 over the pixels of all images, or None if neither side has a crack."""
    pairs = zip(masks, labels, strict=True)
    pixels = sum((Confusion.from_masks(mask, label) for mask, label in pairs), Confusion.zeros())
    return pixels.f1.item() if pixels.union.any() else None


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
