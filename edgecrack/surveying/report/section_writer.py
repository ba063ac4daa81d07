"""Writes a section's row, GeoJSON features and pictures as soon as it is finished."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, astuple, fields, replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np

from edgecrack.surveying.cracks.classification import Thresholds
from edgecrack.surveying.cracks.measuring import Stretch
from edgecrack.surveying.geometry.birds_eye import Grid
from edgecrack.surveying.mosaic.visibility import Cause
from edgecrack.surveying.report.geojson import GeoJsonWriter, feature
from edgecrack.surveying.report.pictures import SectionPicture
from edgecrack.surveying.report.results import (
    GEOJSON_FILES,
    INTERVALS_FILE,
    PICTURES_FOLDER,
    TABLE_FILE,
    Section,
    picture_name,
    plain_name,
)
from edgecrack.surveying.report.route import Route, heading_deg
from edgecrack.surveying.report.totals import QUANTITIES, SectionTotals, classify_severity
from edgecrack_runtime.arrays import Doubles, Polyline
from edgecrack_runtime.files import write_atomically
from edgecrack_runtime.sinks.table import CsvWriter

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
INTERVAL_COLUMNS = (
    *("start_m", "end_m", "latitude", "longitude", "fixes"),
    *QUANTITIES,
    *("video", "video_time_s"),
)


class SectionWriter:
    def __init__(
        self,
        folder: Path,
        route: Route,
        *,
        grid: Grid,
        thresholds: Thresholds,
        section_m: float,
        resolves_width: bool,
        started_at_s: float | None,
    ) -> None:
        self._folder, self._route, self._grid = folder, route, grid
        self._thresholds, self._section_m = thresholds, section_m
        self._resolves_width, self._started_at_s = resolves_width, started_at_s
        self.sections: list[Section] = []
        self.centrelines: list[Doubles | None] = []
        """Each section's centreline as longitude and latitude, if the track covers it."""
        self._reached_m = 0.0
        self._unseen_m = defaultdict[Cause, float](float)
        self._blank_m: dict[int, dict[Cause, float]] = {}
        self._picture: SectionPicture | None = None
        self._begin_section()
        with ExitStack() as opened:
            table = CsvWriter(folder / TABLE_FILE, [each.name for each in fields(Section)])
            self._table = opened.enter_context(closing(table))
            intervals = CsvWriter(folder / INTERVALS_FILE, INTERVAL_COLUMNS)
            self._intervals = opened.enter_context(closing(intervals))
            self._geojson_writers = [
                opened.enter_context(closing(GeoJsonWriter(folder / name)))
                for name in GEOJSON_FILES * route.has_track
            ]
            (folder / PICTURES_FOLDER).mkdir(exist_ok=True)
            self.close = opened.pop_all().close

    @property
    def not_surveyed_m(self) -> dict[str, float]:
        largest_first = sorted(self._unseen_m.items(), key=lambda item: -item[1])
        return {cause.label: round(m, 2) for cause, m in largest_first if m >= 0.01}

    def add_blank(self, start_m: float, end_m: float, cause: Cause) -> None:
        """Notes road that passed in frames which show nothing. Any thread may call it."""
        start_m = max(0, start_m)
        for section in range(int(start_m // self._section_m), int(end_m // self._section_m) + 1):
            first_m, last_m = section * self._section_m, (section + 1) * self._section_m
            lengths_m = self._blank_m.setdefault(section, dict.fromkeys(Cause, 0.0))
            lengths_m[cause] += max(0, min(end_m, last_m) - max(start_m, first_m))

    def add(self, stretch: Stretch) -> None:
        while len(self.sections) < stretch.section:
            self._write_section(self._start_m + self._section_m)
        self._totals.add(stretch)
        if not self._picture:
            self._picture = SectionPicture(self._grid, self._start_m, self._section_m)
            self._filmed_from_m = stretch.start_m
        self._picture.add(stretch)
        if self._geojson_writers:
            self._features += self._crack_features(stretch)
        self._reached_m = stretch.end_m
        if stretch.ends_section:
            self._write_section(self._start_m + self._section_m)

    def finish(self, driven_m: float) -> None:
        """Road that was driven after the last strip is not surveyed."""
        end_m = max(self._reached_m, driven_m)
        while end_m > self._start_m + self._section_m:
            self._write_section(self._start_m + self._section_m)
        if self._picture or end_m >= self._start_m + 0.01:
            self._write_section(end_m)

    def _begin_section(self) -> None:
        self._start_m = len(self.sections) * self._section_m
        self._totals = SectionTotals(
            self._grid, self._thresholds, self._start_m, resolves_width=self._resolves_width
        )
        self._picture, self._filmed_from_m = None, self._start_m
        self._features: list[str] = []

    def _write_section(self, end_m: float) -> None:
        start_m, route = self._start_m, self._route
        blank_m = self._blank_m.pop(len(self.sections), {})
        self._totals.add_gaps(end_m - start_m, blank_m)
        for cause, length_m in self._totals.unseen_m.items():
            self._unseen_m[cause] += length_m
        row = self._totals.row(len(self.sections) + 1, end_m)
        time_s = None
        if self._picture:
            name, capture = picture_name(row.section), route.capture_at(self._filmed_from_m)
            drawn, plain = self._picture.encode(end_m)
            write_atomically(self._folder / name, drawn)
            write_atomically(self._folder / plain_name(name), plain)
            time_s, video_time_s = capture.time_s, round(capture.video_time_s, 2)
            row = replace(row, video=capture.video, video_time_s=video_time_s, picture=name)
        elif any(blank_m.values()):
            time_s = route.time_at(start_m)
        if self._started_at_s is not None and time_s is not None:
            time = _EPOCH + timedelta(seconds=self._started_at_s + time_s)
            row = replace(row, recorded_at=f"{time:%Y-%m-%dT%H:%M:%SZ}")
        centreline = None
        # Nothing says which way the vehicle took while it had neither frames nor fixes.
        if time_s is not None or not route.is_bridged(start_m, end_m):
            centreline = route.centreline(start_m, end_m)
            row = replace(row, heading_deg=None if centreline is None else heading_deg(centreline))
            if (start := route.georeference(np.array([1j * start_m]))) is not None:
                longitude, latitude = start[0].round(7).tolist()
                row = replace(row, latitude=latitude, longitude=longitude)
        if self._geojson_writers:
            sections_file, cracks_file = self._geojson_writers
            cracks_file.add(self._features)
            sections_file.add([feature(centreline, asdict(row))])
        self._intervals.add(*self._interval_rows(end_m, is_placed=centreline is not None))
        self._table.add(astuple(row))
        self.sections.append(row)
        self.centrelines.append(centreline)
        route.forget_before(end_m)
        self._begin_section()

    def _interval_rows(self, end_m: float, *, is_placed: bool) -> Iterator[list[object]]:
        def cells(values: Doubles, digits: int) -> list[object]:
            rounded = values.round(digits).tolist()
            return [None if math.isnan(each) else each or 0 for each in rounded]

        edges_m, totals = self._totals.intervals(end_m)
        middles_m = (edges_m[:-1] + edges_m[1:]) / 2
        places = self._route.locate(middles_m) if is_placed else np.full((len(totals), 2), np.nan)
        fixes = self._route.count_fixes(edges_m[1:])
        for index, capture in enumerate(self._route.captures_at(middles_m)):
            shown = capture and self._picture and [capture.video, round(capture.video_time_s, 2)]
            yield [
                *cells(edges_m[index : index + 2], 3),
                *cells(places[index, ::-1], 7),
                fixes[index],
                *cells(totals[index], 4),
                *(shown or [None, None]),
            ]

    def _crack_features(self, stretch: Stretch) -> Iterator[str]:
        def georeferenced(line: Polyline, kind: str, area: bool = False, **measures: object) -> str:
            start_m, end_m = (round(float(m), 2) for m in (line.imag.min(), line.imag.max()))
            section = stretch.section + 1
            properties = {"section": section, "kind": kind, "start_m": start_m, "end_m": end_m}
            properties |= dict.fromkeys(("length_m", "area_m2", "width_mm", "severity"))
            return feature(self._route.georeference(line), properties | measures, area)

        for crack in stretch.cracks:
            yield georeferenced(
                crack.line,
                crack.kind.reported_as,
                length_m=round(crack.length_m, 3),
                width_mm=crack.width_mm and round(crack.width_mm, 1),
                severity=classify_severity(crack.width_mm, self._thresholds),
            )
        for patch in stretch.patches:
            if len(patch.outline) > 3:
                area_m2 = round(patch.area_m2, 3)
                yield georeferenced(patch.outline, "pattern area", area=True, area_m2=area_m2)
