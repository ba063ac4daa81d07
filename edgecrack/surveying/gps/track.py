"""The vehicle's position at any time of the drive.

Positions are ECEF (Earth-centred, Earth-fixed) coordinates in metres, so the poles and the date
line need no special treatment.
"""

import copy

import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Doubles

_RADIUS_M, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3
"""The WGS 84 ellipsoid."""

_NEIGHBOURS = 15
_BATCH = 10_000

MAX_OUTAGE_S = 1800
"""No tunnel takes longer, so after this long without a fix the logger was switched off."""
_MAX_EXTRAPOLATION_S = 2
_MIN_SPEED_M_PER_S = 0.2


class Track:
    """Smoothed positions. In a survey, its times are seconds since the drive's first frame."""

    def __init__(self, times_s: Doubles, ecef_m: Doubles) -> None:
        self._times_s = times_s
        steps_s = np.diff(times_s)
        self._steps_s = np.pad(steps_s, 1, constant_values=np.inf)
        interval_s = float(np.median(steps_s))
        self._gap_s = max(5, 3 * interval_s)
        self.noise_m = estimate_noise_m(times_s, ecef_m)
        span_s = float(np.clip(self.noise_m, 0.3, 4))
        self._ecef_m = _smooth(times_s, ecef_m, span_s)
        steps_m = np.linalg.norm(np.diff(self._ecef_m, axis=0), axis=1)
        # The noise that survives the smoothing would otherwise add distance at a stop.
        speed_noise = self.noise_m * min(np.sqrt(0.485 * interval_s / span_s**3), 1.5 / interval_s)
        min_speed = max(_MIN_SPEED_M_PER_S, 3 * speed_noise)
        moving = steps_m > np.where(steps_s > self._gap_s, 0, min_speed) * steps_s
        self._driven_m = np.concatenate([[0], (steps_m * moving).cumsum()])

    def since(self, start_s: float) -> "Track":
        """The same track, on a clock that is zero at `start_s`."""
        shifted = copy.copy(self)
        shifted._times_s = self._times_s - start_s
        return shifted

    def covers(self, times_s: Doubles) -> NDArray[np.bool_]:
        """Whether `position_at` has an answer for each time."""
        sides_s = times_s - _MAX_EXTRAPOLATION_S, times_s, times_s + _MAX_EXTRAPOLATION_S
        return np.asarray(np.any([self._step_s(each) <= MAX_OUTAGE_S for each in sides_s], axis=0))

    def fixes_until(self, times_s: Doubles) -> NDArray[np.intp]:
        """How many fixes there are up to each time."""
        return self._times_s.searchsorted(times_s, "right")

    def is_outage(self, time_s: float) -> bool:
        """Whether that time lies in a long gap between two fixes, or outside the track."""
        return bool(self._step_s(np.array(time_s)) > self._gap_s)

    def speeds_at(self, times_s: Doubles) -> Doubles:
        """The mean over a second, in m/s. NaN during an outage and outside the track."""
        around_s = np.clip([times_s - 0.5, times_s + 0.5], *self._times_s[[0, -1]])
        before_m, after_m = np.interp(around_s, self._times_s, self._driven_m)
        seconds = np.where(self._step_s(times_s) <= self._gap_s, around_s[1] - around_s[0], np.nan)
        return np.asarray((after_m - before_m) / seconds)

    def position_at(self, time_s: float) -> Doubles | None:
        """Bridges an outage, such as a tunnel, with a straight line. None outside the track."""
        return self._interpolate(self._ecef_m, time_s, MAX_OUTAGE_S)

    def fix_at(self, time_s: float) -> Doubles | None:
        """Like `position_at`, but None during an outage."""
        return self._interpolate(self._ecef_m, time_s, self._gap_s)

    def driven_m(self, from_s: float, to_s: float) -> float | None:
        before, after = (self._interpolate(self._driven_m, t, MAX_OUTAGE_S) for t in (from_s, to_s))
        return None if before is None or after is None else float(after - before)

    def _step_s(self, times_s: Doubles) -> Doubles:
        """The time between the fixes on either side, which is infinite outside the track."""
        return np.asarray(self._steps_s[self._times_s.searchsorted(times_s)])

    def _interpolate(self, values: Doubles, time_s: float, longest_s: float) -> Doubles | None:
        within = int(self._times_s.searchsorted(time_s))
        for after in (within, within - 1, within + 1):
            if 0 < after < len(values):
                start_s, end_s = self._times_s[after - 1 : after + 1]
                is_near = start_s - _MAX_EXTRAPOLATION_S <= time_s <= end_s + _MAX_EXTRAPOLATION_S
                if is_near and end_s - start_s <= longest_s:
                    first, second = values[after - 1 : after + 1]
                    share = (time_s - start_s) / (end_s - start_s)
                    return np.asarray(first + share * (second - first))
        return None


def to_ecef(latitude_deg: Doubles, longitude_deg: Doubles) -> Doubles:
    latitude, longitude = np.radians(latitude_deg), np.radians(longitude_deg)
    normal_m = _RADIUS_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    ring_m = normal_m * np.cos(latitude)
    z_m = normal_m * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
    return np.stack([ring_m * np.cos(longitude), ring_m * np.sin(longitude), z_m], axis=-1)


def to_lon_lat(ecef_m: Doubles) -> Doubles:
    """Longitude and latitude (…×2) of positions on the ellipsoid's surface."""
    x, y, z = np.moveaxis(ecef_m, -1, 0)
    latitude = np.arctan2(z, (1 - _ECCENTRICITY_SQUARED) * np.hypot(x, y))
    return np.asarray(np.degrees(np.stack([np.arctan2(y, x), latitude], axis=-1)))


def estimate_noise_m(times_s: Doubles, ecef_m: Doubles) -> float:
    """The standard deviation of a fix along each horizontal axis."""
    if len(times_s) < 5:
        return 0
    # A residual combines three fixes' errors to √1.5 sigma. A 2-D error's median is 1.177 sigma.
    return float(np.median(residuals_m(times_s, ecef_m)) / (1.177 * 1.5**0.5))


def residuals_m(times_s: Doubles, ecef_m: Doubles) -> Doubles:
    """How far each inner fix lies from the position interpolated between its two neighbours."""
    share = ((times_s[1:-1] - times_s[:-2]) / (times_s[2:] - times_s[:-2]))[:, None]
    off_m = np.linalg.norm(ecef_m[1:-1] - (1 - share) * ecef_m[:-2] - share * ecef_m[2:], axis=1)
    return np.asarray(off_m)


def _smooth(times_s: Doubles, ecef_m: Doubles, span_s: float) -> Doubles:
    """Local quadratic regression, which does not cut corners as a moving average would."""
    smooth = ecef_m.copy()
    for start in range(0, len(ecef_m), _BATCH):
        own = np.arange(start, min(start + _BATCH, len(ecef_m)))[:, None]
        near = own + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)
        exists, near = (near >= 0) & (near < len(ecef_m)), near.clip(0, len(ecef_m) - 1)
        spans = ((times_s[near] - times_s[own]) / span_s).clip(-10, 10)
        powers = spans[..., None] ** np.arange(3)
        weighted = (powers * (exists * np.exp(-(spans**2) / 2))[..., None]).transpose(0, 2, 1)
        normal = weighted @ powers + 1e-6 * np.eye(3)
        smooth[own[:, 0]] += np.linalg.solve(normal, weighted @ (ecef_m[near] - ecef_m[own]))[:, 0]
    return smooth
