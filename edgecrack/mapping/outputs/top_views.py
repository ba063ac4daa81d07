"""Cuts the surveys' top views anew, so that each shows one section of the map and no other road."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import takewhile
from pathlib import Path
from threading import Event

import cv2
import numpy as np
from PIL import Image

from edgecrack.mapping.passes import Pass
from edgecrack.mapping.results import DIRECTIONS, WORSE, MapSection
from edgecrack.mapping.sections import PlacedSection
from edgecrack.mapping.stored_surveys import Survey
from edgecrack.surveying.report.pictures import UNSEEN_GREY, encode_page, line_length_m, read_road
from edgecrack.surveying.report.results import PICTURES_FOLDER, picture_name, plain_name
from edgecrack.surveying.report.units import Units
from edgecrack.surveying.report.viewer import round_step
from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.progress import track

log = logging.getLogger(__name__)

PLAIN_RANKS = 500
"""The worst sections, and those that got worse, also get pictures without their cracks drawn on."""
_WIDTH_PX, _MAX_PX_PER_M, _MARK_PX = 1000, 80, 170
_VIEWS_PER_JOB = 50

Road = tuple[RgbImage, float] | None


@dataclass(frozen=True)
class _View:
    name: str
    row: MapSection
    source: Pass


def has_plain_view(row: MapSection) -> bool:
    return (row.rank or math.inf) <= PLAIN_RANKS or row.change == WORSE


@contextmanager
def writing_top_views(
    folder: Path, sections: Sequence[PlacedSection], units: Units
) -> Iterator[None]:
    """Writes them in threads while the block runs, and then waits for the rest."""
    (folder / PICTURES_FOLDER).mkdir(exist_ok=True)
    by_survey = defaultdict[Survey, list[_View]](list)
    for each in sections:
        for name, source in ((each.row.picture, each.used), (each.row.before_picture, each.before)):
            if name and source:
                by_survey[source.survey].append(_View(name, each.row, source))
    jobs = []
    for views in by_survey.values():
        # In the drive's order, each of its pictures is decoded once.
        views.sort(key=lambda view: view.source.parts[0].drive_m)
        jobs += [views[at : at + _VIEWS_PER_JOB] for at in range(0, len(views), _VIEWS_PER_JOB)]
    stopped = Event()

    def write(views: Sequence[_View]) -> set[str]:
        return _write_views(folder, takewhile(lambda _: not stopped.is_set(), views), units)

    # There are more threads than cores, since each often waits for the block to release the GIL.
    with ThreadPoolExecutor(cores() + 4) as pool:
        try:
            done = pool.map(write, jobs)
            yield
            unreadable = sorted(set().union(*track(done, "Cutting top views", len(jobs))))
        finally:
            stopped.set()
    if unreadable:
        log.warning(
            f"{len(unreadable)} of the surveys' top views are missing or damaged, and left blank. "
            f"The first is {unreadable[0]}."
        )


def _write_views(folder: Path, views: Iterable[_View], units: Units) -> set[str]:
    """Returns the names of the surveys' pictures that cannot be read."""
    unreadable = set()

    @lru_cache(4)
    def read(survey: Survey, section: int, *, plain: bool) -> Road:
        name = plain_name(picture_name(section)) if plain else picture_name(section)
        try:
            return read_road(survey.folder / name, survey.summary.section_m, survey.summary.width_m)
        except (OSError, ValueError, Image.DecompressionBombError):
            unreadable.add(f"{survey.name}/{name}")
            return None

    for view in views:
        (folder / view.name).write_bytes(_draw(view, units, partial(read, plain=False)))
        if has_plain_view(view.row):
            (folder / plain_name(view.name)).write_bytes(
                _draw(view, units, partial(read, plain=True))
            )
    return unreadable


def _draw(view: _View, units: Units, read: Callable[[Survey, int], Road]) -> bytes:
    """The traffic runs from left to right. The marks give the road's own chainage."""
    row, survey = view.row, view.source.survey
    length_m, backward = max(row.end_m - row.start_m, 0.01), row.direction == DIRECTIONS[True]
    px_per_m = min(_WIDTH_PX / line_length_m(length_m), _MAX_PX_PER_M)

    def column(road_m: float) -> int:
        along_m = row.end_m - road_m if backward else road_m - row.start_m
        return round(min(max(along_m, 0), length_m) * px_per_m)

    shape = (
        round(side_m * px_per_m) or 1 for side_m in (min(survey.summary.width_m, 20), length_m)
    )
    road = np.full((*shape, 3), UNSEEN_GREY, np.uint8)
    for part in view.source.kept:
        for section in part.survey.sections_between(*part.drive_m):
            ends_m = np.clip(part.drive_m, section.start_m, section.end_m)
            left, right = map(column, np.interp(ends_m, part.drive_m, part.road_m))
            if right > left and section.picture and (found := read(part.survey, section.section)):
                first, end = np.rint((ends_m - section.start_m) * found[1]).astype(int)
                if (seen := found[0][:, first:end]).size:
                    cv2.resize(seen, (right - left, len(road)), road[:, left:right])
    unit = units.chainage
    step = round_step(_MARK_PX / px_per_m * unit.factor)
    steps = range(
        math.ceil(row.start_m * unit.factor / step), int(row.end_m * unit.factor / step) + 1
    )
    marks = {
        column(n * step / unit.factor): f"{n * step:.{unit.digits}f} {unit.symbol}" for n in steps
    }
    marks.pop(road.shape[1], None)
    return encode_page(road, math.ceil(line_length_m(length_m) * px_per_m), marks)
