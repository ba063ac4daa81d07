"""A frame's road, seen from above."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.geometry.camera import Camera, Doubles
from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.errors import EdgecrackError

# The rectangle of road that a frame is trusted for, and the grids that are laid over it.

COARSEST_PIXEL_M = 0.05
"""Along the road. Beyond it even a wide transverse crack is lost."""
_ROWS, _COLUMNS = 500, 251


@dataclass(frozen=True)
class Grid:
    """Square cells. Columns run to the right and rows ahead, so it is a top view upside down."""

    left_m: float
    start_m: float
    cell_m: float
    columns: int
    rows: int

    @property
    def width_m(self) -> float:
        return self.columns * self.cell_m

    def part(self, first_row: int, rows: int) -> "Grid":
        return replace(self, start_m=self.start_m + first_row * self.cell_m, rows=rows)


@dataclass(frozen=True)
class Window:
    left_m: float
    right_m: float
    start_m: float
    end_m: float

    @property
    def width_m(self) -> float:
        return self.right_m - self.left_m

    def grid(self, columns: int) -> Grid:
        cell_m = self.width_m / columns
        rows = round((self.end_m - self.start_m) / cell_m)
        return Grid(self.left_m, self.start_m, cell_m, columns, rows)


def window_of(camera: Camera) -> Window:
    """The lane's whole width if the camera has it in view, and as much length as that leaves."""
    rig = camera.rig
    lattice = np.meshgrid(*map(np.linspace, (0, 0), camera.size, (40, 600)))
    spots_m = camera.to_road(np.stack(lattice, axis=-1).reshape(-1, 2))
    along_m = camera.pixel_m(spots_m)[:, 1]
    coarsest_m = max(COARSEST_PIXEL_M, 2 * np.min(along_m, where=along_m > 0, initial=np.inf))

    def usable(points_m: Doubles) -> NDArray[np.bool_]:
        if rig.far_m is not None:
            return np.asarray(camera.ahead * points_m[..., 1] <= rig.far_m)
        return np.asarray(camera.pixel_m(points_m)[..., 1] <= coarsest_m)

    spots_m = spots_m[usable(spots_m) & (np.abs(spots_m[:, 1]) < 100)]
    if len(spots_m):
        (left_m, start_m), (right_m, end_m) = spots_m.min(axis=0), spots_m.max(axis=0)
        half_m = rig.lane_width_m / 2
        x_m = np.linspace(max(left_m, -half_m), min(right_m, half_m), _COLUMNS)
        y_m = np.linspace(start_m, end_m, _ROWS)
        points_m = np.stack(np.meshgrid(x_m, y_m), axis=-1)
        left, right, start, end = _best_rectangle(camera.sees(points_m) & usable(points_m))
        if x_m[right] - x_m[left] > 0.1 and y_m[end] - y_m[start] > 0.1:
            return Window(*map(float, (x_m[left], x_m[right], y_m[start], y_m[end])))
    raise EdgecrackError(
        "With this rig, the camera sees next to none of the lane. Check it: pitch_deg is 0 for a "
        "level camera and 90 for one that looks straight down, and far_m must lie in the picture."
    )


def _best_rectangle(good: NDArray[np.bool_]) -> tuple[int, int, int, int]:
    """Width counts for more than length, which the next frame makes up for."""
    firsts = np.where(good.any(axis=1), good.argmax(axis=1), good.shape[1])
    lasts = good.shape[1] - 1 - good[:, ::-1].argmax(axis=1)
    best, corners = 0.0, (0, 0, 0, 0)
    for start in range(len(good)):
        left, right = np.maximum.accumulate(firsts[start:]), np.minimum.accumulate(lasts[start:])
        worth = np.maximum(right - left, 0) ** 2.0 * np.arange(len(left))
        if worth[rows := int(worth.argmax())] > best:
            best, corners = worth[rows], (int(left[rows]), int(right[rows]), start, start + rows)
    return corners


_LATTICE_CELLS = 4
"""Where a cell lies in the frame is worked out for every fourth, and interpolated."""


class BirdsEyeView:
    """Where the camera is the finer it is averaged, since sampling alone skips hairline cracks."""

    def __init__(self, camera: Camera, grid: Grid, *, grey: bool = False) -> None:
        self._size, self._grey = (grid.columns, grid.rows), grey
        x, y = ((np.arange(-1, n / _LATTICE_CELLS + 1) + 0.5) * _LATTICE_CELLS for n in self._size)
        lattice_m = np.stack(np.meshgrid(x, y), axis=-1) * grid.cell_m + (grid.left_m, grid.start_m)
        pixels = np.nan_to_num(camera.to_pixels(lattice_m))
        down, across = (np.diff(pixels, axis=axis) / _LATTICE_CELLS for axis in (0, 1))
        cell_px = np.median(np.abs(down[:, 1:]) + np.abs(across[1:]), axis=(0, 1))
        box_px = np.maximum(cell_px // 1.5, 1).astype(int)
        low = np.floor(pixels.min(axis=(0, 1)) - 1).clip(0).astype(int)
        high = np.minimum(pixels.max(axis=(0, 1)) + box_px + 1, camera.size).astype(int)
        boxes = (high - low) // box_px
        self._crop = tuple(map(slice, low[::-1], (low + boxes * box_px)[::-1]))
        self._boxes = tuple(boxes.tolist())

        finer = max(np.abs(steps / box_px).max() for steps in (down, across)) > 1.3
        samples = 2 if finer else 1
        margin = _LATTICE_CELLS * samples
        within = ((pixels - low) / box_px - 0.5).astype(np.float32)
        spots = cv2.resize(within, None, fx=margin, fy=margin)[margin:, margin:]
        self._map_x, self._map_y = cv2.split(spots[: samples * grid.rows, : samples * grid.columns])

    def __call__(self, frame: RgbImage) -> NDArray[np.uint8]:
        part: cv2.typing.MatLike = frame[self._crop]
        if self._grey:
            part = cv2.cvtColor(part, cv2.COLOR_RGB2GRAY)
        if part.shape[1::-1] != self._boxes:
            part = cv2.resize(part, self._boxes, interpolation=cv2.INTER_AREA)
        samples = cv2.remap(
            part, self._map_x, self._map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return np.asarray(cv2.resize(samples, self._size, interpolation=cv2.INTER_AREA), np.uint8)
