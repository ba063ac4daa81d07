"""Videos in order, on one clock."""

import re
import sys
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.gps.fixes import seconds_of
from edgecrack_runtime.arrays import RgbImage, size_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import cache_folder
from edgecrack_runtime.sources.video import VideoSource

# Files as the tables and the report name them. Those are passed on, and a path names its user.

_FOLDERS = re.compile(r"""(?<![^\s("'])(?:[A-Za-z]:)?(?:[/\\][^/\\\s]+)+[/\\]""")


def public_names(paths: Sequence[Path]) -> list[str]:
    """A path within the working folder stays as it was typed.

    Any other is cut to its file name, with its place in `paths` if it has a namesake.
    """
    names = [p.name if p.anchor or ".." in p.parts else p.as_posix() for p in paths]
    return [n if names.count(n) == 1 else f"{n} ({place})" for place, n in enumerate(names, 1)]


def without_folders(message: str, paths: Sequence[Path]) -> str:
    """`paths` are those that it may well quote. Only they are safe to hold a space."""
    paths = [*paths, cache_folder(), Path(sys.executable)]
    names = dict(zip(map(str, paths), public_names(paths), strict=True))
    names |= {str(path.absolute()): names[str(path)] for path in paths}
    names[str(Path.home())] = "~"
    for spelled in sorted(names, key=len, reverse=True):
        if Path(spelled).name:  # Not the root, which is some containers' home.
            message = message.replace(spelled, names[spelled])
    return _FOLDERS.sub("", message)


_PAUSE_S = 2
"""A file's start is stamped in whole seconds, so a shorter pause between two cannot be told."""
_REPEATED_S = 5
"""Dashcams start a file with up to so much of the one before."""


@dataclass(frozen=True)
class Shot:
    image: RgbImage
    time_s: float
    """From the drive's first frame."""
    video: str
    video_time_s: float


class Drive:
    def __init__(self, videos: Sequence[Path]) -> None:
        if not videos:
            raise EdgecrackError("A survey needs a video.")
        self._sources = [VideoSource(video) for video in videos]
        for index, video in enumerate(videos):
            if video.resolve() in (each.resolve() for each in videos[:index]):
                raise EdgecrackError(f"{video} is named twice, and would be counted twice.")
        first = self._sources[0]
        self.frame_size, self.rate = first.frame_size, float(first.rate)
        self.labels = [each.label for each in self._sources]
        self._names = public_names(videos)
        for each in self._sources:
            if each.frame_size != first.frame_size:
                raise EdgecrackError(
                    f"{each.path} has frames of {'×'.join(map(str, each.frame_size))} and "
                    f"{first.path} of {'×'.join(map(str, first.frame_size))}, so one rig cannot "
                    "fit both. Survey them apart."
                )
        self._stamps_s = [seconds_of(each.recorded_at) for each in self._sources]
        self.recorded_at_s = self._stamps_s[0]
        """By the camera's clock, in seconds since 1970."""
        self.problems: list[str] = []
        self.duration_s = 0.0
        for index, each in enumerate(self._sources):
            self.duration_s = self._start_s(index, self.duration_s) + each.duration_s
        self.expected_frames = sum(each.expected_frames or 0 for each in self._sources) or None

    def first_frame(self) -> RgbImage:
        with self._sources[0] as source:
            return next(iter(source)).image

    def shots(self) -> Generator[Shot, None, None]:
        """A file that breaks off is noted in `problems`, and the next one goes on."""
        self.problems.clear()
        end_s, latest = (
            0.0,
            deque[tuple[float, NDArray[np.int16]]](maxlen=round(_REPEATED_S * self.rate) + 2),
        )
        for index, source in enumerate(self._sources):
            start_s, step_s = self._start_s(index, end_s), float(1 / source.rate)
            new_from_s = end_s - step_s / 2
            try:
                with source:
                    for frame in source:
                        if size_of(frame.image) != self.frame_size:
                            raise EdgecrackError(
                                f"{source.path} changes its size at frame {frame.index}."
                            )
                        within_s = float(frame.time_s or 0)
                        glimpse = frame.image[::9, ::9, 1].astype(np.int16)
                        if not frame.index and (repeated_s := _time_of(glimpse, latest)):
                            start_s = repeated_s
                        if (time_s := start_s + within_s) >= new_from_s:
                            end_s = time_s + step_s
                            latest.append((time_s, glimpse))
                            yield Shot(frame.image, time_s, self._names[index], within_s)
            except EdgecrackError as error:
                self.problems.append(str(error))
                end_s = max(end_s, start_s + source.duration_s)

    def _start_s(self, index: int, end_of_previous_s: float) -> float:
        """Some cameras stamp every file of a recording with its start, so earlier means nothing."""
        first_s, own_s = self.recorded_at_s, self._stamps_s[index]
        if first_s is not None and own_s is not None:
            if own_s - first_s > end_of_previous_s + _PAUSE_S:
                return own_s - first_s
            if index and own_s < (self._stamps_s[index - 1] or own_s) - _PAUSE_S:
                raise EdgecrackError(
                    f"{self._sources[index].path} was recorded before "
                    f"{self._sources[index - 1].path}. Name the videos in the order of the drive."
                )
        return end_of_previous_s


def _time_of(
    glimpse: NDArray[np.int16], latest: Sequence[tuple[float, NDArray[np.int16]]]
) -> float | None:
    """Of the one frame that it repeats: it is far more like that than like any other."""
    unlike = np.array([np.abs(glimpse - each).mean() for _, each in latest])
    if len(unlike) < 3:
        return None
    best, second = np.argsort(unlike)[:2]
    return latest[best][0] if unlike[best] < 0.6 * unlike[second] else None
