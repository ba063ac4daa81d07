"""Frames chosen by distance, and the strips of road that the network gets from them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from edgecrack.surveying.geometry.birds_eye import BirdsEyeView, Window
from edgecrack.surveying.geometry.camera import Camera, Doubles
from edgecrack.surveying.odometry.odometer import Placed
from edgecrack_runtime.arrays import Floats, RgbImage, Size
from edgecrack_runtime.errors import EdgecrackError

_LENGTH_IN_WIDTHS = 0.4
_OVERLAP_IN_LENGTHS = 0.25


@dataclass(frozen=True)
class Moment:
    """When the camera was at a place."""

    chainage_m: float
    time_s: float
    video: str
    video_time_s: float


@dataclass(frozen=True)
class Strip:
    picture: RgbImage
    row: int
    """Of its first row, in the whole road's picture."""
    column: float
    start_m: float
    pixel_m: Floats
    """For each row: the coarser of a cell and the camera's pixel."""
    moment: Moment


def _ends_m(window: Window) -> Doubles:
    middle_m = (window.left_m + window.right_m) / 2
    return np.array([[middle_m, window.start_m], [middle_m, window.end_m]])


def columns_in_view(camera: Camera, window: Window) -> int:
    """The camera's pixels across the window, where it is sharpest."""
    return round(window.width_m / float(camera.pixel_m(_ends_m(window))[:, 0].min()))


class Strips:
    """All are of one size, so an engine is built once. Most frames give one, or none."""

    def __init__(self, camera: Camera, window: Window, size: int, stride: int) -> None:
        ends_m, sharpest = _ends_m(window), columns_in_view(camera, window)
        self.grid = grid = window.grid(min(size, max(1, round(sharpest / stride)) * stride))
        wanted = max(2, round(_LENGTH_IN_WIDTHS * grid.columns / stride)) * stride
        self.rows = min(wanted, grid.columns, grid.rows // stride * stride or grid.rows)
        if self.rows < 16:
            raise EdgecrackError(
                f"The camera sees only {window.end_m - window.start_m:.2f} m along the lane, "
                "which is too little. Look at --check-rig, or pass a larger --size."
            )
        self.size = Size(grid.columns, self.rows)
        self.nearest_first = camera.ahead > 0
        self._step = self.rows - round(_OVERLAP_IN_LENGTHS * self.rows)
        spare = grid.rows - self.rows
        outwards = [*range(0, spare, self._step), spare]
        self._offsets = outwards if self.nearest_first else [spare - each for each in outwards]
        """Each strip's first row in a frame's grid, from the nearest to the farthest."""
        middles_m = np.linspace(ends_m[0], ends_m[1], grid.rows)
        pixel_m = camera.pixel_m(middles_m).max(axis=1)
        self._pixel_m = pixel_m.clip(grid.cell_m).astype(np.float32)
        self.camera_pixel_m = float(pixel_m[self._offsets[0] :][: self.rows].max())
        """The worst in the nearest strip."""
        self.pixel_m = max(self.camera_pixel_m, grid.cell_m)
        self._top_view = cache(lambda offset: BirdsEyeView(camera, grid.part(offset, self.rows)))

    def of(self, frames: Iterable[Placed]) -> Iterator[Strip]:
        """Far strips only fill what no frame saw from nearer."""
        last: Placed | None = None
        for frame in self._chosen(frames):
            rows = np.inf if last is None else self._row(frame) - self._row(last)
            fillers = [
                further
                for nearer, further in zip(self._offsets, self._offsets[1:], strict=False)
                if abs(nearer - self._offsets[0]) + self._step < rows
            ]
            if not self.nearest_first:
                yield from (self._strip(frame, offset) for offset in reversed(fillers))
            elif last:
                yield from (self._strip(last, offset) for offset in fillers)
            yield self._strip(frame, self._offsets[0])
            last = frame
        if last and self.nearest_first:
            yield from (self._strip(last, offset) for offset in self._offsets[1:])

    def _chosen(self, frames: Iterable[Placed]) -> Iterator[Placed]:
        """Each is the last whose nearest strip still overlaps that of the one before."""
        chosen_row: int | None = None
        waiting: Placed | None = None
        for frame in frames:
            row = self._row(frame)
            if waiting and chosen_row is not None and row > chosen_row + self._step:
                yield waiting
                chosen_row, waiting = self._row(waiting), None
            if chosen_row is None or row > chosen_row + self._step:
                yield frame
                chosen_row = row
            elif row > (self._row(waiting) if waiting else chosen_row):
                waiting = frame
        if waiting:
            yield waiting

    def _row(self, frame: Placed) -> int:
        return round(frame.picture_m.imag / self.grid.cell_m)

    def _strip(self, frame: Placed, offset: int) -> Strip:
        shot, cell_m = frame.shot, self.grid.cell_m
        return Strip(
            self._top_view(offset)(shot.image),
            self._row(frame) + offset,
            frame.picture_m.real / cell_m,
            frame.distance_m + offset * cell_m,
            self._pixel_m[offset : offset + self.rows],
            Moment(
                frame.distance_m - self.grid.start_m, shot.time_s, shot.video, shot.video_time_s
            ),
        )
