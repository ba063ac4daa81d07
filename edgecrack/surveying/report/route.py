"""Linear referencing: from a chainage to coordinates, and to the video time that shows it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from edgecrack.surveying.gps.track import Track, to_lon_lat
from edgecrack.surveying.mosaic.strips import Capture
from edgecrack_runtime.arrays import Doubles, Polyline

_KNOT_M, _HEADING_M = 4, 10
_MAX_EXTRAPOLATION_M = 40
"""The camera sees road beyond the vehicle's first and last positions."""
_GAP_STEP_S, _MAX_GAP_STEPS = 0.5, 10_000
_MAX_JUMP_M = 30
"""If the track moves this much further than the chainage explains, a new leg begins."""

_Knot: TypeAlias = tuple[float, Doubles]
"""The camera's chainage, and its position."""


class Route:
    def __init__(self, track: Track | None, lead_m: float) -> None:
        """`lead_m` is how far ahead of the camera its window on the road starts."""
        self._track, self._lead_m = track, lead_m
        self.has_track = track is not None
        self._captures: list[Capture] = []
        self._legs: list[list[_Knot]] = []
        """No line is drawn from one leg to the next, since no road was filmed between them."""
        self._bridged_m: list[float] = []
        """The chainages of the knots that lie in an outage of the track."""
        self._counted_fixes: int | None = None

    def add(self, capture: Capture) -> None:
        if track := self._track:
            last = self._captures[-1] if self._captures else capture
            for chainage_m, time_s in _steps_between(last, capture, track):
                if (position := track.position_at(time_s)) is not None:
                    self._add_knot(chainage_m, position, is_bridged=track.is_outage(time_s))
        self._captures.append(capture)

    def forget_before(self, chainage_m: float) -> None:
        chainage_m -= _MAX_EXTRAPOLATION_M
        captures_before = bisect_left(self._captures, chainage_m, key=lambda each: each.chainage_m)
        del self._captures[: max(0, captures_before - 1)]
        del self._bridged_m[: bisect_left(self._bridged_m, chainage_m)]
        del self._legs[: bisect_right(self._bounds_m(), chainage_m) - 1]
        for leg in self._legs[:1]:
            del leg[: max(0, bisect_left(leg, chainage_m, key=lambda knot: knot[0]) - 10)]

    def capture_at(self, chainage_m: float) -> Capture:
        """The capture in which that chainage was closest to the start of the window."""
        return min(self._captures, key=lambda c: abs(c.chainage_m + self._lead_m - chainage_m))

    def captures_at(self, chainages_m: Doubles) -> list[Capture | None]:
        """Like `capture_at`, for many chainages."""
        if not self._captures:
            return [None] * len(chainages_m)
        shown_m = self._chainages_m() + self._lead_m
        nearest = ((shown_m[:-1] + shown_m[1:]) / 2).searchsorted(chainages_m)
        return [self._captures[index] for index in nearest]

    def count_fixes(self, ends_m: Doubles) -> list[int]:
        """How many GPS fixes were taken on the way to each chainage, since the one before it."""
        if not self._track or not self._captures:
            return [0] * len(ends_m)
        times_s = np.interp(ends_m, self._chainages_m(), [each.time_s for each in self._captures])
        counts = self._track.fixes_until(times_s)
        before = counts[0] if self._counted_fixes is None else min(self._counted_fixes, counts[0])
        self._counted_fixes = int(counts[-1])
        return list(np.diff(counts, prepend=before).tolist())

    def time_at(self, chainage_m: float) -> float:
        """When that chainage was at the start of the window, on the drive's clock."""
        shown_m = self._chainages_m() + self._lead_m
        return float(np.interp(chainage_m, shown_m, [c.time_s for c in self._captures]))

    def is_bridged(self, start_m: float, end_m: float) -> bool:
        """Whether any of that road is only a straight line across an outage of the track."""
        return any(start_m - _KNOT_M <= each <= end_m + _KNOT_M for each in self._bridged_m)

    def georeference(self, line: Polyline) -> Doubles | None:
        """Longitude and latitude (N×2) of a polyline. None where the track does not reach."""
        leg = self._leg_at(float(line.imag.min() + line.imag.max()) / 2)
        if len(leg) < 2:
            return None
        knots_m, ecef_m = map(np.array, zip(*leg, strict=True))
        inside_m = line.imag.clip(knots_m[0], knots_m[-1])
        if np.abs(line.imag - inside_m).max() > _MAX_EXTRAPOLATION_M:
            return None

        def at(chainage_m: Doubles) -> Doubles:
            return np.column_stack([np.interp(chainage_m, knots_m, axis) for axis in ecef_m.T])

        centres = at(inside_m)
        ahead = _unit(at(inside_m + _HEADING_M) - at(inside_m - _HEADING_M))
        right = np.cross(ahead, _unit(centres))
        beyond_m = line.imag - inside_m
        return to_lon_lat(centres + beyond_m[:, None] * ahead + line.real[:, None] * right)

    def locate(self, chainages_m: Doubles) -> Doubles:
        """Longitude and latitude on the centreline. NaN where the track does not reach."""
        degrees = np.full((len(chainages_m), 2), np.nan)
        for first_m, last_m in self._spans_m(-math.inf, math.inf):
            if (inside := (chainages_m >= first_m) & (chainages_m < last_m)).any():
                degrees[inside] = self.georeference(np.asarray(1j * chainages_m[inside]))
        return degrees

    def centreline(self, start_m: float, end_m: float) -> Doubles | None:
        """The lane's centreline between two chainages, as far as one leg of the track reaches."""
        spans_m = self._spans_m(start_m, end_m)
        start_m, end_m = max(spans_m, key=lambda span: span[1] - span[0], default=(0, 0))
        steps = int(np.ceil((end_m - start_m) / _KNOT_M))
        if steps <= 0:
            return None
        chainages_m = np.linspace(start_m, end_m, steps + 1)
        return self.georeference(np.asarray(1j * chainages_m, np.complex128))

    def _spans_m(self, start_m: float, end_m: float) -> list[tuple[float, float]]:
        """The part of that road which each leg reaches."""
        return [
            (
                max(start_m, first_m, leg[0][0] - _MAX_EXTRAPOLATION_M + 1),
                min(end_m, last_m, leg[-1][0] + _MAX_EXTRAPOLATION_M - 1),
            )
            for leg, (first_m, last_m) in zip(self._legs, pairwise(self._bounds_m()), strict=False)
            if len(leg) > 1
        ]

    def _chainages_m(self) -> Doubles:
        return np.maximum.accumulate([float(each.chainage_m) for each in self._captures])

    def _add_knot(self, chainage_m: float, position: Doubles, *, is_bridged: bool) -> None:
        last_m, last = self._legs[-1][-1] if self._legs else (-math.inf, position)
        if chainage_m < last_m + _KNOT_M / 2:
            return
        if not self._legs or _is_jump(float(np.linalg.norm(position - last)), chainage_m - last_m):
            self._legs.append([])
        self._legs[-1].append((chainage_m, position))
        if is_bridged:
            self._bridged_m.append(chainage_m)

    def _bounds_m(self) -> list[float]:
        """The chainages of road at which one leg gives way to the next."""
        return [-math.inf, *(leg[0][0] + self._lead_m for leg in self._legs[1:]), math.inf]

    def _leg_at(self, chainage_m: float) -> list[_Knot]:
        return self._legs[bisect_right(self._bounds_m(), chainage_m) - 1] if self._legs else []


def _is_jump(by_track_m: float, by_chainage_m: float) -> bool:
    return by_track_m >= 2 * by_chainage_m + _MAX_JUMP_M


def _steps_between(last: Capture, capture: Capture, track: Track) -> Iterator[tuple[float, float]]:
    """Chainages and times up to a capture. Where frames are missing, the track has the bends.

    It also has the pace, since the vehicle may have stood for a part of that time.
    """
    length_m, seconds = capture.chainage_m - last.chainage_m, capture.time_s - last.time_s
    if length_m >= 2 * _KNOT_M:
        steps, whole_m = int(length_m / _KNOT_M), track.driven_m(last.time_s, capture.time_s)
        if whole_m and not _is_jump(whole_m, length_m):
            steps = max(steps, min(int(seconds / _GAP_STEP_S), _MAX_GAP_STEPS))
        for step in range(1, steps):
            time_s = last.time_s + seconds * step / steps
            driven_m = track.driven_m(last.time_s, time_s)
            share = driven_m / whole_m if whole_m and driven_m is not None else step / steps
            yield last.chainage_m + share * length_m, time_s
    yield capture.chainage_m, capture.time_s


def heading_deg(degrees: Doubles) -> float | None:
    """From a line's start to its end, clockwise from north. None if it ends where it starts."""
    start, end = degrees[0].tolist(), degrees[-1].tolist()
    east, north = ((b - a + 180) % 360 - 180 for a, b in zip(start, end, strict=True))
    east *= math.cos(math.radians(start[1]))
    if math.hypot(east, north) < 1e-8:
        return None
    return round(math.degrees(math.atan2(east, north)) % 360, 1) % 360


def _unit(vectors: Doubles) -> Doubles:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9))
