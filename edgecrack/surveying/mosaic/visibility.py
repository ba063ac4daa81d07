"""Which of the road in a frame was seen well enough to find its cracks, and why the rest was not.

The limits lie where the bundled model loses about half of the cracking in photographs of asphalt,
or a third of that on rendered road. `tools/survey/visibility_limits.py` measures this.
"""

import math
from enum import IntEnum
from functools import lru_cache, partial
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.geometry.birds_eye import BirdsEyeView, Grid, RoadWindow
from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.mosaic.blur import BlurMeter
from edgecrack.surveying.mosaic.parallax import CELL_M, TILE, PlaneEvidence
from edgecrack.surveying.odometry.odometer import LocatedFrame
from edgecrack_runtime.arrays import Mask, RgbImage

DARKEST, BRIGHTEST = 20, 252
"""Mean grey levels."""
_BLANK_WHITE = 230
COARSEST_M = (0.03, 0.075)
"""The largest pixel, across and along the road."""
_MIN_PATCH_TILES = 7
"""A smaller dark or white patch is sealant, oil or paint."""
_VERGE_SHARE = 0.7
_MIN_SEEN_SHARE = 0.06
"""If less of a frame is left, it is scraps around the obstacle, and not road to rely on."""

_LENGTH_STEP = 8 * TILE
"""Views grow by this many rows at a time, so that their warps can be reused."""


class Cause(IntEnum):
    """Why road was not surveyed. In a map of causes, 0 is road that was seen."""

    HIDDEN = 1
    TOO_DARK = 2
    OVEREXPOSED = 3
    BLURRED = 4
    TOO_COARSE = 5
    NO_FRAMES = 6

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


Causes: TypeAlias = NDArray[np.uint8]


class View:
    """The nearest part of a frame's window of road, with the evidence on what can be seen in it."""

    def __init__(
        self, located: LocatedFrame, inspector: "Inspector", grid: Grid, grey: NDArray[np.uint8]
    ) -> None:
        self.located, self._grid, self._ahead = located, grid, located.camera.ahead
        self.length_m = grid.rows * grid.cell_m
        self._grey = np.ascontiguousarray(grey[:: self._ahead])
        position_m = complex(located.visual_m.real, self._ahead * located.visual_m.imag)
        self.plane = PlaneEvidence(self._grey, position_m)
        self._coarse = inspector.coarse[: grid.rows // TILE]
        self._blurred = inspector.blur.update(self.plane.brightness, located.frame.image)
        self._tiles: Causes | None = None

    def compare(self, other: "View") -> None:
        measured = self.located.matched and other.located.matched
        self.plane.compare(other.plane, measured=measured)
        self._tiles = other._tiles = None

    @property
    def tiles(self) -> Causes:
        """The verdict on each tile, nearest row first, by the comparisons so far."""
        if self._tiles is None:
            self._tiles = self._judge()
        return self._tiles

    def _judge(self) -> Causes:
        coarse = self._coarse
        causes = np.where(coarse, Cause.TOO_COARSE, self._blurred * Cause.BLURRED).astype(np.uint8)
        grey = cv2.resize(self._grey, causes.shape[::-1], interpolation=cv2.INTER_AREA)
        hidden = self.plane.hidden() & (causes == 0)
        patch = np.ones((_MIN_PATCH_TILES,) * 2)
        for cause, beyond in (
            (Cause.TOO_DARK, grey < DARKEST),
            (Cause.OVEREXPOSED, grey > BRIGHTEST),
        ):
            if beyond.any():
                # Noise and the lane's markings take a few tiles back across the limit.
                mostly = cv2.medianBlur(beyond.view(np.uint8), _MIN_PATCH_TILES)
                causes[cv2.morphologyEx(mostly, cv2.MORPH_OPEN, patch) > 0] = cause
        # A black vehicle is hidden road, but night is not.
        if (causes == 0).mean() > _MIN_SEEN_SHARE:
            causes[hidden] = Cause.HIDDEN
        if (causes[~coarse] == 0).sum() < _MIN_SEEN_SHARE * (~coarse).sum():
            causes[causes == 0] = np.bincount(causes[~coarse]).argmax()
        return causes

    def causes(self, grid: Grid) -> Causes:
        """The verdict on each cell of a grid in this frame's coordinates."""
        return self._on_grid(self.tiles, grid)

    def verge(self, grid: Grid) -> Mask:
        """The cells at the lane's sides that are hidden all along the view, as by a kerb."""
        along = (self.tiles == Cause.HIDDEN).mean(axis=0) > _VERGE_SHARE
        along[len(along) // 5 : -(len(along) // 5) or None] = False
        tiles = np.repeat(along[None].view(np.uint8), len(self.tiles), axis=0)
        return np.asarray(self._on_grid(tiles, grid) > 0)

    def shows(self, grid: Grid) -> Mask:
        """The cells that can stand in for another frame's. A wiper may hide them in both."""
        shown = np.asarray(self._on_grid(self.tiles | self.plane.doubtful(), grid) == 0)
        left, first = (
            round(m / grid.cell_m)
            for m in (self._grid.left_m - grid.left_m, self._grid.start_m - grid.start_m)
        )
        # The window may be up to a tile larger than the view.
        right = left + round((self._grid.width_m + TILE * CELL_M) / grid.cell_m)
        end = first + round((self.length_m + TILE * CELL_M) / grid.cell_m)
        shown[:, : max(0, left)] = shown[:, max(0, right) :] = False
        shown[: max(0, first)] = shown[max(0, end) :] = False
        return shown

    def _on_grid(self, tiles: Causes, grid: Grid) -> Causes:
        own, tile_m, tiles = self._grid, TILE * CELL_M, tiles[:: self._ahead]
        causes = np.zeros((grid.rows, grid.columns), np.uint8)
        if tiles.any():
            scale = grid.cell_m / tile_m
            corner = np.array([grid.left_m - own.left_m, grid.start_m - own.start_m]) / tile_m
            to_tiles = np.column_stack([scale * np.eye(2), corner + scale / 2 - 0.5])
            flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
            cv2.warpAffine(tiles, to_tiles, causes.shape[::-1], causes, flags, cv2.BORDER_REPLICATE)
        return causes


class Inspector:
    """Makes the views of one drive. `window` is the grid that the network's strips are cut from."""

    def __init__(self, camera: Camera, window: Grid) -> None:
        tile_m = TILE * CELL_M
        columns, rows = (
            max(1, int(n * window.cell_m / tile_m)) for n in (window.columns, window.rows)
        )
        spare_m = window.rows * window.cell_m - rows * tile_m
        start_m = window.start_m + (spare_m if camera.ahead < 0 else 0)
        self._grid = Grid(window.left_m, start_m, CELL_M, columns * TILE, rows * TILE)
        self.length_m = self._grid.rows * CELL_M
        ahead_m = start_m + (np.arange(rows)[:: camera.ahead] + 0.5) * tile_m
        middles_m = np.column_stack([np.full(rows, window.left_m + window.width_m / 2), ahead_m])
        pixel_m = camera.pixel_m(middles_m).clip(window.cell_m)
        self.coarse = np.repeat(np.any(pixel_m > COARSEST_M, axis=1, keepdims=True), columns, 1)
        self.blur = BlurMeter(camera, self._grid)
        self._birds_eye = lru_cache(2)(partial(BirdsEyeView, grey=True))

    def view(self, located: LocatedFrame, length_m: float) -> View:
        """Of at least that much road, if the window has it."""
        whole = self._grid.rows
        rows = min(whole, _LENGTH_STEP * math.ceil(min(whole, length_m / CELL_M) / _LENGTH_STEP))
        grid = self._grid.crop(0 if located.camera.ahead > 0 else whole - rows, rows)
        return View(located, self, grid, self._birds_eye(located.camera, grid)(located.frame.image))


def why_blank(image: RgbImage, camera: Camera, window: RoadWindow) -> Cause:
    """The cause for a frame in which the odometer found no contrast."""
    corners_m = (window.left_m, window.start_m), (window.right_m, window.end_m)
    x, y = np.nan_to_num(camera.to_pixels(np.linspace(*corners_m, 32))).astype(int).T
    grey = image[y.clip(0, len(image) - 1), x.clip(0, image.shape[1] - 1)].mean()
    if grey < DARKEST:
        return Cause.TOO_DARK
    return Cause.OVEREXPOSED if grey > _BLANK_WHITE else Cause.HIDDEN
