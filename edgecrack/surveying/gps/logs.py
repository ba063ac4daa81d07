"""A GPS log: cleaned fixes on the logger's own clock, from a file of any format."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgecrack.io.telemetry import read_subtitles, read_telemetry
from edgecrack.io.text_files import check_size
from edgecrack.surveying.gps.cleaning import usable_fixes
from edgecrack.surveying.gps.csv_table import read_csv
from edgecrack.surveying.gps.fixes import DAY_S, SIZE_LIMIT, Fixes, TimeBase
from edgecrack.surveying.gps.gpx import is_gpx, read_gpx
from edgecrack.surveying.gps.kml import is_kml, read_kml
from edgecrack.surveying.gps.nmea import is_nmea, read_nmea
from edgecrack.surveying.gps.track import to_ecef
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.errors import EdgecrackError

ROLLOVER_S = 1024 * 7 * DAY_S
"""GPS counts weeks in ten bits, so an old receiver's dates are early by a multiple of this."""
_VIDEO_START = re.compile(rb"(?s)....ftyp|RIFF....AVI |\x1aE\xdf\xa3|(G[\0-\x1f@-_].{186}){8}")
"""MP4 and MOV, AVI, Matroska, and MPEG-TS."""


@dataclass(frozen=True)
class GpsLog:
    name: str
    """Where it came from, as messages call it."""
    times_s: Doubles
    """At least two, strictly increasing, on the log's own clock."""
    ecef_m: Doubles
    time_base: TimeBase
    first_frame_s: float | None = None
    """The time of the drive's first frame on that clock, if the source ties its fixes to frames."""


class TrackFormat(NamedTuple):
    matches: Callable[[Path, bytes], bool]
    """Given the file and its first 64 KiB, without zero bytes."""
    read: Callable[[Path], Fixes]


def _is_srt(file: Path, head: bytes) -> bool:
    return file.suffix.lower() == ".srt" or bool(re.search(rb"\d:\d\d[,.]\d+ --> \d", head))


def _read_srt(file: Path) -> Fixes:
    if not (found := read_subtitles(file)):
        raise EdgecrackError(
            f"{file} holds no positions. It must be the subtitles of a DJI drone that had a fix."
        )
    times_s = [found.video_times_s]
    return Fixes(found.latitude_deg, found.longitude_deg, times_s, TimeBase.ELAPSED, 0.0)


FORMATS = {
    "GPX": TrackFormat(is_gpx, read_gpx),
    "KML": TrackFormat(is_kml, read_kml),
    "SRT": TrackFormat(_is_srt, _read_srt),
    "NMEA": TrackFormat(is_nmea, read_nmea),
}
"""Tried in this order. CSV has no signature, so a file that matches none is read as CSV."""


def read_log(file: Path, near_s: float | None) -> GpsLog:
    """`near_s` is the camera's stamp, which may be hours off. It only settles the log's date.

    A log that has times of day gets the nearest day, if there is a stamp. Its time base still says
    TIME_OF_DAY, since that day is a guess.
    """
    fixes = read_fixes(file)
    times_s = choose_times(fixes, near_s)
    kept = usable_fixes(str(file), fixes, times_s)
    ecef_m = to_ecef(fixes.latitude_deg[kept], fixes.longitude_deg[kept])
    return GpsLog(str(file), times_s[kept], ecef_m, fixes.time_base, fixes.first_frame_s)


def read_fixes(file: Path) -> Fixes:
    try:
        if not file.is_file():
            check_size(file, SIZE_LIMIT)  # It refuses a device, which would never end.
        with file.open("rb") as opened:
            head = opened.read(1 << 16)
        if _VIDEO_START.match(head):
            return _read_video(file)
        check_size(file, SIZE_LIMIT)
        if not head.strip():
            raise EdgecrackError(f"{file} is empty.")
        head = head.replace(b"\0", b"")  # So that a signature is found in UTF-16 too.
        read = next((each.read for each in FORMATS.values() if each.matches(file, head)), read_csv)
        return read(file)
    except OSError as error:
        raise EdgecrackError(f"{file} cannot be read: {error.strerror}.") from error


def _read_video(file: Path) -> Fixes:
    """Another camera's video, so its fixes are tied to no frame of the drive."""
    problems: list[str] = []
    if not (found := read_telemetry(file, problems.append)):
        raise EdgecrackError(
            " ".join(problems) or f"{file} holds no GPS fix. Pass a logger's track instead."
        )
    times_s = (found.started_at_s or 0) + found.speed_up * found.video_times_s
    time_base = TimeBase.ELAPSED if found.started_at_s is None else TimeBase.DATED
    return Fixes(found.latitude_deg, found.longitude_deg, [times_s], time_base)


def choose_times(fixes: Fixes, near_s: float | None) -> Doubles:
    """The reading that fits the video's date or, without a date, spans the shortest time."""
    candidates = fixes.candidate_times_s
    if near_s is None or fixes.time_base is TimeBase.ELAPSED:
        return min(candidates, key=lambda times_s: np.ptp(times_s))
    if fixes.time_base is TimeBase.TIME_OF_DAY:
        return candidates[0] + DAY_S * round((near_s - float(np.median(candidates[0]))) / DAY_S)
    candidates = [undo_rollover(times_s, near_s) for times_s in candidates]
    return min(candidates, key=lambda times_s: np.abs(times_s - near_s).min())


def undo_rollover(times_s: Doubles, near_s: float) -> Doubles:
    """Moves on the times that 1,024 weeks, or a multiple, bring within a month of `near_s`.

    Each time is judged alone, as a receiver may learn the right date during the drive.
    """
    later_s = times_s + ROLLOVER_S * np.round((near_s - times_s) / ROLLOVER_S).clip(0, 2)
    return np.where(np.abs(later_s - near_s) < 31 * DAY_S, later_s, times_s)
