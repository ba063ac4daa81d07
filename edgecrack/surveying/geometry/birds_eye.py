"""The bird's-eye view: the rectangle of road that a camera shows well, and the warp onto it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.geometry.camera import Camera
from edgecrack_runtime.arrays import Doubles, RgbImage
from edgecrack_runtime.errors import EdgecrackError

_MAX_PIXEL_M = 0.05
"""Along the road. Where a pixel is longer, even a wide transverse crack is lost."""
_SEARCH_ROWS, _SEARCH_COLUMNS = 500, 251

_LATTICE_CELLS = 4
"""Only every fourth cell is projected into the frame. The others are interpolated."""


@dataclass(frozen=True)
class Grid:
    """The square cells of a bird's-eye view.

    Columns run to the right and rows run ahead, so the view is upside down as an image.
    """

    left_m: float
    start_m: float
    cell_m: float
    columns: int
    rows: int

    @property
    def width_m(self) -> float:
        return self.columns * self.cell_m

    def crop(self, first_row: int, rows: int) -> "Grid":
        return replace(self, start_m=self.start_m + first_row * self.cell_m, rows=rows)


@dataclass(frozen=True)
class RoadWindow:
    """The rectangle of road that is taken from each frame, in the camera model's coordinates."""

    left_m: float
    right_m: float
    start_m: float
    end_m: float

    @property
    def width_m(self) -> float:
        return self.right_m - self.left_m

    @property
    def length_m(self) -> float:
        return self.end_m - self.start_m

    def grid(self, columns: int) -> Grid:
        cell_m = self.width_m / columns
        rows = round(self.length_m / cell_m)
        return Grid(self.left_m, self.start_m, cell_m, columns, rows)


class BirdsEyeView:
    """Warps frames onto a grid (inverse perspective mapping).

    Pixels that are finer than a cell are averaged, since point sampling would skip hairline cracks.
    """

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
        source_px = cv2.resize(within, None, fx=margin, fy=margin)[margin:, margin:]
        self._map_x, self._map_y = cv2.split(
            source_px[: samples * grid.rows, : samples * grid.columns]
        )

    def __call__(self, frame: RgbImage) -> NDArray[np.uint8]:
        crop: cv2.typing.MatLike = frame[self._crop]
        if self._grey:
            crop = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
        if crop.shape[1::-1] != self._boxes:
            crop = cv2.resize(crop, self._boxes, interpolation=cv2.INTER_AREA)
        samples = cv2.remap(
            crop, self._map_x, self._map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return np.asarray(cv2.resize(samples, self._size, interpolation=cv2.INTER_AREA), np.uint8)


def find_road_window(camera: Camera) -> RoadWindow:
    """Takes the lane's whole width if it is in view, and the greatest length at that width."""
    rig = camera.rig
    corners = np.multiply([(0, rig.banner), (1, 1 - rig.bonnet)], camera.size)
    lattice = np.meshgrid(*map(np.linspace, *corners, (40, 600)))
    visible_m = camera.to_road(np.stack(lattice, axis=-1).reshape(-1, 2))
    along_m = camera.pixel_m(visible_m)[:, 1]
    max_pixel_m = max(_MAX_PIXEL_M, 2 * np.min(along_m, where=along_m > 0, initial=np.inf))

    def usable(points_m: Doubles) -> NDArray[np.bool_]:
        if rig.far_m is not None:
            return np.asarray(camera.ahead * points_m[..., 1] <= rig.far_m)
        return np.asarray(camera.pixel_m(points_m)[..., 1] <= max_pixel_m)

    visible_m = visible_m[usable(visible_m) & (np.abs(visible_m[:, 1]) < 100)]
    if len(visible_m):
        (left_m, start_m), (right_m, end_m) = visible_m.min(axis=0), visible_m.max(axis=0)
        half_m = rig.lane_width_m / 2
        x_m = np.linspace(max(left_m, -half_m), min(right_m, half_m), _SEARCH_COLUMNS)
        y_m = np.linspace(start_m, end_m, _SEARCH_ROWS)
        points_m = np.stack(np.meshgrid(x_m, y_m), axis=-1)
        left, right, start, end = _largest_rectangle(camera.sees(points_m) & usable(points_m))
        if x_m[right] - x_m[left] > 0.1 and y_m[end] - y_m[start] > 0.1:
            return RoadWindow(*map(float, (x_m[left], x_m[right], y_m[start], y_m[end])))
    raise EdgecrackError(
        "With this rig, the camera sees almost none of the lane. Check that pitch_deg is 0 for a "
        "level camera and 90 for one that looks straight down, and that far_m lies in the picture."
    )


def _largest_rectangle(usable: NDArray[np.bool_]) -> tuple[int, int, int, int]:
    """Favours width over length, since the next frame supplies more length."""
    firsts = np.where(usable.any(axis=1), usable.argmax(axis=1), usable.shape[1])
    lasts = usable.shape[1] - 1 - usable[:, ::-1].argmax(axis=1)
    best, corners = 0.0, (0, 0, 0, 0)
    for start in range(len(usable)):
        left, right = np.maximum.accumulate(firsts[start:]), np.minimum.accumulate(lasts[start:])
        score = np.maximum(right - left, 0) ** 2.0 * np.arange(len(left))
        if score[rows := int(score.argmax())] > best:
            best, corners = score[rows], (int(left[rows]), int(right[rows]), start, start + rows)
    return corners
