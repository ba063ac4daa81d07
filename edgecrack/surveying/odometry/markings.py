"""Motion from the ends of lane markings, road studs and shadows.

On new or wet asphalt, and in heavily compressed video, the road's own texture cannot be matched.
"""

import cv2
import numpy as np

from edgecrack.surveying.geometry.birds_eye import BirdsEyeView, Grid, RoadWindow
from edgecrack.surveying.geometry.camera import Camera
from edgecrack_runtime.arrays import Floats, RgbImage

_CELL_M, _COLUMNS, _ROWS = 0.05, 96, 240
"""The lane with the markings on both sides, but not the next lane's vehicles."""
_MIN_STEP, _MAX_STEP = 4, 30
"""In grey levels over two cells. A fainter edge may be the encoder's."""
_MAX_SIDEWAYS, _MIN_SHIFT, _MAX_SHIFT = 4, 4, 100
_MIN_CORRELATION, _MIN_LEAD, _MIN_EDGE_CELLS = 0.3, 1.4, 8


class MarkingMatcher:
    def __init__(self, camera: Camera, window: RoadWindow) -> None:
        start_m = window.start_m if camera.ahead > 0 else window.end_m - _ROWS * _CELL_M
        self._grid = grid = Grid(-_COLUMNS * _CELL_M / 2, start_m, _CELL_M, _COLUMNS, _ROWS)
        cells = np.stack(np.meshgrid(np.arange(_COLUMNS), np.arange(_ROWS)), axis=-1)
        seen = camera.sees(cells * _CELL_M + (grid.left_m, grid.start_m)).astype(np.uint8)
        self._seen = cv2.erode(seen, np.ones((7, 3), np.uint8)).astype(bool)

    def edges(self, frame: RgbImage, camera: Camera) -> Floats:
        """The steps in brightness along the road."""
        grey = BirdsEyeView(camera, self._grid, grey=True)(frame).astype(np.float32)
        steps = cv2.Sobel(cv2.GaussianBlur(grey, (3, 5), 0), cv2.CV_32F, 0, 1, scale=1 / 4)
        strength = (np.abs(steps) - _MIN_STEP).clip(0, _MAX_STEP) * self._seen
        return np.asarray(np.sign(steps) * np.sqrt(strength), np.float32)

    def shift_m(self, before: Floats, after: Floats) -> complex | None:
        """Only motion ahead counts: a vehicle that pulls away looks like motion backwards."""
        has_changed = np.abs(before - after) > np.maximum(np.abs(before), np.abs(after)) / 2
        before, after = before * has_changed, after * has_changed
        if min(np.count_nonzero(before), np.count_nonzero(after)) < _MIN_EDGE_CELLS:
            return None
        padded = np.pad(before, ((0, _MAX_SHIFT), (_MAX_SIDEWAYS, _MAX_SIDEWAYS)))
        scores = cv2.matchTemplate(padded, after, cv2.TM_CCORR).max(axis=1)
        scores /= np.linalg.norm(before) * np.linalg.norm(after)
        row = _MIN_SHIFT + int(scores[_MIN_SHIFT:-1].argmax())
        rival = scores[np.abs(np.arange(len(scores)) - row) > 6].max()
        low, peak, high = scores[row - 1 : row + 2].tolist()
        if peak < max(_MIN_CORRELATION, _MIN_LEAD * rival, low):
            return None
        return complex(0, _CELL_M * (row + (high - low) / max(2 * (2 * peak - low - high), 1e-6)))
