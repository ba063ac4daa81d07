"""Random numbers and fields."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.synthetic import texture
from edgecrack_runtime.arrays import Size

Array = NDArray[Any]
ramp: Callable[[Array, float, float], Array] = texture.ramp


class Chance(np.random.Generator):
    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def odds(self, probability: float) -> bool:
        return self.random() < probability

    def scale(self, low: float, high: float) -> float:
        """Every doubling is as likely as the next."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def count(self, low: int, high: int) -> range:
        return range(self.integers(low, high + 1))

    def heading(self) -> Array:
        angle = self.uniform(0, 2 * math.pi)
        return np.array([math.cos(angle), math.sin(angle)])

    def colour(self, low: float, high: float, tint: float = 0.04) -> Array:
        grey = self.uniform(low, high)
        warmth, green = self.normal(0, tint, 2)
        return np.float32(grey) * np.exp([warmth, green / 2, -warmth], dtype=np.float32)

    def field(self, size: Size, cell_px: float, stretch: float = 1) -> Array:
        """Smooth, around 0 with a spread near 1. `stretch` draws it out along the rows."""
        rows, columns = size.height / max(1, cell_px), size.width / max(1, cell_px * stretch)
        grid = self.standard_normal((round(rows) + 2, round(columns) + 2), dtype=np.float32)
        return cv2.resize(grid, size, interpolation=cv2.INTER_CUBIC)

    def clouds(self, size: Size, cell_px: float, stretch: float = 1) -> Array:
        """With ragged outlines."""
        field = 0.85 * self.field(size, cell_px, stretch)
        field += 0.45 * self.field(size, cell_px / 2.7, stretch)
        field += 0.28 * self.field(size, max(2, cell_px / 7), stretch)
        return field


def blur(plane: Array, sigma_px: float) -> Array:
    if sigma_px > 3:
        return cv2.stackBlur(plane, (round(4.9 * sigma_px) | 1,) * 2)
    return cv2.GaussianBlur(plane, (round(5 * sigma_px) | 1,) * 2, sigma_px)


def shifted(plane: Array, offset_px: Array) -> Array:
    move = np.column_stack([np.eye(2), offset_px])
    return cv2.warpAffine(plane, move, plane.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
