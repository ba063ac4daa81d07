"""The position and the satellites' time in a photograph's EXIF tags."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL.ExifTags import GPS, IFD

from edgecrack.io.telemetry.samples import on_earth, unix_time
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import IMAGE_ERRORS, open_image


@dataclass(frozen=True)
class Geotag:
    latitude_deg: float
    longitude_deg: float
    time_s: float | None
    """The Unix time of the fix, by the satellites' clock."""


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
    if tags.get(GPS.GPSStatus) == "V" or not on_earth(latitude, longitude):
        return None
    time_s = None
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        day_s = unix_time(f"{tags[GPS.GPSDateStamp][:10]} 00:00:00")
        time_of_day_s = 3600 * _sexagesimal(tags[GPS.GPSTimeStamp])
        if day_s and 0 <= time_of_day_s <= 86_400:
            time_s = round(day_s + time_of_day_s, 3)
    return Geotag(latitude, longitude, time_s)


def _exif_degrees(value: Any, side: object, negative_side: str) -> float:
    degrees = _sexagesimal(value)
    return -abs(degrees) if negative_side in str(side).upper() else degrees


def _sexagesimal(value: Any) -> float:
    """Some cameras put the fraction in the minutes, and write the seconds as 0/0."""
    whole, *parts = value if isinstance(value, tuple) else [value]
    given = ((n, part) for n, part in enumerate(parts, 1) if getattr(part, "denominator", 1))
    return float(whole) + sum(float(part) / 60.0**n for n, part in given)
