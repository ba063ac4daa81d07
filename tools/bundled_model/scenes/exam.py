"""Wholly rendered frames that no model trains on."""

from edgecrack_runtime.arrays import Mask, RgbImage, Size
from tools.bundled_model.scenes.canvas import Is
from tools.bundled_model.scenes.chance import Chance
from tools.bundled_model.scenes.compose import scene, to_the_horizon
from tools.bundled_model.scenes.optics import photograph

FRAME = Size(512, 320)


def question(number: int) -> tuple[RgbImage, Mask, Mask]:
    """A picture, its cracks, and where it cannot be told."""
    chance = Chance(0, number, 1)
    picture, label = photograph(*scene(chance, FRAME), chance)
    return picture, label == Is.CRACK, label == Is.UNKNOWN


def motorway(number: int) -> tuple[RgbImage, Mask]:
    """A view to the horizon, and all of it that is not pavement."""
    chance = Chance(0, number, 2)
    canvas = to_the_horizon(chance, FRAME)
    picture, label = photograph(canvas.picture(), canvas.label, chance)
    return picture, label == Is.SOMETHING_ELSE
