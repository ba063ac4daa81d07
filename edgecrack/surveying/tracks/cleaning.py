"""Fixes that cannot be true are left out, and the rest are smoothed."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.camera import Doubles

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
