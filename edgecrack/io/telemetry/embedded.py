"""Reads the GPS inside a video.

mapillary_tools, of the [survey] extra, reads GoPro, CAMM and BlackVue telemetry. ExifTool, if it is
on the PATH, reads that of other dashcams. Neither is started for a video that shows no sign of GPS.
"""

import re
import shutil
import subprocess
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import av

from edgecrack.io.telemetry.samples import Sample, Telemetry, assemble, unix_time
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.sources.decoding import last_values, open_container

_MAX_DILUTION = 10
"""Above this dilution of precision, a receiver's position may be off by a street."""
_MAX_SAMPLES, _MAX_SAMPLE_BYTES = 20_000_000, 1 << 20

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


class Embedded(NamedTuple):
    telemetry: Telemetry | None = None
    problem: str | None = None
    """What kept it from being read."""
    has_records: bool = False
    """Whether the file has a place for GPS, even if that holds no fix."""


def read_embedded(video: Path) -> Embedded:
    with suppress(OSError):
        status = video.stat()
        return _read_version(video.absolute(), status.st_size, status.st_mtime_ns)
    return Embedded()


@lru_cache(maxsize=256)
def _read_version(video: Path, *version: int) -> Embedded:
    """Cached, since a survey asks several times for each clip."""
    try:
        with open_container(str(video)) as container:
            duration_s = (container.duration or 0) / av.time_base
            stamp_s = unix_time(last_values(container.metadata).get("creation_time"))
            is_transport_stream = container.format.name == "mpegts"
            handlers = [
                stream.metadata.get("handler_name", "")
                for stream in container.streams
                if stream.type not in ("video", "audio") and "timecode" not in stream.metadata
            ]
    except av.FFmpegError:
        return Embedded()
    marked = any("GoPro MET" in handler for handler in handlers) or _has_gps_marks(video)
    if not marked and all(any(p in handler for p in _PHONE_HANDLERS) for handler in handlers):
        return Embedded()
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
    return Embedded(assemble(samples or [], duration_s, stamp_s), problem, marked or bool(samples))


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


def _read_with_mapillary_tools(video: Path) -> list[Sample] | None:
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
            _check_sample_tables(video)
            file.seek(0)
            if gopro := extract_gopro_info(file):
                return [Sample(p.lat, p.lon, p.time, p.epoch_time) for p in gopro.gps if has_fix(p)]
            file.seek(0)
            if camm := extract_camm_info(file):
                # Its `time_gps_epoch` counts from 1970 in some cameras, and from 1980 in others.
                fixes = (p for p in camm.gps + camm.mini_gps if getattr(p, "gps_fix_type", 3))
                return [Sample(p.lat, p.lon, p.time, None) for p in fixes]
            file.seek(0)
            if blackvue := extract_blackvue_info(file):
                return [
                    Sample(p.lat, p.lon, None, p.epoch_time) for p in blackvue.gps if has_fix(p)
                ]
    except Exception as error:  # Its parsers let through whatever damaged data makes Python raise.
        raise EdgecrackError(f"The GPS inside {video} is damaged, and was not read.") from error
    return None


def _check_sample_tables(video: Path) -> None:
    """mapillary_tools trusts the counts in the index, so one wrong byte there would fill memory."""
    from mapillary_tools.mp4.mp4_sample_parser import MovieBoxParser, STBLBoxlistConstruct

    max_count = min(video.stat().st_size // 8, _MAX_SAMPLES)
    for track in MovieBoxParser.parse_file(video).extract_tracks():
        if any(d["format"] in (b"gpmd", b"camm") for d in track.extract_sample_descriptions()):
            tables = {
                box["type"]: box["data"] for box in STBLBoxlistConstruct.parse(track.stbl_data)
            }
            sizes = tables[b"stsz"]
            runs = [
                run for name in (b"stts", b"ctts") if name in tables for run in tables[name].entries
            ]
            count = max(sizes.sample_count, sum(run.sample_count for run in runs))
            if count > max_count or max(sizes.entries or [sizes.sample_size]) > _MAX_SAMPLE_BYTES:
                raise ValueError("The index does not fit the file.")


def _read_with_exiftool(exiftool: str, video: Path, is_transport_stream: bool) -> list[Sample]:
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
                samples.append(Sample(*position, time_s, unix_time(record.get("GPSDateTime"))))
    if "Approximating GPSDateTime" in printed:
        return _without_utc(samples)
    return samples


def _without_utc(samples: list[Sample]) -> list[Sample]:
    """For a UTC that ExifTool made of the camera's stamp. Only its differences are right."""
    first_s = min((each.utc_s for each in samples if each.utc_s), default=0)
    return [
        Sample(latitude, longitude, utc_s - first_s if time_s is None and utc_s else time_s, None)
        for latitude, longitude, time_s, utc_s in samples
    ]
