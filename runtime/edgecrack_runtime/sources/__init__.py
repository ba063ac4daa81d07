"""Where frames come from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

from edgecrack_runtime.arrays import RgbImage, Size


@dataclass(frozen=True)
class Frame:
    index: int
    name: str
    """An image's file name, or a video frame's six-digit number."""
    stem: str
    """Names the files written for this frame. Unique within a source."""
    time_s: Fraction | None
    """From the first frame. A still image has none."""
    image: RgbImage
    arrived_s: float | None = None
    """When a live frame came in, by `time.perf_counter`."""


@dataclass(frozen=True)
class Gap:
    """A time in which a live source gave no frames."""

    start_s: float
    end_s: float
    cause: str


class Source(Protocol):
    """Upright RGB frames, in order, once. Use it as a context manager; it owns its file."""

    @property
    def label(self) -> str:
        """What the user called it, without any password."""

    @property
    def dropped_frames(self) -> int:
        """So far. Only a live source drops any."""

    @property
    def gaps(self) -> Sequence[Gap]:
        """So far. Only a live source has any."""

    @property
    def expected_frames(self) -> int | None:
        """For a progress bar only."""

    @property
    def frame_size(self) -> Size | None:
        """Of the first frame, where the others are likely to share it."""

    @property
    def rate(self) -> Fraction | None:
        """Nominal frames a second. Still images have none."""

    def __enter__(self) -> "Source": ...

    def __exit__(self, *exception: object) -> None: ...

    def stop(self) -> None:
        """From any thread: ends a wait for a frame that has yet to be filmed."""

    def __iter__(self) -> Iterator[Frame]:
        """Yields every frame that can be read, then raises EdgecrackError if some could not."""
