"""Carries out a run, from its plan to a model folder: the weights, the card and the report."""

import csv
import io
import logging
from collections.abc import Sequence
from dataclasses import asdict, astuple, fields

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from edgecrack.data.dataset import Dataset, rendered_dataset
from edgecrack.evaluation.plots import Panel, figure_to_png, sheet_png
from edgecrack.io.folders import CHECKPOINT_FILE
from edgecrack.models import Network, has_encoder, licence_notice
from edgecrack.models.weights import save_model
from edgecrack.training.batches import BatchLoader, ResizedSamples
from edgecrack.training.distributed import ProcessGroup, autocast_dtype
from edgecrack.training.loop import fit
from edgecrack.training.losses import Loss
from edgecrack.training.runs import TrainingRun
from edgecrack.training.state import EpochMetrics, resolve_architecture, resolve_preprocessing
from edgecrack.training.validation import predict, score_thresholds
from edgecrack_runtime.card import Card, TrainingData
from edgecrack_runtime.files import write_atomically
from edgecrack_runtime.preprocess import to_logit

log = logging.getLogger(__name__)

MIN_VALIDATION_IMAGES = 2
SHEET_IMAGES = 12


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
            **_count_model_labels(datasets),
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
    write_atomically(folder / "history.csv", _history_csv(state.history))
    write_atomically(folder / "curves.png", _curves_png(state.history, best))
    write_atomically(folder / "predictions.png", _sheet_png(state.network, val, best.threshold))
    save_model(folder, state.network, card)
    return card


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


def _count_model_labels(datasets: Sequence[Dataset]) -> dict[str, dict[str, int]]:
    """The card says so if a model drew some of the labels behind its weights or its scores."""
    counts = {
        part: sum(s.name in each.model_labelled for each in datasets for s in getattr(each, part))
        for part in ("train", "val", "test")
    }
    return {"model_labelled": counts} if any(counts.values()) else {}


def _history_csv(history: Sequence[EpochMetrics]) -> bytes:
    text = io.StringIO()
    header = [each.name for each in fields(EpochMetrics)]
    csv.writer(text).writerows([header, *map(astuple, history)])
    return text.getvalue().encode()


def _curves_png(history: Sequence[EpochMetrics], chosen: EpochMetrics) -> bytes:
    figure = Figure(figsize=(10, 4), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    epochs = [epoch.epoch for epoch in history]
    training = np.array([epoch.train_loss for epoch in history], float)  # None is left out.
    losses.plot(epochs, training, ".-", label="training")
    losses.plot(epochs, [epoch.val_loss for epoch in history], ".-", label="validation")
    xlabel = "epoch (0: the starting weights)" if epochs[0] == 0 else "epoch"
    losses.set(xlabel=xlabel, title="Loss")
    scores.plot(epochs, [epoch.score for epoch in history], ".-C1")
    scores.plot(chosen.epoch, chosen.score, "k*", markersize=12, label="chosen")
    scores.set(xlabel=xlabel, title=f"Validation {chosen.score_name}")
    for axes in (losses, scores):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        axes.legend()
    return figure_to_png(figure)


def _sheet_png(network: Network, val: ResizedSamples, threshold: float) -> bytes:
    """Evenly spaced validation images, each beside its prediction and its errors."""
    panels = []
    for index in np.unique(np.linspace(0, len(val) - 1, SHEET_IMAGES).astype(int)).tolist():
        image, label = val[index]
        mask = (predict(network, image)[0, 0] > to_logit(threshold)).cpu().numpy()
        name = val.samples[index].name
        panels.append(Panel(name, "validation", image=image, label=label, mask=mask))
    return sheet_png(f"At the threshold {threshold:g}", panels)
