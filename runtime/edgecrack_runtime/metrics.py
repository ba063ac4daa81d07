"""The overlap metrics of two masks: precision, recall, F1, IoU and clDice.

Parity checks, training and evaluation all use these. Each class holds counts, so adding two
instances pools their images. A ratio with a denominator of zero is 0.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgecrack_runtime.arrays import Mask

Counts: TypeAlias = NDArray[np.int64]
Scores: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix of pixels. Every field and score has one entry for each threshold."""

    true_positives: Counts
    false_positives: Counts
    false_negatives: Counts
    true_negatives: Counts

    @classmethod
    def zeros(cls, thresholds: int = 1) -> "Confusion":
        return cls(*np.zeros((4, thresholds), np.int64))

    @classmethod
    def from_masks(cls, mask: Mask, label: Mask) -> "Confusion":
        return cls.from_totals(
            true_positives=[np.count_nonzero(mask & label)],
            predicted=[np.count_nonzero(mask)],
            labelled=int(np.count_nonzero(label)),
            pixels=mask.size,
        )

    @classmethod
    def from_totals(
        cls, *, true_positives: ArrayLike, predicted: ArrayLike, labelled: int, pixels: int
    ) -> "Confusion":
        correct, positives = np.asarray(true_positives, np.int64), np.asarray(predicted, np.int64)
        missed = labelled - correct
        return cls(correct, positives - correct, missed, pixels - positives - missed)

    def __add__(self, other: "Confusion") -> "Confusion":
        return Confusion(
            true_positives=self.true_positives + other.true_positives,
            false_positives=self.false_positives + other.false_positives,
            false_negatives=self.false_negatives + other.false_negatives,
            true_negatives=self.true_negatives + other.true_negatives,
        )

    @property
    def predicted(self) -> Counts:
        return self.true_positives + self.false_positives

    @property
    def labelled(self) -> Counts:
        return self.true_positives + self.false_negatives

    @property
    def union(self) -> Counts:
        return self.predicted + self.false_negatives

    @property
    def precision(self) -> Scores:
        return _divide(self.true_positives, self.predicted)

    @property
    def recall(self) -> Scores:
        return _divide(self.true_positives, self.labelled)

    @property
    def f1(self) -> Scores:
        """The same number as the Dice coefficient."""
        return _divide(2 * self.true_positives, self.predicted + self.labelled)

    @property
    def iou(self) -> Scores:
        return _divide(self.true_positives, self.union)

    @property
    def miou(self) -> Scores:
        """The mean of crack IoU and road IoU. As in RIFT's code, two empty masks score 0."""
        errors = self.false_positives + self.false_negatives
        road_iou = _divide(self.true_negatives, self.true_negatives + errors)
        return (self.iou + road_iou) / 2 * (self.union > 0)


@dataclass(frozen=True)
class Ratio:
    """A ratio that keeps its numerator and denominator."""

    part: int = 0
    whole: int = 0

    def __add__(self, other: "Ratio") -> "Ratio":
        return Ratio(self.part + other.part, self.whole + other.whole)

    def __float__(self) -> float:
        return self.part / max(1, self.whole)


@dataclass(frozen=True)
class PrecisionRecall:
    """Precision and recall whose numerators differ, as they do when skeletons are compared."""

    precision: Ratio = Ratio()
    recall: Ratio = Ratio()

    def __add__(self, other: "PrecisionRecall") -> "PrecisionRecall":
        return PrecisionRecall(self.precision + other.precision, self.recall + other.recall)

    @property
    def f1(self) -> float:
        precision, recall = float(self.precision), float(self.recall)
        return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def match_skeletons(skeletons: tuple[Mask, Mask], masks: tuple[Mask, Mask]) -> PrecisionRecall:
    """How much of each skeleton lies inside the other side's mask. Its F1 is clDice.

    Each pair holds the prediction first and the label second.
    """
    return PrecisionRecall(_inside(skeletons[0], masks[1]), _inside(skeletons[1], masks[0]))


def _inside(skeleton: Mask, region: Mask) -> Ratio:
    return Ratio(int(np.count_nonzero(skeleton & region)), int(np.count_nonzero(skeleton)))


def _divide(part: Counts, whole: Counts) -> Scores:
    return np.asarray(np.divide(part, np.maximum(whole, 1)), np.float64)
