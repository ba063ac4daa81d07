"""What a survey's `summary.json` holds."""

from dataclasses import dataclass
from typing import Any

from edgecrack.surveying.sections import Section

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SurveyResult:
    format_version: int
    videos: list[str]
    gps: str | None
    out: str
    files: list[str]
    complete: bool
    cut_short_by: str | None
    model: str
    engine: str
    precision: str
    rig: dict[str, Any]
    thresholds: dict[str, Any]
    frame_size: list[int]
    frame_spacing_m: float | None
    section_m: float
    width_m: float
    mm_per_pixel: float
    no_widths_because: str | None
    frames: int
    matched_frames: int
    blank_frames: int
    strips: int
    distance_m: float
    guessed_m: float
    surveyed_m: float
    longitudinal_m: float
    transverse_m: float
    pattern_m2: float
    pattern_m: float
    video_s: float
    seconds: float
    peak_rss_mb: float
    warnings: list[str]
    sections: list[Section]
