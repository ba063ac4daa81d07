"""The metrics that only evaluation needs: threshold sweeps, the papers' skeletons, and shape.

The overlap metrics that they build on are in `edgecrack_runtime.metrics`.
"""

import math
from collections.abc import Iterable
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Floats, Mask, Size, image_size
from edgecrack_runtime.metrics import Confusion, Counts, PrecisionRecall, Ratio, match_skeletons
from edgecrack_runtime.preprocess import resize_mask, to_logit

GreyLevels: TypeAlias = NDArray[np.uint8]
"""H×W: a prediction as a grey image, from 0 for road to 255 for crack."""

Bins: TypeAlias = NDArray[np.uint8]
"""H×W: how many of THRESHOLDS each pixel exceeds. `bins > n` is the mask at the n-th threshold."""

THRESHOLDS = tuple(step / 100 for step in range(100))
SOFT_SKELETON_ITERATIONS = 30
RADIUS_PX = 5
MIN_COVERAGE = 0.7
"""This and the radius are those of RIFT's Appendix B.4."""
CENTRELINE_TOLERANCE = 0.01
"""As a fraction of the image's longer side."""

_BIN_OF_LEVEL = (np.arange(256)[:, None] / 255 > THRESHOLDS).sum(axis=1).astype(np.uint8)
_LOGIT_THRESHOLDS = np.array([-np.inf, *map(to_logit, THRESHOLDS[1:])], np.float32)
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * RADIUS_PX + 1,) * 2)


def bin_levels(levels: GreyLevels) -> Bins:
    return np.take(_BIN_OF_LEVEL, levels)


def bin_logits(logits: Floats) -> Bins:
    return np.asarray(np.searchsorted(_LOGIT_THRESHOLDS, logits), np.uint8)


def resize_bins(bins: Bins, size: Size) -> Bins:
    """Resizes each threshold's mask as `run` does. Interpolating the bins would differ."""
    if size == image_size(bins):
        return bins
    resized = np.full(size[::-1], bins.min(), np.uint8)
    for index in range(bins.min(), bins.max()):
        resized += resize_mask(bins > index, size).view(np.uint8)
    return resized


def sweep_thresholds(bins: Bins, label: Mask) -> Confusion:
    """The confusion matrix at each of THRESHOLDS, from one histogram."""

    def count_above(values: Bins) -> Counts:
        histogram = np.bincount(values, minlength=len(THRESHOLDS) + 1)
        return histogram[:0:-1].cumsum(dtype=np.int64)[::-1]

    on_cracks = bins[label]
    return Confusion.from_totals(
        true_positives=count_above(on_cracks),
        predicted=count_above(bins.ravel()),
        labelled=len(on_cracks),
        pixels=bins.size,
    )


def best_miou(pairs: Iterable[tuple[GreyLevels, Mask]]) -> float:
    """The `rift` protocol's mIoU: the mean over images, at the threshold where it is highest."""
    total, images = np.zeros(len(THRESHOLDS)), 0
    for levels, label in pairs:
        total += sweep_thresholds(bin_levels(levels), label).miou
        images += 1
    return float(total.max()) / max(1, images)


def rift_skeleton(mask: Mask) -> Mask:
    """RIFT's Appendix B.4: opened with a cross, and eroded until nothing is left."""
    return _morphological_skeleton(mask, cv2.MORPH_CROSS, erosions=sum(mask.shape))


def soft_skeleton(mask: Mask) -> Mask:
    """The clDice paper's Algorithm 1 on a binary mask. Its opening dilates with a square."""
    return _morphological_skeleton(mask, cv2.MORPH_RECT, erosions=SOFT_SKELETON_ITERATIONS)


def skeleton_match(predicted: Mask, labelled: Mask) -> PrecisionRecall:
    """Matches the pixels of two skeletons that lie within RADIUS_PX of each other."""
    return match_skeletons((predicted, labelled), (_dilate(predicted), _dilate(labelled)))


def centreline_match(predicted: Mask, labelled: Mask, at_least_px: float = 0) -> PrecisionRecall:
    """Matches the pixels of two centrelines that lie within CENTRELINE_TOLERANCE of each other."""
    tolerance_px = max(CENTRELINE_TOLERANCE * max(predicted.shape), at_least_px)
    near = _distance_to(predicted) <= tolerance_px, _distance_to(labelled) <= tolerance_px
    return match_skeletons((predicted, labelled), near)


def hausdorff_px(mask: Mask, label: Mask) -> float:
    """If only one mask is empty, the image's diagonal, so that predicting nothing scores badly."""
    if not (mask.any() and label.any()):
        return math.hypot(*mask.shape) if mask.any() or label.any() else 0.0
    return float(max(_distance_to(label)[mask].max(), _distance_to(mask)[label].max()))


def preserved_segments(predicted: Mask, labelled: Mask) -> Ratio:
    """The segments of the labelled skeleton that one predicted segment covers to their ends."""
    skeleton = labelled.astype(np.uint8)
    count, segments, boxes, _ = cv2.connectedComponentsWithStats(skeleton, connectivity=8)
    covered = _dilate(predicted)
    around = cv2.boxFilter(skeleton, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    ends = labelled & (around == 2)

    def per_segment(pixels: Mask) -> NDArray[np.intp]:
        return np.bincount(np.asarray(segments[pixels], np.intp), minlength=count)[1:]

    mostly_covered = per_segment(labelled & covered) / per_segment(labelled) >= MIN_COVERAGE
    ends_covered = (per_segment(ends) < 2) | (per_segment(ends & ~covered) == 0)
    preserved = 0
    for index in np.flatnonzero(mostly_covered & ends_covered) + 1:
        left, top, width, height = boxes[index, :4]
        window = np.s_[
            max(0, top - RADIUS_PX) : top + height + RADIUS_PX,
            max(0, left - RADIUS_PX) : left + width + RADIUS_PX,
        ]
        nearby = predicted[window] & _dilate(segments[window] == index)
        pieces = cv2.connectedComponents(nearby.astype(np.uint8), connectivity=8)[0] - 1
        preserved += pieces == 1
    return Ratio(preserved, count - 1)


def _morphological_skeleton(mask: Mask, neighbourhood: int, erosions: int) -> Mask:
    """Both papers' skeleton. It breaks into fragments, which `topology.centreline` does not.

    The papers erode the mask with a cross repeatedly, and keep what an opening removes at each
    step. The n-th erosion holds the pixels more than n city-block steps from the road, so the
    result is the ridges of that distance, and one distance transform finds them all.
    """
    if mask.all():  # The image's border erodes nothing, so this mask never shrinks.
        return np.zeros_like(mask)
    depth = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L1, 3)
    deepest_near = cv2.dilate(depth, cv2.getStructuringElement(neighbourhood, (3, 3)))
    return np.asarray(mask & (depth == deepest_near) & (depth <= erosions + 1))


def _dilate(skeleton: Mask) -> Mask:
    return np.asarray(cv2.dilate(skeleton.astype(np.uint8), _DISC), np.bool_)


def _distance_to(mask: Mask) -> Floats:
    if not mask.any():
        return np.full(mask.shape, np.inf, np.float32)
    elsewhere = (~mask).view(np.uint8)
    return np.asarray(cv2.distanceTransform(elsewhere, cv2.DIST_L2, cv2.DIST_MASK_PRECISE))
