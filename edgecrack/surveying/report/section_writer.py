"""Each section goes into the files as soon as the drive has left it."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, astuple, fields, replace
from pathlib import Path

import numpy as np

from edgecrack.surveying.cracks.classification import CrackType
from edgecrack.surveying.cracks.lines import Line
from edgecrack.surveying.cracks.measuring import Stretch
from edgecrack.surveying.cracks.thresholds import Thresholds
from edgecrack.surveying.geometry.birds_eye import Grid
from edgecrack.surveying.geometry.camera import Doubles
from edgecrack.surveying.report.pictures import SectionPicture
from edgecrack.surveying.report.route import Route
from edgecrack.surveying.report.sections import Section, Tally, severity_of
from edgecrack_runtime.files import synced_to_disk, write_atomically
from edgecrack_runtime.sinks.table import GrowingTable

# A GeoJSON file that is whole after every addition.

_HEAD, _TAIL = b'{"type":"FeatureCollection","features":[', b"\n]}\n"


def feature(degrees: Doubles | None, properties: Mapping[str, object], area: bool = False) -> str:
    points = None if degrees is None else degrees.round(8).tolist()
    geometry = points and {
        "type": "Polygon" if area else "LineString",
        "coordinates": [points] if area else points,
    }
    whole = {"type": "Feature", "properties": properties, "geometry": geometry}
    return json.dumps(whole, separators=(",", ":"), allow_nan=False)


class GrowingFeatures:
    def __init__(self, path: Path) -> None:
        with ExitStack() as opened:
            self._file = opened.enter_context(path.open("wb", buffering=0))
            opened.enter_context(synced_to_disk(path))
            self._file.write(_HEAD + _TAIL)
            self._whole_bytes = len(_HEAD)
            self.close = opened.pop_all().close

    def add(self, features: Iterable[str]) -> None:
        text = "".join(f",\n{each}" for each in features).encode()
        text = text[1:] if self._whole_bytes == len(_HEAD) else text
        try:
            self._write(text + _TAIL)
        except OSError:
            os.ftruncate(self._file.fileno(), self._whole_bytes + len(_TAIL))
            self._write(_TAIL)
            raise
        self._whole_bytes += len(text)

    def _write(self, content: bytes) -> None:
        self._file.seek(self._whole_bytes)
        while content:
            content = content[self._file.write(content) :]


TABLE_FILE, PICTURES = "sections.csv", "top-views"
MAP_FILES = ("sections.geojson", "cracks.geojson")


def picture_name(section: int) -> str:
    return f"{PICTURES}/{section:05}.jpg"


def plain_name(picture: str) -> str:
    return picture.replace(".jpg", "-plain.jpg")


class SectionWriter:
    def __init__(
        self,
        folder: Path,
        route: Route,
        grid: Grid,
        thresholds: Thresholds,
        section_m: float,
        resolves_width: bool,
    ) -> None:
        self._folder, self._route, self._grid = folder, route, grid
        self._thresholds, self._section_m = thresholds, section_m
        self._resolves_width = resolves_width
        self.sections: list[Section] = []
        self.courses: list[Doubles | None] = []
        """Each section's centre line, in degrees."""
        self._seen_to_m = 0.0
        self._picture: SectionPicture | None = None
        self._begin()

    def __enter__(self) -> "SectionWriter":
        with ExitStack() as opened:
            columns = [each.name for each in fields(Section)]
            table = GrowingTable(self._folder / TABLE_FILE, columns)
            self._table = opened.enter_context(closing(table))
            self._maps = [
                opened.enter_context(closing(GrowingFeatures(self._folder / name)))
                for name in MAP_FILES * self._route.has_track
            ]
            (self._folder / PICTURES).mkdir(exist_ok=True)
            self._close = opened.pop_all().close
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def add(self, stretch: Stretch) -> None:
        while len(self.sections) < stretch.section:
            self._end(self._start_m + self._section_m)
        self._tally.add(stretch)
        self._picture = self._picture or SectionPicture(self._grid, self._start_m, self._section_m)
        self._picture.add(stretch)
        if self._maps:
            self._features += self._features_of(stretch)
        self._seen_to_m = stretch.end_m
        if stretch.ends_section:
            self._end(self._start_m + self._section_m)

    def finish(self) -> None:
        if self._picture:
            self._end(self._seen_to_m)

    def _begin(self) -> None:
        self._start_m = len(self.sections) * self._section_m
        self._tally = Tally(self._grid.width_m, self._thresholds, self._resolves_width)
        self._picture = None
        self._features: list[str] = []

    def _end(self, end_m: float) -> None:
        row = self._tally.row(len(self.sections) + 1, self._start_m, end_m)
        if (start := self._route.degrees_of(np.array([1j * self._start_m]))) is not None:
            longitude, latitude = start[0].round(7).tolist()
            row = replace(row, latitude=latitude, longitude=longitude)
        if self._picture:
            name, moment = picture_name(row.section), self._route.moment_at(self._start_m)
            for file, jpeg in zip(
                (name, plain_name(name)), self._picture.jpegs(end_m), strict=True
            ):
                write_atomically(self._folder / file, jpeg)
            time_s = round(moment.video_time_s, 2)
            row = replace(row, video=moment.video, video_time_s=time_s, picture=name)
        course = self._route.centre_line(self._start_m, end_m)
        if self._maps:
            self._maps[1].add(self._features)
            self._maps[0].add([feature(course, asdict(row))])
        self._table.add(astuple(row))
        self.sections.append(row)
        self.courses.append(course)
        self._route.forget_before(end_m)
        self._begin()

    def _features_of(self, stretch: Stretch) -> Iterator[str]:
        def placed(line: Line, kind: str, area: bool = False, **measures: object) -> str:
            start_m, end_m = (round(float(m), 2) for m in (line.imag.min(), line.imag.max()))
            properties = {
                "section": stretch.section + 1,
                "kind": kind,
                "start_m": start_m,
                "end_m": end_m,
            }
            properties |= dict.fromkeys(("length_m", "area_m2", "width_mm", "severity"))
            return feature(self._route.degrees_of(line), properties | measures, area)

        for crack in stretch.cracks:
            yield placed(
                crack.line,
                "pattern"
                if crack.kind in (CrackType.CELLS, CrackType.OBLIQUE)
                else crack.kind.value,
                length_m=round(crack.length_m, 3),
                width_mm=crack.width_mm and round(crack.width_mm, 1),
                severity=severity_of(crack.width_mm, self._thresholds),
            )
        for patch in stretch.patches:
            if len(patch.outline) > 3:
                yield placed(patch.outline, "pattern area", True, area_m2=round(patch.area_m2, 3))
