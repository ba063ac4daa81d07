"""The pictures of an evaluation: the precision-recall curve, and the sheet of the worst images."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from edgecrack.data.samples import resize_label
from edgecrack.evaluation.predictions import EvalImage
from edgecrack.evaluation.scoring import ImageScores
from edgecrack_runtime.arrays import Mask, RgbImage, Size, image_size
from edgecrack_runtime.metrics import Confusion
from edgecrack_runtime.preprocess import resize_box_bilinear

COLOURS = {
    "true positive": (0, 200, 120),
    "false negative": (40, 110, 255),
    "false positive": (255, 60, 40),
}
COLUMNS = 3
PANELS = 12
CRACK_FREE_PANELS = 3
"""Ranked apart: one speck gives such an image a Dice of 0, so they would fill the sheet."""
PANEL_SIDE_PX = 400


@dataclass(frozen=True)
class Panel:
    name: str
    caption: str
    image: RgbImage
    label: Mask
    mask: Mask


class WorstImages:
    """Keeps thumbnails of the images with the lowest scores."""

    def __init__(self) -> None:
        self._cracked: list[tuple[float, Panel]] = []
        self._crack_free: list[tuple[float, Panel]] = []

    def add(self, item: EvalImage, scores: ImageScores) -> None:
        if scores.labelled_px:
            score = scores.pixels.f1.item()
            kept, caption = self._cracked, f"Dice {score:.3f}"
        else:
            fraction = scores.predicted_px / item.prediction.mask.size
            score = -fraction
            kept, caption = self._crack_free, f"no labelled crack, {fraction:.2%} predicted"
        if len(kept) < PANELS or score < kept[-1][0]:
            kept.append((score, _thumbnail(item, caption)))
            kept.sort(key=lambda each: each[0])
            del kept[PANELS:]

    def panels(self) -> list[Panel]:
        crack_free = self._crack_free
        if self._cracked:
            room = max(CRACK_FREE_PANELS, PANELS - len(self._cracked))
            crack_free = [(score, panel) for score, panel in crack_free[:room] if score < 0]
        return [panel for _, panel in self._cracked[: PANELS - len(crack_free)] + crack_free]


def precision_recall_png(title: str, sweep: Confusion, point: Confusion, threshold: float) -> bytes:
    """The curve of `sweep`, with a star at `point`, the confusion matrix at `threshold`."""
    figure = Figure(figsize=(6, 6.2), layout="constrained")
    axes = figure.subplots()
    for f1 in np.arange(1, 10) / 10:
        recalls = np.linspace(f1 / (2 - f1), 1, 200)
        axes.plot(recalls, f1 * recalls / (2 * recalls - f1), color="0.88", linewidth=0.8)
        axes.text(1.005, f1 / (2 - f1), f"F1 {f1:.1f}", color="0.5", fontsize=7, va="center")
    # Thresholds at which no pixel or every pixel is crack say nothing about the prediction.
    shown = (sweep.predicted > 0) & (sweep.false_negatives + sweep.true_negatives > 0)
    axes.plot(sweep.recall[shown], sweep.precision[shown], ".-", label="every 0.01")
    marked = f"threshold {threshold:.3g}: F1 {point.f1.item():.3f}"
    axes.plot(point.recall, point.precision, "k*", markersize=12, label=marked, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="recall", ylabel="precision", title=title)
    axes.legend(loc="lower left")
    return figure_to_png(figure)


def sheet_png(title: str, panels: Sequence[Panel]) -> bytes:
    """Each image beside its true positives, false negatives and false positives."""
    columns, rows = min(COLUMNS, len(panels)), -(-len(panels) // COLUMNS)
    aspect = min(1.0, max(len(panel.label) / panel.label.shape[1] for panel in panels))
    figure = Figure(figsize=(6.5 * columns, (3.2 * aspect + 0.4) * rows + 0.8))
    figure.set_layout_engine("constrained")
    for place, panel in enumerate(panels, start=1):
        marked = panel.image // 2
        regions = panel.mask & panel.label, panel.label & ~panel.mask, panel.mask & ~panel.label
        for region, colour in zip(regions, COLOURS.values(), strict=True):
            marked[region] = colour
        gap = np.full((len(marked), 2, 3), 255, np.uint8)
        axes = figure.add_subplot(rows, columns, place)
        axes.imshow(np.hstack([panel.image, gap, marked]))
        # Escaped, since the font lacks most scripts.
        name = panel.name.encode("ascii", "backslashreplace").decode()[-50:]
        axes.set_title(f"{name}: {panel.caption}", fontsize=9, parse_math=False)
        axes.axis("off")
    keys = [Patch(color=tuple(np.divide(rgb, 255)), label=name) for name, rgb in COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    figure.suptitle(title)
    return figure_to_png(figure)


def figure_to_png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()


def _thumbnail(item: EvalImage, caption: str) -> Panel:
    scored = image_size(item.prediction.label)
    scale = min(1.0, PANEL_SIDE_PX / max(scored))
    size = Size(*(max(1, round(side * scale)) for side in scored))
    return Panel(
        item.name,
        caption,
        image=resize_box_bilinear(item.image, size).astype(np.uint8),
        label=resize_label(item.prediction.label, size),
        mask=resize_label(item.prediction.mask, size),
    )
