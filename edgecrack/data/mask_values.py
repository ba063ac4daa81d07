"""One number a pixel from a mask file of any kind, and which of the numbers are classes."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from edgecrack.data.samples import exif_orientation
from edgecrack_runtime.arrays import Size, size_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import UNREADABLE_IMAGE, open_image

Values: TypeAlias = NDArray[np.uint8] | NDArray[np.uint16]

MIN_SOFT_CONTRAST = 16
"""Values closer than this are class numbers or noise, never the two sides of a blended edge."""
MIN_FLAT_PX = 32


@dataclass(frozen=True)
class MaskSurvey:
    size: Size
    has_orientation: bool
    counts: dict[int, int]
    """Pixels of each value, in ascending order of value."""
    soft: bool
    """Whether compression or anti-aliasing has made values that nobody painted."""
    classes: tuple[int, ...]
    """The values that somebody painted. In a soft mask, only those that fill an area."""


def read_values(path: Path, *, by_index: bool) -> Values:
    """Brightness; with `by_index`, the index of a colour in a palette."""
    return _read(path, by_index)[0]


def is_coloured(path: Path) -> bool:
    """By more than compression tints a grey picture."""
    with open_image(path) as stored:
        if stored.mode not in ("P", "PA", "RGB", "RGBA", "CMYK"):
            return False
        return bool(np.ptp(np.asarray(stored.convert("RGB")), axis=2).max() >= MIN_SOFT_CONTRAST)


def survey_mask(path: Path, *, by_index: bool) -> MaskSurvey:
    values, lossy, has_orientation = _read(path, by_index)
    counts = _count(values)
    soft, classes = False, tuple(counts)
    if len(counts) > (1 if lossy else 2):
        square = np.ones((3, 3), np.uint8)
        lowest, highest = cv2.erode(values, square), cv2.dilate(values, square)
        flat = lowest == highest
        between = ~flat & (values > min(counts)) & (values < max(counts))
        # A blend lies on a slope. The edge of a class of its own has only one other side.
        on_slope = (between & (lowest < values) & (values < highest)).sum()
        contrast = max(counts) - min(counts)
        soft = lossy or bool(contrast >= MIN_SOFT_CONTRAST and on_slope > between.sum() / 2)
        if soft:
            classes = tuple(v for v, n in _count(values[flat]).items() if n >= MIN_FLAT_PX)
    return MaskSurvey(size_of(values), has_orientation, counts, soft, classes)


def _count(values: Values) -> dict[int, int]:
    return {value: n for value, n in enumerate(np.bincount(values.ravel()).tolist()) if n}


def _read(path: Path, by_index: bool) -> tuple[Values, bool, bool]:
    try:
        with open_image(path) as stored:
            has_orientation = exif_orientation(stored) != 1
            values = _values(ImageOps.exif_transpose(stored), by_index)
            return values, stored.format in ("JPEG", "MPO"), has_orientation
    except UNREADABLE_IMAGE as error:
        raise EdgecrackError(f"{path} cannot be read as an image: {error}") from error


def _values(image: Image.Image, by_index: bool) -> Values:
    if image.mode == "F" or image.mode.startswith("I"):
        numbers = np.nan_to_num(np.asarray(image))
        if image.mode == "F" and numbers.max() <= 1 and (numbers % 1).any():
            numbers = numbers * 255
        return np.asarray(numbers.round().clip(0, 65535), np.uint16)
    if image.mode in ("1", "L"):
        return np.asarray(image.convert("L"), np.uint8)
    rgba = np.asarray(image.convert("RGBA"))
    brightness = _brightness(rgba)
    if image.mode == "P":
        indices = np.asarray(image, np.uint8)
        # A grey palette is only a compressor's way to store grey values.
        coloured = (rgba[..., :2] != rgba[..., 1:3]).any()
        if (by_index and coloured) or not np.ptp(brightness):
            return indices if np.ptp(indices) else brightness
    return brightness


def _brightness(rgba: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """As seen on black, except that black paint on a transparent sheet is white."""
    grey = np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY), np.uint8)
    # A colour such as (0, 0, 1) must not round to black.
    grey = np.maximum(grey, (rgba[..., 0] | rgba[..., 1] | rgba[..., 2]) > 0)
    alpha = rgba[..., 3]
    if not np.ptp(alpha):
        return np.asarray(grey if alpha.any() or np.ptp(grey) else np.zeros_like(grey), np.uint8)
    seen = ((grey.astype(np.uint16) * alpha + 254) // 255).astype(np.uint8)
    return seen if seen.any() else np.ascontiguousarray(alpha)
