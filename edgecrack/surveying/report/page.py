"""`report.html`: one file, which loads nothing and runs nothing."""

import base64
import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from edgecrack.surveying.cracks.classification import CrackType
from edgecrack.surveying.geometry.camera import Doubles
from edgecrack.surveying.odometry.drive import without_folders
from edgecrack.surveying.report.pictures import COLOURS
from edgecrack.surveying.report.section_writer import plain_name
from edgecrack.surveying.report.sections import Section, SurveyResult
from edgecrack_runtime.card import Card
from edgecrack_runtime.files import write_atomically

# The numbers from which the report draws its map and its strip chart.

_M_PER_DEGREE = 111_200
WIDTH, _MOST_HEIGHT, _LEAST_HEIGHT, _MARGIN = 960, 520, 200, 50


def round_step(least: float) -> float:
    """The next of 1, 2, 5, 10 and so on."""
    power = 10 ** math.floor(math.log10(max(least, 1e-9)))
    return float(next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least))


@dataclass(frozen=True)
class Map:
    """North is up."""

    height: float
    paths: list[tuple[Section, list[list[float]]]]
    scale_m: float
    scale_width: float


def map_of(sections: Sequence[Section], courses: Sequence[Doubles | None]) -> Map | None:
    placed = [
        (s, course) for s, course in zip(sections, courses, strict=True) if course is not None
    ]
    if not placed:
        return None
    origin = placed[0][1][0]
    to_metres = np.array([math.cos(math.radians(origin[1])), -1]) * _M_PER_DEGREE
    lines_m = [((course - origin + 180) % 360 - 180) * to_metres for _, course in placed]
    points_m = np.concatenate(lines_m)
    low_m, extent_m = points_m.min(axis=0), np.ptp(points_m, axis=0).clip(10)
    per_m = float((np.subtract((WIDTH, _MOST_HEIGHT), 2 * _MARGIN) / extent_m).min())
    height = max(_LEAST_HEIGHT, extent_m[1] * per_m + 2 * _MARGIN)
    corner = (np.array([WIDTH, height]) - extent_m * per_m) / 2
    paths = [((line_m - low_m) * per_m + corner).round(1).tolist() for line_m in lines_m]
    scale_m = round_step(80 / per_m)
    return Map(
        height, list(zip((s for s, _ in placed), paths, strict=True)), scale_m, scale_m * per_m
    )


REPORT_FILE = "report.html"
_WORST = 5
_LEAST_SHARE = 0.25
"""Of a section's length. One metre, cracked or sound, says nothing of the rest."""


def write_report(
    folder: Path, result: SurveyResult, courses: Sequence[Doubles | None], card: Card
) -> None:
    import jinja2

    def class_of(section: Section) -> str:
        if not _is_judged(section, result):
            return "unseen"
        return f"class-{bisect_right(breaks, section.crack_m_per_100m2 or 0)}"

    def embedded(name: str) -> str:
        return f"data:image/jpeg;base64,{base64.b64encode((folder / name).read_bytes()).decode()}"

    def public(message: str) -> str:
        named = *result.videos, result.gps, result.out, result.model
        return without_folders(message, [Path(each) for each in named if each])

    breaks = result.thresholds["classes_m_per_100m2"]
    template = jinja2.Template(
        Path(__file__).with_name(REPORT_FILE).read_text(encoding="utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    page = template.render(
        survey=result,
        names=[Path(video).name for video in result.videos],
        public=public,
        card=card,
        version=version("edgecrack"),
        breaks=breaks,
        worst=worst_of(result),
        map=map_of(result.sections, courses),
        width=WIDTH,
        colours={kind.value: f"rgb{COLOURS[kind]}" for kind in CrackType},
        class_of=class_of,
        embedded=embedded,
        plain_name=plain_name,
        round_step=round_step,
    )
    write_atomically(folder / REPORT_FILE, page.encode(errors="replace"))


def _is_judged(section: Section, result: SurveyResult) -> bool:
    seen_m = section.coverage * (section.end_m - section.start_m)
    return seen_m >= _LEAST_SHARE * min(result.section_m, result.surveyed_m) and seen_m > 0


def worst_of(result: SurveyResult) -> list[Section]:
    def rank(section: Section) -> tuple[bool, float]:
        return _is_judged(section, result), section.crack_m_per_100m2 or 0

    seen = [section for section in result.sections if section.picture]
    return sorted(seen, key=rank, reverse=True)[:_WORST]
