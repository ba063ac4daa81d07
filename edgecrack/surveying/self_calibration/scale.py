"""The rig's scale, from a known distance: that of the track, or the spacing of the frames.

Distances along the road grow with the height. They also depend on the field of view, except at a
pitch near 45°. So a known distance gives either of the two from the other.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from edgecrack.surveying.geometry.birds_eye import find_road_window
from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.gps.clock import Alignment, Speeds
from edgecrack.surveying.self_calibration.pose import aimed, median_and_scatter
from edgecrack_runtime.arrays import Doubles

_MIN_SAMPLES = 3
_MIN_GPS_ERROR_M = 1.5
_HFOVS_DEG = np.arange(20, 146, 2.5)
_COMMON_HFOV_DEG = 40, 125
_MIN_SENSITIVITY = 0.35
"""The share by which distances change with the focal length. It is |cos(2·pitch)|."""


@dataclass(frozen=True)
class Scale:
    ratio: float
    """True metres for each metre that the rig gives."""
    error: float
    """The ratio's relative standard error."""

    def is_off(self, tolerance: float) -> bool:
        return abs(math.log(self.ratio)) > max(tolerance, 3 * self.error)


def scale_by_track(speeds: Speeds, alignment: Alignment) -> Scale | None:
    track = alignment.track
    logged = track.speeds_at(speeds.times_s)
    known_s = speeds.times_s[np.isfinite(logged)]
    driven_m = track.driven_m(known_s[0], known_s[-1]) if len(known_s) else None
    if not driven_m:
        return None
    error = max(_MIN_GPS_ERROR_M, track.noise_m) / driven_m
    return _compare(logged, speeds.m_per_s, speeds, math.hypot(error, alignment.scale_error))


def scale_by_spacing(speeds: Speeds, spacing_m: float) -> Scale | None:
    return _compare(np.full_like(speeds.m_per_frame, spacing_m), speeds.m_per_frame, speeds, 0)


def fitting_hfovs_deg(camera: Camera, ratio: float) -> list[float]:
    """The fields of view with which distances become `ratio` times as long. There can be two."""
    window = find_road_window(camera)
    ends_px = camera.to_pixels(np.array([[0, window.start_m], [0, window.end_m]]))
    cameras = [refocused(camera, hfov_deg) for hfov_deg in _HFOVS_DEG.tolist()]
    lengths_m = np.array([np.ptp(each.to_road(ends_px)[:, 1]) for each in cameras])
    excess = np.log(lengths_m / (ratio * (window.end_m - window.start_m)))
    sensitivity = np.diff(excess) / np.diff(np.log([each.focal_px for each in cameras]))
    crossings = (excess[:-1] * excess[1:] <= 0) & (np.abs(sensitivity) > _MIN_SENSITIVITY)
    found = (_HFOVS_DEG[:-1] - excess[:-1] / np.diff(excess) * np.diff(_HFOVS_DEG))[crossings]
    common = found[(found > _COMMON_HFOV_DEG[0]) & (found < _COMMON_HFOV_DEG[1])]
    return list((common if len(common) else found).round(1).tolist())


def refocused(camera: Camera, hfov_deg: float) -> Camera:
    """The camera with another lens, that has the same focus of expansion and the same horizon."""
    other = Camera(replace(camera.rig, hfov_deg=hfov_deg, roll_deg=0), camera.size)
    zoom = np.array([1, 1, other.focal_px / camera.focal_px])
    other = aimed(other, camera.axes[:, 1] * zoom)
    right, _, up = (camera.axes[:, 2] / zoom) @ other.axes
    roll_deg = -camera.ahead * math.degrees(math.atan2(right, up))
    return Camera(replace(other.rig, roll_deg=roll_deg), camera.size)


def _compare(true: Doubles, seen: Doubles, speeds: Speeds, error: float) -> Scale | None:
    """The ratio of their sums, without stops and false matches."""
    moving = speeds.moving & (true > 0.3 * np.quantile(np.append(true[true > 0], 0), 0.75))
    if moving.sum() < _MIN_SAMPLES:
        return None
    true, seen = true[moving], seen[moving]
    median, scatter = median_and_scatter(ratios := np.log(true / seen))
    inliers = np.abs(ratios - median) <= max(0.75, np.abs(ratios - median).min())
    ratio = float(true[inliers].sum() / seen[inliers].sum())
    return Scale(ratio, math.hypot(error, scatter / math.sqrt(speeds.independent), 0.005))
