"""The public photographs, with labels that claim no more than can be trusted."""

from pathlib import Path

import cv2
import numpy as np

from edgecrack_runtime.arrays import Mask, RgbImage, Size
from edgecrack_runtime.topology import centreline

from .canvas import Canvas, Is, View
from .chance import Array, Chance, blur

HORIZON_ROW = -120
"""Of a road frame, where its lane's edges meet."""


def trusted_on_a_wall(image: RgbImage, polygons: Mask) -> Array:
    """A polygon is often wider than its crack, so only the dark inside of it is crack.

    Lesser cracks often have no polygon, so long dark lines elsewhere are not taken for sound wall.
    """
    depth = _darkness(image, 31)
    near = _grown(polygons, 2)
    deepest = cv2.dilate(depth * near, np.ones((9, 9), np.uint8))
    dark = near & (depth > 0.55 * deepest) & (depth > 0.08)
    middle = (
        blur(centreline(cv2.medianBlur(polygons.view(np.uint8), 3) > 0).astype(np.float32), 0.9)
        > 0.22
    )
    crack = dark | (middle & _grown(dark, 1)) | (middle & ~_grown(dark, 4))
    fine = _darkness(image, 7)
    lines = _longer_than(fine > max(0.05, 3.5 * float(np.median(fine))), 36)
    label = np.where(_grown(near | lines, 2), Is.UNKNOWN, Is.PAVEMENT).astype(np.uint8)
    label[_longer_than(crack, 5)] = Is.CRACK
    # The set's copies were turned, which left black corners.
    label[_grown(_longer_than(image.max(axis=2) < 45, 60) & ~_grown(polygons, 6), 2) & ~near] = (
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
    lines = _longer_than(depth > max(0.06, 2.6 * usual), 22)
    red, green, blue = cv2.split(blur(image, 1).astype(np.int16))
    far = np.arange(len(lane))[:, None] < 0.2 * len(lane)
    grass = _grown((green > red + 3) & (green > blue + 14), 3)
    road = np.median(image[lane], axis=0) if lane.any() else np.full(3, 255)
    paint = _grown(red > road[0] + 45, 4)
    doubtful = _grown(dashes, 45) | ~(lane | far | grass | paint)

    label = np.where(lane & ~doubtful, Is.PAVEMENT, Is.SOMETHING_ELSE).astype(np.uint8)
    label[_grown(lines & doubtful, 1) | (dashes & (depth > 1.5 * usual))] = Is.UNKNOWN
    ridges = _grown(dashes, 2) & (depth > max(0.04, 1.6 * usual)) & (depth > blur(depth, 3) + 0.008)
    joined = _longer_than(_grown(_longer_than(ridges, 9), 1), 26)
    # Ravelled asphalt is labelled too. Its pits are hardly darker than what lies between them.
    plain = _mean_near(depth, ridges & joined) > 2.5 * _mean_near(depth, ~joined)
    crack = blur(centreline(_longer_than(joined & plain, 24)).astype(np.float32), 1.1) > 0.17
    # With nothing but the unknown around it, a line could be answered with a blot.
    label[_grown(crack, 6) & ~ridges] = Is.SOMETHING_ELSE
    label[crack] = Is.CRACK
    label[_grown(potholes, 8)] = Is.UNKNOWN
    return label


class Photographs:
    """N×H×W×4 on disk, RGB and the label, so that processes share one copy in memory."""

    def __init__(self, file: Path, in_perspective: bool) -> None:
        self._all: Array = np.load(file, mmap_mode="r")
        self._in_perspective = in_perspective

    def __len__(self) -> int:
        return len(self._all)

    def canvas(self, chance: Chance, size: Size) -> Canvas:
        aimed = chance.odds(0.25 if self._in_perspective else 0.4)
        photograph = self._all[chance.integers(len(self))]
        height, width = photograph.shape[:2]
        upright = self._in_perspective and chance.odds(0.7)
        zoom = chance.scale(0.55, 1.4) if self._in_perspective else chance.scale(0.6, 2.6)
        roll = chance.normal(0, 0.08) if upright else chance.uniform(0, 2 * np.pi)
        middle = chance.uniform(0.15, 0.85, 2) * (width, height)
        rows, columns = np.nonzero(photograph[::4, ::4, 3] == Is.CRACK)
        if len(rows) and aimed:
            index = chance.integers(len(rows))
            middle = 4 * np.array([columns[index], rows[index]]) + chance.normal(0, 40, 2)
        cos, sin = np.cos(roll) / zoom, np.sin(roll) / zoom
        linear = np.array([[cos, sin], [-sin, cos]]) * (chance.choice([-1, 1]), 1)
        to_source = np.column_stack([linear, middle - linear @ (np.array(size) / 2)])

        def warp(flags: int) -> Array:
            flags |= cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(photograph, to_source, size, None, flags, cv2.BORDER_REFLECT_101)

        view = View.of(size, 1, np.inf, chance.uniform(0, 6.3), 0)
        if upright:
            depth_px = max(middle[1], 150) - HORIZON_ROW
            view = View.of(size, depth_px / 1100, max(zoom * depth_px, 0.8 * size.height), 0, roll)
        return Canvas.of(warp(cv2.INTER_LINEAR), warp(cv2.INTER_NEAREST)[..., 3].copy(), view)


def _darkness(image: RgbImage, widest_px: int) -> Array:
    """As a share of the surroundings' brightness, of things narrower than `widest_px`."""
    grey = blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), 0.9)
    closed = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((widest_px,) * 2, np.uint8))
    return np.asarray(1 - (grey + 5) / (closed + 5))


def _mean_near(values: Array, where: Mask) -> Array:
    return np.asarray(blur(values * where, 10) / (blur(where.astype(np.float32), 10) + 1e-4))


def _grown(mask: Array, by_px: int) -> Array:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * by_px + 1,) * 2, np.uint8)) > 0


def _longer_than(mask: Array, length_px: int) -> Array:
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    kept = np.hypot(boxes[:, 2], boxes[:, 3]) > length_px
    return np.asarray(kept[np.asarray(pieces, np.intp)] & mask)
