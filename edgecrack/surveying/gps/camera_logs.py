"""The GPS log that comes with the footage: in its videos, beside them, or in its photographs."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgecrack.io.telemetry import (
    Telemetry,
    find_sidecars,
    has_gps_records,
    read_geotag,
    read_telemetry,
)
from edgecrack.surveying.gps.cleaning import usable_fixes
from edgecrack.surveying.gps.fixes import Fixes, TimeBase, unwrap_midnight
from edgecrack.surveying.gps.logs import GpsLog, choose_times, read_fixes, undo_rollover
from edgecrack.surveying.gps.track import to_ecef
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)

_SIDECAR_SUFFIXES = (".gpx", ".nmea", ".nma")
_UNKNOWN_PAUSE_S = 3600
_USUAL_SPEED_M_PER_S = 30
_NO_FIX = (
    "The camera's GPS was off or had no signal, so the survey has no map. If a phone or a logger "
    "recorded the drive, pass its track as --gps."
)


def find_log(clips: Sequence[tuple[Path, float]], near_s: float | None) -> GpsLog | None:
    """The GPS inside or beside a drive's videos, each given with its start on the drive's clock.

    The user named none of this, so what cannot be used is a warning, not an error.
    """
    problems: list[str] = []
    found = [(path, start_s, read_telemetry(path, problems.append)) for path, start_s in clips]
    embedded = [(path, start_s, each) for path, start_s, each in found if each]
    gps_log = None
    if embedded:
        try:
            gps_log = _join_telemetry(embedded, near_s)
        except EdgecrackError as error:
            problems.append(str(error))
    if not gps_log or len(embedded) < len(clips):
        try:
            beside, count = _join_sidecars(clips, near_s, problems)
            if beside and (not gps_log or count > len(embedded)):
                gps_log = beside
        except EdgecrackError as error:
            problems.append(str(error))
    if problems:
        others = f" The GPS of {len(problems) - 1} more files was not used either."
        log.warning(problems[0] + (others if problems[1:] else ""))
    elif not gps_log and (without_fix := [path for path, _ in clips if has_gps_records(path)]):
        log.warning(f"There is no GPS fix in {_describe(without_fix)}. {_NO_FIX}")
    return gps_log


def log_from_photos(photos: Sequence[tuple[Path, float]]) -> GpsLog | None:
    """The geotags of a drive's photographs, each given with its time on the drive's clock."""
    tagged = [(time_s, tag) for path, time_s in photos if (tag := read_geotag(path))]
    if len(tagged) < 2:
        log.warning(f"Fewer than two photographs in {photos[0][0].parent} have a geotag. {_NO_FIX}")
        return None
    name = f"the geotags in {photos[0][0].parent}"
    rows = np.array([(time_s, tag.latitude_deg, tag.longitude_deg) for time_s, tag in tagged])
    times_s, latitude_deg, longitude_deg = rows.T
    if not np.ptp(rows[:, 1:], axis=0).any():
        log.warning(f"All {name} are the same, so they were not used.")
        return None
    steps_m = np.linalg.norm(np.diff(to_ecef(latitude_deg, longitude_deg), axis=0), axis=1)
    # Photographs without times get a made-up clock, by which every step could pass for a jump.
    step_s = max(float(np.median(np.diff(times_s))), 1e-3)
    stretch = max(float(np.median(steps_m)) / _USUAL_SPEED_M_PER_S / step_s, 1)
    starts_s = (tag.time_s - time_s for time_s, tag in tagged if tag.time_s is not None)
    try:
        return _tied_log(name, rows, stretch * times_s, next(starts_s, None))
    except EdgecrackError as error:
        log.warning(str(error))
        return None


def _join_telemetry(clips: Sequence[tuple[Path, float, Telemetry]], near_s: float | None) -> GpsLog:
    name = f"the GPS of {_describe([path for path, _, _ in clips])}"
    utc_s = np.array([each.started_at_s for _, _, each in clips], float)
    utc_s = utc_s if near_s is None else undo_rollover(utc_s, near_s)
    starts_s = np.array([start_s for _, start_s, _ in clips])
    synchronized = np.array([each.synchronized for _, _, each in clips])
    anchors_s = (utc_s - starts_s)[synchronized & np.isfinite(utc_s)]
    first_frame_s = float(anchors_s[0]) if len(anchors_s) else None
    # Fixes that are not tied to their own clip are placed by their UTC, through a clip that is.
    origin_s = first_frame_s if first_frame_s is not None else np.nan_to_num(utc_s[0])
    starts_s = np.where(synchronized, starts_s, utc_s - origin_s)
    # The drive's clock may hide a pause, and the next clip would then be rejected as a jump.
    apart_s = starts_s + _UNKNOWN_PAUSE_S * np.arange(len(clips))
    real_starts_s = utc_s if np.isfinite(utc_s).all() else apart_s
    ends_s = np.append(starts_s[1:], np.inf)
    rows, real_times_s = [], []
    for (*_, each), start_s, end_s, real_s in zip(
        clips, starts_s, ends_s, real_starts_s, strict=True
    ):
        since_s = each.speed_up * each.video_times_s
        own = (start_s + since_s < end_s) | (end_s <= start_s)
        rows.append(
            np.column_stack([start_s + since_s, each.latitude_deg, each.longitude_deg])[own]
        )
        real_times_s.append(real_s + since_s[own])
    joined = _tied_log(name, np.concatenate(rows), np.concatenate(real_times_s), first_frame_s)
    if synchronized.any():
        return joined
    return GpsLog(name, joined.times_s + origin_s, joined.ecef_m, TimeBase.DATED)


def _tied_log(name: str, rows: Doubles, real_times_s: Doubles, utc_s: float | None) -> GpsLog:
    """Each row has a time on the drive's clock, a latitude and a longitude.

    Outliers are judged by `real_times_s`. `utc_s` is that of the drive's first frame.
    """
    kept = usable_fixes(name, Fixes(rows[:, 1], rows[:, 2], [real_times_s]), real_times_s)
    times_s, distinct = np.unique(rows[kept, 0].round(4), return_index=True)
    ecef_m = to_ecef(*rows[kept[distinct], 1:].T)
    if utc_s is None:
        return GpsLog(name, times_s, ecef_m, TimeBase.ELAPSED, 0.0)
    return GpsLog(name, utc_s + times_s, ecef_m, TimeBase.DATED, utc_s)


def _join_sidecars(
    clips: Sequence[tuple[Path, float]], near_s: float | None, problems: list[str]
) -> tuple[GpsLog | None, int]:
    """The tracks that are named like the clips, and how many clips have one.

    A logger may have been started before the camera, so nothing ties them to the frames.
    """
    found: dict[Path, Fixes] = {}
    for path, _ in clips:
        for file in find_sidecars(path, _SIDECAR_SUFFIXES):
            try:
                found[file] = read_fixes(file)
                break
            except EdgecrackError as error:
                problems.append(f"The track beside {path.name} was not used: {error}")
    if not found:
        return None, 0
    time_base = min((fixes.time_base for fixes in found.values()), key=lambda base: base.value)
    found = {file: fixes for file, fixes in found.items() if fixes.time_base is time_base}
    columns = [(f.latitude_deg, f.longitude_deg, f.candidate_times_s[0]) for f in found.values()]
    latitude_deg, longitude_deg, times_s = np.concatenate(columns, axis=1)
    times_s = unwrap_midnight(times_s) if time_base is TimeBase.TIME_OF_DAY else times_s
    fixes, name = Fixes(latitude_deg, longitude_deg, [times_s], time_base), _describe(list(found))
    times_s = choose_times(fixes, near_s)
    kept = usable_fixes(name, fixes, times_s)
    ecef_m = to_ecef(latitude_deg[kept], longitude_deg[kept])
    return GpsLog(name, times_s[kept], ecef_m, time_base), len(found)


def _describe(files: Sequence[Path]) -> str:
    return f"{files[0]} to {files[-1].name}" if files[1:] else str(files[0])
