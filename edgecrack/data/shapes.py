"""What people draw in a labelling tool, in pixels from the image's top left corner."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.io.text_files import MAX_POINTS
from edgecrack_runtime.arrays import Mask, Size, check_pixels
from edgecrack_runtime.errors import EdgecrackError

# Polygons to pixels.

_FRACTION_BITS = 8
_CROSSINGS_AT_ONCE = 2_000_000


def rasterise(polygons: Iterable[NDArray[np.float64]], size: Size) -> Mask:
    """True where a pixel's centre is in any polygon. The image spans (0, 0) to (width, height).

    OpenCV's fillPoly includes the outline, which makes a 3 px crack a third wider.
    """
    mask = np.zeros((size.height, size.width), bool)
    for points in polygons:
        paint_polygon(mask, points)
    return mask


def paint_polygon(mask: Mask, points: NDArray[np.float64]) -> None:
    following = np.roll(points, -1, axis=0)
    top, bottom = np.ceil([points[:, 1].min() - 0.5, points[:, 1].max() - 0.5]).clip(0, len(mask))
    band = max(1, _CROSSINGS_AT_ONCE // len(points))
    filled_px = sum(
        _fill(mask, points, following, row, min(row + band, int(bottom)))
        for row in range(int(top), int(bottom), band)
    )
    # With an area below half its perimeter it is thinner than a pixel, and would be dots.
    if filled_px < 0.49 * np.hypot(*(following - points).T).sum():
        outline = np.rint((points - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
        cv2.polylines(mask.view(np.uint8), [outline], True, (1,), shift=_FRACTION_BITS)


def _fill(
    mask: Mask, starts: NDArray[np.float64], ends: NDArray[np.float64], top: int, bottom: int
) -> int:
    """By winding number, so a polygon that overlaps itself has no hole there."""
    centres = np.arange(top, bottom)[:, None] + 0.5
    row, edge = np.nonzero((starts[:, 1] <= centres) != (ends[:, 1] <= centres))
    if not len(row):
        return 0
    (x0, y0), (x1, y1) = starts[edge].T, ends[edge].T
    crossing = x0 + (centres[row, 0] - y0) * (x1 - x0) / (y1 - y0)
    column = np.ceil(crossing - 0.5).clip(0, mask.shape[1]).astype(int)
    left, right = column.min(), column.max()
    steps = np.zeros((len(centres), right - left + 1), np.int16)
    np.add.at(steps, (row, column - left), np.where(y1 > y0, 1, -1))
    inside = steps.cumsum(axis=1, dtype=np.int16)[:, :-1] != 0
    mask[top:bottom, left:right] |= inside
    return int(inside.sum())


DRAW_AGAIN = "Draw these again, or export the labels again."
BOXES = "Export the labels for segmentation, as polygons."
IS_A_BOX = "is a box, which does not say where in it the crack runs"

NO_LABEL = "no label"
"""The class of a shape that was given none."""

LINE_WIDTH_PX = 10
"""As in the masks that LabelMe itself exports."""
LINES = f"lines and points have no width of their own, and are drawn {LINE_WIDTH_PX} px wide"

_OUTSIDE = "has a mask that lies outside the image"
_ELLIPSE_CORNERS = 360


class ShapeError(Exception):
    """The text goes on from the shape's place: `shape 3 has no points`."""


class Fault(NamedTuple):
    what: str
    remedy: str = DRAW_AGAIN


DRAWN_BOX = Fault(
    IS_A_BOX, "Draw these cracks as polygons or with the brush, and delete the boxes."
)


class Region(Protocol):
    """Its numbers are kept as bytes, so that it can be compared, hashed and pickled."""

    def misfit(self, size: Size) -> str | None:
        """Why it cannot belong to an image of this size."""

    def paint(self, mask: Mask) -> None: ...


@dataclass(frozen=True, slots=True)
class Shape:
    place: str
    class_id: int | None
    class_name: str
    regions: tuple[Region, ...] | Fault
    """A fault matters only if the class is crack."""
    erases: bool = False
    caveat: str | None = None
    """A warning, if the class is crack."""


@dataclass(frozen=True)
class Drawing:
    """All that a label file says of one image."""

    place: str
    size: Size | None
    shapes: tuple[Shape, ...]
    classes: tuple[tuple[int | None, str], ...] = ()
    """Those that the file declares, whether or not they are drawn."""
    licence: str | None = None
    tags: tuple[str, ...] = ()
    """Labels of the image as a whole."""


@dataclass(frozen=True, slots=True)
class Outline:
    coordinates: bytes

    @property
    def points(self) -> NDArray[np.float64]:
        return np.frombuffer(self.coordinates).reshape(-1, 2)

    def misfit(self, size: Size) -> str | None:
        points = self.points
        # Cropping leaves points outside an image, but not by more than its own size.
        if len(far := points[(np.abs(points / size - 0.5) > 1.5).any(axis=1)]):
            return f"has the point ({far[0, 0]:g}, {far[0, 1]:g}), far outside the image"
        if points.min() >= 0 and points.max() <= 1 and (points % 0.5).any():
            return "has coordinates from 0 to 1, where pixels are expected"
        return None

    def paint(self, mask: Mask) -> None:
        paint_polygon(mask, self.points)


@dataclass(frozen=True, slots=True)
class Stroke(Outline):
    """All within `radius_px` of a line through the points. One point gives a disc."""

    radius_px: float

    def paint(self, mask: Mask) -> None:
        points, (height, width) = self.points, mask.shape
        for start, end in pairwise(points if len(points) > 1 else [points[0]] * 2):
            low = np.minimum(start, end) - self.radius_px
            high = np.maximum(start, end) + self.radius_px + 1
            (left, top), (right, bottom) = np.clip([low, high], 0, (width, height)).astype(int)
            x = np.arange(left, right, dtype=np.float32) + np.float32(0.5 - start[0])
            y = np.arange(top, bottom, dtype=np.float32)[:, None] + np.float32(0.5 - start[1])
            dx, dy = (end - start).tolist()
            along = ((x * dx + y * dy) / max(dx * dx + dy * dy, 1e-12)).clip(0, 1)
            near = np.hypot(x - along * dx, y - along * dy) < self.radius_px
            mask[top:bottom, left:right] |= near


@dataclass(frozen=True)
class Patch:
    """A small mask, and where in the image it lies."""

    left: int
    top: int
    size: Size
    packed: bytes

    def pixels(self) -> Mask:
        """Row by row."""
        count = self.size.width * self.size.height
        return np.unpackbits(np.frombuffer(self.packed, np.uint8), count=count).view(bool)

    def misfit(self, size: Size) -> str | None:
        across = -self.size.width < self.left < size.width
        return None if across and -self.size.height < self.top < size.height else _OUTSIDE

    def paint(self, mask: Mask) -> None:
        width, height = self.size
        patch = self.pixels().reshape(height, width)[max(0, -self.top) :, max(0, -self.left) :]
        below = mask[max(0, self.top) : self.top + height, max(0, self.left) : self.left + width]
        below |= patch[: below.shape[0], : below.shape[1]]


def ellipse(centre: NDArray[np.float64], radii: NDArray[np.float64], degrees: float) -> Outline:
    """Turned clockwise about its centre."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    upright = np.column_stack([np.cos(angles), np.sin(angles)]) * radii
    return Outline((upright @ np.array([[cos, sin], [-sin, cos]]) + centre).tobytes())


def dots(points: NDArray[np.float64]) -> tuple[Stroke, ...]:
    return tuple(Stroke(point.tobytes(), LINE_WIDTH_PX / 2) for point in points)


def read_numbers(values: Mapping[str, Any], *keys: str) -> NDArray[np.float64]:
    """A missing `rotation` is 0."""
    numbers = []
    for key in keys:
        try:
            numbers.append(float(values.get(key, 0 if key == "rotation" else "")))
        except (ValueError, TypeError, OverflowError):
            numbers.append(np.nan)
        if not abs(numbers[-1]) < 1e9:
            raise ShapeError(f"has no usable number for `{key}`")
    return np.array(numbers)


def read_regions(read: Callable[[], tuple[Region, ...] | Fault]) -> tuple[Region, ...] | Fault:
    """What is wrong with a shape is kept until it is known whether its class is crack."""
    try:
        return read()
    except (ShapeError, EdgecrackError) as error:
        return Fault(str(error))


def read_points(value: Any) -> NDArray[np.float64]:
    """From `[x, y, x, y]` or `[[x, y], [x, y]]`."""
    try:
        numbers = np.array(value, np.float64)
    except (ValueError, TypeError, OverflowError):
        numbers = np.array(np.nan)
    if not numbers.size:
        raise ShapeError("has no points")
    if not np.isfinite(numbers).all() or numbers.shape[1:] not in ((), (2,)) or not numbers.ndim:
        raise ShapeError("has points that are not pairs of numbers")
    if numbers.size % 2:
        raise ShapeError(f"has {numbers.size} coordinates, an odd number")
    if numbers.size > 2 * MAX_POINTS:
        raise ShapeError(f"has {numbers.size // 2:,} points, over the limit of {MAX_POINTS:,}")
    return numbers.reshape(-1, 2)


def read_size(width: Any, height: Any, what: str) -> Size | None:
    """None where a tool leaves it out."""
    if not width or not height:
        return None
    try:
        size = Size(int(float(width)), int(float(height)))
    except (ValueError, TypeError, OverflowError):
        size = Size(0, 0)
    if min(size) < 1:
        raise EdgecrackError(f"{what} has the size {width!r:.30} by {height!r:.30}.")
    check_pixels(size, what)
    return size
