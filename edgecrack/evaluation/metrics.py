"""Pixel counts at every threshold at once, and the scores that follow from them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgecrack_runtime.arrays import Floats, Mask, Size, size_of
from edgecrack_runtime.preprocess import mask_at_size, to_logit

Levels: TypeAlias = NDArray[np.uint8]
"""H×W: a prediction as a grey picture, from 0 for road to 255 for crack."""

Grades: TypeAlias = NDArray[np.uint8]
"""H×W: at how many of THRESHOLDS each pixel is crack."""

Figures: TypeAlias = NDArray[np.float64]

THRESHOLDS = tuple(step / 100 for step in range(100))
_GRADE_OF_LEVEL = (np.arange(256)[:, None] / 255 > THRESHOLDS).sum(axis=1).astype(np.uint8)
_LOGIT_CUTS = np.array([-np.inf, *map(to_logit, THRESHOLDS[1:])], np.float32)


def grades_of(levels: Levels) -> Grades:
    return np.take(_GRADE_OF_LEVEL, levels)


def grades_of_logits(logits: Floats) -> Grades:
    """The thresholds are probabilities."""
    return np.asarray(np.searchsorted(_LOGIT_CUTS, logits), np.uint8)


def grades_at_size(grades: Grades, size: Size) -> Grades:
    """Each threshold's mask is resized as `run` would, which resizing the grades is not."""
    if size == size_of(grades):
        return grades
    resized = np.full(size[::-1], grades.min(), np.uint8)
    for grade in range(grades.min(), grades.max()):
        resized += mask_at_size(grades > grade, size).view(np.uint8)
    return resized


def share(part: ArrayLike, whole: ArrayLike) -> Figures:
    """Nothing of nothing is 0."""
    return np.asarray(np.divide(part, np.maximum(whole, 1)), np.float64)


@dataclass(frozen=True)
class Confusion:
    """Pixels, of one image or of many. Each field has an entry for each threshold."""

    hits: NDArray[np.int64]
    false_alarms: NDArray[np.int64]
    misses: NDArray[np.int64]
    road: NDArray[np.int64]
    """Rightly left blank."""

    def __add__(self, other: "Confusion") -> "Confusion":
        return Confusion(
            self.hits + other.hits,
            self.false_alarms + other.false_alarms,
            self.misses + other.misses,
            self.road + other.road,
        )

    @property
    def precision(self) -> Figures:
        return share(self.hits, self.hits + self.false_alarms)

    @property
    def recall(self) -> Figures:
        return share(self.hits, self.hits + self.misses)

    @property
    def f1(self) -> Figures:
        return share(2 * self.hits, 2 * self.hits + self.false_alarms + self.misses)

    @property
    def iou(self) -> Figures:
        return share(self.hits, self.hits + self.false_alarms + self.misses)

    @property
    def miou(self) -> Figures:
        """Of crack and road. With no crack in label or prediction it is 0, as in RIFT's code."""
        wrong = self.false_alarms + self.misses
        return (self.iou + share(self.road, self.road + wrong)) / 2 * (self.hits + wrong > 0)


def confusion(grades: Grades, label: Mask, thresholds: int = len(THRESHOLDS)) -> Confusion:
    def above(values: Grades) -> NDArray[np.int64]:
        return np.bincount(values, minlength=thresholds + 1)[:0:-1].cumsum(dtype=np.int64)[::-1]

    on_cracks = grades[label]
    hits, drawn = above(on_cracks), above(grades.ravel())
    misses = len(on_cracks) - hits
    return Confusion(hits, drawn - hits, misses, grades.size - drawn - misses)


def best_miou(pairs: Iterable[tuple[Levels, Mask]]) -> float:
    """The `rift` protocol's mIoU: the mean over images, at the threshold where it is highest."""
    total, images = np.zeros(len(THRESHOLDS)), 0
    for levels, label in pairs:
        total += confusion(grades_of(levels), label).miou
        images += 1
    return float(total.max()) / max(1, images)


# The two papers' skeletons. Both fall into fragments; `topology.centreline` does not. Each erodes
# the mask with a cross again and again, and keeps what an opening takes away at each step. The n-th
# erosion holds the pixels more than n city-block steps from the road, so what is kept are the
# ridges of that distance, and one pass finds them all.

SOFT_ITERATIONS = 30


def rift_skeleton(mask: Mask) -> Mask:
    """RIFT's Appendix B.4: opened with a cross, and eroded until nothing is left."""
    return _ridges(mask, cv2.MORPH_CROSS, erosions=sum(mask.shape))


def soft_skeleton(mask: Mask) -> Mask:
    """The clDice paper's Algorithm 1 on a binary mask. Its opening dilates with a square."""
    return _ridges(mask, cv2.MORPH_RECT, SOFT_ITERATIONS)


def _ridges(mask: Mask, neighbourhood: int, erosions: int) -> Mask:
    if mask.all():  # The picture's edge erodes nothing, so this mask never shrinks.
        return np.zeros_like(mask)
    depth = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L1, 3)
    deepest_near = cv2.dilate(depth, cv2.getStructuringElement(neighbourhood, (3, 3)))
    return np.asarray(mask & (depth == deepest_near) & (depth <= erosions + 1))


# How well the shape of a drawn crack fits its label: distances, centrelines, connectivity.

RADIUS_PX = 5
MIN_COVERAGE = 0.7
"""With the radius, as in RIFT's Appendix B.4."""
CENTRELINE_TOLERANCE = 0.01
"""Of the picture's longer side."""

_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * RADIUS_PX + 1,) * 2)


@dataclass(frozen=True)
class Share:
    part: int = 0
    whole: int = 0

    def __add__(self, other: "Share") -> "Share":
        return Share(self.part + other.part, self.whole + other.whole)

    def __float__(self) -> float:
        """Nothing of nothing is 0."""
        return self.part / max(1, self.whole)


@dataclass(frozen=True)
class Match:
    """How much of the drawn and of the labelled crack the other accounts for. Adding pools."""

    precision: Share = Share()
    recall: Share = Share()

    def __add__(self, other: "Match") -> "Match":
        return Match(self.precision + other.precision, self.recall + other.recall)

    @property
    def f1(self) -> float:
        precision, recall = float(self.precision), float(self.recall)
        return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def cldice(mask: Mask, label: Mask, drawn_line: Mask, labelled_line: Mask) -> float:
    return Match(_inside(drawn_line, label), _inside(labelled_line, mask)).f1


def skeleton_match(drawn_line: Mask, labelled_line: Mask) -> Match:
    return Match(
        _inside(drawn_line, _widened(labelled_line)), _inside(labelled_line, _widened(drawn_line))
    )


def centreline_match(drawn_line: Mask, labelled_line: Mask) -> Match:
    tolerance_px = CENTRELINE_TOLERANCE * max(drawn_line.shape)
    return Match(
        _inside(drawn_line, _distance_to(labelled_line) <= tolerance_px),
        _inside(labelled_line, _distance_to(drawn_line) <= tolerance_px),
    )


def hausdorff_px(mask: Mask, label: Mask) -> float:
    """If only one is empty, the picture's diagonal: drawing nothing must not score well."""
    if not (mask.any() and label.any()):
        return math.hypot(*mask.shape) if mask.any() or label.any() else 0.0
    return float(max(_distance_to(label)[mask].max(), _distance_to(mask)[label].max()))


def preserved_segments(drawn_line: Mask, labelled_line: Mask) -> Share:
    """The pieces of the labelled skeleton that are covered, to their ends, by one drawn piece."""
    labelled = labelled_line.astype(np.uint8)
    count, segments, boxes, _ = cv2.connectedComponentsWithStats(labelled, connectivity=8)
    covered = _widened(drawn_line)
    around = cv2.boxFilter(labelled, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    ends = labelled_line & (around == 2)

    def in_each(pixels: Mask) -> NDArray[np.intp]:
        return np.bincount(np.asarray(segments[pixels], np.intp), minlength=count)[1:]

    mostly_covered = in_each(labelled_line & covered) / in_each(labelled_line) >= MIN_COVERAGE
    ends_covered = (in_each(ends) < 2) | (in_each(ends & ~covered) == 0)
    preserved = 0
    for index in np.flatnonzero(mostly_covered & ends_covered) + 1:
        left, top, width, height = boxes[index, :4]
        window = np.s_[
            max(0, top - RADIUS_PX) : top + height + RADIUS_PX,
            max(0, left - RADIUS_PX) : left + width + RADIUS_PX,
        ]
        nearby = drawn_line[window] & _widened(segments[window] == index)
        pieces = cv2.connectedComponents(nearby.astype(np.uint8), connectivity=8)[0] - 1
        preserved += pieces == 1
    return Share(preserved, count - 1)


def _inside(line: Mask, region: Mask) -> Share:
    return Share(int(np.count_nonzero(line & region)), int(np.count_nonzero(line)))


def _widened(line: Mask) -> Mask:
    return np.asarray(cv2.dilate(line.astype(np.uint8), _DISC), np.bool_)


def _distance_to(mask: Mask) -> Floats:
    if not mask.any():
        return np.full(mask.shape, np.inf, np.float32)
    elsewhere = (~mask).view(np.uint8)
    return np.asarray(cv2.distanceTransform(elsewhere, cv2.DIST_L2, cv2.DIST_MASK_PRECISE))
