"""The positions that a camera records: inside a video, in subtitles beside it, or in a photograph.

`embedded` and `read_subtitles` find a video's fixes, and `samples` puts them on its clock.
`geotags` reads photographs.
"""

import logging
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import av

from edgecrack.io.telemetry.embedded import read_embedded
from edgecrack.io.telemetry.geotags import Geotag, read_geotag
from edgecrack.io.telemetry.samples import Sample, Telemetry, assemble
from edgecrack.io.text_files import SizeLimit, check_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.decoding import open_container

__all__ = [
    "Geotag",
    "Telemetry",
    "find_sidecars",
    "has_gps_records",
    "read_geotag",
    "read_subtitles",
    "read_telemetry",
]

log = logging.getLogger(__name__)

_SUBTITLE_LIMIT = SizeLimit(500, "subtitles")
_DEGREES = r"\s*([-+]?\d{1,3}(?:\.\d+)?)\s*"
_SRT_NAMED = re.compile(rf"latitude\s*:{_DEGREES}\W*longt?itude\s*:{_DEGREES}")
_SRT_TUPLE = re.compile(rf"GPS ?\({_DEGREES},{_DEGREES},\s*[-+\d.]+(M?)")


def read_telemetry(video: Path, warn: Callable[[str], object] = log.warning) -> Telemetry | None:
    """The GPS inside a video, or in DJI's subtitles beside it.

    If there is some that cannot be read, `warn` is told why.
    """
    telemetry, problem, _ = read_embedded(video)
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


def has_gps_records(video: Path) -> bool:
    """Whether the camera logs GPS in the video or in its subtitles, with or without a fix."""
    with suppress(EdgecrackError):
        subtitles = find_sidecars(video, [".srt"])
        return read_embedded(video).has_records or any(map(_subtitle_samples, subtitles))
    return False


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
    return assemble(_subtitle_samples(file))


def _subtitle_samples(file: Path) -> list[Sample]:
    samples = []
    try:
        check_size(file, _SUBTITLE_LIMIT)
        with open_container(str(file.absolute()), format="srt") as subtitles:
            for cue in subtitles.demux():
                if cue.pts is not None and (found := _dji_position(bytes(cue).decode("latin-1"))):
                    samples.append(Sample(*found, cue.pts / 1000, None))
    except (OSError, av.FFmpegError) as error:
        raise EdgecrackError(f"{file} cannot be read as subtitles: {error.strerror}.") from error
    return samples


def _dji_position(text: str) -> tuple[float, float] | None:
    if found := _SRT_NAMED.search(text):
        return float(found[1]), float(found[2])
    if found := _SRT_TUPLE.search(text):
        # A Matrice writes GPS(latitude,longitude,0.0M), and the others GPS(longitude,latitude,19).
        first, second = float(found[1]), float(found[2])
        return (first, second) if found[3] or abs(second) > 90 else (second, first)
    return None
