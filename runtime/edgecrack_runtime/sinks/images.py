"""The sinks that write one image per frame: `masks/` and `overlays/`."""

from pathlib import Path

import cv2
import numpy as np

from edgecrack_runtime.arrays import image_size
from edgecrack_runtime.preprocess import resize_mask
from edgecrack_runtime.sinks import FrameResult, Sink
from edgecrack_runtime.sinks.drawing import draw_cracks

_MAX_JPEG_SIDE = 65_500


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
