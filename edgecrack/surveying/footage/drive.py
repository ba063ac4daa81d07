"""Reads the videos of a drive as one sequence of frames on one clock."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.footage.seeking import read_bursts
from edgecrack.surveying.gps.fixes import parse_iso_time
from edgecrack_runtime.arrays import RgbImage, image_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.video import VideoSource

_MIN_PAUSE_S = 2
"""A video's start is stamped in whole seconds, so a shorter pause cannot be detected."""
_MAX_OVERLAP_S = 5
"""Dashcams start a file by repeating up to this much of the previous one."""

_Thumbnail: TypeAlias = tuple[float, NDArray[np.int16]]
"""A frame's time, and a sample of its pixels."""


@dataclass(frozen=True)
class DriveFrame:
    image: RgbImage
    time_s: float
    """Since the drive's first frame."""
    video: str
    video_time_s: float
    after_pause: bool = False
    """Whether the camera may have been off between the previous frame and this one."""


class Drive:
    def __init__(self, videos: Sequence[Path]) -> None:
        if not videos:
            raise EdgecrackError("A survey needs a video.")
        self._sources = [VideoSource(video) for video in videos]
        for index, video in enumerate(videos):
            if video.resolve() in (each.resolve() for each in videos[:index]):
                raise EdgecrackError(f"{video} is named twice, so its road would be counted twice.")
        first = self._sources[0]
        self.frame_size, self.rate = first.frame_size, float(first.rate)
        self.labels = [each.label for each in self._sources]
        self._names = public_names(videos)
        for each in self._sources:
            if each.frame_size != first.frame_size:
                raise EdgecrackError(
                    f"{each.path} has frames of {'×'.join(map(str, each.frame_size))} and "
                    f"{first.path} of {'×'.join(map(str, first.frame_size))}, so one rig cannot "
                    "fit both. Survey them separately."
                )
        self._timestamps_s = [parse_iso_time(each.recorded_at) for each in self._sources]
        self.recorded_at_s = self._timestamps_s[0]
        """By the camera's clock, in seconds since 1970."""
        self.errors: list[str] = []
        self.duration_s = 0.0
        self.clips: list[tuple[Path, float]] = []
        for index, each in enumerate(self._sources):
            self.clips.append((each.path, self._start_s(index, self.duration_s)))
            self.duration_s = self.clips[-1][1] + each.duration_s
        self.is_photographs = self.clock_is_utc = False
        self.hfov_deg: float | None = None
        self.expected_frames = sum(each.expected_frames or 0 for each in self._sources) or None

    def first_frame(self) -> RgbImage:
        with self._sources[0] as source:
            return next(iter(source)).image

    def frames(self) -> Generator[DriveFrame, None, None]:
        """If a video breaks off, its error is added to `errors` and the next video follows."""
        self.errors.clear()
        end_s = 0.0
        recent: deque[_Thumbnail] = deque(maxlen=round(_MAX_OVERLAP_S * self.rate) + 2)
        for index, source in enumerate(self._sources):
            start_s, step_s = self._start_s(index, end_s), float(1 / source.rate)
            new_from_s = end_s - step_s / 2
            try:
                with source:
                    for frame in source:
                        if image_size(frame.image) != self.frame_size:
                            raise EdgecrackError(
                                f"{source.path} changes its size at frame {frame.index}."
                            )
                        within_s = float(frame.time_s or 0)
                        thumbnail = frame.image[::9, ::9, 1].astype(np.int16)
                        if not frame.index:
                            start_s = _find_repeated_frame(thumbnail, recent) or start_s
                        if (time_s := start_s + within_s) >= new_from_s:
                            end_s = time_s + step_s
                            recent.append((time_s, thumbnail))
                            yield DriveFrame(frame.image, time_s, self._names[index], within_s)
            except EdgecrackError as error:
                self.errors.append(str(error))
                end_s = max(end_s, start_s + source.duration_s)

    def bursts(self, count: int, offsets: Sequence[int]) -> Iterator[list[DriveFrame]]:
        """Up to `count` bursts, spread evenly: each has the frames at `offsets` from its first."""
        total_s = sum(each.duration_s for each in self._sources)
        spacing_s = max(total_s / count, 1 / self.rate)
        slack_s = 2 * spacing_s if total_s * self.rate > 600 else 0
        targets_s = np.arange(0, total_s, spacing_s)[:count]
        for source, name, (_, start_s) in zip(self._sources, self._names, self.clips, strict=True):
            own_s = targets_s[(targets_s >= 0) & (targets_s < source.duration_s)].tolist()
            targets_s = targets_s - source.duration_s
            for burst in read_bursts(source, own_s, offsets, from_s=0, slack_s=slack_s):
                yield [DriveFrame(image, start_s + at_s, name, at_s) for at_s, image in burst]

    def _start_s(self, index: int, end_of_previous_s: float) -> float:
        """When a video starts, on the drive's clock.

        Some cameras stamp every file of a recording with the start of the first, so a timestamp
        only counts if it shows a pause.
        """
        first_s, own_s = self.recorded_at_s, self._timestamps_s[index]
        if first_s is not None and own_s is not None:
            if own_s - first_s > end_of_previous_s + _MIN_PAUSE_S:
                return own_s - first_s
            if index and own_s < (self._timestamps_s[index - 1] or own_s) - _MIN_PAUSE_S:
                raise EdgecrackError(
                    f"{self._sources[index].path} was recorded before "
                    f"{self._sources[index - 1].path}. Name the videos in the order of the drive."
                )
        return end_of_previous_s


def _find_repeated_frame(
    thumbnail: NDArray[np.int16], recent: Sequence[_Thumbnail]
) -> float | None:
    """The time of the recent frame that matches far better than any other, if there is one."""
    differences = np.array([np.abs(thumbnail - each).mean() for _, each in recent])
    if len(differences) < 3:
        return None
    best, second = np.argsort(differences)[:2]
    return recent[best][0] if differences[best] < 0.6 * differences[second] else None


def public_names(paths: Sequence[Path]) -> list[str]:
    """Names for the tables and the report, without the folders that could identify the user.

    A path within the working folder stays as it was typed. Any other is cut to its file name,
    followed by its position in `paths` if that name occurs twice.
    """
    names = [p.name if p.anchor or ".." in p.parts else p.as_posix() for p in paths]
    return [n if names.count(n) == 1 else f"{n} ({place})" for place, n in enumerate(names, 1)]
