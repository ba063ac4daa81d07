"""Puts the fixes that a camera recorded on its video's clock."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import NamedTuple

import numpy as np

from edgecrack_runtime.arrays import Doubles

_MAX_FIX_INTERVAL_S = 1.5
"""Receivers give a fix each second, or more often."""
_ZONE_STEP_S = 900


@dataclass(frozen=True)
class Telemetry:
    """A video's fixes, in order of time. There is at least one."""

    video_times_s: Doubles
    """Since the first frame, by the video's own timestamps."""
    latitude_deg: Doubles
    longitude_deg: Doubles
    started_at_s: float | None
    """The Unix time of the first frame, by the satellites' clock."""
    speed_up: float = 1.0
    """Real seconds in a second of video: over 1 in a time-lapse, and under 1 in slow motion."""
    synchronized: bool = True
    """False if the fixes cover a part of the video and the file does not say which. They are then
    taken to start with it, so only `started_at_s + video_times_s`, their UTC, is right."""


class Sample(NamedTuple):
    latitude_deg: float
    longitude_deg: float
    video_time_s: float | None
    utc_s: float | None


def on_earth(latitude_deg: float, longitude_deg: float) -> bool:
    """Receivers without a fix report the position 0, 0."""
    return (
        abs(latitude_deg) <= 90 and abs(longitude_deg) <= 180 and any((latitude_deg, longitude_deg))
    )


def unix_time(text: object) -> float | None:
    """Of a time in UTC as EXIF, ExifTool and FFmpeg write it."""
    if found := re.match(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d):(\d\d):(\d\d(\.\d+)?)", str(text)):
        year, month, day, hour, minute = map(int, found.groups()[:5])
        with suppress(ValueError):
            start = datetime(year, month, day, hour, minute, tzinfo=timezone.utc)
            return start.timestamp() + float(found[6])
    return None


def assemble(
    samples: list[Sample], duration_s: float = 0, stamp_s: float | None = None
) -> Telemetry | None:
    """Puts the samples on the video's clock. `stamp_s` is its creation time by the camera."""
    rows = np.array([each for each in samples if on_earth(*each[:2])], float).reshape(-1, 4)
    times_s, utc_s = rows[:, 2], rows[:, 3]
    started_at_s, speed_up, synchronized = None, 1.0, True
    if (dated := np.isfinite(utc_s)).any():
        if (both := dated & np.isfinite(times_s)).any():
            started_at_s, speed_up = _fit_clock(times_s[both], utc_s[both])
        else:
            utc_s = _without_stale_times(utc_s, duration_s)
            started_at_s, speed_up, synchronized = _infer_start(utc_s, duration_s, stamp_s)
            times_s = (utc_s - started_at_s) / speed_up
    times_s, order = np.unique(times_s, return_index=True)
    times_s, degrees = times_s[np.isfinite(times_s)], rows[order[np.isfinite(times_s)], :2]
    if not len(times_s):
        return None
    # A camera that writes its last fix with every frame would make the drive a series of jerks.
    moved = np.r_[True, np.diff(degrees, axis=0).any(axis=1)]
    held_s = (times_s - times_s[moved][moved.cumsum() - 1]) * speed_up
    kept = moved | (np.diff(held_s // _MAX_FIX_INTERVAL_S, prepend=0) > 0)
    latitude_deg, longitude_deg = degrees[kept].T
    return Telemetry(
        times_s[kept], latitude_deg, longitude_deg, started_at_s, speed_up, synchronized
    )


def _fit_clock(times_s: Doubles, utc_s: Doubles) -> tuple[float, float]:
    """The UTC of the first frame, and the speed-up. Medians, as the first fixes' UTC can be off."""
    # Several fixes may share one UTC, which is that of the first.
    fresh = np.r_[True, np.diff(utc_s) != 0]
    times_s, utc_s = times_s[fresh], utc_s[fresh]
    half = len(times_s) // 2
    video_s, real_s = (each[len(each) - half :] - each[:half] for each in (times_s, utc_s))
    speed_up = 1.0
    if half and (video_s > 0).all() and (real_s > 0).mean() > 0.5:
        differs = abs(np.median(real_s - video_s)) > _MAX_FIX_INTERVAL_S + 0.1 * np.median(video_s)
        # A receiver that learns of leap seconds makes one step, and a time-lapse changes them all.
        usual_step = np.median(np.diff(utc_s)) / max(np.median(np.diff(times_s)), 1e-6)
        if differs and abs(usual_step - 1) > 0.1:
            speed_up = float(np.median(real_s / video_s))
    return float(np.median(utc_s - speed_up * times_s)), speed_up


def _without_stale_times(utc_s: Doubles, duration_s: float) -> Doubles:
    """NaN for times too far from the rest to be of this video, like the last drive's last fix."""
    distinct_s = np.unique(utc_s[np.isfinite(utc_s)])
    usual_step_s = np.median(np.diff(distinct_s)) if len(distinct_s) > 2 else 0
    reach_s = max(duration_s, usual_step_s * len(distinct_s)) + _MAX_FIX_INTERVAL_S
    return np.where(abs(utc_s - distinct_s[len(distinct_s) // 2]) <= reach_s, utc_s, np.nan)


def _infer_start(
    utc_s: Doubles, duration_s: float, stamp_s: float | None
) -> tuple[float, float, bool]:
    """The start, the speed-up and whether they are certain, for fixes that have only their UTC.

    Fixes that span the video start with it. If the receiver had none for a part of it, the camera's
    stamp tells which, since a dashcam sets its clock by GPS and errs only by its time zone.
    """
    utc_s = np.unique(utc_s[np.isfinite(utc_s)])
    first_s, last_s = float(utc_s[0]), float(utc_s[-1])
    if duration_s and last_s - first_s > 1.5 * duration_s + 2 * _MAX_FIX_INTERVAL_S:
        return first_s, (last_s - first_s + float(np.median(np.diff(utc_s)))) / duration_s, True
    slack_s = duration_s - (last_s - first_s)
    if slack_s <= 2 * _MAX_FIX_INTERVAL_S:
        return first_s, 1.0, True
    # The stamp is that of the recording's start in some cameras, and of its end in others.
    starts_s = [] if stamp_s is None else [stamp_s, stamp_s - duration_s]
    waits_s = [(first_s - start_s + 2) % _ZONE_STEP_S - 2 for start_s in starts_s]
    fitting_s = [wait_s for wait_s in waits_s if wait_s <= slack_s + 2]
    if len(fitting_s) == 1 and slack_s < _ZONE_STEP_S:
        return first_s - fitting_s[0], 1.0, True
    return first_s, 1.0, False
