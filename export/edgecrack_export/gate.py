"""The parity gate: an engine's masks against the reference's, on frames set aside for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgecrack_calibration.frames import Shot
from edgecrack_runtime.engines import Engine, NotFiniteError, predict_masks
from edgecrack_runtime.parity import Budget, Parity, Reference, pooled_f1


@dataclass(frozen=True)
class Verdict:
    parity: Parity
    f1_change: float | None


class Gate:
    def __init__(self, shots: Sequence[Shot], reference: Engine, reference_name: str) -> None:
        self.images = [shot.image for shot in shots]
        self._labels = [shot.label for shot in shots if shot.label is not None]
        self._reference = Reference(reference_name, list(predict_masks(reference, self.images)))

    def check(self, engine: Engine, budget: Budget) -> Verdict:
        try:
            masks = list(predict_masks(engine, self.images))
        except NotFiniteError:
            return Verdict(self._reference.not_finite(), None)
        f1_change = None
        if len(self._labels) == len(masks):
            before, after = (pooled_f1(m, self._labels) for m in (self._reference.masks, masks))
            f1_change = None if before is None or after is None else after - before
        return Verdict(self._reference.compare(masks, budget), f1_change)


def worst(verdicts: Sequence[Verdict]) -> Verdict:
    """A file is as good as its worst engine."""
    return min(verdicts, key=lambda each: (each.parity.passed is not False, each.parity.iou or 0))
