"""Traces cracks as polylines, and resamples, links and cuts them.

Coordinates are metres from the corner of a bird's-eye view.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, repeat

import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Mask, Polyline
from edgecrack_runtime.topology.canvas import Rays
from edgecrack_runtime.topology.cleaning import clean
from edgecrack_runtime.topology.length import smooth_centreline
from edgecrack_runtime.topology.skeleton import skeletonize

SAMPLING_STEP_M = 0.05
"""A jagged crack measures longer the finer it is traced, so every rig uses this same step."""
_HEADING_STEPS = 3
_MIN_ALIGNMENT = np.cos(np.radians(55))


def trace_centrelines(mask: Mask, cell_m: float) -> list[Polyline]:
    """The branches of the mask's skeleton, each between two endpoints or junctions."""
    canvas = np.pad(mask, 1).astype(np.uint8)
    clean(canvas)
    if not canvas.any():
        return []
    paths = smooth_centreline(skeletonize(canvas), Rays(canvas)).paths()
    return [resample((path.astype(np.complex128) - (0.5 + 0.5j)) * cell_m) for path in paths]


def length_m(line: Polyline) -> float:
    return float(np.abs(np.diff(line)).sum())


def resample(line: Polyline) -> Polyline:
    along_m = np.concatenate([[0], np.abs(np.diff(line)).cumsum()])
    samples_m = np.linspace(0, along_m[-1], max(1, round(along_m[-1] / SAMPLING_STEP_M)) + 1)
    return np.asarray(np.interp(samples_m, along_m, line))


def endpoints(lines: Sequence[Polyline]) -> tuple[Polyline, Polyline]:
    """The first and last point of each polyline in turn, and the outward direction at each."""
    inwards = [way for line in lines for way in (line, line[::-1])]
    tips = np.array([way[0] for way in inwards], np.complex128)
    headings = tips - [way[min(_HEADING_STEPS, len(way) - 1)] for way in inwards]
    return tips, headings / np.maximum(np.abs(headings), 1e-9)


def link_polylines(lines: Sequence[Polyline], join_m: float) -> Iterator[Polyline]:
    """Joins polylines that continue one another through a junction or across a gap."""
    partner = _match_endpoints(lines, join_m)
    done: set[int] = set()
    # Start from the unmatched ends. Whatever remains after those is a closed loop.
    for end in sorted(range(2 * len(lines)), key=partner.__contains__):
        parts, entry = [], end
        while entry >= 0 and entry // 2 not in done:
            done.add(entry // 2)
            parts.append(lines[entry // 2][:: -1 if entry % 2 else 1])
            entry = partner.get(entry ^ 1, -1)
        if parts:
            yield np.concatenate(parts)


def split_by_label(line: Polyline, labels: NDArray[np.generic]) -> Iterator[tuple[Polyline, bool]]:
    """Cuts the polyline wherever the label of its segments changes."""
    cuts = [0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1), len(labels)]
    return ((line[first : end + 1], bool(labels[first])) for first, end in pairwise(cuts))


def clip_along(line: Polyline, start_m: float, end_m: float) -> Iterator[Polyline]:
    """The parts whose y lies from `start_m` to `end_m`."""
    for edge_m in (start_m, end_m):
        over_m = line.imag - edge_m
        steps = np.flatnonzero(over_m[:-1] * over_m[1:] < 0)
        shares = over_m[steps] / (over_m[steps] - over_m[steps + 1])
        line = np.insert(line, steps + 1, line[steps] + shares * np.diff(line)[steps])
    middles_m = (line.imag[:-1] + line.imag[1:]) / 2
    inside = (middles_m >= start_m) & (middles_m < end_m)
    return (part for part, kept in split_by_label(line, inside) if kept)


def _match_endpoints(lines: Sequence[Polyline], join_m: float) -> dict[int, int]:
    """Pairs nearby, collinear endpoints, best pairs first. Polyline n has ends 2n and 2n + 1."""
    tips, headings = endpoints(lines)
    order = np.argsort(tips.imag)
    stops = tips.imag[order].searchsorted(tips.imag[order] + join_m + 1e-9)
    candidates: list[tuple[float, int, int]] = []
    for place, end in enumerate(order):
        others = order[place + 1 : stops[place]]
        gaps = tips[others] - tips[end]
        gaps_m = np.abs(gaps)
        alignment = -(headings[others] * headings[end].conjugate()).real
        forwards_m = (gaps * (headings[end] - headings[others]).conj()).real
        leads_there = forwards_m >= gaps_m - SAMPLING_STEP_M / 2
        fit = (gaps_m <= join_m + 1e-9) & (alignment > _MIN_ALIGNMENT) & leads_there
        fit &= others != end ^ 1
        costs = 1 - alignment + 10 * gaps_m
        candidates += zip(costs[fit].tolist(), repeat(int(end)), others[fit].tolist())
    partner: dict[int, int] = {}
    for _, end, other in sorted(candidates):
        if end not in partner and other not in partner:
            partner[end], partner[other] = other, end
    return partner
