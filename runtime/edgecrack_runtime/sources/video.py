"""A video file, through PyAV."""

import logging
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2

from edgecrack_runtime.arrays import size_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import Frame
from edgecrack_runtime.sources.decoded import Upright, as_fraction, main_stream, open_container

log = logging.getLogger(__name__)


class VideoSource:
    """The frames of the main stream: upright, with square pixels and the file's own times."""

    dropped_frames = 0
    gaps = ()

    def __init__(self, path: Path, every: int = 1, duration_s: float | None = None) -> None:
        self.path, self.label, self._every = path, str(path), every
        self._duration_s = duration_s
        if not path.is_file():
            problem = "is a folder, not a video" if path.is_dir() else "does not exist"
            raise EdgecrackError(f"{path} {problem}.")
        if path.stat().st_size == 0:
            raise EdgecrackError(f"{path} is empty.")
        with self._open() as container:
            stream = main_stream(container, self.label)
            self._file_rate = as_fraction(stream.average_rate or stream.guessed_rate or 25)
            self.rate = self._file_rate / every
            frames = min(stream.frames, round((duration_s or 0) * self._file_rate) or stream.frames)
            self.expected_frames = -(-frames // every) or None
            self.duration_s = (container.duration or 0) / av.time_base
            """Of the whole file, as its header has it."""
            self.recorded_at = (stream.metadata | container.metadata).get("creation_time")
            self._upright = Upright(stream, self.label)
            try:
                self.frame_size = size_of(self._upright(next(container.decode(stream))))
            except (av.FFmpegError, StopIteration) as error:
                raise EdgecrackError(f"{path} holds no frame that can be decoded.") from error

    def __enter__(self) -> "VideoSource":
        self._container = self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()

    def stop(self) -> None:
        """A file keeps nobody waiting."""

    def __iter__(self) -> Iterator[Frame]:
        stream = main_stream(self._container, self.label)
        stream.thread_type = "AUTO"
        # Each thread holds frames, and four of them outrun any network.
        stream.codec_context.thread_count = min(4, cv2.getNumberOfCPUs())
        time_base = as_fraction(stream.time_base)
        index, time_s, start_s = 0, Fraction(0), None
        packets, end_ticks, ends_damaged, first_damage_s = 0, 0, False, None
        try:
            for packet in self._container.demux(stream):
                if packet.size:
                    packets += 1
                    end_ticks = max(end_ticks, (packet.pts or 0) + (packet.duration or 0))
                    ends_damaged = packet.is_corrupt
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
        if ends_damaged or self._ends_early(stream, packets, end_ticks):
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
        if not time_base or 0 < stream.frames <= packets:
            return False
        promised_s = float((stream.duration or 0) * time_base)
        if clock := re.fullmatch(r"(\d+):(\d+):([\d.]+)", stream.metadata.get("DURATION", "")):
            promised_s = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
        # Where frames are not counted, the duration may be an estimate.
        slack_s = 1 / self._file_rate if stream.frames else 1
        return end_ticks * time_base + slack_s < promised_s

    def _open(self) -> av.container.InputContainer:
        try:
            # Absolute, or FFmpeg would take the `12:` of `12:30.mp4` for a protocol.
            return open_container(str(self.path.absolute()))
        except av.FFmpegError as error:
            raise EdgecrackError(
                f"{self.path} cannot be read as a video ({error.strerror}). It is another kind "
                "of file, or a recording that was never finished."
            ) from error
