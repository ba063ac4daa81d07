"""The plot of accuracy against FPS."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from edgecrack.evaluation.pictures import png_of
from study_tables import PAGES

PEER = "yolo26n-sem"
PLOT = PAGES[0].with_name("frontier.png")


def draw(points: Mapping[str, Mapping[str, Any]]) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, score in zip(figure.subplots(1, 2), ("mIoU", "clDice"), strict=True):
        for name, point in points.items():
            place = point["fps"], 100 * point[score.lower()]
            colour = "C3" if name == "rift-e" else "0.3" if name == PEER else "C0"
            axes.plot(*place, "s" if name == PEER else "o", color=colour)
            axes.annotate(name, place, (0, 7), textcoords="offset points", ha="center", c=colour)
        axes.set(xscale="log", xlabel="FPS on 1080p video, on a CPU", ylabel=f"{score}, %")
        axes.set_xticks([1, 2, 5, 10, 20, 50, 100, 200])
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.autoscale()
        axes.margins(0.15)
        axes.grid(alpha=0.3)
    figure.suptitle("DeepCrack's test list, after about the same training time from scratch")
    PLOT.write_bytes(png_of(figure))
