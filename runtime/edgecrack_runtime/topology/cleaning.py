"""Removes noise from a canvas: specks outside the cracks, and pinholes inside them."""

from itertools import compress

import cv2
import numpy as np

from edgecrack_runtime.arrays import Floats, Indices, Mask
from edgecrack_runtime.topology.canvas import Canvas, Points, Rays

SPECK_PX = 5
"""A component or a hole that fits in a square of this side is noise."""

# Three rays through each wall, because one alone could run down a crack that leaves the loop.
_OUTWARD = np.outer([-1, 1, -1j, 1j], np.exp([-0.25j * np.pi, 0, 0.25j * np.pi])).astype("c8")


def clean(canvas: Canvas) -> None:
    """Erase specks and fill pinholes, in place."""
    contours, _ = cv2.findContours(canvas, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return
    counts = np.fromiter(map(len, contours), np.intp, len(contours))
    starts = counts.cumsum() - counts
    x, y = np.concatenate(contours).reshape(-1, 2).T.astype(np.intp)
    is_hole = _is_clockwise(x, y, starts, counts)
    extremes = _extreme_points(x, y, starts)
    left, right, top, bottom = extremes
    span_px = np.maximum((right - left).real, (bottom - top).imag)
    # A contour runs through crack pixels: just inside a component, and just outside a hole.
    size_px = np.where(is_hole, span_px - 1, span_px + 1)
    is_small = size_px <= SPECK_PX

    def paint(chosen: Mask, value: int) -> None:
        if chosen.any():
            cv2.fillPoly(canvas, list(compress(contours, chosen)), (value,))

    paint(is_small & ~is_hole, 0)
    # Filling the hole of an erased speck would draw the speck again.
    is_hole &= canvas[y[starts], x[starts]] != 0
    paint(is_small & is_hole, 1)
    is_hole &= ~is_small
    if is_hole.any():
        is_hole[is_hole] = size_px[is_hole] < _wall_thickness_px(canvas, extremes[:, is_hole])
        paint(is_hole, 1)


def _is_clockwise(x: Indices, y: Indices, starts: Indices, counts: Indices) -> Mask:
    following = np.arange(1, len(x) + 1)
    following[starts + counts - 1] = starts
    return np.add.reduceat(x * y[following] - y * x[following], starts) > 0


def _extreme_points(x: Indices, y: Indices, starts: Indices) -> Points:
    """Four rows, with each contour's leftmost, rightmost, top and bottom point."""
    base = max(x.max(), y.max()) + 1
    by_x, by_y = x * base + y, y * base + x
    major, minor = np.divmod(
        [pick.reduceat(key, starts) for key in (by_x, by_y) for pick in (np.minimum, np.maximum)],
        base,
    )
    points: Points = np.vstack([major[:2] + 1j * minor[:2], minor[2:] + 1j * major[2:]])
    return points.astype(np.complex64)


def _wall_thickness_px(canvas: Canvas, extremes: Points) -> Floats:
    """The mean thickness of two opposite walls of each hole, for the thinner pair."""
    origins = extremes.repeat(_OUTWARD.shape[1], axis=0).ravel()
    distance_px = Rays(canvas).cast(origins, _OUTWARD.ravel().repeat(extremes.shape[1]))
    walls_px = distance_px.reshape(2, 2, _OUTWARD.shape[1], -1).min(axis=2) + 0.5
    thinner_px: Floats = walls_px.mean(axis=1).min(axis=0).round(1)
    return thinner_px
