"""A pinhole camera over flat ground. On the ground, x runs across the road and y along it."""

import math
from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Floats, Size

Points = NDArray[np.float64]
"""…×2. A batch of paths or outlines is N×K×2."""

_FOCAL_LENGTH_IN_LONG_SIDES = 0.8
# Any nearer to the horizon, a crack would be much thinner than a pixel.
_MIN_GRAZING_ANGLE = math.radians(12)
_SUBPIXEL_BITS = 4


class PinholeCamera:
    """Aimed at (`x_m`, 0), where the image's longer side covers `span_m`."""

    def __init__(self, size: Size, span_m: float, x_m: float, pitch: float, yaw: float) -> None:
        self.size = size
        self.pixel_m = span_m / max(size)
        focal_px = _FOCAL_LENGTH_IN_LONG_SIDES * max(size)
        pitch = max(pitch, math.atan(size.height / 2 / focal_px) + _MIN_GRAZING_ANGLE)
        sin, cos = math.sin(yaw), math.cos(yaw)
        centre = np.array([[1, 0, -size.width / 2], [0, 1, -size.height / 2], [0, 0, 1]])
        tilt = np.diag([self.pixel_m, -self.pixel_m / math.sin(pitch), 1])
        tilt[2, 1] = 1 / math.tan(pitch) / focal_px
        self.to_ground = np.array([[cos, -sin, x_m], [sin, cos, 0], [0, 0, 1]]) @ tilt @ centre
        self._to_image = np.linalg.inv(self.to_ground)

        u = np.arange(size.width, dtype=np.float32)
        v = np.arange(size.height, dtype=np.float32)[:, None]
        (xu, xv, x1), (yu, yv, y1), (_, wv, w1) = self.to_ground.tolist()
        nearness = wv * v + w1
        self.x_m: Floats = (xu * u + (xv * v + x1)) / nearness
        self.y_m: Floats = (yu * u + (yv * v + y1)) / nearness
        self.row_depth_m: Floats = self.pixel_m / math.sin(pitch) / nearness**2
        corners_m = self.unproject(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]))
        self.low_m: Points = corners_m.min(axis=0)
        self.high_m: Points = corners_m.max(axis=0)

    def unproject(self, fractions: Points) -> Points:
        """The ground points of positions given as fractions of the image's width and height."""
        return _transform(self.to_ground, fractions * self.size)

    def project(self, points_m: Points) -> Points:
        return _transform(self._to_image, points_m)

    def rasterise(self, batches_m: Iterable[Points]) -> NDArray[np.uint8]:
        """How much of each pixel the outlines cover, from 0 to 255.

        Every outline is drawn at least one pixel wide.
        """
        canvas = np.zeros((2 * self.size.height, 2 * self.size.width), np.uint8)
        for batch_m in batches_m:
            for outline in (self.project(batch_m) * (2 << _SUBPIXEL_BITS)).astype(np.int32):
                # In a single call, overlapping outlines would cancel each other.
                cv2.fillPoly(canvas, [outline], (255,), cv2.LINE_AA, _SUBPIXEL_BITS)
        thickened = cv2.dilate(canvas, np.ones((2, 2), np.uint8))
        return np.asarray(cv2.resize(thickened, self.size, interpolation=cv2.INTER_AREA), np.uint8)


def _transform(homography: Points, points: Points) -> Points:
    mapped = points @ homography[:, :2].T + homography[:, 2]
    # Clamping moves points behind the camera out of the image instead of mirroring them into it.
    return mapped[..., :2] / np.maximum(mapped[..., 2:], 0.1)
