"""The region of interest (`--roi`): a rectangle or a polygon within the frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Mask, Size, image_size
from edgecrack_runtime.engines import Prediction, Predictor
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.yuv import Picture

_EXAMPLES = "For example, 0,0.5,1,1 is the lower half, and 0.4,0.5,0.6,0.5,1,1,0,1 a lane ahead."
_SUBPIXEL_BITS = 8


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    @property
    def slices(self) -> tuple[slice, slice]:
        return np.s_[self.top : self.top + self.height, self.left : self.left + self.width]


@dataclass(frozen=True)
class Region:
    corners: tuple[tuple[float, float], ...] = ((0, 0), (1, 0), (1, 1), (0, 1))
    """The x and y of each corner, as fractions of the upright frame from its top left."""

    @classmethod
    def parse(cls, given: Sequence[float] | Sequence[Sequence[float]]) -> "Region":
        """Parse left, top, right and bottom, or the x and y of three or more corners."""
        try:
            numbers: Sequence[float] = np.array(given, np.float64).ravel().tolist()
        except (TypeError, ValueError, OverflowError) as error:
            raise EdgecrackError(
                f"roi is a list of numbers, or of corners (x, y), not {given!r}."
            ) from error
        if len(numbers) < 4 or len(numbers) % 2:
            raise EdgecrackError(
                f"--roi takes left, top, right and bottom, or x and y of each corner of a "
                f"polygon, not {len(numbers)} numbers. {_EXAMPLES}"
            )
        if outside := [each for each in numbers if not 0 <= each <= 1]:
            raise EdgecrackError(
                f"--roi is in fractions of the frame, and {outside[0]:g} is not from 0 to 1. "
                f"{_EXAMPLES}"
            )
        if len(numbers) == 4:
            left, top, right, bottom = numbers
            if right <= left or bottom <= top:
                raise EdgecrackError(
                    "--roi is left, top, right and bottom, counted from the top left, so the "
                    f"last two are the larger ones. {_EXAMPLES}"
                )
            numbers = left, top, right, top, right, bottom, left, bottom
        corners = tuple(zip(numbers[::2], numbers[1::2], strict=True))
        points = np.array(corners, np.float32)
        hull_area = cv2.contourArea(cv2.convexHull(points))
        if hull_area < 1e-6:
            raise EdgecrackError(f"--roi is too small, or its corners lie on one line. {_EXAMPLES}")
        if _self_intersects(corners):
            raise EdgecrackError("The edges of --roi cross. List its corners in order around it.")
        return cls(corners)

    def box(self, frame: Size) -> Box:
        """The bounding box in pixels, which is what the network gets."""
        return _bounding_box(self, frame)

    def outline(self, frame: Size) -> NDArray[np.float64]:
        return np.multiply(self.corners, frame, dtype=np.float64)

    def polygon_mask(self, size: Size) -> Mask | None:
        """Which pixels of the box, resized to `size`, are in the region. None if all are."""
        return _polygon_mask(self.corners, size)


WHOLE_FRAME = Region()


class CroppedPredictor:
    """Crops the input to the region's box, and masks the output to its polygon.

    The input is not blanked outside the polygon, because RIFT would then miss cracks.
    """

    def __init__(self, engine: Predictor, region: Region) -> None:
        self._engine, self._region, self.slots = engine, region, engine.slots

    def submit(self, frame: Picture) -> None:
        self._engine.submit(frame[self._region.box(image_size(frame)).slices])

    def collect(self) -> Prediction:
        prediction = self._engine.collect()
        polygon_mask = self._region.polygon_mask(image_size(prediction.mask))
        if polygon_mask is None:
            return prediction
        return replace(prediction, mask=prediction.mask & polygon_mask)


@lru_cache(maxsize=4)
def _bounding_box(region: Region, frame: Size) -> Box:
    points = region.outline(frame)
    start = np.minimum(np.rint(points.min(axis=0)), np.subtract(frame, 1))
    sides = np.maximum(np.rint(points.max(axis=0)) - start, 1)
    return Box(*map(int, (*start, *sides)))


@lru_cache(maxsize=4)
def _polygon_mask(corners: tuple[tuple[float, float], ...], size: Size) -> Mask | None:
    points = np.array(corners)
    points = (points - points.min(axis=0)) / np.ptp(points, axis=0) * size - 0.5
    canvas = np.zeros((size.height, size.width), np.uint8)
    fixed_point = np.rint(points * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(canvas, [fixed_point], (1,), shift=_SUBPIXEL_BITS)
    return None if canvas.all() else canvas.view(np.bool_)


def _self_intersects(corners: Sequence[tuple[float, float]]) -> bool:
    starts = np.array([complex(*corner) for corner in corners])
    edges = np.roll(starts, -1) - starts

    def side(points: NDArray[np.complex128]) -> NDArray[np.float64]:
        """For each edge and each point, a value whose sign tells the point's side of the edge."""
        return np.asarray(np.imag(edges.conj()[:, None] * (points - starts[:, None])), np.float64)

    straddled = side(starts) * side(starts + edges) < -1e-12
    return bool((straddled & straddled.T).any())
