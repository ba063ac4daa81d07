"""Sources, the first stage of the pipeline. Each one yields upright frames, in YUV or RGB.

- `video` reads a video file, and `truncation` checks whether it was cut off.
- `images` reads image files. `listing` finds them in a folder, and `bit_depth` converts 16 bits.
- `camera` reads a live camera through one of the `connections`: `usb` (OpenCV), `network` (PyAV)
  or `appsink` (GStreamer). `addresses` hides the passwords in its address.
- `decoders` decodes packets on the CPU, or with the decoders in `hardware`.
- `decoding` makes upright pictures of what PyAV decodes, and `hdr` tone-maps it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Protocol

import cv2

from edgecrack_runtime.arrays import RgbImage, Size, image_size
from edgecrack_runtime.yuv import Picture, YuvFormat, to_rgb

AUTO, CPU = "auto", "cpu"
"""The two choices of decoder that name no hardware."""


@dataclass(frozen=True)
class Frame:
    index: int
    name: str
    """An image's file name, or a video frame's six-digit number."""
    stem: str
    """The stem of the files that are written for this frame. It is unique within a source."""
    time_s: Fraction | None
    """The time since the first frame. A still image has none."""
    picture: Picture
    arrived_s: float | None = None
    """When a live frame arrived, by `time.perf_counter`."""

    @property
    def size(self) -> Size:
        return image_size(self.picture)

    @cached_property
    def image(self) -> RgbImage:
        """The frame as RGB, which is made on first use."""
        return to_rgb(self.picture)


@dataclass(frozen=True)
class Gap:
    """A period in which a live source gave no frames."""

    start_s: float
    end_s: float
    cause: str


class Source(Protocol):
    """Yields its frames once, in order. It is a context manager that owns its file or camera.

    A subclass inherits the defaults of a source that is not live and keeps no file open.
    """

    label: str
    """The path or address that the user gave, with any password redacted."""
    expected_frames: int | None = None
    """An estimate, for the progress bar."""
    frame_size: Size | None = None
    """The first frame's size, or None if the other frames may well differ from it."""
    yuv: YuvFormat | None = None
    """The first frame's format, or None if it is RGB."""
    rate: Fraction | None = None
    """The nominal frames per second. Still images have none."""
    live: bool = False
    """Frames come at their own pace, and each result is wanted as soon as possible."""
    dropped_frames: int = 0
    decoder: str = CPU
    """What decoded the latest frame."""

    @property
    def gaps(self) -> Sequence[Gap]:
        return ()

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *exception: object) -> None:
        return

    def stop(self) -> None:
        """Stop waiting for the next live frame. Any thread may call this."""
        return

    def __iter__(self) -> Iterator[Frame]:
        """Yield every readable frame, and then raise EdgecrackError if some were unreadable."""


def silence_opencv() -> None:
    """Turn off OpenCV's log, which writes straight to standard error."""
    # JetPack's OpenCV 4.8 has `setLogLevel` on `cv2` itself.
    opencv_logs: Any = getattr(cv2.utils, "logging", cv2)
    opencv_logs.setLogLevel(0)
