"""Reads 16-bit images and infers their bit depth, by the rules in docs/input.md.

Industrial cameras fill only the lowest 10, 12 or 14 bits, and seldom record how many.
"""

import re

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, PpmImagePlugin, TiffImagePlugin

from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.sources import silence_opencv

_DEPTHS = 10, 12, 14, 16
_BINS_AND_RANGE = [1 << 16], [0, 1 << 16]
"""For a histogram with one bin per 16-bit value."""
_PLANAR = "its 16-bit colours lie in separate planes. Save it interleaved."


def is_16_bit(stored: Image.Image) -> bool:
    """Call this before the image is loaded."""
    if stored.mode.startswith("I;16") or (stored.mode == "I" and stored.format in ("PNG", "PPM")):
        return True
    if stored.mode not in ("RGB", "RGBA"):
        return False
    if isinstance(stored, TiffImagePlugin.TiffImageFile):
        return bool(stored.tag_v2[ExifTags.Base.BitsPerSample][0] == 16)
    if stored.format == "PPM":
        return bool(re.match(rb"P6\s(\s|#.*)*(\d+(\s|#.*)+){2}65535\s", _read_bytes(stored, 1024)))
    return stored.format == "PNG" and _read_bytes(stored, 25)[24] == 16


def read_16_bit(stored: Image.Image) -> tuple[NDArray[np.uint16], int]:
    """The upright pixel values, grey or RGB, and the number of bits that they use."""
    declared, is_rescaled = _declared_bits(stored), _is_rescaled(stored)
    if stored.mode.startswith("I"):
        values = np.asarray(ImageOps.exif_transpose(stored)).astype(np.uint16)
    else:
        values = _read_colour(stored)
    if is_rescaled:
        return values, 16
    needed = int(values.max()).bit_length()
    # Values that were scaled up to fill 16 bits lie far apart, however dark the picture is.
    levels = np.flatnonzero(
        cv2.calcHist([values.reshape(len(values), -1)], [0], None, *_BINS_AND_RANGE)
    )
    step = int(np.diff(levels).min()) if len(levels) > 1 else int(np.gcd(levels[0], 256 * 257))
    spread = max(needed, min(16, 7 + step.bit_length()))
    # Up to 12 bits, gaps between values more likely mean a lower depth than a nearly black image.
    is_left_aligned = step >= 4 and spread > 12
    # The PNG standard says that values are scaled up to 16 bits, but not all writers follow it.
    if (
        8 <= declared < 16
        and needed <= declared
        and not (is_left_aligned and stored.format == "PNG")
    ):
        return values, declared
    return values, 16 if is_left_aligned else next(bits for bits in _DEPTHS if bits >= spread)


def to_8_bit_rgb(values: NDArray[np.uint16], bits: int) -> RgbImage:
    levels = (values >> (bits - 8)).astype(np.uint8)
    if levels.ndim == 2:
        return np.asarray(cv2.cvtColor(levels, cv2.COLOR_GRAY2RGB), np.uint8)
    return np.ascontiguousarray(levels)


def _is_rescaled(stored: Image.Image) -> bool:
    """Whether Pillow scales a PGM up from its declared maximum. Call this before loading it."""
    if not isinstance(stored, PpmImagePlugin.PpmImageFile):
        return False
    arguments = stored.tile[0][3]
    return isinstance(arguments, tuple) and arguments[-1] != 65535


def _declared_bits(stored: Image.Image) -> int:
    """The depth in the header. Many writers always declare 16, so only less is informative."""
    if isinstance(stored, TiffImagePlugin.TiffImageFile):
        largest = np.max(stored.tag_v2.get(ExifTags.Base.MaxSampleValue, 0))
        # Some store the brightest pixel there, and not the brightest possible.
        if int(largest) + 1 in (1 << bits for bits in range(8, 16)):
            return int(largest).bit_length()
        return int(stored.tag_v2[ExifTags.Base.BitsPerSample][0])
    if stored.format == "PNG":
        significant = _read_bytes(stored, 4096).partition(b"IDAT")[0].partition(b"sBIT")[2]
        return significant[0] if significant else 16
    return 16


def _read_colour(stored: Image.Image) -> NDArray[np.uint16]:
    """Pillow gives only the upper 8 bits of colour, so OpenCV reads the rest if it is needed.

    Pillow still goes first, because it detects a damaged file and explains the damage.
    """
    content = np.frombuffer(_read_bytes(stored), np.uint8)
    is_planar = getattr(stored, "tag_v2", {}).get(ExifTags.Base.PlanarConfiguration) == 2
    is_raw = isinstance(stored, ImageFile.ImageFile) and stored.tile[0][0] == "raw"
    if is_planar and is_raw:
        raise ValueError(_PLANAR)
    upper = np.asarray(ImageOps.exif_transpose(stored).convert("RGB"))
    if upper.max() >= 64:  # All 16 bits are in use, and the lower 8 do not count.
        return np.asarray(upper * np.uint16(257), np.uint16)
    if is_planar:
        raise ValueError(_PLANAR)
    silence_opencv()
    try:
        bgr = cv2.imdecode(content, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    except cv2.error:
        bgr = None
    if bgr is None or bgr.shape != upper.shape:
        raise ValueError("its 16-bit colours cannot be decoded. Save it as PNG.")
    return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint16)


def _read_bytes(stored: Image.Image, count: int = -1) -> bytes:
    assert isinstance(stored, ImageFile.ImageFile) and stored.fp
    stored.fp.seek(0)
    return stored.fp.read(count)
