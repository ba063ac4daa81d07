"""Cuts a matched drive at the ends of the roads' sections, and totals the cracking of each pass."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from edgecrack.mapping.corrections import Correction
from edgecrack.mapping.lattice import SPACING_M
from edgecrack.mapping.matching import MatchedRun
from edgecrack.mapping.network import Network
from edgecrack.mapping.results import OffNetwork
from edgecrack.mapping.stored_surveys import Intervals, Survey
from edgecrack.surveying.report.totals import (
    COLUMN,
    LENGTHS,
    crack_density,
    measures,
    round_coverage,
)
from edgecrack_runtime.arrays import Doubles, Floats

Span: TypeAlias = tuple[float, float]

_CELL_M = 2
_SHIFTS = np.linspace(-1, 1, 5)
_MIN_OFF_NETWORK_M = 0.005
_LENGTHS = [COLUMN[name] for name in LENGTHS]


class SectionKey(NamedTuple):
    road: int
    backward: bool
    number: int
    """From 0 at the road's start, in either direction."""


@dataclass(frozen=True, slots=True)
class Part:
    """A stretch of one drive. Its chainage on the road falls if it runs backward."""

    survey: Survey
    drive_m: Span
    road_m: Span
    exclusions: tuple[Correction, ...]

    def within(self, low_m: float, high_m: float) -> "Part":
        ends_m, order = np.clip(self.road_m, low_m, high_m), np.argsort(self.road_m)
        drive_m = np.interp(ends_m, np.take(self.road_m, order), np.take(self.drive_m, order))
        return replace(self, drive_m=tuple(drive_m.tolist()), road_m=tuple(ends_m.tolist()))

    def kept(self) -> Iterator["Part"]:
        """Its pieces outside the excluded stretches."""
        start_m, end_m = self.drive_m
        for low_m, high_m in (*sorted(each.span_m for each in self.exclusions), (end_m, end_m)):
            if (last_m := min(low_m, end_m)) > start_m:
                from_m, to_m = np.interp((start_m, last_m), self.drive_m, self.road_m).tolist()
                yield Part(self.survey, (start_m, last_m), (from_m, to_m), ())
            start_m = max(start_m, high_m)


@dataclass(frozen=True, slots=True, eq=False)
class Pass:
    """One drive through one section, or several that each drove another part of it."""

    section_m: Span
    parts: list[Part]
    """The first is the main one. The survey, time and video are its."""
    cells: Floats
    """The `QUANTITIES` in each 2 m of the section."""
    seen_m: Floats
    """In each cell, in the network's metres. The survey's own differ a little."""
    edge_cracks_m: tuple[float, float]
    """The crack that it would lose and gain if the section were moved by the error of GPS."""
    video: str | None
    video_time_s: float | None

    @property
    def survey(self) -> Survey:
        return self.parts[0].survey

    @property
    def recorded_at(self) -> datetime | None:
        return self.survey.recorded_at(self.parts[0].drive_m[0])

    @property
    def coverage(self) -> float:
        return round_coverage(float(self.seen_m.sum()), self.section_m[1] - self.section_m[0])

    @property
    def kept(self) -> list[Part]:
        """An excluded stretch counts as not driven."""
        return [piece for part in self.parts for piece in part.kept()]

    @property
    def driven_m(self) -> Doubles:
        """In each cell."""
        return _overlaps_m(self.section_m, self.kept)

    def density(self, weights: Doubles | float = 1) -> float:
        """Of its cracks, with a weight for each cell."""
        totals = (self.cells.T * weights).sum(axis=1, dtype=float)
        return crack_density(totals, self.survey.summary.width_m)

    def measures(self) -> dict[str, float | None]:
        return measures(self.cells.sum(axis=0, dtype=float), self.survey.summary.width_m)

    def filled_from(self, other: "Pass") -> "Pass":
        """With the other's road wherever this pass did not drive, so that no metre counts twice."""
        spans_m = sorted(sorted(part.road_m) for part in self.kept)
        ends_m = [self.section_m[0], *(m for span_m in spans_m for m in span_m), self.section_m[1]]
        gaps_m = [gap for gap in zip(ends_m[::2], ends_m[1::2], strict=True) if gap[1] > gap[0]]
        clipped = [part.within(*gap_m) for gap_m in gaps_m for part in other.kept]
        if not (parts := [each for each in clipped if np.ptp(each.road_m) > SPACING_M]):
            return self
        shares = _overlaps_m(self.section_m, parts) / np.maximum(other.driven_m, 1e-9)
        return replace(
            self,
            parts=self.parts + parts,
            cells=(self.cells + shares[:, None] * other.cells).astype(np.float32),
            seen_m=(self.seen_m + shares * other.seen_m).astype(np.float32),
            edge_cracks_m=tuple(np.maximum(self.edge_cracks_m, other.edge_cracks_m).tolist()),
        )


def _cell_edges_m(section_m: Span) -> Doubles:
    return np.linspace(*section_m, math.ceil((section_m[1] - section_m[0]) / _CELL_M) + 1)


def _overlaps_m(section_m: Span, parts: Sequence[Part]) -> Doubles:
    edges_m = _cell_edges_m(section_m)
    spans_m = (sorted(part.road_m) for part in parts)
    overlaps_m = (np.diff(edges_m.clip(low_m, high_m)) for low_m, high_m in spans_m)
    return np.asarray(sum(overlaps_m, np.zeros(len(edges_m) - 1)))


class MatchedDrive:
    def __init__(
        self,
        survey: Survey,
        intervals: Intervals,
        runs: Sequence[MatchedRun],
        exclusions: Sequence[Correction],
    ) -> None:
        self._survey, self._intervals, self._runs = survey, intervals, runs
        self._exclusions, self._edges_m = exclusions, intervals.track.edges_m
        totals, middles_m = intervals.totals.copy(), (self._edges_m[:-1] + self._edges_m[1:]) / 2
        for each in exclusions:
            totals[(middles_m >= each.span_m[0]) & (middles_m < each.span_m[1])] = 0
        self._is_seen = totals[:, COLUMN["seen_m"]] > 0
        self._is_missing = np.isnan(totals).any(axis=0)
        self._sums = np.pad(np.nan_to_num(totals).cumsum(axis=0), ((1, 0), (0, 0)))
        self._cracks_m = self._sums[:, _LENGTHS].sum(axis=1)

    def passes(self, network: Network, section_m: float) -> Iterator[tuple[SectionKey, Pass]]:
        for run in self._runs:
            edges_m = network.section_edges_m(run.road, section_m)
            for number, drive_m, road_m in _cut(run, edges_m):
                exclusions = (each for each in self._exclusions if each.overlap_m(*drive_m) > 0.5)
                part = Part(self._survey, drive_m, road_m, tuple(exclusions))
                span_m = float(edges_m[number]), float(edges_m[number + 1])
                yield SectionKey(run.road, run.backward, number), self._pass(span_m, part, run)

    def _pass(self, section_m: Span, part: Part, run: MatchedRun) -> Pass:
        sign = -1 if run.backward else 1
        road_m = _cell_edges_m(section_m)[::sign].clip(min(part.road_m), max(part.road_m))
        knots = sign * np.array(part.road_m), part.drive_m
        drive_m = np.interp(sign * road_m, *knots)
        drive_m[[0, -1]] = part.drive_m
        cells = self._totals(drive_m)
        seen = cells[:, COLUMN["seen_m"]] / np.maximum(np.diff(drive_m), 1e-9)
        seen_m = np.minimum(seen, 1) * np.abs(np.diff(road_m))
        shifted_m = np.add.outer(part.drive_m, run.error_m * _SHIFTS)
        (cracks_m,) = np.diff(np.interp(shifted_m, self._edges_m, self._cracks_m), axis=0)
        gained_m = cracks_m - cracks_m[len(_SHIFTS) // 2]
        video, video_time_s = self._first_seen(*part.drive_m)
        return Pass(
            section_m,
            [part],
            cells=cells[::sign].astype(np.float32),
            seen_m=seen_m[::sign].astype(np.float32),
            edge_cracks_m=(-float(gained_m.min()), float(gained_m.max())),
            video=video,
            video_time_s=video_time_s,
        )

    def off_network(self) -> Iterator[tuple[OffNetwork, Doubles]]:
        """What lies between the runs, with its line if it has one."""
        degrees = self._intervals.track.degrees
        has_place = ~np.isnan(degrees.sum(axis=1))
        changes_m = self._edges_m[np.flatnonzero(np.diff(has_place)) + 1]
        ends_m = [0, *(m for run in self._runs for m in run.drive_m[[0, -1]]), self._edges_m[-1]]
        for gap_m in zip(ends_m[::2], ends_m[1::2], strict=True):
            within_m = changes_m[slice(*changes_m.searchsorted(gap_m))]
            for start_m, end_m in pairwise([gap_m[0], *within_m, gap_m[1]]):
                if end_m - start_m >= _MIN_OFF_NETWORK_M:
                    inside = self._intervals_of(start_m, end_m)
                    line = degrees[inside][has_place[inside]]
                    yield self._describe_gap(float(start_m), float(end_m), line), line

    def _describe_gap(self, start_m: float, end_m: float, line: Doubles) -> OffNetwork:
        (totals,) = self._totals(np.array([start_m, end_m]))
        measured = measures(totals, self._survey.summary.width_m)
        longitude, latitude = line[0].round(7).tolist() if len(line) else (None, None)
        video, video_time_s = self._first_seen(start_m, end_m)
        return OffNetwork(
            survey=self._survey.name,
            survey_start_m=round(start_m, 2),
            survey_end_m=round(end_m, 2),
            reason="off the network" if len(line) else "no GPS",
            latitude=latitude,
            longitude=longitude,
            coverage=round_coverage(totals[COLUMN["seen_m"]], end_m - start_m),
            video=video,
            video_time_s=video_time_s,
            **{name: measured.get(name) for name in (*LENGTHS, "pattern_m2", "crack_m_per_100m2")},
        )

    def _totals(self, edges_m: Doubles) -> Doubles:
        """Between each chainage and the next. An interval that is cut counts in proportion."""
        at = self._edges_m[1:-1].searchsorted(edges_m)
        share = (edges_m - self._edges_m[at]) / (self._edges_m[at + 1] - self._edges_m[at])
        sums = (1 - share[:, None]) * self._sums[at] + share[:, None] * self._sums[at + 1]
        return np.where(self._is_missing, np.nan, np.diff(sums, axis=0).clip(0))

    def _intervals_of(self, start_m: float, end_m: float) -> slice:
        inner_m = self._edges_m[1:-1]
        return slice(inner_m.searchsorted(start_m, "right"), inner_m.searchsorted(end_m) + 1)

    def _first_seen(self, start_m: float, end_m: float) -> tuple[str | None, float | None]:
        """The video and the time in it. Failing that, where the unseen road was filmed."""
        inside = self._intervals_of(start_m, end_m)
        at = inside.start + int(self._is_seen[inside].argmax())
        time_s = float(self._intervals.video_times_s[at])
        return (None, None) if np.isnan(time_s) else (self._intervals.videos[at], time_s)


def _cut(run: MatchedRun, edges_m: Doubles) -> Iterator[tuple[int, Span, Span]]:
    """The number of each section on the run, with its chainages on the drive and on the road."""
    sign = -1 if run.backward else 1
    first_m, last_m = run.road_m[[0, -1]]
    inner_m = edges_m[1:-1]
    # A shorter overshoot into the next section is within the matcher's resolution.
    well_inside_m = np.sort([first_m, last_m]) + np.array([SPACING_M, -SPACING_M])
    crossed_m = inner_m[slice(*inner_m.searchsorted(well_inside_m))][::sign]
    road_m = np.r_[first_m, crossed_m, last_m].clip(0, edges_m[-1]).tolist()
    passed_m = np.interp(sign * crossed_m, sign * run.road_m, run.drive_m)
    drive_m = np.r_[run.drive_m[0], passed_m, run.drive_m[-1]].tolist()
    for on_drive, on_road in zip(pairwise(drive_m), pairwise(road_m), strict=True):
        if on_drive[1] > on_drive[0]:
            yield int(inner_m.searchsorted(sum(on_road) / 2)), on_drive, on_road
