"""Video frames as decoders give them: YUV 4:2:0 planes, which are half the bytes of RGB."""

import threading
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Floats, RgbImage

if TYPE_CHECKING:
    import av

Plane: TypeAlias = NDArray[Any]
"""uint8, or uint16 with values of 10 bits."""

BT709, BT601, BT2020 = 1, 6, 9
"""The codes of the colour matrices, as in FFmpeg and ITU-T H.273."""
_RED_AND_BLUE_IN_LUMA = {BT709: (0.2126, 0.0722), BT601: (0.299, 0.114), BT2020: (0.2627, 0.0593)}

_this_thread = threading.local()


class YuvFormat(NamedTuple):
    matrix: int = BT601
    full_range: bool = False
    interleaved: bool = False
    """U and V alternate in one plane (NV12). Otherwise each has its own (I420)."""
    bits: int = 8


@dataclass(frozen=True)
class YuvImage:
    """An upright frame. Never write to its planes: the decoder may still need them."""

    planes: tuple[Plane, ...]
    """Y is H×W. U and V follow, of half the sides rounded up, or one plane with both: h×w×2."""
    matrix: int = BT601
    full_range: bool = False

    @classmethod
    def from_rgb(cls, image: RgbImage, matrix: int = BT601, full_range: bool = False) -> "YuvImage":
        """Both of the image's sides must be even."""
        height, width = image.shape[:2]
        if (matrix, full_range) == (BT601, False):  # OpenCV's own, which is several times faster.
            i420 = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), np.uint8)
            return cls((i420[:height], *i420[height:].reshape(2, height // 2, width // 2)))
        luma, *chroma = cv2.split(cv2.transform(image, yuv_from_rgb(matrix, full_range)))
        planes = luma, *(cv2.resize(each, (width // 2, height // 2)) for each in chroma)
        return cls(tuple(np.asarray(each, np.uint8) for each in planes), matrix, full_range)

    @property
    def format(self) -> YuvFormat:
        bits = 8 if self.planes[0].dtype == np.uint8 else 10
        return YuvFormat(self.matrix, self.full_range, len(self.planes) == 2, bits)

    @property
    def to_rgb_matrix(self) -> Floats:
        return rgb_from_yuv(self.matrix, self.full_range, self.format.bits)

    @property
    def shape(self) -> tuple[int, int, int]:
        """As that of the RGB image."""
        height, width = self.planes[0].shape
        return height, width, 3

    def __getitem__(self, box: tuple[slice, slice]) -> "YuvImage":
        """Crop without copying. From an odd row or column, the colours are one pixel off."""
        luma = self.planes[0][box]
        rows, columns = (
            slice(start := (side.start or 0) // 2, start + (length + 1) // 2)
            for side, length in zip(box, luma.shape, strict=True)
        )
        return replace(self, planes=(luma, *(each[rows, columns] for each in self.planes[1:])))

    def planar(self) -> tuple[Plane, ...]:
        """Y, U and V, each in an array of its own."""
        luma, *chroma = self.planes
        return luma, *(chroma if len(chroma) == 2 else cv2.split(chroma[0]))

    def to_8_bits(self) -> "YuvImage":
        if self.format.bits == 8:
            return self
        planes = (np.asarray(cv2.convertScaleAbs(each, alpha=1 / 4)) for each in self.planes)
        return replace(self, planes=tuple(planes))

    def to_av(self) -> "av.VideoFrame":
        """A planar copy. An odd side is padded by one pixel."""
        import av

        luma, u, v = self.planar()
        pixels = "yuv420p" if self.format.bits == 8 else "yuv420p10le"
        frame = av.VideoFrame(2 * u.shape[1], 2 * u.shape[0], pixels)
        frame.colorspace, frame.color_range = self.matrix, 1 + self.full_range
        padded, *others = planes_of(frame)
        height, width = luma.shape
        padded[:height, :width], others[0][:], others[1][:] = luma, u, v
        padded[:height, width:], padded[height:] = luma[:, -1:], padded[height - 1]
        return frame


Picture: TypeAlias = RgbImage | YuvImage


def planes_of(frame: "av.VideoFrame") -> tuple[Plane, ...]:
    """Views of the planes of a frame in 4:2:0, of 8 bits or more. They keep the frame alive."""
    bits = frame.format.components[0].bits
    channels = [(), (2,)] if len(frame.planes) == 2 else [(), (), ()]
    return tuple(
        view_plane(memoryview(plane), (plane.height, plane.width, *last), bits, plane.line_size)
        for plane, last in zip(frame.planes, channels, strict=True)
    )


def view_plane(
    buffer: bytes | memoryview, shape: tuple[int, ...], bits: int, row_bytes: int, offset: int = 0
) -> Plane:
    """A plane without the padding of its rows. A third side of `shape` is its channels."""
    dtype = np.dtype(np.uint8 if bits == 8 else "<u2")
    pixel_strides = (dtype.itemsize * each for each in (*shape[2:], 1))
    return np.ndarray(shape, dtype, buffer, offset, (row_bytes, *pixel_strides))


def yuv_format(picture: Picture) -> YuvFormat | None:
    return picture.format if isinstance(picture, YuvImage) else None


def to_rgb(picture: Picture) -> RgbImage:
    """The picture at its full size. RGB is returned as it is, without a copy."""
    if not isinstance(picture, YuvImage):
        return picture
    from av.video.reformatter import VideoReformatter

    # Setting one up takes as long as a conversion, and two threads cannot share it.
    if not hasattr(_this_thread, "reformatter"):
        _this_thread.reformatter = VideoReformatter()
    rgb = _this_thread.reformatter.reformat(picture.to_av(), format="rgb24").to_ndarray()
    return np.asarray(rgb[: picture.shape[0], : picture.shape[1]], np.uint8)


@cache
def rgb_from_yuv(matrix: int, full_range: bool, bits: int = 8) -> Floats:
    """The 3×4 matrix that takes Y, U, V and 1 to R, G and B. The result needs clipping to 0–255."""
    red, blue = _RED_AND_BLUE_IN_LUMA[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    u, v = ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)
    limited, top = np.multiply((16, 219, 224), 2 ** (bits - 8)), 2**bits - 1
    black, luma_steps, chroma_steps = (0, top, top) if full_range else limited
    linear = np.linalg.inv([luma * luma_steps, u * chroma_steps, v * chroma_steps]) * 255
    return np.column_stack([linear, -linear @ [black, *[2 ** (bits - 1)] * 2]]).astype(np.float32)


@cache
def yuv_from_rgb(matrix: int, full_range: bool) -> Floats:
    """The inverse of `rgb_from_yuv`."""
    square = np.vstack([rgb_from_yuv(matrix, full_range), [0, 0, 0, 1]])
    return np.linalg.inv(square)[:3].astype(np.float32)
