"""A survey's results: its sections and summary, its files, and which of them may be replaced."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgecrack.io import folders
from edgecrack.io.results import (
    SUMMARY_FILE,
    may_lack_a_row,
    read_summary,
    refuse_to_replace,
    table_rows,
)
from edgecrack.surveying.mosaic.visibility import Cause

FORMAT_VERSION = 1

TABLE_FILE, INTERVALS_FILE, PICTURES_FOLDER = "sections.csv", "intervals.csv", "top-views"
GEOJSON_FILES = ("sections.geojson", "cracks.geojson")
REPORT_FILE = "report.html"
RIG_FILE, GRID_FILE = "rig.toml", "rig-grid.jpg"
RESULT_FILES = (
    *(SUMMARY_FILE, TABLE_FILE, INTERVALS_FILE, REPORT_FILE),
    *(*GEOJSON_FILES, PICTURES_FOLDER, GRID_FILE),
)
_PICTURE_NAME = re.compile(rf"{PICTURES_FOLDER}/\d{{5}}(-plain)?\.jpg")

_MIN_DISTANCE_M = 2
_MIN_SEEN_SHARE, _ENOUGH_SEEN_M = 0.1, 100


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
    recorded_at: str | None = None
    heading_deg: float | None = None
    not_surveyed_because: str | None = None
    left_edge_m: float | None = None
    left_wheel_path_m: float | None = None
    centre_m: float | None = None
    right_wheel_path_m: float | None = None
    right_edge_m: float | None = None
    cracking_percent: float | None = None


@dataclass(frozen=True)
class SurveyResult:
    """What `survey` returns, and what `summary.json` holds."""

    format_version: int
    videos: list[str]
    gps: str | None
    out: str
    files: list[str]
    complete: bool
    cut_short_by: str | None
    model: str
    model_sha256: str
    """Of its weights. It tells two models apart that have one name."""
    engine: str
    precision: str
    rig: dict[str, Any]
    estimated: list[str]
    """The keys of `rig` that were found from the footage."""
    clock_offset_s: float | None
    """What was added to the video's clock."""
    thresholds: dict[str, Any]
    frame_size: list[int]
    frame_spacing_m: float | None
    section_m: float
    width_m: float
    near_m: float
    """How far ahead of the camera, at the first frame, chainage 0 lies."""
    mm_per_pixel: float
    network_mm_per_pixel: float
    no_widths_because: str | None
    frames: int
    matched_frames: int
    blank_frames: int
    strips: int
    distance_m: float
    guessed_m: float
    surveyed_m: float
    not_surveyed_m: dict[str, float]
    """By cause, the largest first. Half of the lane's width over 2 m counts as 1 m."""
    longitudinal_m: float
    transverse_m: float
    pattern_m2: float
    pattern_m: float
    video_s: float
    seconds: float
    peak_rss_mb: float
    warnings: list[str]
    sections: list[Section]

    @property
    def hardly_moved(self) -> bool:
        return not self.frame_spacing_m and self.distance_m < _MIN_DISTANCE_M

    @property
    def saw_too_little(self) -> bool:
        """Whether the survey saw next to nothing of the road that was filmed."""
        unseen_m = sum(
            m for cause, m in self.not_surveyed_m.items() if cause != Cause.NO_FRAMES.label
        )
        needed_m = min(_ENOUGH_SEEN_M, _MIN_SEEN_SHARE * (self.surveyed_m + unseen_m))
        return self.hardly_moved or self.surveyed_m <= needed_m


def picture_name(section: int) -> str:
    return f"{PICTURES_FOLDER}/{section:05}.jpg"


def plain_name(picture: str) -> str:
    return picture.replace(".jpg", "-plain.jpg")


def own_files(folder: Path) -> list[str]:
    """The files that `--overwrite` removes.

    Only pictures that the earlier summary or table names are among them.
    """
    listed = read_summary(folder).get("sections")
    rows = listed if isinstance(listed, list) else table_rows(folder / TABLE_FILE, "picture")
    named = [str(row.get("picture")) for row in rows if isinstance(row, dict)]
    named += [picture_name(len(named) + 1)] * may_lack_a_row(folder)
    drawn = list(filter(_PICTURE_NAME.fullmatch, named))
    return [*drawn, *map(plain_name, drawn), *RESULT_FILES]


def check_survey_folder(out: Path | None, overwrite: bool) -> None:
    """Refuses a folder in which a survey would replace files that it may not. Writes nothing."""
    if out is None:
        return
    folders.check_output(out, RESULT_FILES, overwrite)
    found = {f"{PICTURES_FOLDER}/{path.name}" for path in (out / PICTURES_FOLDER).glob("*.jpg")}
    in_the_way = filter(_PICTURE_NAME.fullmatch, found - set(own_files(out)))
    refuse_to_replace([out / name for name in in_the_way])
