"""A picture file for each frame: `masks/` and `overlays/`."""

from pathlib import Path

import cv2
import numpy as np

from edgecrack_runtime.arrays import size_of
from edgecrack_runtime.preprocess import mask_at_size
from edgecrack_runtime.sinks import FrameResult, Sink
from edgecrack_runtime.sinks.drawing import draw_cracks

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
