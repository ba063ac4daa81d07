"""The overlay video: one file, or a long recording in segments."""

import os
import struct
from contextlib import ExitStack, closing
from datetime import datetime
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from edgecrack_runtime.arrays import RgbImage, Size, size_of
from edgecrack_runtime.files import synced_to_disk
from edgecrack_runtime.sinks import FrameResult
from edgecrack_runtime.sinks.images import draw_cracks

# H.264 that browsers play, with each frame at its own time.

TICKS_PER_S = 90_000
_BT601 = 6
"""FFmpeg's number for the matrix that OpenCV converts with. Untagged, HD is shown as BT.709."""
_X264 = {
    # The next preset takes half as long again, for a file that is a fifth smaller.
    "preset": "ultrafast",
    # With no look-ahead, the encoder holds one frame in memory instead of dozens.
    "tune": "zerolatency",
    "qp": "23",
}


class VideoWriter:
    """Fragmented MP4, so that what was written before a power cut still plays."""

    def __init__(
        self, path: Path, size: Size, rate: Fraction, recorded_at: datetime | None = None
    ) -> None:
        self._size = Size(size.width + size.width % 2, size.height + size.height % 2)
        self._ticks_per_frame = max(1, round(TICKS_PER_S / rate))
        self._last_ticks = -1
        self._container = av.open(
            str(path.absolute()),
            "w",
            format="mp4",
            options={
                "movflags": "frag_keyframe+empty_moov+default_base_moof",
                "frag_duration": "1000000",
                "flush_packets": "1",
            },
        )
        if recorded_at:
            self._container.metadata["creation_time"] = recorded_at.isoformat()
        self._stream = self._container.add_stream("libx264", rate.limit_denominator(1001), _X264)
        encoder = self._stream.codec_context
        encoder.width, encoder.height = self._size
        encoder.pix_fmt, encoder.colorspace = "yuv420p", _BT601
        self._stream.time_base = encoder.time_base = Fraction(1, TICKS_PER_S)

    def write(self, image: RgbImage, time_s: Fraction) -> None:
        planes = np.asarray(cv2.cvtColor(self._fit(image), cv2.COLOR_RGB2YUV_I420), np.uint8)
        picture = av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")
        # MP4 cannot hold a repeated time, so such a frame is one tick late.
        picture.pts = self._last_ticks = max(round(time_s * TICKS_PER_S), self._last_ticks + 1)
        picture.time_base = Fraction(1, TICKS_PER_S)
        self._encode(picture)

    def close(self) -> None:
        with self._container:
            self._encode(None)

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._ticks_per_frame
            self._container.mux(packet)

    def _fit(self, image: RgbImage) -> "cv2.typing.MatLike":
        width, height = size_of(image)
        right, bottom = self._size.width - width, self._size.height - height
        if (right, bottom) == (0, 0):
            return image
        if {right, bottom} <= {0, 1}:
            return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        return cv2.resize(image, self._size, interpolation=cv2.INTER_AREA)


_LONGEST_FRAME_S = 3600
"""MP4 cannot hold one of over 6.6 hours."""


class OverlayVideoSink:
    """A later segment is named after its first frame, and its own times start at 0."""

    def __init__(self, path: Path, rate: Fraction, segment_s: float | None = None) -> None:
        self._path, self._segment_s = path, segment_s
        self._rate = max(rate, Fraction(1, _LONGEST_FRAME_S))
        self._opened = ExitStack()
        self._writer: VideoWriter | None = None
        self._start_s, self._last_s, self._size = Fraction(0), Fraction(0), Size(0, 0)

    def __enter__(self) -> "OverlayVideoSink":
        return self

    def __exit__(self, *exception: object) -> None:
        self._opened.close()

    def write(self, result: FrameResult) -> None:
        frame, size = result.frame, size_of(result.frame.image)
        assert frame.time_s is not None
        after_a_pause, self._last_s = frame.time_s - self._last_s > _LONGEST_FRAME_S, frame.time_s
        if (
            self._writer is None
            or after_a_pause
            or (
                self._segment_s
                and (float(frame.time_s - self._start_s) >= self._segment_s or size != self._size)
            )
        ):
            self._opened.close()
            suffix = f"-{frame.name}" if self._writer else ""
            path = self._path.with_stem(self._path.stem + suffix)
            self._opened.callback(drop_torn_fragment, path)
            self._opened.enter_context(synced_to_disk(path))
            self._writer = self._opened.enter_context(closing(VideoWriter(path, size, self._rate)))
            self._start_s, self._size = frame.time_s, size
        drawn = draw_cracks(frame.image, result.mask, result.region)
        self._writer.write(drawn, frame.time_s - self._start_s)


def drop_torn_fragment(path: Path) -> None:
    """A full disk leaves half of one, at which players report an error."""
    if not path.is_file():
        return
    length, offset, whole = path.stat().st_size, 0, 0
    with path.open("rb") as file:
        while len(header := file.read(8)) == 8:
            size, kind = struct.unpack(">I4s", header)
            if size < 8 or offset + size > length:
                break
            offset = file.seek(offset + size)
            whole = offset if kind in (b"mdat", b"mfra") else whole
    if not whole:
        path.unlink()
    elif whole < length:
        os.truncate(path, whole)
