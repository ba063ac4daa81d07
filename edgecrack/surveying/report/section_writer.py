"""Writes a section's row, GeoJSON features and pictures as soon as it is finished."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, astuple, fields, replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np

from edgecrack.surveying.cracks.classification import CrackType, Thresholds
from edgecrack.surveying.cracks.measuring import Stretch
from edgecrack.surveying.geometry.birds_eye import Grid
from edgecrack.surveying.mosaic.visibility import Cause
from edgecrack.surveying.report.geojson import GeoJsonWriter, feature
from edgecrack.surveying.report.pictures import SectionPicture
from edgecrack.surveying.report.results import (
    GEOJSON_FILES,
    PICTURES_FOLDER,
    TABLE_FILE,
    Section,
    picture_name,
    plain_name,
)
from edgecrack.surveying.report.route import Route, heading_deg
from edgecrack_runtime.arrays import Doubles, Polyline
from edgecrack_runtime.files import write_atomically
from edgecrack_runtime.sinks.table import CsvWriter

SURVEYED, PARTLY, NOT_SURVEYED = "surveyed", "partly surveyed", "not surveyed"
SEVERITIES = ("low", "moderate", "high")
_FULL_COVERAGE = 0.95
_MIN_CAUSE_SHARE = 0.1
"""Of a section's unseen road. A smaller cause is not named."""
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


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
        self._totals = SectionTotals(self._grid.width_m, self._thresholds, self._resolves_width)
        self._picture, self._filmed_from_m = None, self._start_m
        self._features: list[str] = []

    def _write_section(self, end_m: float) -> None:
        start_m, route = self._start_m, self._route
        blank_m = self._blank_m.pop(len(self.sections), {})
        self._totals.add_gaps(end_m - start_m, blank_m)
        for cause, length_m in self._totals.unseen_m.items():
            self._unseen_m[cause] += length_m
        row = self._totals.row(len(self.sections) + 1, start_m, end_m)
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
        self._table.add(astuple(row))
        self.sections.append(row)
        self.centrelines.append(centreline)
        route.forget_before(end_m)
        self._begin_section()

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
                severity=_classify_severity(crack.width_mm, self._thresholds),
            )
        for patch in stretch.patches:
            if len(patch.outline) > 3:
                area_m2 = round(patch.area_m2, 3)
                yield georeferenced(patch.outline, "pattern area", area=True, area_m2=area_m2)


class SectionTotals:
    """Sums a section's row over the stretches of it that were seen."""

    def __init__(self, width_m: float, thresholds: Thresholds, resolves_width: bool) -> None:
        self._width_m, self._thresholds, self._resolves_width = width_m, thresholds, resolves_width
        self._seen_m = self._cells_m2 = self._width_by_length = 0.0
        self.unseen_m = defaultdict[Cause, float](float)
        self._by_kind_m = defaultdict[CrackType, float](float)
        self._by_severity_m = dict.fromkeys(SEVERITIES, 0.0)

    def add(self, stretch: Stretch) -> None:
        unseen_m = stretch.unseen_m()
        self._seen_m += stretch.end_m - stretch.start_m - sum(unseen_m.values())
        for cause, length_m in unseen_m.items():
            self.unseen_m[cause] += length_m
        self._cells_m2 += sum(patch.area_m2 for patch in stretch.patches)
        for crack in stretch.cracks:
            self._by_kind_m[crack.kind] += crack.length_m
            severity = _classify_severity(crack.width_mm, self._thresholds)
            if crack.width_mm and severity:
                self._by_severity_m[severity] += crack.length_m
                self._width_by_length += crack.width_mm * crack.length_m

    def add_gaps(self, section_m: float, blank_m: dict[Cause, float]) -> None:
        """Gives a cause to the road that no stretch covered."""
        missing_m = max(0, section_m - self._seen_m - sum(self.unseen_m.values()))
        for cause, length_m in [*blank_m.items(), (Cause.NO_FRAMES, missing_m)]:
            self.unseen_m[cause] += min(length_m, missing_m)
            missing_m -= min(length_m, missing_m)

    def row(self, number: int, start_m: float, end_m: float) -> Section:
        span = number, round(start_m, 2), round(end_m, 2)
        least_m = _MIN_CAUSE_SHARE * sum(self.unseen_m.values())
        causes = sorted(self.unseen_m, key=lambda cause: -self.unseen_m[cause])
        because = "; ".join(cause.label for cause in causes if self.unseen_m[cause] > least_m)
        if self._seen_m < 1e-6:
            return Section(*span, NOT_SURVEYED, 0, not_surveyed_because=because)
        coverage, by_kind_m = min(1.0, self._seen_m / (end_m - start_m)), self._by_kind_m
        oblique_m2 = by_kind_m[CrackType.OBLIQUE] * self._thresholds.oblique_band_m
        density = 100 * sum(by_kind_m.values()) / self._seen_m / self._width_m
        measured_m = sum(self._by_severity_m.values())
        low_m, moderate_m, high_m = (
            round(each, 2) if self._resolves_width else None
            for each in self._by_severity_m.values()
        )
        return Section(
            *span,
            SURVEYED if coverage >= _FULL_COVERAGE else PARTLY,
            max(round(coverage, 3), 0.001),
            longitudinal_m=round(by_kind_m[CrackType.LONGITUDINAL], 2),
            transverse_m=round(by_kind_m[CrackType.TRANSVERSE], 2),
            pattern_m2=round(self._cells_m2 + oblique_m2, 2),
            pattern_m=round(by_kind_m[CrackType.CELLS] + by_kind_m[CrackType.OBLIQUE], 2),
            crack_m_per_100m2=round(density, 1),
            mean_width_mm=round(self._width_by_length / measured_m, 1) if measured_m else None,
            low_m=low_m,
            moderate_m=moderate_m,
            high_m=high_m,
            not_surveyed_because=because if coverage < _FULL_COVERAGE else None,
        )


def _classify_severity(width_mm: float | None, thresholds: Thresholds) -> str | None:
    return None if width_mm is None else SEVERITIES[bisect_left(thresholds.severity_mm, width_mm)]
