"""A video file, through PyAV."""

import logging
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
from av.format import Flags

from edgecrack_runtime.arrays import size_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import Frame
from edgecrack_runtime.sources.addresses import redact_path
from edgecrack_runtime.sources.decoding import Upright, as_fraction, main_stream, open_container
from edgecrack_runtime.sources.truncation import Tail

log = logging.getLogger(__name__)

_USUAL_RATE = Fraction(25)
_HEADER_BYTES = 32
"""At most, between a packet's position in the file and its data."""
_UNKNOWN_FRAMES = 1 << 30
"""A file that was written to a pipe may state this many, or more."""
_MPEGTS_OPTIONS = {"resync_size": str(2**31 - 1)}
"""Or 64 KiB of zeros end an MPEG-TS file with an error, which costs its last frames."""


class VideoSource:
    """The frames of the main stream: upright, with square pixels and the file's own times."""

    dropped_frames = 0
    gaps = ()

    def __init__(self, path: Path, every: int = 1, duration_s: float | None = None) -> None:
        self.path, self.label, self._every = path, str(path), every
        self._duration_s = duration_s
        if not path.is_file():
            problem = "is a folder, not a video" if path.is_dir() else "does not exist"
            raise EdgecrackError(f"{redact_path(path)} {problem}.")
        if path.stat().st_size == 0:
            raise EdgecrackError(f"{path} is empty.")
        with self._open() as container:
            stream = main_stream(container, self.label)
            self._options = _MPEGTS_OPTIONS if container.format.name == "mpegts" else {}
            self._is_raw = _is_raw(container.format)
            self._stated_rate = _stated_rate(stream, self._is_raw)
            self._file_rate = self._stated_rate or _USUAL_RATE
            self.rate = self._file_rate / every
            stated = 0 if stream.frames >= _UNKNOWN_FRAMES else stream.frames
            frames = min(stated, round((duration_s or 0) * self._file_rate) or stated)
            self.expected_frames = -(-frames // every) or None
            has_duration = not self._is_raw and stream.frames < _UNKNOWN_FRAMES
            self.duration_s = (container.duration or 0) / av.time_base if has_duration else 0.0
            """Of the whole file, as its header has it."""
            self.recorded_at = (stream.metadata | container.metadata).get("creation_time")
            self._upright = Upright(stream, self.label)
            try:
                self.frame_size = size_of(self._upright(next(container.decode(stream))))
            except (av.FFmpegError, StopIteration) as error:
                raise EdgecrackError(f"{path} holds no frame that can be decoded.") from error

    def __enter__(self) -> "VideoSource":
        self._container = self._open(**self._options)
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()

    def stop(self) -> None:
        """A file keeps nobody waiting."""

    def __iter__(self) -> Iterator[Frame]:
        stream = main_stream(self._container, self.label)
        stream.codec_context.thread_type = "AUTO"
        # Each thread holds frames, and four of them outrun any network.
        stream.codec_context.thread_count = min(4, cv2.getNumberOfCPUs())
        time_base = Fraction(0) if self._is_raw else as_fraction(stream.time_base)
        index, time_s, start_s = 0, Fraction(0), None
        packets, end_ticks, ends_damaged, first_damage_s = 0, 0, False, None
        length = self.path.stat().st_size
        tail = Tail(self.path, self._container.format.name, stream)
        try:
            for packet in self._container.demux(stream):
                if packet.size:
                    packets += 1
                    ticks = max(packet.pts or 0, packet.dts or 0)
                    end_ticks = max(end_ticks, ticks + (packet.duration or 0))
                    ends_damaged = packet.is_corrupt
                    tail.add(packet)
                    if ends_damaged and length - (packet.pos or 0) <= packet.size + _HEADER_BYTES:
                        continue  # Its error would cost the sound frames that the decoder holds.
                try:
                    pictures = packet.decode()
                except av.InvalidDataError:
                    # What follows a damaged stretch is usually sound, so reading goes on.
                    first_damage_s = time_s if first_damage_s is None else first_damage_s
                    continue
                for picture in pictures:
                    assert isinstance(picture, av.VideoFrame)
                    if picture.pts is None or not time_base:
                        time_s = index / self._file_rate
                        if index == 1 and not self._stated_rate:
                            log.warning(
                                f"{self.path} states neither times nor a frame rate, so its times "
                                f"are for {_USUAL_RATE} frames a second."
                            )
                    else:
                        stamp_s = picture.pts * time_base
                        start_s = stamp_s if start_s is None else start_s
                        if stamp_s - start_s < time_s - 1:  # As where two recordings are joined.
                            log.warning(
                                f"The clock of {self.path} jumps back at {float(time_s):.2f} s."
                            )
                            start_s = stamp_s - time_s - 1 / self._file_rate
                        time_s = stamp_s - start_s
                    if picture.is_corrupt and first_damage_s is None:
                        first_damage_s = time_s
                    if self._duration_s and float(time_s) >= self._duration_s:
                        self._check_damage(first_damage_s)
                        return
                    if index % self._every == 0:
                        name = f"{index:06}"
                        yield Frame(index, name, name, time_s, self._upright(picture))
                    index += 1
        except av.FFmpegError:
            ends_damaged = True
        if ends_damaged or self._ends_early(stream, packets, end_ticks) or tail.is_truncated():
            raise EdgecrackError(
                f"{self.path} is cut off: it breaks at {float(time_s):.2f} s, after {index} frames."
            )
        self._check_damage(first_damage_s)

    def _check_damage(self, first_damage_s: Fraction | None) -> None:
        if first_damage_s is not None:
            raise EdgecrackError(
                f"{self.path} is damaged at {float(first_damage_s):.2f} s: some frames could not "
                "be decoded."
            )

    def _ends_early(self, stream: av.VideoStream, packets: int, end_ticks: int) -> bool:
        """Against what the header promises. A trimmed file holds more than it shows."""
        time_base = as_fraction(stream.time_base)
        if self._is_raw or stream.frames >= _UNKNOWN_FRAMES or 0 < stream.frames <= packets:
            return False
        if self._container.format.name == "asf" and len(self._container.streams) > 1:
            return False  # Each stream is given the duration of the longest.
        promised_s = (stream.duration or 0) * time_base
        if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
            promised_s = 3600 * int(clock[1]) + 60 * int(clock[2]) + Fraction(clock[3])
        # Where frames are not counted, the duration may be an estimate.
        # An AVI counts empty frames too, so its rate may be a multiple of the true one.
        frame_s = max(1 / self._file_rate, end_ticks * time_base / max(1, packets - 1))
        return end_ticks * time_base + (frame_s if stream.frames else 1) < promised_s

    def _open(self, **options: str) -> av.container.InputContainer:
        try:
            # Absolute, or FFmpeg would take the `12:` of `12:30.mp4` for a protocol.
            return open_container(str(self.path.absolute()), container_options=options)
        except av.FFmpegError as error:
            raise EdgecrackError(
                f"{self.path} cannot be read as a video ({error.strerror}). It is another kind "
                "of file, or a recording that was never finished."
            ) from error


def _is_raw(container: av.ContainerFormat) -> bool:
    """Such a file holds no times, and FFmpeg makes some up. MPEG-4's frames carry their own."""
    return Flags.no_timestamps in Flags(container.flags) and container.name != "m4v"


def _stated_rate(stream: av.VideoStream, is_raw: bool) -> Fraction:
    """0 if there is none. For a raw stream, only the codec's own headers know it."""
    if is_raw:
        return as_fraction(stream.codec_context.framerate)
    if stream.container.format.name == "m4v":
        return as_fraction(stream.guessed_rate)
    return as_fraction(stream.average_rate or stream.guessed_rate)
