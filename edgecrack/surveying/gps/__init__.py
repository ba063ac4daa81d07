"""Finds a drive's GPS, cleans it, and puts it on the video's clock.

A reader (gpx.py, kml.py, nmea.py or csv_table.py) returns the raw `Fixes` of fixes.py, and
cleaning.py rejects the outliers. logs.py makes a `GpsLog` of a file, and camera_logs.py of what the
camera recorded itself. track.py smooths and interpolates it. To add a format, write a module like
gpx.py and add a line to `FORMATS` in logs.py.
"""

import logging
from pathlib import Path

import numpy as np

from edgecrack.surveying.gps.cleaning import extent_m
from edgecrack.surveying.gps.fixes import TimeBase, format_time
from edgecrack.surveying.gps.logs import read_log
from edgecrack.surveying.gps.track import MAX_OUTAGE_S, Track
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)


def open_track(
    file: Path, *, recorded_at_s: float | None, offset_s: float, duration_s: float
) -> Track:
    """`recorded_at_s` is by the camera's clock, and adding `offset_s` gives the track's clock."""
    start_s = None if recorded_at_s is None else recorded_at_s + offset_s
    fixes = read_log(file, start_s)
    times_s, ecef_m = fixes.times_s, fixes.ecef_m
    if fixes.time_base is TimeBase.ELAPSED:
        start_s = offset_s
    elif start_s is None:
        breaks = np.flatnonzero(np.diff(times_s) > MAX_OUTAGE_S) + 1
        trips = np.split(np.arange(len(times_s)), breaks)
        start_s = times_s[max(trips, key=lambda each: extent_m(ecef_m[each]))[0]] + offset_s
        log.warning(
            "The video does not say when it was recorded, so it is taken to start with the "
            "track. If it does not, pass --start or --clock-offset-s."
        )
    track = Track(times_s - start_s, ecef_m)
    covered = np.mean([track.position_at(t) is not None for t in np.linspace(0, duration_s, 200)])
    if covered < 0.95:
        ranges = _describe_ranges(fixes.time_base, times_s, start_s, duration_s)
        if not covered or times_s[0] >= start_s + duration_s or times_s[-1] <= start_s:
            raise EdgecrackError(
                f"{file} does not overlap the video. {ranges} If the camera's clock is wrong or in "
                f"local time, pass --clock-offset-s; {times_s[0] - start_s + offset_s:.0f} would "
                "make both start at the same time."
            )
        log.warning(
            f"{file} covers {covered:.0%} of the video, and the rest has no coordinates. {ranges}"
        )
    return track


def _describe_ranges(
    time_base: TimeBase, times_s: Doubles, start_s: float, duration_s: float
) -> str:
    def span(from_s: float, to_s: float) -> str:
        if time_base is TimeBase.ELAPSED:
            return f"from {from_s:.0f} to {to_s:.0f} s"
        return f"from {format_time(from_s)} to {format_time(to_s)} UTC"

    video = span(start_s, start_s + duration_s)
    return f"The track runs {span(times_s[0], times_s[-1])}, and the video {video}."
