"""What there is to score: a model's predictions for labelled images."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

from edgecrack.data.dataset import Sample
from edgecrack.evaluation.protocols import Drawing, Protocol
from edgecrack_runtime.arrays import RgbImage, size_of
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import Engine, NotFiniteError
from edgecrack_runtime.view import View


@dataclass(frozen=True)
class Case:
    name: str
    picture: RgbImage
    """The photograph or, where there is none, the prediction. Of any size."""
    drawing: Drawing


def predict(
    samples: Sequence[Sample], engine: Engine, card: Card, protocol: Protocol, view: View
) -> Generator[Case, None, None]:
    for sample in samples:
        image, label = sample.read()
        if multiscale := view.multiscale_for(size_of(image)):
            probabilities = multiscale.probabilities(engine, image)
            yield Case(sample.name, image, protocol.from_probabilities(probabilities, label, card))
            continue
        logits = engine.logits(card.preprocessing.apply(image))
        if not np.isfinite(logits).all():
            raise NotFiniteError
        yield Case(sample.name, image, protocol.from_logits(logits, label, card))
