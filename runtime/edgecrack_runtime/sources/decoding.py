"""PyAV decoding that video files and network cameras share: from a container to pictures."""

import math
import struct
from fractions import Fraction
from typing import Any, NamedTuple, cast

import av
import av.filter
import cv2
import numpy as np
from av.stream import Disposition
from av.video.reformatter import ColorRange, VideoReformatter

from edgecrack_runtime.arrays import RgbImage, check_pixels
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import hdr
from edgecrack_runtime.yuv import BT601, BT709, BT2020, Picture, Plane, YuvImage, planes_of

_UNSPECIFIED = 2
"""FFmpeg's code for an unspecified matrix, transfer function or primaries."""
_KEPT_IN_PLANES = "yuv420p", "yuvj420p", "nv12", "yuv420p10le"
_MATRICES = {BT709: BT709, BT2020: BT2020, BT601: BT601, 5: BT601, _UNSPECIFIED: BT601}
"""BT.601 has two codes, and is what FFmpeg assumes for a file that names no matrix."""
_NEW_SIDE_DATA = range(28, 32)
"""FFmpeg's codes for its newer kinds of side data: LCEVC, view ID, 3D displays and EXIF."""


def open_container(name: str, **settings: Any) -> av.container.InputContainer:
    """Open for reading, even if the tags are not UTF-8. Raises av.FFmpegError."""
    try:
        return cast(av.container.InputContainer, av.open(name, "r", **settings))
    except UnicodeDecodeError:
        # Only the versions of PyAV that have this argument are strict about tags.
        settings["metadata_errors"] = "replace"
        return cast(av.container.InputContainer, av.open(name, "r", **settings))


def last_values(tags: dict[str, str]) -> dict[str, str]:
    """The newest FFmpeg joins the values of a tag that a file has twice with semicolons."""
    return {key: value.rpartition(";")[2] for key, value in tags.items()}


def select_stream(container: av.container.InputContainer, label: str) -> av.VideoStream:
    """The largest video stream. A file may also hold a small preview stream, or cover art."""
    videos = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not videos:
        kinds = {each.type for each in container.streams} - {"video"}
        raise EdgecrackError(
            f"{label} has no video stream; it holds only {', '.join(sorted(kinds)) or 'nothing'}."
        )
    if not (decodable := [each for each in videos if each.codec_context]):
        raise EdgecrackError(f"{label} is in a codec that FFmpeg cannot decode.")
    stream = max(decodable, key=lambda each: (each.frames != 1, math.prod(_stored_size(each))))
    check_pixels(_stored_size(stream), f"A frame of {label}")
    return stream


def _stored_size(stream: av.VideoStream) -> tuple[int, int]:
    return stream.codec_context.width, stream.codec_context.height


def as_fraction(rational: Any) -> Fraction:
    """Convert a PyAV rate, time base or aspect ratio. It is 0 if the file has none."""
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction(0)


class PictureConverter:
    """Makes one stream's frames upright, with square pixels.

    Ordinary video stays in its YUV planes. Whatever needs more work becomes 8-bit RGB.
    """

    def __init__(self, stream: av.VideoStream, label: str) -> None:
        self._label = label
        self._pixel_aspect = as_fraction(stream.sample_aspect_ratio) or 1
        self._transfer = stream.codec_context.color_trc
        self._reformatter = VideoReformatter()
        self._orientations: dict[int, _Orientation] = {}

    def __call__(self, frame: av.VideoFrame, oriented_like: av.VideoFrame | None = None) -> Picture:
        """A frame from a hardware decoder has no display matrix, so it borrows another's."""
        width = max(1, round(frame.width * self._pixel_aspect))
        check_pixels((width, frame.height), f"A frame of {self._label}")
        # Cached, because a frame whose side data was read is freed only by the garbage collector.
        tagged = oriented_like or frame
        if tagged.rotation not in self._orientations:
            self._orientations[tagged.rotation] = _read_orientation(tagged)
        upright = self._orientations[tagged.rotation].apply
        if (
            frame.format.name not in _KEPT_IN_PLANES
            or frame.colorspace not in _MATRICES
            or self._transfer in (hdr.PQ, hdr.HLG)
            or frame.interlaced_frame
            or width != frame.width
            or width % 2
            or frame.height % 2
        ):
            return upright(self._to_rgb(frame, width))
        full_range = frame.color_range == ColorRange.JPEG or frame.format.name == "yuvj420p"
        planes = tuple(map(upright, planes_of(frame)))
        return YuvImage(planes, _MATRICES[frame.colorspace], full_range)

    def _to_rgb(self, frame: av.VideoFrame, width: int) -> RgbImage:
        # The scaler refuses some values of these two, though it is not asked to convert them.
        frame.color_trc = frame.color_primaries = _UNSPECIFIED
        if self._transfer in (hdr.PQ, hdr.HLG):
            rgb16 = self._reformatter.reformat(frame, width=width, format="rgb48le").to_ndarray()
            image = hdr.tone_map(np.asarray(rgb16, np.uint16), self._transfer)
        else:
            rgb8 = self._reformatter.reformat(frame, width=width, format="rgb24").to_ndarray()
            image = np.asarray(rgb8, np.uint8)
        return _deinterlace(image) if frame.interlaced_frame and len(image) > 2 else image


class _Orientation(NamedTuple):
    """The steps, in this order, that make a frame upright. They cover all eight orientations."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    def apply(self, image: Plane) -> Plane:
        # The two rotations that phones use take a single pass.
        if self.transpose and self.flip_x != self.flip_y:
            rotation = cv2.ROTATE_90_CLOCKWISE if self.flip_x else cv2.ROTATE_90_COUNTERCLOCKWISE
            return np.asarray(cv2.rotate(image, rotation))
        if self.transpose:
            image = np.asarray(cv2.transpose(image))
        if self.flip_x or self.flip_y:
            axes = -1 if self.flip_x and self.flip_y else int(self.flip_x)
            image = np.asarray(cv2.flip(image, axes))
        return image


def _read_orientation(picture: av.VideoFrame) -> _Orientation:
    """Read the display matrix. The angle alone cannot tell a mirror image from a rotation."""
    try:
        side_data = picture.side_data
    except ValueError:
        side_data = _strip_new_side_data(picture).side_data
    if (matrix := side_data.get("DISPLAYMATRIX")) is None:
        return _Orientation()
    # The stored pixel (x, y) is shown at (ax + cy, bx + dy).
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    if abs(b) + abs(c) > abs(a) + abs(d):
        return _Orientation(True, c < 0, b < 0)
    return _Orientation(False, a < 0, d < 0)


def _strip_new_side_data(picture: av.VideoFrame) -> av.VideoFrame:
    """If PyAV does not know one kind of side data, it fails to give any of a frame's."""
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(
            width=picture.width, height=picture.height, format=picture.format, time_base=Fraction(1)
        ),
        *(graph.add("sidedata", f"mode=delete:type={kind}") for kind in _NEW_SIDE_DATA),
        graph.add("buffersink"),
    ).configure()
    graph.vpush(picture)
    return graph.vpull()


def _deinterlace(image: RgbImage) -> RgbImage:
    """Interpolate the upper field. Both fields together would show a moving crack twice."""
    field = image[::2]
    whole = np.repeat(field, 2, axis=0)[: len(image)]
    whole[1:-1:2] = cv2.addWeighted(field[:-1], 0.5, field[1:], 0.5, 0)
    return whole
