"""Linear referencing: from a chainage to coordinates, and to the video time that shows it."""

from bisect import bisect_left

import numpy as np

from edgecrack.surveying.gps.track import Track, to_lon_lat
from edgecrack.surveying.mosaic.strips import Capture
from edgecrack_runtime.arrays import Doubles, Polyline

_KNOT_M, _HEADING_M = 4, 10
_MAX_EXTRAPOLATION_M = 40
"""The camera sees road beyond the vehicle's first and last positions."""


class Route:
    def __init__(self, track: Track | None, lead_m: float) -> None:
        """`lead_m` is how far ahead of the camera its window on the road starts."""
        self._track, self._lead_m = track, lead_m
        self.has_track = track is not None
        self._captures: list[Capture] = []
        self._knots: list[tuple[float, Doubles]] = []

    def add(self, capture: Capture) -> None:
        last = self._captures[-1] if self._captures else capture
        steps = int((capture.chainage_m - last.chainage_m) / _KNOT_M)
        # Where frames are missing, the track still has the road's bends.
        for share in np.linspace(0, 1, max(1, steps) + 1)[1:]:
            chainage_m = last.chainage_m + share * (capture.chainage_m - last.chainage_m)
            time_s = last.time_s + share * (capture.time_s - last.time_s)
            position = self._track.position_at(time_s) if self._track else None
            if position is not None and (
                not self._knots or chainage_m >= self._knots[-1][0] + _KNOT_M / 2
            ):
                self._knots.append((chainage_m, position))
        self._captures.append(capture)

    def forget_before(self, chainage_m: float) -> None:
        chainage_m -= _MAX_EXTRAPOLATION_M
        captures_before = bisect_left(self._captures, chainage_m, key=lambda each: each.chainage_m)
        del self._captures[: max(0, captures_before - 1)]
        del self._knots[: max(0, bisect_left(self._knots, chainage_m, key=lambda k: k[0]) - 10)]

    def capture_at(self, chainage_m: float) -> Capture:
        """The capture in which that chainage was closest to the start of the window."""
        return min(self._captures, key=lambda c: abs(c.chainage_m + self._lead_m - chainage_m))

    def georeference(self, line: Polyline) -> Doubles | None:
        """Longitude and latitude (N×2) of a polyline. None where the track does not reach."""
        if len(self._knots) < 2:
            return None
        knots_m, ecef_m = map(np.array, zip(*self._knots, strict=True))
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

    def centreline(self, start_m: float, end_m: float) -> Doubles | None:
        """The lane's centreline between two chainages, as far as the track reaches."""
        if self._knots:
            start_m = max(start_m, self._knots[0][0] - _MAX_EXTRAPOLATION_M + 1)
            end_m = min(end_m, self._knots[-1][0] + _MAX_EXTRAPOLATION_M - 1)
        steps = int(np.ceil((end_m - start_m) / _KNOT_M))
        if steps <= 0:
            return None
        chainages_m = np.linspace(start_m, end_m, steps + 1)
        return self.georeference(np.asarray(1j * chainages_m, np.complex128))


def _unit(vectors: Doubles) -> Doubles:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9))
