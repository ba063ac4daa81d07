"""Where cracks close into cells, as fatigue and block cracking do."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.lines import Line, ends_of
from edgecrack.surveying.thresholds import Thresholds
from edgecrack_runtime.arrays import Mask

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
