"""The scores of one image, and their accumulation over a set of images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from edgecrack.evaluation import metrics
from edgecrack.evaluation.metrics import THRESHOLDS
from edgecrack.evaluation.protocols import Prediction, Protocol
from edgecrack_runtime.metrics import Confusion, PrecisionRecall, Ratio, Scores, match_skeletons
from edgecrack_runtime.topology import centreline

MEANS = ("miou", "ods", "ois", "dice", "iou", "cldice", "hausdorff", "skeleton_f1", "connectivity")


@dataclass(frozen=True)
class ImageScores:
    pixels: Confusion
    """At the protocol's one threshold."""
    sweep: Confusion
    """At each of THRESHOLDS."""
    cldice: float
    hausdorff_px: float
    skeleton: PrecisionRecall
    segments: Ratio
    centreline: PrecisionRecall

    @property
    def labelled_px(self) -> int:
        return int(self.pixels.labelled.item())

    @property
    def predicted_px(self) -> int:
        return int(self.pixels.predicted.item())

    def as_dict(self) -> dict[str, float]:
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


def score_image(prediction: Prediction, protocol: Protocol) -> ImageScores:
    mask, label = prediction.mask, prediction.label
    skeletons = {
        skeletonize: (skeletonize(mask), skeletonize(label))
        for skeletonize in {centreline, protocol.skeleton, protocol.cldice_skeleton}
    }
    return ImageScores(
        pixels=Confusion.from_masks(mask, label),
        sweep=metrics.sweep_thresholds(prediction.bins, label),
        cldice=match_skeletons(skeletons[protocol.cldice_skeleton], (mask, label)).f1,
        hausdorff_px=metrics.hausdorff_px(mask, label),
        skeleton=metrics.skeleton_match(*skeletons[protocol.skeleton]),
        segments=metrics.preserved_segments(*skeletons[protocol.skeleton]),
        centreline=metrics.centreline_match(*skeletons[centreline]),
    )


@dataclass(frozen=True)
class CrackFree:
    """False positives on the images without a labelled crack. The fields are JSON keys."""

    images: int
    with_false_alarms: int
    false_alarm_fraction: float | None
    """The false positive pixels, as a fraction of all pixels of these images."""


class ScoreAccumulator:
    """Pools and averages the scores of images, in constant memory."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self.images = self.averaged_images = 0
        self.pixels = Confusion.zeros()
        self.sweep = Confusion.zeros(len(THRESHOLDS))
        # For each of MEANS, the sums over images: at one threshold, or at each.
        self._sums: dict[str, Scores] = {name: np.zeros(1) for name in MEANS}
        self._squares = dict(self._sums)
        self._skeleton = self._centreline = PrecisionRecall()
        self._segments = self._false_positive_images = self._false_positive_px = Ratio()

    def add(self, scores: ImageScores) -> None:
        self.images += 1
        self.pixels += scores.pixels
        self.sweep += scores.sweep
        self._skeleton += scores.skeleton
        self._centreline += scores.centreline
        self._segments += scores.segments
        if not scores.labelled_px:
            self._false_positive_images += Ratio(int(scores.predicted_px > 0), 1)
            pixels = scores.predicted_px + scores.pixels.true_negatives.item()
            self._false_positive_px += Ratio(scores.predicted_px, pixels)
        if self._protocol.counts_in_means(scores.labelled_px):
            self.averaged_images += 1
            for_miou = scores.sweep if self._protocol.rift_scoring else scores.pixels
            values: dict[str, ArrayLike] = {"miou": for_miou.miou, "ods": scores.sweep.f1}
            values.update(scores.as_dict())
            for name in MEANS:
                self._sums[name] = self._sums[name] + np.asarray(values[name])
                self._squares[name] = self._squares[name] + np.square(values[name])

    def metrics(self) -> dict[str, float | None]:
        """All None if there was no image to average."""
        pooled = self.sweep if self._protocol.rift_scoring else self.pixels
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
        count = max(1, self.averaged_images)
        for name, sums in self._sums.items():
            best = sums.argmax()
            mean, square = float(sums[best] / count), self._squares[name][best] / count
            metrics[name], metrics[f"{name}_std"] = mean, float(np.sqrt(max(0.0, square - mean**2)))
        return {name: value if self.averaged_images else None for name, value in metrics.items()}

    def best_thresholds(self) -> dict[str, float]:
        """For the metrics that choose their threshold on the images that they score."""
        best = {"ods": self._sums["ods"].argmax()} if self.averaged_images else {}
        if self._protocol.rift_scoring:
            best |= {"miou": self._sums["miou"].argmax(), "f1": self.sweep.f1.argmax()}
        return {name: THRESHOLDS[index] for name, index in best.items()}

    def crack_free(self) -> CrackFree:
        images = self._false_positive_images
        return CrackFree(
            images.whole, images.part, float(self._false_positive_px) if images.whole else None
        )
