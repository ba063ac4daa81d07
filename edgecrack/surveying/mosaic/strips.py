"""Selects frames by distance, and cuts the bird's-eye strips that the network segments."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np

from edgecrack.surveying.geometry.birds_eye import BirdsEyeView, Grid, RoadWindow
from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.mosaic.parallax import CELL_M, TILE
from edgecrack.surveying.mosaic.visibility import Cause, Causes, Inspector, View
from edgecrack.surveying.odometry.odometer import LocatedFrame
from edgecrack_runtime.arrays import Doubles, Floats, RgbImage, Size
from edgecrack_runtime.errors import EdgecrackError

_LENGTH_IN_WIDTHS = 0.4
_OVERLAP_IN_LENGTHS = 0.25
_PARTS, _MAX_EARLIER = 3, 4
"""How many frames are kept between two selected ones, and from before them, to fill in road."""
_MIN_PATCH_M = 0.3
_MAX_HIDDEN_WIDTH = 0.65
"""The margins beside a vehicle say nothing about the lane, whose wheel paths crack first."""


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
    unseen: Causes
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
        self._camera = camera
        self._birds_eye = lru_cache(len(self._offsets))(BirdsEyeView)
        self.frames = self.compared_frames = 0
        """How many frames gave strips, and how many of them share road with another frame."""

    def sample(self, frames: Iterable[LocatedFrame]) -> Iterator[Strip]:
        """Yields the nearest strip of each selected frame, and farther ones only to fill gaps."""
        self.frames = self.compared_frames = 0
        last_row: int | None = None
        for view, following, donors in self._inspect(frames):
            self.frames += 1
            self.compared_frames += view.plane.compared
            row = self._row(view.located)
            if self.nearest_first:
                rows = np.inf if following is None else self._row(following) - row
            else:
                rows = np.inf if last_row is None else row - last_row
            fillers = [
                further
                for nearer, further in pairwise(self._offsets)
                if abs(nearer - self._offsets[0]) + self._step < rows
            ]
            for offset in sorted([self._offsets[0], *fillers]):
                yield self._cut_strip(view, offset, donors)
            last_row = row

    def _inspect(
        self, frames: Iterable[LocatedFrame]
    ) -> Iterator[tuple[View, LocatedFrame | None, list[View]]]:
        """Each selected frame, the next one, and the frames that may show what it does not.

        The frames between two selected ones are looked at only if they are needed.
        """
        inspector, strip_m = Inspector(self._camera, self.grid), self.rows * self.grid.cell_m
        view: View | None = None
        earlier: list[View] = []
        previous: LocatedFrame | None = None

        def reaching(view: View, length_m: float) -> View:
            """After a jump, and at the end of the drive, strips come from further away."""
            if previous is None or view.length_m >= min(length_m, inspector.length_m):
                return view
            longer = inspector.view(view.located, length_m)
            longer.compare(inspector.view(previous, math.inf))
            return longer

        for located, between in self._select_frames(frames):
            if view is None:
                view = inspector.view(located, math.inf)
                continue
            step_m = (located.visual_m - view.located.visual_m).imag
            view = reaching(view, step_m + strip_m / 4)
            length_m = strip_m + max(step_m, self._step * self.grid.cell_m)
            following = inspector.view(located, length_m if previous else math.inf)
            view.compare(following)
            if not self._is_obstructed(view, following):
                leaves_gap = step_m > inspector.length_m / 2
                between = between[len(between) // 2 :][:1] if leaves_gap else []
            spares = [inspector.view(each, length_m) for each in between]
            for spare in spares:
                view.compare(spare)
                spare.compare(following)
            yield view, located, [*spares, following, *earlier]
            earlier = [*reversed(spares), view, *earlier][:_MAX_EARLIER]
            previous, view = view.located, following
        if view:
            yield reaching(view, math.inf), None, earlier

    def _is_obstructed(self, *views: View) -> bool:
        """Whether the middle of the lane is hidden. No other frame shows road beneath a kerb."""
        rows = math.ceil(self.rows * self.grid.cell_m / (TILE * CELL_M))
        nearest = (view.tiles[:rows] for view in views)
        return any((np.array_split(each, 3, axis=1)[1] == Cause.HIDDEN).any() for each in nearest)

    def _select_frames(
        self, frames: Iterable[LocatedFrame]
    ) -> Iterator[tuple[LocatedFrame, list[LocatedFrame]]]:
        """Takes the last frame whose nearest strip still overlaps the previous selection's.

        With it come a few of the frames since that selection: the latest in each part of the way.
        """
        selected_row: int | None = None
        candidate: LocatedFrame | None = None
        between: dict[int, LocatedFrame] = {}
        for located in frames:
            row = self._row(located)
            if candidate and selected_row is not None and row > selected_row + self._step:
                yield candidate, [each for each in between.values() if each is not candidate]
                selected_row, candidate, between = self._row(candidate), None, {}
            if selected_row is None or row > selected_row + self._step:
                yield located, list(between.values())
                selected_row, between = row, {}
            elif row >= selected_row:
                between[_PARTS * (row - selected_row) // (self._step + 1)] = located
                if row > (self._row(candidate) if candidate else selected_row):
                    candidate = located
        if candidate:
            yield candidate, [each for each in between.values() if each is not candidate]

    def _row(self, located: LocatedFrame) -> int:
        return round(located.visual_m.imag / self.grid.cell_m)

    def _cut_strip(self, view: View, offset: int, donors: Sequence[View]) -> Strip:
        located, grid = view.located, self.grid.crop(offset, self.rows)
        frame, cell_m = located.frame, grid.cell_m
        image, unseen = self._birds_eye(located.camera, grid)(frame.image), view.causes(grid)
        pixel_m = self._pixel_m[offset : offset + self.rows].copy()
        if unseen.any() and view.plane.compared:
            # Frames that are close together take a kerb for road, so they must not fill it in.
            wanted = unseen * ~view.verge(grid)
            unseen -= wanted
            for donor in donors:
                if wanted.any() and donor.plane.compared:
                    self._fill_in(image, wanted, pixel_m, located, offset, donor)
            unseen += wanted
        if unseen.any():
            unseen[(unseen == Cause.HIDDEN.value).mean(axis=1) > _MAX_HIDDEN_WIDTH] = Cause.HIDDEN
        chainage_m = located.distance_m - self.grid.start_m
        return Strip(
            image=image,
            unseen=unseen,
            row=self._row(located) + offset,
            column=located.visual_m.real / cell_m,
            start_m=located.distance_m + offset * cell_m,
            pixel_m=pixel_m,
            capture=Capture(chainage_m, frame.time_s, frame.video, frame.video_time_s),
        )

    def _fill_in(
        self,
        image: RgbImage,
        unseen: Causes,
        pixel_m: Floats,
        located: LocatedFrame,
        offset: int,
        donor: View,
    ) -> None:
        """Changes a strip's three arrays, where the donor shows its unseen road."""
        grid, shift_m = self.grid, located.visual_m - donor.located.visual_m
        margin = math.ceil(_MIN_PATCH_M / grid.cell_m / 2)
        first = offset + round(shift_m.imag / grid.cell_m)
        left, top, width, height = cv2.boundingRect(unseen)
        left, right = max(0, left - margin), min(left + width + margin, grid.columns)
        start = max(0, top - margin, -first)
        end = min(top + height + margin, self.rows, grid.rows - first)
        if start >= end:
            return
        left_m = grid.left_m + left * grid.cell_m + shift_m.real
        source = replace(grid.crop(first + start, end - start), left_m=left_m, columns=right - left)
        if _patch(image[start:end, left:right], unseen[start:end, left:right], donor, source):
            pixel_m[start:end] = pixel_m[start:end].clip(self._pixel_m[first + start : first + end])


def _patch(image: RgbImage, unseen: Causes, donor: View, grid: Grid) -> bool:
    """Fills in the unseen cells that the donor shows on `grid`, if they are worth another warp."""
    shown = donor.shows(grid)
    # A sliver along a kerb is only the two frames' disagreement about where it begins.
    side = max(1, round(_MIN_PATCH_M / grid.cell_m))
    taken = (shown & (unseen > 0)).view(np.uint8)
    if not cv2.erode(taken, np.ones((side // 3 + 1, side)), borderValue=(0,)).any():
        return False
    other = BirdsEyeView(donor.located.camera, grid)(donor.located.frame.image)
    # Matched exposure and a soft edge keep the network from taking the seam for a crack.
    both = (shown & (unseen == 0)).view(np.uint8)
    if both.mean() > 0.02:
        own_level, level = (sum(cv2.mean(each, both)) for each in (image, other))
        other = np.asarray(cv2.convertScaleAbs(other, alpha=own_level / max(level, 1)), np.uint8)
    soft = cv2.blur(taken.astype(np.float32), (side // 3 + 1,) * 2)
    weight = np.maximum(2 * soft * shown, taken).clip(0, 1).astype(np.float32)
    image[:] = cv2.blendLinear(other, image, weight, 1 - weight)
    unseen[taken > 0] = 0
    return True


def columns_in_view(camera: Camera, window: RoadWindow) -> int:
    """How many of the camera's pixels span the window's width at its sharper end."""
    return round(window.width_m / float(camera.pixel_m(_ends_m(window))[:, 0].min()))


def _ends_m(window: RoadWindow) -> Doubles:
    middle_m = (window.left_m + window.right_m) / 2
    return np.array([[middle_m, window.start_m], [middle_m, window.end_m]])
