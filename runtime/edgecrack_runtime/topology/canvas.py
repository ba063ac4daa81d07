"""The part of a mask that holds cracks, and positions in it."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Mask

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
