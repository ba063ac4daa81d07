"""Makes drives of a folder of photographs, by the times and the lens in their EXIF."""

import math
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL.ExifTags import GPS, IFD, Base

from edgecrack.surveying.footage.clips import off_zone_s, real_time, time_in_name
from edgecrack.surveying.footage.drive import LONG_PAUSE_S, Drive, DriveFrame, left_out
from edgecrack.surveying.footage.lens import as_number, photo_hfov_deg
from edgecrack.surveying.gps.fixes import DAY_S
from edgecrack_runtime.arrays import Doubles, RgbImage, Size, image_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import IMAGE_ERRORS, open_image, read_image
from edgecrack_runtime.sources.listing import describe_skipped, list_images

_PAUSE_STEPS, _LONG_PAUSE_STEPS = 2.5, 10
"""In multiples of the usual time between two photographs."""
_MAX_FIX_AGE_S = 5
"""A photograph's GPS time is that of the last fix."""


@dataclass(frozen=True)
class _Photograph:
    path: Path
    camera: tuple[Size, float | None, str]
    """The upright size, the horizontal field of view, and the model."""
    taken_at_s: float | None
    clock_is_utc: bool
    to_gps_s: float | None
    """What must be added to its time to give its GPS time."""


def photo_drives(folder: Path) -> list[Drive]:
    """One drive for each camera and outing, oldest first."""
    if not folder.is_dir():
        problem = "is not a folder of photographs" if folder.exists() else "does not exist"
        raise EdgecrackError(f"{folder} {problem}.")
    errors, by_camera = [], defaultdict(list)
    for path in list_images(folder):
        try:
            photograph = _read_header(path)
            by_camera[photograph.camera].append(photograph)
        except (EdgecrackError, *IMAGE_ERRORS) as error:
            errors.append(f"{path} cannot be read as an image: {error}")
    skipped = describe_skipped(folder)
    outings = [outing for own in by_camera.values() for outing in _outings(own)]
    drives: list[Drive] = [PhotoDrive(*each) for each in outings if len(each[0]) > 1]
    if not drives:
        problem = f"{folder} holds no two photographs that one camera took in a row."
        raise EdgecrackError("\n".join([problem, *errors[:5], *skipped]))
    drives.sort(key=lambda each: each.recorded_at_s or math.inf)
    lone = [Path(own[0].path.name) for own, _ in outings if len(own) == 1]
    drives[0].errors += [_without_folder(each, folder) for each in errors]
    drives[0].warnings += [each.replace(f" in {folder}:", ":", 1) for each in skipped]
    drives[0].warnings += left_out(lone, "no other photograph is of that time, size and lens")
    return drives


class PhotoDrive(Drive):
    is_photographs = True

    def __init__(self, photographs: Sequence[_Photograph], times_s: Doubles) -> None:
        self._paths, self._times_s = [each.path for each in photographs], times_s - times_s[0]
        self.frame_size, self.hfov_deg, _ = photographs[0].camera
        self.rate = 1 / float(np.median(np.diff(times_s)))
        self.labels, self.expected_frames = [str(self._paths[0].parent)], len(photographs)
        self.errors, self.warnings = [], []
        dated = [each for each in photographs if each.taken_at_s]
        self.recorded_at_s = float(times_s[0]) if dated else None
        self.clock_is_utc = bool(dated) and all(each.clock_is_utc for each in dated)
        to_gps_s = [each.to_gps_s for each in dated if each.to_gps_s is not None]
        if self.recorded_at_s and to_gps_s and not self.clock_is_utc:
            offset_s = float(np.median(to_gps_s))
            age_s = off_zone_s(offset_s)
            self.recorded_at_s += offset_s - (age_s if abs(age_s) <= _MAX_FIX_AGE_S else 0)
            self.clock_is_utc = True

    @property
    def clips(self) -> list[tuple[Path, float]]:
        return list(zip(self._paths, self._times_s.tolist(), strict=True))

    @property
    def duration_s(self) -> float:
        return float(self._times_s[-1])

    def first_frame(self) -> RgbImage:
        for frame in self.frames():
            return frame.image
        raise EdgecrackError("\n".join(self.errors[:5]))

    def frames(self) -> Generator[DriveFrame, None, None]:
        previous = -1
        for index in range(len(self._paths)):
            gap_s = self._times_s[index] - self._times_s[max(0, previous)]
            is_late = bool(index > previous + 1 or gap_s * self.rate > _PAUSE_STEPS)
            try:
                yield self._frame(index, after_pause=is_late and previous >= 0)
                previous = index
            except EdgecrackError as error:
                text = _without_folder(str(error), self._paths[index].parent)
                if text not in self.errors:
                    self.errors.append(text)

    def bursts(self, count: int, offsets: Sequence[int]) -> Iterator[list[DriveFrame]]:
        total, read = len(self._paths), dict[int, DriveFrame]()
        last = max(0, total - 1 - max(offsets))
        for first in np.unique(np.linspace(0, last, count).round().astype(int)).tolist():
            indices = [first + offset for offset in offsets if first + offset < total]
            with suppress(EdgecrackError):
                read = {index: read.get(index) or self._frame(index) for index in indices}
                if len(read) >= min(2, len(offsets)):
                    yield list(read.values())

    def _frame(self, index: int, after_pause: bool = False) -> DriveFrame:
        path = self._paths[index]
        if image_size(image := read_image(path)) != self.frame_size:
            raise EdgecrackError(f"{path} is not of the size that its header states.")
        return DriveFrame(image, float(self._times_s[index]), path.name, 0.0, after_pause)


def _outings(photographs: Sequence[_Photograph]) -> Iterator[tuple[list[_Photograph], Doubles]]:
    """Takes them in the order of their names, and yields them by time, with times that increase."""
    places = np.arange(len(photographs))
    dated = {n: each.taken_at_s for n, each in enumerate(photographs) if each.taken_at_s}
    if len(set(dated.values())) < 2:
        yield list(photographs), next(iter(dated.values()), 0) + places.astype(float)
        return
    stamps_s = np.interp(places, list(dated), list(dated.values()))
    order = np.argsort(stamps_s, kind="stable")
    distinct_s, firsts, counts = np.unique(stamps_s[order], return_index=True, return_counts=True)
    steps_s = np.diff(distinct_s)
    usual_s = float(np.quantile(np.diff(np.unique([*dated.values()])), 0.5, method="lower"))
    # Photographs with one stamp share the time until the next. Without sub-seconds, that is usual.
    room_s = np.minimum(np.append(steps_s, usual_s), min(usual_s, LONG_PAUSE_S))
    times_s = stamps_s[order] + (places - firsts.repeat(counts)) * (room_s / counts).repeat(counts)
    is_long = np.diff(times_s) > max(LONG_PAUSE_S, _LONG_PAUSE_STEPS * min(usual_s, LONG_PAUSE_S))
    for part in np.split(places, np.flatnonzero(is_long) + 1):
        yield [photographs[n] for n in order[part]], times_s[part]


def _read_header(path: Path) -> _Photograph:
    with open_image(path) as image:
        exif = image.getexif()
        tags, gps = {**exif, **exif.get_ifd(IFD.Exif)}, exif.get_ifd(IFD.GPSInfo)
        # Pillow gives a TIFF's size as that of the upright picture.
        is_turned = exif.get(Base.Orientation) in (5, 6, 7, 8) and image.format != "TIFF"
        size = Size(*image.size[:: -1 if is_turned else 1])

    def text(tag: Base) -> str:
        return str(tags.get(tag, "")).strip("\0 ")

    stamp = text(Base.DateTimeOriginal) or text(Base.DateTimeDigitized)
    zone = text(Base.OffsetTimeOriginal).strip(": ")  # An unknown one is blanks around a colon.
    taken_at_s = _exif_time(stamp + zone)
    is_utc = bool(taken_at_s and zone)
    taken_at_s = taken_at_s or _exif_time(stamp)
    if taken_at_s and re.fullmatch(r"[0-9]+", fraction := text(Base.SubsecTimeOriginal)):
        taken_at_s += float(f"0.{fraction}")

    to_gps_s, clock = None, gps.get(GPS.GPSTimeStamp)
    if isinstance(clock, tuple) and len(clock) == 3 and any(map(as_number, clock)):
        of_day_s = 3600 * as_number(clock[0]) + 60 * as_number(clock[1]) + as_number(clock[2])
        day_s = _exif_time(str(gps.get(GPS.GPSDateStamp, "")).strip("\0 "))
        if day_s and not taken_at_s:
            taken_at_s, is_utc = day_s + of_day_s, True
        elif day_s and taken_at_s:
            to_gps_s = day_s + of_day_s - taken_at_s
        elif taken_at_s:
            to_gps_s = (of_day_s - taken_at_s + DAY_S / 2) % DAY_S - DAY_S / 2

    # Mapillary's apps keep the time in the description.
    described = re.search(r'"MAPCaptureTime": ?"([0-9_]{19})_([0-9]+)', text(Base.ImageDescription))
    if not taken_at_s and described and (whole_s := time_in_name(described[1])):
        taken_at_s = whole_s + float(f"0.{described[2]}")
    taken_at_s = taken_at_s or time_in_name(path.stem)
    hfov_deg = photo_hfov_deg(tags, size)
    return _Photograph(path, (size, hfov_deg, text(Base.Model)), taken_at_s, is_utc, to_gps_s)


def _exif_time(text: str) -> float | None:
    return real_time(re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text))


def _without_folder(text: str, folder: Path) -> str:
    """The report must not name the user's folders."""
    return text.replace(str(folder / "x")[:-1], "")
