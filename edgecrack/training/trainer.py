"""From a plan to a whole model folder."""

import csv
import io
import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, astuple, fields
from pathlib import Path

from edgecrack.data.dataset import rendered_dataset
from edgecrack.io.folders import CHECKPOINT_FILE
from edgecrack.models import has_encoder, licence_of
from edgecrack.models.weights import save_model
from edgecrack.training.batches import Batches, Examples
from edgecrack.training.checkpoint import Epoch
from edgecrack.training.devices import compute_type
from edgecrack.training.distributed import ProcessGroup
from edgecrack.training.initialization import architecture_of, preprocessing_of
from edgecrack.training.loop import fit
from edgecrack.training.losses import Loss
from edgecrack.training.plan import read_plan, write_plan
from edgecrack.training.plots import draw_curves, draw_predictions
from edgecrack.training.runs import Run
from edgecrack.training.validation import score
from edgecrack_runtime.card import Card, TrainingData
from edgecrack_runtime.files import write_atomically

log = logging.getLogger(__name__)

FEWEST_TO_VALIDATE = 2


def train_to_the_end(run: Run, team: ProcessGroup) -> Card | None:
    """Only the team's leader writes the model, into the run's workspace, and gets its card."""
    folder, plan, datasets = run.workspace, run.plan, run.datasets
    settings, origin = plan.settings, plan.origin
    chosen, preprocessing = architecture_of(settings), preprocessing_of(settings)
    train, val, test = (
        Examples([sample for each in datasets for sample in getattr(each, part)], preprocessing)
        for part in ("train", "val", "test")
    )
    precision = str(compute_type(team.device, settings.mixed_precision)).removeprefix("torch.")
    if team.leads:
        _announce(run, team, precision)
    roads = rendered_dataset(settings.seed, images=400)
    batches = Batches(train, Examples(roads.train, preprocessing), settings)

    state = fit(plan, batches, val, team, folder / CHECKPOINT_FILE)
    if not team.leads:
        return None

    best = state.best_epoch
    state.network.body.load_state_dict(state.best_weights)
    sources = [*datasets, roads] if settings.rendered_share else datasets
    own = [TrainingData(d.name, len(d.train), d.root is None, d.licence) for d in sources]
    if best.epoch == 0:  # The starting weights have learnt nothing from this run's images.
        own = []
    card = Card(
        chosen,
        preprocessing,
        best.threshold,
        licence=licence_of(chosen),
        # What the starting weights learnt from keeps its credit, and its terms.
        training_data=tuple(dict.fromkeys([*own, *(origin.card.training_data if origin else ())])),
        training={
            **asdict(settings),
            "encoder_weights": settings.encoder_weights if has_encoder(chosen) else "none",
            "from_weights_sha256": origin and origin.card.weights_sha256,
            "best_epoch": best.epoch,
            "precision": precision,
        },
        metrics={
            name: asdict(score(state.network, part, Loss(settings))[best.threshold])
            for name, part in (("val", val), ("test", test))
            if len(part)
        },
    )
    if origin and best.epoch == 0:
        trained = max(epoch.score for epoch in state.history[1:])
        log.warning(
            f"Fine-tuning did not improve {origin.model}: its validation {best.score_name} is "
            f"{best.score:.3f}, and the best epoch's {trained:.3f}. The starting weights are kept."
        )
    _write_history(folder / "history.csv", state.history)
    draw_curves(folder / "curves.png", state.history, best)
    draw_predictions(folder / "predictions.png", state.network, val, best.threshold)
    save_model(folder, state.network, card)
    return card


def _announce(run: Run, team: ProcessGroup, precision: str) -> None:
    folder, plan, datasets, settings = run.folder, run.plan, run.datasets, run.plan.settings
    where = f"{team.device}" + (f" ({team.size} processes)" if team.size > 1 else "")
    log.info(f"Training {settings.arch} into {folder}, with PyTorch on {where} in {precision}.")
    if run.workspace != folder:
        log.info(f"The model in {folder} stays in use until the new one is finished.")
    if plan.origin:
        log.info(f"It starts from the weights of {plan.origin.model}.")
    for each in datasets:
        log.info(
            f"{each.name}: {len(each.train)} training, {len(each.val)} validation and "
            f"{len(each.test)} test images (layout: {each.layout}; split: {each.split_origin})."
        )
    if plan.origin and sum(len(each.val) for each in datasets) < FEWEST_TO_VALIDATE:
        log.warning(
            "One validation image chooses the epoch and the threshold, so the result may be worse "
            f"than {plan.origin.model}. Label 20 images or more, or compare the two with `eval`."
        )
    if settings.rendered_share:
        log.info(f"{settings.rendered_share:.0%} of the crops come from rendered roads.")
    if licence := licence_of(architecture_of(settings)):
        log.warning(licence)


def _write_history(path: Path, history: Sequence[Epoch]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([[each.name for each in fields(Epoch)], *map(astuple, history)])
    write_atomically(path, text.getvalue().encode())


# How the other processes of a team learn what the leader has planned.


def brief(team: ProcessGroup, run: Run) -> None:
    """Sends the plan, the split and any checkpoint."""
    if team.size == 1:
        return
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as temporary:
        write_plan(Path(temporary), run.plan, run.datasets, movable=False)
        files = [*Path(temporary).iterdir(), *run.workspace.glob(CHECKPOINT_FILE)]
        team.from_leader({file.name: file.read_bytes() for file in files})


@contextmanager
def or_dismiss(team: ProcessGroup) -> Iterator[None]:
    """If the leader fails in here, the others get an empty briefing, and end without a word."""
    try:
        yield
    except Exception:
        if team.size > 1:
            team.from_leader({})
        raise


def follow(team: ProcessGroup) -> None:
    """Trains beside the leader, and leaves nothing behind."""
    if not (files := team.from_leader({})):
        return
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as temporary:
        folder = Path(temporary)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        plan = read_plan(folder)
        train_to_the_end(Run(folder, folder, plan, plan.reopen_data(folder)), team)
