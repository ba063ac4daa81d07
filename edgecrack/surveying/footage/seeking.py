"""Reads a few frames here and there in a video, and decodes little else.

The frames have the times that `VideoSource` gives them. Damage is passed over.
"""

import bisect
import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, TypeAlias

import av
import numpy as np
from av.format import Flags
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.sources.decoding import (
    PictureConverter,
    as_fraction,
    open_container,
    select_stream,
)
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.yuv import to_rgb

_INDEXED_FORMATS = {"mov", "matroska"}
"""In any other container, a seek may land between key frames."""
_FRAMES_BETWEEN_BURSTS = 8
"""For bursts that share a key frame."""
_THUMBNAIL = 128, 72
_UNSPECIFIED = 2
"""FFmpeg's code for no transfer function or primaries. The scaler refuses some of the others."""

Thumbnails: TypeAlias = NDArray[np.float32]


class _Seeker:
    """Moves forward through one video. Use it as a context manager."""

    def __init__(self, source: VideoSource) -> None:
        self._source, self.step_s = source, float(1 / source.rate)

    def __enter__(self) -> "_Seeker":
        self._container = self._open()
        self._stream = select_stream(self._container, self._source.label)
        self.to_picture = PictureConverter(self._stream, self._source.label)
        form = self._container.format
        is_raw = Flags.no_timestamps in Flags(form.flags) and form.name != "m4v"
        self._tick_s = Fraction(0) if is_raw else as_fraction(self._stream.time_base)
        self._is_indexed = form.name.split(",")[0] in _INDEXED_FORMATS
        self._packets = self._container.demux(self._stream)
        self._decoded: deque[av.VideoFrame] = deque()
        self._origin_s, self._time_s, self._count = Fraction(0), Fraction(0), 0
        if self._decode_more():
            self._origin_s = (self._decoded[0].pts or 0) * self._tick_s
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[tuple[float, av.VideoFrame]]:
        """The frames from here on, each with its time."""
        while self._decode_more():
            picture = self._decoded.popleft()
            if picture.pts is None or not self._tick_s:
                self._time_s = self._count / self._source.rate
            else:
                stamp_s = picture.pts * self._tick_s
                if stamp_s - self._origin_s < self._time_s - 1:  # Two recordings were joined.
                    self._origin_s = stamp_s - self._time_s - 1 / self._source.rate
                self._time_s = stamp_s - self._origin_s
            self._count += 1
            if not picture.is_corrupt:
                yield float(self._time_s), picture

    def key_frames_s(self, times_s: Sequence[float]) -> list[float]:
        """The last key frame at or before each time, or 0 where that is not known."""
        keys_s = [0.0]
        with suppress(av.FFmpegError), self._open() as container:
            stream = container.streams[self._stream.index]
            if self._is_indexed:
                for time_s in times_s:
                    container.seek(self._ticks(time_s), stream=stream)
                    keys_s.append(self._key_s(next(container.demux(stream))) or 0)
                keys_s.sort()
            elif self._tick_s:
                for key_s in filter(None, map(self._key_s, container.demux(stream))):
                    if key_s < keys_s[-1] and len(keys_s) > 1:
                        break  # From here on, a timestamp no longer tells the time.
                    keys_s.append(max(0, key_s))
        return [keys_s[max(0, bisect.bisect(keys_s, each + 1e-6) - 1)] for each in times_s]

    def skip_to(self, key_s: float) -> None:
        """Goes on at a time from `key_frames_s`, unless decoding has all but reached it."""
        if key_s <= self._time_s + 8 * self.step_s:
            return
        with suppress(av.FFmpegError):
            if self._is_indexed:
                self._container.seek(self._ticks(key_s), stream=self._stream)
                self._packets = self._container.demux(self._stream)
            self._decoded.clear()
            self._stream.codec_context.flush_buffers()
            for packet in self._packets:
                if (self._key_s(packet) or 0) >= key_s:
                    self._decoded.extend(self._stream.decode(packet))
                    return

    def _decode_more(self) -> bool:
        with suppress(av.FFmpegError, StopIteration):
            while not self._decoded:
                packet = next(self._packets)
                with suppress(av.InvalidDataError):
                    self._decoded.extend(self._stream.decode(packet))
        return bool(self._decoded)

    def _key_s(self, packet: "av.Packet[Any]") -> float | None:
        if not packet.is_keyframe or packet.pts is None:
            return None
        return float(packet.pts * self._tick_s - self._origin_s)

    def _ticks(self, time_s: float) -> int:
        return round((time_s + self._origin_s) / self._tick_s)

    def _open(self) -> av.container.InputContainer:
        return open_container(str(self._source.path.absolute()))


def read_thumbnails(
    source: VideoSource, from_s: float, to_s: float = math.inf
) -> tuple[list[float], Thumbnails]:
    """The times of the frames in a stretch, and small grey copies of them, not turned upright."""
    times_s, thumbnails, scaler = [], [], VideoReformatter()
    with _Seeker(source) as seeker:
        if from_s > 0:
            seeker.skip_to(*seeker.key_frames_s([from_s]))
        for time_s, picture in seeker:
            if time_s > to_s:
                break
            if time_s >= from_s:
                picture.color_trc = picture.color_primaries = _UNSPECIFIED
                small = scaler.reformat(picture, *_THUMBNAIL, "gray", interpolation="AREA")
                times_s.append(time_s)
                thumbnails.append(small.to_ndarray())
    return times_s, np.array(thumbnails, np.float32)


def read_bursts(
    source: VideoSource,
    targets_s: Sequence[float],
    offsets: Sequence[int],
    *,
    from_s: float,
    slack_s: float,
) -> Iterator[list[tuple[float, RgbImage]]]:
    """A burst for each target: the frames at `offsets` from its first, with their times.

    To save decoding, a burst may start up to `slack_s` early, though not before `from_s`.
    """
    if not targets_s:
        return
    with _Seeker(source) as seeker:
        step_s, last = seeker.step_s, max(offsets)
        keys_s = seeker.key_frames_s(targets_s) if slack_s else [0.0] * len(targets_s)
        waiting: deque[tuple[float, float]] = deque()
        for key_s, target_s in zip(keys_s, targets_s, strict=True):
            free_s = waiting[-1][1] + _FRAMES_BETWEEN_BURSTS * step_s if waiting else from_s
            waiting.append((key_s, min(target_s, max(key_s, free_s, target_s - slack_s))))

        reading: deque[tuple[int, list[tuple[float, RgbImage]]]] = deque()
        pictures = enumerate(seeker)
        while waiting or reading:
            if not reading:
                seeker.skip_to(waiting[0][0])
            if not (numbered := next(pictures, None)):
                break
            index, (time_s, picture) = numbered
            if waiting and waiting[0][1] <= time_s + step_s / 2:
                waiting.popleft()
                reading.append((index, []))
            if wanting := [burst for first, burst in reading if index - first in offsets]:
                image = to_rgb(seeker.to_picture(picture))
                for burst in wanting:
                    burst.append((time_s, image))
            if reading and index - reading[0][0] >= last:
                yield reading.popleft()[1]
        yield from (burst for _, burst in reading if len(burst) > 1)
