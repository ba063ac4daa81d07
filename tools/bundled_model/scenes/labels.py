"""The public sets' labels, made to claim no more than can be trusted."""

import cv2
import numpy as np

from edgecrack_runtime.arrays import Mask, RgbImage
from edgecrack_runtime.topology import centreline
from tools.bundled_model.scenes.canvas import Is
from tools.bundled_model.scenes.chance import Array, blur


def trusted_on_a_wall(image: RgbImage, polygons: Mask) -> Array:
    """A polygon is often wider than its crack, so only the dark inside of it is crack.

    Lesser cracks often have no polygon, so long dark lines elsewhere are not taken for sound wall.
    """
    depth = _darkness(image, 31)
    near = grown(polygons, 2)
    deepest = cv2.dilate(depth * near, np.ones((9, 9), np.uint8))
    dark = near & (depth > 0.55 * deepest) & (depth > 0.08)
    middle = (
        blur(centreline(cv2.medianBlur(polygons.view(np.uint8), 3) > 0).astype(np.float32), 0.9)
        > 0.22
    )
    crack = dark | (middle & grown(dark, 1)) | (middle & ~grown(dark, 4))
    fine = _darkness(image, 7)
    lines = longer_than(fine > max(0.05, 3.5 * float(np.median(fine))), 36)
    label = np.where(grown(near | lines, 2), Is.UNKNOWN, Is.PAVEMENT).astype(np.uint8)
    label[longer_than(crack, 5)] = Is.CRACK
    # The set's copies were turned, which left black corners.
    label[grown(longer_than(image.max(axis=2) < 45, 60) & ~grown(polygons, 6), 2) & ~near] = (
        Is.SOMETHING_ELSE
    )
    return label


def trusted_on_a_road(image: RgbImage, dashes: Mask, lane: Mask, potholes: Mask) -> Array:
    """Labels are dashes, and end at the lane's edge. Many mark crazing that cannot be seen.

    So a crack is a dark line that dashes lie along, for all its length. Other dashes, and other
    dark lines near them or outside the lane, are unknown.
    """
    depth = _darkness(image, 9)
    usual = float(np.median(depth[lane])) if lane.any() else 0.0
    lines = longer_than(depth > max(0.06, 2.6 * usual), 22)
    red, green, blue = cv2.split(blur(image, 1).astype(np.int16))
    far = np.arange(len(lane))[:, None] < 0.2 * len(lane)
    grass = grown((green > red + 3) & (green > blue + 14), 3)
    road = np.median(image[lane], axis=0) if lane.any() else np.full(3, 255)
    paint = grown(red > road[0] + 45, 4)
    doubtful = grown(dashes, 45) | ~(lane | far | grass | paint)

    label = np.where(lane & ~doubtful, Is.PAVEMENT, Is.SOMETHING_ELSE).astype(np.uint8)
    label[grown(lines & doubtful, 1) | (dashes & (depth > 1.5 * usual))] = Is.UNKNOWN
    ridges = grown(dashes, 2) & (depth > max(0.04, 1.6 * usual)) & (depth > blur(depth, 3) + 0.008)
    joined = longer_than(grown(longer_than(ridges, 9), 1), 26)
    # Ravelled asphalt is labelled too. Its pits are hardly darker than what lies between them.
    plain = _mean_near(depth, ridges & joined) > 2.5 * _mean_near(depth, ~joined)
    crack = blur(centreline(longer_than(joined & plain, 24)).astype(np.float32), 1.1) > 0.17
    # With nothing but the unknown around it, a line could be answered with a blot.
    label[grown(crack, 6) & ~ridges & ~lines] = Is.SOMETHING_ELSE
    label[crack] = Is.CRACK
    label[grown(potholes, 4) & ~grown(dashes, 6)] = Is.SOMETHING_ELSE
    return label


def _darkness(image: RgbImage, widest_px: int) -> Array:
    """As a share of the surroundings' brightness, of things narrower than `widest_px`."""
    grey = blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), 0.9)
    closed = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((widest_px,) * 2, np.uint8))
    return np.asarray(1 - (grey + 5) / (closed + 5))


def _mean_near(values: Array, where: Mask) -> Array:
    return np.asarray(blur(values * where, 10) / (blur(where.astype(np.float32), 10) + 1e-4))


def grown(mask: Array, by_px: int) -> Array:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * by_px + 1,) * 2, np.uint8)) > 0


def longer_than(mask: Array, length_px: int) -> Array:
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    kept = np.hypot(boxes[:, 2], boxes[:, 3]) > length_px
    return np.asarray(kept[np.asarray(pieces, np.intp)] & mask)
