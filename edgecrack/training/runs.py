"""From what the user asks for to a run: its folder, its plan and its data."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgecrack import folders
from edgecrack.data.crack_values import CrackValues
from edgecrack.data.dataset import Dataset
from edgecrack.training.origin import Origin
from edgecrack.training.plan import RENDERED_EPOCHS, Plan, has_same_split, read_plan, write_plan
from edgecrack.training.preflight import check_shares, checked_settings
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.store import CARD_FILE

log = logging.getLogger(__name__)

DEFAULT_DATA = Path("data")

Run = tuple[Path, Plan, list[Dataset]]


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


def new_run(out: Path | None, request: Request, processes: int, overwrite: bool) -> Run:
    if out and _is_unfinished(out) and not overwrite:
        raise EdgecrackError(
            f"{out} holds an unfinished run. Pass --resume to go on with it, or "
            "--overwrite to replace it."
        )
    origin = None if request.start_from is None else Origin.of(request.start_from)
    if origin and out and str(out.resolve()) == origin.model:
        raise EdgecrackError(f"{out} holds the model that --from names. Choose another --out.")
    folders.check_output(out, folders.MODEL_FILES, overwrite)
    plan = _new_plan(request, origin)
    check_shares(plan.settings, processes)
    if request.split_file and len(plan.data) != 1:
        raise EdgecrackError("--split-file goes with exactly one --data folder.")
    datasets = plan.open_data([request.split_file] * len(plan.data))
    folder = folders.claim_output(out, folders.RUNS, folders.MODEL_FILES, overwrite)
    write_plan(folder, plan, datasets)
    return folder, plan, datasets


def resumed_run(out: Path | None, request: Request, processes: int) -> Run:
    folder = _unfinished_run(out)
    plan = read_plan(folder)
    _check_same_settings(folder, plan, request)
    _check_same_sources(folder, plan, request)
    check_shares(plan.settings, processes)
    return folder, plan, plan.reopen_data(folder)


def _new_plan(request: Request, origin: Origin | None) -> Plan:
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
    return Plan(settings, roots, request.crack_values, origin)


def _is_unfinished(folder: Path) -> bool:
    return (folder / folders.PLAN_FILE).is_file() and (
        (folder / folders.CHECKPOINT_FILE).is_file() or not (folder / CARD_FILE).is_file()
    )


def _unfinished_run(out: Path | None) -> Path:
    for folder in [out] if out else reversed(folders.numbered_folders(folders.RUNS)):
        if _is_unfinished(folder):
            return folder
    raise EdgecrackError(
        f"There is no unfinished run in {out or folders.RUNS} to resume. Name its folder with "
        "--out, or leave out --resume to start a new one."
    )


def _check_same_settings(folder: Path, plan: Plan, request: Request) -> None:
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


def _check_same_sources(folder: Path, plan: Plan, request: Request) -> None:
    if request.crack_values not in (None, plan.crack_values):
        other = "other --crack-values"
    elif request.split_file and not has_same_split(folder, plan, request.split_file):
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
