"""The ways to score a prediction: at which size, at which threshold, and over which images."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgecrack.data.samples import preprocess_label
from edgecrack.evaluation.metrics import (
    Bins,
    GreyLevels,
    bin_levels,
    bin_logits,
    resize_bins,
    rift_skeleton,
    soft_skeleton,
)
from edgecrack_runtime.arrays import Floats, Mask, image_size
from edgecrack_runtime.card import Card
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import logits_to_mask, resize_bilinear, resize_mask
from edgecrack_runtime.topology import centreline


@dataclass(frozen=True)
class Prediction:
    """A predicted mask with its label, both at the size at which they are scored."""

    label: Mask
    mask: Mask
    """At the protocol's threshold."""
    bins: Bins


@dataclass(frozen=True)
class Protocol:
    name: str
    threshold: float = 0.5
    as_deployed: bool = False
    """Whether a model is scored at its card's threshold and at the label's own size."""
    rift_scoring: bool = False
    """Whether logits are scaled by their maximum, and mIoU and F1 use their best thresholds."""
    averages_crack_free: bool = True
    """Whether images without a labelled crack, which can only score 0, count in the means."""
    skeleton: Callable[[Mask], Mask] = centreline
    """For Skeleton F1 and connectivity."""
    cldice_skeleton: Callable[[Mask], Mask] = centreline

    def threshold_for(self, card: Card) -> float:
        return card.threshold if self.as_deployed else self.threshold

    def counts_in_means(self, labelled_px: int) -> bool:
        return labelled_px > 0 or self.averages_crack_free

    def from_levels(self, levels: GreyLevels, label: Mask) -> Prediction:
        is_crack = np.arange(256) / 255 > self.threshold
        return Prediction(label, is_crack[levels], bin_levels(levels))

    def from_probabilities(self, probabilities: Floats, label: Mask, card: Card) -> Prediction:
        """For a large image that is segmented at several scales. Takes the finest scale's map."""
        size, mask = image_size(label), probabilities > self.threshold_for(card)
        with np.errstate(divide="ignore"):
            bins = bin_logits(np.log(probabilities) - np.log1p(-probabilities))
        return Prediction(label, resize_mask(mask, size), resize_bins(bins, size))

    def from_logits(self, logits: Floats, label: Mask, card: Card) -> Prediction:
        """Takes the network's raw output, and the label at the photograph's size."""
        size = image_size(label)
        input_size = card.preprocessing.input_size(size)
        enlarged = resize_bilinear(logits, input_size)
        if not self.as_deployed:
            label = preprocess_label(label, card.preprocessing)
        if self.rift_scoring:
            return self.from_levels(rift_levels(enlarged), label)
        mask = logits_to_mask(logits, input_size, self.threshold_for(card))
        bins = bin_logits(enlarged)
        if self.as_deployed:
            return Prediction(label, resize_mask(mask, size), resize_bins(bins, size))
        return Prediction(label, mask, bins)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("fixed", as_deployed=True, averages_crack_free=False),
        Protocol(
            "rift",
            80 / 255,
            rift_scoring=True,
            skeleton=rift_skeleton,
            cldice_skeleton=rift_skeleton,
        ),
        Protocol("cldice", cldice_skeleton=soft_skeleton),
    )
}


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise EdgecrackError(
            f"The protocol {name!r} is not known. Choose from {', '.join(PROTOCOLS)}."
        )
    return PROTOCOLS[name]


def rift_levels(logits: Floats) -> GreyLevels:
    """Scales logits at the input's size by their maximum, to 8 bits, as RIFT's code does."""
    highest = logits.max()
    # Dividing by a negative maximum would mark a whole uncracked image as crack.
    if not highest > 0:
        return np.zeros(logits.shape, np.uint8)
    return np.asarray(np.rint(255 * (logits.clip(0) / highest)), np.uint8)
