"""What an evaluation leaves to be looked at."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from edgecrack.evaluation.metrics import Confusion
from edgecrack.evaluation.worst import Panel

COLOURS = {"found": (0, 200, 120), "missed": (40, 110, 255), "false alarm": (255, 60, 40)}
COLUMNS = 3


def precision_recall_png(title: str, sweep: Confusion, cut: Confusion, threshold: float) -> bytes:
    figure = Figure(figsize=(6, 6.2), layout="constrained")
    axes = figure.subplots()
    for f1 in np.arange(1, 10) / 10:
        recalls = np.linspace(f1 / (2 - f1), 1, 200)
        axes.plot(recalls, f1 * recalls / (2 * recalls - f1), color="0.88", linewidth=0.8)
        axes.text(1.005, f1 / (2 - f1), f"F1 {f1:.1f}", color="0.5", fontsize=7, va="center")
    # A threshold that draws nothing, or everything, says nothing of the prediction.
    telling = (sweep.hits + sweep.false_alarms > 0) & (sweep.misses + sweep.road > 0)
    axes.plot(sweep.recall[telling], sweep.precision[telling], ".-", label="every 0.01")
    marked = f"threshold {threshold:.3g}: F1 {cut.f1.item():.3f}"
    axes.plot(cut.recall, cut.precision, "k*", markersize=12, label=marked, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="recall", ylabel="precision", title=title)
    axes.legend(loc="lower left")
    return png_of(figure)


def sheet_png(title: str, panels: Sequence[Panel]) -> bytes:
    """Each picture beside its hits, misses and false alarms."""
    columns, rows = min(COLUMNS, len(panels)), -(-len(panels) // COLUMNS)
    aspect = min(1.0, max(len(panel.label) / panel.label.shape[1] for panel in panels))
    figure = Figure(figsize=(6.5 * columns, (3.2 * aspect + 0.4) * rows + 0.8))
    figure.set_layout_engine("constrained")
    for place, panel in enumerate(panels, start=1):
        marked = panel.picture // 2
        regions = panel.mask & panel.label, panel.label & ~panel.mask, panel.mask & ~panel.label
        for region, colour in zip(regions, COLOURS.values(), strict=True):
            marked[region] = colour
        gap = np.full((len(marked), 2, 3), 255, np.uint8)
        axes = figure.add_subplot(rows, columns, place)
        axes.imshow(np.hstack([panel.picture, gap, marked]))
        # Escaped, since the font lacks most scripts.
        name = panel.name.encode("ascii", "backslashreplace").decode()[-50:]
        axes.set_title(f"{name}: {panel.note}", fontsize=9, parse_math=False)
        axes.axis("off")
    keys = [Patch(color=tuple(np.divide(rgb, 255)), label=name) for name, rgb in COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    figure.suptitle(title)
    return png_of(figure)


def png_of(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()
