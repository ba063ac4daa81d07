"""A run's results folder: which files are ours, and when they may be replaced."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from edgecrack import folders
from edgecrack_runtime.errors import EdgecrackError

SUMMARY_FILE = "summary.json"
TABLE_FILE = "frames.csv"
INDEX_FILE = "index.csv"
UNFINISHED_FILE = ".unfinished"
_FIXED_NAMES = (SUMMARY_FILE, TABLE_FILE, "overlay.mp4", "overlays", "masks")
OVERLAY_NAME = re.compile(r"overlay(-\d{6,})?\.mp4")
_RESERVED_BYTES = 256 << 10


def result_names(folder: Path | None) -> list[str]:
    """All that a run may have written there, present or not."""
    found = folder.glob("overlay-*.mp4") if folder else ()
    segments = [path.name for path in found if OVERLAY_NAME.fullmatch(path.name)]
    return [*_FIXED_NAMES, *sorted(segments, key=lambda name: (len(name), name))]


def check_results_folder(out: Path | None, source: Path | None, overwrite: bool) -> None:
    if out is None:
        return
    earlier = read_summary(out)
    if is_archive(earlier):
        raise EdgecrackError(f"{out} holds an archive. Pass --resume, or choose another --out.")
    for path in (out / name for name in result_names(out)):
        if source and source.resolve().is_relative_to(path.resolve()):
            raise EdgecrackError(f"The results would replace {source}. Choose another --out.")
        # A dataset's labels lie in `masks/` too, and are not ours to replace.
        ours = path.name in earlier.get("files", ()) or (out / UNFINISHED_FILE).exists()
        if path.is_dir() and not ours:
            raise EdgecrackError(f"{path} was not written by a run. Choose another --out.")
    folders.check_output(out, result_names(out), overwrite)


def read_summary(folder: Path) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    try:
        return dict(json.loads((folder / SUMMARY_FILE).read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def is_archive(summary: dict[str, Any]) -> bool:
    return "videos" in summary and "sections" not in summary


@contextmanager
def claimed(out: Path | None, names: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """A folder without any of `names`, which no other command can claim meanwhile.

    A marker says that it is ours until its summary does, and holds room for that on a full disk.
    """
    folders.check_output(out, names, overwrite)
    folder = folders.claim_output(out, folders.RESULTS, (), overwrite)
    marker = folder / UNFINISHED_FILE
    with marker.open("ab", buffering=0) as file:
        _lock(file, folder)
        try:
            folders.claim_output(folder, folders.RESULTS, names, overwrite)
            file.truncate(0)
            file.write(os.urandom(_RESERVED_BYTES))  # Some file systems compress zeros away.
            yield folder
        finally:
            file.close()
            if (folder / SUMMARY_FILE).exists():
                marker.unlink(missing_ok=True)


def make_room(folder: Path) -> None:
    """For the summary of a claimed folder."""
    with suppress(OSError):
        os.truncate(folder / UNFINISHED_FILE, 0)


def _lock(marker: BinaryIO, folder: Path) -> None:
    """Windows needs no lock: it deletes no file that is open. Some network disks have none."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            try:
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise EdgecrackError(
                    f"Another command is writing to {folder}. Wait for it, or choose another --out."
                ) from None
