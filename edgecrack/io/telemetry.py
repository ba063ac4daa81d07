"""The positions that a camera records: inside a video, in subtitles beside it, or in a photograph.

mapillary_tools, of the [survey] extra, reads GoPro, CAMM and BlackVue telemetry. ExifTool, if it is
on the PATH, reads that of other dashcams. Neither is started for a video that shows no sign of GPS.
"""

import logging
import os
import re
import shutil
import subprocess
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from PIL.ExifTags import GPS, IFD

from edgecrack.io.text_files import SizeLimit, check_size
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.sources.decoding import open_container
from edgecrack_runtime.sources.images import IMAGE_ERRORS, open_image

log = logging.getLogger(__name__)

_SUBTITLE_LIMIT = SizeLimit(500, "subtitles")
_MAX_DILUTION = 10
"""Above this dilution of precision, a receiver's position may be off by a street."""
_MAX_FIX_INTERVAL_S = 1.5
"""Receivers give a fix each second, or more often."""
_ZONE_STEP_S = 900

_SEARCHED_BYTES = 4 << 20
"""At each end of a file. Its index lies at one, and a dashcam's first fix near the start."""
_GPS_BOXES = (b"gps ", b"GPS ", b"gps0", b"gpmd", b"camm", b"djmd")
_GPS_MARKS = (
    b"freeGPS ",
    b"LIGOGPSINFO",
    rb"\$G[PN]RMC,",
    rb"(?s)GC\0.\0\0\x01\xbf",  # Novatek, in MPEG-TS
    re.escape(bytes.fromhex("9b630f8d637440ec8204bc5ff5091728")),  # Garmin
    b"8db42d694ccc418790edff439fe026bf",  # Insta360
)
_PHONE_HANDLERS = ("Core Media", "MetaHandle", "MetadHandle")
"""Phones add streams of metadata that hold no positions."""

_DEGREES = r"\s*([-+]?\d{1,3}(?:\.\d+)?)\s*"
_SRT_NAMED = re.compile(rf"latitude\s*:{_DEGREES}\W*longt?itude\s*:{_DEGREES}")
_SRT_TUPLE = re.compile(rf"GPS ?\({_DEGREES},{_DEGREES},\s*[-+\d.]+(M?)")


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


@dataclass(frozen=True)
class Geotag:
    latitude_deg: float
    longitude_deg: float
    time_s: float | None
    """The Unix time of the fix, by the satellites' clock."""


class _Sample(NamedTuple):
    latitude_deg: float
    longitude_deg: float
    video_time_s: float | None
    utc_s: float | None


def read_telemetry(video: Path, warn: Callable[[str], object] = log.warning) -> Telemetry | None:
    """The GPS inside a video, or in DJI's subtitles beside it.

    If there is some that cannot be read, `warn` is told why.
    """
    problem = None
    with suppress(OSError):
        status = video.stat()
        telemetry, problem = _read_embedded(video.absolute(), status.st_size, status.st_mtime_ns)
        if telemetry:
            return telemetry
    for subtitles in find_sidecars(video, [".srt"]):
        try:
            if telemetry := read_subtitles(subtitles):
                return telemetry
        except EdgecrackError as error:
            problem = str(error)
    if problem:
        warn(problem)
    return None


def find_sidecars(video: Path, suffixes: Sequence[str]) -> list[Path]:
    """The files beside a video that have its name and one of the suffixes, in any letter case."""
    wanted = [(name + s).casefold() for s in suffixes for name in (video.stem, video.name)]
    names = []
    with suppress(OSError), os.scandir(video.parent) as entries:
        names = [e.name for e in entries if e.name.casefold() in wanted and e.is_file()]
    names.sort(key=lambda name: (wanted.index(name.casefold()), not name.startswith(video.stem)))
    return [video.parent / name for name in names]


def read_subtitles(file: Path) -> Telemetry | None:
    """The positions in a DJI drone's SRT file. Its dates are local time, so they are not used."""
    samples = []
    try:
        check_size(file, _SUBTITLE_LIMIT)
        with open_container(str(file.absolute()), format="srt") as subtitles:
            for cue in subtitles.demux():
                if cue.pts is not None and (found := _dji_position(bytes(cue).decode("latin-1"))):
                    samples.append(_Sample(*found, cue.pts / 1000, None))
    except (OSError, av.FFmpegError) as error:
        raise EdgecrackError(f"{file} cannot be read as subtitles: {error.strerror}.") from error
    return _assemble(samples)


def _dji_position(text: str) -> tuple[float, float] | None:
    if found := _SRT_NAMED.search(text):
        return float(found[1]), float(found[2])
    if found := _SRT_TUPLE.search(text):
        # A Matrice writes GPS(latitude,longitude,0.0M), and the others GPS(longitude,latitude,19).
        first, second = float(found[1]), float(found[2])
        return (first, second) if found[3] or abs(second) > 90 else (second, first)
    return None


def read_geotag(photo: Path) -> Geotag | None:
    """The position in a photograph's EXIF tags, unless it was taken without a fix."""
    try:
        with warnings.catch_warnings(), open_image(photo) as image:
            warnings.simplefilter("ignore")  # Pillow warns of each damaged tag.
            # Pillow would decode a whole PNG to look for tags after its pixels.
            if image.format == "PNG" and "exif" not in image.info:
                return None
            tags = image.getexif().get_ifd(IFD.GPSInfo)
        latitude = _exif_degrees(tags[GPS.GPSLatitude], tags.get(GPS.GPSLatitudeRef), "S")
        longitude = _exif_degrees(tags[GPS.GPSLongitude], tags.get(GPS.GPSLongitudeRef), "W")
    except (*IMAGE_ERRORS, EdgecrackError, TypeError, ZeroDivisionError):
        return None
    if tags.get(GPS.GPSStatus) == "V" or not _on_earth(latitude, longitude):
        return None
    time_s = None
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        day_s = _unix_time(f"{tags[GPS.GPSDateStamp][:10]} 00:00:00")
        time_of_day_s = 3600 * _sexagesimal(tags[GPS.GPSTimeStamp])
        if day_s and 0 <= time_of_day_s <= 86_400:
            time_s = round(day_s + time_of_day_s, 3)
    return Geotag(latitude, longitude, time_s)


def _exif_degrees(value: Any, side: object, negative_side: str) -> float:
    degrees = _sexagesimal(value)
    return -abs(degrees) if negative_side in str(side).upper() else degrees


def _sexagesimal(value: Any) -> float:
    """Some cameras put the fraction in the minutes, and write the seconds as 0/0."""
    whole, *parts = map(float, value if isinstance(value, tuple) else [value])
    return whole + float(sum(np.nan_to_num(part) / 60**n for n, part in enumerate(parts, 1)))


def _on_earth(latitude_deg: float, longitude_deg: float) -> bool:
    """Receivers without a fix report the position 0, 0."""
    return (
        abs(latitude_deg) <= 90 and abs(longitude_deg) <= 180 and any((latitude_deg, longitude_deg))
    )


def _unix_time(text: object) -> float | None:
    """Of a time in UTC as EXIF, ExifTool and FFmpeg write it."""
    if found := re.match(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d):(\d\d):(\d\d(\.\d+)?)", str(text)):
        year, month, day, hour, minute = map(int, found.groups()[:5])
        with suppress(ValueError):
            start = datetime(year, month, day, hour, minute, tzinfo=timezone.utc)
            return start.timestamp() + float(found[6])
    return None


@lru_cache(maxsize=256)
def _read_embedded(video: Path, *version: int) -> tuple[Telemetry | None, str | None]:
    """The telemetry, or what kept it from being read. A survey asks several times for each clip."""
    try:
        with open_container(str(video)) as container:
            duration_s = (container.duration or 0) / av.time_base
            stamp_s = _unix_time(container.metadata.get("creation_time"))
            is_transport_stream = container.format.name == "mpegts"
            handlers = [
                stream.metadata.get("handler_name", "")
                for stream in container.streams
                if stream.type not in ("video", "audio") and "timecode" not in stream.metadata
            ]
    except av.FFmpegError:
        return None, None
    marked = any("GoPro MET" in handler for handler in handlers) or _has_gps_marks(video)
    if not marked and all(any(p in handler for p in _PHONE_HANDLERS) for handler in handlers):
        return None, None
    samples, problem = None, None
    if marked:
        try:
            samples = _read_with_mapillary_tools(video)
        except EdgecrackError as error:
            problem = str(error)
    if samples is None and (exiftool := shutil.which("exiftool")):
        try:
            samples = _read_with_exiftool(exiftool, video, is_transport_stream)
        except EdgecrackError as error:
            problem = str(error)
    if samples is None and marked and not problem:
        problem = (
            f"{video} seems to hold GPS of a kind that only ExifTool reads. Install it from "
            "exiftool.org, or with: sudo apt install libimage-exiftool-perl"
        )
    return _assemble(samples or [], duration_s, stamp_s), problem


def _has_gps_marks(video: Path) -> bool:
    with video.open("rb") as file:
        data = file.read(_SEARCHED_BYTES)
        file.seek(max(len(data), video.stat().st_size - _SEARCHED_BYTES))
        data += file.read()
    # Four letters also occur by chance, but hardly ever after the size of a box.
    boxes = (found.start() for name in _GPS_BOXES for found in re.finditer(name, data))
    return any(at >= 4 and data[at - 4] == 0 and data[at - 3] < 16 for at in boxes) or any(
        re.search(mark, data) for mark in _GPS_MARKS
    )


def _read_with_mapillary_tools(video: Path) -> list[_Sample] | None:
    """None if the telemetry is of none of the kinds that it knows."""
    require_extra("survey", f"Reading the GPS inside {video}")
    from mapillary_tools.blackvue_parser import extract_blackvue_info
    from mapillary_tools.camm.camm_parser import extract_camm_info
    from mapillary_tools.gpmf.gpmf_parser import extract_gopro_info

    def has_fix(point: Any) -> bool:
        return (not point.fix or point.fix.value) and (point.precision or 0) <= 100 * _MAX_DILUTION

    try:
        with video.open("rb") as file:
            if file.read(8)[4:] != b"ftyp":
                return None
            file.seek(0)
            if gopro := extract_gopro_info(file):
                return [
                    _Sample(p.lat, p.lon, p.time, p.epoch_time) for p in gopro.gps if has_fix(p)
                ]
            file.seek(0)
            if camm := extract_camm_info(file):
                # Its `time_gps_epoch` counts from 1970 in some cameras, and from 1980 in others.
                fixes = (p for p in camm.gps + camm.mini_gps if getattr(p, "gps_fix_type", 3))
                return [_Sample(p.lat, p.lon, p.time, None) for p in fixes]
            file.seek(0)
            if blackvue := extract_blackvue_info(file):
                return [
                    _Sample(p.lat, p.lon, None, p.epoch_time) for p in blackvue.gps if has_fix(p)
                ]
    except Exception as error:  # Its parsers let through whatever damaged data makes Python raise.
        raise EdgecrackError(f"The GPS inside {video} is damaged, and was not read.") from error
    return None


def _read_with_exiftool(exiftool: str, video: Path, is_transport_stream: bool) -> list[_Sample]:
    """`video` is absolute, so its name cannot be taken for an option."""
    tags = ["GPSLatitude", "GPSLongitude", "GPSDateTime", "GPSMeasureMode", "GPSStatus"]
    command = [
        *(exiftool, "-config", "", "-api", "LargeFileSupport=1", "-args", "-a", "-n", "-G3"),
        "-ee3" if is_transport_stream else "-ee",  # Only -ee3 reads a transport stream to its end.
        *(f"-{tag}" for tag in [*tags, "SampleTime", "Warning"]),
        str(video),
    ]
    try:
        printed = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60 + video.stat().st_size / 2e6,
            check=True,
        ).stdout.decode("latin-1")
    except (OSError, subprocess.SubprocessError) as error:
        raise EdgecrackError(f"ExifTool failed to read the GPS inside {video}.") from error
    if re.search(r":Warning=.*(crypt|scrambl|obfuscat)", printed):
        raise EdgecrackError(
            f"The GPS inside {video} is encrypted. Export it as GPX with the camera maker's player."
        )
    records: dict[str, dict[str, str]] = {}
    # Each Doc is one fix. The group Main has only the place where the video was taken.
    for group, tag, value in re.findall(r"(?m)^-(Doc[\d-]+):(\w+)=(.*\S)", printed):
        records.setdefault(group, {}).setdefault(tag, value)
    samples = []
    for record in records.values():
        if record.get("GPSStatus") != "V" and record.get("GPSMeasureMode") not in ("0", "1"):
            with suppress(KeyError, ValueError):
                position = float(record["GPSLatitude"]), float(record["GPSLongitude"])
                time_s = float(record["SampleTime"]) if "SampleTime" in record else None
                samples.append(_Sample(*position, time_s, _unix_time(record.get("GPSDateTime"))))
    if "Approximating GPSDateTime" in printed:
        return _without_utc(samples)
    return samples


def _without_utc(samples: list[_Sample]) -> list[_Sample]:
    """For a UTC that ExifTool made of the camera's stamp. Only its differences are right."""
    first_s = min((each.utc_s for each in samples if each.utc_s), default=0)
    return [
        _Sample(latitude, longitude, utc_s - first_s if time_s is None and utc_s else time_s, None)
        for latitude, longitude, time_s, utc_s in samples
    ]


def _assemble(
    samples: list[_Sample], duration_s: float = 0, stamp_s: float | None = None
) -> Telemetry | None:
    """Puts the samples on the video's clock. `stamp_s` is its creation time by the camera."""
    rows = np.array([each for each in samples if _on_earth(*each[:2])], float).reshape(-1, 4)
    times_s, utc_s = rows[:, 2], rows[:, 3]
    started_at_s, speed_up, synchronized = None, 1.0, True
    if (dated := np.isfinite(utc_s)).any():
        if (both := dated & np.isfinite(times_s)).any():
            started_at_s, speed_up = _fit_clock(times_s[both], utc_s[both])
        else:
            started_at_s, speed_up, synchronized = _infer_start(utc_s[dated], duration_s, stamp_s)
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
        speed_up = float(np.median(real_s / video_s)) if differs else 1.0
    return float(np.median(utc_s - speed_up * times_s)), speed_up


def _infer_start(
    utc_s: Doubles, duration_s: float, stamp_s: float | None
) -> tuple[float, float, bool]:
    """The start, the speed-up and whether they are certain, for fixes that have only their UTC.

    Fixes that span the video start with it. If the receiver had none for a part of it, the camera's
    stamp tells which, since a dashcam sets its clock by GPS and errs only by its time zone.
    """
    utc_s = np.unique(utc_s)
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
