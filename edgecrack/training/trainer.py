"""Carries out a run, from its plan to a complete model, on rank 0 and on the other ranks."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from edgecrack.data.dataset import Dataset, rendered_dataset
from edgecrack.io.folders import CHECKPOINT_FILE
from edgecrack.models import has_encoder, licence_notice
from edgecrack.models.weights import save_model
from edgecrack.training.batches import BatchLoader, ResizedSamples
from edgecrack.training.distributed import ProcessGroup, autocast_dtype
from edgecrack.training.loop import fit
from edgecrack.training.losses import Loss
from edgecrack.training.plan import read_plan, write_plan
from edgecrack.training.report import write_report
from edgecrack.training.runs import TrainingRun
from edgecrack.training.state import resolve_architecture, resolve_preprocessing
from edgecrack.training.validation import score_thresholds
from edgecrack_runtime.card import Card, TrainingData

log = logging.getLogger(__name__)

MIN_VALIDATION_IMAGES = 2


def train_model(run: TrainingRun, group: ProcessGroup) -> Card | None:
    """Rank 0 writes the model into the run's workspace and returns its card. Others return None."""
    folder, plan, datasets = run.workspace, run.plan, run.datasets
    settings, pretrained = plan.settings, plan.pretrained
    arch, preprocessing = resolve_architecture(settings), resolve_preprocessing(settings)
    train, val, test = (
        ResizedSamples(
            [sample for each in datasets for sample in getattr(each, part)], preprocessing
        )
        for part in ("train", "val", "test")
    )
    precision = str(autocast_dtype(group.device, settings.mixed_precision)).removeprefix("torch.")
    if group.is_main:
        _log_run(run, group, precision)
    roads = rendered_dataset(settings.seed, images=400)
    batches = BatchLoader(train, ResizedSamples(roads.train, preprocessing), settings)

    state = fit(plan, batches, val, group=group, checkpoint=folder / CHECKPOINT_FILE)
    if not group.is_main:
        return None

    best = state.best_epoch
    state.network.body.load_state_dict(state.best_weights)
    card = Card(
        architecture=arch,
        preprocessing=preprocessing,
        threshold=best.threshold,
        licence=licence_notice(arch),
        training_data=_credit_training_data(run, roads, best.epoch),
        training={
            **asdict(settings),
            "encoder_weights": settings.encoder_weights if has_encoder(arch) else "none",
            "from_weights_sha256": pretrained and pretrained.card.weights_sha256,
            "best_epoch": best.epoch,
            "precision": precision,
        },
        metrics={
            name: asdict(score_thresholds(state.network, part, Loss(settings))[best.threshold])
            for name, part in (("val", val), ("test", test))
            if len(part)
        },
    )
    if pretrained and best.epoch == 0:
        trained = max(epoch.score for epoch in state.history[1:])
        log.warning(
            f"Fine-tuning did not improve {pretrained.model}: its validation {best.score_name} is "
            f"{best.score:.3f}, and the best epoch's {trained:.3f}. The starting weights are kept."
        )
    write_report(folder, state, val)
    save_model(folder, state.network, card)
    return card


def broadcast_run(group: ProcessGroup, run: TrainingRun) -> None:
    """Sends the plan, the split and any checkpoint from rank 0 to the other ranks."""
    if group.world_size == 1:
        return
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as temporary:
        write_plan(Path(temporary), run.plan, run.datasets, movable=False)
        files = [*Path(temporary).iterdir(), *run.workspace.glob(CHECKPOINT_FILE)]
        group.broadcast_files({file.name: file.read_bytes() for file in files})


@contextmanager
def release_workers_on_error(group: ProcessGroup) -> Iterator[None]:
    """If rank 0 fails in here, it broadcasts no files, and the other ranks exit silently."""
    try:
        yield
    except Exception:
        if group.world_size > 1:
            group.broadcast_files({})
        raise


def train_as_worker(group: ProcessGroup) -> None:
    """Receives the run from rank 0 and trains with it, in a temporary folder."""
    if not (files := group.broadcast_files({})):
        return
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as temporary:
        folder = Path(temporary)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        plan = read_plan(folder)
        train_model(
            TrainingRun(folder, folder, plan=plan, datasets=plan.reopen_data(folder)), group
        )


def _log_run(run: TrainingRun, group: ProcessGroup, precision: str) -> None:
    folder, plan, datasets, settings = run.folder, run.plan, run.datasets, run.plan.settings
    where = f"{group.device}" + (f" ({group.world_size} processes)" if group.world_size > 1 else "")
    log.info(f"Training {settings.arch} into {folder}, with PyTorch on {where} in {precision}.")
    if run.workspace != folder:
        log.info(f"The model in {folder} stays in use until the new one is finished.")
    if plan.pretrained:
        log.info(f"It starts from the weights of {plan.pretrained.model}.")
    for each in datasets:
        log.info(
            f"{each.name}: {len(each.train)} training, {len(each.val)} validation and "
            f"{len(each.test)} test images (format: {each.format}; split: {each.split_origin})."
        )
    if plan.pretrained and sum(len(each.val) for each in datasets) < MIN_VALIDATION_IMAGES:
        log.warning(
            "One validation image chooses the epoch and the threshold, so the result may be worse "
            f"than {plan.pretrained.model}. Label 20 images or more, or compare the two with "
            "`eval`."
        )
    if settings.rendered_share:
        log.info(f"{settings.rendered_share:.0%} of the crops come from rendered roads.")
    if licence := licence_notice(resolve_architecture(settings)):
        log.warning(licence)


def _credit_training_data(
    run: TrainingRun, roads: Dataset, best_epoch: int
) -> tuple[TrainingData, ...]:
    """The data of the starting weights keeps its credit and its licence on the new card."""
    used = [*run.datasets, roads] if run.plan.settings.rendered_share else run.datasets
    credited = [
        TrainingData(each.name, len(each.train), rendered=each.root is None, licence=each.licence)
        for each in used
        if best_epoch > 0  # Epoch 0 has learnt nothing from this run's images.
    ]
    if run.plan.pretrained:
        credited += run.plan.pretrained.card.training_data
    return tuple(dict.fromkeys(credited))
