"""Renders `report.html`, a single file that has no scripts and loads nothing from the network."""

import base64
import math
import os
import re
import sys
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from edgecrack.surveying.cracks.classification import CrackType
from edgecrack.surveying.footage.drive import public_names
from edgecrack.surveying.report.pictures import COLOURS
from edgecrack.surveying.report.results import (
    GRID_FILE,
    REPORT_FILE,
    Section,
    SurveyResult,
    plain_name,
)
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.card import Card
from edgecrack_runtime.files import cache_folder, write_atomically

_M_PER_DEGREE = 111_200
_WIDTH, _MAX_HEIGHT, _MIN_HEIGHT, _MARGIN = 960, 520, 200, 50

_WORST_COUNT = 5
_MIN_RATED_SHARE = 0.25
"""How much of a section must be seen to rate it. One metre says nothing about the rest."""

_FOLDERS = re.compile(r"""(?<![^\s("'])(?:[A-Za-z]:)?(?:[/\\][^/\\\s]+)+[/\\]""")


def write_report(
    folder: Path, result: SurveyResult, centrelines: Sequence[Doubles | None], card: Card
) -> None:
    import jinja2

    def css_class(section: Section) -> str:
        if not _is_rated(section, result):
            return "unseen"
        return f"class-{bisect_right(breaks, section.crack_m_per_100m2 or 0)}"

    def embedded(name: str) -> str:
        return f"data:image/jpeg;base64,{base64.b64encode((folder / name).read_bytes()).decode()}"

    def public(message: str) -> str:
        named = *result.videos, result.gps, result.out, result.model
        return _strip_folders(message, [Path(each) for each in named if each])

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
        worst=_worst_sections(result),
        map=_lay_out_map(result.sections, centrelines),
        unseen_example=next((s for s in result.sections if s.picture and not s.coverage), None),
        grid_picture=GRID_FILE if (folder / GRID_FILE).exists() else None,
        width=_WIDTH,
        colours={kind.value: f"rgb{COLOURS[kind]}" for kind in CrackType},
        css_class=css_class,
        embedded=embedded,
        plain_name=plain_name,
        round_step=round_step,
    )
    write_atomically(folder / REPORT_FILE, page.encode(errors="replace"))


def _is_rated(section: Section, result: SurveyResult) -> bool:
    if result.saw_too_little:
        return False
    seen_m = section.coverage * (section.end_m - section.start_m)
    return (
        seen_m >= _MIN_RATED_SHARE * min(result.section_m, result.sections[-1].end_m) and seen_m > 0
    )


def _worst_sections(result: SurveyResult) -> list[Section]:
    def rank(section: Section) -> tuple[bool, float]:
        return _is_rated(section, result), section.crack_m_per_100m2 or 0

    seen = [section for section in result.sections if section.picture and section.coverage]
    return sorted(seen, key=rank, reverse=True)[:_WORST_COUNT]


@dataclass(frozen=True)
class _RouteMap:
    """The sections' centrelines in SVG coordinates, with north at the top."""

    height: float
    paths: list[tuple[Section, list[list[float]]]]
    scale_m: float
    scale_width: float


def _lay_out_map(
    sections: Sequence[Section], centrelines: Sequence[Doubles | None]
) -> _RouteMap | None:
    placed = {s: line for s, line in zip(sections, centrelines, strict=True) if line is not None}
    if not placed:
        return None
    origin = next(iter(placed.values()))[0]
    to_metres = np.array([math.cos(math.radians(origin[1])), -1]) * _M_PER_DEGREE
    lines_m = [((line - origin + 180) % 360 - 180) * to_metres for line in placed.values()]
    points_m = np.concatenate(lines_m)
    low_m, extent_m = points_m.min(axis=0), np.ptp(points_m, axis=0).clip(10)
    per_m = float((np.subtract((_WIDTH, _MAX_HEIGHT), 2 * _MARGIN) / extent_m).min())
    height = max(_MIN_HEIGHT, extent_m[1] * per_m + 2 * _MARGIN)
    corner = (np.array([_WIDTH, height]) - extent_m * per_m) / 2
    paths = [((line_m - low_m) * per_m + corner).round(1).tolist() for line_m in lines_m]
    scale_m = round_step(80 / per_m)
    return _RouteMap(height, list(zip(placed, paths, strict=True)), scale_m, scale_m * per_m)


def round_step(minimum: float) -> float:
    """Rounds up to the next of 1, 2, 5, 10, 20 and so on."""
    power = 10 ** math.floor(math.log10(max(minimum, 1e-9)))
    return float(next(factor * power for factor in (1, 2, 5, 10) if factor * power >= minimum))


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
