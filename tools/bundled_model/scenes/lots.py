"""Lots of training pictures. Each depends on the seed and its number alone, so a run can resume."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from edgecrack_runtime.arrays import Size
from tools.bundled_model.scenes.canvas import Is
from tools.bundled_model.scenes.chance import Array, Chance
from tools.bundled_model.scenes.compose import scene
from tools.bundled_model.scenes.optics import photograph
from tools.bundled_model.scenes.sources import open_library

CROP = Size(320, 320)
SCENES_IN_A_LOT, TAKES = 32, 2
"""A scene takes longer to make than to photograph."""
LOT = SCENES_IN_A_LOT * TAKES
TARGET_STRIDE = 2
"""Logits are coarser still, and a loss at full size would be a fifth of a step."""

_library = cache(open_library)


def lot(library: Path, seed: int, number: int) -> tuple[Array, Array]:
    """Pictures, N×H×W×3, and each cell's pixels of crack, N×h×w, which are negative if unknown."""
    cv2.setNumThreads(1)
    chance = Chance(seed, number)
    scenes = [scene(chance, CROP, _library(library)) for _ in range(SCENES_IN_A_LOT)]
    pictures, counts = zip(*(_take(each, chance) for each in scenes * TAKES), strict=True)
    return np.stack(pictures), np.stack(counts)


def _take(of: tuple[Array, Array], chance: Chance) -> tuple[Array, Array]:
    picture, label = of
    if chance.odds(0.4):
        turn = int(chance.integers(3))
        picture, label = cv2.rotate(picture, turn), cv2.rotate(label, turn)
    picture, label = photograph(picture, label, chance)
    worth = np.zeros(len(Is), np.int16)
    worth[Is.CRACK], worth[Is.UNKNOWN] = TARGET_STRIDE**2, -(TARGET_STRIDE**4)
    cells = CROP.width // TARGET_STRIDE, CROP.height // TARGET_STRIDE
    return picture, cv2.resize(worth[label], cells, interpolation=cv2.INTER_AREA).astype(np.int8)
