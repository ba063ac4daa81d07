"""Where the vehicle was, by the drive's clock."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.geometry.camera import Doubles

# Places as metres from the Earth's centre, in which no drive meets a pole or the date line.

_RADIUS_M, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3
"""Of WGS 84."""


def places_of(latitude_deg: Doubles, longitude_deg: Doubles) -> Doubles:
    latitude, longitude = np.radians(latitude_deg), np.radians(longitude_deg)
    normal_m = _RADIUS_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    ring_m = normal_m * np.cos(latitude)
    z_m = normal_m * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
    return np.stack([ring_m * np.cos(longitude), ring_m * np.sin(longitude), z_m], axis=-1)


def degrees_of(places: Doubles) -> Doubles:
    """…×2: longitude and latitude, of places on the surface."""
    x, y, z = np.moveaxis(places, -1, 0)
    latitude = np.arctan2(z, (1 - _ECCENTRICITY_SQUARED) * np.hypot(x, y))
    return np.asarray(np.degrees(np.stack([np.arctan2(y, x), latitude], axis=-1)))


# Fixes that cannot be true are left out, and the rest are smoothed.

FASTEST_M_PER_S = 70
_JITTER_M, _STRAY_M, _HARDEST_M_PER_S2 = 30, 8, 6
_CLOSEST_S = 0.2
_NEIGHBOURS = 15
_AT_ONCE = 10_000


def believable(times_s: Doubles, places: Doubles) -> NDArray[np.intp]:
    """The longest drive without a leap, and all that a vehicle could have reached from it.

    A receiver that has just been switched on repeats where it was switched off.
    """

    def within_reach(
        first: int | NDArray[np.intp], second: int | NDArray[np.intp]
    ) -> NDArray[np.bool_]:
        apart_m = np.linalg.norm(places[first] - places[second], axis=-1)
        return np.asarray(
            apart_m < _JITTER_M + FASTEST_M_PER_S * abs(times_s[first] - times_s[second])
        )

    fixes = np.arange(len(times_s))
    runs = np.split(fixes, np.flatnonzero(~within_reach(fixes[:-1], fixes[1:])) + 1)
    main = max(
        range(len(runs)), key=lambda n: (extent_m(places[runs[n]]) // _JITTER_M, len(runs[n]))
    )
    earlier, later = [runs[main]], [runs[main]]
    for run in reversed(runs[:main]):
        if within_reach(run[-1], earlier[-1][0]):
            earlier.append(run)
    for run in runs[main + 1 :]:
        if within_reach(later[-1][-1], run[0]):
            later.append(run)
    return np.concatenate([*earlier[::-1], *later[1:]])


def not_held(times_s: Doubles, places: Doubles) -> NDArray[np.intp]:
    """Without a fix, some loggers repeat the last one, and then leap to where they are."""
    steps_m = np.linalg.norm(np.diff(places, axis=0), axis=1)
    kept = np.ones(len(times_s), np.bool_)
    for first, last in pairwise([-1, *np.flatnonzero(steps_m)]):
        if last > first + 1 and steps_m[last] > _JITTER_M + 10 * (
            times_s[last + 1] - times_s[last]
        ):
            kept[first + 2 if first >= 0 else 0 : last + 1] = False
    return np.flatnonzero(kept)


def not_stray(times_s: Doubles, places: Doubles) -> NDArray[np.intp]:
    """A reflection throws a fix further off its neighbours' line than any swerve could."""
    kept, least_m = np.arange(len(times_s)), max(_STRAY_M, 5 * noise_m(times_s, places))
    for _ in range(3):
        steps_s = np.diff(times_s[kept])
        swerve_m = _HARDEST_M_PER_S2 / 2 * steps_s[:-1] * steps_s[1:]
        excess_m = np.pad(_off_line_m(times_s[kept], places[kept]) - swerve_m, 2)[: len(kept) + 2]
        own_m = excess_m[1:-1]
        kept = kept[(own_m < least_m) | (own_m < np.maximum(excess_m[:-2], excess_m[2:]))]
    return kept


def extent_m(places: Doubles) -> float:
    """Of most of them: one stray fix makes no drive."""
    return float(
        np.linalg.norm(np.subtract(*np.percentile(places, (90, 10), axis=0, method="nearest")))
    )


def thinned(times_s: Doubles) -> NDArray[np.intp]:
    """In order of time, without repeats."""
    return np.unique(np.floor(times_s / _CLOSEST_S + 0.01), return_index=True)[1]


def noise_m(times_s: Doubles, places: Doubles) -> float:
    """Each way, from how far a fix lies off the line through its neighbours."""
    if len(times_s) < 5:
        return 0
    # Three fixes' errors add up to √1.5 of one, and the median of a 2-D error is 1.177 of it.
    return float(np.median(_off_line_m(times_s, places)) / (1.177 * 1.5**0.5))


def smoothed(times_s: Doubles, places: Doubles, span_s: float) -> Doubles:
    """By parabolas through each fix's neighbours, which do not cut corners as a mean would."""
    smooth = places.copy()
    for start in range(0, len(places), _AT_ONCE):
        own = np.arange(start, min(start + _AT_ONCE, len(places)))[:, None]
        near = own + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)
        exists, near = (near >= 0) & (near < len(places)), near.clip(0, len(places) - 1)
        spans = ((times_s[near] - times_s[own]) / span_s).clip(-10, 10)
        powers = spans[..., None] ** np.arange(3)
        weighted = (powers * (exists * np.exp(-(spans**2) / 2))[..., None]).transpose(0, 2, 1)
        normal = weighted @ powers + 1e-6 * np.eye(3)
        smooth[own[:, 0]] += np.linalg.solve(normal, weighted @ (places[near] - places[own]))[:, 0]
    return smooth


def _off_line_m(times_s: Doubles, places: Doubles) -> Doubles:
    share = ((times_s[1:-1] - times_s[:-2]) / (times_s[2:] - times_s[:-2]))[:, None]
    off_m = np.linalg.norm(places[1:-1] - (1 - share) * places[:-2] - share * places[2:], axis=1)
    return np.asarray(off_m)


OFF_S = 1800
"""After so long without a fix the logger was off. No tunnel takes longer."""
_OVERHANG_S = 2
_CREEPING_M_PER_S = 0.2


class Track:
    def __init__(self, times_s: Doubles, places: Doubles) -> None:
        self._times_s = times_s
        steps_s = np.diff(times_s)
        interval_s = float(np.median(steps_s))
        self._gap_s = max(5, 3 * interval_s)
        self.noise_m = noise_m(times_s, places)
        span_s = float(np.clip(self.noise_m, 0.3, 4))
        self._places = smoothed(times_s, places, span_s)
        steps_m = np.linalg.norm(np.diff(self._places, axis=0), axis=1)
        # What the smoothing leaves of the noise would creep on at a stop.
        wobble = self.noise_m * min(np.sqrt(0.485 * interval_s / span_s**3), 1.5 / interval_s)
        moving = (
            steps_m
            > np.where(steps_s > self._gap_s, 0, max(_CREEPING_M_PER_S, 3 * wobble)) * steps_s
        )
        self._driven_m = np.concatenate([[0], (steps_m * moving).cumsum()])

    def at(self, time_s: float) -> Doubles | None:
        """Through a tunnel, along a straight line."""
        return self._between_fixes(self._places, time_s, OFF_S)

    def fixed_at(self, time_s: float) -> Doubles | None:
        return self._between_fixes(self._places, time_s, self._gap_s)

    def driven_m(self, from_s: float, to_s: float) -> float | None:
        before, after = (self._between_fixes(self._driven_m, t, OFF_S) for t in (from_s, to_s))
        return None if before is None or after is None else float(after - before)

    def _between_fixes(self, values: Doubles, time_s: float, longest_s: float) -> Doubles | None:
        within = int(self._times_s.searchsorted(time_s))
        for after in (within, within - 1, within + 1):
            if 0 < after < len(values):
                start_s, end_s = self._times_s[after - 1 : after + 1]
                if (
                    end_s - start_s <= longest_s
                    and start_s - _OVERHANG_S <= time_s <= end_s + _OVERHANG_S
                ):
                    share = (time_s - start_s) / (end_s - start_s)
                    return np.asarray(
                        values[after - 1] + share * (values[after] - values[after - 1])
                    )
        return None
