"""Reads the tracks of a KML or KMZ file or, if it has none, its placemarks that have a time."""

import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from edgecrack.surveying.gps.fixes import SIZE_LIMIT, Fixes, require_iso_time
from edgecrack.surveying.gps.xml_elements import read_elements
from edgecrack_runtime.errors import EdgecrackError

_PLACEMARK_TIMES = {("Placemark", "TimeStamp", "when"), ("Placemark", "TimeSpan", "begin")}
_ZIP = b"PK\x03\x04"


def is_kml(file: Path, head: bytes) -> bool:
    is_kmz = head.startswith(_ZIP) and b".kml" in head
    return is_kmz or b"<kml" in head or file.suffix.lower() in (".kml", ".kmz")


def read_kml(file: Path) -> Fixes:
    tracked: list[tuple[str, str]] = []
    marked: list[tuple[str, str]] = []
    times: list[str] = []
    places: list[str] = []
    time, place, has_lines = "", "", False
    for path, _, text in read_elements(file, _unzipped(file), "KML"):
        if path[-2:] == ("Track", "when"):
            times.append(text)
        elif path[-2:] == ("Track", "coord"):
            places.append(text)
        elif path[-1] == "Track":
            if len(times) != len(places):
                raise EdgecrackError(
                    f"{file} has a track with {len(times)} times for {len(places)} positions. "
                    "Export it again, with the time of each point."
                )
            tracked += zip(times, places, strict=True)
            times, places = [], []
        elif path[-3:] in _PLACEMARK_TIMES:
            time = text
        elif path[-2:] == ("Point", "coordinates"):
            place = text
        elif path[-1] == "Placemark":
            marked.append((time, place))
            time = place = ""
        has_lines |= path[-1] == "LineString"
    tracked += zip(times, places, strict=False)  # A track that was cut off.
    tracked, marked = ([pair for pair in pairs if all(pair)] for pairs in (tracked, marked))
    # Two placemarks beside a line are its start and its end, and say nothing of the way between.
    if not (pairs := tracked or (marked if len(marked) > 2 or not has_lines else [])):
        found = "a line without times" if has_lines else "no track"
        raise EdgecrackError(
            f"{file} holds {found}. Export the recording of the drive as GPX, or as KML with the "
            "time of each point."
        )
    rows = [_parse_point(*pair, f"{file}, point {n},") for n, pair in enumerate(pairs, 1)]
    latitude_deg, longitude_deg, times_s = np.array(rows).T
    return Fixes(latitude_deg, longitude_deg, [times_s])


def _unzipped(file: Path) -> bytes:
    if not (content := file.read_bytes()).startswith(_ZIP):
        return content
    try:
        with zipfile.ZipFile(file) as archive:
            entry = next(e for e in archive.infolist() if e.filename.lower().endswith(".kml"))
            if entry.file_size > SIZE_LIMIT.bytes:
                raise SIZE_LIMIT.too_large_error(f"{file} holds {entry.file_size / 1e6:,.1f} MB")
            with archive.open(entry) as opened:
                return opened.read(entry.file_size)
    except (zipfile.BadZipFile, zlib.error, StopIteration, RuntimeError, EOFError) as error:
        raise EdgecrackError(f"{file} is not a whole KMZ file. Export it again.") from error


def _parse_point(time: str, place: str, where: str) -> tuple[float, float, float]:
    parts = re.split(r"\s*,\s*|\s+", place)
    if len(parts) > 3:  # Decimal commas can be told from separators only if those are blanks.
        parts = place.replace(",", ".").split()
    try:
        longitude, latitude = map(float, parts[:2])
    except ValueError as error:
        raise EdgecrackError(
            f"{where} has the position {place[:80]!r}, not a longitude and a latitude in degrees."
        ) from error
    return latitude, longitude, require_iso_time(time, where)
