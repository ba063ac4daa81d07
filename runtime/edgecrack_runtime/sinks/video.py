"""H.264 that browsers play, with each frame at its own time."""

from datetime import datetime
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from edgecrack_runtime.arrays import RgbImage, Size, size_of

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
