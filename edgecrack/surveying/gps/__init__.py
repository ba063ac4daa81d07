"""Reads a GPS track, cleans it, and puts it on the video's clock.

A reader (gpx.py, nmea.py or csv_table.py) returns the raw `Fixes` of fixes.py. cleaning.py rejects
the outliers, and track.py smooths and interpolates the rest. To add a format, write a module like
gpx.py and add a line to `FORMATS`.
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgecrack.io.text_files import check_size
from edgecrack.surveying.gps.cleaning import clean_fixes, extent_m
from edgecrack.surveying.gps.csv_table import read_csv
from edgecrack.surveying.gps.fixes import DAY_S, SIZE_LIMIT, Fixes, TimeBase, format_time
from edgecrack.surveying.gps.gpx import is_gpx, read_gpx
from edgecrack.surveying.gps.nmea import is_nmea, read_nmea
from edgecrack.surveying.gps.track import MAX_OUTAGE_S, Track
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)


class TrackFormat(NamedTuple):
    matches: Callable[[Path, bytes], bool]
    """Given the file and its first 64 KiB."""
    read: Callable[[Path], Fixes]


FORMATS = {
    "GPX": TrackFormat(is_gpx, read_gpx),
    "NMEA": TrackFormat(is_nmea, read_nmea),
}
"""Tried in this order. CSV has no signature, so a file that matches none is read as CSV."""


def open_track(
    file: Path, *, recorded_at_s: float | None, offset_s: float, duration_s: float
) -> Track:
    """`recorded_at_s` is by the camera's clock, and adding `offset_s` gives the track's clock."""
    fixes = _read_fixes(file)
    start_s = None if recorded_at_s is None else recorded_at_s + offset_s
    times_s, ecef_m = clean_fixes(file, fixes, _choose_times(fixes, start_s))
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


def _read_fixes(file: Path) -> Fixes:
    check_size(file, SIZE_LIMIT)
    with file.open("rb") as opened:
        head = opened.read(1 << 16)
    if not head.strip():
        raise EdgecrackError(f"{file} is empty.")
    read = next((each.read for each in FORMATS.values() if each.matches(file, head)), read_csv)
    return read(file)


def _choose_times(fixes: Fixes, start_s: float | None) -> Doubles:
    """The reading that fits the video's date or, without a date, spans the shortest time."""
    if start_s is None:
        return min(fixes.candidate_times_s, key=lambda times_s: np.ptp(times_s))
    candidate_times_s = fixes.candidate_times_s
    if fixes.time_base is TimeBase.TIME_OF_DAY:
        days = round((start_s - float(np.median(candidate_times_s[0]))) / DAY_S)
        candidate_times_s = [candidate_times_s[0] + days * DAY_S]
    return min(candidate_times_s, key=lambda times_s: np.abs(times_s - start_s).min())


def _describe_ranges(
    time_base: TimeBase, times_s: Doubles, start_s: float, duration_s: float
) -> str:
    def span(from_s: float, to_s: float) -> str:
        if time_base is TimeBase.ELAPSED:
            return f"from {from_s:.0f} to {to_s:.0f} s"
        return f"from {format_time(from_s)} to {format_time(to_s)} UTC"

    video = span(start_s, start_s + duration_s)
    return f"The track runs {span(times_s[0], times_s[-1])}, and the video {video}."
