"""A run's results folder: which files are ours, and when they may be replaced."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
    if "videos" in earlier:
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


@contextmanager
def unfinished(folder: Path) -> Iterator[None]:
    """Marks the folder as ours until its summary does, and holds room for that on a full disk."""
    marker = folder / UNFINISHED_FILE
    try:
        marker.write_bytes(os.urandom(_RESERVED_BYTES))  # Some file systems compress zeros away.
        yield
    finally:
        marker.unlink(missing_ok=True)
