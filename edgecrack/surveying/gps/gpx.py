"""Reads the track points or route points of a GPX file."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from edgecrack.surveying.gps.fixes import Fixes, parse_iso_time
from edgecrack_runtime.errors import EdgecrackError

_TRUNCATION_CODES = {3, 5, 6}
"""Expat's codes for a file that ends too soon, as it does when a logger loses power."""


def is_gpx(file: Path, head: bytes) -> bool:
    return b"<gpx" in head or file.suffix.lower() == ".gpx"


def read_gpx(file: Path) -> Fixes:
    rows, points = [], 0
    try:
        for _, element in ElementTree.iterparse(file):
            if element.tag.rpartition("}")[2] not in ("trkpt", "rtept"):
                continue
            points += 1
            time = (element.findtext("{*}time") or "").strip()
            if time and element.findtext("{*}fix") != "none":
                rows.append(_parse_point(element, time, f"{file}, point {points},"))
            element.clear()
    except ElementTree.ParseError as error:
        if error.code not in _TRUNCATION_CODES or not rows:
            raise EdgecrackError(f"{file} is not valid GPX: {error}.") from error
    except (LookupError, ValueError) as error:
        raise EdgecrackError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    if not rows:
        found = f"{points} points, but no times" if points else "no track"
        raise EdgecrackError(f"{file} holds {found}. It must be a recording of the drive.")
    latitude_deg, longitude_deg, times_s = np.array(rows).T
    return Fixes(latitude_deg, longitude_deg, [times_s])


def _parse_point(point: ElementTree.Element, time: str, where: str) -> tuple[float, float, float]:
    if (time_s := parse_iso_time(time)) is None:
        raise EdgecrackError(f"{where} has the time {time!r}, not one like 2026-05-31T14:03:00Z.")
    try:
        latitude, longitude = (float(point.attrib[n].replace(",", ".")) for n in ("lat", "lon"))
    except (KeyError, ValueError) as error:
        raise EdgecrackError(f"{where} lacks a number for lat or lon.") from error
    return latitude, longitude, time_s
