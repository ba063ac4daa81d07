"""Drawing the overlay, and the sinks that write one image per frame: `masks/` and `overlays/`."""

from pathlib import Path

import cv2
import numpy as np

from edgecrack_runtime.arrays import Mask, RgbImage, image_size
from edgecrack_runtime.preprocess import resize_mask
from edgecrack_runtime.sinks import FrameResult, Sink
from edgecrack_runtime.view.region import WHOLE_FRAME, Region

CRACK_RGB = (255, 32, 32)
OUTLINE_RGB = (255, 220, 0)
OPACITY = 0.7
# Blending with a fixed colour is an affine map of each pixel, so one `cv2.transform` does it.
_TINT = np.column_stack([np.eye(3) * (1 - OPACITY), np.multiply(CRACK_RGB, OPACITY)])
_BAND_PX = 64
"""Cracks are tinted band by band. One bounding box around them all would be most of the frame."""
_MAX_JPEG_SIDE = 65_500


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
    if region != WHOLE_FRAME:
        outline = np.rint(region.outline(image_size(image))).astype(np.int32)
        cv2.polylines(drawn, [outline], True, OUTLINE_RGB, 1 + max(image.shape) // 1000)
    return drawn


class _ImageFolderSink(Sink):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __enter__(self) -> Sink:
        self._folder.mkdir(exist_ok=True)
        return self

    def __exit__(self, *exception: object) -> None:
        """No file stays open between frames."""

    def _save(self, stem: str, suffix: str, image: "cv2.typing.MatLike") -> None:
        path = self._folder / f"{stem}{suffix}"
        try:
            # `cv2.imwrite` fails on non-ASCII names on Windows, and does not report a full disk.
            path.write_bytes(cv2.imencode(suffix, image)[1].tobytes())
        except OSError:
            path.unlink(missing_ok=True)
            raise


class MaskSink(_ImageFolderSink):
    """Writes a PNG of the frame's size, with 255 on cracks and 0 elsewhere."""

    def write(self, result: FrameResult) -> None:
        mask = np.zeros(result.frame.size[::-1], np.bool_)
        box = result.region.box(image_size(mask))
        mask[box.slices] = resize_mask(result.mask, box.size)
        self._save(result.frame.stem, ".png", mask.view(np.uint8) * np.uint8(255))


class OverlayImageSink(_ImageFolderSink):
    """Writes the overlay as a JPEG."""

    def write(self, result: FrameResult) -> None:
        drawn: cv2.typing.MatLike = draw_cracks(result.frame.image, result.mask, result.region)
        # Line-scan cameras produce images that are longer than JPEG allows.
        if (scale := _MAX_JPEG_SIDE / max(drawn.shape)) < 1:
            size = [max(1, int(side * scale)) for side in drawn.shape[1::-1]]
            drawn = cv2.resize(drawn, size, interpolation=cv2.INTER_AREA)
        self._save(result.frame.stem, ".jpg", cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR))
