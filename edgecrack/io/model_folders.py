"""Writing to a model folder, and reading which data its model was trained on.

One command writes at a time, and the folder holds a complete model at every moment. A model is
several files that must match, but a rename moves only one. So the new files are staged in `new/`
and swapped in like this:

1. The old files get hard links in `old/`, and the symbolic link `current` points at that folder.
2. Each name in the model folder becomes a link through `current`, and still gives the old file.
3. One rename points `current` at `new/`. From then on every name gives the new file.
4. Each link is replaced by the file that it leads to.

Every step can be repeated, so the next command that writes there completes an interrupted swap.
"""

import errno
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgecrack.io import folders
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_json
from edgecrack_runtime.store import CARD_FILE, FILE_PRECISIONS, WEIGHTS_FILE, onnx_name

LOCK_FILE = ".edgecrack-lock"
SWAP_FOLDER = ".edgecrack-swap"
TRAINING_FOLDER = ".edgecrack-training"
"""A run's workspace while the model that it will replace is still in use."""
PLAN_FORMAT_VERSION = 1
NETWORK_FILES = (CARD_FILE, WEIGHTS_FILE, *map(onnx_name, FILE_PRECISIONS))
_LATER_SPLIT = re.compile(r"split-\d+\.json")
_HALF_WRITTEN = re.compile(r"\.(.+)\.\d+\.part")


@dataclass(frozen=True)
class RecordedData:
    """The datasets of a training run. The split of `roots[n]` is in the file `split_name(n)`."""

    roots: tuple[Path, ...]
    crack_values: frozenset[int | str] | None


def read_recorded_data(folder: Path) -> RecordedData:
    with open_plan(folder) as fields:
        return RecordedData(
            roots=tuple((final_folder(folder) / root).resolve() for root in fields["data"]),
            crack_values=frozenset(fields["crack_values"] or ()) or None,
        )


@contextmanager
def open_plan(folder: Path) -> Iterator[dict[str, Any]]:
    """The fields of `training.json`. A `KeyError` in the block is reported as a damaged file."""
    file = folder / folders.PLAN_FILE
    try:
        fields = json.loads(file.read_bytes())
        if fields["format_version"] > PLAN_FORMAT_VERSION:
            raise EdgecrackError(f"{file} was written by a later edgecrack. Upgrade edgecrack.")
        yield fields
    except (ValueError, KeyError, TypeError) as error:
        raise EdgecrackError(f"{file} is damaged: {error}") from error


def final_folder(workspace: Path) -> Path:
    """The model folder that a run's files end up in. A plan's data paths are relative to it."""
    return workspace.parent if workspace.name == TRAINING_FOLDER else workspace


def split_name(index: int) -> str:
    """The name of the file that records the split of a run's dataset."""
    return folders.SPLIT_FILE if index == 0 else f"split-{index + 1}.json"


def check_output(out: Path | None, overwrite: bool) -> None:
    """Raises before the work what `claim_model_folder` would raise after it. Makes no folder."""
    folders.check_output(out, (), overwrite)
    if out and out.is_dir():
        with claim_model_folder(out, overwrite):
            pass


@contextmanager
def claim_model_folder(out: Path | None, overwrite: bool) -> Iterator[Path]:
    """Makes and locks the folder for a new model. Nothing in it is removed."""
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
                "continues it, and --overwrite replaces it."
            )
        for name in folders.MODEL_FILES:
            if (folder / name).is_dir():
                raise EdgecrackError(
                    f"{folder / name} is a folder, and the model needs that name for a file. "
                    "Choose another --out."
                )
        folders.check_output(folder, folders.MODEL_FILES, overwrite)
        yield folder


@contextmanager
def lock_model_folder(folder: Path) -> Iterator[None]:
    """Keeps other commands from writing there, and first cleans up after one that was killed."""
    if not os.access(folder, os.W_OK):  # A read-only model can still be checked.
        yield
        return
    with folders.locked(folder / LOCK_FILE):
        _complete_swap(folder)
        for path in folder.glob(".*.part"):
            if (match := _HALF_WRITTEN.fullmatch(path.name)) and _is_model_file(match[1]):
                path.unlink()
        yield


def unfinished_run(folder: Path) -> Path | None:
    """The workspace with the plan and checkpoint of the folder's unfinished run, if any."""
    if (folder / TRAINING_FOLDER / folders.PLAN_FILE).is_file():
        return folder / TRAINING_FOLDER
    unfinished = (folder / folders.CHECKPOINT_FILE).is_file() or not (folder / CARD_FILE).is_file()
    return folder if unfinished and (folder / folders.PLAN_FILE).is_file() else None


def prepare_training(folder: Path) -> Path:
    """Returns the workspace for a new run in a claimed folder, and discards any unfinished run."""
    _remove_training_folder(folder)
    if any((folder / name).exists() for name in NETWORK_FILES):
        (folder / TRAINING_FOLDER).mkdir()
        return folder / TRAINING_FOLDER
    # The plan goes first: without it, nothing that is left can be taken for a run to resume.
    for name in sorted(_stored_files(folder), key=lambda name: name != folders.PLAN_FILE):
        (folder / name).unlink()
    return folder


def finish_training(folder: Path, workspace: Path) -> None:
    """Puts the finished model in the workspace from `prepare_training` into use."""
    if workspace != folder:
        _swap_in(folder, workspace, _stored_files(folder))


@contextmanager
def replacing_model(folder: Path) -> Iterator[Path]:
    """Yields a staging folder, whose files then replace the whole model in the locked `folder`."""
    with _staging(folder) as staged:
        yield staged
        _remove_training_folder(folder)
        _swap_in(folder, staged, _stored_files(folder))


@contextmanager
def updating_model(folder: Path) -> Iterator[Path]:
    """Yields a staging folder, whose files then replace those of the same names, all at once."""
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
    """The files that edgecrack wrote. Without a plan, a `split.json` is the user's own."""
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
    _complete_swap(folder)


def _complete_swap(folder: Path) -> None:
    swap = folder / SWAP_FOLDER
    new, names_file = swap / "new", swap / "names.json"
    if new.is_dir():
        if names_file.exists():
            names = list(filter(_is_model_file, json.loads(names_file.read_bytes())))
            if (folder / CARD_FILE).exists():
                _switch_links(folder, names)
            for name in names:
                if not (new / name).exists():
                    (folder / name).unlink(missing_ok=True)
            names_file.unlink()  # From here on, a file that `new` lacks has been moved.
        # The card comes last: a folder that has one is complete.
        for path in sorted(new.iterdir(), key=lambda path: path.name == CARD_FILE):
            if _is_model_file(path.name):
                path.replace(folder / path.name)
    if swap.exists():
        shutil.rmtree(swap)


def _switch_links(folder: Path, names: Collection[str]) -> None:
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
