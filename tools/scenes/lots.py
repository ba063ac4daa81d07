"""Lots of training pictures. Each depends on the seed and its number alone, so a run can resume."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from edgecrack_runtime.arrays import Size

from .canvas import Is
from .chance import Array, Chance
from .compose import harder_scene, scene
from .optics import photograph
from .sources import open_library

CROP = Size(256, 256)
SCENES_IN_A_LOT, TAKES = 160, 3
"""A scene takes as long to make as to learn from, so it is photographed several times."""
LOT = SCENES_IN_A_LOT * TAKES
TARGET_STRIDE = 2
"""Logits are coarser still, and a loss at full size would be a fifth of a step."""

_library = cache(open_library)


def lot(work: Path, seed: int, harder: bool, number: int) -> tuple[Array, Array]:
    """Pictures, N×H×W×3, and each cell's share of crack, N×h×w, which is negative if unknown."""
    cv2.setNumThreads(1)
    chance = Chance(seed, number)
    make = harder_scene if harder else scene
    scenes = [make(chance, CROP, _library(work)) for _ in range(SCENES_IN_A_LOT)]
    takes = [_take(scenes[index % len(scenes)], chance) for index in chance.permutation(LOT)]
    pictures, shares = zip(*takes, strict=True)
    return np.stack(pictures), np.stack(shares)


def lots(
    pool: Executor, ahead: int, work: Path, seed: int, harder: bool, first: int
) -> Iterator[tuple[Array, Array]]:
    """Without end, and made before they are needed."""
    waiting: list[Future[tuple[Array, Array]]] = []
    while True:
        while len(waiting) <= ahead:
            waiting.append(pool.submit(lot, work, seed, harder, first))
            first += 1
        yield waiting.pop(0).result()


def _take(of: tuple[Array, Array], chance: Chance) -> tuple[Array, Array]:
    picture, label = of
    if chance.odds(0.5):
        picture, label = cv2.flip(picture, 1), cv2.flip(label, 1)
    if chance.odds(0.4):
        turn = int(chance.integers(3))
        picture, label = cv2.rotate(picture, turn), cv2.rotate(label, turn)
    picture, label = photograph(picture, label, chance)
    worth = np.zeros(len(Is), np.float32)
    worth[Is.CRACK], worth[Is.UNKNOWN] = 1, -(TARGET_STRIDE**2)
    cells = CROP.width // TARGET_STRIDE, CROP.height // TARGET_STRIDE
    return picture, cv2.resize(worth[label], cells, interpolation=cv2.INTER_AREA)
