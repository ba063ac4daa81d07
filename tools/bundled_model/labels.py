"""Training labels made from the public datasets' imprecise ones.

The teacher trains on labels that are cleaned by rules. The student trains on pseudo-labels, which
are model-labelled: they combine the public label with the teacher's prediction. In both,
uncertain pixels are `Label.UNKNOWN` and left out of the loss.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from edgecrack_runtime.arrays import Mask, RgbImage
from edgecrack_runtime.topology import centreline
from tools.bundled_model.scenes.canvas import Array, Label, blur, dilate, line_label

SURE, LIKELY, FAINT, POSSIBLE = 0.85, 0.5, 0.35, 0.2
"""Thresholds on the teacher's probability of crack."""
RoadMasks = Sequence[Mask]
"""The road dataset's masks of cracks, which are drawn as dashes, of the lane and of potholes."""


def wall_label(image: RgbImage, polygons: Mask, probability: Array | None = None) -> Array:
    """A polygon is often wider than its crack, so only the dark pixels inside it become crack.

    Minor cracks often have no polygon, so long dark lines elsewhere become unknown.
    """
    depth = _darkness(image, 31)
    near = dilate(polygons, 2)
    deepest = cv2.dilate(depth * near, np.ones((9, 9), np.uint8))
    dark = near & (depth > 0.55 * deepest) & (depth > 0.08)
    smoothed = cv2.medianBlur(polygons.view(np.uint8), 3) > 0
    middle = line_label(centreline(smoothed))
    crack = dark | (middle & dilate(dark, 1)) | (middle & ~dilate(dark, 4))
    fine = _darkness(image, 7)
    lines = _keep_longer(fine > max(0.05, 3.5 * float(np.median(fine))), 36)
    label = np.where(dilate(near | lines, 2), Label.UNKNOWN, Label.PAVEMENT).astype(np.uint8)
    label[_keep_longer(crack, 5)] = Label.REAL_CRACK
    # The dataset's images were rotated, which left black corners.
    corners = _keep_longer(image.max(axis=2) < 45, 60) & ~dilate(polygons, 6)
    label[dilate(corners, 2) & ~near] = Label.OTHER
    return label if probability is None else _pseudo_label_wall(probability, label, polygons)


def road_label(image: RgbImage, masks: RoadMasks, probability: Array | None = None) -> Array:
    """A whole dark line becomes crack if the public label's dashes lie along it.

    The dashes end at the lane's edge, and many mark crazing that cannot be seen. So other dashes
    become unknown, as do other dark lines that are near dashes or outside the lane.
    """
    depth, (dashes, lane, potholes) = _darkness(image, 9), masks
    median = float(np.median(depth[lane])) if lane.any() else 0.0
    lines = _keep_longer(depth > max(0.06, 2.6 * median), 22)
    red, green, blue = cv2.split(blur(image, 1).astype(np.int16))
    far = np.arange(len(lane))[:, None] < 0.2 * len(lane)
    grass = dilate((green > red + 3) & (green > blue + 14), 3)
    road = np.median(image[lane], axis=0) if lane.any() else np.full(3, 255)
    paint = dilate(red > road[0] + 45, 4)
    uncertain = dilate(dashes, 45) | ~(lane | far | grass | paint)

    label = np.where(lane & ~uncertain, Label.PAVEMENT, Label.OTHER).astype(np.uint8)
    label[dilate(lines & uncertain, 1) | (dashes & (depth > 1.5 * median))] = Label.UNKNOWN
    dark = (depth > max(0.04, 1.6 * median)) & (depth > blur(depth, 3) + 0.008)
    ridges = dilate(dashes, 2) & dark
    joined = _keep_longer(dilate(_keep_longer(ridges, 9), 1), 26)
    # Ravelled asphalt is labelled too. Its pits are hardly darker than what lies between them.
    distinct = _local_mean(depth, ridges & joined) > 2.5 * _local_mean(depth, ~joined)
    crack = line_label(centreline(_keep_longer(joined & distinct, 24)))
    # A line needs background beside it, or the loss would not penalise predicting a blob.
    label[dilate(crack, 6) & ~ridges & ~lines] = Label.OTHER
    label[crack] = Label.REAL_CRACK
    label[dilate(potholes, 4) & ~dilate(dashes, 6)] = Label.OTHER
    return label if probability is None else _pseudo_label_road(image, probability, label, masks)


def _pseudo_label_road(image: RgbImage, teacher: Array, ruled: Array, masks: RoadMasks) -> Array:
    """A line that the teacher finds is a crack if dashes lie along it. Other dashes are unknown.

    What it predicts in the lane, far from any dash, is a hard negative, such as a patch's edge. So
    are the narrow shadows there. But many cracks have no dashes, so a long line that it is sure of
    stays unknown. It misses the finest crazing, so what the rules found there is kept.
    """
    dashes, lane, potholes = masks
    possible, cracked = teacher > POSSIBLE, dilate(dashes, 30)
    found = _keep_touching((teacher > FAINT) & dilate(dashes, 15), dilate(dashes, 2))
    crack = line_label(centreline(_keep_longer(found, 16)))
    label = np.where(lane & ~cracked, Label.PAVEMENT, Label.OTHER).astype(np.uint8)
    label[possible | dilate(dashes, 1)] = Label.UNKNOWN
    label[dilate(crack, 4) & ~dashes & (teacher < SURE)] = Label.OTHER
    unlabelled = dilate(_keep_touching(possible, _keep_longer(teacher > SURE, 50)), 1)
    suspect = (possible | (_darkness(image, 31) > 0.3)) & lane & ~cracked & ~unlabelled
    label[suspect | (potholes & ~dilate(dashes, 4))] = Label.HARD_NEGATIVE
    label[crack | ((ruled == Label.REAL_CRACK) & ~dilate(crack, 3))] = Label.REAL_CRACK
    return label


def _pseudo_label_wall(probability: Array, cleaned: Array, polygons: Mask) -> Array:
    """The teacher's `probability` says where cracks run, including minor ones without a polygon.

    Its lines are twice as wide as the cracks, so the dark pixels of `cleaned` give their width.
    """
    possible, near = probability > POSSIBLE, dilate(polygons, 4)
    agreed = _keep_touching(probability > LIKELY, near) & (near | (probability > SURE))
    found = _keep_longer(agreed, 16)
    dark = (cleaned == Label.REAL_CRACK) & dilate(found, 1)
    crack = dark | (line_label(centreline(found)) & ~dilate(dark, 3))
    label = np.where(cleaned == Label.OTHER, cleaned, Label.PAVEMENT).astype(np.uint8)
    missed = (polygons & ~dilate(crack, 4)) | (cleaned == Label.REAL_CRACK)
    label[(dilate(possible, 1) | missed) & ~dilate(crack, 8)] = Label.UNKNOWN
    label[~dilate(~found, 4)] = Label.UNKNOWN  # A wide crack's floor can be lit.
    plausible = _keep_touching(possible, near | _keep_longer(possible, 40))
    label[possible & ~plausible] = Label.HARD_NEGATIVE
    label[crack] = Label.REAL_CRACK
    return label


def asphalt_label(cracks: Mask, probability: Array | None) -> Array:
    """These masks are precise, and stay. Other cracks that the teacher finds become unknown."""
    label = np.full(cracks.shape, Label.PAVEMENT, np.uint8)
    if probability is not None:
        label[dilate(probability > LIKELY, 1) & ~dilate(cracks, 4)] = Label.UNKNOWN
    label[cracks | line_label(centreline(cracks))] = Label.REAL_CRACK
    return label


def _keep_touching(mask: Mask, other: Mask) -> Mask:
    """The connected components of `mask` that overlap `other`."""
    components = np.asarray(cv2.connectedComponents(mask.view(np.uint8))[1], np.intp)
    touching = np.bincount(components[other], minlength=components.max() + 1) > 0
    return np.asarray(mask & touching[components])


def _darkness(image: RgbImage, widest_px: int) -> Array:
    """How dark features narrower than `widest_px` are, as a fraction of their surroundings."""
    grey = blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), 0.9)
    closed = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((widest_px,) * 2, np.uint8))
    return np.asarray(1 - (grey + 5) / (closed + 5))


def _local_mean(values: Array, where: Mask) -> Array:
    return np.asarray(blur(values * where, 10) / (blur(where.astype(np.float32), 10) + 1e-4))


def _keep_longer(mask: Array, length_px: int) -> Array:
    """The connected components whose bounding box has a diagonal over `length_px`."""
    _, components, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    kept = np.hypot(boxes[:, 2], boxes[:, 3]) > length_px
    return np.asarray(kept[np.asarray(components, np.intp)] & mask)
