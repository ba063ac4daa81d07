"""Cracks as lines. A point is x + iy, in metres from the corner of a top view."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Mask
from edgecrack_runtime.topology.canvas import Rays
from edgecrack_runtime.topology.cleaning import clean
from edgecrack_runtime.topology.length import course_of
from edgecrack_runtime.topology.skeleton import skeletonize

Line: TypeAlias = NDArray[np.complex128]

RULER_M = 0.05
"""A crack is the longer the finer it is traced, so every rig measures in steps of this length."""
_HEADING_STEPS = 3
_LEAST_ALIGNMENT = np.cos(np.radians(55))


def length_m(line: Line) -> float:
    return float(np.abs(np.diff(line)).sum())


def ruled(line: Line) -> Line:
    along_m = np.concatenate([[0], np.abs(np.diff(line)).cumsum()])
    marks_m = np.linspace(0, along_m[-1], max(1, round(along_m[-1] / RULER_M)) + 1)
    return np.asarray(np.interp(marks_m, along_m, line))


def branches_of(mask: Mask, cell_m: float) -> list[Line]:
    """The centreline between its tips and junctions."""
    canvas = np.pad(mask, 1).astype(np.uint8)
    clean(canvas)
    if not canvas.any():
        return []
    depth_px = np.asarray(cv2.distanceTransform(canvas, cv2.DIST_L2, cv2.DIST_MASK_5), np.float32)
    course = course_of(skeletonize(canvas, depth_px), Rays(canvas))
    return [ruled((path.astype(np.complex128) - (0.5 + 0.5j)) * cell_m) for path in course.paths()]


def ends_of(lines: Sequence[Line]) -> tuple[Line, Line]:
    """Each line's first and last point in turn, and the direction in which it leaves there."""
    inwards = [way for line in lines for way in (line, line[::-1])]
    tips = np.array([way[0] for way in inwards], np.complex128)
    headings = tips - [way[min(_HEADING_STEPS, len(way) - 1)] for way in inwards]
    return tips, headings / np.maximum(np.abs(headings), 1e-9)


def chained(lines: Sequence[Line], join_m: float) -> Iterator[Line]:
    """Lines that continue one another, through a junction or over a gap, as one."""
    partner = _partners(lines, join_m)
    done: set[int] = set()
    # Open ends first; what is left then is rings.
    for end in sorted(range(2 * len(lines)), key=partner.__contains__):
        parts, entry = [], end
        while entry >= 0 and entry // 2 not in done:
            done.add(entry // 2)
            parts.append(lines[entry // 2][:: -1 if entry % 2 else 1])
            entry = partner.get(entry ^ 1, -1)
        if parts:
            yield np.concatenate(parts)


def _partners(lines: Sequence[Line], join_m: float) -> dict[int, int]:
    tips, headings = ends_of(lines)
    order = np.argsort(tips.imag)
    stops = tips.imag[order].searchsorted(tips.imag[order] + join_m + 1e-9)
    offers: list[tuple[float, int, int]] = []
    for place, end in enumerate(order):
        others = order[place + 1 : stops[place]]
        gaps = tips[others] - tips[end]
        gaps_m = np.abs(gaps)
        alignment = -(headings[others] * headings[end].conjugate()).real
        leads_there = (
            gaps * (headings[end] - headings[others]).conj()
        ).real >= gaps_m - RULER_M / 2
        fit = (gaps_m <= join_m + 1e-9) & (alignment > _LEAST_ALIGNMENT) & leads_there
        fit &= others != end ^ 1
        costs = 1 - alignment + 10 * gaps_m
        offers += zip(
            costs[fit].tolist(), [int(end)] * fit.sum(), others[fit].tolist(), strict=True
        )
    partner: dict[int, int] = {}
    for _, end, other in sorted(offers):
        if end not in partner and other not in partner:
            partner[end], partner[other] = other, end
    return partner


def runs_of(line: Line, labels: NDArray[np.generic]) -> Iterator[tuple[Line, bool]]:
    """The line, cut wherever the label of its steps changes."""
    cuts = [0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1), len(labels)]
    return ((line[first : end + 1], bool(labels[first])) for first, end in pairwise(cuts))


def within(line: Line, start_m: float, end_m: float) -> Iterator[Line]:
    """The parts whose y lies from `start_m` to `end_m`."""
    for edge_m in (start_m, end_m):
        over_m = line.imag - edge_m
        steps = np.flatnonzero(over_m[:-1] * over_m[1:] < 0)
        shares = over_m[steps] / (over_m[steps] - over_m[steps + 1])
        line = np.insert(line, steps + 1, line[steps] + shares * np.diff(line)[steps])
    middles_m = (line.imag[:-1] + line.imag[1:]) / 2
    inside = (middles_m >= start_m) & (middles_m < end_m)
    return (part for part, kept in runs_of(line, inside) if kept)


# A crack's width, from the picture. A mask is as wide as the labels that its model learnt from.

_REACH_M = 0.12
"""To each side of the centreline."""
_STRAY_M = 0.008
"""How far the crack's darkest point may lie from the centreline."""
_SAMPLES_IN_A_CELL = 4


def mean_width_m(grey: NDArray[np.uint8], line: Line, cell_m: float) -> float | None:
    """Of the dark line, at half its depth. None if there is none, as in a crack full of dust."""
    steps = np.diff(line)
    middles, steps = (line[:-1] + steps / 2)[steps != 0], steps[steps != 0]
    if not len(steps):
        return None
    step_m = cell_m / _SAMPLES_IN_A_CELL
    offsets_m = np.arange(-round(_REACH_M / step_m), round(_REACH_M / step_m) + 1) * step_m
    spots = (middles[:, None] + (1j * steps / np.abs(steps))[:, None] * offsets_m) / cell_m
    x, y = (np.asarray(each - 0.5, np.float32) for each in (spots.real, spots.imag))
    profiles = cv2.remap(grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(
        float
    )

    road = np.median(profiles[:, np.abs(offsets_m) > _REACH_M * 2 / 3], axis=1, keepdims=True)
    darkest = np.where(np.abs(offsets_m) <= _STRAY_M, profiles, np.inf).argmin(axis=1)[:, None]
    floor = np.take_along_axis(profiles, darkest, axis=1)
    stretches = np.cumsum(light := profiles > (road + floor) / 2, axis=1)
    dark = ~light & (stretches == np.take_along_axis(stretches, darkest, axis=1))
    distinct = floor[:, 0] < 0.85 * road[:, 0]
    return float(dark[distinct].sum(axis=1).mean() * step_m) if distinct.mean() >= 0.5 else None
