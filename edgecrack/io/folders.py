"""Finds models and output folders, keeps earlier results, and locks a folder for writing."""

import logging
import os
import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_atomically
from edgecrack_runtime.store import (
    CARD_FILE,
    FILE_PRECISIONS,
    WEIGHTS_FILE,
    StoredModel,
    onnx_name,
    open_model,
)

log = logging.getLogger(__name__)

RUNS = Path("runs")
RESULTS = Path("results")
LATEST = RUNS / "latest"
PACKAGE = Path(__file__).resolve().parents[1]
BUNDLED = PACKAGE / "bundled"

CHECKPOINT_FILE = "checkpoint.safetensors"
SPLIT_FILE = "split.json"
PLAN_FILE = "training.json"
MODEL_FILES = (
    CARD_FILE,
    WEIGHTS_FILE,
    *(onnx_name(precision) for precision in FILE_PRECISIONS),
    CHECKPOINT_FILE,
    PLAN_FILE,
    SPLIT_FILE,
    "history.csv",
    "curves.png",
    "predictions.png",
)


def find_model(model: str | Path) -> StoredModel:
    """A model folder, one exported file, `bundled`, or a pointer such as `runs/latest`."""
    if model == "bundled":
        return open_model(BUNDLED)
    path = Path(model)
    if path.name == LATEST.name and path.is_file():
        target = path.parent / os.fsdecode(path.read_bytes().removeprefix(BOM_UTF8).strip())
        if not os.path.exists(target) or target == path.parent:  # noqa: PTH110  It never raises.
            raise EdgecrackError(
                f"{path} names {str(target)[:200]}, which is gone. Pass --model, or delete "
                f"{path} to use the bundled model."
            )
        path = target
    if (path / PLAN_FILE).is_file() and not (path / CARD_FILE).exists():
        raise EdgecrackError(
            f"{path} holds an unfinished run. Finish it with `edgecrack train --resume --out "
            f"{path}`, or pass another --model."
        )
    return open_model(path)


def default_model() -> str:
    return str(LATEST) if LATEST.exists() else "bundled"


def default_model_for_footage() -> str:
    """A model trained only on rendered roads predicts cracks all over real ones."""
    model = default_model()
    if model != "bundled" and (latest := find_model(model)).card.rendered_only:
        log.info(
            f"Using the bundled model, because {latest.path} was trained on rendered roads only. "
            f"To use that one, pass --model {latest.path}."
        )
        return "bundled"
    return model


def model_label(model: StoredModel) -> str:
    return "bundled" if model.path == BUNDLED else str(model.path)


def point_latest_at(folder: Path) -> None:
    """The path is relative for a folder in `runs/`, so that the project can be moved."""
    inside = folder.resolve().parent == RUNS.resolve()
    try:
        RUNS.mkdir(exist_ok=True)
        write_atomically(LATEST, os.fsencode(f"{folder.name if inside else folder.resolve()}\n"))
    except OSError as error:
        log.warning(f"{LATEST} cannot be written ({error.strerror}), so pass --model {folder}.")


def numbered_folders(parent: Path) -> list[Path]:
    """Oldest first."""
    found = [path for path in parent.glob("*") if path.name.isascii() and path.name.isdigit()]
    return sorted(found, key=lambda path: int(path.name))


def new_numbered_folder(parent: Path) -> Path:
    earlier = numbered_folders(parent)
    number = int(earlier[-1].name) if earlier else 0
    parent.mkdir(parents=True, exist_ok=True)
    while True:
        number += 1
        with suppress(FileExistsError):  # Another command took this number a moment ago.
            (folder := parent / f"{number:03}").mkdir()
            return folder


def check_output(out: Path | None, names: Sequence[str], overwrite: bool) -> None:
    """Refuses a folder that holds any of `names`. Called before the work, and changes nothing."""
    if out is None:
        return
    with suppress(FileNotFoundError):
        out.stat()  # An OSError names a loop of links, which `resolve` takes for a bug.
    if out.resolve().is_relative_to(PACKAGE):
        raise EdgecrackError(f"{out} is inside the installed package. Choose another --out.")
    if out.resolve() == LATEST.resolve():
        raise EdgecrackError(f"{out} is the pointer to the newest model. Choose another --out.")
    if out.exists() and not out.is_dir():
        raise EdgecrackError(f"{out} is a file, and --out takes a folder.")
    if not overwrite and (earlier := [n for n in names if "/" not in n and (out / n).exists()]):
        raise EdgecrackError(
            f"{out} holds earlier results ({', '.join(earlier)}). "
            "Choose another --out, or pass --overwrite to replace them."
        )


def claim_output(out: Path | None, parent: Path, names: Sequence[str], overwrite: bool) -> Path:
    """Makes the folder and removes `names` from it. Call it once the input is known to be good."""
    if out is None:
        return new_numbered_folder(parent)
    check_output(out, names, overwrite)
    out.mkdir(parents=True, exist_ok=True)
    remove(out, names)
    return out


def remove(folder: Path, names: Sequence[str]) -> None:
    """Removes `names` in order. A subfolder stays if it still holds files: they are the user's."""
    for path in (folder / name for name in names):
        if path.is_dir():
            with suppress(OSError):
                path.rmdir()
        else:
            path.unlink(missing_ok=True)


class FolderLockedError(EdgecrackError):
    """Another command holds the folder's lock."""


@contextmanager
def locked(marker: Path, keep: Callable[[], bool] = lambda: False) -> Iterator[BinaryIO]:
    """Holds an exclusive lock on `marker`, and gives it open for appending, without a buffer.

    The marker is made if need be, and removed at the end unless `keep()`. The system drops the
    lock of a process that is killed, so a marker that is left behind blocks no later command.
    """
    with _open_locked(marker) as file:
        try:
            yield file
        finally:
            if not keep():
                # Remove it while it is locked, before another command takes it. Windows cannot.
                if sys.platform == "win32":
                    file.close()
                with suppress(OSError):
                    marker.unlink()


def _open_locked(marker: Path) -> BinaryIO:
    while True:
        file = marker.open("ab", buffering=0)
        if not _try_to_lock(file):
            file.close()
            raise FolderLockedError(
                f"Another command is writing to {marker.parent}. Wait for it, or choose another "
                "--out."
            )
        # If the last holder removed the file after we opened it, this lock excludes nobody.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), marker.stat()):
                return file
        file.close()


def _try_to_lock(file: BinaryIO) -> bool:
    """False only if another process holds it. A network disk without locks counts as free."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(0)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError | PermissionError)
    return True
