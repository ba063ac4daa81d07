"""The overlay video: one file, or a long recording in segments."""

import os
import struct
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path

from edgecrack_runtime.arrays import Size, size_of
from edgecrack_runtime.sinks import FrameResult
from edgecrack_runtime.sinks.drawing import draw_cracks
from edgecrack_runtime.sinks.growing import kept_on_disk
from edgecrack_runtime.sinks.video import VideoWriter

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
            self._opened.enter_context(kept_on_disk(path))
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
