"""The stitched road, measured a stretch at a time, with road before and after for context."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from edgecrack.surveying.cracks.classification import CrackType, Pattern, classify
from edgecrack.surveying.cracks.lines import Line, branches_of, length_m, mean_width_m, within
from edgecrack.surveying.cracks.thresholds import Thresholds
from edgecrack.surveying.geometry.birds_eye import Grid
from edgecrack.surveying.mosaic.stitching import Mosaic
from edgecrack_runtime.arrays import RgbImage

_STRETCH_M, _CONTEXT_M = 12, 2.5
_MOST_ROWS = 4000


@dataclass(frozen=True)
class Crack:
    line: Line
    """Metres to the right of the lane's centre + i·chainage."""
    kind: CrackType
    width_mm: float | None

    @property
    def length_m(self) -> float:
        return length_m(self.line)


@dataclass(frozen=True)
class Patch:
    outline: Line
    area_m2: float


@dataclass(frozen=True)
class Stretch:
    """Road without a gap, all in one section."""

    section: int
    ends_section: bool
    start_m: float
    end_m: float
    picture: RgbImage
    cracks: list[Crack]
    patches: list[Patch]


class Measurer:
    def __init__(self, grid: Grid, thresholds: Thresholds, section_m: float) -> None:
        self._grid, self._thresholds, self._section_m = grid, thresholds, section_m
        self._stretch = min(round(_STRETCH_M / grid.cell_m), _MOST_ROWS)
        self._context = min(round(_CONTEXT_M / grid.cell_m), _MOST_ROWS // 2)
        self._held: list[Mosaic] = []
        self._measured = 0
        """How many of the rows that are held are context only."""

    def add(self, ribbon: Mosaic | None) -> Iterator[Stretch]:
        """None marks a gap, or the end."""
        if ribbon is not None:
            self._held.append(ribbon)
        while end := self._next_end(context=0 if ribbon is None else self._context):
            road = Mosaic.joined(self._held)
            stretch = self._measure(road.rows(0, end + self._context), self._measured, end)
            dropped = max(0, end - self._context)
            self._held, self._measured = [road.rows(dropped, len(road))], end - dropped
            yield stretch
        if ribbon is None:
            self._held, self._measured = [], 0

    def _next_end(self, context: int) -> int | None:
        rows = sum(map(len, self._held))
        if rows <= self._measured:
            return None
        middles_m = np.concatenate([(h.edges_m[:-1] + h.edges_m[1:]) / 2 for h in self._held])
        boundary_m = (self._section(middles_m[self._measured]) + 1) * self._section_m
        boundary = max(self._measured + 1, int(middles_m.searchsorted(boundary_m)))
        end = min(boundary, self._measured + self._stretch)
        return end if end + context <= rows else None

    def _section(self, chainage_m: float) -> int:
        return math.floor(chainage_m / self._section_m)

    def _measure(self, road: Mosaic, first: int, end: int) -> Stretch:
        cell_m, thresholds = self._grid.cell_m, self._thresholds
        span_m, rows_m = (first * cell_m, end * cell_m), np.arange(len(road) + 1) * cell_m
        start_m, end_m = map(float, road.edges_m[[first, end]])

        def on_road(line: Line) -> Line:
            chainage_m = np.interp(line.imag, rows_m, road.edges_m)
            return np.asarray(line.real + self._grid.left_m + 1j * chainage_m)

        branches = branches_of(road.mask, cell_m)
        pattern = Pattern(branches, complex(self._grid.width_m, rows_m[-1]), thresholds)
        sharp = road.pixel_m * 1000 <= thresholds.pixel_for_width_mm
        grey = np.asarray(cv2.cvtColor(road.picture, cv2.COLOR_RGB2GRAY), np.uint8)
        cracks = []
        for line, kind in classify(branches, pattern, thresholds):
            for part in within(line, *span_m):
                resolved = sharp.take((part.imag / cell_m).astype(int), mode="clip").all()
                width_m = mean_width_m(grey, part, cell_m) if resolved else None
                cracks.append(Crack(on_road(part), kind, width_m and 1000 * width_m))
        gain = (end_m - start_m) / (span_m[1] - span_m[0])
        patches = [Patch(on_road(line), gain * m2) for line, m2 in pattern.patches(*span_m)]
        section = self._section(road.edges_m[first : first + 2].mean())
        ends = end < len(road) and self._section(road.edges_m[end : end + 2].mean()) > section
        return Stretch(section, ends, start_m, end_m, road.picture[first:end], cracks, patches)
