"""The horizontal field of view of the upright picture, where a file's metadata settles it."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL.ExifTags import Base

from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import require_extra

_FILM_DIAGONAL_MM = math.hypot(36, 24)


def photo_hfov_deg(exif: Mapping[int, Any], size: Size) -> float | None:
    """After a crop or a digital zoom, the focal length may no longer be that of the picture."""
    short, long = sorted(
        as_number(exif.get(n)) for n in (Base.ExifImageWidth, Base.ExifImageHeight)
    )
    is_cropped = short and abs(long / short - max(size) / min(size)) > 0.02
    if is_cropped or as_number(exif.get(Base.DigitalZoomRatio)) > 1.01:
        return None
    return _from_35mm(as_number(exif.get(Base.FocalLengthIn35mmFilm)), size)


def video_hfov_deg(video: Path, tags: Mapping[str, str], size: Size) -> float | None:
    if "GoPro" in tags.get("handler_name", ""):
        return _from_gopro_settings(video, size)
    focal = tags.get("com.apple.quicktime.camera.focal_length.35mm_equivalent", "")
    return _from_35mm(as_number(focal.removesuffix("mm")), size)


def as_number(value: Any) -> float:
    """A tag's value, or 0 if it is missing, 0/0 or no number."""
    with suppress(TypeError, ValueError, ZeroDivisionError):
        return number if math.isfinite(number := float(value)) else 0.0
    return 0.0


def _from_35mm(focal_mm: float, size: Size) -> float | None:
    """A 35 mm equivalent focal length refers to the sensor's diagonal.

    A picture wider than 3:2 was cut from the sensor, and kept its long side. How a square one or a
    panorama was made is not known.
    """
    aspect = max(size) / min(size)
    if not (10 <= focal_mm <= 200 and 1.2 <= aspect <= 1.8):
        return None
    long_side_mm = _FILM_DIAGONAL_MM / math.hypot(1, 1 / min(aspect, 1.5))
    return math.degrees(2 * math.atan(long_side_mm * size.width / max(size) / (2 * focal_mm)))


def _from_gopro_settings(video: Path, size: Size) -> float | None:
    """Only for the Linear lens. The others are fisheyes, which one angle does not describe."""
    require_extra("survey", f"Reading the settings inside {video}")
    from mapillary_tools.gpmf.gpmf_parser import KLV
    from mapillary_tools.mp4.simple_mp4_parser import parse_mp4_data_first

    # The parsers let through whatever missing or damaged data makes Python raise.
    with suppress(Exception), video.open("rb") as file:
        device = KLV.parse(parse_mp4_data_first(file, [b"moov", b"udta", b"GPMF"]))
        settings = {each["key"]: each["data"] for each in device["data"]}
        diagonal_deg = settings[b"ZFOV"][0][0]
        is_zoomed = settings.get(b"DZOM") == [b"Y"] and settings[b"DZST"][0][0]
        if settings[b"VFOV"] == [b"L"] and not is_zoomed and 20 < diagonal_deg < 140:
            half_width = math.tan(math.radians(diagonal_deg / 2)) * size.width / math.hypot(*size)
            return math.degrees(2 * math.atan(half_width))
    return None
