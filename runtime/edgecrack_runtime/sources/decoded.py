"""From what FFmpeg decodes to the picture that the network was trained on."""

from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.limits import check_pixels
from edgecrack_runtime.sources import hdr

# By the counter-clockwise angle that PyAV reports.
_TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


def open_container(name: str, **settings: Any) -> av.container.InputContainer:
    """For reading, whatever the encoding of its tags. Raises av.FFmpegError."""
    try:
        return av.open(name, "r", **settings)
    except UnicodeDecodeError:
        # Only a PyAV that has this argument is strict about tags.
        settings["metadata_errors"] = "replace"
        return av.open(name, "r", **settings)


def as_fraction(rational: Any) -> Fraction:
    """One of PyAV's rates, time bases or aspect ratios. It is 0 where the file states none."""
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction(0)


def main_stream(container: av.container.InputContainer, label: str) -> av.VideoStream:
    """The largest. Cameras store a small copy for previews beside it, and music has its cover."""
    moving = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not moving:
        kinds = {each.type for each in container.streams} - {"video"}
        raise EdgecrackError(
            f"{label} has no video stream; it holds only {', '.join(sorted(kinds)) or 'nothing'}."
        )
    if not (known := [each for each in moving if each.codec_context]):
        raise EdgecrackError(f"{label} is in a codec that FFmpeg cannot decode.")
    stream = max(known, key=lambda each: (each.frames != 1, each.width * each.height))
    check_pixels((stream.width, stream.height), f"A frame of {label}")
    return stream


class Upright:
    """Makes one stream's pictures upright 8-bit RGB, with square pixels."""

    def __init__(self, stream: av.VideoStream, label: str) -> None:
        self._label = label
        self._pixel_aspect = as_fraction(stream.sample_aspect_ratio) or 1
        self._transfer = stream.codec_context.color_trc
        self._reformatter = VideoReformatter()

    def __call__(self, picture: av.VideoFrame) -> RgbImage:
        width = max(1, round(picture.width * self._pixel_aspect))
        check_pixels((width, picture.height), f"A frame of {self._label}")
        if self._transfer in (hdr.PQ, hdr.HLG):
            deep = self._reformatter.reformat(picture, width=width, format="rgb48le").to_ndarray()
            image = hdr.to_ordinary(np.asarray(deep, np.uint16), self._transfer)
        else:
            plain = self._reformatter.reformat(picture, width=width, format="rgb24").to_ndarray()
            image = np.asarray(plain, np.uint8)
        if picture.interlaced_frame and len(image) > 2:
            image = _upper_field(image)
        if (turn := _TURNS.get(round(picture.rotation) % 360)) is not None:
            return np.asarray(cv2.rotate(image, turn), np.uint8)
        return image


def _upper_field(image: RgbImage) -> RgbImage:
    """The two fields are two moments, so together they show a moving crack twice."""
    field = image[::2]
    whole = np.repeat(field, 2, axis=0)[: len(image)]
    whole[1:-1:2] = cv2.addWeighted(field[:-1], 0.5, field[1:], 0.5, 0)
    return whole
