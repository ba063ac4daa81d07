"""The ways to score a prediction: at which size, at which threshold, and over which images."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgecrack.data.samples import label_for
from edgecrack.evaluation.metrics import (
    Grades,
    Levels,
    grades_at_size,
    grades_of,
    grades_of_logits,
    rift_skeleton,
    soft_skeleton,
)
from edgecrack_runtime.arrays import Floats, Mask, size_of
from edgecrack_runtime.card import Card
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import enlarge, logits_to_mask, mask_at_size
from edgecrack_runtime.topology import centreline


@dataclass(frozen=True)
class Drawing:
    """A prediction and its label, all at one size."""

    label: Mask
    mask: Mask
    """At the protocol's threshold."""
    grades: Grades


@dataclass(frozen=True)
class Protocol:
    name: str
    threshold: float = 0.5
    as_deployed: bool = False
    """A model is scored at its card's threshold, on its masks at the label's own size."""
    as_rift: bool = False
    """Logits are scaled by their maximum, and mIoU and F1 get their best thresholds."""
    averages_crack_free: bool = True
    """Whether images without a labelled crack, which can only score 0, count in the means."""
    skeleton: Callable[[Mask], Mask] = centreline
    """For Skeleton F1 and connectivity."""
    cldice_skeleton: Callable[[Mask], Mask] = centreline

    def threshold_for(self, card: Card) -> float:
        return card.threshold if self.as_deployed else self.threshold

    def averages(self, labelled_px: int) -> bool:
        return labelled_px > 0 or self.averages_crack_free

    def from_levels(self, levels: Levels, label: Mask) -> Drawing:
        return Drawing(label, (np.arange(256) / 255 > self.threshold)[levels], grades_of(levels))

    def from_probabilities(self, probabilities: Floats, label: Mask, card: Card) -> Drawing:
        """Of a large picture as it is deployed, at its finest scale."""
        size, mask = size_of(label), probabilities > self.threshold_for(card)
        with np.errstate(divide="ignore"):
            grades = grades_of_logits(np.log(probabilities) - np.log1p(-probabilities))
        return Drawing(label, mask_at_size(mask, size), grades_at_size(grades, size))

    def from_logits(self, logits: Floats, label: Mask, card: Card) -> Drawing:
        """Of the network's own output, and the label at the photograph's size."""
        size = size_of(label)
        input_size = card.preprocessing.input_size(size)
        enlarged = enlarge(logits, input_size)
        if self.as_rift:
            return self.from_levels(rift_levels(enlarged), label_for(label, card.preprocessing))
        mask = logits_to_mask(logits, input_size, self.threshold_for(card))
        grades = grades_of_logits(enlarged)
        if self.as_deployed:
            return Drawing(label, mask_at_size(mask, size), grades_at_size(grades, size))
        return Drawing(label_for(label, card.preprocessing), mask, grades)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("fixed", as_deployed=True, averages_crack_free=False),
        Protocol(
            "rift", 80 / 255, as_rift=True, skeleton=rift_skeleton, cldice_skeleton=rift_skeleton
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


def rift_levels(logits: Floats) -> Levels:
    """An image's logits, already at the input's size, as shares of their maximum in 8 bits."""
    highest = logits.max()
    # Dividing by a negative maximum would turn an image without a crack all crack.
    if not highest > 0:
        return np.zeros(logits.shape, np.uint8)
    return np.asarray(np.rint(255 * (logits.clip(0) / highest)), np.uint8)
