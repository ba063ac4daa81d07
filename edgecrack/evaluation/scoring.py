"""The scores of one image, and their sums over a set."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from edgecrack.evaluation import metrics
from edgecrack.evaluation.metrics import THRESHOLDS, Confusion, Figures, Match, Share, confusion
from edgecrack.evaluation.protocols import Drawing, Protocol
from edgecrack_runtime.topology import centreline

MEANS = ("miou", "ods", "ois", "dice", "iou", "cldice", "hausdorff", "skeleton_f1", "connectivity")


@dataclass(frozen=True)
class ImageScores:
    pixels: Confusion
    """At the protocol's one threshold."""
    sweep: Confusion
    cldice: float
    hausdorff_px: float
    skeleton: Match
    segments: Share
    centreline: Match

    @property
    def labelled_px(self) -> int:
        return int((self.pixels.hits + self.pixels.misses).item())

    @property
    def drawn_px(self) -> int:
        return int((self.pixels.hits + self.pixels.false_alarms).item())

    def figures(self) -> dict[str, float]:
        return {
            "precision": self.pixels.precision.item(),
            "recall": self.pixels.recall.item(),
            "dice": self.pixels.f1.item(),
            "iou": self.pixels.iou.item(),
            "ois": float(self.sweep.f1.max()),
            "cldice": self.cldice,
            "hausdorff": self.hausdorff_px,
            "skeleton_f1": self.skeleton.f1,
            "connectivity": float(self.segments),
            "centreline_f1": self.centreline.f1,
        }


def score(drawing: Drawing, protocol: Protocol) -> ImageScores:
    mask, label = drawing.mask, drawing.label
    lines = {
        thin: (thin(mask), thin(label))
        for thin in {centreline, protocol.skeleton, protocol.cldice_skeleton}
    }
    return ImageScores(
        pixels=confusion(mask.astype(np.uint8), label, thresholds=1),
        sweep=confusion(drawing.grades, label),
        cldice=metrics.cldice(mask, label, *lines[protocol.cldice_skeleton]),
        hausdorff_px=metrics.hausdorff_px(mask, label),
        skeleton=metrics.skeleton_match(*lines[protocol.skeleton]),
        segments=metrics.preserved_segments(*lines[protocol.skeleton]),
        centreline=metrics.centreline_match(*lines[centreline]),
    )


@dataclass(frozen=True)
class CrackFree:
    """The images without a labelled crack."""

    images: int
    with_false_alarms: int
    false_alarm_fraction: float | None
    """Of all their pixels."""


class _Mean:
    """Over images, of a figure at one threshold or at each."""

    def __init__(self) -> None:
        self._count = 0
        self._sums: Figures = np.zeros(1)
        self._squares: Figures = np.zeros(1)

    def add(self, figures: ArrayLike) -> None:
        self._count += 1
        self._sums = self._sums + np.asarray(figures)
        self._squares = self._squares + np.square(figures)

    @property
    def best(self) -> int:
        return int(self._sums.argmax())

    def mean_and_std(self) -> tuple[float, float]:
        """At the best threshold."""
        count = max(1, self._count)
        mean, square = float(self._sums[self.best] / count), self._squares[self.best] / count
        return mean, float(np.sqrt(max(0.0, square - mean**2)))


class Tally:
    """Takes the same memory however many images are added."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self.images = self.averaged_images = 0
        self.pixels = Confusion(*np.zeros((4, 1), np.int64))
        self.sweep = Confusion(*np.zeros((4, len(THRESHOLDS)), np.int64))
        self._means: defaultdict[str, _Mean] = defaultdict(_Mean)
        self._skeleton = self._centreline = Match()
        self._segments = self._alarmed_images = self._alarmed_px = Share()

    def add(self, scores: ImageScores) -> None:
        self.images += 1
        self.pixels += scores.pixels
        self.sweep += scores.sweep
        self._skeleton += scores.skeleton
        self._centreline += scores.centreline
        self._segments += scores.segments
        if not scores.labelled_px:
            self._alarmed_images += Share(int(scores.drawn_px > 0), 1)
            self._alarmed_px += Share(scores.drawn_px, scores.drawn_px + scores.pixels.road.item())
        if self._protocol.averages(scores.labelled_px):
            self.averaged_images += 1
            for_miou = scores.sweep if self._protocol.as_rift else scores.pixels
            figures: dict[str, ArrayLike] = {"miou": for_miou.miou, "ods": scores.sweep.f1}
            figures.update(scores.figures())
            for name in MEANS:
                self._means[name].add(figures[name])

    def metrics(self) -> dict[str, float | None]:
        """All None if there was no image to average."""
        pooled = self.sweep if self._protocol.as_rift else self.pixels
        best = pooled.f1.argmax()
        metrics = {
            "f1": float(pooled.f1[best]),
            "precision": float(pooled.precision[best]),
            "recall": float(pooled.recall[best]),
            "skeleton_f1_micro": self._skeleton.f1,
            "connectivity_global": float(self._segments),
            "centreline_f1": self._centreline.f1,
            "centreline_precision": float(self._centreline.precision),
            "centreline_recall": float(self._centreline.recall),
        }
        for name in MEANS:
            metrics[name], metrics[f"{name}_std"] = self._means[name].mean_and_std()
        return {name: value if self.averaged_images else None for name, value in metrics.items()}

    def best_thresholds(self) -> dict[str, float]:
        """Of the metrics that choose theirs on the very images that they score."""
        best = {"ods": self._means["ods"].best} if self.averaged_images else {}
        if self._protocol.as_rift:
            best |= {"miou": self._means["miou"].best, "f1": int(self.sweep.f1.argmax())}
        return {name: THRESHOLDS[index] for name, index in best.items()}

    def crack_free(self) -> CrackFree:
        images = self._alarmed_images
        return CrackFree(
            images.whole, images.part, float(self._alarmed_px) if images.whole else None
        )
