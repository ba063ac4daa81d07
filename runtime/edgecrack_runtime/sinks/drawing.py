"""Cracks drawn on their frame."""

import cv2
import numpy as np

from edgecrack_runtime.arrays import Mask, RgbImage, size_of
from edgecrack_runtime.preprocess import mask_at_size
from edgecrack_runtime.region import WHOLE_FRAME, Region

CRACK_RGB = (255, 32, 32)
OUTLINE_RGB = (255, 220, 0)
OPACITY = 0.7
_BAND_PX = 64
"""One box round all the cracks would be most of the frame. One in each band is little of it."""

# Blending with one colour is a linear map of each channel, so one pass does it.
_TINT = np.column_stack([np.eye(3) * (1 - OPACITY), np.multiply(CRACK_RGB, OPACITY)])


def draw_cracks(image: RgbImage, mask: Mask, region: Region = WHOLE_FRAME) -> RgbImage:
    """A copy of the image. The mask covers the region's box, and may be smaller than it."""
    drawn = image.copy()
    part = drawn[region.box(size_of(image)).slices]
    cover = mask_at_size(mask, size_of(part)).view(np.uint8)
    for top in range(0, len(cover), _BAND_PX):
        left, down, width, height = cv2.boundingRect(cover[top : top + _BAND_PX])
        if width:
            box = np.s_[top + down : top + down + height, left : left + width]
            cv2.copyTo(cv2.transform(part[box], _TINT), cover[box], part[box])
    if region != WHOLE_FRAME:
        outline = np.rint(region.outline(size_of(image))).astype(np.int32)
        cv2.polylines(drawn, [outline], True, OUTLINE_RGB, 1 + max(image.shape) // 1000)
    return drawn
