"""Fixes that cannot be true are left out, and the rest are smoothed."""

import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.camera import Doubles

FASTEST_M_PER_S = 70
_JITTER_M = 30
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
    share = ((times_s[1:-1] - times_s[:-2]) / (times_s[2:] - times_s[:-2]))[:, None]
    off_m = np.linalg.norm(places[1:-1] - (1 - share) * places[:-2] - share * places[2:], axis=1)
    # Three fixes' errors add up to √1.5 of one, and the median of a 2-D error is 1.177 of it.
    return float(np.median(off_m) / (1.177 * 1.5**0.5))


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
