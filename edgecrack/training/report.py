"""The files that show how a run went: its history, its curves, and a sheet of predictions."""

import csv
import io
from collections.abc import Sequence
from dataclasses import astuple, fields
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from edgecrack.evaluation.plots import Panel, figure_to_png, sheet_png
from edgecrack.models import Network
from edgecrack.training.batches import ResizedSamples
from edgecrack.training.state import EpochMetrics, TrainingState
from edgecrack.training.validation import predict
from edgecrack_runtime.files import write_atomically
from edgecrack_runtime.preprocess import to_logit

SHEET_IMAGES = 12


def write_report(folder: Path, state: TrainingState, val: ResizedSamples) -> None:
    """Call this while the network holds the best epoch's weights."""
    best = state.best_epoch
    write_atomically(folder / "history.csv", _history_csv(state.history))
    write_atomically(folder / "curves.png", _curves_png(state.history, best))
    sheet = _predictions_png(state.network, val, best.threshold)
    write_atomically(folder / "predictions.png", sheet)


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


def _predictions_png(network: Network, val: ResizedSamples, threshold: float) -> bytes:
    """Evenly spaced validation images, each beside its prediction and its errors."""
    panels = []
    for index in np.unique(np.linspace(0, len(val) - 1, SHEET_IMAGES).astype(int)).tolist():
        image, label = val[index]
        mask = (predict(network, image)[0, 0] > to_logit(threshold)).cpu().numpy()
        name = val.samples[index].name
        panels.append(Panel(name, "validation", image=image, label=label, mask=mask))
    return sheet_png(f"At the threshold {threshold:g}", panels)
