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
_BANDS = 16
"""Cracks are tinted band by band. One bounding box around them all would be most of the frame."""


def draw_cracks(image: RgbImage, mask: Mask, region: Region = WHOLE_FRAME) -> RgbImage:
    """A copy of the image with its cracks tinted. The mask is resized to the region's box."""
    drawn = image.copy()
    _draw(drawn, mask, region, CRACK_RGB, OUTLINE_RGB)
    return drawn


def draw_into_planes(image: YuvImage, mask: Mask, region: Region = WHOLE_FRAME) -> None:
    """Tint the cracks of a planar image in place."""
    to_yuv = yuv_from_rgb(image.matrix, image.full_range)
    colours = (np.dot(to_yuv, [*rgb, 1]).tolist() for rgb in (CRACK_RGB, OUTLINE_RGB))
    for plane, crack, outline in zip(image.planes, *colours, strict=True):
        _draw(plane, mask, region, [crack], [outline])


def _draw(
    image: NDArray[np.uint8],
    mask: Mask,
    region: Region,
    crack_colour: Sequence[float],
    outline_colour: Sequence[float],
) -> None:
    if mask.any():
        _tint(image[region.box(image_size(image)).slices], mask, crack_colour)
    if region != WHOLE_FRAME:
        outline = np.rint(region.outline(image_size(image))).astype(np.int32)
        cv2.polylines(image, [outline], True, outline_colour, 1 + max(image.shape) // 1000)


def _tint(image: NDArray[np.uint8], mask: Mask, colour: Sequence[float]) -> None:
    # Blending with a fixed colour is an affine map of each pixel, so one `cv2.transform` does it.
    blend = np.column_stack([np.eye(len(colour)) * (1 - OPACITY), np.multiply(colour, OPACITY)])
    resized = resize_mask(mask, image_size(image)).view(np.uint8)
    band_px = -(-len(resized) // _BANDS)
    for top in range(0, len(resized), band_px):
        left, down, width, height = cv2.boundingRect(resized[top : top + band_px])
        if width:
            box = np.s_[top + down : top + down + height, left : left + width]
            cv2.copyTo(cv2.transform(image[box], blend), resized[box], image[box])
