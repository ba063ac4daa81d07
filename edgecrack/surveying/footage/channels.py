"""Sorts out clips that were recorded at the same time: other cameras, and copies.

Two clips that overlap in time and differ in a word of their paths are copies if they show the same
picture, as an event or a proxy does. Otherwise that word names their cameras.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from edgecrack.surveying.footage.clips import MAX_REPEAT_S, STAMP_ERROR_S, Clip
from edgecrack.surveying.footage.seeking import read_thumbnails
from edgecrack_runtime.errors import EdgecrackError

_VIEWS = {
    **dict.fromkeys(("f", "front", "forward"), "front"),
    **dict.fromkeys(("r", "rear", "back"), "rear"),
    **dict.fromkeys(("i", "interior", "inside", "cabin"), "cabin"),
}
_CODE_LETTERS = 3
"""In a word this short, each letter has a meaning: NF is normal and front, and EF an event."""
_SAME_PICTURE = 0.96
"""Thumbnails of a frame and its proxy correlate at about 0.99, and along a highway up to 0.91."""
_PAIRS_COMPARED = 3

_Pair: TypeAlias = tuple[Clip, Clip]


def choose_channel(
    clips: Sequence[Clip], channel: str | None, *, are_named: bool
) -> tuple[list[Clip], list[Clip]]:
    """The clips of one camera in their order, and the copies of them that were left out."""
    by_series: defaultdict[frozenset[object], list[_Pair]] = defaultdict(list)
    for a, b in _simultaneous(clips, are_named):
        by_series[frozenset((a.series, b.series))].append((a, b))
    copied: list[_Pair] = []
    rivals: list[_Pair] = []
    for pairs in by_series.values():
        if not (long := [pair for pair in pairs if not _only_touch(*pair)]):
            continue
        some = long[:: -(-len(long) // _PAIRS_COMPARED)]
        if _name_two_views(*long[0]) or not any(_show_the_same(*pair) for pair in some):
            rivals += long
        else:
            copied += pairs

    copies = _redundant(clips, copied)
    kept = [each for each in clips if each not in copies]
    cameras = _cameras(kept, [pair for pair in rivals if copies.isdisjoint(pair)])
    if channel is None and not cameras:
        return kept, [each for each in clips if each in copies]
    chosen = _select(kept, cameras, channel or "")
    if not chosen:
        raise EdgecrackError(_refusal(cameras, channel, kept[0], are_named))
    own = {c for pair in copied if chosen.intersection(pair) for c in pair} & copies
    return [each for each in kept if each in chosen], [each for each in clips if each in own]


def _simultaneous(clips: Sequence[Clip], are_named: bool) -> Iterator[_Pair]:
    """Pairs from different series. A stamp alone may be that of the first chapter, or an export."""
    running: list[Clip] = []
    for clip in sorted(clips, key=lambda each: each.span_s):
        start_s, end_s = clip.span_s
        running = [each for each in running if each.span_s[1] > start_s]
        for other in (each for each in running if each.series != clip.series):
            are_twins = _numbers(clip) == _numbers(other)
            if not clip.started_at_s:
                at_once = are_twins and _name_two_views(other, clip)
            else:
                at_once = (
                    bool(clip.named_at_s and other.named_at_s)
                    or (start_s > other.span_s[0] and (not are_named or clip.clock_is_utc))
                    or (are_twins and bool(_numbers(clip)) and abs(end_s - other.span_s[1]) < 1)
                    or _name_two_views(other, clip)
                )
            if at_once:
                yield other, clip
        running.append(clip)


def _only_touch(earlier: Clip, later: Clip) -> bool:
    """Whether they overlap by no more than one camera's consecutive clips may."""
    overlap_s = min(earlier.span_s[1], later.span_s[1]) - later.span_s[0]
    shorter_s = min(earlier.duration_s, later.duration_s)
    return overlap_s <= min(MAX_REPEAT_S + STAMP_ERROR_S, 0.75 * shorter_s)


def _numbers(clip: Clip) -> list[str]:
    return re.findall(r"\d+", clip.name.stem)


def _own_words(clip: Clip, others: Sequence[Clip]) -> list[str]:
    """What sets a clip's name apart from the others' names, or else its folder from theirs."""
    for part in (1, 0):
        words, theirs = clip.series[part], [each.series[part] for each in others]
        if own := [word for word in words if not all(word in each for each in theirs)]:
            codes = [each[words.index(own[0])] for each in theirs if len(each) == len(words)]
            is_code = len(own) == 1 and len(own[0]) <= _CODE_LETTERS and own[0].isalpha()
            if is_code and codes and all(len(each) == len(own[0]) for each in codes):
                return ["".join(a for a, *b in zip(own[0], *codes, strict=True) if {a} != set(b))]
            return own
    return []


def _name_two_views(a: Clip, b: Clip) -> bool:
    first, second = (
        {_VIEWS.get(word.casefold()) for word in _own_words(own, [other])} - {None}
        for own, other in ((a, b), (b, a))
    )
    return bool(first and second and first != second)


def _show_the_same(earlier: Clip, later: Clip) -> bool:
    """Whether the later clip's first frame is in the earlier one, about where the stamps put it."""
    at_s = (later.span_s[0] - earlier.span_s[0]) / earlier.time_lapse
    _, around = read_thumbnails(earlier.source, at_s - STAMP_ERROR_S, at_s + STAMP_ERROR_S)
    _, head = read_thumbnails(later.source, 0, STAMP_ERROR_S if at_s < STAMP_ERROR_S else 0)
    if not len(around) or not len(head):
        return False
    # Any camera has sky above and road below, so only what varies within a row counts.
    a, b = ((x - x.mean(axis=2, keepdims=True)).reshape(len(x), -1) for x in (around, head))
    a, b = (x / (np.linalg.norm(x, axis=1, keepdims=True) + 1) for x in (a, b))
    return bool((a @ b.T).max() > _SAME_PICTURE)


def _redundant(clips: Sequence[Clip], copied: Sequence[_Pair]) -> set[Clip]:
    """The clips that others cover, taking the sharpest and then the longest series as originals."""
    others = _partners(copied)
    totals_s: defaultdict[object, float] = defaultdict(float)
    for clip in clips:
        totals_s[clip.series] += clip.duration_s
    redundant: set[Clip] = set()
    for clip in sorted(
        others, key=lambda c: (c.source.frame_size, totals_s[c.series], -len(str(c.name)))
    ):
        (reached_s, end_s), missing_s = clip.span_s, 0.0
        as_sharp = (c for c in others[clip] if c.source.frame_size >= clip.source.frame_size)
        spans_s = sorted(each.span_s for each in as_sharp if each not in redundant)
        for from_s, to_s in [*spans_s, (end_s, end_s)]:
            missing_s, reached_s = missing_s + max(0, from_s - reached_s), max(reached_s, to_s)
        if missing_s <= min(STAMP_ERROR_S, clip.duration_s / 4):
            redundant.add(clip)
    return redundant


def _partners(pairs: Sequence[_Pair]) -> dict[Clip, list[Clip]]:
    partners = defaultdict(list)
    for a, b in pairs:
        partners[a].append(b)
        partners[b].append(a)
    return partners


def _cameras(clips: Sequence[Clip], rivals: Sequence[_Pair]) -> dict[str, list[Clip]]:
    """Each camera's name and clips. It is empty unless two cameras ran at the same time."""
    votes: defaultdict[object, Counter[str]] = defaultdict(Counter)
    for clip, others in _partners(rivals).items():
        twins = [c for c in others if abs(c.span_s[0] - clip.span_s[0]) <= STAMP_ERROR_S]
        votes[clip.series]["_".join(_own_words(clip, twins or others)) or "main"] += 1
    cameras = defaultdict(list)
    for clip in clips:
        if clip.series in votes:
            cameras[votes[clip.series].most_common(1)[0][0]].append(clip)
    return dict(sorted(cameras.items()))


def _select(clips: Sequence[Clip], cameras: dict[str, list[Clip]], channel: str) -> set[Clip]:
    """A camera is chosen by its name, or by any word of its paths that no other camera has."""
    found = [name for name in cameras if name.casefold() == channel.casefold()] or [
        name
        for name, own in cameras.items()
        if _is_word(channel, name) or any(_has_word(each, channel) for each in own)
    ]
    if not channel or (cameras and len(found) != 1):
        return set()
    name = found[0] if cameras else channel
    taken = {clip for own in cameras.values() for clip in own}
    lone = {each for each in clips if each not in taken and _has_word(each, name)}
    return lone.union(cameras.get(name, ()))


def _has_word(clip: Clip, channel: str) -> bool:
    folders, name = clip.series
    in_code = bool(name) and len(name[-1]) == 2 and name[-1].isupper() and name[-1]
    return any(_is_word(channel, word) for word in (*folders, *name, *(in_code or "")))


def _is_word(channel: str, word: str) -> bool:
    a, b = channel.casefold(), word.casefold()
    return _VIEWS.get(a, a) == _VIEWS.get(b, b)


def _refusal(
    cameras: dict[str, list[Clip]], channel: str | None, example: Clip, are_named: bool
) -> str:
    if not cameras:
        return (
            f"No video has {channel!r} in its name or folder, and all seem to come from one "
            f"camera, like {example.name}. Leave out --channel."
        )
    listed = [f"{name} (such as {own[0].name})" for name, own in cameras.items()]
    options = " or ".join(f"--channel {name}" for name in cameras)
    wrong = "" if channel is None else f"--channel {channel} does not name one camera. "
    # Without a time in their names, the videos may only have been exported at the same time.
    doubt = "If they are exports of one camera's videos, name the files in the order of the drive."
    is_sure = are_named or example.named_at_s
    return (
        f"{wrong}These videos come from {len(cameras)} cameras that ran at the same time: "
        f"{', '.join(listed[:-1])} and {listed[-1]}. A survey takes one: pass {options}."
    ) + ("" if is_sure else f" {doubt}")
