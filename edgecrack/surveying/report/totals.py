"""Totals of cracking for each metre of road, and the measures of any stretch that they add up to.

A survey stores the metres in `intervals.csv`, so that `map` can cut them into other sections.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict

import numpy as np

from edgecrack.surveying.cracks.classification import CrackType, Thresholds
from edgecrack.surveying.cracks.measuring import Stretch
from edgecrack.surveying.cracks.zones import ZONES, LaneZones, sees_wheel_paths
from edgecrack.surveying.geometry.birds_eye import Grid
from edgecrack.surveying.mosaic.visibility import Cause
from edgecrack.surveying.report.results import Section
from edgecrack_runtime.arrays import Doubles

SURVEYED, PARTLY, NOT_SURVEYED = "surveyed", "partly surveyed", "not surveyed"
SEVERITIES = ("low", "moderate", "high")
RATINGS = ("good", "fair", "poor")
LENGTHS = ("longitudinal_m", "transverse_m", "pattern_m")
_BY_SEVERITY = tuple(f"{severity}_m" for severity in SEVERITIES)
QUANTITIES = (
    "seen_m",
    *LENGTHS,
    "pattern_m2",
    *_BY_SEVERITY,
    "opening_mm_m",
    *ZONES,
    "wheel_path_m2",
)
"""What adds up along a road. `opening_mm_m` is each crack's width times its length."""
COLUMN = {name: index for index, name in enumerate(QUANTITIES)}

MIN_RATED_SHARE = 0.25
"""How much of a section must be seen to rate it. One metre says nothing about the rest."""
_FULL_COVERAGE = 0.95
_MIN_CAUSE_SHARE = 0.1
"""Of a section's unseen road. A smaller cause is not named."""


class SectionTotals:
    """Sums the stretches of a section that were seen, metre by metre from its start."""

    def __init__(
        self, grid: Grid, thresholds: Thresholds, start_m: float, *, resolves_width: bool
    ) -> None:
        self._grid, self._thresholds, self._start_m = grid, thresholds, start_m
        self.unseen_m = defaultdict[Cause, float](float)
        self._nothing = np.zeros(len(QUANTITIES))
        """NaN marks what this rig cannot measure."""
        if not resolves_width:
            self._nothing[[COLUMN[name] for name in (*_BY_SEVERITY, "opening_mm_m")]] = np.nan
        if not sees_wheel_paths(grid, thresholds):
            self._nothing[COLUMN["wheel_path_m2"]] = np.nan
        self._metres: dict[int, Doubles] = defaultdict(self._nothing.copy)

    def add(self, stretch: Stretch) -> None:
        for cause, length_m in stretch.unseen_m().items():
            self.unseen_m[cause] += length_m
        first, last = (max(0, int(m - self._start_m)) for m in (stretch.start_m, stretch.end_m))
        sums = np.zeros((last + 1 - first, len(QUANTITIES)))

        def count(columns: object, chainages_m: Doubles, amounts: Doubles) -> None:
            metres = (chainages_m - self._start_m).astype(np.intp).clip(first, last)
            np.add.at(sums, (metres - first, np.asarray(columns)), amounts)

        edges_m = np.linspace(stretch.start_m, stretch.end_m, len(stretch.unseen) + 1)
        seen_m = np.r_[0, ((stretch.unseen == 0).mean(axis=1) * np.diff(edges_m)).cumsum()]
        cuts_m = np.r_[edges_m[0], self._start_m + np.arange(first + 1, last + 1), edges_m[-1]]
        sums[:, COLUMN["seen_m"]] = np.diff(np.interp(cuts_m, edges_m, seen_m))
        zones = LaneZones(self._grid, self._thresholds, stretch)
        count(COLUMN["wheel_path_m2"], zones.rows_m, zones.wheel_path_m2())
        for patch in stretch.patches:
            count(COLUMN["pattern_m2"], zones.rows_m, zones.patch_m2(patch))
        for crack in stretch.cracks:
            middles, steps_m = (crack.line[:-1] + crack.line[1:]) / 2, np.abs(np.diff(crack.line))
            count(COLUMN[ZONES[0]] + zones.zones_of(middles.real), middles.imag, steps_m)
            factors = {f"{crack.kind.reported_as}_m": 1.0}
            if crack.kind is CrackType.OBLIQUE:
                factors["pattern_m2"] = self._thresholds.oblique_band_m
            if crack.width_mm:
                severity = classify_severity(crack.width_mm, self._thresholds)
                factors |= {f"{severity}_m": 1, "opening_mm_m": crack.width_mm}
            for name, factor in factors.items():
                count(COLUMN[name], middles.imag, factor * steps_m)
        for metre, row in enumerate(sums, first):
            self._metres[metre] += row

    def add_gaps(self, section_m: float, blank_m: dict[Cause, float]) -> None:
        """Gives a cause to the road that no stretch covered."""
        seen_m = sum(row[COLUMN["seen_m"]] for row in self._metres.values())
        missing_m = max(0, float(section_m - seen_m) - sum(self.unseen_m.values()))
        for cause, length_m in [*blank_m.items(), (Cause.NO_FRAMES, missing_m)]:
            self.unseen_m[cause] += min(length_m, missing_m)
            missing_m -= min(length_m, missing_m)

    def intervals(self, end_m: float) -> tuple[Doubles, Doubles]:
        """The edges of the intervals, and each one's `QUANTITIES`. The last takes what is left."""
        count = max(1, math.floor(end_m - self._start_m + 0.5))
        totals = np.tile(self._nothing, (count, 1))
        for metre, row in self._metres.items():
            totals[min(metre, count - 1)] += row
        return np.r_[self._start_m + np.arange(count), end_m], totals

    def row(self, number: int, end_m: float) -> Section:
        totals = self.intervals(end_m)[1].sum(axis=0)
        coverage = round_coverage(totals[COLUMN["seen_m"]], end_m - self._start_m)
        least_m = _MIN_CAUSE_SHARE * sum(self.unseen_m.values())
        causes = sorted(self.unseen_m, key=lambda cause: -self.unseen_m[cause])
        because = "; ".join(cause.label for cause in causes if self.unseen_m[cause] > least_m)
        return Section(
            number,
            round(self._start_m, 2),
            round(end_m, 2),
            status_of(coverage),
            coverage,
            not_surveyed_because=None if status_of(coverage) == SURVEYED else because,
            **measures(totals, self._grid.width_m),  # type: ignore[arg-type]
        )


def measures(totals: Doubles, width_m: float) -> dict[str, float | None]:
    """The columns that a survey's and a map's sections share, or none if no road was seen."""
    named = dict(zip(QUANTITIES, totals.tolist(), strict=True))
    if (seen_m := named.pop("seen_m")) < 1e-6:
        return {}
    opening, affected_m2 = named.pop("opening_mm_m"), named.pop("wheel_path_m2")
    graded_m = sum(named[name] for name in _BY_SEVERITY)
    derived = {
        "crack_m_per_100m2": crack_density(totals, width_m),
        "mean_width_mm": opening / graded_m if graded_m > 1e-6 else math.nan,
        "cracking_percent": min(100 * affected_m2 / seen_m / width_m, 100),
    }
    rounded = {name: round(value, 2) for name, value in named.items()}
    rounded |= {name: round(value, 1) for name, value in derived.items()}
    return {name: None if math.isnan(value) else abs(value) for name, value in rounded.items()}


def crack_density(totals: Doubles, width_m: float) -> float:
    """Metres of crack in 100 m² of the road that was seen."""
    length_m = sum(totals[COLUMN[name]] for name in LENGTHS)
    return float(100 * length_m / max(totals[COLUMN["seen_m"]], 1e-6) / width_m)


def round_coverage(seen_m: float, length_m: float) -> float:
    """Only a section of which nothing was seen gets 0."""
    return 0 if seen_m < 1e-6 else min(1.0, max(round(float(seen_m / length_m), 3), 0.001))


def status_of(coverage: float) -> str:
    return SURVEYED if coverage >= _FULL_COVERAGE else PARTLY if coverage else NOT_SURVEYED


def rate(cracking_percent: float | None, thresholds: Thresholds) -> str | None:
    """Good is under the first threshold, and poor is over the second."""
    if cracking_percent is None:
        return None
    fair, poor = thresholds.rating_percent
    return RATINGS[(cracking_percent >= fair) + (cracking_percent > poor)]


def density_class(density: float, thresholds: Thresholds) -> int:
    return bisect_right(thresholds.classes_m_per_100m2, density)


def classify_severity(width_mm: float | None, thresholds: Thresholds) -> str | None:
    return None if width_mm is None else SEVERITIES[bisect_left(thresholds.severity_mm, width_mm)]
