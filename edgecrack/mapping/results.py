"""A map's results: the columns of its tables, its summary, and the names of its files."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from edgecrack.io.results import SUMMARY_FILE, read_summary, table_rows
from edgecrack.surveying.report.results import PICTURES_FOLDER, REPORT_FILE, TABLE_FILE, plain_name
from edgecrack.surveying.report.totals import NOT_SURVEYED, RATINGS

FORMAT_VERSION = 1

GEOPACKAGE_FILE, KML_FILE, OFF_NETWORK_FILE = "network.gpkg", "network.kml", "off-network.csv"
RESULT_FILES = (
    *(SUMMARY_FILE, TABLE_FILE, OFF_NETWORK_FILE),
    *(GEOPACKAGE_FILE, KML_FILE, REPORT_FILE, PICTURES_FOLDER),
)
PICTURE_NAME = re.compile(rf"{PICTURES_FOLDER}/section-\d{{5,}}(-before)?(-plain)?\.jpg")

DIRECTIONS = ("forward", "backward")
NOT_DRIVEN, EXCLUDED, NOT_RATED = "not driven", "excluded", "not rated"
CONDITIONS = (*RATINGS[::-1], NOT_RATED, NOT_SURVEYED, EXCLUDED, NOT_DRIVEN)
CHANGES = WORSE, UNCHANGED, BETTER, NOT_COMPARABLE = (
    "worse",
    "unchanged",
    "better",
    "not comparable",
)


@dataclass(frozen=True, slots=True)
class MapSection:
    """The columns of a map's `sections.csv`. Those from `change` on need `--before`."""

    road: str
    road_id: str
    direction: str
    start_m: float
    end_m: float
    latitude: float
    longitude: float
    recorded_at: str | None = None
    passes: int = 0
    coverage: float = 0
    status: str = NOT_DRIVEN
    longitudinal_m: float | None = None
    transverse_m: float | None = None
    pattern_m2: float | None = None
    pattern_m: float | None = None
    crack_m_per_100m2: float | None = None
    mean_width_mm: float | None = None
    low_m: float | None = None
    moderate_m: float | None = None
    high_m: float | None = None
    left_edge_m: float | None = None
    left_wheel_path_m: float | None = None
    centre_m: float | None = None
    right_wheel_path_m: float | None = None
    right_edge_m: float | None = None
    cracking_percent: float | None = None
    rating: str | None = None
    rank: int | None = None
    corrected: bool = False
    note: str | None = None
    spread_m_per_100m2: float | None = None
    heading_deg: float | None = None
    survey: str | None = None
    survey_start_m: float | None = None
    survey_end_m: float | None = None
    video: str | None = None
    video_time_s: float | None = None
    picture: str | None = None
    change: str | None = None
    change_m_per_100m2: float | None = None
    tolerance_m_per_100m2: float | None = None
    not_comparable_because: str | None = None
    before_m_per_100m2: float | None = None
    before_recorded_at: str | None = None
    before_picture: str | None = None

    @property
    def condition(self) -> str:
        """Its rating, or why it has none."""
        return self.rating or (NOT_RATED if self.coverage else self.status)


@dataclass(frozen=True)
class OffNetwork:
    """A stretch of a drive that belongs to no section."""

    survey: str
    survey_start_m: float
    survey_end_m: float
    reason: str
    latitude: float | None
    longitude: float | None
    coverage: float
    longitudinal_m: float | None
    transverse_m: float | None
    pattern_m2: float | None
    pattern_m: float | None
    crack_m_per_100m2: float | None
    video: str | None
    video_time_s: float | None


@dataclass(frozen=True)
class MappedSurvey:
    survey: str
    folder: str
    recorded_at: str | None
    length_m: float
    off_network_m: float


@dataclass(frozen=True)
class LeftOut:
    survey: str
    folder: str
    reason: str
    damaged: bool


@dataclass(frozen=True)
class Agreement:
    """Of the passes that are close in time, comparable, and saw the same road."""

    sections: int
    median_spread_m_per_100m2: float | None
    spread_percent: float | None
    """As a share of their cracking, 95% of the sections' spreads are within this."""
    same_rating_share: float | None


@dataclass(frozen=True)
class MapResult:
    """What `map_surveys` returns, and what `summary.json` holds. It is metric in any units."""

    format_version: int
    out: str
    files: list[str]
    complete: bool
    cut_short_by: str | None
    roads: str
    corrections: str | None
    section_m: float
    units: str
    thresholds: dict[str, Any]
    surveys: list[MappedSurvey]
    before: list[MappedSurvey]
    left_out: list[LeftOut]
    ranked_by: str
    length_m: dict[str, float]
    """By rating, or by the reason for having none. Each direction of a road counts."""
    change_length_m: dict[str, float]
    agreement: Agreement
    seconds: float
    warnings: list[str]
    off_network: list[OffNetwork]
    sections: list[MapSection]
    """Those that were driven or corrected. The ranked ones come first, the worst at the top."""


def section_columns(*, with_change: bool) -> list[str]:
    names = [each.name for each in fields(MapSection)]
    return names if with_change else names[: names.index("change")]


def own_files(folder: Path) -> list[str]:
    """The files that `--overwrite` removes. Only pictures that the earlier map names are ours."""
    listed = read_summary(folder).get("sections")
    rows = listed if isinstance(listed, list) else table_rows(folder / TABLE_FILE, "picture")
    columns = "picture", "before_picture"
    named = (str(row.get(column)) for row in rows if isinstance(row, dict) for column in columns)
    drawn = list(filter(PICTURE_NAME.fullmatch, named))
    return [*drawn, *map(plain_name, drawn), *RESULT_FILES]
