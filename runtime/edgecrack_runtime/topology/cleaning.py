"""Removes noise from a canvas: specks outside the cracks, and pinholes inside them."""

from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np
from cv2.typing import MatLike

from edgecrack_runtime.arrays import Indices, Mask
from edgecrack_runtime.topology.canvas import Canvas, Points, Rays

SPECK_PX = 5
"""A component or a hole that fits in a square of this side is noise."""

# In a canvas with an edge beside this share of its pixels, most contours would be small holes.
_NOISY_SHARE = 0.25
_SAMPLED_ROWS = 16

# Three rays through each wall, because one alone could run down a crack that leaves the loop.
_OUTWARD = np.outer([-1, 1, -1j, 1j], np.exp([-0.25j * np.pi, 0, 0.25j * np.pi])).astype("c8")


def clean(canvas: Canvas) -> None:
    """Erase specks and fill pinholes, in place."""
    sample = canvas[1::_SAMPLED_ROWS]
    if np.count_nonzero(sample[:, 1:] != sample[:, :-1]) > _NOISY_SHARE * sample.size:
        _fill_small_holes(canvas)
    contours, _ = cv2.findContours(canvas, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return
    xy, starts = _join(contours)
    lowest = np.minimum.reduceat(xy, starts, axis=1)
    span_px = np.maximum(*(np.maximum.reduceat(xy, starts, axis=1) - lowest))
    # A contour runs through crack pixels: just inside a component, and just outside a hole. It
    # starts level with the top of what it surrounds.
    x, y = xy.take(starts, axis=1)
    is_hole = y > lowest[1]
    size_px = span_px + np.where(is_hole, -1, 1)
    is_small = size_px <= SPECK_PX

    def paint(chosen: Mask, value: int) -> None:
        if np.count_nonzero(chosen):
            cv2.fillPoly(canvas, list(compress(contours, chosen.tolist())), (value,))

    paint(is_small & ~is_hole, 0)
    if not np.count_nonzero(is_hole):
        return
    # Filling the hole of an erased speck would draw the speck again.
    is_hole &= canvas[y, x] != 0
    paint(is_small & is_hole, 1)
    is_hole &= ~is_small
    if np.count_nonzero(is_hole):
        extremes = _extreme_points(list(compress(contours, is_hole.tolist())))
        is_hole[is_hole] = _has_thicker_walls(canvas, extremes, size_px[is_hole])
        paint(is_hole, 1)


def _fill_small_holes(canvas: Canvas) -> None:
    """A short cut that takes the same time however many holes there are."""
    gaps = (canvas == 0).view(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(gaps, connectivity=4)
    is_small = np.maximum(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT]) <= SPECK_PX
    is_small[labels[0, 0]] = False  # The border is no hole.
    canvas |= is_small.take(labels)


def _join(contours: Sequence[MatLike]) -> tuple[Indices, Indices]:
    """Two rows with the x and y of all points, and where each contour starts in them."""
    counts = np.fromiter(map(len, contours), np.intp, len(contours))
    xy = np.concatenate(contours).reshape(-1, 2).T
    return np.ascontiguousarray(xy, np.intp), counts.cumsum() - counts


def _extreme_points(contours: Sequence[MatLike]) -> Points:
    """Four rows, with each contour's leftmost, rightmost, top and bottom point."""
    (x, y), starts = _join(contours)
    base = max(x.max(), y.max()) + 1
    by_x, by_y = x * base + y, y * base + x
    major, minor = np.divmod(
        [pick.reduceat(key, starts) for key in (by_x, by_y) for pick in (np.minimum, np.maximum)],
        base,
    )
    points: Points = np.vstack([major[:2] + 1j * minor[:2], minor[2:] + 1j * major[2:]])
    return points.astype(np.complex64)


def _has_thicker_walls(canvas: Canvas, extremes: Points, size_px: Indices) -> Mask:
    """For each hole, whether both pairs of opposite walls are on average thicker than its size."""
    origins = extremes.repeat(_OUTWARD.shape[1], axis=0).ravel()
    limits_px = np.tile(2 * size_px.astype(np.float32) + 1, _OUTWARD.size)
    distance_px = Rays(canvas).cast(origins, _OUTWARD.ravel().repeat(len(size_px)), limits_px)
    walls_px = distance_px.reshape(2, 2, _OUTWARD.shape[1], -1).min(axis=2) + 0.5
    is_thicker: Mask = (walls_px.sum(axis=1).min(axis=0) / 2).round(1) > size_px
    return is_thicker
