"""What a run leaves to be looked at: its curves, and a sheet of predictions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from edgecrack.evaluation.plots import png_of, sheet_png
from edgecrack.evaluation.worst import Panel
from edgecrack.models import Network
from edgecrack.training.batches import Examples
from edgecrack.training.checkpoint import Epoch
from edgecrack.training.validation import predict
from edgecrack_runtime.files import write_atomically
from edgecrack_runtime.preprocess import to_logit

SHEET_IMAGES = 12


def draw_curves(path: Path, history: Sequence[Epoch], chosen: Epoch) -> None:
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
    write_atomically(path, png_of(figure))


def draw_predictions(path: Path, network: Network, examples: Examples, threshold: float) -> None:
    """Evenly spaced validation images, each beside its hits, misses and false alarms."""
    panels = []
    for index in np.unique(np.linspace(0, len(examples) - 1, SHEET_IMAGES).astype(int)).tolist():
        image, label = examples[index]
        drawn = (predict(network, image)[0, 0] > to_logit(threshold)).cpu().numpy()
        panels.append(Panel(examples.samples[index].name, "validation", image, label, drawn))
    write_atomically(path, sheet_png(f"At the threshold {threshold:g}", panels))
