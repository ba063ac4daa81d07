"""Checks a logger's fixes and rejects the outliers.

Each filter returns the indices of the fixes that it keeps.
"""

import logging
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.gps.fixes import Fixes
from edgecrack.surveying.gps.track import estimate_noise_m, residuals_m, to_ecef
from edgecrack_runtime.arrays import Doubles, Indices
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)

_MAX_SPEED_M_PER_S = 70
_JITTER_M, _MIN_MULTIPATH_M, _MAX_ACCELERATION_M_PER_S2 = 30, 8, 6
_MIN_INTERVAL_S = 0.2


def usable_fixes(name: str, fixes: Fixes, times_s: Doubles) -> Indices:
    """At least two, in order of time. `name` is that of their source, for messages."""
    degrees = np.column_stack([fixes.latitude_deg, fixes.longitude_deg])
    on_earth = (np.abs(degrees) <= (90, 180)).all(axis=1)
    if on_earth.mean() < 0.5:
        latitude, longitude = degrees[on_earth.argmin()]
        raise EdgecrackError(
            f"A fix in {name} has the latitude {latitude:g} and the longitude {longitude:g}. They "
            "must be degrees of WGS 84, such as 48.137154 and 11.576124."
        )
    # Receivers without a fix report the position 0, 0.
    known = on_earth & degrees.any(axis=1) & (np.abs(times_s) < 1e10)
    times_s, degrees = times_s[known], degrees[known]
    distinct_s = np.unique(times_s)
    if len(distinct_s) < len(times_s) / 5 and (np.diff(distinct_s) >= 60).all():
        raise EdgecrackError(
            f"The times in {name} have lost their seconds, as happens in a spreadsheet. "
            "Use the logger's own file, or format that column to show them."
        )
    if len(np.unique(degrees, axis=0)) > 1 and np.allclose(degrees, degrees.round(3), 0, 1e-9):
        raise EdgecrackError(
            f"The positions in {name} are rounded to 100 m or more. Save them with six decimals."
        )
    ecef_m = to_ecef(*degrees.T)
    kept = distinct = downsample(times_s)
    for reject in (reject_held_fixes, reject_jumps, reject_multipath):
        kept = kept[reject(times_s[kept], ecef_m[kept])] if len(kept) > 1 else kept
    if len(kept) < 2:
        raise EdgecrackError(f"There are fewer than two usable fixes in {name}.")
    if (interval_s := np.median(np.diff(times_s[kept]))) > 60:
        raise EdgecrackError(
            f"The fixes in {name} are {interval_s:.0f} s apart, which is too far to follow a road. "
            "If its times are milliseconds, name their column time_ms."
        )
    if rejected := len(distinct) - len(kept):
        log.warning(f"{rejected} of the fixes in {name} were rejected as outliers.")
    return np.flatnonzero(known)[kept]


def downsample(times_s: Doubles) -> Indices:
    """Sorts the fixes by time, and keeps at most one in each `_MIN_INTERVAL_S`."""
    return np.unique(np.floor(times_s / _MIN_INTERVAL_S + 0.01), return_index=True)[1]


def reject_held_fixes(times_s: Doubles, ecef_m: Doubles) -> Indices:
    """Some loggers repeat their last position while they have no signal, and then jump."""
    steps_m = np.linalg.norm(np.diff(ecef_m, axis=0), axis=1)
    kept = np.ones(len(times_s), np.bool_)
    for first, last in pairwise([-1, *np.flatnonzero(steps_m)]):
        reach_m = _JITTER_M + 10 * (times_s[last + 1] - times_s[last])
        if last > first + 1 and steps_m[last] > reach_m:
            kept[first + 2 if first >= 0 else 0 : last + 1] = False
    return np.flatnonzero(kept)


def reject_jumps(times_s: Doubles, ecef_m: Doubles) -> Indices:
    """Keeps the longest run of fixes without a jump, and every run within driving reach of it.

    This drops the stale position that a receiver reports just after it is switched on.
    """

    def within_reach(first: int | Indices, second: int | Indices) -> NDArray[np.bool_]:
        apart_m = np.linalg.norm(ecef_m[first] - ecef_m[second], axis=-1)
        apart_s = abs(times_s[first] - times_s[second])
        return np.asarray(apart_m < _JITTER_M + _MAX_SPEED_M_PER_S * apart_s)

    fixes = np.arange(len(times_s))
    runs = np.split(fixes, np.flatnonzero(~within_reach(fixes[:-1], fixes[1:])) + 1)
    sizes = [(extent_m(ecef_m[run]) // _JITTER_M, len(run)) for run in runs]
    main = sizes.index(max(sizes))
    earlier, later = [runs[main]], [runs[main]]
    for run in reversed(runs[:main]):
        if within_reach(run[-1], earlier[-1][0]):
            earlier.append(run)
    for run in runs[main + 1 :]:
        if within_reach(later[-1][-1], run[0]):
            later.append(run)
    return np.concatenate([*earlier[::-1], *later[1:]])


def reject_multipath(times_s: Doubles, ecef_m: Doubles) -> Indices:
    """Drops fixes that lie further off the line between their neighbours than a swerve explains."""
    kept = np.arange(len(times_s))
    threshold_m = max(_MIN_MULTIPATH_M, 5 * estimate_noise_m(times_s, ecef_m))
    for _ in range(3):
        steps_s = np.diff(times_s[kept])
        swerve_m = _MAX_ACCELERATION_M_PER_S2 / 2 * steps_s[:-1] * steps_s[1:]
        excess_m = np.pad(residuals_m(times_s[kept], ecef_m[kept]) - swerve_m, 2)[: len(kept) + 2]
        own_m = excess_m[1:-1]
        kept = kept[(own_m < threshold_m) | (own_m < np.maximum(excess_m[:-2], excess_m[2:]))]
    return kept


def extent_m(ecef_m: Doubles) -> float:
    """The size of the area that most of the positions cover, so that one outlier has no effect."""
    high_m, low_m = np.percentile(ecef_m, (90, 10), axis=0, method="nearest")
    return float(np.linalg.norm(high_m - low_m))
