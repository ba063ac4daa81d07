"""Selects frames by distance, and cuts the bird's-eye strips that the network segments."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from edgecrack.surveying.geometry.birds_eye import BirdsEyeView, RoadWindow
from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.odometry.odometer import LocatedFrame
from edgecrack_runtime.arrays import Doubles, Floats, RgbImage, Size
from edgecrack_runtime.errors import EdgecrackError

_LENGTH_IN_WIDTHS = 0.4
_OVERLAP_IN_LENGTHS = 0.25


@dataclass(frozen=True)
class Capture:
    """When the camera was at a chainage, on the drive's clock and in its video."""

    chainage_m: float
    time_s: float
    video: str
    video_time_s: float


@dataclass(frozen=True)
class Strip:
    image: RgbImage
    row: int
    """Where its first row lies in the mosaic of the whole road."""
    column: float
    start_m: float
    pixel_m: Floats
    """The resolution of each row: the cell size or the camera's pixel, whichever is coarser."""
    capture: Capture


class StripSampler:
    """Cuts strips of one size, so that an engine is built only once."""

    def __init__(self, camera: Camera, window: RoadWindow, *, size: int, stride: int) -> None:
        ends_m, sharpest = _ends_m(window), columns_in_view(camera, window)
        self.grid = grid = window.grid(min(size, max(1, round(sharpest / stride)) * stride))
        wanted = max(2, round(_LENGTH_IN_WIDTHS * grid.columns / stride)) * stride
        self.rows = min(wanted, grid.columns, grid.rows // stride * stride or grid.rows)
        if self.rows < 16:
            raise EdgecrackError(
                f"The camera sees only {window.end_m - window.start_m:.2f} m along the lane, "
                "which is too little. Check the rig with --check-rig, or pass a larger --size."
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
        """The coarsest of the camera's pixels in the nearest strip."""
        self.pixel_m = max(self.camera_pixel_m, grid.cell_m)
        self._birds_eye = cache(lambda offset: BirdsEyeView(camera, grid.crop(offset, self.rows)))

    def sample(self, frames: Iterable[LocatedFrame]) -> Iterator[Strip]:
        """Yields the nearest strip of each selected frame, and farther ones only to fill gaps."""
        last: LocatedFrame | None = None
        for located in self._select_frames(frames):
            rows = np.inf if last is None else self._row(located) - self._row(last)
            fillers = [
                further
                for nearer, further in zip(self._offsets, self._offsets[1:], strict=False)
                if abs(nearer - self._offsets[0]) + self._step < rows
            ]
            if not self.nearest_first:
                yield from (self._cut_strip(located, offset) for offset in reversed(fillers))
            elif last:
                yield from (self._cut_strip(last, offset) for offset in fillers)
            yield self._cut_strip(located, self._offsets[0])
            last = located
        if last and self.nearest_first:
            yield from (self._cut_strip(last, offset) for offset in self._offsets[1:])

    def _select_frames(self, frames: Iterable[LocatedFrame]) -> Iterator[LocatedFrame]:
        """Takes the last frame whose nearest strip still overlaps the previous selection's."""
        selected_row: int | None = None
        candidate: LocatedFrame | None = None
        for located in frames:
            row = self._row(located)
            if candidate and selected_row is not None and row > selected_row + self._step:
                yield candidate
                selected_row, candidate = self._row(candidate), None
            if selected_row is None or row > selected_row + self._step:
                yield located
                selected_row = row
            elif row > (self._row(candidate) if candidate else selected_row):
                candidate = located
        if candidate:
            yield candidate

    def _row(self, located: LocatedFrame) -> int:
        return round(located.visual_m.imag / self.grid.cell_m)

    def _cut_strip(self, located: LocatedFrame, offset: int) -> Strip:
        frame, cell_m = located.frame, self.grid.cell_m
        chainage_m = located.distance_m - self.grid.start_m
        return Strip(
            image=self._birds_eye(offset)(frame.image),
            row=self._row(located) + offset,
            column=located.visual_m.real / cell_m,
            start_m=located.distance_m + offset * cell_m,
            pixel_m=self._pixel_m[offset : offset + self.rows],
            capture=Capture(chainage_m, frame.time_s, frame.video, frame.video_time_s),
        )


def columns_in_view(camera: Camera, window: RoadWindow) -> int:
    """How many of the camera's pixels span the window's width at its sharper end."""
    return round(window.width_m / float(camera.pixel_m(_ends_m(window))[:, 0].min()))


def _ends_m(window: RoadWindow) -> Doubles:
    middle_m = (window.left_m + window.right_m) / 2
    return np.array([[middle_m, window.start_m], [middle_m, window.end_m]])
