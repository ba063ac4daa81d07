"""Scores on held-out images, at every threshold at once."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from edgecrack.evaluation.metrics import best_miou
from edgecrack.evaluation.protocols import rift_levels
from edgecrack.models import Network
from edgecrack.training.batches import ResizedSamples
from edgecrack.training.losses import Loss
from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.metrics import Confusion

THRESHOLDS = tuple(step / 20 for step in range(1, 20))


@dataclass(frozen=True)
class PixelScores:
    """Scores of the crack class, pooled over all pixels at the network's input size."""

    threshold: float
    f1: float
    iou: float
    precision: float
    recall: float
    loss: float
    images: int


def predict(network: Network, image: RgbImage) -> Tensor:
    """Logits at the image's size, 1×1×H×W."""
    batch = torch.from_numpy(image).to(network.mean.device).permute(2, 0, 1)[None].float()
    with torch.inference_mode():
        return functional.interpolate(network.eval()(batch), image.shape[:2], mode="bilinear")


def score_thresholds(
    network: Network, samples: ResizedSamples, loss_fn: Loss
) -> dict[float, PixelScores]:
    """The scores at each of THRESHOLDS. Pixels are counted on the network's device."""
    device = network.mean.device
    thresholds = torch.tensor(THRESHOLDS, device=device).logit()
    pixels, loss = Confusion.zeros(len(THRESHOLDS)), 0.0
    for index in range(len(samples)):
        image, label = samples[index]
        logits = predict(network, image)
        crack = torch.from_numpy(label).to(device)[None, None]
        pixels += Confusion.from_totals(
            true_positives=_count_above(logits[crack], thresholds),
            predicted=_count_above(logits[logits > thresholds[0]], thresholds),
            labelled=int(label.sum()),
            pixels=label.size,
        )
        loss += float(loss_fn(logits, crack.float()))
    return {
        threshold: PixelScores(
            threshold=threshold,
            f1=float(pixels.f1[index]),
            iou=float(pixels.iou[index]),
            precision=float(pixels.precision[index]),
            recall=float(pixels.recall[index]),
            loss=loss / len(samples),
            images=len(samples),
        )
        for index, threshold in enumerate(THRESHOLDS)
    }


def rift_miou(network: Network, samples: ResizedSamples) -> float:
    pairs = (samples[index] for index in range(len(samples)))
    return best_miou(
        (rift_levels(predict(network, image)[0, 0].cpu().numpy()), label) for image, label in pairs
    )


def best_scores(scores: dict[float, PixelScores]) -> PixelScores:
    """The highest F1; among equals, the threshold nearest a half."""
    return max(scores.values(), key=lambda each: (each.f1, -abs(each.threshold - 0.5)))


def _count_above(logits: Tensor, thresholds: Tensor) -> list[int]:
    """One threshold at a time, because all at once would take 170 bytes a pixel."""
    return torch.stack([(logits > threshold).sum() for threshold in thresholds]).tolist()
