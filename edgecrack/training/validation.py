"""Scores on held-out images, at every threshold at once."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from edgecrack.evaluation.metrics import best_miou
from edgecrack.evaluation.protocols import rift_levels
from edgecrack.models import Network
from edgecrack.training.batches import Examples
from edgecrack.training.losses import Loss
from edgecrack_runtime.arrays import RgbImage

THRESHOLDS = tuple(step / 20 for step in range(1, 20))


@dataclass(frozen=True)
class Scores:
    """Of the crack class, pooled over all pixels at the network's input size."""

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


def score(network: Network, examples: Examples, loss_of: Loss) -> dict[float, Scores]:
    device = network.mean.device
    cuts = torch.tensor(THRESHOLDS, device=device).logit()
    hits = torch.zeros(len(THRESHOLDS), dtype=torch.int64, device=device)
    drawn, labelled, loss = torch.zeros_like(hits), 0, 0.0
    for index in range(len(examples)):
        image, label = examples[index]
        logits = predict(network, image)
        crack = torch.from_numpy(label).to(device)[None, None]
        drawn += _counts_above(logits[logits > cuts[0]], cuts)
        hits += _counts_above(logits[crack], cuts)
        labelled += int(label.sum())
        loss += float(loss_of(logits, crack.float()))
    return {
        threshold: Scores(
            threshold=threshold,
            f1=2 * hit / max(1, draw + labelled),
            iou=hit / max(1, draw + labelled - hit),
            precision=hit / max(1, draw),
            recall=hit / max(1, labelled),
            loss=loss / len(examples),
            images=len(examples),
        )
        for threshold, hit, draw in zip(THRESHOLDS, hits.tolist(), drawn.tolist(), strict=True)
    }


def _counts_above(values: Tensor, cuts: Tensor) -> Tensor:
    """One cut at a time: all at once would take 170 bytes a pixel."""
    return torch.stack([(values > cut).sum() for cut in cuts])


def rift_miou(network: Network, examples: Examples) -> float:
    pairs = (examples[index] for index in range(len(examples)))
    return best_miou(
        (rift_levels(predict(network, image)[0, 0].cpu().numpy()), label) for image, label in pairs
    )


def best_of(scores: dict[float, Scores]) -> Scores:
    """The highest F1; among equals, the threshold nearest a half."""
    return max(scores.values(), key=lambda each: (each.f1, -abs(each.threshold - 0.5)))
