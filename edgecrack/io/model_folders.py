"""Writing to a model folder: one command at a time, and never a moment without a whole model.

A model is several files that must fit each other, and a rename moves only one. So the new files
are made aside, in `new/`, and swapped in like this:

1. The old files get second names in `old/`, and `current` links to that folder.
2. Each name in the model folder becomes a link through `current`, and still gives the old file.
3. One rename points `current` at `new/`. From then on every name gives the new file.
4. Each link is replaced by the file that it leads to.

Any step can be repeated, so the next command that writes there ends a swap that was cut off.
"""

import errno
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edgecrack.io import folders
from edgecrack.io.locking import locked
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_json
from edgecrack_runtime.store import CARD_FILE, FILE_PRECISIONS, WEIGHTS_FILE, onnx_name

LOCK_FILE = ".edgecrack-lock"
SWAP_FOLDER = ".edgecrack-swap"
TRAINING_FOLDER = ".edgecrack-training"
"""Where a run works while the model that it is to replace is still in use."""
NETWORK_FILES = (CARD_FILE, WEIGHTS_FILE, *map(onnx_name, FILE_PRECISIONS))
_LATER_SPLIT = re.compile(r"split-\d+\.json")
_HALF_WRITTEN = re.compile(r"\.(.+)\.\d+\.part")


def split_name(index: int) -> str:
    """Of the file that records the split of a run's dataset."""
    return folders.SPLIT_FILE if index == 0 else f"split-{index + 1}.json"


def check_output(out: Path | None, overwrite: bool) -> None:
    """Refuses early what `claim_model_folder` would refuse after the work, and makes no folder."""
    folders.check_output(out, (), overwrite)
    if out and out.is_dir():
        with claim_model_folder(out, overwrite):
            pass


@contextmanager
def claim_model_folder(out: Path | None, overwrite: bool) -> Iterator[Path]:
    """A folder for a new model, which no other command writes to meanwhile. Nothing is removed."""
    folders.check_output(out, (), overwrite)
    try:
        folder = out or folders.new_numbered_folder(folders.RUNS)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EdgecrackError(
            f"The folder {out or folders.RUNS} cannot be made ({error.strerror}). "
            "Choose another --out."
        ) from error
    with lock_model_folder(folder):
        if unfinished_run(folder) and not overwrite:
            raise EdgecrackError(
                f"{folder} holds an unfinished run. `edgecrack train --resume --out {folder}` "
                "goes on with it, and --overwrite replaces it."
            )
        for name in folders.MODEL_FILES:
            if (folder / name).is_dir():
                raise EdgecrackError(
                    f"{folder / name} is a folder, where a model has a file. Choose another --out."
                )
        folders.check_output(folder, folders.MODEL_FILES, overwrite)
        yield folder


@contextmanager
def lock_model_folder(folder: Path) -> Iterator[None]:
    """Keeps other commands from writing there, and first clears up after one that was killed."""
    if not os.access(folder, os.W_OK):  # Its files can still be checked, which writes nothing.
        yield
        return
    with locked(folder / LOCK_FILE):
        _end_swap(folder)
        for path in folder.glob(".*.part"):
            if (match := _HALF_WRITTEN.fullmatch(path.name)) and _is_model_file(match[1]):
                path.unlink()
        yield


def unfinished_run(folder: Path) -> Path | None:
    """Where the plan and the checkpoint of its unfinished run lie, if it has one."""
    if (folder / TRAINING_FOLDER / folders.PLAN_FILE).is_file():
        return folder / TRAINING_FOLDER
    unfinished = (folder / folders.CHECKPOINT_FILE).is_file() or not (folder / CARD_FILE).is_file()
    return folder if unfinished and (folder / folders.PLAN_FILE).is_file() else None


def prepare_training(folder: Path) -> Path:
    """Where a new run in a claimed folder is to work. An unfinished one is given up."""
    _remove_training_folder(folder)
    if any((folder / name).exists() for name in NETWORK_FILES):
        (folder / TRAINING_FOLDER).mkdir()
        return folder / TRAINING_FOLDER
    # The plan goes first: without it, nothing that is left can be taken for a run to resume.
    for name in sorted(_stored_files(folder), key=lambda name: name != folders.PLAN_FILE):
        (folder / name).unlink()
    return folder


def finish_training(folder: Path, workspace: Path) -> None:
    """`workspace` is what `prepare_training` gave, and now holds a whole model."""
    if workspace != folder:
        _swap_in(folder, workspace, _stored_files(folder))


@contextmanager
def replacing_model(folder: Path) -> Iterator[Path]:
    """An empty folder, whose files then take the place of all that belongs to a held one's."""
    with _staging(folder) as staged:
        yield staged
        _remove_training_folder(folder)
        _swap_in(folder, staged, _stored_files(folder))


@contextmanager
def updating_model(folder: Path) -> Iterator[Path]:
    """An empty folder, whose files then replace their namesakes in a held one, all at once."""
    with _staging(folder) as staged:
        yield staged
        _swap_in(folder, staged, ())


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    staged = folder / SWAP_FOLDER / "staged"
    staged.mkdir(parents=True)
    try:
        yield staged
    finally:
        if staged.exists():
            shutil.rmtree(folder / SWAP_FOLDER, ignore_errors=True)


def _remove_training_folder(folder: Path) -> None:
    if (workspace := folder / TRAINING_FOLDER).exists():
        (workspace / folders.PLAN_FILE).unlink(missing_ok=True)
        shutil.rmtree(workspace)


def _is_model_file(name: str) -> bool:
    return name in folders.MODEL_FILES or bool(_LATER_SPLIT.fullmatch(name))


def _stored_files(folder: Path) -> list[str]:
    """Those that we wrote. Where no run was planned, a `split.json` is somebody else's."""
    names = list(NETWORK_FILES)
    if (plan := folder / folders.PLAN_FILE).is_file():
        names = list(folders.MODEL_FILES)
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            names += map(split_name, range(1, len(json.loads(plan.read_bytes())["data"])))
    return [name for name in names if os.path.lexists(folder / name)]


def _swap_in(folder: Path, staged: Path, outdated: Collection[str]) -> None:
    swap = folder / SWAP_FOLDER
    swap.mkdir(exist_ok=True)
    write_json(swap / "names.json", sorted({*outdated, *(path.name for path in staged.iterdir())}))
    staged.rename(swap / "new")
    _end_swap(folder)


def _end_swap(folder: Path) -> None:
    swap = folder / SWAP_FOLDER
    new, names_file = swap / "new", swap / "names.json"
    if new.is_dir():
        if names_file.exists():
            names = list(filter(_is_model_file, json.loads(names_file.read_bytes())))
            if (folder / CARD_FILE).exists():
                _switch_over(folder, names)
            for name in names:
                if not (new / name).exists():
                    (folder / name).unlink(missing_ok=True)
            names_file.unlink()  # From here on, a file that `new` lacks has been moved.
        # The card comes last: a folder that has one is whole.
        for path in sorted(new.iterdir(), key=lambda path: path.name == CARD_FILE):
            if _is_model_file(path.name):
                path.replace(folder / path.name)
    if swap.exists():
        shutil.rmtree(swap)


def _switch_over(folder: Path, names: Collection[str]) -> None:
    """Steps 1 to 3. Without links, as on exFAT, the folder has no card until step 4 is done."""
    swap = folder / SWAP_FOLDER
    old, current = swap / "old", swap / "current"

    def link(path: Path, target: Path) -> None:
        (temporary := swap / "link").unlink(missing_ok=True)
        temporary.symlink_to(target, target_is_directory=path == current)
        temporary.replace(path)

    try:
        if not current.is_symlink():
            old.mkdir(exist_ok=True)
            for name in names:
                if (folder / name).exists() and not (old / name).exists():
                    (old / name).hardlink_to((folder / name).resolve())
            link(current, Path("old"))
        for name in names:
            link(folder / name, Path(SWAP_FOLDER, current.name, name))
        link(current, Path("new"))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        (folder / CARD_FILE).unlink()
