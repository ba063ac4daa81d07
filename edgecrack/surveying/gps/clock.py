"""Puts a GPS log on the drive's clock.

A camera's clock is only a guess: it may show local time, drift, or never have been set. So the
speed in the pictures is matched against the track's. They agree at one offset only, unless the
speed never changes.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.gps.cleaning import extent_m
from edgecrack.surveying.gps.fixes import TimeBase, format_time
from edgecrack.surveying.gps.logs import GpsLog
from edgecrack.surveying.gps.track import MAX_OUTAGE_S, Track
from edgecrack_runtime.arrays import Doubles, Indices
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)

_UNEVEN_ZONES_H = -9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75
_ZONES_S = -3600 * np.array([0, *range(-12, 0), *range(1, 15), *_UNEVEN_ZONES_H])
"""What turns a local time into UTC. The first leaves it as it is."""
_STEP_S, _BATCH = 0.5, 4096
_INDEPENDENT_S = 1.5
"""A track's errors last this long, so samples that are closer together count as one."""
_MIN_INDEPENDENT = 5
_PLAUSIBLE_CHI2, _DECISIVE_CHI2 = 9, 25
_SETTLED_S = 4
"""The clock is settled if all the starts that fit lie within this time."""
_MAX_DRIFT_S = 300
_MAX_SCALE = 3
_STILL_M = 0.005
_ADVICE = "pass --start, or --clock-offset-s"


class Speeds(NamedTuple):
    """As the pictures show them. Their scale is the rig's, which may be wrong."""

    times_s: Doubles
    m_per_s: Doubles
    m_per_frame: Doubles

    @property
    def typical_m_per_s(self) -> float:
        rolling = self.m_per_s[self.m_per_frame > _STILL_M]
        return float(np.quantile(rolling, 0.75)) if len(rolling) else 0

    @property
    def moving(self) -> NDArray[np.bool_]:
        return (self.m_per_frame > _STILL_M) & (self.m_per_s > 0.3 * self.typical_m_per_s)

    @property
    def independent(self) -> int:
        return len(np.unique(self.times_s // _INDEPENDENT_S))


@dataclass(frozen=True)
class Clock:
    """What is known of the time of the drive's first frame, before the track is looked at."""

    stamp_s: float | None
    """By the camera's clock, or from `--start`."""
    is_utc: bool
    offset_s: float | None
    """The user's last word, if there is one."""
    duration_s: float

    @property
    def corrected_s(self) -> float | None:
        return None if self.stamp_s is None else self.stamp_s + (self.offset_s or 0)


@dataclass(frozen=True)
class Alignment:
    track: Track
    started_at_s: float | None
    offset_s: float | None
    is_confirmed: bool = False
    """Whether the speeds settled it, or the fixes are tied to frames. No time-lapse is hidden."""
    scale_error: float = 0
    """By what share the track's distance differs among the starts that are possible."""


def align(gps: GpsLog, clock: Clock, speeds: Callable[[], Speeds]) -> Alignment:
    whole, is_elapsed = Track(gps.times_s, gps.ecef_m), gps.time_base is TimeBase.ELAPSED
    stamp_s = 0.0 if is_elapsed else clock.stamp_s
    is_confirmed, scale_error = False, 0.0
    if gps.first_frame_s is not None:
        start_s, is_confirmed = gps.first_frame_s, True
    elif clock.offset_s is not None:
        start_s = (_longest_trip_start_s(gps) if stamp_s is None else stamp_s) + clock.offset_s
    else:
        match = _SpeedMatch(whole, speeds(), _overlapping_starts_s(gps, clock), clock.duration_s)
        start_s, is_confirmed = _choose_start_s(gps, clock, match)
        if not is_confirmed and not (clock.is_utc and start_s == stamp_s):
            scale_error = match.scale_error()
    track = whole.since(start_s)
    _check_coverage(gps, clock, track, start_s)
    if gps.first_frame_s is not None and clock.offset_s is not None and clock.stamp_s is not None:
        return Alignment(track, clock.corrected_s, clock.offset_s, is_confirmed)
    offset_s = clock.offset_s if stamp_s is None else round(start_s - stamp_s, 2)
    is_dated = gps.time_base is TimeBase.DATED or (not is_elapsed and stamp_s is not None)
    started_at_s = start_s if is_dated else clock.stamp_s
    return Alignment(track, started_at_s, offset_s, is_confirmed, scale_error)


class _SpeedMatch:
    """How well the speeds agree, for each time on the log's clock at which the drive may start."""

    def __init__(self, track: Track, speeds: Speeds, starts_s: Doubles, duration_s: float) -> None:
        self._track, self._speeds, self._duration_s = track, speeds, duration_s
        seen, typical, independent = speeds.m_per_s, speeds.typical_m_per_s, speeds.independent
        self._outlier, self._close = (0.35 * typical + 0.1) ** 2, (0.15 * typical + 0.1) ** 2
        # A sample that the track does not cover costs as much as if the speed never changed.
        steady = np.median(seen) if len(seen) else 0
        self._unexplained = np.clip((seen - steady) ** 2, self._close / 4, self._outlier)
        costs, self._scales, _ = self._compare(starts_s)
        best = int(costs.argmin())
        near_s = starts_s[best] + np.linspace(-_STEP_S, _STEP_S, 11)
        near_costs, _, misfits = self._compare(near_s)
        self.best_s, self._lowest = float(near_s[near_costs.argmin()]), float(near_costs.min())
        misfit = float(np.nan_to_num(misfits[near_costs.argmin()], nan=self._outlier))
        self._variance = max(misfit, (0.04 * typical + 0.05 + 0.2 * track.noise_m) ** 2)
        self._weight = independent / max(1, len(seen)) / self._variance
        gain = (float(self._unexplained.sum()) - self._lowest) * self._weight
        self.is_telling = gain > _DECISIVE_CHI2 and misfit < self._close
        """Whether the speed changes, and somewhere the track's changes in the same way."""
        excess = (costs - costs[best]) * self._weight
        self._fitting = excess <= _PLAUSIBLE_CHI2
        is_elsewhere = np.abs(starts_s - self.best_s) > 3 * _SETTLED_S
        self.rivals_s = starts_s[is_elsewhere & (excess <= _DECISIVE_CHI2)]
        """Other places in the track that look too much alike to rule out."""
        if not self.is_telling:
            covered = self.coverage(starts_s)
            self._fitting = self.fits(starts_s) & (covered >= covered.max() - 0.03)
        self.uncertainty_s = (
            float(np.ptp(starts_s[self._fitting])) if self._fitting.any() else np.inf
        )
        self.is_settled = (
            self.is_telling and independent >= _MIN_INDEPENDENT and self.uncertainty_s <= _SETTLED_S
        )

    def chi2(self, starts_s: Doubles) -> Doubles:
        return np.asarray((self._compare(starts_s)[0] - self._lowest) * self._weight)

    def fits(self, starts_s: Doubles) -> NDArray[np.bool_]:
        """Whether the track overlaps the drive, and the speeds there do not contradict it."""
        contradicts = self._compare(starts_s)[2] > max(self._close, 2 * self._variance)
        return np.asarray(~contradicts & (self.coverage(starts_s) > 0))

    def coverage(self, starts_s: Doubles) -> Doubles:
        times_s = np.linspace(0, self._duration_s, 40)
        return np.asarray(np.mean([self._track.covers(starts_s + t) for t in times_s], axis=0))

    def scale_error(self) -> float:
        if not self._fitting.any():
            return 1
        low, high = np.quantile(self._scales[self._fitting], (0.1, 0.9))
        return float(high / low - 1) / 2

    def _compare(self, starts_s: Doubles) -> Doubles:
        """For each start: the cost, the scale, and the mean misfit while the pictures move.

        They may also stand still because the video froze, or because a lorry fills them.
        """
        batches = np.split(starts_s, range(_BATCH, len(starts_s), _BATCH))
        return np.concatenate([self._compare_batch(each) for each in batches], axis=1)

    def _compare_batch(self, starts_s: Doubles) -> Doubles:
        times_s, seen, _ = self._speeds
        logged = self._track.speeds_at(starts_s[:, None] + times_s)
        known, logged = np.isfinite(logged), np.nan_to_num(logged)
        moving = self._speeds.moving
        scales = (logged @ moving + 1e-6) / (known @ (seen * moving) + 1e-6)
        scales = scales.clip(1 / _MAX_SCALE, _MAX_SCALE)
        misfits = np.minimum((seen - logged / scales[:, None]) ** 2, self._outlier)
        counts = (known & moving).sum(axis=1)
        means = (misfits * known) @ moving / np.where(counts, counts, np.nan)
        return np.array([np.where(known, misfits, self._unexplained).sum(axis=1), scales, means])


def _choose_start_s(gps: GpsLog, clock: Clock, match: _SpeedMatch) -> tuple[float, bool]:
    """Also returns whether the speeds settled it. Warns or refuses where they did not."""
    is_elapsed = gps.time_base is TimeBase.ELAPSED
    has_stamp = clock.stamp_s is not None and not is_elapsed
    guess_s = 0 if is_elapsed else clock.stamp_s if has_stamp else _longest_trip_start_s(gps)
    guesses_s = (guess_s or 0) + (_ZONES_S if has_stamp else np.zeros(1))
    chi2, apart_s = match.chi2(guesses_s), np.abs(guesses_s - match.best_s)
    # A lookalike counts only if a camera's clock is as likely to be off by that much.
    is_usual = apart_s.min() <= _MAX_DRIFT_S
    rivals_s = match.rivals_s
    if is_usual and has_stamp:
        rivals_s = rivals_s[np.abs(rivals_s[:, None] - guesses_s).min(axis=1) <= _MAX_DRIFT_S]
    fits = match.fits(guesses_s)
    if match.is_settled and not len(rivals_s) and (is_usual or not fits[0]):
        # A stamp is in whole seconds, and the speeds are no more exact than that.
        agrees = (apart_s <= 1) & (chi2 < _PLAUSIBLE_CHI2)
        start_s = float(guesses_s[agrees.argmax()]) if agrees.any() else match.best_s
        if start_s != guesses_s[0] and (has_stamp or is_elapsed):
            is_odd = not is_usual or (clock.is_utc and apart_s[0] > _SETTLED_S)
            (log.warning if is_odd else log.info)(
                f"The speeds show that the video's clock needs {start_s - guesses_s[0]:+.1f} s."
            )
        return start_s, True

    overlaps = match.coverage(guesses_s[:1])[0] > 0
    fits[0] |= overlaps and chi2[0] < _DECISIVE_CHI2
    if fits[0] or fits.sum() == 1:
        start_s = float(guesses_s[fits.argmax()])
    elif match.is_telling and match.uncertainty_s <= 3 * _SETTLED_S:
        start_s = match.best_s
    elif overlaps or fits.any():
        raise EdgecrackError(
            f"The speed in the pictures does not show where in {gps.name} the video starts, and "
            f"the video's own time does not fit. {_describe_ranges(gps, guesses_s[0], clock)} "
            f"To settle it, {_ADVICE}. If the video does not play in real time, pass --time-lapse."
        )
    else:
        return float(guesses_s[0]), False  # The check of the coverage refuses it.
    offset_s = start_s - guesses_s[0]
    is_trusted = not offset_s and (is_elapsed or (has_stamp and clock.is_utc))
    if not is_trusted and (offset_s or not has_stamp or match.uncertainty_s > _SETTLED_S):
        if has_stamp or is_elapsed:
            used = f"the video's clock {offset_s:+.0f} s" if offset_s else "the video's own time"
            taken = (
                f"The sections are placed by {used}, but cameras often stamp local time or drift"
            )
        else:
            where = f"{offset_s:.0f} s into" if offset_s else "with"
            taken = f"The video has no time of its own, so it is taken to start {where} the track"
        log.warning(
            f"{taken}. The speed in the pictures could not confirm this. Check the sections' "
            f"places on a map, and if they are wrong, {_ADVICE}."
        )
    return start_s, False


def _overlapping_starts_s(gps: GpsLog, clock: Clock) -> Doubles:
    """Every start at which the drive and the log overlap, since a clock may be off by any time."""
    steps = [
        np.arange((first_s - clock.duration_s) // _STEP_S, last_s // _STEP_S + 1)
        for first_s, last_s in (gps.times_s[trip[[0, -1]]] for trip in _trips(gps))
    ]
    return np.asarray(np.unique(np.concatenate(steps)) * _STEP_S)


def _longest_trip_start_s(gps: GpsLog) -> float:
    return float(gps.times_s[max(_trips(gps), key=lambda each: extent_m(gps.ecef_m[each]))[0]])


def _trips(gps: GpsLog) -> list[Indices]:
    """The fixes of each period in which the logger was switched on."""
    breaks = np.flatnonzero(np.diff(gps.times_s) > MAX_OUTAGE_S) + 1
    return np.split(np.arange(len(gps.times_s)), breaks)


def _check_coverage(gps: GpsLog, clock: Clock, track: Track, start_s: float) -> None:
    covered = track.covers(np.linspace(0, clock.duration_s, 200)).mean()
    if covered >= 0.95:
        return
    ranges = _describe_ranges(gps, start_s, clock)
    if not covered or gps.times_s[0] >= start_s + clock.duration_s or gps.times_s[-1] <= start_s:
        raise EdgecrackError(
            f"{gps.name} does not overlap the video. {ranges} If the camera's clock is wrong, pass "
            f"--clock-offset-s; {gps.times_s[0] - start_s + (clock.offset_s or 0):.0f} would make "
            "both start at the same time."
        )
    log.warning(
        f"{gps.name} covers {covered:.0%} of the video, and the rest has no coordinates. {ranges}"
    )


def _describe_ranges(gps: GpsLog, start_s: float, clock: Clock) -> str:
    def span(from_s: float, to_s: float) -> str:
        if gps.time_base is TimeBase.ELAPSED:
            return f"from {from_s:.0f} to {to_s:.0f} s"
        return f"from {format_time(from_s)} to {format_time(to_s)} UTC"

    video = span(start_s, start_s + clock.duration_s)
    return f"The track runs {span(gps.times_s[0], gps.times_s[-1])}, and the video {video}."
