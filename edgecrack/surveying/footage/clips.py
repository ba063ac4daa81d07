"""What a video file says of itself in its tags and its name: when it starts, and how fast it runs.

A time without a zone is read as UTC, whatever the camera's clock was set to.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from itertools import pairwise
from pathlib import Path

import av

from edgecrack.io.telemetry import read_telemetry
from edgecrack.surveying.footage.lens import as_number, video_hfov_deg
from edgecrack.surveying.gps.fixes import DAY_S, parse_iso_time
from edgecrack_runtime.sources.decoding import last_values, open_container, select_stream
from edgecrack_runtime.sources.video import VideoSource

STAMP_ERROR_S = 2
"""A video's start is stamped in whole seconds, so a shorter pause cannot be detected."""
MAX_REPEAT_S = 5
"""Dashcams start a file by repeating up to this much of the previous one."""
_ZONE_STEP_S = 900
"""Time zones differ by multiples of this."""

_EARLIEST_S = 631_152_000
"""1990. A camera whose clock was never set counts from 1904, 1970 or 1980."""
_TIME_IN_NAME = re.compile(
    r"(?<!\d)((?:20)?\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_T ]?(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)"
    r"(?:\d{3})?(?!\d)"
)
_GOPRO_NAME = re.compile(r"(?i)^(?:GOPR|G[HPX](\d\d))(\d{4})(?!\d)")
_WORD = re.compile(r"(?i)(?:cam(?:era)?|ch(?:annel)?)[-_ ]?\d\d?(?!\d)|[^\W\d_]+")


@dataclass(frozen=True, eq=False)
class Clip:
    source: VideoSource
    name: Path
    """Its path within the card."""
    length_s: float
    """As a player shows it."""
    time_lapse: float
    started_at_s: float | None
    clock_is_utc: bool
    named_at_s: float | None
    """The time in its name."""
    hfov_deg: float | None

    @property
    def duration_s(self) -> float:
        return self.length_s * self.time_lapse

    @property
    def step_s(self) -> float:
        """The real time from one frame to the next."""
        return self.time_lapse / float(self.source.rate)

    @property
    def span_s(self) -> tuple[float, float]:
        """Its start and end. A clip without a time is taken to start at 0."""
        return self.started_at_s or 0, (self.started_at_s or 0) + self.duration_s

    @property
    def series(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The words of its folders and of its name, which one camera in one mode keeps."""
        stem = _GOPRO_NAME.sub("GoPro ", self.name.stem)
        folders, name = (
            tuple(word.replace(" ", "") for word in _WORD.findall(text))
            for text in (str(self.name.parent), stem)
        )
        return folders, name

    def is_next_chapter_of(self, other: "Clip") -> bool:
        own, others = (_GOPRO_NAME.match(each.name.stem) for each in (self, other))
        return bool(
            own and others and own[2] == others[2] and int(own[1] or 0) == int(others[1] or 0) + 1
        )


def name_order(name: Path) -> list[str | int]:
    """A sort key: numbers by their value, and a GoPro's chapters after their recording's number."""
    stem = _GOPRO_NAME.sub(lambda found: f"GoPro {found[2]} {found[1] or 0}", name.stem)
    parts = re.split(r"([0-9]+)", str(name.parent / stem).casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def read_clip(path: Path, name: Path, time_lapse: float | None) -> Clip:
    source = VideoSource(path)
    with open_container(str(path.absolute())) as container:
        stream = select_stream(container, source.label)
        tags = last_values(stream.metadata | container.metadata)
        has_sound, packets = bool(container.streams.audio), 0
        if not source.duration_s:
            with suppress(av.FFmpegError):
                for packet in container.demux(stream):
                    packets += packet.size > 0
    length_s = source.duration_s or float(packets / source.rate)
    named_at_s = time_in_name(path.stem)
    time_lapse = time_lapse or _stated_time_lapse(tags, float(source.rate))
    # Reading the GPS is slow, so it is asked only what is open. A time-lapse has no sound.
    is_dated = named_at_s or real_time(tags.get("creation_time"))
    is_settled = is_dated and (time_lapse or has_sound)
    # What keeps the GPS from being read is told once for each drive, by `find_log`.
    telemetry = None if is_settled else read_telemetry(path, warn=lambda _: None)
    time_lapse = time_lapse or (telemetry.speed_up if telemetry else 1.0)
    started_at_s, is_utc = _stated_start(tags, named_at_s, length_s * time_lapse)
    if started_at_s is None and telemetry and telemetry.started_at_s:
        started_at_s, is_utc = telemetry.started_at_s, telemetry.synchronized
    hfov_deg = video_hfov_deg(path, tags, source.frame_size)
    return Clip(source, name, length_s, time_lapse, started_at_s, is_utc, named_at_s, hfov_deg)


def time_in_name(stem: str) -> float | None:
    """As in 20260531_093006_NF, 2026_0531_093006_001F, 260531_093006 and DJI_20260531093006."""
    for found in _TIME_IN_NAME.finditer(stem):
        year, month, day, hour, minute, second = map(int, found.groups())
        with suppress(ValueError):
            if year % 100 >= 10:  # Any other is a counter, or a clock that was never set.
                date = datetime(2000 + year % 100, month, day, hour, minute, second)
                return date.replace(tzinfo=timezone.utc).timestamp()
    return None


def real_time(text: str | None) -> float | None:
    """Unix time for an ISO 8601 text, unless that is a placeholder."""
    time_s = parse_iso_time(text)
    return time_s if time_s and time_s > _EARLIEST_S else None


def off_zone_s(offset_s: float) -> float:
    """What remains of the difference between two clocks once time zones are taken out."""
    return (offset_s + _ZONE_STEP_S / 2) % _ZONE_STEP_S - _ZONE_STEP_S / 2


def correct_stamps(clips: Sequence[Clip]) -> list[Clip]:
    """Corrects what only shows across the files of a series. The order is kept."""
    by_series = defaultdict(list)
    for clip in sorted(clips, key=lambda each: each.span_s):
        if clip.started_at_s and not clip.clock_is_utc:
            by_series[clip.series].append(clip)
    starts_s: dict[Clip, float | None] = {}
    for series in by_series.values():
        offsets_s = [each.span_s[0] - each.named_at_s for each in series if each.named_at_s]
        names_differ = len({each.named_at_s for each in series}) == len(series)
        if len(offsets_s) == len(series) and names_differ:
            repeats = len({each.started_at_s for each in series}) < len(series)
            if repeats or max(offsets_s) - min(offsets_s) > STAMP_ERROR_S:
                # The names are right. So is the first stamp, unless it is that of an export.
                first_s = max(offsets_s) if repeats else offsets_s[0]
                zone_s = first_s if abs(off_zone_s(first_s)) <= STAMP_ERROR_S else 0
                starts_s |= {each: (each.named_at_s or 0) + zone_s for each in series}
        elif _are_stamped_at_the_end(series):
            starts_s |= {each: each.span_s[0] - each.duration_s for each in series}
    return [replace(c, started_at_s=starts_s[c]) if c in starts_s else c for c in clips]


def _are_stamped_at_the_end(series: Sequence[Clip]) -> bool:
    """A short last file gives it away: if its stamp were its start, it would overlap."""
    least_s, found = -MAX_REPEAT_S - STAMP_ERROR_S, False
    for earlier, later in pairwise(series):
        apart_s = later.span_s[0] - earlier.span_s[0]
        if not apart_s or apart_s - later.duration_s < least_s:
            return False
        follows = apart_s - later.duration_s <= STAMP_ERROR_S
        found |= follows and apart_s - earlier.duration_s < least_s
    return found


def _stated_start(
    tags: Mapping[str, str], named_at_s: float | None, duration_s: float
) -> tuple[float | None, bool]:
    """The first frame's time, and whether it is UTC."""
    for key in ("com.apple.quicktime.creationdate", "date"):
        text = tags.get(key, "")
        if ":" in text and (made_s := real_time(text)):
            return made_s, key != "date" and bool(re.search(r"(Z|[-+]\d\d:?\d\d)$", text))
    stamp_s = real_time(tags.get("creation_time"))
    if stamp_s is None or (named_at_s and stamp_s - duration_s > named_at_s + DAY_S):
        return named_at_s, False
    if "com.android.version" in tags:
        if not named_at_s or named_at_s > stamp_s + DAY_S:
            return stamp_s - duration_s, True
        # The name has the local time of the start, which also holds if the recording was paused.
        if abs(off_zone_s(stamp_s - duration_s - named_at_s)) <= MAX_REPEAT_S:
            return stamp_s - duration_s, True
        if abs(off_zone_s(stamp_s - named_at_s)) <= STAMP_ERROR_S:
            return stamp_s, True
        return named_at_s, False
    if named_at_s:
        as_start_s = abs(off_zone_s(stamp_s - named_at_s))
        as_end_s = abs(off_zone_s(stamp_s - duration_s - named_at_s))
        if stamp_s != named_at_s and as_end_s <= STAMP_ERROR_S and as_end_s < as_start_s:
            return stamp_s - duration_s, False
    return stamp_s, False


def _stated_time_lapse(tags: Mapping[str, str], rate: float) -> float | None:
    """In poor light a phone records fewer frames than it was set to, which is not slow motion."""
    captured = as_number(tags.get("com.android.capture.fps"))
    is_time_lapse = 0 < captured < rate / 1.5
    is_slow_motion = captured >= max(100, 1.9 * rate)
    return rate / captured if is_time_lapse or is_slow_motion else None
