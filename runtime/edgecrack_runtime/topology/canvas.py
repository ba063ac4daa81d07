"""The part of a mask that holds cracks, and positions in it."""

from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Floats, Mask

Canvas: TypeAlias = NDArray[np.uint8]
"""Contiguous, 1 on a crack, and 0 all round its edge: every crack pixel has eight neighbours."""

Indices: TypeAlias = NDArray[np.intp]

Points: TypeAlias = NDArray[np.complex64]
"""Positions or directions, as x + iy."""


def crop(mask: Mask) -> tuple[Canvas, Indices, Indices]:
    """The cracks, pushed together, and the mask's rows and columns that lie inside the edge.

    No measure depends on how far apart two cracks are, and every pass over a canvas costs its area.
    """
    if mask.ndim != 2:
        raise ValueError(f"A mask has the shape (height, width), but this one has {mask.shape}.")
    mask = np.asarray(mask, dtype=np.bool_)
    rows = _kept(np.logical_or.reduce(mask, axis=1))
    cracked = mask.take(rows, axis=0)
    columns = _kept(np.logical_or.reduce(cracked, axis=0))
    canvas = np.zeros((len(rows) + 2, len(columns) + 2), np.uint8)
    inside, left = canvas[1:-1, 1:-1].view(np.bool_), 0
    for run in filter(len, np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)):
        # Pillow's boolean arrays store true as 255, so the bytes cannot simply be copied.
        strip = cracked[:, run[0] : run[-1] + 1].view(np.uint8)
        np.not_equal(strip, 0, out=inside[:, left : left + len(run)])
        left += len(run)
    return canvas, rows, columns


def _kept(has_crack: Mask) -> Indices:
    """The lines with a crack, and two blank ones after each: a ray could feel across one."""
    kept = has_crack.copy()
    kept[1:] |= has_crack[:-1]
    kept[2:] |= has_crack[:-2]
    return np.flatnonzero(kept)


def crack_pixels(canvas: Canvas) -> Indices:
    """Flat indices, in ascending order."""
    return np.flatnonzero(canvas.view(np.bool_))


def positions(canvas: Canvas, pixels: Indices) -> Points:
    points = np.empty(len(pixels), np.complex64)
    points.imag, points.real = np.divmod(pixels, canvas.shape[1])
    return points


def stretch(points: Points, scale: tuple[float, float]) -> Points:
    stretched = points.copy()
    stretched.real *= scale[0]
    stretched.imag *= scale[1]
    return stretched


# Distances to a crack's edge along given directions, to a fraction of a pixel.

_STEP_PX = 0.5
_STEPS_AT_ONCE = 48
_RAYS_AT_ONCE = 4096  # Bounds memory, and cv2.remap takes fewer than 32,767 rows.
_INSIDE = 254
# Where two pixels touch at a corner the shade is exactly half, and a ray has to get through.
_EDGE = _INSIDE / 2 - 1


class Rays:
    """Finds where the bilinearly interpolated canvas falls below one half."""

    def __init__(self, canvas: Canvas) -> None:
        self._shades = canvas * np.uint8(_INSIDE)

    def reach_px(self, origins: Points, directions: Points) -> Floats:
        """Origins lie on crack pixels, and directions have unit length."""
        reach_px = np.zeros(len(origins), np.float32)
        steps_px = np.arange(_STEPS_AT_ONCE + 1, dtype=np.float32) * _STEP_PX
        travelling = np.arange(len(origins))
        while len(travelling):
            rays, later = travelling[:_RAYS_AT_ONCE], travelling[_RAYS_AT_ONCE:]
            along_px = reach_px[rays, None] + steps_px
            shades = self._sample(origins[rays, None] + directions[rays, None] * along_px)
            outside = shades[:, 1:] < _EDGE
            rows, step = np.arange(len(rays)), outside.argmax(axis=1)
            arrived = outside[rows, step]
            before, after = shades[rows, step], shades[rows, step + 1]
            share = (before - _EDGE) / np.maximum(before - after, 1)
            reach_px[rays] += np.where(arrived, step + share, _STEPS_AT_ONCE) * _STEP_PX
            travelling = np.concatenate([later, rays[~arrived]])
        return reach_px

    def _sample(self, points: Points) -> Floats:
        shades = cv2.remap(self._shades, points.real.copy(), points.imag.copy(), cv2.INTER_LINEAR)
        return shades.astype(np.float32)
