"""Renders a survey's `report.html`. Its worst sections' pictures are inside it."""

import base64
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from edgecrack.surveying.cracks.classification import Thresholds
from edgecrack.surveying.footage.drive import public_names
from edgecrack.surveying.report.results import (
    GRID_FILE,
    REPORT_FILE,
    Section,
    SurveyResult,
    plain_name,
)
from edgecrack.surveying.report.totals import MIN_RATED_SHARE, rate
from edgecrack.surveying.report.units import METRIC
from edgecrack.surveying.report.viewer import (
    MEASURES,
    RATING_SYMBOLS,
    Column,
    Entry,
    Legend,
    Picture,
    Symbol,
    Viewer,
    compass,
    density_label,
    density_legend,
    render,
    round_step,
    video_time,
)
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.card import Card
from edgecrack_runtime.files import cache_folder, write_atomically

_WORST_COUNT = 5
_NOT_RATED = Symbol("not rated", "#6b6b6b", 3, dashed=True)
_COLUMNS = (
    Column("start_m", "From", in_table=True),
    Column("end_m", "To", in_table=True),
    Column("rating", "Rating", in_table=True, legend=1),
    *(replace(column, in_table=True) for column in MEASURES[:6]),
    *MEASURES[6:],
    Column("recorded", "Recorded, UTC", in_table=True),
    Column("bound", "Direction", in_table=True),
    Column("not_surveyed_because", "Not seen because", in_table=True),
    Column("video", "Video"),
    Column("position", "Latitude, longitude"),
)
_FOLDERS = re.compile(r"""(?<![^\s("'])(?:[A-Za-z]:)?(?:[/\\][^/\\\s]+)+[/\\]""")


def write_report(
    folder: Path, result: SurveyResult, centrelines: Sequence[Doubles | None], card: Card
) -> None:
    def embedded(name: str) -> str:
        return f"data:image/jpeg;base64,{base64.b64encode((folder / name).read_bytes()).decode()}"

    def public(message: str) -> str:
        named = *result.videos, result.gps, result.out, result.model
        return _strip_folders(message, [Path(each) for each in named if each])

    thresholds = Thresholds(**result.thresholds)
    densities = density_legend(thresholds, METRIC)
    placed = zip(result.sections, centrelines, strict=True)
    entries = {each: _entry(each, line, result, thresholds) for each, line in placed}
    legends = [densities, Legend("Rating", [*RATING_SYMBOLS, _NOT_RATED])]
    symbols = {symbol.label: symbol for symbol in densities.symbols}
    page = render(
        Path(__file__).with_name(REPORT_FILE),
        Viewer(METRIC, _COLUMNS, legends, list(entries.values())),
        survey=result,
        names=[Path(video).name for video in result.videos],
        public=public,
        card=card,
        worst=_worst_sections(result),
        densities=densities,
        symbol_of=lambda section: symbols[entries[section].labels[0]],
        unseen_example=next((s for s in result.sections if s.picture and not s.coverage), None),
        grid_picture=GRID_FILE if (folder / GRID_FILE).exists() else None,
        embedded=embedded,
        plain_name=plain_name,
        round_step=round_step,
        video_time=video_time,
    )
    write_atomically(folder / REPORT_FILE, page)


def _entry(
    section: Section, line: Doubles | None, result: SurveyResult, thresholds: Thresholds
) -> Entry:
    is_rated, picture = _is_rated(section, result), section.picture
    rating = rate(section.cracking_percent if is_rated else None, thresholds) or _NOT_RATED.label
    density = density_label(section.crack_m_per_100m2 if is_rated else None, thresholds, METRIC)
    latitude, longitude, time = section.latitude, section.longitude, section.recorded_at
    values = asdict(section) | {
        "rating": rating,
        "seen_percent": 100 * section.coverage,
        "recorded": time and time.replace("T", " ").removesuffix("Z"),
        "bound": compass(section.heading_deg),
        "position": None if latitude is None else f"{latitude:.5f}, {longitude:.5f}",
    }
    caption = video_time(section.video, section.video_time_s)
    pictures = [Picture(caption, picture, plain_name(picture))] if picture else []
    title = METRIC.span(section.start_m, section.end_m)
    return Entry(title, line, [density, rating], values, pictures)


def _is_rated(section: Section, result: SurveyResult) -> bool:
    if result.saw_too_little:
        return False
    seen_m = section.coverage * (section.end_m - section.start_m)
    return (
        seen_m >= MIN_RATED_SHARE * min(result.section_m, result.sections[-1].end_m) and seen_m > 0
    )


def _worst_sections(result: SurveyResult) -> list[Section]:
    def rank(section: Section) -> tuple[bool, float]:
        return _is_rated(section, result), section.crack_m_per_100m2 or 0

    seen = [section for section in result.sections if section.picture and section.coverage]
    return sorted(seen, key=rank, reverse=True)[:_WORST_COUNT]


def _strip_folders(message: str, paths: Sequence[Path]) -> str:
    """Removes the folders from the paths in a message, since they could identify the user.

    A path that contains a space is only recognised if it is among `paths`, or beside one.
    """
    paths = [*paths, cache_folder(), Path(sys.executable)]
    names = dict(zip(map(str, paths), public_names(paths), strict=True))
    names |= {str(path.absolute()): names[str(path)] for path in paths}
    names |= {f"{path.parent}{os.sep}": "" for path in paths if path.is_absolute()}
    names[str(Path.home())] = "~"
    for spelled in sorted(names, key=len, reverse=True):
        if Path(spelled).name:  # Not the root, which is some containers' home.
            message = message.replace(spelled, names[spelled])
    return _FOLDERS.sub("", message)
