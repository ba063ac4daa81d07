"""Wholly rendered frames that no model trains on."""

from edgecrack_runtime.arrays import Mask, RgbImage, Size

from .canvas import Is
from .chance import Chance
from .compose import scene
from .optics import photograph

FRAME = Size(512, 320)


def question(number: int) -> tuple[RgbImage, Mask, Mask]:
    """A picture, its cracks, and where it cannot be told."""
    chance = Chance(0, number, 1)
    picture, label = photograph(*scene(chance, FRAME), chance)
    return picture, label == Is.CRACK, label == Is.UNKNOWN
