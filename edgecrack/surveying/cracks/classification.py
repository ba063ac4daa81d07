"""Which cracks are longitudinal, which transverse, and which pattern."""

from collections.abc import Iterator, Sequence
from enum import Enum

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.cracks.lines import RULER_M, Line, chained, ends_of, length_m, runs_of
from edgecrack.surveying.cracks.thresholds import Thresholds
from edgecrack_runtime.arrays import Mask

# Where cracks close into cells, as fatigue and block cracking do.

CELL_M = 0.02
_SMALLEST_CELL_M2 = 0.003
"""Less is a chip between two strands of one crack."""
_FRAY_M = 0.2
"""A net's open cells at its rim belong to it, if a disc of this radius cannot enter them."""
_BROAD_M, _FEWEST_ABREAST = 0.6, 3
"""Two cracks side by side fill no disc of this diameter."""
_BORDER = round(2 * _FRAY_M / CELL_M)


class Pattern:
    def __init__(self, lines: Sequence[Line], size_m: complex, thresholds: Thresholds) -> None:
        self._shape = tuple(
            round(side / CELL_M) + 2 * _BORDER for side in (size_m.imag, size_m.real)
        )
        tips, headings = ends_of(lines)
        # A model often stops just short of the crack that closes a cell.
        stubs = np.column_stack([tips, tips + thresholds.join_m * headings])
        cells, labels = self._cells([*lines, *stubs], thresholds.largest_cell_m2)
        self.area: Mask = np.zeros(self._shape, np.bool_)
        if len(lines) < _FEWEST_ABREAST:
            return
        cracks = self._drawn(lines)
        dense = cv2.morphologyEx(cracks | cells, cv2.MORPH_CLOSE, _disc(_FRAY_M))
        dense = cv2.morphologyEx(dense, cv2.MORPH_OPEN, _disc(_FRAY_M / 3))
        patches = np.asarray(cv2.connectedComponents(dense)[1], np.int32)
        inside = (cells > 0) & (patches > 0)
        patch_of_cell = np.zeros(labels.max() + 1, np.intp)
        patch_of_cell[labels[inside]] = patches[inside]
        enough = np.bincount(patch_of_cell, minlength=patches.max() + 1) >= thresholds.fewest_cells
        # Fine crazing is seen as fragments, which close no cell.
        enough[patches[cv2.distanceTransform(dense, cv2.DIST_L2, 5) > _BROAD_M / 2 / CELL_M]] = True
        enough[0] = False
        self.area = enough[patches]

    def holds(self, points: Sequence[Line], within_m: float = 0) -> list[Mask]:
        """The cracks round a patch are part of it."""
        wider = cv2.dilate(self.area.view(np.uint8), _disc(2 * CELL_M + within_m)).view(np.bool_)
        spots = (self._spots(each).round().astype(int) for each in points)
        return [wider[each[:, 1], each[:, 0]] for each in spots]

    def patches(self, start_m: float, end_m: float) -> list[tuple[Line, float]]:
        """The outline and the square metres of each, as far as it lies between those rows."""
        first, end = (round(edge_m / CELL_M) + _BORDER for edge_m in (start_m, end_m))
        if not (part := self.area[first:end]).any():
            return []
        count, labels, stats, _ = cv2.connectedComponentsWithStats(part.view(np.uint8))
        found = []
        for label in range(1, count):
            patch = (labels == label).view(np.uint8)
            (outline,), _ = cv2.findContours(patch, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            x, y = cv2.approxPolyDP(outline, 0.7, closed=True)[::-1, 0].T  # Anticlockwise on a map.
            corners = (x - _BORDER + 0.5 + 1j * (y + first - _BORDER + 0.5)) * CELL_M
            found.append(
                (np.append(corners, corners[0]), stats[label, cv2.CC_STAT_AREA] * CELL_M**2)
            )
        return found

    def _cells(
        self, lines: Sequence[Line], largest_m2: float
    ) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
        pavement = 1 - self._drawn(lines)
        _, found, stats, _ = cv2.connectedComponentsWithStats(pavement, connectivity=4)
        labels = np.asarray(found, np.int32)
        areas_m2 = stats[:, cv2.CC_STAT_AREA] * CELL_M**2
        is_cell = (areas_m2 >= _SMALLEST_CELL_M2) & (areas_m2 <= largest_m2)
        is_cell[[0, labels[0, 0]]] = False
        return is_cell[labels].view(np.uint8), labels

    def _drawn(self, lines: Sequence[Line]) -> NDArray[np.uint8]:
        canvas = np.zeros(self._shape, np.uint8)
        paths = [self._spots(line).round().astype(np.int32) for line in lines]
        cv2.polylines(canvas, paths, False, (1,))
        return canvas

    @staticmethod
    def _spots(line: Line) -> NDArray[np.float64]:
        return np.column_stack([line.real, line.imag]) / CELL_M + (_BORDER - 0.5)


def _disc(radius_m: float) -> NDArray[np.uint8]:
    side = 2 * round(radius_m / CELL_M) + 1
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)), np.uint8)


_LEG_M = 0.6
"""A crack that turns from along the road to across it, for at least this far, is two cracks."""
_FRINGE_M = 0.6
"""A shorter crack that sticks out of a patch of cells belongs to the patch."""


class CrackType(Enum):
    LONGITUDINAL = "longitudinal"
    TRANSVERSE = "transverse"
    OBLIQUE = "oblique"
    """Counted as pattern, with a band of road along it for its area."""
    CELLS = "cells"


def classify(
    branches: Sequence[Line], pattern: Pattern, thresholds: Thresholds
) -> Iterator[tuple[Line, CrackType]]:
    lone = []
    held = pattern.holds([(line[:-1] + line[1:]) / 2 for line in branches])
    for branch, inside in zip(branches, held, strict=True):
        for part, in_pattern in runs_of(branch, inside):
            if in_pattern:
                yield part, CrackType.CELLS
            else:
                lone.append(part)
    cracks = list(chained(lone, thresholds.join_m))
    for crack, near in zip(cracks, pattern.holds(cracks, thresholds.join_m), strict=True):
        if near.any() and length_m(crack) < _FRINGE_M:
            yield crack, CrackType.CELLS
        elif length_m(crack) >= max(thresholds.shortest_m, 1e-6):
            yield from ((leg, _by_direction(leg, thresholds)) for leg in _legs(crack))


def _by_direction(line: Line, thresholds: Thresholds) -> CrackType:
    """From one end to the other, however it wanders between them."""
    chord = line[-1] - line[0]
    off_axis_deg = np.degrees(np.arctan2(abs(chord.real), abs(chord.imag)))
    if abs(chord) < length_m(line) / 2:
        return CrackType.OBLIQUE
    if off_axis_deg <= thresholds.longitudinal_deg:
        return CrackType.LONGITUDINAL
    return (
        CrackType.TRANSVERSE
        if 90 - off_axis_deg <= thresholds.transverse_deg
        else CrackType.OBLIQUE
    )


def _legs(line: Line) -> list[Line]:
    reach, steps = round(_LEG_M / RULER_M / 2), np.arange(len(line) - 1)
    headings = (
        line[np.minimum(steps + 1 + reach, len(line) - 1)] - line[np.maximum(steps - reach, 0)]
    )
    along = np.abs(headings.imag) > np.abs(headings.real)
    legs: list[Line] = []
    last_along = None
    for part, is_along in runs_of(line, along):
        stands_alone = length_m(part) >= _LEG_M
        if legs and (not stands_alone or last_along in (None, is_along)):
            legs[-1] = np.concatenate([legs[-1], part[1:]])
        else:
            legs.append(part)
        last_along = is_along if stands_alone else last_along
    return legs
