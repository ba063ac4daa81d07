"""Tells blurred road from smooth road, by how far the gradient's autocorrelation reaches.

Smooth road has as little detail as blurred road, but what it has is sharp. Noise and contrast
hardly change the autocorrelation. Three kinds of blur are told: defocus, the vehicle's motion,
which is as long everywhere on the road, and shake, which is as long everywhere in the picture.
"""

import cv2
import numpy as np

from edgecrack.surveying.geometry.birds_eye import Grid
from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.mosaic.parallax import LOG_BRIGHTNESS, quantile
from edgecrack_runtime.arrays import Doubles, Floats, RgbImage

_SOFT, _DEFOCUSED = 0.02, 0.13
"""The autocorrelation of the gradient across the road over 4 to 6 cm: the most that sharp texture
has, and that at a blur of about 20 mm."""
_SHARP = (0.35, 0.4)
"""The share of their height that the steepest edges climb in 2 cm: at that blur, and for a
blurred picture to count as sharp again."""
_SMEAR_CELLS, _LAGS = 6, 36
_NOTCH, _REBOUND, _REBOUND_CELLS = -0.19, 0.07, 5
"""Motion blur puts a notch at its length into the gradient's autocorrelation along the road."""
_SHAKEN = -0.29
"""The depth of that notch down the picture, at a shake of about 150 mm of road."""
_BLUR_ROWS, _BLUR_MEMORY, _BLUR_EVERY = 112, 0.6, 3
_ABRUPT = 1.6
"""If the detail changes by this factor from one frame to the next, earlier frames do not count."""


class BlurMeter:
    """Judges the nearest road in the views on `grid`, averaged over a few frames."""

    def __init__(self, camera: Camera, grid: Grid) -> None:
        self._rows = rows = min(grid.rows, _BLUR_ROWS)
        start_m = grid.start_m + (camera.ahead < 0) * (grid.rows - rows) * grid.cell_m
        # The lane's markings slant down the picture like a smear, so only its middle is taken.
        shares = np.array([[0.35, 0], [0.35, 1], [0.65, 0], [0.65, 1]])
        corners_m = shares * (grid.columns, rows) * grid.cell_m
        corners = np.nan_to_num(camera.to_pixels(np.add(corners_m, (grid.left_m, start_m))))
        left, top = corners.min(axis=0).clip(0, np.subtract(camera.size, 1)).astype(int)
        right, bottom = corners.max(axis=0).astype(int).clip(0) + 1
        self._in_picture = np.s_[top:bottom, left:right:2, 1]
        self._means, self._weight = np.zeros(2 + 2 * _LAGS), 0.0
        self._detail, self._skipped, self._blurred = 0.0, 0, False

    def update(self, brightness: Floats, frame: RgbImage) -> bool:
        """`brightness` is the frame's view, nearest row first."""
        brightness = brightness[: self._rows]
        detail = float(np.abs(np.diff(brightness[::4])).mean())
        if not self._detail / _ABRUPT < detail < self._detail * _ABRUPT:
            self._weight = 0
        self._skipped += 1
        if self._weight < 2 or self._skipped >= _BLUR_EVERY:
            self._detail, self._skipped, self._blurred = detail, 0, self._measure(brightness, frame)
        return self._blurred

    def _measure(self, brightness: Floats, frame: RgbImage) -> bool:
        crop = np.ascontiguousarray(frame[self._in_picture])
        picture = LOG_BRIGHTNESS[
            cv2.resize(crop, (64, self._rows), interpolation=cv2.INTER_AREA).astype(np.uint8)
        ]
        rows = cv2.blur(brightness, (1, 3))[::2]
        steps = (np.abs(rows[:, n:] - rows[:, :-n]) for n in (1, min(6, rows.shape[1] - 1)))
        steepest, highest = (quantile(each, 0.997) for each in steps)
        measures = [
            steepest / max(highest, 1e-6),
            _autocorrelation(brightness[::2].T, 4)[2:].mean(),
            *_autocorrelation(brightness[:, ::3], _LAGS),
            *_autocorrelation(picture, _LAGS),
        ]
        self._weight = _BLUR_MEMORY * self._weight + 1
        self._means += (measures - self._means) / self._weight
        sharpness, across = self._means[:2]
        along, down = self._means[2:].reshape(2, _LAGS)[:, _SMEAR_CELLS:]
        # Soft shadows are as smooth as a blurred picture, but they do not soften the edge of paint.
        if across > _DEFOCUSED:
            return bool(sharpness < _SHARP[self._blurred])
        notches, beyond = along[:-_REBOUND_CELLS], along[_REBOUND_CELLS:]
        smeared = across < _SOFT and ((notches < _NOTCH) & (beyond > notches + _REBOUND)).any()
        return bool(smeared or down.min() < _SHAKEN)


def _autocorrelation(brightness: Floats, lags: int) -> Doubles:
    """Of the gradient down the columns. It is 0 at lags that the view is too short for."""
    found = np.zeros(lags)
    gradient = np.diff(cv2.blur(np.ascontiguousarray(brightness), (2, 1)), axis=0)
    gradient -= cv2.blur(gradient, (1, 41))
    limit = 3 * quantile(np.abs(gradient[::3, ::3])) + 0.001
    gradient = gradient.clip(-limit, limit)
    for lag in range(min(lags, len(gradient) // 2)):
        found[lag] = np.vdot(gradient[lag:], gradient[: len(gradient) - lag]) / (
            len(gradient) - lag
        )
    return found / max(found[0], 1e-9)
