"""A video file, through PyAV."""

import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from edgecrack_runtime.arrays import RgbImage, size_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import Frame

# By the counter-clockwise angle that PyAV reports.
_TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


class VideoSource:
    """The frames of the main stream: upright, with square pixels and the file's own times."""

    dropped_frames = 0

    def __init__(self, path: Path, every: int = 1) -> None:
        self.path, self.label, self._every = path, str(path), every
        if not path.is_file():
            problem = "is a folder, not a video" if path.is_dir() else "does not exist"
            raise EdgecrackError(f"{path} {problem}.")
        if path.stat().st_size == 0:
            raise EdgecrackError(f"{path} is empty.")
        self._reformatter = VideoReformatter()
        with self._open() as container:
            stream = self._main_stream(container)
            self._file_rate = stream.average_rate or stream.guessed_rate or Fraction(25)
            self.rate = self._file_rate / every
            self.expected_frames = -(-stream.frames // every) or None
            self._pixel_aspect = stream.sample_aspect_ratio or Fraction(1)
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
        stream = self._main_stream(self._container)
        stream.thread_type = "AUTO"
        # Each thread holds frames, and four of them outrun any network.
        stream.codec_context.thread_count = min(4, cv2.getNumberOfCPUs())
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
                    if picture.pts is None or picture.time_base is None:
                        time_s = index / self._file_rate
                    else:
                        stamp_s = picture.pts * picture.time_base
                        start_s = stamp_s if start_s is None else start_s
                        time_s = stamp_s - start_s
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
        if first_damage_s is not None:
            raise EdgecrackError(
                f"{self.path} is damaged at {float(first_damage_s):.2f} s: some frames could not "
                "be decoded."
            )

    def _ends_early(self, stream: av.VideoStream, packets: int, end_ticks: int) -> bool:
        """Against what the header promises. A trimmed file holds more than it shows."""
        if stream.time_base is None or 0 < stream.frames <= packets:
            return False
        promised_s = float((stream.duration or 0) * stream.time_base)
        if clock := re.fullmatch(r"(\d+):(\d+):([\d.]+)", stream.metadata.get("DURATION", "")):
            promised_s = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
        # Where frames are not counted, the duration may be an estimate.
        slack_s = 1 / self._file_rate if stream.frames else 1
        return end_ticks * stream.time_base + slack_s < promised_s

    def _open(self) -> av.container.InputContainer:
        try:
            # Absolute, or FFmpeg would take the `12:` of `12:30.mp4` for a protocol.
            return av.open(str(self.path.absolute()), metadata_errors="replace")
        except av.FFmpegError as error:
            raise EdgecrackError(
                f"{self.path} cannot be read as a video ({error.strerror}). It is another kind "
                "of file, or a recording that was never finished."
            ) from error

    def _main_stream(self, container: av.container.InputContainer) -> av.VideoStream:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream):
            kinds = ", ".join(sorted({each.type for each in container.streams})) or "nothing"
            raise EdgecrackError(f"{self.path} has no video stream; it holds only {kinds}.")
        return stream

    def _upright(self, picture: av.VideoFrame) -> RgbImage:
        width = round(picture.width * self._pixel_aspect)
        image = self._reformatter.reformat(picture, width=width, format="rgb24").to_ndarray()
        if (turn := _TURNS.get(round(picture.rotation) % 360)) is not None:
            return np.asarray(cv2.rotate(image, turn), np.uint8)
        return np.asarray(image, np.uint8)
