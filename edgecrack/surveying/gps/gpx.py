"""Reads the track points of a GPX file or, if none has a time, its route points or waypoints."""

from pathlib import Path

import numpy as np

from edgecrack.surveying.gps.fixes import Fixes, require_iso_time
from edgecrack.surveying.gps.xml_elements import read_elements
from edgecrack_runtime.errors import EdgecrackError

_POINTS = ("trkpt", "rtept", "wpt")


def is_gpx(file: Path, head: bytes) -> bool:
    return b"<gpx" in head or file.suffix.lower() == ".gpx"


def read_gpx(file: Path) -> Fixes:
    points: dict[str, list[dict[str, str]]] = {name: [] for name in _POINTS}
    children: dict[str, str] = {}
    for (*_, parent, name), attributes, text in read_elements(file, file.read_bytes(), "GPX"):
        if name in points:
            points[name].append(attributes | children)
            children = {}
        elif parent in points and name in ("time", "fix"):
            children[name] = text
    for of_one_kind in points.values():
        if rows := [
            _parse_point(point, f"{file}, point {number},")
            for number, point in enumerate(of_one_kind, 1)
            if point.get("time") and point.get("fix") != "none"
        ]:
            latitude_deg, longitude_deg, times_s = np.array(rows).T
            return Fixes(latitude_deg, longitude_deg, [times_s])
    count = sum(map(len, points.values()))
    found = f"{count} points, but no times" if count else "no track"
    raise EdgecrackError(f"{file} holds {found}. It must be a recording of the drive.")


def _parse_point(point: dict[str, str], where: str) -> tuple[float, float, float]:
    try:
        latitude, longitude = (float(point[name].replace(",", ".")) for name in ("lat", "lon"))
    except (KeyError, ValueError) as error:
        raise EdgecrackError(f"{where} lacks a number for lat or lon.") from error
    return latitude, longitude, require_iso_time(point["time"], where)
