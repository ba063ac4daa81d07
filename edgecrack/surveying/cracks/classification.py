"""Classifies cracks as longitudinal, transverse or pattern, by a road agency's thresholds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.io.settings_files import Range, read_settings
from edgecrack.surveying.cracks.polylines import (
    SAMPLING_STEP_M,
    endpoints,
    length_m,
    link_polylines,
    split_by_label,
)
from edgecrack_runtime.arrays import Mask, Polyline
from edgecrack_runtime.errors import EdgecrackError

_PIXEL_M = 0.02
"""The resolution of the raster on which patches of pattern cracking are found."""
_MIN_CELL_M2 = 0.003
"""A smaller enclosed area is only a chip between two strands of one crack."""
_CLOSING_RADIUS_M = 0.2
"""Open cells at the rim of a patch belong to it if a disc of this radius cannot enter them."""
_MIN_CRAZING_M, _MIN_BRANCHES = 0.6, 3
"""Two parallel cracks cannot fill a disc of this diameter, so it takes at least three."""
_BORDER = round(2 * _CLOSING_RADIUS_M / _PIXEL_M)
_MIN_LEG_M = 0.6
"""A crack that turns from along the road to across it for at least this far counts as two."""
_FRINGE_M = 0.6
"""A shorter crack that sticks out of a patch of cells belongs to the patch."""


@dataclass(frozen=True)
class Thresholds:
    longitudinal_deg: Annotated[float, Range(0, 90)] = 20
    transverse_deg: Annotated[float, Range(0, 90)] = 20
    shortest_m: Annotated[float, Range(0, 2)] = 0.3
    join_m: Annotated[float, Range(0, 1)] = 0.1
    largest_cell_m2: Annotated[float, Range(0, 10)] = 1
    fewest_cells: Annotated[float, Range(1, 100)] = 3
    oblique_band_m: Annotated[float, Range(0, 1)] = 0.15
    severity_mm: Annotated[Sequence[float], Range(0.1, 1000, shapes=[(2,)])] = (6, 19)
    classes_m_per_100m2: Annotated[Sequence[float], Range(0, 10_000, shapes=[(3,)])] = (5, 15, 40)
    wheel_path_m: Annotated[float, Range(0.2, 2)] = 1
    wheel_path_gap_m: Annotated[float, Range(0, 2)] = 0.75
    rating_percent: Annotated[Sequence[float], Range(0, 100, shapes=[(2,)])] = (5, 20)
    repeat_days: Annotated[float, Range(0, 10_000)] = 30
    change_m_per_100m2: Annotated[float, Range(0, 10_000)] = 1
    change_percent: Annotated[float, Range(0, 1000)] = 20

    @property
    def pixel_for_width_mm(self) -> float:
        """The largest pixel at which measured widths can tell the severity levels apart."""
        return self.severity_mm[0] / 3


def read_thresholds(file: Path) -> Thresholds:
    given = read_settings(file, Thresholds)
    for name, value in given.items():
        if isinstance(value, list) and sorted(set(value)) != value:
            raise EdgecrackError(f"In {file}, the numbers of {name} must rise, unlike {value}.")
    thresholds = Thresholds(**given)
    if thresholds.longitudinal_deg + thresholds.transverse_deg > 90:
        raise EdgecrackError(
            f"In {file}, longitudinal_deg and transverse_deg add up to more than 90, so a crack "
            "could be both. Lower one of them."
        )
    return thresholds


class CrackType(Enum):
    LONGITUDINAL = "longitudinal"
    TRANSVERSE = "transverse"
    OBLIQUE = "oblique"
    """Counted as pattern cracking, with the area of a band of road along it."""
    CELLS = "cells"
    """Part of a patch of interconnected cracks."""

    @property
    def reported_as(self) -> str:
        return "pattern" if self in (CrackType.OBLIQUE, CrackType.CELLS) else self.value


class PatternCracking:
    """The patches where cracks interconnect and enclose cells, as in fatigue and block cracking."""

    def __init__(self, lines: Sequence[Polyline], size_m: complex, thresholds: Thresholds) -> None:
        self._shape = tuple(
            round(side / _PIXEL_M) + 2 * _BORDER for side in (size_m.imag, size_m.real)
        )
        tips, headings = endpoints(lines)
        # A model often stops just short of the crack that closes a cell.
        stubs = np.column_stack([tips, tips + thresholds.join_m * headings])
        cells, labels = self._find_cells([*lines, *stubs], thresholds.largest_cell_m2)
        self.area: Mask = np.zeros(self._shape, np.bool_)
        if len(lines) < _MIN_BRANCHES:
            return
        cracks = self._rasterise(lines)
        dense = cv2.morphologyEx(cracks | cells, cv2.MORPH_CLOSE, _disc(_CLOSING_RADIUS_M))
        dense = cv2.morphologyEx(dense, cv2.MORPH_OPEN, _disc(_CLOSING_RADIUS_M / 3))
        patches = np.asarray(cv2.connectedComponents(dense)[1], np.int32)
        inside = (cells > 0) & (patches > 0)
        patch_of_cell = np.zeros(labels.max() + 1, np.intp)
        patch_of_cell[labels[inside]] = patches[inside]
        enough = np.bincount(patch_of_cell, minlength=patches.max() + 1) >= thresholds.fewest_cells
        # Fine crazing is segmented as fragments that enclose no cell, so breadth counts too.
        inset_px = cv2.distanceTransform(dense, cv2.DIST_L2, 5)
        enough[patches[inset_px > _MIN_CRAZING_M / 2 / _PIXEL_M]] = True
        enough[0] = False
        self.area = enough[patches]

    def contains(self, points: Sequence[Polyline], within_m: float = 0) -> list[Mask]:
        """Whether each point of each polyline lies in a patch or on the cracks that bound it."""
        wider = cv2.dilate(self.area.view(np.uint8), _disc(2 * _PIXEL_M + within_m)).view(np.bool_)
        pixels = (self._to_pixels(each).round().astype(int) for each in points)
        return [wider[each[:, 1], each[:, 0]] for each in pixels]

    def patches(self, start_m: float, end_m: float) -> list[tuple[Polyline, float]]:
        """The outline and area in m² of each patch, clipped to that range of y."""
        first, end = (round(edge_m / _PIXEL_M) + _BORDER for edge_m in (start_m, end_m))
        if not (part := self.area[first:end]).any():
            return []
        count, labels, stats, _ = cv2.connectedComponentsWithStats(part.view(np.uint8))
        found = []
        for label in range(1, count):
            patch = (labels == label).view(np.uint8)
            (outline,), _ = cv2.findContours(patch, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            x, y = cv2.approxPolyDP(outline, 0.7, closed=True)[::-1, 0].T  # Anticlockwise on a map.
            corners = (x - _BORDER + 0.5 + 1j * (y + first - _BORDER + 0.5)) * _PIXEL_M
            area_m2 = stats[label, cv2.CC_STAT_AREA] * _PIXEL_M**2
            found.append((np.append(corners, corners[0]), area_m2))
        return found

    def _find_cells(
        self, lines: Sequence[Polyline], largest_m2: float
    ) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
        pavement = 1 - self._rasterise(lines)
        _, found, stats, _ = cv2.connectedComponentsWithStats(pavement, connectivity=4)
        labels = np.asarray(found, np.int32)
        areas_m2 = stats[:, cv2.CC_STAT_AREA] * _PIXEL_M**2
        is_cell = (areas_m2 >= _MIN_CELL_M2) & (areas_m2 <= largest_m2)
        is_cell[[0, labels[0, 0]]] = False
        return is_cell[labels].view(np.uint8), labels

    def _rasterise(self, lines: Sequence[Polyline]) -> NDArray[np.uint8]:
        canvas = np.zeros(self._shape, np.uint8)
        paths = [self._to_pixels(line).round().astype(np.int32) for line in lines]
        cv2.polylines(canvas, paths, False, (1,))
        return canvas

    @staticmethod
    def _to_pixels(line: Polyline) -> NDArray[np.float64]:
        return np.column_stack([line.real, line.imag]) / _PIXEL_M + (_BORDER - 0.5)


def classify_cracks(
    branches: Sequence[Polyline], pattern: PatternCracking, thresholds: Thresholds
) -> Iterator[tuple[Polyline, CrackType]]:
    """Links the branches outside the patches into cracks, and gives every piece its type."""
    lone = []
    in_patches = pattern.contains([(line[:-1] + line[1:]) / 2 for line in branches])
    for branch, inside in zip(branches, in_patches, strict=True):
        for part, in_pattern in split_by_label(branch, inside):
            if in_pattern:
                yield part, CrackType.CELLS
            else:
                lone.append(part)
    cracks = list(link_polylines(lone, thresholds.join_m))
    for crack, near in zip(cracks, pattern.contains(cracks, thresholds.join_m), strict=True):
        if near.any() and length_m(crack) < _FRINGE_M:
            yield crack, CrackType.CELLS
        elif length_m(crack) >= max(thresholds.shortest_m, 1e-6):
            for leg in _split_at_corners(crack):
                yield leg, _classify_direction(leg, thresholds)


def _classify_direction(line: Polyline, thresholds: Thresholds) -> CrackType:
    """Goes by the chord between the crack's ends, however the crack wanders between them."""
    chord = line[-1] - line[0]
    off_axis_deg = np.degrees(np.arctan2(abs(chord.real), abs(chord.imag)))
    if abs(chord) < length_m(line) / 2:
        return CrackType.OBLIQUE
    if off_axis_deg <= thresholds.longitudinal_deg:
        return CrackType.LONGITUDINAL
    if 90 - off_axis_deg <= thresholds.transverse_deg:
        return CrackType.TRANSVERSE
    return CrackType.OBLIQUE


def _split_at_corners(line: Polyline) -> list[Polyline]:
    reach, steps = round(_MIN_LEG_M / SAMPLING_STEP_M / 2), np.arange(len(line) - 1)
    ahead, behind = np.minimum(steps + 1 + reach, len(line) - 1), np.maximum(steps - reach, 0)
    headings = line[ahead] - line[behind]
    along = np.abs(headings.imag) > np.abs(headings.real)
    legs: list[Polyline] = []
    last_along = None
    for part, is_along in split_by_label(line, along):
        stands_alone = length_m(part) >= _MIN_LEG_M
        if legs and (not stands_alone or last_along in (None, is_along)):
            legs[-1] = np.concatenate([legs[-1], part[1:]])
        else:
            legs.append(part)
        last_along = is_along if stands_alone else last_along
    return legs


def _disc(radius_m: float) -> NDArray[np.uint8]:
    side = 2 * round(radius_m / _PIXEL_M) + 1
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)), np.uint8)
