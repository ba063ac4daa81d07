"""A section's row in the table, summed over the stretches of it that were seen."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

from edgecrack.surveying.cracks.classification import CrackType, Thresholds
from edgecrack.surveying.cracks.measuring import Stretch

SURVEYED, PARTLY, NOT_SURVEYED = "surveyed", "partly surveyed", "not surveyed"
SEVERITIES = ("low", "moderate", "high")
_FULL_COVERAGE = 0.95


@dataclass(frozen=True)
class Section:
    """The columns of `sections.csv`. A measure that was not seen or not resolved is None."""

    section: int
    start_m: float
    end_m: float
    status: str
    coverage: float
    longitudinal_m: float | None = None
    transverse_m: float | None = None
    pattern_m2: float | None = None
    pattern_m: float | None = None
    crack_m_per_100m2: float | None = None
    mean_width_mm: float | None = None
    low_m: float | None = None
    moderate_m: float | None = None
    high_m: float | None = None
    latitude: float | None = None
    longitude: float | None = None
    video: str | None = None
    video_time_s: float | None = None
    picture: str | None = None


class SectionTotals:
    def __init__(self, width_m: float, thresholds: Thresholds, resolves_width: bool) -> None:
        self._width_m, self._thresholds, self._resolves_width = width_m, thresholds, resolves_width
        self._seen_m = self._cells_m2 = self._width_by_length = 0.0
        self._by_kind_m = defaultdict[CrackType, float](float)
        self._by_severity_m = dict.fromkeys(SEVERITIES, 0.0)

    def add(self, stretch: Stretch) -> None:
        self._seen_m += stretch.end_m - stretch.start_m
        self._cells_m2 += sum(patch.area_m2 for patch in stretch.patches)
        for crack in stretch.cracks:
            self._by_kind_m[crack.kind] += crack.length_m
            if crack.width_mm and (severity := classify_severity(crack.width_mm, self._thresholds)):
                self._by_severity_m[severity] += crack.length_m
                self._width_by_length += crack.width_mm * crack.length_m

    def row(self, number: int, start_m: float, end_m: float) -> Section:
        span = number, round(start_m, 2), round(end_m, 2)
        if not self._seen_m:
            return Section(*span, NOT_SURVEYED, 0)
        coverage, by_kind_m = min(1, self._seen_m / (end_m - start_m)), self._by_kind_m
        oblique_m2 = by_kind_m[CrackType.OBLIQUE] * self._thresholds.oblique_band_m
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
            crack_m_per_100m2=round(
                100 * sum(by_kind_m.values()) / self._seen_m / self._width_m, 1
            ),
            mean_width_mm=round(self._width_by_length / measured_m, 1) if measured_m else None,
            low_m=low_m,
            moderate_m=moderate_m,
            high_m=high_m,
        )


def classify_severity(width_mm: float | None, thresholds: Thresholds) -> str | None:
    return None if width_mm is None else SEVERITIES[bisect_left(thresholds.severity_mm, width_mm)]
