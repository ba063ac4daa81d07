"""The overlay video: H.264 that browsers can play, in one file or in segments."""

import os
import struct
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import datetime
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from edgecrack_runtime.arrays import RgbImage, Size, image_size
from edgecrack_runtime.files import synced_to_disk
from edgecrack_runtime.sinks import FrameResult
from edgecrack_runtime.sinks.drawing import draw_into_planes
from edgecrack_runtime.sinks.encoders import TICKS_PER_S, Encoder, EncoderSettings
from edgecrack_runtime.sources import CPU
from edgecrack_runtime.yuv import Picture, YuvFormat, YuvImage, planes_of, to_rgb, yuv_format

_MAX_FRAME_DURATION_S = 3600
"""A longer pause starts a new segment, because MP4 cannot store a frame of over 6.6 hours."""
MAX_BIT_RATE = 4_400_000
"""The overlay's, up to 1080p: 2 GB an hour. For larger frames it grows with their area."""
_FULL_HD_PIXELS = 1920 * 1080


class OverlayVideoSink:
    """Each segment after the first is named after its first frame, and its times start at 0."""

    def __init__(
        self, path: Path, rate: Fraction, segment_s: float | None = None, hardware: bool = False
    ) -> None:
        self._path, self._segment_s, self._hardware = path, segment_s, hardware
        self._rate = max(rate, Fraction(1, _MAX_FRAME_DURATION_S))
        self._opened = ExitStack()
        self._writer: VideoWriter | None = None
        self._start_s, self._last_s, self._size = Fraction(0), Fraction(0), Size(0, 0)

    @property
    def encoder(self) -> str | None:
        """What encoded the latest frame."""
        return self._writer.encoder.name if self._writer else None

    def __enter__(self) -> "OverlayVideoSink":
        return self

    def __exit__(self, *exception: object) -> None:
        self._opened.close()

    def write(self, result: FrameResult) -> None:
        frame, size = result.frame, result.frame.size
        assert frame.time_s is not None
        if self._writer is None or self._starts_segment(frame.time_s, size):
            self._opened.close()
            suffix = f"-{frame.name}" if self._writer else ""
            path = self._path.with_stem(self._path.stem + suffix)
            self._opened.callback(_remove_partial_fragment, path)
            self._opened.enter_context(synced_to_disk(path))
            writer = VideoWriter(
                path,
                size,
                self._rate,
                yuv=yuv_format(frame.picture),
                max_bit_rate=MAX_BIT_RATE * max(1, size.width * size.height / _FULL_HD_PIXELS),
                hardware=self._hardware and self.encoder != CPU,
            )
            self._writer = self._opened.enter_context(closing(writer))
            self._start_s, self._size = frame.time_s, size
        self._last_s = frame.time_s
        draw = partial(draw_into_planes, mask=result.mask, region=result.region)
        self._writer.write(frame.picture, frame.time_s - self._start_s, draw)

    def _starts_segment(self, time_s: Fraction, size: Size) -> bool:
        if time_s - self._last_s > _MAX_FRAME_DURATION_S:
            return True
        if not self._segment_s:
            return False
        return float(time_s - self._start_s) >= self._segment_s or size != self._size


class VideoWriter:
    """Writes fragmented MP4, which still plays after a power cut. Frames keep their timestamps."""

    def __init__(
        self,
        path: Path,
        size: Size,
        rate: Fraction,
        recorded_at: datetime | None = None,
        *,
        yuv: YuvFormat | None = None,
        max_bit_rate: float | None = None,
        hardware: bool = False,
    ) -> None:
        """The video gets the matrix and the range of `yuv`, so such frames need no conversion.

        With `hardware`, which needs a `max_bit_rate`, a hardware encoder is used if one works.
        """
        self._colours = (yuv or YuvFormat())[:2]
        self._size = Size(size.width + size.width % 2, size.height + size.height % 2)
        self._ticks_per_frame = max(1, round(TICKS_PER_S / rate))
        self._last_ticks = -1
        rate = rate.limit_denominator(1001)
        self.encoder = Encoder(
            EncoderSettings(self._size, rate, *self._colours, max_bit_rate), hardware
        )
        self._container = av.open(
            str(path.absolute()),
            "w",
            format="mp4",
            options={
                # The header waits for the first fragment, which has the parameter sets.
                "movflags": "frag_keyframe+delay_moov+default_base_moof",
                "use_editlist": "0",
                "frag_duration": "1000000",
                "flush_packets": "1",
            },
        )
        if recorded_at:
            self._container.metadata["creation_time"] = recorded_at.isoformat()
        self._stream = self._container.add_mux_stream(
            "h264", rate, width=self._size.width, height=self._size.height
        )
        self._stream.time_base = Fraction(1, TICKS_PER_S)

    def write(
        self, picture: Picture, time_s: Fraction, draw: Callable[[YuvImage], None] | None = None
    ) -> None:
        """`draw` is given the encoder's own copy of the picture, which it may change."""
        if not (
            isinstance(picture, YuvImage)
            and (image_size(picture), picture.format[:2]) == (self._size, self._colours)
        ):
            fitted = np.asarray(self._fit(to_rgb(picture)), np.uint8)
            picture = YuvImage.from_rgb(fitted, *self._colours)
        frame = picture.to_8_bits().to_av()
        if draw:
            draw(YuvImage(planes_of(frame), *self._colours))
        # MP4 cannot store a repeated timestamp, so such a frame is delayed by one tick.
        frame.pts = self._last_ticks = max(round(time_s * TICKS_PER_S), self._last_ticks + 1)
        frame.time_base = Fraction(1, TICKS_PER_S)
        self._encode(frame)

    def close(self) -> None:
        with self._container, closing(self.encoder):
            self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self.encoder.encode(frame):
            packet.stream, packet.time_base = self._stream, Fraction(1, TICKS_PER_S)
            packet.dts, packet.duration = packet.pts, self._ticks_per_frame
            self._container.mux(packet)

    def _fit(self, image: RgbImage) -> "cv2.typing.MatLike":
        """Pad an odd side by one pixel. Resize a frame of any other size to the video's."""
        width, height = image_size(image)
        right, bottom = self._size.width - width, self._size.height - height
        if (right, bottom) == (0, 0):
            return image
        if {right, bottom} <= {0, 1}:
            return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        return cv2.resize(image, self._size, interpolation=cv2.INTER_AREA)


def _remove_partial_fragment(path: Path) -> None:
    """A full disk leaves half a fragment at the end, which players would report as an error."""
    if not path.is_file():
        return
    length, offset, valid_end = path.stat().st_size, 0, 0
    with path.open("rb") as file:
        while len(header := file.read(8)) == 8:
            size, kind = struct.unpack(">I4s", header)
            if size < 8 or offset + size > length:
                break
            offset = file.seek(offset + size)
            valid_end = offset if kind in (b"mdat", b"mfra") else valid_end
    if not valid_end:
        path.unlink()
    elif valid_end < length:
        os.truncate(path, valid_end)
