"""Cuts a matched drive at the ends of the roads' sections, and totals the cracking of each pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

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
from edgecrack_runtime.arrays import Doubles

_SHIFTS = np.linspace(-1, 1, 5)
_MAX_BACKTRACK_M = 5
_MIN_OFF_NETWORK_M = 0.005


class SectionKey(NamedTuple):
    road: int
    backward: bool
    number: int
    """From 0 at the road's start, in either direction."""


class Part(NamedTuple):
    """One stretch of a pass. Its chainage on the road falls if the pass runs backward."""

    drive_m: tuple[float, float]
    road_m: tuple[float, float]


@dataclass(slots=True)
class Pass:
    """One drive through one section. It has several parts if it left the road and came back."""

    survey: Survey
    section_m: float
    recorded_at: datetime | None
    parts: list[Part]
    totals: Doubles
    shifted_m: Doubles
    """Its length of crack, if the section lay further back or on, by up to the error of GPS."""
    corrections: list[Correction] = field(default_factory=list)
    video: str | None = None
    video_time_s: float | None = None

    @property
    def seen_share(self) -> float:
        driven_m = sum(end_m - start_m for start_m, end_m in (p.drive_m for p in self.parts))
        return min(1.0, float(self.totals[COLUMN["seen_m"]]) / driven_m)

    @property
    def coverage(self) -> float:
        """The survey's metres and the network's differ a little, so shares are multiplied."""
        driven_m = sum(abs(end_m - start_m) for start_m, end_m in (p.road_m for p in self.parts))
        return round_coverage(self.seen_share * driven_m, self.section_m)

    @property
    def span_m(self) -> tuple[float, float]:
        """The lowest and highest chainage on the road."""
        ends_m = self.parts[0].road_m[0], self.parts[-1].road_m[1]
        return min(ends_m), max(ends_m)

    @property
    def density(self) -> float:
        return crack_density(self.totals, self.survey.summary.width_m)

    @property
    def density_range(self) -> tuple[float, float]:
        """Cracks near the section's ends may really lie on their other side."""
        seen_m2 = max(self.totals[COLUMN["seen_m"]], 1e-6) * self.survey.summary.width_m
        return float(100 * self.shifted_m.min() / seen_m2), float(
            100 * self.shifted_m.max() / seen_m2
        )

    def measures(self) -> dict[str, float | None]:
        return measures(self.totals, self.survey.summary.width_m)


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
        self._cracks_m = self._sums[:, [COLUMN[name] for name in LENGTHS]].sum(axis=1)

    def passes(self, network: Network, section_m: float) -> Iterator[tuple[SectionKey, Pass]]:
        """A pass may still gain a part after it has been yielded."""
        latest: dict[SectionKey, Pass] = {}
        for run in self._runs:
            edges_m = network.section_edges_m(run.road, section_m)
            for number, part in _cut(run, edges_m):
                key = SectionKey(run.road, run.backward, number)
                totals = self._totals(*part.drive_m)
                shifted = np.add.outer(part.drive_m, run.error_m * _SHIFTS)
                shifted_m = np.diff(np.interp(shifted, self._edges_m, self._cracks_m), axis=0)[0]
                if (found := latest.get(key)) and _resumes(found, part, run.backward):
                    found.parts.append(part)
                    found.totals, found.shifted_m = (
                        found.totals + totals,
                        found.shifted_m + shifted_m,
                    )
                else:
                    length_m = float(edges_m[number + 1] - edges_m[number])
                    time = self._survey.recorded_at(part.drive_m[0])
                    found = latest[key] = Pass(
                        self._survey, length_m, time, [part], totals, shifted_m
                    )
                    yield key, found
                if not found.video:
                    found.video, found.video_time_s = self._first_seen(*part.drive_m)
                found.corrections += [
                    c for c in self._exclusions if c.overlap_m(*part.drive_m) > 0.5
                ]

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
        totals = self._totals(start_m, end_m)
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

    def _totals(self, start_m: float, end_m: float) -> Doubles:
        """An interval that lies across either end counts in proportion."""
        ends_m = np.array([start_m, end_m])
        at = self._edges_m[1:-1].searchsorted(ends_m)
        share = ((ends_m - self._edges_m[at]) / (self._edges_m[at + 1] - self._edges_m[at]))[
            :, None
        ]
        before, after = (1 - share) * self._sums[at] + share * self._sums[at + 1]
        return np.where(self._is_missing, np.nan, (after - before).clip(0))

    def _intervals_of(self, start_m: float, end_m: float) -> slice:
        inner_m = self._edges_m[1:-1]
        return slice(inner_m.searchsorted(start_m, "right"), inner_m.searchsorted(end_m) + 1)

    def _first_seen(self, start_m: float, end_m: float) -> tuple[str | None, float | None]:
        """The video and the time in it. Failing that, where the unseen road was filmed."""
        inside = self._intervals_of(start_m, end_m)
        at = inside.start + int(self._is_seen[inside].argmax())
        time_s = float(self._intervals.video_times_s[at])
        return (None, None) if np.isnan(time_s) else (self._intervals.videos[at], time_s)


def _cut(run: MatchedRun, edges_m: Doubles) -> Iterator[tuple[int, Part]]:
    sign = -1 if run.backward else 1
    first_m, last_m = run.road_m[[0, -1]]
    inner_m = edges_m[1:-1]
    # A shorter overshoot into the next section is within the matcher's resolution.
    well_inside_m = np.sort([first_m, last_m]) + np.array([SPACING_M, -SPACING_M])
    crossed_m = inner_m[slice(*inner_m.searchsorted(well_inside_m))][::sign]
    road_m = np.r_[first_m, crossed_m, last_m].clip(0, edges_m[-1]).tolist()
    passed_m = np.interp(sign * crossed_m, sign * run.road_m, run.drive_m)
    drive_m = np.r_[run.drive_m[0], passed_m, run.drive_m[-1]].tolist()
    for part in map(Part, pairwise(drive_m), pairwise(road_m)):
        if part.drive_m[1] > part.drive_m[0]:
            yield int(inner_m.searchsorted(sum(part.road_m) / 2)), part


def _resumes(earlier: Pass, part: Part, backward: bool) -> bool:
    """Whether the drive goes on from where it left the section, as after a lay-by."""
    last = earlier.parts[-1]
    advance_m = (part.road_m[0] - last.road_m[1]) * (-1 if backward else 1)
    return advance_m > -_MAX_BACKTRACK_M and part.drive_m[0] - last.drive_m[1] < earlier.section_m
