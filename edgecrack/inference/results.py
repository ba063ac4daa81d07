"""A run's results: its summary, and which files in the folder `--overwrite` may replace."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgecrack.io import folders
from edgecrack.io.results import (
    SUMMARY_FILE,
    UNFINISHED_FILE,
    may_lack_a_row,
    read_summary,
    refuse_to_replace,
    table_rows,
)
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.parity import Parity
from edgecrack_runtime.sinks.table import csv_bytes
from edgecrack_runtime.sources import CPU, Gap

FORMAT_VERSION = 1
Roi = Sequence[float] | Sequence[Sequence[float]]
TABLE_FILE = "frames.csv"
INDEX_FILE = "index.csv"
OVERLAY_NAME = re.compile(r"overlay(-\d{6,})?\.mp4")
_PICTURE_SUFFIXES = {"overlays": ".jpg", "masks": ".png"}
_FRAME_NUMBER = re.compile(r"0\d{5}|[1-9]\d{5,6}")
"""Up to four days of video. Eight digits are more likely a date."""


@dataclass(frozen=True)
class RunResult:
    """What `summary.json` holds."""

    format_version: int
    source: str
    out: str
    files: list[str]
    complete: bool
    model: str
    engine: str
    precision: str
    input_size: list[int] | None
    frames: int
    dropped_frames: int
    fps: float
    latency_ms: dict[str, float]
    stages_ms: dict[str, float]
    peak_rss_mb: float
    gpu_memory_mb: float | None
    topology: dict[str, float]
    parity: Parity | None = None
    sample_topology: dict[str, dict[str, float]] | None = None
    roi: Roi | None = None
    tile: bool = False
    every: int = 1
    duration_s: float | None = None
    cut_short_by: str | None = None
    gaps: list[Gap] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    decoder: str = CPU
    encoder: str | None = None


def result_names(folder: Path | None) -> list[str]:
    """The files and subfolders that a run may have written there, present or not."""
    segments: list[str] = []
    if folder and (found := {path.name for path in folder.glob("overlay-*.mp4")}):
        # Each is named after a frame. Any other is the user's, such as a copy with a date.
        named = (f"overlay-{row['frame']:0>6}.mp4" for row in _rows(folder))
        segments = [name for name in named if name in found]
    return [SUMMARY_FILE, TABLE_FILE, "overlay.mp4", *_PICTURE_SUFFIXES, *segments]


def own_files(folder: Path) -> list[str]:
    """What `--overwrite` removes. `frames.csv` says which pictures are ours, so it goes last."""
    return [*_own_pictures(folder), *reversed(result_names(folder))]


def check_results_folder(
    out: Path | None, source: Path | None, overwrite: bool, images: Sequence[Path] = ()
) -> None:
    """Refuses a folder where a run would replace the input or the user's files. Changes nothing."""
    if out is None:
        return
    folders.check_output(out, (), overwrite)
    if is_archive(read_summary(out)):
        raise EdgecrackError(f"{out} holds an archive. Pass --resume, or choose another --out.")
    for path in (out / name for name in result_names(out)):
        if source and source.resolve().is_relative_to(path.resolve()):
            raise EdgecrackError(f"The results would replace {source}. Choose another --out.")
        # A dataset's labels lie in `masks/` too, and are not ours to replace.
        if path.is_dir() and not (_was_written(path) or _is_listed(path, "kept")):
            raise EdgecrackError(f"{path} was not written by a run. Choose another --out.")
    folders.check_output(out, result_names(out), overwrite)
    ours = set(_own_pictures(out))
    stems = {name.casefold() for image in images for name in (image.stem, image.name)}
    for subfolder, suffix in _PICTURE_SUFFIXES.items():
        in_the_way = [
            path
            for path in (out / subfolder).glob(f"*{suffix}")
            if f"{subfolder}/{path.name}" not in ours
            and (path.stem.casefold() in stems if images else _FRAME_NUMBER.fullmatch(path.stem))
        ]
        refuse_to_replace(in_the_way, spare=may_lack_a_row(out) and bool(images or not ours))


def _was_written(subfolder: Path) -> bool:
    return _is_listed(subfolder, "files") or subfolder.with_name(UNFINISHED_FILE).exists()


def _is_listed(path: Path, key: str) -> bool:
    listed = read_summary(path.parent).get(key)
    return isinstance(listed, list) and path.name in listed


def _own_pictures(folder: Path) -> Iterator[str]:
    """The masks and overlays that a row of `frames.csv` names."""
    for subfolder, suffix in _PICTURE_SUFFIXES.items():
        if not ((folder / subfolder).is_dir() and _was_written(folder / subfolder)):
            continue
        found = {_as_in_a_row(p.stem): p.name for p in (folder / subfolder).glob(f"*{suffix}")}
        names = [r["name"] if not r["time_s"] else f"{r['frame']:0>6}" for r in _rows(folder)]
        namesakes = Counter(Path(name).stem.casefold() for name in names)
        for name in names:
            stem = Path(name).stem
            # Images that share a stem keep their extension, with `_` after it if that is taken.
            stems = [stem] * (namesakes[stem.casefold()] == 1) + [name, f"{name}_"]
            if own := next((each for each in stems if each in found), None):
                yield f"{subfolder}/{found.pop(own)}"
        if names and all(map(_FRAME_NUMBER.fullmatch, names[-2:])) and may_lack_a_row(folder):
            before, last = map(int, ["-1", *names][-2:])
            if (following := f"{2 * last - before:06}") in found:
                yield f"{subfolder}/{found[following]}"


def _as_in_a_row(name: str) -> str:
    return next(csv.reader([csv_bytes([[name]]).decode()]))[0]


def _rows(folder: Path) -> Iterator[dict[str, str]]:
    return table_rows(folder / TABLE_FILE, "frame", "name", "time_s")


def is_archive(summary: dict[str, Any]) -> bool:
    return "videos" in summary and "sections" not in summary
