"""Turning a mask into polygons that a person can edit.

Neither LabelMe nor CVAT has polygons with holes, and the outline of a closed loop would fill the
road inside it. So a network of cracks is cut into pieces without holes, which meet edge to edge.
"""

from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np

from edgecrack.data.shapes import Points, fill_polygon
from edgecrack_runtime.arrays import Mask

MAX_VERTICES = 80
"""A longer outline is cut in two, so that a wrong stretch can be deleted by itself."""
MIN_IOU = 0.85
"""Of a simplified piece with its pixels."""
SPECK_PX = 3
"""A crack or a hole that fits into a square of this many of the network's pixels is dropped."""


def outline_cracks(mask: Mask, scale: float) -> list[Points]:
    """Polygons with whole coordinates. One of the network's pixels is `scale` of the mask's."""
    speck_px, polygons = SPECK_PX * scale, []
    pending = [each for each in _components(mask, 0, 0) if max(each[0].shape) > speck_px]
    while pending:
        piece, left, top = pending.pop()
        height, width = piece.shape
        if holes := _fill_pinholes(piece, speck_px):
            column, row = holes[len(holes) // 2]
        elif len(points := _outline(piece, max(1.0, scale))) > MAX_VERTICES:
            column, row = width // 2, height // 2
        else:
            polygons.append(points + np.array([left, top]))
            continue
        if width >= height:
            pending += _components(piece[:, :column], left, top)
            pending += _components(piece[:, column:], left + column, top)
        else:
            pending += _components(piece[:row], left, top)
            pending += _components(piece[row:], left, top + row)
    return sorted(polygons, key=lambda points: points.min(axis=0)[::-1].tolist())


def _components(mask: Mask, left: int, top: int) -> Iterator[tuple[Mask, int, int]]:
    """Each connected piece, cropped to its box, with the position of that box."""
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    for label, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), 1):
        yield labels[y : y + height, x : x + width] == label, left + x, top + y


def _fill_pinholes(piece: Mask, speck_px: float) -> list[tuple[int, int]]:
    """Returns a pixel in each of the other holes, in order along the piece's longer side."""
    road = np.pad(~piece, 1, constant_values=True).view(np.uint8)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(road, connectivity=4)
    labels, outside, holes = labels[1:-1, 1:-1], labels[0, 0], []
    for label, (x, y, width, height, _) in enumerate(boxes.tolist()):
        if label in (0, outside):
            continue
        box = np.s_[y - 1 : y - 1 + height, x - 1 : x - 1 + width]
        if max(width, height) <= speck_px:
            piece[box] |= labels[box] == label
        else:
            holes.append((x - 1 + width // 2, y - 1 + height // 2))
    return sorted(holes, key=lambda hole: hole[piece.shape[0] > piece.shape[1]])


def _outline(piece: Mask, tolerance_px: float) -> Points:
    """The simplest outline that covers the piece and is in one part, or else the exact one."""
    # OpenCV traces pixel centres, which gives a thin crack no area. At twice the size, each centre
    # rounds to a corner of the original pixel.
    doubled = np.pad(piece.repeat(2, axis=0).repeat(2, axis=1), 1).view(np.uint8)
    (contour,), _ = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    corners = np.asarray(contour[:, 0] // 2, np.int32)
    corners = corners[(corners != np.roll(corners, 1, axis=0)).any(axis=1)]
    # A cut lies on the edge of the box. Its corners stay, so that the two sides still meet.
    on_edge = ((corners == 0) | (corners == piece.shape[::-1])).any(axis=1)
    first = int(on_edge.argmax())
    ring = np.vstack([corners[first:], corners[: first + 1]])
    fixed = [*np.flatnonzero(np.roll(on_edge, -first)), len(corners)]
    while tolerance_px >= 0.5:
        arcs = (cv2.approxPolyDP(ring[a : b + 1], tolerance_px, False) for a, b in pairwise(fixed))
        points = np.vstack([arc[:-1, 0] for arc in arcs]).astype(np.float64)
        if len(points) >= 3 and _fits(points, piece):
            return points
        tolerance_px *= 0.75
    return np.asarray(corners, np.float64)


def _fits(points: Points, piece: Mask) -> bool:
    fill_polygon(drawn := np.zeros_like(piece), points)
    is_whole = cv2.connectedComponents(drawn.view(np.uint8))[0] == 2
    return is_whole and bool((drawn & piece).sum() >= MIN_IOU * (drawn | piece).sum())
