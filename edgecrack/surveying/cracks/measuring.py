"""Measures the cracks in the mosaic, one stretch of road at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.cracks.classification import (
    CrackType,
    PatternCracking,
    Thresholds,
    classify_cracks,
)
from edgecrack.surveying.cracks.polylines import clip_along, length_m, trace_centrelines
from edgecrack.surveying.geometry.birds_eye import Grid
from edgecrack.surveying.mosaic.stitching import Mosaic
from edgecrack.surveying.mosaic.visibility import Cause, Causes
from edgecrack_runtime.arrays import Polyline, RgbImage

_STRETCH_M, _CONTEXT_M = 12, 2.5
"""Each stretch is classified together with some road before and after it, for context."""
_MAX_ROWS = 4000

_PROFILE_REACH_M = 0.12
"""How far a brightness profile extends to each side of the centreline."""
_MAX_OFF_CENTRE_M = 0.008
"""How far the crack's darkest point may lie from the centreline."""
_SAMPLES_PER_CELL = 4


@dataclass(frozen=True)
class Crack:
    line: Polyline
    """Metres to the right of the lane's centre + i·chainage."""
    kind: CrackType
    width_mm: float | None

    @property
    def length_m(self) -> float:
        return length_m(self.line)


@dataclass(frozen=True)
class Patch:
    outline: Polyline
    area_m2: float


@dataclass(frozen=True)
class Stretch:
    """The measurements of a piece of road that has no gap and lies in one section."""

    section: int
    ends_section: bool
    start_m: float
    end_m: float
    image: RgbImage
    cracks: list[Crack]
    patches: list[Patch]
    unseen: Causes

    def unseen_m(self) -> dict[Cause, float]:
        """The area that was not seen, as a length of the whole lane."""
        if not self.unseen.any():
            return {}
        cell_m = (self.end_m - self.start_m) / self.unseen.size
        counts = {cause: np.count_nonzero(self.unseen == cause.value) for cause in Cause}
        return {cause: float(count * cell_m) for cause, count in counts.items() if count}


class CrackMeasurer:
    def __init__(self, grid: Grid, thresholds: Thresholds, section_m: float) -> None:
        self._grid, self._thresholds, self._section_m = grid, thresholds, section_m
        self._stretch_rows = min(round(_STRETCH_M / grid.cell_m), _MAX_ROWS)
        self._context_rows = min(round(_CONTEXT_M / grid.cell_m), _MAX_ROWS // 2)
        self._buffer: list[Mosaic] = []
        self._measured_rows = 0
        """How many of the buffered rows are already measured, and kept only as context."""

    def add(self, mosaic: Mosaic | None) -> Iterator[Stretch]:
        """Yields the stretches that are now complete. None marks a gap in the road, or its end."""
        if mosaic is not None:
            self._buffer.append(mosaic)
        while end := self._next_end(context=0 if mosaic is None else self._context_rows):
            road = Mosaic.concatenate(self._buffer)
            with_context = road.rows(0, end + self._context_rows)
            stretch = self._measure(with_context, self._measured_rows, end)
            dropped = max(0, end - self._context_rows)
            self._buffer, self._measured_rows = [road.rows(dropped, len(road))], end - dropped
            yield stretch
        if mosaic is None:
            self._buffer, self._measured_rows = [], 0

    def _next_end(self, context: int) -> int | None:
        rows = sum(map(len, self._buffer))
        if rows <= self._measured_rows:
            return None
        middles_m = np.concatenate([(h.edges_m[:-1] + h.edges_m[1:]) / 2 for h in self._buffer])
        boundary_m = (self._section(middles_m[self._measured_rows]) + 1) * self._section_m
        boundary = max(self._measured_rows + 1, int(middles_m.searchsorted(boundary_m)))
        end = min(boundary, self._measured_rows + self._stretch_rows)
        return end if end + context <= rows else None

    def _section(self, chainage_m: float) -> int:
        return math.floor(chainage_m / self._section_m)

    def _measure(self, road: Mosaic, first: int, end: int) -> Stretch:
        cell_m, thresholds = self._grid.cell_m, self._thresholds
        span_m, rows_m = (first * cell_m, end * cell_m), np.arange(len(road) + 1) * cell_m
        start_m, end_m = map(float, road.edges_m[[first, end]])

        def on_road(line: Polyline) -> Polyline:
            chainage_m = np.interp(line.imag, rows_m, road.edges_m)
            return np.asarray(line.real + self._grid.left_m + 1j * chainage_m)

        branches = trace_centrelines(road.mask, cell_m)
        pattern = PatternCracking(branches, complex(self._grid.width_m, rows_m[-1]), thresholds)
        sharp = road.pixel_m * 1000 <= thresholds.pixel_for_width_mm
        grey = np.asarray(cv2.cvtColor(road.image, cv2.COLOR_RGB2GRAY), np.uint8)
        cracks = []
        for line, kind in classify_cracks(branches, pattern, thresholds):
            for part in clip_along(line, *span_m):
                resolved = sharp.take((part.imag / cell_m).astype(int), mode="clip").all()
                width_m = _mean_width_m(grey, part, cell_m) if resolved else None
                cracks.append(Crack(on_road(part), kind, width_m and 1000 * width_m))
        gain = (end_m - start_m) / (span_m[1] - span_m[0])
        patches = [Patch(on_road(line), gain * m2) for line, m2 in pattern.patches(*span_m)]
        section = self._section(road.edges_m[first : first + 2].mean())
        ends = end < len(road) and self._section(road.edges_m[end : end + 2].mean()) > section
        return Stretch(
            section=section,
            ends_section=ends,
            start_m=start_m,
            end_m=end_m,
            image=road.image[first:end],
            cracks=cracks,
            patches=patches,
            unseen=road.unseen[first:end],
        )


def _mean_width_m(grey: NDArray[np.uint8], line: Polyline, cell_m: float) -> float | None:
    """The full width at half maximum of the dark line in the image.

    The mask is not used, since it is as wide as the labels that the model was trained on. None if
    there is no dark line, as in a crack that is full of dust.
    """
    steps = np.diff(line)
    middles, steps = (line[:-1] + steps / 2)[steps != 0], steps[steps != 0]
    if not len(steps):
        return None
    step_m = cell_m / _SAMPLES_PER_CELL
    reach = round(_PROFILE_REACH_M / step_m)
    offsets_m = np.arange(-reach, reach + 1) * step_m
    samples = (middles[:, None] + (1j * steps / np.abs(steps))[:, None] * offsets_m) / cell_m
    x, y = (np.asarray(each - 0.5, np.float32) for each in (samples.real, samples.imag))
    sampled = cv2.remap(grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    profiles = sampled.astype(float)

    beside = np.abs(offsets_m) > _PROFILE_REACH_M * 2 / 3
    central = np.abs(offsets_m) <= _MAX_OFF_CENTRE_M
    road = np.median(profiles[:, beside], axis=1, keepdims=True)
    darkest = np.where(central, profiles, np.inf).argmin(axis=1)[:, None]
    floor = np.take_along_axis(profiles, darkest, axis=1)
    runs = np.cumsum(light := profiles > (road + floor) / 2, axis=1)
    dark = ~light & (runs == np.take_along_axis(runs, darkest, axis=1))
    distinct = floor[:, 0] < 0.85 * road[:, 0]
    return float(dark[distinct].sum(axis=1).mean() * step_m) if distinct.mean() >= 0.5 else None
