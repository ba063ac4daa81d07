"""Preprocessing, from a frame to the network's input, and postprocessing, from logits to a mask."""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Floats, Mask, Size, image_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.yuv import Picture, YuvImage, to_rgb

MAX_INPUT_SIDE = 8192
"""The longest side of the network's input. A square of this side already needs gigabytes."""
BOX_BILINEAR = "box-bilinear"
SQUARE_CUBIC = "square-cubic"
_BAND_PX = 50_000
"""Floating-point RGB of about this many pixels stays in a core's cache from step to step."""


@dataclass(frozen=True)
class Preprocessing:
    """How a frame is resized and normalised. Training, calibration and all engines share it.

    It is stored on the model card.
    """

    size: int
    """The longer side of the network's input."""
    resize: str = BOX_BILINEAR
    stride: int = 32
    output_stride: int = 4
    mean: tuple[float, ...] = (127.5, 127.5, 127.5)
    std: tuple[float, ...] = (127.5, 127.5, 127.5)
    fixed_size: bool = False
    """The network accepts only one square size. `stride` is then the side of that square."""

    def __post_init__(self) -> None:
        if self.resize not in (BOX_BILINEAR, SQUARE_CUBIC):
            raise EdgecrackError(
                f"The resize {self.resize!r} is not known. Use {BOX_BILINEAR} or {SQUARE_CUBIC}."
            )
        if self.fixed_size and self.size != self.stride:
            raise EdgecrackError(
                f"This network takes {self.stride}×{self.stride} pixels only, so the size cannot "
                f"be {self.size}. {self.stride} would work."
            )
        if self.size > MAX_INPUT_SIDE:
            raise EdgecrackError(
                f"The size {self.size} is over the limit of {MAX_INPUT_SIDE}. --tile keeps the "
                "full resolution of any frame."
            )
        if self.size < self.stride or self.size % self.stride:
            raise EdgecrackError(
                f"The size must be a multiple of {self.stride}, and {self.size} is not. "
                f"{self._round(self.size)} would work."
            )

    def with_size(self, size: int | None) -> "Preprocessing":
        return self if size is None else replace(self, size=size)

    def input_size(self, frame: Size) -> Size:
        if self.resize == SQUARE_CUBIC:
            return Size(self.size, self.size)
        scale = min(1.0, self.size / max(frame))
        return Size(self._round(frame.width * scale), self._round(frame.height * scale))

    def resizes_planes(self, frame: Size) -> bool:
        """Whether a YUV frame of this size is resized first, and converted to RGB afterwards.

        That saves little on a frame that is not even halved, so such a frame is converted first.
        """
        return self.resize == BOX_BILINEAR and box_factor(frame, self.input_size(frame)) > 1

    def apply(self, frame: Picture) -> Floats:
        """Resize a frame to the network's input size. The result is H×W×3 RGB, from 0 to 255."""
        size = self.input_size(image_size(frame))
        if isinstance(frame, YuvImage) and self.resizes_planes(image_size(frame)):
            return resize_planes(frame, size)
        rgb = to_rgb(frame)
        if self.resize == SQUARE_CUBIC:
            return cv2.resize(rgb, size, interpolation=cv2.INTER_CUBIC).astype(np.float32)
        return resize_box_bilinear(rgb, size)

    def to_batch(self, frame: Picture) -> Floats:
        """The `image` input of an ONNX file: 1×3×H×W."""
        return np.ascontiguousarray(self.apply(frame).transpose(2, 0, 1)[None])

    def _round(self, side: float) -> int:
        return max(1, math.floor(side / self.stride + 0.5)) * self.stride


def box_factor(frame: Size, target: Size) -> int:
    """The largest whole factor by which the frame can be reduced without going below `target`."""
    return max(1, min(frame.width // target.width, frame.height // target.height))


def resize_box_bilinear(image: NDArray[Any], target: Size) -> Floats:
    """Downscale with a box average by a whole factor, and then half-pixel bilinear interpolation.

    Bilinear interpolation alone skips hairline cracks, and TensorRT has no equivalent of OpenCV's
    fractional area filter. The bilinear step uses floating point so that it matches TensorRT too.
    """
    boxed = box_average(image, box_factor(image_size(image), target))
    return resize_bilinear(boxed.astype(np.float32), target)


def resize_planes(frame: YuvImage, target: Size) -> Floats:
    """Resize each plane with `resize_box_bilinear`, and convert the result to RGB."""
    # NV12 is split first, because OpenCV rounds the boxes of two channels in another way.
    planes = [box_average(each, box_factor(image_size(each), target)) for each in frame.planar()]
    rgb, matrix = np.empty((target.height, target.width, 3), np.float32), frame.to_rgb_matrix
    if planes[0].shape != planes[1].shape:
        yuv = cv2.merge([resize_bilinear(each.astype(np.float32), target) for each in planes])
        cv2.transform(yuv, matrix, rgb).clip(0, 255, out=rgb)
        return rgb
    count = _count_bands(len(planes[0]), target)
    for band, *parts in zip(*(_split_rows(each, count) for each in (rgb, *planes)), strict=True):
        yuv = resize_bilinear(cv2.merge(parts).astype(np.float32), image_size(band))
        cv2.transform(yuv, matrix, band).clip(0, 255, out=band)
    return rgb


def _count_bands(source_rows: int, target: Size) -> int:
    """Bands shrink as the whole image does, if each has whole rows in the source and the target."""
    common = math.gcd(source_rows, target.height) if source_rows >= target.height else 1
    wanted = math.ceil(math.prod(target) / _BAND_PX)
    return max(count for count in range(1, wanted + 1) if common % count == 0)


def _split_rows(image: NDArray[Any], count: int) -> NDArray[Any]:
    return image.reshape(count, -1, *image.shape[1:])


def box_average(image: NDArray[Any], factor: int) -> NDArray[Any]:
    """Average `factor`×`factor` boxes. Partial boxes are dropped, unless no whole box fits."""
    if factor == 1:
        return image
    height, width = (max(1, side // factor) for side in image.shape[:2])
    whole_boxes = image[: height * factor, : width * factor]
    boxed = cv2.resize(whole_boxes, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(boxed)


def resize_bilinear(values: Floats, target: Size) -> Floats:
    return np.asarray(cv2.resize(values, target, interpolation=cv2.INTER_LINEAR), np.float32)


def to_logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def logits_to_mask(logits: Floats, input_size: Size, threshold: float) -> Mask:
    """Upsample and threshold. Upsampling probabilities instead would move thin cracks' edges."""
    if logits.max() <= to_logit(threshold):
        return np.zeros((input_size.height, input_size.width), np.bool_)
    return resize_bilinear(logits, input_size) > to_logit(threshold)


def resize_mask(mask: Mask, size: Size) -> Mask:
    """Resize a mask bilinearly, which avoids the jagged edges of nearest-neighbour resizing."""
    grey = np.asarray(cv2.resize(mask.view(np.uint8) * np.uint8(255), size), np.uint8)
    resized: Mask = np.greater(grey, 127, out=grey.view(np.bool_))
    return resized
