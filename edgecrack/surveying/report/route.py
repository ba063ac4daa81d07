"""From chainage to a place on the Earth, and to a moment of the video."""

from bisect import bisect_left

import numpy as np

from edgecrack.surveying.cracks.lines import Line
from edgecrack.surveying.geometry.camera import Doubles
from edgecrack.surveying.gps import Track
from edgecrack.surveying.gps.track import degrees_of
from edgecrack.surveying.mosaic.strips import Moment

_KNOT_M, _HEADING_M = 4, 10
_OVERHANG_M = 40
"""The camera sees road that the vehicle never reaches."""


class Route:
    def __init__(self, track: Track | None, lead_m: float) -> None:
        """The road at the window's start is `lead_m` ahead of the camera."""
        self._track, self._lead_m = track, lead_m
        self.has_track = track is not None
        self._moments: list[Moment] = []
        self._knots: list[tuple[float, Doubles]] = []

    def add(self, moment: Moment) -> None:
        last = self._moments[-1] if self._moments else moment
        steps = int((moment.chainage_m - last.chainage_m) / _KNOT_M)
        # Where frames are missing, the track still has the road's bends.
        for share in np.linspace(0, 1, max(1, steps) + 1)[1:]:
            chainage_m = last.chainage_m + share * (moment.chainage_m - last.chainage_m)
            time_s = last.time_s + share * (moment.time_s - last.time_s)
            place = self._track.at(time_s) if self._track else None
            if place is not None and (
                not self._knots or chainage_m >= self._knots[-1][0] + _KNOT_M / 2
            ):
                self._knots.append((chainage_m, place))
        self._moments.append(moment)

    def forget_before(self, chainage_m: float) -> None:
        chainage_m -= _OVERHANG_M
        del self._moments[: max(0, bisect_left(self._moments, chainage_m, key=_chainage) - 1)]
        del self._knots[: max(0, bisect_left(self._knots, chainage_m, key=lambda k: k[0]) - 10)]

    def moment_at(self, chainage_m: float) -> Moment:
        """When that road was nearest in the picture."""
        return min(self._moments, key=lambda each: abs(each.chainage_m + self._lead_m - chainage_m))

    def degrees_of(self, line: Line) -> Doubles | None:
        """N×2, longitude and latitude. None where the track does not reach."""
        if len(self._knots) < 2:
            return None
        knots_m, places = map(np.array, zip(*self._knots, strict=True))
        inside_m = line.imag.clip(knots_m[0], knots_m[-1])
        if np.abs(line.imag - inside_m).max() > _OVERHANG_M:
            return None

        def at(chainage_m: Doubles) -> Doubles:
            return np.column_stack([np.interp(chainage_m, knots_m, axis) for axis in places.T])

        centres = at(inside_m)
        ahead = _unit(at(inside_m + _HEADING_M) - at(inside_m - _HEADING_M))
        right = np.cross(ahead, _unit(centres))
        beyond_m = line.imag - inside_m
        return degrees_of(centres + beyond_m[:, None] * ahead + line.real[:, None] * right)

    def centre_line(self, start_m: float, end_m: float) -> Doubles | None:
        """As much of it as has a place."""
        if self._knots:
            start_m = max(start_m, self._knots[0][0] - _OVERHANG_M + 1)
            end_m = min(end_m, self._knots[-1][0] + _OVERHANG_M - 1)
        steps = int(np.ceil((end_m - start_m) / _KNOT_M))
        return (
            self.degrees_of(np.asarray(1j * np.linspace(start_m, end_m, steps + 1), np.complex128))
            if steps > 0
            else None
        )


def _chainage(moment: Moment) -> float:
    return moment.chainage_m


def _unit(vectors: Doubles) -> Doubles:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9))
