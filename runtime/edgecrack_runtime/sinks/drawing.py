"""Drawing the overlay, on an RGB image or straight into YUV planes."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Mask, RgbImage, image_size
from edgecrack_runtime.preprocess import resize_mask
from edgecrack_runtime.view.region import WHOLE_FRAME, Region
from edgecrack_runtime.yuv import YuvImage, yuv_from_rgb

CRACK_RGB = (255, 32, 32)
OUTLINE_RGB = (255, 220, 0)
OPACITY = 0.7
# Blending with a fixed colour is an affine map of each pixel, so one `cv2.transform` does it.
_TINT = np.column_stack([np.eye(3) * (1 - OPACITY), np.multiply(CRACK_RGB, OPACITY)])
_BAND_PX = 64
"""RGB is tinted band by band. One bounding box around all cracks would be most of the image."""


def draw_cracks(image: RgbImage, mask: Mask, region: Region = WHOLE_FRAME) -> RgbImage:
    """A copy of the image with its cracks tinted. The mask is resized to the region's box."""
    drawn = image.copy()
    part = drawn[region.box(image_size(image)).slices]
    resized = resize_mask(mask, image_size(part)).view(np.uint8)
    for top in range(0, len(resized), _BAND_PX):
        left, down, width, height = cv2.boundingRect(resized[top : top + _BAND_PX])
        if width:
            box = np.s_[top + down : top + down + height, left : left + width]
            cv2.copyTo(cv2.transform(part[box], _TINT), resized[box], part[box])
    _draw_outline(drawn, region, OUTLINE_RGB)
    return drawn


def draw_into_planes(image: YuvImage, mask: Mask, region: Region = WHOLE_FRAME) -> None:
    """Tint the cracks of a planar image in place. No other pixel changes."""
    to_yuv = yuv_from_rgb(image.matrix, image.full_range)
    if mask.any():
        planes = image[region.box(image_size(image)).slices].planes
        in_luma = cv2.resize(mask.view(np.uint8) * np.uint8(255), image_size(planes[0]))
        cv2.threshold(in_luma, 127, 255, cv2.THRESH_BINARY, in_luma)
        # One crack pixel among the four is enough, or a hairline would get no colour.
        in_chroma = cv2.resize(in_luma, image_size(planes[1]))
        levels = np.dot(to_yuv, [*CRACK_RGB, 1]) * OPACITY
        for plane, cracks, level in zip(
            planes, (in_luma, in_chroma, in_chroma), levels, strict=True
        ):
            cv2.copyTo(cv2.convertScaleAbs(plane, alpha=1 - OPACITY, beta=level), cracks, plane)
    for plane, level in zip(image.planes, np.dot(to_yuv, [*OUTLINE_RGB, 1]), strict=True):
        _draw_outline(plane, region, [level])


def _draw_outline(image: NDArray[np.uint8], region: Region, colour: Sequence[float]) -> None:
    if region != WHOLE_FRAME:
        outline = np.rint(region.outline(image_size(image))).astype(np.int32)
        cv2.polylines(image, [outline], True, colour, 1 + max(image.shape) // 1000)
