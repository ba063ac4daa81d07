"""What a survey reads: a drive, which is one camera's frames on one clock."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgecrack_runtime.arrays import RgbImage, Size

LONG_PAUSE_S = 60
"""In a folder, a longer pause starts a new drive."""
_MAX_NAMED = 5


@dataclass(frozen=True)
class DriveFrame:
    image: RgbImage
    time_s: float
    """Real time since the drive's first frame."""
    video: str
    video_time_s: float
    """The position in the file, as a player shows it. It is 0 for a photograph."""
    after_pause: bool = False
    """Whether the camera may have been off between the previous frame and this one."""


class Drive(ABC):
    frame_size: Size
    rate: float
    """Frames per second of real time."""
    time_lapse: float = 1.0
    """How many times as fast as the world the video plays."""
    labels: list[str]
    """The paths of the videos, or of the photographs' folder."""
    errors: list[str]
    """Footage that could not be read, so that road is missing. `frames` adds to it."""
    warnings: list[str]
    """Files that were left out on purpose."""
    expected_frames: int | None
    is_photographs: bool = False
    recorded_at_s: float | None
    """The first frame's time by the camera's clock, in seconds since 1970."""
    clock_is_utc: bool
    """Whether that time is of a kind that is UTC. Any other may be local, or that of an export."""
    hfov_deg: float | None
    """Of the upright picture, if the metadata gives it."""

    @property
    @abstractmethod
    def clips(self) -> list[tuple[Path, float]]:
        """Each video or photograph, with its start on the drive's clock."""

    @property
    @abstractmethod
    def duration_s(self) -> float:
        """In real time, pauses included."""

    @abstractmethod
    def first_frame(self) -> RgbImage: ...

    @abstractmethod
    def frames(self) -> Generator[DriveFrame, None, None]:
        """If a file cannot be read to its end, that is added to `errors` and the next follows."""

    @abstractmethod
    def bursts(self, count: int, offsets: Sequence[int]) -> Iterator[list[DriveFrame]]:
        """Up to `count` bursts from all over the drive, in order.

        Each has the frames at `offsets` from its first, with the times that `frames` gives them.
        One that runs into the end of a video is shorter.
        """


def public_names(paths: Sequence[Path]) -> list[str]:
    """Names for the tables and the report, without the folders that could identify the user.

    A path within the working folder stays as it was typed. Any other is cut to its file name,
    followed by its position in `paths` if that name occurs twice.
    """
    names = [p.name if p.anchor or ".." in p.parts else p.as_posix() for p in paths]
    counts = Counter(names)
    return [n if counts[n] == 1 else f"{n} ({place})" for place, n in enumerate(names, 1)]


def left_out(names: Sequence[Path], reason: str) -> list[str]:
    """The warning about files that are not surveyed, if there are any."""
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return [f"Left out {', '.join(map(str, names[:_MAX_NAMED]))}{more}: {reason}."] if names else []
