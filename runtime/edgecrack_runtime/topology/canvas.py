"""The canvas, a mask cropped to its cracks, and the geometry on it that the measures share."""

from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Floats, Indices, Mask

Canvas: TypeAlias = NDArray[np.uint8]
"""A contiguous array, 1 on cracks. Its border is 0, so every crack pixel has eight neighbours."""

Points: TypeAlias = NDArray[np.complex64]
"""Positions or directions, as x + iy."""

_STEP_PX = 0.5
_STEPS_PER_BATCH = 48
_RAYS_PER_BATCH = 4096  # This bounds memory, and cv2.remap takes fewer than 32,767 rows.
_INSIDE = 254
# Where two pixels touch at a corner the value is exactly half, and a ray must pass through.
_EDGE = _INSIDE / 2 - 1


def crop(mask: Mask) -> tuple[Canvas, Indices, Indices]:
    """Remove empty rows and columns. Returns the canvas, and the rows and columns that it holds.

    No measure depends on the distance between two cracks, and each pass over a canvas takes time in
    proportion to its area.
    """
    if mask.ndim != 2:
        raise ValueError(f"A mask has the shape (height, width), but this one has {mask.shape}.")
    mask = np.asarray(mask, dtype=np.bool_)
    rows = _lines_to_keep(np.logical_or.reduce(mask, axis=1))
    cracked = mask.take(rows, axis=0)
    columns = _lines_to_keep(np.logical_or.reduce(cracked, axis=0))
    canvas = np.zeros((len(rows) + 2, len(columns) + 2), np.uint8)
    inside, left = canvas[1:-1, 1:-1].view(np.bool_), 0
    for run in filter(len, np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)):
        # Pillow's boolean arrays store true as 255, so the bytes cannot simply be copied.
        strip = cracked[:, run[0] : run[-1] + 1].view(np.uint8)
        np.not_equal(strip, 0, out=inside[:, left : left + len(run)])
        left += len(run)
    return canvas, rows, columns


def _lines_to_keep(has_crack: Mask) -> Indices:
    """Rows or columns with a crack, and two empty ones after each, as a ray could cross one."""
    kept = has_crack.copy()
    kept[1:] |= has_crack[:-1]
    kept[2:] |= has_crack[:-2]
    return np.flatnonzero(kept)


def to_points(canvas: Canvas, pixels: Indices) -> Points:
    points = np.empty(len(pixels), np.complex64)
    points.imag, points.real = np.divmod(pixels, canvas.shape[1])
    return points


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
        self._image = canvas * np.uint8(_INSIDE)

    def cast(self, origins: Points, directions: Points) -> Floats:
        """The distance in pixels from each origin, on a crack, along its unit direction."""
        distance_px = np.zeros(len(origins), np.float32)
        steps_px = np.arange(_STEPS_PER_BATCH + 1, dtype=np.float32) * _STEP_PX
        active = np.arange(len(origins))
        while len(active):
            rays, later = active[:_RAYS_PER_BATCH], active[_RAYS_PER_BATCH:]
            along_px = distance_px[rays, None] + steps_px
            values = self._sample(origins[rays, None] + directions[rays, None] * along_px)
            outside = values[:, 1:] < _EDGE
            rows, step = np.arange(len(rays)), outside.argmax(axis=1)
            arrived = outside[rows, step]
            before, after = values[rows, step], values[rows, step + 1]
            share = (before - _EDGE) / np.maximum(before - after, 1)
            distance_px[rays] += np.where(arrived, step + share, _STEPS_PER_BATCH) * _STEP_PX
            active = np.concatenate([later, rays[~arrived]])
        return distance_px

    def _sample(self, points: Points) -> Floats:
        values = cv2.remap(self._image, points.real.copy(), points.imag.copy(), cv2.INTER_LINEAR)
        return values.astype(np.float32)
