"""GPS tracks: read, cleaned, and put on the video's clock."""

import logging
from pathlib import Path

import numpy as np

from edgecrack.io.text_files import Limit, check_size, read_text
from edgecrack.surveying.geometry.camera import Doubles
from edgecrack.surveying.gps.fixes import DAY_S, Clock, Fixes, spelled
from edgecrack.surveying.gps.gpx import read_gpx
from edgecrack.surveying.gps.nmea import SENTENCE, read_nmea
from edgecrack.surveying.gps.table import read_table
from edgecrack.surveying.gps.track import (
    OFF_S,
    Track,
    believable,
    extent_m,
    not_held,
    not_stray,
    places_of,
    thinned,
)
from edgecrack_runtime.errors import EdgecrackError

__all__ = ["Track", "open_track"]

log = logging.getLogger(__name__)

TRACK = Limit(500, "a track")


def open_track(
    file: Path, recorded_at_s: float | None, offset_s: float, duration_s: float
) -> Track:
    """`offset_s` is what the camera's clock, which gave `recorded_at_s`, lacks of the track's."""
    fixes = _read(file)
    start_s = None if recorded_at_s is None else recorded_at_s + offset_s
    times_s, places = _cleaned(file, fixes, _reading(fixes, start_s))
    if fixes.clock is Clock.ELAPSED:
        start_s = offset_s
    elif start_s is None:
        outings = np.split(np.arange(len(times_s)), np.flatnonzero(np.diff(times_s) > OFF_S) + 1)
        start_s = times_s[max(outings, key=lambda each: extent_m(places[each]))[0]] + offset_s
        log.warning(
            "The video does not say when it was recorded, so it is taken to start with the "
            "track. If it does not, pass --start or --clock-offset-s."
        )
    track = Track(times_s - start_s, places)
    covered = np.mean([track.at(t) is not None for t in np.linspace(0, duration_s, 200)])
    if covered < 0.95:
        both = _ranges(fixes.clock, times_s, start_s, duration_s)
        if not covered or times_s[0] >= start_s + duration_s or times_s[-1] <= start_s:
            raise EdgecrackError(
                f"{file} does not overlap the video. {both} If the camera's clock is wrong or in "
                f"local time, pass --clock-offset-s; {times_s[0] - start_s + offset_s:.0f} would "
                "start them together."
            )
        log.warning(f"{file} covers {covered:.0%} of the video, and the rest has no place. {both}")
    return track


def _read(file: Path) -> Fixes:
    check_size(file, TRACK)
    with file.open("rb") as opened:
        head = opened.read(1 << 16)
    if not head.strip():
        raise EdgecrackError(f"{file} is empty.")
    if b"<gpx" in head or file.suffix.lower() == ".gpx":
        return read_gpx(file)
    return read_nmea(file) if SENTENCE.search(head) else read_table(file, read_text(file, TRACK))


def _reading(fixes: Fixes, start_s: float | None) -> Doubles:
    """The one that fits the video's date, or failing that, takes the least time."""
    if start_s is None:
        return min(fixes.readings_s, key=lambda times_s: np.ptp(times_s))
    readings_s = fixes.readings_s
    if fixes.clock is Clock.TIME_OF_DAY:
        days = round((start_s - float(np.median(readings_s[0]))) / DAY_S)
        readings_s = [readings_s[0] + days * DAY_S]
    return min(readings_s, key=lambda times_s: np.abs(times_s - start_s).min())


def _cleaned(file: Path, fixes: Fixes, times_s: Doubles) -> tuple[Doubles, Doubles]:
    degrees = np.column_stack([fixes.latitude_deg, fixes.longitude_deg])
    on_earth = (np.abs(degrees) <= (90, 180)).all(axis=1)
    if on_earth.mean() < 0.5:
        latitude, longitude = degrees[on_earth.argmin()]
        raise EdgecrackError(
            f"{file} has the latitude {latitude:g} and the longitude {longitude:g}. They must be "
            "degrees of WGS 84, such as 48.137154 and 11.576124."
        )
    # Receivers without a fix report the place 0, 0.
    known = on_earth & degrees.any(axis=1) & (np.abs(times_s) < 1e10)
    times_s, degrees = times_s[known], degrees[known]
    if (
        len(distinct_s := np.unique(times_s)) < len(times_s) / 5
        and (np.diff(distinct_s) >= 60).all()
    ):
        raise EdgecrackError(
            f"The times in {file} have lost their seconds, which a spreadsheet does on saving. "
            "Use the logger's own file, or format that column to show them."
        )
    if len(np.unique(degrees, axis=0)) > 1 and np.allclose(degrees, degrees.round(3), 0, 1e-9):
        raise EdgecrackError(
            f"The positions in {file} are rounded to 100 m or more. Save them with six decimals."
        )
    places = places_of(*degrees.T)
    kept = distinct = thinned(times_s)
    for sound in (not_held, believable, not_stray):
        kept = kept[sound(times_s[kept], places[kept])] if len(kept) > 1 else kept
    if len(kept) < 2:
        raise EdgecrackError(f"{file} holds fewer than two usable fixes.")
    if (interval_s := np.median(np.diff(times_s[kept]))) > 60:
        raise EdgecrackError(
            f"The fixes in {file} are {interval_s:.0f} s apart, which is too far to follow a road. "
            "If its times are milliseconds, name their column time_ms."
        )
    if left_out := len(distinct) - len(kept):
        log.warning(f"No vehicle could have been at {left_out} of the fixes in {file}: left out.")
    return times_s[kept], places[kept]


def _ranges(clock: Clock, times_s: Doubles, start_s: float, duration_s: float) -> str:
    def span(from_s: float, to_s: float) -> str:
        if clock is Clock.ELAPSED:
            return f"from {from_s:.0f} to {to_s:.0f} s"
        return f"from {spelled(from_s)} to {spelled(to_s)} UTC"

    video = span(start_s, start_s + duration_s)
    return f"The track runs {span(times_s[0], times_s[-1])}, and the video {video}."
