"""The five zones of a lane, and the area of its wheel paths that cracking affects."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.cracks.classification import CrackType, Thresholds
from edgecrack.surveying.cracks.measuring import Patch, Stretch
from edgecrack.surveying.geometry.birds_eye import Grid
from edgecrack_runtime.arrays import Doubles, Mask

ZONES = ("left_edge_m", "left_wheel_path_m", "centre_m", "right_wheel_path_m", "right_edge_m")
_WHEEL_PATHS = 1, 3
_CELL_M = 0.1


class LaneZones:
    """Cuts a stretch into rows of about 10 cm, whose middles are `rows_m`."""

    def __init__(self, grid: Grid, thresholds: Thresholds, stretch: Stretch) -> None:
        self._stretch, self._edges_m = stretch, _zone_edges_m(thresholds)
        self._widths_m = wheel_path_widths_m(grid, thresholds)
        rows = max(1, round((stretch.end_m - stretch.start_m) / _CELL_M))
        self._row_m = (stretch.end_m - stretch.start_m) / rows
        self.rows_m = stretch.start_m + (np.arange(rows) + 0.5) * self._row_m
        self._left_m, self._columns = grid.left_m, math.ceil(grid.width_m / _CELL_M)

    def zones_of(self, right_m: Doubles) -> NDArray[np.intp]:
        """Indices into `ZONES`, of offsets from the lane's centre."""
        return self._edges_m.searchsorted(right_m)

    def patch_m2(self, patch: Patch) -> Doubles:
        """The patch's area in each row."""
        cells = self._rasterise(patch).sum(axis=1)
        return np.asarray(patch.area_m2 * cells / cells.sum())

    def wheel_path_m2(self) -> Doubles:
        """In each row, the whole width of each wheel path with longitudinal or pattern cracking."""
        affected = np.zeros((len(self.rows_m), len(ZONES)), np.bool_)
        for crack in self._stretch.cracks:
            if crack.kind is not CrackType.TRANSVERSE:
                middles = (crack.line[:-1] + crack.line[1:]) / 2
                affected[self._rows_of(middles.imag), self.zones_of(middles.real)] = True
        for patch in self._stretch.patches:
            rows, columns = np.nonzero(self._rasterise(patch))
            affected[rows, self.zones_of(self._left_m + (columns + 0.5) * _CELL_M)] = True
        return np.asarray(affected[:, _WHEEL_PATHS] @ self._widths_m * self._row_m)

    def _rows_of(self, chainages_m: Doubles) -> NDArray[np.intp]:
        rows = (chainages_m - self._stretch.start_m) / self._row_m
        return rows.astype(np.intp).clip(0, len(self.rows_m) - 1)

    def _rasterise(self, patch: Patch) -> Mask:
        cells = np.zeros((len(self.rows_m), self._columns), np.uint8)
        columns = ((patch.outline.real - self._left_m) / _CELL_M).clip(0, self._columns - 1)
        corners = np.column_stack([columns, self._rows_of(patch.outline.imag)]).astype(np.int32)
        cv2.fillPoly(cells, [corners], (1,))
        return cells.view(np.bool_)


def wheel_path_widths_m(grid: Grid, thresholds: Thresholds) -> Doubles:
    """As far as they are in the camera's view."""
    in_view_m = _zone_edges_m(thresholds).clip(grid.left_m, grid.left_m + grid.width_m)
    return np.diff(in_view_m)[::2]


def sees_wheel_paths(grid: Grid, thresholds: Thresholds) -> bool:
    """Whether at least half of each is in view."""
    return bool(wheel_path_widths_m(grid, thresholds).min() >= thresholds.wheel_path_m / 2)


def _zone_edges_m(thresholds: Thresholds) -> Doubles:
    inner_m = thresholds.wheel_path_gap_m / 2
    outer_m = inner_m + thresholds.wheel_path_m
    return np.array([-outer_m, -inner_m, inner_m, outer_m])
