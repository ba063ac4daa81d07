"""Polygons to pixels."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Mask, Size

_FRACTION_BITS = 8
_CROSSINGS_AT_ONCE = 2_000_000


def rasterise(polygons: Iterable[NDArray[np.float64]], size: Size) -> Mask:
    """True where a pixel's centre is in any polygon. The image spans (0, 0) to (width, height).

    OpenCV's fillPoly includes the outline, which makes a 3 px crack a third wider.
    """
    mask = np.zeros((size.height, size.width), bool)
    for points in polygons:
        paint_polygon(mask, points)
    return mask


def paint_polygon(mask: Mask, points: NDArray[np.float64]) -> None:
    following = np.roll(points, -1, axis=0)
    top, bottom = np.ceil([points[:, 1].min() - 0.5, points[:, 1].max() - 0.5]).clip(0, len(mask))
    band = max(1, _CROSSINGS_AT_ONCE // len(points))
    filled_px = sum(
        _fill(mask, points, following, row, min(row + band, int(bottom)))
        for row in range(int(top), int(bottom), band)
    )
    # With an area below half its perimeter it is thinner than a pixel, and would be dots.
    if filled_px < 0.49 * np.hypot(*(following - points).T).sum():
        outline = np.rint((points - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
        cv2.polylines(mask.view(np.uint8), [outline], True, (1,), shift=_FRACTION_BITS)


def _fill(
    mask: Mask, starts: NDArray[np.float64], ends: NDArray[np.float64], top: int, bottom: int
) -> int:
    """By winding number, so a polygon that overlaps itself has no hole there."""
    centres = np.arange(top, bottom)[:, None] + 0.5
    row, edge = np.nonzero((starts[:, 1] <= centres) != (ends[:, 1] <= centres))
    if not len(row):
        return 0
    (x0, y0), (x1, y1) = starts[edge].T, ends[edge].T
    crossing = x0 + (centres[row, 0] - y0) * (x1 - x0) / (y1 - y0)
    column = np.ceil(crossing - 0.5).clip(0, mask.shape[1]).astype(int)
    left, right = column.min(), column.max()
    steps = np.zeros((len(centres), right - left + 1), np.int16)
    np.add.at(steps, (row, column - left), np.where(y1 > y0, 1, -1))
    inside = steps.cumsum(axis=1, dtype=np.int16)[:, :-1] != 0
    mask[top:bottom, left:right] |= inside
    return int(inside.sum())
