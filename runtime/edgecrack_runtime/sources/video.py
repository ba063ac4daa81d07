"""A video file as a source, decoded with PyAV."""

import logging
import re
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
from av.format import Flags

from edgecrack_runtime.arrays import Size, image_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import AUTO, CPU, Frame, Source
from edgecrack_runtime.sources.addresses import redact_path
from edgecrack_runtime.sources.decoders import Decoded, Decoder
from edgecrack_runtime.sources.decoding import (
    PictureConverter,
    as_fraction,
    last_values,
    open_container,
    select_stream,
)
from edgecrack_runtime.sources.truncation import TruncationCheck
from edgecrack_runtime.yuv import yuv_format

log = logging.getLogger(__name__)

_DEFAULT_RATE = Fraction(25)
_HEADER_BYTES = 32
"""The most bytes between a packet's position in the file and its data."""
_UNKNOWN_FRAMES = 1 << 30
"""A file that was written to a pipe may declare this many frames, or more."""
_MPEGTS_OPTIONS = {"resync_size": str(2**31 - 1)}
"""Without this, 64 KiB of zeros end an MPEG-TS file with an error, which loses its last frames."""


class VideoSource(Source):
    """The frames of the main stream: upright, with square pixels and the file's own times."""

    frame_size: Size
    rate: Fraction

    def __init__(
        self, path: Path, every: int = 1, duration_s: float | None = None, decoder: str = CPU
    ) -> None:
        self.path, self.label, self._every = path, str(path), every
        self._duration_s, self._choice = duration_s, decoder
        if not path.is_file():
            problem = "is a folder, not a video" if path.is_dir() else "does not exist"
            raise EdgecrackError(f"{redact_path(path)} {problem}.")
        if path.stat().st_size == 0:
            raise EdgecrackError(f"{path} is empty.")
        with self._open() as container:
            stream = select_stream(container, self.label)
            self._options = _MPEGTS_OPTIONS if container.format.name == "mpegts" else {}
            self._is_raw = _is_raw(container.format)
            self._declared_rate = _declared_rate(stream, self._is_raw)
            self._file_rate = self._declared_rate or _DEFAULT_RATE
            self.rate = self._file_rate / every
            declared = 0 if stream.frames >= _UNKNOWN_FRAMES else stream.frames
            frames = min(declared, round((duration_s or 0) * self._file_rate) or declared)
            self.expected_frames = -(-frames // every) or None
            has_duration = not self._is_raw and stream.frames < _UNKNOWN_FRAMES
            self.duration_s = (container.duration or 0) / av.time_base if has_duration else 0.0
            """The duration of the whole file, according to its header."""
            self.recorded_at = last_values(stream.metadata | container.metadata).get(
                "creation_time"
            )
            self._to_picture = PictureConverter(stream, self.label)
            try:
                first = self._to_picture(next(container.decode(stream)))
            except (av.FFmpegError, StopIteration) as error:
                raise EdgecrackError(f"{path} holds no frame that can be decoded.") from error
            self.frame_size, self.yuv = image_size(first), yuv_format(first)
        if decoder not in (AUTO, CPU):
            # If it cannot work, that must show before earlier results are replaced.
            with self._open(**self._options) as container:
                stream = select_stream(container, self.label)
                next(self._decode(stream, _Packets(path, stream)), None)

    def __enter__(self) -> "VideoSource":
        self._container = self._open(**self._options)
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        stream = select_stream(self._container, self.label)
        stream.codec_context.thread_type = "AUTO"
        # One thread more than there are cores keeps them busy while Python's threads wait for the
        # GIL. Each holds frames in memory, and four decode faster than any network runs.
        stream.codec_context.thread_count = min(4, cv2.getNumberOfCPUs() + 1)
        time_base = Fraction(0) if self._is_raw else as_fraction(stream.time_base)
        clock = _Clock(self.path, time_base, self._declared_rate)
        index, time_s, first_damage_s = 0, Fraction(0), None
        packets = _Packets(self.path, stream)
        try:
            for decoded in self._decode(stream, packets):
                if decoded is None:
                    # The frames after a damaged stretch are usually intact, so reading continues.
                    first_damage_s = time_s if first_damage_s is None else first_damage_s
                    continue
                time_s = clock.advance(index, decoded.frame.pts)
                if decoded.frame.is_corrupt and first_damage_s is None:
                    first_damage_s = time_s
                if self._duration_s and float(time_s) >= self._duration_s:
                    self._check_damage(first_damage_s)
                    return
                if index % self._every == 0:
                    name = f"{index:06}"
                    yield Frame(index, name, name, time_s, self._to_picture(*decoded))
                index += 1
        except av.FFmpegError:
            packets.ends_damaged = True
        if (
            packets.ends_damaged
            or self._ends_early(stream, packets.count, packets.end_ticks)
            or packets.truncation.is_truncated()
        ):
            raise EdgecrackError(
                f"{self.path} is cut off: it breaks at {float(time_s):.2f} s, after {index} frames."
            )
        self._check_damage(first_damage_s)

    def _decode(self, stream: av.VideoStream, packets: "_Packets") -> Iterator[Decoded | None]:
        with closing(Decoder(stream, self._choice, self.label)) as decoder:
            for packet in packets:
                for decoded in decoder.decode(packet):
                    self.decoder = decoder.name
                    yield decoded

    def _check_damage(self, first_damage_s: Fraction | None) -> None:
        if first_damage_s is not None:
            raise EdgecrackError(
                f"{self.path} is damaged at {float(first_damage_s):.2f} s: some frames could not "
                "be decoded."
            )

    def _ends_early(self, stream: av.VideoStream, packets: int, end_ticks: int) -> bool:
        """Compare what was read with the header. A trimmed file holds more than it declares."""
        time_base = as_fraction(stream.time_base)
        if self._is_raw or stream.frames >= _UNKNOWN_FRAMES or 0 < stream.frames <= packets:
            return False
        if self._container.format.name == "asf" and len(self._container.streams) > 1:
            return False  # Each stream is given the duration of the longest.
        declared_s = (stream.duration or 0) * time_base
        if hms := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
            declared_s = 3600 * int(hms[1]) + 60 * int(hms[2]) + Fraction(hms[3])
        # Where frames are not counted, the duration may be an estimate.
        # An AVI counts empty frames too, so its rate may be a multiple of the true one.
        frame_s = max(1 / self._file_rate, end_ticks * time_base / max(1, packets - 1))
        return end_ticks * time_base + (frame_s if stream.frames else 1) < declared_s

    def _open(self, **options: str) -> av.container.InputContainer:
        try:
            # Absolute, or FFmpeg would take the `12:` of `12:30.mp4` for a protocol.
            return open_container(str(self.path.absolute()), container_options=options)
        except av.FFmpegError as error:
            raise EdgecrackError(
                f"{self.path} cannot be read as a video ({error.strerror}). It is another kind "
                "of file, or a recording that was never finished."
            ) from error


class _Packets:
    """A stream's packets and then None. Afterwards it knows how the file ended."""

    def __init__(self, path: Path, stream: av.VideoStream) -> None:
        self._stream, self._length = stream, path.stat().st_size
        self.count, self.end_ticks, self.ends_damaged = 0, 0, False
        self.truncation = TruncationCheck(path, stream.container.format.name, stream)

    def __iter__(self) -> "Iterator[av.Packet[Any] | None]":
        container = self._stream.container
        assert isinstance(container, av.container.InputContainer)
        try:
            for packet in container.demux(self._stream):
                if not packet.size:
                    continue
                self.count += 1
                ticks = max(packet.pts or 0, packet.dts or 0)
                self.end_ticks = max(self.end_ticks, ticks + (packet.duration or 0))
                self.ends_damaged = packet.is_corrupt
                self.truncation.add(packet)
                is_last = self._length - (packet.pos or 0) <= packet.size + _HEADER_BYTES
                # Decoding it would fail, and lose the intact frames inside the decoder.
                if not (packet.is_corrupt and is_last):
                    yield packet
        except av.FFmpegError:
            self.ends_damaged = True
        yield None


class _Clock:
    """Gives each frame's time since the first, from its timestamp or else from the frame rate."""

    def __init__(self, path: Path, time_base: Fraction, declared_rate: Fraction) -> None:
        self._path, self._time_base, self._declared_rate = path, time_base, declared_rate
        self._rate = declared_rate or _DEFAULT_RATE
        self._start_s: Fraction | None = None
        self._time_s = Fraction(0)

    def advance(self, index: int, pts: int | None) -> Fraction:
        if pts is None or not self._time_base:
            self._time_s = index / self._rate
            if index == 1 and not self._declared_rate:
                log.warning(
                    f"{self._path} states neither times nor a frame rate, so its times "
                    f"are for {_DEFAULT_RATE} frames a second."
                )
            return self._time_s
        stamp_s = pts * self._time_base
        if self._start_s is None:
            self._start_s = stamp_s
        # Timestamps jump back where two recordings were joined.
        if stamp_s - self._start_s < self._time_s - 1:
            log.warning(f"The clock of {self._path} jumps back at {float(self._time_s):.2f} s.")
            self._start_s = stamp_s - self._time_s - 1 / self._rate
        self._time_s = stamp_s - self._start_s
        return self._time_s


def _is_raw(container: av.ContainerFormat) -> bool:
    """A raw stream has no timestamps, and FFmpeg invents them. Raw MPEG-4 does have its own."""
    return Flags.no_timestamps in Flags(container.flags) and container.name != "m4v"


def _declared_rate(stream: av.VideoStream, is_raw: bool) -> Fraction:
    """The frame rate, or 0 if there is none. In a raw stream, only the codec's headers have it."""
    if is_raw:
        return as_fraction(stream.codec_context.framerate)
    if stream.container.format.name == "m4v":
        return as_fraction(stream.guessed_rate)
    return as_fraction(stream.average_rate or stream.guessed_rate)
