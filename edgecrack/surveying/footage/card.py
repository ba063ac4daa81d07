"""Finds the videos on a card, puts them in order, and splits them into drives."""

import bisect
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from pathlib import Path

from edgecrack.io.arguments import checked_number
from edgecrack.surveying.footage.channels import choose_channel
from edgecrack.surveying.footage.clips import (
    MAX_REPEAT_S,
    STAMP_ERROR_S,
    Clip,
    correct_stamps,
    name_order,
    read_clip,
    time_in_name,
)
from edgecrack.surveying.footage.drive import LONG_PAUSE_S, Drive, left_out
from edgecrack.surveying.footage.videos import VideoDrive
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.listing import VIDEO_SUFFIXES

_SYSTEM_FOLDER = re.compile(
    r"(?i)[.$@].*|#?recycler?|trash(es)?|lost[.+](dir|found)|found\.\d+|__macosx"
    r"|system volume information"
)
_PARKING_FOLDER = re.compile(
    r"(?i)\d*park(ing|m)?([ _]?(mode|rec))?|motion(_timelapse)?_rec|sentryclips"
)
_PARKING_NAME = re.compile(r"(PA|PAK|PARK|MOT)_?\d.*|.*[\d_]P_?[A-CFIR]")
_SAMPLE_BYTES = 1 << 16


def find_drives(
    videos: Sequence[Path], *, channel: str | None = None, time_lapse: float | None = None
) -> list[Drive]:
    """Named files are one drive, in the order given. Folders hold one or more, oldest first."""
    if not videos:
        raise EdgecrackError("A survey needs a video.")
    if time_lapse is not None:
        time_lapse = checked_number("--time-lapse", time_lapse, 0.001, 10_000)
    if any(each.is_dir() for each in videos):
        return _drives_on_card(videos, channel, time_lapse)
    return [_named_drive(videos, channel, time_lapse)]


def _named_drive(videos: Sequence[Path], channel: str | None, time_lapse: float | None) -> Drive:
    clips = [read_clip(path, name, time_lapse) for path, name in _names(videos).items()]
    seen = set()
    for video in videos:
        if video.resolve() in seen:
            raise EdgecrackError(f"{video} is named twice, so its road would be counted twice.")
        seen.add(video.resolve())
    clips, copies = choose_channel(correct_stamps(clips), channel, are_named=True)
    for earlier, later in pairwise(clips):
        a, b = earlier.source, later.source
        if a.frame_size != b.frame_size:
            raise EdgecrackError(
                f"{b.path} has frames of {'×'.join(map(str, b.frame_size))} and {a.path} of "
                f"{'×'.join(map(str, a.frame_size))}, so one rig cannot fit both. Survey them "
                "separately."
            )
        if later.started_at_s and later.started_at_s < earlier.span_s[0] - STAMP_ERROR_S:
            raise EdgecrackError(
                f"{b.path} was recorded before {a.path}. Name the videos in the order of the "
                "drive, or name their folder."
            )
    drive = VideoDrive(clips)
    drive.warnings += left_out([each.name for each in copies], "other videos hold the same footage")
    return drive


def _drives_on_card(
    places: Sequence[Path], channel: str | None, time_lapse: float | None
) -> list[Drive]:
    unreadable: dict[Path, str] = {}
    names = _names([path for place in places for path in _walk(place, unreadable)], places)
    paths = sorted(names, key=lambda path: (name_order(names[path]), path))
    parked = {path for path in paths if _is_parking_mode(names[path])}
    parked = parked if len(parked) < len(paths) else set()
    clips = []
    for path in (each for each in paths if each not in parked):
        try:
            clips.append(read_clip(path, names[path], time_lapse))
        except (EdgecrackError, OSError) as error:
            unreadable[names[path]] = str(error).replace(str(path), str(names[path]))
    if not clips:
        suffixes = ", ".join(sorted(VIDEO_SUFFIXES))
        problem = f"No video ({suffixes}) could be read in {', '.join(map(str, places))}."
        advice = [*unreadable.values()][:5] or ["Photographs are read with --images."]
        raise EdgecrackError("\n".join([problem, *advice]))

    clips, duplicates = _without_duplicates(clips)
    clips = _without_false_stamps(correct_stamps(clips))
    clips, copies = choose_channel(clips, channel, are_named=False)
    clips.sort(key=lambda each: (each.started_at_s is None, each.span_s[0]))
    groups = _split(clips)
    drives: list[Drive] = [VideoDrive(group) for group in groups]

    # What is said of a file goes to the drive that it belongs to, going by its name.
    owners = sorted((_position(c.name), n) for n, group in enumerate(groups) for c in group)

    def drive_of(name: Path) -> Drive:
        after = bisect.bisect(owners, (_position(name), len(drives)))
        return drives[owners[max(0, after - 1)][1]]

    for name, text in unreadable.items():
        drive_of(name).errors.append(text)
    for reason, some in (
        ("recorded in parking mode", [names[path] for path in paths if path in parked]),
        ("other videos hold the same footage", [each.name for each in duplicates + copies]),
    ):
        by_drive = defaultdict(list)
        for name in some:
            by_drive[drive_of(name)].append(name)
        for drive, own in by_drive.items():
            drive.warnings += left_out(own, reason)
    return drives


def _walk(place: Path, unreadable: dict[Path, str]) -> Iterator[Path]:
    """The videos in and under a folder. Proxies have suffixes of their own, such as .LRV."""

    def report(error: OSError) -> None:
        name = Path(Path(error.filename).name)
        unreadable[name] = f"The folder {name} cannot be read: {error.strerror}."

    if not place.exists():
        raise EdgecrackError(f"{place} does not exist.")
    if not place.is_dir():
        yield place
        return
    for folder, folders, files in os.walk(place, onerror=report):
        is_results = "frames.csv" in files
        folders[:] = [name for name in folders if not _SYSTEM_FOLDER.fullmatch(name)]
        for path in (Path(folder, name) for name in files if not name.startswith(".")):
            if path.suffix.lower() in VIDEO_SUFFIXES and not is_results:
                yield path


def _names(paths: Sequence[Path], places: Sequence[Path] = ()) -> dict[Path, Path]:
    """Each path from the folder that they all share."""
    full = {path: Path(os.path.normpath(path.absolute())) for path in [*paths, *places]}
    folders = [each if each.is_dir() else each.parent for each in full.values()]
    levels = zip(*(each.parts for each in folders), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    return {path: Path(*full[path].parts[shared:]) for path in paths}


def _position(name: Path) -> tuple[float, list[str | int]]:
    return time_in_name(name.stem) or 0, name_order(Path(name.name))


def _is_parking_mode(name: Path) -> bool:
    in_folder = any(map(_PARKING_FOLDER.fullmatch, name.parent.parts))
    return in_folder or bool(time_in_name(name.stem) and _PARKING_NAME.fullmatch(name.stem))


def _without_duplicates(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Leaves out files that were copied. A few samples tell, as compressed video never recurs."""
    first: dict[object, Clip] = {}
    for clip in clips:
        size, samples = clip.source.path.stat().st_size, []
        with clip.source.path.open("rb") as file:
            for quarter in range(4):
                file.seek(size * quarter // 4)
                samples.append(hash(file.read(_SAMPLE_BYTES)))
        first.setdefault((size, clip.started_at_s, *samples), clip)
    kept = set(first.values())
    return list(first.values()), [each for each in clips if each not in kept]


def _without_false_stamps(clips: Sequence[Clip]) -> list[Clip]:
    """One camera's clips cannot overlap. If most seem to, they have the times of their export."""
    by_series = defaultdict(list)
    for clip in sorted(clips, key=lambda each: each.span_s):
        if clip.started_at_s and not clip.named_at_s and not clip.clock_is_utc:
            by_series[clip.series].append(clip)
    false: set[Clip] = set()
    for series in by_series.values():
        overlaps = [
            a.span_s[0] < b.span_s[0] < a.span_s[1] - MAX_REPEAT_S - STAMP_ERROR_S
            for a, b in pairwise(series)
        ]
        if 2 * sum(overlaps) > len(overlaps):
            false.update(series)
    return [replace(each, started_at_s=None) if each in false else each for each in clips]


def _split(clips: Sequence[Clip]) -> list[list[Clip]]:
    """A drive ends at a long pause, or where the camera's settings change."""

    def settings(clip: Clip) -> object:
        undated_in = None if clip.started_at_s else clip.name.parent
        return clip.source.frame_size, clip.hfov_deg, undated_in

    groups, end_s = [[clips[0]]], clips[0].span_s[1]
    for earlier, clip in pairwise(clips):
        same_speed = math.isclose(clip.time_lapse, earlier.time_lapse, rel_tol=0.2)
        is_reset = settings(clip) != settings(earlier) or not same_speed
        if is_reset or clip.span_s[0] > end_s + LONG_PAUSE_S:
            groups.append([])
        groups[-1].append(clip)
        repeats_stamp = clip.started_at_s == earlier.started_at_s
        end_s = end_s + clip.duration_s if repeats_stamp else clip.span_s[1]
    return groups
