"""Joins the clips of a drive: puts them on one clock, and leaves out repeated frames."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from edgecrack.surveying.footage.clips import MAX_REPEAT_S, STAMP_ERROR_S, Clip
from edgecrack.surveying.footage.drive import Drive, DriveFrame, public_names
from edgecrack.surveying.footage.seeking import Thumbnails, read_bursts, read_thumbnails
from edgecrack_runtime.arrays import RgbImage, image_size
from edgecrack_runtime.errors import EdgecrackError

_GAP_FRAMES, _GAP_S = 2.5, 0.5
"""Frames that are further apart than both have a pause between them."""
_STILL_LEVELS = 1.5
"""The thumbnails of a scene that stands still differ by less, on average."""
_SHORT_DRIVE_FRAMES = 600
"""Up to this length, bursts are spread evenly, wherever the key frames are."""
_SLACK_SHARE = 0.03
"""In a longer drive, a burst moves by up to this share of it to start at a key frame."""


@dataclass(frozen=True)
class _PlacedClip:
    clip: Clip
    name: str
    start_s: float
    """On the drive's clock."""
    new_from_s: float = 0
    """The position in the file before which it repeats the previous clip."""
    after_pause: bool = False

    def frame(self, image: RgbImage, at_s: float, previous_s: float | None) -> DriveFrame:
        """`at_s` is the position in the file, and `previous_s` the time of the frame before."""
        time_s = self.start_s + at_s * self.clip.time_lapse
        gap_s = 0 if previous_s is None else time_s - previous_s
        after_gap = gap_s > max(_GAP_FRAMES * self.clip.step_s, _GAP_S)
        after_join = self.after_pause and previous_s is not None and previous_s < self.start_s
        return DriveFrame(image, time_s, self.name, at_s, after_gap or after_join)


class VideoDrive(Drive):
    def __init__(self, clips: Sequence[Clip]) -> None:
        self._clips, first = clips, clips[0]
        self.frame_size, self.rate = first.source.frame_size, 1 / first.step_s
        self.time_lapse, self.hfov_deg = first.time_lapse, first.hfov_deg
        self.recorded_at_s, self.clock_is_utc = first.started_at_s, first.clock_is_utc
        self.labels = [each.source.label for each in clips]
        self.errors, self.warnings = [], []
        self.expected_frames = sum(each.source.expected_frames or 0 for each in clips) or None

    @property
    def clips(self) -> list[tuple[Path, float]]:
        return [(each.clip.source.path, each.start_s) for each in self._placed]

    @property
    def duration_s(self) -> float:
        return self._placed[-1].start_s + self._clips[-1].duration_s

    def first_frame(self) -> RgbImage:
        with self._clips[0].source as source:
            return next(iter(source)).image

    def frames(self) -> Generator[DriveFrame, None, None]:
        previous_s = None
        for placed in self._placed:
            try:
                with placed.clip.source as source:
                    for frame in source:
                        if frame.size != self.frame_size:
                            raise EdgecrackError(
                                f"{source.path} changes its size at frame {frame.index}."
                            )
                        if (at_s := float(frame.time_s or 0)) >= placed.new_from_s:
                            yield (last := placed.frame(frame.image, at_s, previous_s))
                            previous_s = last.time_s
            except EdgecrackError as error:
                if str(error) not in self.errors:
                    self.errors.append(str(error))

    def bursts(self, count: int, offsets: Sequence[int]) -> Iterator[list[DriveFrame]]:
        lengths_s = [max(0, each.clip.length_s - each.new_from_s) for each in self._placed]
        total_s, step_s = sum(lengths_s), self.time_lapse / self.rate
        spacing_s = max((total_s - max(offsets) * step_s) / count, step_s)
        is_short = total_s <= _SHORT_DRIVE_FRAMES * step_s
        slack_s = 0 if is_short else max(spacing_s, _SLACK_SHARE * total_s)
        targets_s = spacing_s * np.arange(count)
        for placed, length_s in zip(self._placed, lengths_s, strict=True):
            last_s = max(0, length_s - (max(offsets) + 1) * step_s)
            own_s = targets_s[(targets_s >= 0) & (targets_s < length_s)]
            own_s = placed.new_from_s + np.unique(np.minimum(own_s, last_s))
            targets_s = targets_s - length_s
            for burst in read_bursts(
                placed.clip.source,
                own_s.tolist(),
                offsets,
                from_s=placed.new_from_s,
                slack_s=slack_s,
            ):
                if all(image_size(image) == self.frame_size for _, image in burst):
                    yield [placed.frame(image, at_s, None) for at_s, image in burst]

    @cached_property
    def _placed(self) -> list[_PlacedClip]:
        """Worked out on first use, since it decodes the end of each clip."""
        names = public_names([each.source.path for each in self._clips])
        placed = [_PlacedClip(self._clips[0], names[0], 0.0)]
        zero_s = self.recorded_at_s
        for (earlier, clip), name in zip(pairwise(self._clips), names[1:], strict=True):
            # Some cameras stamp every file of a recording with the start of the first.
            stamped_s = None
            if zero_s and clip.started_at_s and clip.started_at_s != earlier.started_at_s:
                stamped_s = clip.started_at_s - zero_s
            placed.append(_place(clip, name, stamped_s, placed[-1], is_first=len(placed) == 1))
            if zero_s is None and clip.started_at_s:
                zero_s = clip.started_at_s - placed[-1].start_s
        return placed


def _place(
    clip: Clip, name: str, stamped_s: float | None, previous: _PlacedClip, *, is_first: bool
) -> _PlacedClip:
    """Places a clip after the previous one. `stamped_s` is its start according to its stamp."""
    earlier, speed = previous.clip, previous.clip.time_lapse
    end_s = previous.start_s + earlier.duration_s
    overlap_s = 0 if stamped_s is None else end_s - stamped_s
    if stamped_s is not None and overlap_s < -STAMP_ERROR_S - earlier.step_s:
        return _PlacedClip(clip, name, stamped_s, after_pause=True)

    # Decoding is saved where the stamps and the last join show how much this camera repeats.
    is_chapter = clip.is_next_chapter_of(earlier)
    follows = stamped_s is not None and overlap_s <= MAX_REPEAT_S + STAMP_ERROR_S
    is_familiar = is_chapter or (follows and not is_first)
    usual_s = max(previous.new_from_s * speed, overlap_s) + 1 if is_familiar else MAX_REPEAT_S
    reach_s = min(usual_s, MAX_REPEAT_S + STAMP_ERROR_S) + 3 * earlier.step_s
    times_s, tail = read_thumbnails(earlier.source, earlier.length_s - reach_s / speed)
    if times_s:  # The header's duration may be that of the sound.
        end_s = previous.start_s + times_s[-1] * speed + earlier.step_s
    _, head = read_thumbnails(clip.source, 0, 0)
    repeated = _find_frame(head, tail)
    if repeated is None and MAX_REPEAT_S < overlap_s < clip.duration_s:  # As an event's clip does.
        at_s, error_s = earlier.length_s - overlap_s / speed, STAMP_ERROR_S / speed
        times_s, around = read_thumbnails(earlier.source, at_s - error_s, at_s + error_s)
        repeated = _find_frame(head, around)

    start_s = end_s
    if repeated is not None:
        start_s = previous.start_s + times_s[repeated] * speed
    elif follows and overlap_s > 1 and len(tail) and len(head) and _is_still([*tail, *head]):
        start_s = min(end_s, stamped_s or end_s)
    new_from_s = max(0, end_s - start_s - clip.step_s / 2) / clip.time_lapse
    is_sure = is_chapter or follows or repeated is not None
    return _PlacedClip(clip, name, start_s, new_from_s, after_pause=not is_sure)


def _find_frame(wanted: Thumbnails, among: Thumbnails) -> int | None:
    """Which of the consecutive frames `among` is the first of `wanted`, if any is."""
    if not len(wanted) or len(among) < 3:
        return None
    differences = np.abs(among - wanted[0]).mean(axis=(1, 2))
    best = int(differences.argmin())
    # A frame that follows the last also resembles it, but no more than its neighbour does.
    change = np.abs(among[max(0, best - 1) : best + 2] - among[best]).mean(axis=(1, 2)).max()
    # At low speed, compression changes a frame more than one step does, but less than several.
    change = max(change, min(differences[0], differences[-1]))
    return best if differences[best] < 0.5 * change else None


def _is_still(thumbnails: Sequence[Thumbnails]) -> bool:
    return all(np.abs(each - thumbnails[0]).mean() < _STILL_LEVELS for each in thumbnails)
