"""The images that went worst, kept small."""

from dataclasses import dataclass

import numpy as np

from edgecrack.data.samples import label_at_size
from edgecrack.evaluation.predictions import Case
from edgecrack.evaluation.scoring import ImageScores
from edgecrack_runtime.arrays import Mask, RgbImage, Size, size_of
from edgecrack_runtime.preprocess import shrink

SHOWN = 12
CRACK_FREE_SHOWN = 3
"""Ranked apart: one speck gives such an image a Dice of 0, and they would fill the sheet."""
LONGER_SIDE_PX = 400


@dataclass(frozen=True)
class Panel:
    name: str
    note: str
    picture: RgbImage
    label: Mask
    mask: Mask


class Worst:
    def __init__(self) -> None:
        self._cracked: list[tuple[float, Panel]] = []
        self._crack_free: list[tuple[float, Panel]] = []

    def offer(self, case: Case, scores: ImageScores) -> None:
        if scores.labelled_px:
            dice = scores.pixels.f1.item()
            _keep(self._cracked, dice, case, f"Dice {dice:.3f}")
        else:
            drawn = scores.drawn_px / case.drawing.mask.size
            _keep(self._crack_free, -drawn, case, f"no labelled crack, {drawn:.2%} drawn")

    def panels(self) -> list[Panel]:
        crack_free = self._crack_free
        if self._cracked:
            room = max(CRACK_FREE_SHOWN, SHOWN - len(self._cracked))
            crack_free = [(merit, panel) for merit, panel in crack_free[:room] if merit < 0]
        return [panel for _, panel in self._cracked[: SHOWN - len(crack_free)] + crack_free]


def _keep(kept: list[tuple[float, Panel]], merit: float, case: Case, note: str) -> None:
    if len(kept) < SHOWN or merit < kept[-1][0]:
        kept.append((merit, _panel(case, note)))
        kept.sort(key=lambda each: each[0])
        del kept[SHOWN:]


def _panel(case: Case, note: str) -> Panel:
    scored = size_of(case.drawing.label)
    scale = min(1.0, LONGER_SIDE_PX / max(scored))
    size = Size(*(max(1, round(side * scale)) for side in scored))
    label, mask = (label_at_size(each, size) for each in (case.drawing.label, case.drawing.mask))
    return Panel(case.name, note, shrink(case.picture, size).astype(np.uint8), label, mask)
