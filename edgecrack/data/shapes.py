"""The shapes that labelling tools export, and how they are rasterised into a mask.

An `Annotation` holds the `Shape`s of one image. A shape has a class and one or more `Region`s.
Coordinates are pixels from the image's top left corner.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeGuard

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Mask, Size, check_pixels
from edgecrack_runtime.errors import EdgecrackError

Points: TypeAlias = NDArray[np.float64]

MAX_POINTS = 200_000
"""The limit for one polygon or line."""
LINE_WIDTH_PX = 10
"""LabelMe draws lines this wide in the masks that it exports."""
NO_LABEL = "no label"
"""The class name of a shape that was given none."""
CHECKED = "checked"
"""The LabelMe flag, or CVAT tag, with which a person confirms a label that needs no change."""

DRAW_AGAIN = "Draw these again, or export the labels again."
LINE_WARNING = f"lines and points have no width of their own, and are drawn {LINE_WIDTH_PX} px wide"

_ELLIPSE_VERTICES = 360
_SUBPIXEL_BITS = 8
_MAX_CROSSINGS_PER_BAND = 2_000_000


class ShapeError(Exception):
    """Its text continues the shape's location, as in `shape 3` + `has no points`."""


class InvalidShape(NamedTuple):
    """Why a shape cannot be rasterised. It is reported only if the shape's class means crack."""

    reason: str
    remedy: str = DRAW_AGAIN


EXPORTED_BOX = InvalidShape(
    "is a box, which does not say where in it the crack runs",
    "Export the labels for segmentation, as polygons.",
)
DRAWN_BOX = EXPORTED_BOX._replace(
    remedy="Draw these cracks as polygons or with the brush, and delete the boxes."
)


class Region(Protocol):
    """A set of pixels. It keeps its numbers as bytes, so that it can be compared and pickled."""

    def fit_error(self, size: Size) -> str | None:
        """Why the region cannot belong to an image of this size, or None if it can."""

    def draw(self, mask: Mask) -> None:
        """Sets the region's pixels in `mask`."""


Regions: TypeAlias = tuple[Region, ...] | InvalidShape


@dataclass(frozen=True, slots=True)
class Shape:
    location: str
    """How a message refers to the shape, such as `a.json, shape 3,`."""
    class_id: int | None
    class_name: str
    regions: Regions
    erases: bool = False
    """Whether it cuts a hole in the shapes before it."""
    warning: str | None = None
    """Shown if the shape's class means crack."""


@dataclass(frozen=True)
class Annotation:
    """Everything that a label file says about one image."""

    location: str
    size: Size | None
    shapes: tuple[Shape, ...]
    classes: tuple[tuple[int | None, str], ...] = ()
    """The id and name of each class that the file declares, even if no shape has it."""
    licence: str | None = None
    tags: tuple[str, ...] = ()
    """Labels of the image as a whole."""
    checked: bool = False


@dataclass(frozen=True, slots=True)
class Polygon:
    coordinates: bytes

    @property
    def points(self) -> Points:
        return np.frombuffer(self.coordinates).reshape(-1, 2)

    def fit_error(self, size: Size) -> str | None:
        points = self.points
        # Cropping leaves points outside an image, but not by more than its own size.
        if len(far := points[(np.abs(points / size - 0.5) > 1.5).any(axis=1)]):
            return f"has the point ({far[0, 0]:g}, {far[0, 1]:g}), far outside the image"
        if points.min() >= 0 and points.max() <= 1 and (points % 0.5).any():
            return "has coordinates from 0 to 1, where pixels are expected"
        return None

    def draw(self, mask: Mask) -> None:
        fill_polygon(mask, self.points)


@dataclass(frozen=True, slots=True)
class Polyline(Polygon):
    """The pixels within `radius_px` of a line through the points. One point gives a disc."""

    radius_px: float = LINE_WIDTH_PX / 2

    def draw(self, mask: Mask) -> None:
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
class MaskPatch:
    """A small mask, one bit a pixel, with its position in the image."""

    left: int
    top: int
    size: Size
    packed: bytes

    def decode(self) -> Mask:
        """The pixels, row by row."""
        count = self.size.width * self.size.height
        return np.unpackbits(np.frombuffer(self.packed, np.uint8), count=count).view(bool)

    def fit_error(self, size: Size) -> str | None:
        if -self.size.width < self.left < size.width and -self.size.height < self.top < size.height:
            return None
        return "has a mask that lies outside the image"

    def draw(self, mask: Mask) -> None:
        width, height = self.size
        patch = self.decode().reshape(height, width)[max(0, -self.top) :, max(0, -self.left) :]
        below = mask[max(0, self.top) : self.top + height, max(0, self.left) : self.left + width]
        below |= patch[: below.shape[0], : below.shape[1]]


def ellipse(centre: Points, radii: Points, degrees: float) -> Polygon:
    """Rotated clockwise about its centre."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    upright = np.column_stack([np.cos(angles), np.sin(angles)]) * radii
    return Polygon((upright @ np.array([[cos, sin], [-sin, cos]]) + centre).tobytes())


def discs(centres: Points) -> tuple[Polyline, ...]:
    return tuple(Polyline(centre.tobytes()) for centre in centres)


def rasterise(polygons: Iterable[Points], size: Size) -> Mask:
    """The union of the polygons, in an image that spans (0, 0) to (width, height)."""
    mask = np.zeros((size.height, size.width), bool)
    for points in polygons:
        fill_polygon(mask, points)
    return mask


def fill_polygon(mask: Mask, points: Points) -> None:
    """Sets the pixels whose centres lie in the polygon.

    OpenCV's fillPoly also sets the outline, which makes a 3 px crack a third wider.
    """
    following = np.roll(points, -1, axis=0)
    top, bottom = np.ceil([points[:, 1].min() - 0.5, points[:, 1].max() - 0.5]).clip(0, len(mask))
    band = max(1, _MAX_CROSSINGS_PER_BAND // len(points))
    filled_px = sum(
        _fill_rows(mask, points, following, top=row, bottom=min(row + band, int(bottom)))
        for row in range(int(top), int(bottom), band)
    )
    # An area below half the perimeter means thinner than a pixel, and filling would leave dots.
    if filled_px < 0.49 * np.hypot(*(following - points).T).sum():
        outline = np.rint((points - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.polylines(mask.view(np.uint8), [outline], True, (1,), shift=_SUBPIXEL_BITS)


def _fill_rows(mask: Mask, starts: Points, ends: Points, *, top: int, bottom: int) -> int:
    """Returns the number of pixels. The non-zero winding rule leaves no hole in a self-overlap."""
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


def try_regions(parse: Callable[..., Regions], *arguments: Any) -> Regions:
    """Calls `parse`, and keeps its error until it is known whether the class means crack."""
    try:
        return parse(*arguments)
    except (ShapeError, EdgecrackError) as error:
        return InvalidShape(str(error))


def parse_numbers(values: Mapping[str, Any], *keys: str) -> NDArray[np.float64]:
    """The value of each key. Only `rotation` may be missing, and is then 0."""
    numbers = []
    for key in keys:
        try:
            numbers.append(float(values.get(key, 0 if key == "rotation" else "")))
        except (ValueError, TypeError, OverflowError):
            numbers.append(np.nan)
        if not abs(numbers[-1]) < 1e9:
            raise ShapeError(f"has no usable number for `{key}`")
    return np.array(numbers)


def parse_points(value: Any) -> Points:
    """Accepts `[x, y, x, y]` and `[[x, y], [x, y]]`."""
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


def parse_size(width: Any, height: Any, subject: str) -> Size | None:
    """None if the tool left the size out. An error's message starts with `subject`."""
    if not width or not height:
        return None
    try:
        size = Size(int(float(width)), int(float(height)))
    except (ValueError, TypeError, OverflowError):
        size = Size(0, 0)
    if min(size) < 1:
        raise EdgecrackError(f"{subject} has the size {width!r:.30} by {height!r:.30}.")
    check_pixels(size, subject)
    return size


def is_list_of_objects(value: Any) -> TypeGuard[list[dict[str, Any]]]:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)
