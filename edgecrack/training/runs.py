"""Opens a run's folder, plan and data: a new run, a stopped one, or the one that rank 0 sends."""

import logging
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgecrack.data.crack_values import CrackValues
from edgecrack.data.dataset import Dataset
from edgecrack.io import folders, model_folders
from edgecrack.io.folders import FolderLockedError
from edgecrack.training.distributed import ProcessGroup
from edgecrack.training.plan import Pretrained, TrainingPlan, has_same_split, read_plan, write_plan
from edgecrack.training.preflight import check_batch_divides, check_memory, resolve_settings
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)

DEFAULT_DATA = Path("data")
RENDERED_EPOCHS = 12


@dataclass(frozen=True)
class TrainingRun:
    folder: Path
    workspace: Path
    """Where the run writes until it is done. This is `folder`, unless that holds a model."""
    plan: TrainingPlan
    datasets: list[Dataset]


@dataclass(frozen=True)
class TrainingRequest:
    """What the user asked for, before any default is filled in."""

    roots: tuple[Path, ...]
    settings: dict[str, Any]
    """The recipe's settings, overridden by the options."""
    options: Collection[str]
    """The names of the settings that were passed as options."""
    split_file: Path | None
    crack_values: CrackValues | None
    start_from: str | Path | None
    out: Path | None
    resume: bool
    overwrite: bool


@contextmanager
def open_run(request: TrainingRequest, group: ProcessGroup) -> Iterator[TrainingRun]:
    """Rank 0 locks the run's folder until the context is left. Other ranks get a temporary one."""
    with ExitStack() as stack:
        if not group.is_main:
            temporary = stack.enter_context(tempfile.TemporaryDirectory(prefix="edgecrack-"))
            yield _receive_run(Path(temporary), group)
            return
        begin = _resume_run if request.resume else _start_run
        try:
            run = stack.enter_context(begin(request, group))
        except Exception:
            if group.world_size > 1:
                group.broadcast_files({})  # Without files, the other ranks exit silently.
            raise
        if group.world_size > 1:
            _send_run(run, group)
        yield run


def finish_run(run: TrainingRun) -> None:
    """Puts the model into use. The checkpoint is removed last, so --resume can finish this."""
    model_folders.finish_training(run.folder, run.workspace)
    folders.point_latest_at(run.folder)
    (run.folder / folders.CHECKPOINT_FILE).unlink()


@contextmanager
def _start_run(request: TrainingRequest, group: ProcessGroup) -> Iterator[TrainingRun]:
    out, overwrite = request.out, request.overwrite
    pretrained = None if request.start_from is None else Pretrained.load(request.start_from)
    if pretrained and out and str(out.resolve()) == pretrained.model:
        raise EdgecrackError(f"{out} holds the model that --from names. Choose another --out.")
    model_folders.check_output(out, overwrite)
    plan = _new_plan(request, pretrained)
    folders.check_output(out, list(map(model_folders.split_name, range(len(plan.data)))), overwrite)
    check_batch_divides(plan.settings, group.world_size)
    if request.split_file and len(plan.data) != 1:
        raise EdgecrackError("--split-file goes with exactly one --data folder.")
    datasets = plan.open_data([request.split_file] * len(plan.data))
    check_memory(plan.settings, datasets, group)
    with model_folders.claim_model_folder(out, overwrite) as folder:
        workspace = model_folders.prepare_training(folder)
        write_plan(workspace, plan, datasets)
        yield TrainingRun(folder, workspace, plan=plan, datasets=datasets)


@contextmanager
def _resume_run(request: TrainingRequest, group: ProcessGroup) -> Iterator[TrainingRun]:
    with _unfinished_run(request.out) as (folder, workspace):
        plan = read_plan(workspace)
        _check_same_settings(folder, plan, request)
        _check_same_sources(folder, workspace, plan=plan, request=request)
        check_batch_divides(plan.settings, group.world_size)
        datasets = plan.reopen_data(workspace)
        check_memory(plan.settings, datasets, group)
        yield TrainingRun(folder, workspace, plan=plan, datasets=datasets)


def _send_run(run: TrainingRun, group: ProcessGroup) -> None:
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as temporary:
        write_plan(Path(temporary), run.plan, run.datasets, movable=False)
        files = [*Path(temporary).iterdir(), *run.workspace.glob(folders.CHECKPOINT_FILE)]
        group.broadcast_files({file.name: file.read_bytes() for file in files})


def _receive_run(folder: Path, group: ProcessGroup) -> TrainingRun:
    if not (files := group.broadcast_files({})):
        raise SystemExit(0)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    plan = read_plan(folder)
    return TrainingRun(folder, folder, plan=plan, datasets=plan.reopen_data(folder))


def _new_plan(request: TrainingRequest, pretrained: Pretrained | None) -> TrainingPlan:
    roots = request.roots
    given = pretrained.settings(request.settings) if pretrained else request.settings
    if not roots and DEFAULT_DATA.is_dir():
        log.info("No --data was given, so this trains on ./data.")
        roots = (DEFAULT_DATA,)
    if not roots and pretrained:
        raise EdgecrackError("--from adapts a model to your images. Name their folder with --data.")
    if not roots:
        log.info("There is no --data and no ./data, so this is a short run on rendered roads.")
        given = {"epochs": RENDERED_EPOCHS, **given, "rendered_share": 0.0}
    settings = resolve_settings(given, request.options, fine_tuning=pretrained is not None)
    return TrainingPlan(settings, roots, crack_values=request.crack_values, pretrained=pretrained)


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


def _check_same_settings(folder: Path, plan: TrainingPlan, request: TrainingRequest) -> None:
    given = request.settings
    began_with = {name: getattr(plan.settings, name) for name in given}
    if request.roots:
        began_with["data"] = ", ".join(map(str, plan.data)) or "rendered roads"
        given = {**given, "data": ", ".join(str(root.resolve()) for root in request.roots)}
    for name, value in given.items():
        if value != began_with[name]:
            raise EdgecrackError(
                f"The run in {folder} began with --{name.replace('_', '-')} {began_with[name]}, "
                f"and cannot continue with {value}. Leave the option out, or start a new run."
            )


def _check_same_sources(
    folder: Path, workspace: Path, *, plan: TrainingPlan, request: TrainingRequest
) -> None:
    if request.crack_values not in (None, plan.crack_values):
        other = "other --crack-values"
    elif request.split_file and not has_same_split(workspace, plan, request.split_file):
        other = f"another split than {request.split_file}"
    elif request.start_from is not None and (
        plan.pretrained is None
        or Pretrained.load(request.start_from).model != plan.pretrained.model
    ):
        other = f"--from {plan.pretrained.model}" if plan.pretrained else "untrained weights"
    else:
        return
    raise EdgecrackError(
        f"The run in {folder} began with {other}. Leave the option out, or start a new run."
    )
