"""A run's results folder: which files are ours, and when they may be replaced."""

import csv
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from edgecrack import folders
from edgecrack.locking import locked
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sinks.table import csv_bytes

SUMMARY_FILE = "summary.json"
TABLE_FILE = "frames.csv"
INDEX_FILE = "index.csv"
UNFINISHED_FILE = ".unfinished"
_PICTURE_SUFFIXES = {"overlays": ".jpg", "masks": ".png"}
OVERLAY_NAME = re.compile(r"overlay(-\d{6,})?\.mp4")
_FRAME_NUMBER = re.compile(r"0\d{5}|[1-9]\d{5,6}")
"""Up to four days of video. Eight digits are more likely a date."""
FAILED_WRITE = "Writing to"
"""How the summary's cause then begins."""
_RESERVED_BYTES = 256 << 10


def result_names(folder: Path | None) -> list[str]:
    """The files and subfolders that a run may have written there, present or not."""
    segments: list[str] = []
    if folder and (found := {path.name for path in folder.glob("overlay-*.mp4")}):
        # Each is named after a frame. Any other is the user's, such as a copy with a date.
        named = (f"overlay-{row['frame']:0>6}.mp4" for row in _rows(folder))
        segments = [name for name in named if name in found]
    return [SUMMARY_FILE, TABLE_FILE, "overlay.mp4", *_PICTURE_SUFFIXES, *segments]


def own_files(folder: Path) -> list[str]:
    """All that `--overwrite` removes of a run. The table tells which are ours, so it goes last."""
    return [*_own_pictures(folder), *reversed(result_names(folder))]


def check_results_folder(
    out: Path | None, source: Path | None, overwrite: bool, images: Sequence[Path] = ()
) -> None:
    """Changes nothing. `images` are the source's, if it is no video."""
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


def refuse_to_replace(paths: Sequence[Path], spare: int = 0) -> None:
    """`spare` of them may be ours all the same."""
    if len(paths) > spare:
        raise EdgecrackError(
            f"{min(paths)} is not among the earlier results, and the new ones could replace it. "
            "Move it, or choose another --out."
        )


def may_lack_a_row(folder: Path) -> bool:
    """A kill or a failed write can come between a picture and the row that would name it."""
    failed = str(read_summary(folder).get("cut_short_by")).startswith(FAILED_WRITE)
    return failed or (folder / UNFINISHED_FILE).exists()


def _was_written(subfolder: Path) -> bool:
    return _is_listed(subfolder, "files") or subfolder.with_name(UNFINISHED_FILE).exists()


def _is_listed(path: Path, key: str) -> bool:
    listed = read_summary(path.parent).get(key)
    return isinstance(listed, list) and path.name in listed


def _own_pictures(folder: Path) -> Iterator[str]:
    """Those that a row of the table names."""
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


def table_rows(table: Path, *columns: str) -> Iterator[dict[str, str]]:
    """As many as can be read with all those columns."""
    with (
        suppress(OSError, ValueError, csv.Error),
        table.open(encoding="utf-8-sig", newline="") as f,
    ):
        for row in csv.DictReader(f):
            if all(row.get(column) is not None for column in columns):
                yield row


def read_summary(folder: Path) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    try:
        return dict(json.loads((folder / SUMMARY_FILE).read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def is_archive(summary: dict[str, Any]) -> bool:
    return "videos" in summary and "sections" not in summary


@contextmanager
def claimed(
    out: Path | None, earlier: Callable[[Path], Sequence[str]], overwrite: bool
) -> Iterator[Path]:
    """A folder cleared of the `earlier` results in it, which no other command can claim meanwhile.

    A marker says that it is ours until its summary does, and holds room for that on a full disk.
    """
    # Asked before the marker is made, which would pass for that of a run that was killed.
    names = earlier(out) if out else ()
    folders.check_output(out, names, overwrite)
    folder = folders.claim_output(out, folders.RESULTS, (), overwrite)
    marker = folder / UNFINISHED_FILE
    with locked(marker, keep=lambda: not (folder / SUMMARY_FILE).exists()) as file:
        folders.claim_output(folder, folders.RESULTS, names, overwrite)
        file.truncate(0)
        file.write(os.urandom(_RESERVED_BYTES))  # Some file systems compress zeros away.
        yield folder


def make_room(folder: Path) -> None:
    """For the summary of a claimed folder."""
    with suppress(OSError):
        os.truncate(folder / UNFINISHED_FILE, 0)
