"""An archive's videos and its index: which folder holds each video's results, and its status."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, field, fields, replace
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from edgecrack.inference.options import file_path
from edgecrack.inference.results import INDEX_FILE, OVERLAY_NAME, TABLE_FILE, is_archive
from edgecrack.io.results import SUMMARY_FILE, read_summary
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import sha256, write_atomically, write_json
from edgecrack_runtime.sinks.table import csv_bytes
from edgecrack_runtime.sources.listing import VIDEO_SUFFIXES

_SAMPLED_BYTES = 1 << 16
FORMAT_VERSION = 1
DONE, PARTIAL, FAILED, WAITING = "done", "partial", "failed", "waiting"
_LONGEST_NAME_BYTES = 200


@dataclass(frozen=True)
class Video:
    path: Path
    name: str
    """Its path within the folder that was named, or else its file name."""
    fingerprint: str | None
    """None if it cannot be read."""


def find_videos(places: Sequence[str | Path]) -> list[Video]:
    """In the order named, each once. A folder is searched with its subfolders."""
    found: dict[str, Video] = {}
    for place in map(file_path, places):
        root = place if place.is_dir() else place.parent
        paths = sorted(_videos_in(place)) if place.is_dir() else [place]
        if not paths:
            raise EdgecrackError(
                f"{place} holds no videos ({', '.join(sorted(VIDEO_SUFFIXES))}). "
                "For photographs, use --images."
            )
        for path in paths:
            video = Video(path.absolute(), path.relative_to(root).as_posix(), _fingerprint(path))
            found.setdefault(os.path.realpath(path), video)
    if not found:
        raise EdgecrackError("Name at least one video, or a folder of them.")
    return list(found.values())


def _videos_in(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith((".", "$RECYCLE", "System Volume Information", "lost+found")):
            continue
        if path.is_dir():
            # A link that leads back up would never end.
            if not folder.resolve().is_relative_to(path.resolve()):
                yield from _videos_in(path)
        elif path.suffix.lower() in VIDEO_SUFFIXES and not _is_an_overlay(path):
            yield path


def _is_an_overlay(path: Path) -> bool:
    return bool(OVERLAY_NAME.fullmatch(path.name)) and path.with_name(TABLE_FILE).exists()


def _fingerprint(path: Path) -> str | None:
    """Its length and a hash of three blocks: copies change dates and cameras reuse names."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            length, blocks = path.stat().st_size, b""
            for offset in (0, length // 2, max(0, length - _SAMPLED_BYTES)):
                file.seek(offset)
                blocks += file.read(_SAMPLED_BYTES)
    except OSError:
        return None
    return f"{length}-{sha256(blocks)[:16]}"


@dataclass(frozen=True)
class Entry:
    name: str
    folder: str
    status: str = WAITING
    problem: str | None = None
    frames: int = 0
    frames_with_cracks: int | None = None
    crack_fraction: float | None = None
    length_px: float | None = None
    fps: float | None = None
    engine: str | None = None
    precision: str | None = None
    parity_passed: bool | None = None
    source: str = ""
    fingerprint: str | None = None

    def updated_from(self, archive: Path, problem: str | None = None) -> "Entry":
        """Reads the video's own summary, since after a power cut the index may be out of date."""
        bare = Entry(self.name, self.folder, source=self.source, fingerprint=self.fingerprint)
        run = read_summary(archive / self.folder)
        if not run.get("frames"):
            return replace(bare, status=FAILED if problem else WAITING, problem=problem)
        return replace(
            bare,
            status=DONE if run["complete"] and not problem else PARTIAL,
            problem=run["cut_short_by"] or problem,
            frames=run["frames"],
            frames_with_cracks=run["topology"]["frames_with_cracks"],
            crack_fraction=round(run["topology"]["crack_fraction"], 8),
            length_px=round(run["topology"]["length_px"], 2),
            fps=round(run["fps"], 1),
            engine=run["engine"],
            precision=run["precision"],
            parity_passed=(run["parity"] or {}).get("passed"),
        )


@dataclass(frozen=True)
class ArchiveResult:
    """What an archive's `summary.json` holds."""

    format_version: int
    out: str
    complete: bool
    model: str
    settings: dict[str, Any]
    frames: int
    skipped: int
    videos: list[Entry]
    warnings: list[str] = field(default_factory=list)


def write_index(result: ArchiveResult, archive: Path) -> None:
    write_json(archive / SUMMARY_FILE, asdict(result))
    rows = [[each.name for each in fields(Entry)], *map(astuple, result.videos)]
    write_atomically(archive / INDEX_FILE, csv_bytes(rows))


def read_index(archive: Path) -> ArchiveResult | None:
    if not is_archive(stored := read_summary(archive)):
        return None
    try:
        if stored["format_version"] > FORMAT_VERSION:
            raise EdgecrackError(f"A later edgecrack wrote {archive}. Upgrade edgecrack.")
        entries = [Entry(**each) for each in stored["videos"]]
        if any(each.folder != _flat(each.folder) for each in entries):
            raise ValueError("it names a folder outside the archive")
        return ArchiveResult(**{**stored, "videos": entries})
    except (TypeError, ValueError, KeyError, AttributeError) as error:
        raise EdgecrackError(f"{archive / SUMMARY_FILE} is damaged ({error}).") from error


def assign_entries(videos: Sequence[Video], earlier: Sequence[Entry], archive: Path) -> list[Entry]:
    """An entry for each video: its earlier one, or a new one with a folder that is still free.

    Another recording under an old name, as on a reused memory card, never replaces results.
    """
    taken = {name.casefold() for name in (SUMMARY_FILE, INDEX_FILE)}
    taken |= {each.folder.casefold() for each in earlier}
    taken |= {path.name.casefold() for path in archive.iterdir()}
    unclaimed: dict[str | None, list[Entry]] = {}
    for each in earlier:
        unclaimed.setdefault(PurePosixPath(each.name).name, []).append(each)
    entries = []
    for video in videos:
        namesakes = unclaimed.get(video.path.name, [])
        if entry := _earlier_entry(video, namesakes, archive):
            namesakes.remove(entry)
        else:
            name = _folder_name(video.name.removesuffix(video.path.suffix))
            names = (name if number == 1 else f"{name}-{number}" for number in count(1))
            entry = Entry(video.name, next(n for n in names if n.casefold() not in taken))
            taken.add(entry.folder.casefold())
        fingerprint = video.fingerprint or entry.fingerprint
        entries.append(replace(entry, source=str(video.path), fingerprint=fingerprint))
    return entries


def _earlier_entry(video: Video, namesakes: Sequence[Entry], archive: Path) -> Entry | None:
    same_content = [e for e in namesakes if e.fingerprint and e.fingerprint == video.fingerprint]
    same_place = [e for e in namesakes if e.source == str(video.path)]
    harmless = [
        e for e in same_place if video.fingerprint is None or not _has_rows(archive / e.folder)
    ]
    best_first = [*(e for e in same_content if e in same_place), *same_content, *harmless[::-1]]
    return next(iter(best_first), None)


def _has_rows(folder: Path) -> bool:
    """After a power cut, a run has rows but no summary."""
    if not (folder / TABLE_FILE).is_file():
        return False
    with (folder / TABLE_FILE).open("rb") as table:
        return bool(table.readline() and table.readline())


def _folder_name(name: str) -> str:
    if len(encoded := name.encode(errors="replace")) > _LONGEST_NAME_BYTES:
        name = encoded[-_LONGEST_NAME_BYTES:].decode(errors="ignore")
    return _flat(name)


def _flat(name: str) -> str:
    return name.replace("/", "_").replace("\\", "_").replace(":", "_").lstrip(".") or "video"
