"""From what the user asks for to a run: its folder, its plan and its data."""

import logging
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgecrack.data.crack_values import CrackValues
from edgecrack.data.dataset import Dataset
from edgecrack.io import folders, model_folders
from edgecrack.io.locking import FolderLockedError
from edgecrack.training.distributed import ProcessGroup
from edgecrack.training.plan import (
    RENDERED_EPOCHS,
    Origin,
    TrainingPlan,
    has_same_split,
    read_plan,
    write_plan,
)
from edgecrack.training.preflight import check_memory, check_shares, checked_settings
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)

DEFAULT_DATA = Path("data")


@dataclass(frozen=True)
class Run:
    folder: Path
    workspace: Path
    """Where it writes until it is done: `folder`, unless that holds a model already."""
    plan: TrainingPlan
    datasets: list[Dataset]


@dataclass(frozen=True)
class Request:
    roots: tuple[Path, ...]
    given: dict[str, Any]
    """The recipe's settings, and the options over them."""
    typed: Collection[str]
    """Which of those are options."""
    split_file: Path | None
    crack_values: CrackValues | None
    start_from: str | Path | None


@contextmanager
def new_run(
    out: Path | None, request: Request, team: ProcessGroup, overwrite: bool
) -> Iterator[Run]:
    """Its folder is locked until the context is left."""
    origin = None if request.start_from is None else Origin.of(request.start_from)
    if origin and out and str(out.resolve()) == origin.model:
        raise EdgecrackError(f"{out} holds the model that --from names. Choose another --out.")
    model_folders.check_output(out, overwrite)
    plan = _new_plan(request, origin)
    folders.check_output(out, list(map(model_folders.split_name, range(len(plan.data)))), overwrite)
    check_shares(plan.settings, team.size)
    if request.split_file and len(plan.data) != 1:
        raise EdgecrackError("--split-file goes with exactly one --data folder.")
    datasets = plan.open_data([request.split_file] * len(plan.data))
    check_memory(plan.settings, datasets, team)
    with model_folders.claim_model_folder(out, overwrite) as folder:
        workspace = model_folders.prepare_training(folder)
        write_plan(workspace, plan, datasets)
        yield Run(folder, workspace, plan, datasets)


@contextmanager
def resumed_run(out: Path | None, request: Request, team: ProcessGroup) -> Iterator[Run]:
    """Its folder is locked until the context is left."""
    with _unfinished_run(out) as (folder, workspace):
        plan = read_plan(workspace)
        _check_same_settings(folder, plan, request)
        _check_same_sources(folder, workspace, plan, request)
        check_shares(plan.settings, team.size)
        datasets = plan.reopen_data(workspace)
        check_memory(plan.settings, datasets, team)
        yield Run(folder, workspace, plan, datasets)


def finish(run: Run) -> None:
    """Puts the model into use. The checkpoint goes last, so that --resume can do what is left."""
    model_folders.finish_training(run.folder, run.workspace)
    folders.point_latest_at(run.folder)
    (run.folder / folders.CHECKPOINT_FILE).unlink()


def _new_plan(request: Request, origin: Origin | None) -> TrainingPlan:
    roots, given = request.roots, origin.settings(request.given) if origin else request.given
    if not roots and DEFAULT_DATA.is_dir():
        log.info("No --data was given, so this trains on ./data.")
        roots = (DEFAULT_DATA,)
    if not roots and origin:
        raise EdgecrackError("--from adapts a model to your images. Name their folder with --data.")
    if not roots:
        log.info("There is no --data and no ./data, so this is a short run on rendered roads.")
        given = {"epochs": RENDERED_EPOCHS, **given, "rendered_share": 0.0}
    settings = checked_settings(given, request.typed, trained=origin is not None)
    return TrainingPlan(settings, roots, request.crack_values, origin)


@contextmanager
def _unfinished_run(out: Path | None) -> Iterator[tuple[Path, Path]]:
    """The folder and the workspace of the run in `out`, or of the newest that has stopped."""
    in_use = []
    for folder in [out] if out else reversed(folders.numbered_folders(folders.RUNS)):
        if model_folders.unfinished_run(folder) or (folder / model_folders.SWAP_FOLDER).exists():
            with ExitStack() as lock:
                try:
                    lock.enter_context(model_folders.lock_model_folder(folder))
                except FolderLockedError:
                    if out:
                        raise
                    in_use.append(str(folder))
                    continue
                if workspace := model_folders.unfinished_run(folder):
                    yield folder, workspace
                    return
    if in_use:
        raise EdgecrackError(
            f"Another command is writing to {' and '.join(in_use)}, and there is no stopped run "
            f"in {folders.RUNS} to resume. Wait for it, or leave out --resume to start a new one."
        )
    raise EdgecrackError(
        f"There is no unfinished run in {out or folders.RUNS} to resume. Name its folder with "
        "--out, or leave out --resume to start a new one."
    )


def _check_same_settings(folder: Path, plan: TrainingPlan, request: Request) -> None:
    given = request.given
    began_with = {name: getattr(plan.settings, name) for name in given}
    if request.roots:
        began_with["data"] = ", ".join(map(str, plan.data)) or "rendered roads"
        given = {**given, "data": ", ".join(str(root.resolve()) for root in request.roots)}
    for name, value in given.items():
        if value != began_with[name]:
            raise EdgecrackError(
                f"The run in {folder} began with --{name.replace('_', '-')} {began_with[name]}, "
                f"and cannot go on with {value}. Leave the option out, or start a new run."
            )


def _check_same_sources(
    folder: Path, workspace: Path, plan: TrainingPlan, request: Request
) -> None:
    if request.crack_values not in (None, plan.crack_values):
        other = "other --crack-values"
    elif request.split_file and not has_same_split(workspace, plan, request.split_file):
        other = f"another split than {request.split_file}"
    elif request.start_from is not None and (
        plan.origin is None or Origin.of(request.start_from).model != plan.origin.model
    ):
        other = f"--from {plan.origin.model}" if plan.origin else "untrained weights"
    else:
        return
    raise EdgecrackError(
        f"The run in {folder} began with {other}. Leave the option out, or start a new run."
    )
