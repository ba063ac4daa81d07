"""Which of the road in a frame was seen well enough to find its cracks, and why the rest was not.

The limits lie where the bundled model loses about half of the cracking in photographs of asphalt,
or a third of that on rendered road. `tools/survey/visibility_limits.py` measures this.
"""

from enum import IntEnum
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.geometry.birds_eye import BirdsEyeView, Grid, RoadWindow
from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.mosaic.parallax import CELL_M, TILE, PlaneEvidence
from edgecrack.surveying.odometry.odometer import LocatedFrame
from edgecrack_runtime.arrays import Doubles, Floats, Mask, RgbImage

DARKEST, BRIGHTEST = 20, 252
"""Mean grey levels."""
_BLANK_WHITE = 230
COARSEST_M = (0.03, 0.075)
"""The largest pixel, across and along the road."""
_MIN_PATCH_TILES = 7
"""A smaller dark or white patch is sealant, oil or paint."""
_MIN_SEEN_SHARE = 0.06
"""If less of a frame is left, it is scraps around the obstacle, and not road to rely on."""

_SOFT, _DEFOCUSED = 0.02, 0.13
"""The autocorrelation of the gradient across the road over 4 to 6 cm: the most that sharp texture
has, and that at a blur of about 20 mm."""
_SHARP = 0.33
"""The share of their height that the steepest edges climb in 2 cm, at that blur."""
_SMEAR_CELLS, _LAGS = 6, 36
_NOTCH, _REBOUND, _REBOUND_CELLS = -0.19, 0.07, 5
"""Motion blur puts a notch at its length into the gradient's autocorrelation along the road."""
_BLUR_ROWS, _BLUR_MEMORY = 112, 0.7
_ABRUPT = 1.6
"""If the detail changes by this factor from one frame to the next, earlier frames do not count."""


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
    """A frame's whole window of road, with the evidence on what can be seen in it."""

    def __init__(
        self, located: LocatedFrame, inspector: "Inspector", grey: NDArray[np.uint8]
    ) -> None:
        self.located, self._inspector, self._grey = located, inspector, grey
        nearest_first = located.camera.ahead > 0
        self.plane = PlaneEvidence(grey, located.visual_m, nearest_first=nearest_first)
        near = self.plane.brightness[:: 1 if nearest_first else -1][:_BLUR_ROWS]
        self._blurred = inspector.blur.update(near)
        self._tiles: Causes | None = None

    def compare(self, other: "View") -> None:
        measured = self.located.matched and other.located.matched
        self.plane.compare(other.plane, measured=measured)
        self._tiles = other._tiles = None

    @property
    def tiles(self) -> Causes:
        """The verdict on each tile, by the comparisons so far."""
        if self._tiles is None:
            self._tiles = self._judge()
        return self._tiles

    def _judge(self) -> Causes:
        coarse = self._inspector.coarse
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
        causes[hidden] = Cause.HIDDEN
        if (causes[~coarse] == 0).sum() < _MIN_SEEN_SHARE * (~coarse).sum():
            causes[causes == 0] = np.bincount(causes[~coarse]).argmax()
        return causes

    def causes(self, grid: Grid) -> Causes:
        """The verdict on each cell of a grid in this frame's coordinates."""
        return self._on_grid(self.tiles, grid)

    def shows(self, grid: Grid) -> Mask:
        """The cells that can stand in for another frame's. A wiper may hide them in both."""
        return np.asarray(self._on_grid(self.tiles | self.plane.doubtful(), grid) == 0)

    def _on_grid(self, tiles: Causes, grid: Grid) -> Causes:
        own, tile_m = self._inspector.grid, TILE * CELL_M
        causes = np.zeros((grid.rows, grid.columns), np.uint8)
        if tiles.any():
            scale = grid.cell_m / tile_m
            corner = np.array([grid.left_m - own.left_m, grid.start_m - own.start_m]) / tile_m
            to_tiles = np.column_stack([scale * np.eye(2), corner + scale / 2 - 0.5])
            flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
            cv2.warpAffine(tiles, to_tiles, causes.shape[::-1], causes, flags, cv2.BORDER_REPLICATE)
        beside = round((grid.left_m - own.left_m) / grid.cell_m)
        causes[:, : max(0, -beside)] = Cause.NO_FRAMES
        causes[:, max(0, grid.columns - beside) :] = Cause.NO_FRAMES
        return causes


class Inspector:
    """Makes the views of one drive. `window` is the grid that the network's strips are cut from."""

    def __init__(self, camera: Camera, window: Grid) -> None:
        tile_m = TILE * CELL_M
        columns, rows = (
            max(1, int(n * window.cell_m / tile_m)) for n in (window.columns, window.rows)
        )
        self.grid = Grid(window.left_m, window.start_m, CELL_M, columns * TILE, rows * TILE)
        ahead_m = window.start_m + (np.arange(rows) + 0.5) * tile_m
        middles_m = np.column_stack([np.full(rows, window.left_m + window.width_m / 2), ahead_m])
        pixel_m = camera.pixel_m(middles_m).clip(window.cell_m)
        self.coarse = np.repeat(
            np.any(pixel_m > COARSEST_M, axis=1, keepdims=True), columns, axis=1
        )
        self.blur = _BlurMeter()
        self._camera, self._birds_eye = camera, BirdsEyeView(camera, self.grid, grey=True)

    def view(self, located: LocatedFrame) -> View:
        if located.camera is not self._camera:
            self._camera = located.camera
            self._birds_eye = BirdsEyeView(located.camera, self.grid, grey=True)
        return View(located, self, self._birds_eye(located.frame.image))


def why_blank(image: RgbImage, camera: Camera, window: RoadWindow) -> Cause:
    """The cause for a frame in which the odometer found no contrast."""
    corners_m = (window.left_m, window.start_m), (window.right_m, window.end_m)
    x, y = np.nan_to_num(camera.to_pixels(np.linspace(*corners_m, 32))).astype(int).T
    grey = image[y.clip(0, len(image) - 1), x.clip(0, image.shape[1] - 1)].mean()
    if grey < DARKEST:
        return Cause.TOO_DARK
    return Cause.OVEREXPOSED if grey > _BLANK_WHITE else Cause.HIDDEN


class _BlurMeter:
    """Tells blur by how far the gradient's autocorrelation reaches, averaged over a few frames.

    Smooth road has as little detail as blurred road, but what it has is sharp. Noise and contrast
    hardly change the autocorrelation.
    """

    def __init__(self) -> None:
        self._means, self._weight = np.zeros(2 + _LAGS), 0.0
        self._detail = 0.0

    def update(self, brightness: Floats) -> bool:
        rows = cv2.blur(brightness, (1, 3))[::2]
        steps = [np.abs(rows[:, n:] - rows[:, :-n]) for n in (1, min(6, rows.shape[1] - 1))]
        before, self._detail = self._detail, float(steps[0].mean())
        if not before / _ABRUPT < self._detail < before * _ABRUPT:
            self._weight = 0
        steepest, highest = (np.percentile(each, 99.7) for each in steps)
        measures = [
            steepest / max(highest, 1e-6),
            _autocorrelation(brightness[::2].T, 4)[2:].mean(),
            *_autocorrelation(brightness[:, ::3], _LAGS),
        ]
        self._weight = _BLUR_MEMORY * self._weight + 1
        self._means += (measures - self._means) / self._weight
        (sharpness, across), along = self._means[:2], self._means[2 + _SMEAR_CELLS :]
        # Soft shadows are as smooth as a blurred picture, but they do not soften the edge of paint.
        if across > _SOFT:
            return bool(across > _DEFOCUSED and sharpness < _SHARP)
        notches, beyond = along[:-_REBOUND_CELLS], along[_REBOUND_CELLS:]
        return bool(((notches < _NOTCH) & (beyond > notches + _REBOUND)).any())


def _autocorrelation(brightness: Floats, lags: int) -> Doubles:
    """Of the gradient down the columns. It is 0 at lags that the view is too short for."""
    found = np.zeros(lags)
    gradient = np.diff(cv2.blur(np.ascontiguousarray(brightness), (2, 1)), axis=0)
    gradient -= cv2.blur(gradient, (1, 41))
    limit = 3 * float(np.median(np.abs(gradient[::3, ::3]))) + 0.001
    gradient = gradient.clip(-limit, limit)
    for lag in range(min(lags, len(gradient) // 2)):
        found[lag] = np.vdot(gradient[lag:], gradient[: len(gradient) - lag]) / (
            len(gradient) - lag
        )
    return found / max(found[0], 1e-9)
