"""The videos of an archive: finding them, and knowing them again."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgecrack.running.ends import file_path
from edgecrack.running.results import OVERLAY_NAME, TABLE_FILE
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import sha256

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mkv"}
    | {".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ts", ".webm", ".wmv"}
)
_SAMPLED_BYTES = 1 << 16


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
    """Of its length and three stretches. A copy changes a file's date; a camera reuses names."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            length, stretches = path.stat().st_size, b""
            for offset in (0, length // 2, max(0, length - _SAMPLED_BYTES)):
                file.seek(offset)
                stretches += file.read(_SAMPLED_BYTES)
    except OSError:
        return None
    return f"{length}-{sha256(stretches)[:16]}"
