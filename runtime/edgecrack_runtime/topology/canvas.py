"""The canvas, a mask cropped to its cracks, and the geometry on it that the measures share."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Floats, Indices, Mask

Canvas: TypeAlias = NDArray[np.uint8]
"""A contiguous array, non-zero on cracks. Its border is 0, so a crack pixel has 8 neighbours."""

Points: TypeAlias = NDArray[np.complex64]
"""Positions or directions, as x + iy."""

_STEP_PX = 0.5
_BATCH_PX = 12
_ALONG_PX = np.arange(0, _BATCH_PX + _STEP_PX, _STEP_PX).astype(np.complex64)
_RAYS_PER_BATCH = 4096  # This bounds memory, and cv2.remap takes fewer than 32,767 rows.
_INSIDE = 254
# Where two pixels touch at a corner the value is exactly half, and a ray must pass through.
_EDGE = _INSIDE // 2 - 1
_THIS_AND_NEXT = np.array([[0], [1]])
# Adding this rounds to 1/1024 pixel, so that a ray measures the same anywhere in a stack.
_ROUNDING = np.complex64(2**13 * (1 + 1j))


def as_mask(mask: Mask) -> Mask:
    if mask.ndim != 2:
        raise ValueError(f"A mask has the shape (height, width), but this one has {mask.shape}.")
    return np.asarray(mask, dtype=np.bool_)


def crop(mask: Mask) -> tuple[Canvas, Indices, Indices]:
    """Remove empty rows and columns. Returns the canvas, and the rows and columns that it holds.

    No measure depends on the distance between two cracks, and each pass over a canvas takes time in
    proportion to its area.
    """
    rows = _lines_to_keep(np.logical_or.reduce(mask, axis=1))
    cracked = mask.take(rows, axis=0)
    columns = _lines_to_keep(np.logical_or.reduce(cracked, axis=0))
    canvas = np.zeros((len(rows) + 2, len(columns) + 2), np.uint8)
    inside = canvas[1:-1, 1:-1].view(np.bool_)
    gaps = (columns[1:] - columns[:-1] > 1).nonzero()[0] + 1
    for left, right in pairwise([0, *gaps.tolist(), len(columns)] if len(columns) else []):
        inside[:, left:right] = cracked[:, columns[left] : columns[right - 1] + 1]
    return canvas, rows, columns


def stack(canvases: Sequence[Canvas]) -> tuple[Canvas, Indices]:
    """One canvas with these below one another, and the row at which each starts."""
    bounds = np.cumsum([0, *map(len, canvases)])
    if len(canvases) == 1:
        return canvases[0], bounds[:-1]
    stacked = np.zeros((bounds[-1], max(each.shape[1] for each in canvases)), np.uint8)
    for canvas, (top, bottom) in zip(canvases, pairwise(bounds), strict=True):
        stacked[top:bottom, : canvas.shape[1]] = canvas
    return stacked, bounds[:-1]


def _lines_to_keep(has_crack: Mask) -> Indices:
    """Rows or columns with a crack, and two empty ones after each, as a ray could cross one."""
    kept = has_crack.copy()
    kept[1:] |= has_crack[:-1]
    kept[2:] |= has_crack[:-2]
    return kept.nonzero()[0]


def scale_points(points: Points, scale: tuple[float, float]) -> Points:
    scaled = points.copy()
    scaled.real *= scale[0]
    scaled.imag *= scale[1]
    return scaled


class Rays:
    """Measures distances to a crack's edge, to a fraction of a pixel.

    The edge is where the bilinearly interpolated canvas falls below one half.
    """

    def __init__(self, canvas: Canvas) -> None:
        _, self._image = cv2.threshold(canvas, 0, _INSIDE, cv2.THRESH_BINARY)

    def cast(
        self, origins: Points, directions: Points, limit_px: Floats | float = math.inf
    ) -> Floats:
        """The distance in pixels from each origin, on a crack, along its unit direction.

        A ray may stop anywhere past its limit.
        """
        distance_px = np.empty(len(origins), np.float32)
        for first in range(0, len(origins), _RAYS_PER_BATCH):
            rays, start_px = np.arange(first, min(first + _RAYS_PER_BATCH, len(origins))), 0
            while len(rays):
                points = directions[rays][:, None] * (_ALONG_PX + start_px)
                points += _ROUNDING
                points += (origins[rays] - _ROUNDING)[:, None]
                xy = points.view(np.float32).reshape(len(rays), -1, 2)
                values = cv2.remap(self._image, xy, None, cv2.INTER_LINEAR)
                step = (values[:, 1:] < _EDGE).argmax(axis=1)
                pairs = step + np.arange(0, values.size, len(_ALONG_PX)) + _THIS_AND_NEXT
                before, after = values.take(pairs).astype(np.float32)
                share = (before - _EDGE) / np.maximum(before - after, 1)
                distance_px[rays] = (step + share) * _STEP_PX + start_px
                if not len(rays := rays[after >= _EDGE]):
                    break
                start_px += _BATCH_PX
                distance_px[rays] = start_px
                rays = rays[np.broadcast_to(limit_px, len(origins))[rays] > start_px]
        return distance_px
