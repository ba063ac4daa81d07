"""A picture file for each frame: `masks/` and `overlays/`."""

from pathlib import Path

import cv2
import numpy as np

from edgecrack_runtime.arrays import Mask, RgbImage, size_of
from edgecrack_runtime.preprocess import mask_at_size
from edgecrack_runtime.sinks import FrameResult, Sink
from edgecrack_runtime.view.region import WHOLE_FRAME, Region

# Cracks drawn on their frame.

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


_LONGEST_JPEG_SIDE = 65_500


class _PictureFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __exit__(self, *exception: object) -> None:
        """No file stays open between frames."""

    def _save(self, stem: str, suffix: str, picture: "cv2.typing.MatLike") -> None:
        path = self._folder / f"{stem}{suffix}"
        try:
            # Not `imwrite`, which fails on names outside ASCII on Windows and hides a full disk.
            path.write_bytes(cv2.imencode(suffix, picture)[1].tobytes())
        except OSError:
            path.unlink(missing_ok=True)
            raise


class MaskSink(_PictureFolder):
    def __enter__(self) -> Sink:
        self._folder.mkdir(exist_ok=True)
        return self

    def write(self, result: FrameResult) -> None:
        mask = np.zeros(result.frame.image.shape[:2], np.bool_)
        box = result.region.box(size_of(mask))
        mask[box.slices] = mask_at_size(result.mask, box.size)
        self._save(result.frame.stem, ".png", mask.view(np.uint8) * np.uint8(255))


class OverlayPictureSink(_PictureFolder):
    def __enter__(self) -> Sink:
        self._folder.mkdir(exist_ok=True)
        return self

    def write(self, result: FrameResult) -> None:
        drawn: cv2.typing.MatLike = draw_cracks(result.frame.image, result.mask, result.region)
        if (scale := _LONGEST_JPEG_SIDE / max(drawn.shape)) < 1:  # A line-scan camera's.
            size = [max(1, int(side * scale)) for side in drawn.shape[1::-1]]
            drawn = cv2.resize(drawn, size, interpolation=cv2.INTER_AREA)
        self._save(result.frame.stem, ".jpg", cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR))
