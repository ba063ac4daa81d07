"""The parity gate: compares an engine's masks with the reference's, on held-out frames."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgecrack_calibration.frames import InputFrame
from edgecrack_runtime.engines import Engine, NotFiniteError, predict_masks
from edgecrack_runtime.parity import Budget, Parity, ReferenceMasks, pooled_f1


@dataclass(frozen=True)
class GateResult:
    parity: Parity
    f1_change: float | None
    """The engine's F1 minus the reference's. None if the frames have no labels."""


class Gate:
    """Runs the reference once, and can then check any number of engines."""

    def __init__(
        self, frames: Sequence[InputFrame], reference: Engine, reference_name: str
    ) -> None:
        self.images = [frame.image for frame in frames]
        self._labels = [frame.label for frame in frames if frame.label is not None]
        self._reference = ReferenceMasks(
            reference_name, list(predict_masks(reference, self.images))
        )

    def check(self, engine: Engine, budget: Budget) -> GateResult:
        try:
            masks = list(predict_masks(engine, self.images))
        except NotFiniteError:
            return GateResult(self._reference.not_finite(), None)
        f1_change = None
        if len(self._labels) == len(masks):
            before, after = (pooled_f1(m, self._labels) for m in (self._reference.masks, masks))
            f1_change = None if before is None or after is None else after - before
        return GateResult(self._reference.compare(masks, budget), f1_change)
