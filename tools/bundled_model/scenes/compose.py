"""One scene, before a camera has taken it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from edgecrack_runtime.arrays import Size
from tools.bundled_model.scenes import markings, roadside
from tools.bundled_model.scenes.blemishes import BLEMISHES
from tools.bundled_model.scenes.canvas import Canvas, Is, View
from tools.bundled_model.scenes.chance import Array, Chance
from tools.bundled_model.scenes.cracking import add_cracks
from tools.bundled_model.scenes.landscape import add_landscape
from tools.bundled_model.scenes.photographs import Photographs, transplant
from tools.bundled_model.scenes.shadows import add_shadow
from tools.bundled_model.scenes.surfaces import surface, texture

Option = TypeVar("Option")


@dataclass(frozen=True)
class Library:
    roads: Photographs
    walls: Photographs


def scene(chance: Chance, size: Size, library: Library | None = None) -> tuple[Array, Array]:
    """An RGB picture, and what each pixel `Is`. Without a library, all of it is rendered."""
    if library and chance.odds(REAL_SHARE):
        canvas = _one_of(chance, FROM_PHOTOGRAPHS)(chance, size, library)
    else:
        canvas = _one_of(chance, RENDERED)(chance, size)
    return canvas.picture(), canvas.label


def _one_of(chance: Chance, shares: Mapping[Option, float]) -> Option:
    return list(shares)[chance.choice(len(shares), p=list(shares.values()))]


def to_the_horizon(chance: Chance, size: Size) -> Canvas:
    """As a dashcam sees a motorway, where everything is small."""
    horizon_px, horizon_row = size.height * chance.uniform((0.1, 0.1), (0.4, 0.6))
    view = View.of(
        size, horizon_px / chance.uniform(300, 700), horizon_px, chance.normal(0, 0.4), 0
    )
    lowered = np.array([[1, 0, 0], [0, 1, horizon_row + horizon_px - size.height / 2], [0, 0, 1]])
    canvas = _bare(chance, View(size, lowered @ view.to_image))
    for _ in chance.count(0, 3):
        markings.lane_lines(canvas, chance)
    _weather(canvas, chance, clutter=0.6, cracked=0.35)
    for _ in chance.count(0, 2):
        roadside.add_verge(canvas, chance)
    add_landscape(canvas, chance, horizon_row)
    if chance.odds(0.15):
        roadside.add_near_vehicle(canvas, chance)
    return canvas


def _enlarged(chance: Chance, size: Size) -> Canvas:
    """A close-up, soft as a digital zoom leaves it."""
    zoom = chance.scale(1.5, 3.5)
    small = _from_above(chance, Size(round(size.width / zoom), round(size.height / zoom)))
    label = cv2.resize(small.label, size, interpolation=cv2.INTER_NEAREST_EXACT)
    picture = cv2.resize(small.picture(), size, interpolation=cv2.INTER_CUBIC)
    return Canvas.of(picture, cv2.medianBlur(label, 5), _overhead(chance, size))


def _on_a_wall(chance: Chance, size: Size, library: Library) -> Canvas:
    aim = _one_of(chance, {Is.CRACK: 0.5, Is.LOOK_ALIKE: 0.15, None: 0.35})
    canvas = library.walls.canvas(chance, size, aim)
    if chance.odds(0.35):  # A real crack, in asphalt.
        grain = texture(chance, canvas.view) - 1
        canvas.planes *= (1 + chance.uniform(0.3, 0.9) * grain) * chance.uniform(0.5, 1)
    _blemish(canvas, chance, 0.35)
    _weather(canvas, chance, clutter=0.4, cracked=0.15)
    return canvas


def _on_a_road(chance: Chance, size: Size, library: Library) -> Canvas:
    canvas = library.roads.canvas(chance, size)
    _blemish(canvas, chance, 0.35)
    _weather(canvas, chance, clutter=0.5, cracked=0.6)
    return canvas


def _a_road_as_it_is(chance: Chance, size: Size, library: Library) -> Canvas:
    aim = _one_of(chance, {Is.CRACK: 0.55, Is.LOOK_ALIKE: 0.25, None: 0.2})
    return library.roads.canvas(chance, size, aim)


def _transplanted(chance: Chance, size: Size, library: Library) -> Canvas:
    """Every close-up of a real crack is of a wall. A model must not learn that."""
    real = chance.odds(0.35)
    canvas = library.roads.canvas(chance, size) if real else _bare(chance, _overhead(chance, size))
    _blemish(canvas, chance, 0.25)
    _weather(canvas, chance, clutter=0.5, cracked=0)
    transplant(library.walls.canvas(chance, size, Is.CRACK), canvas, chance)
    return canvas


def _blemished(chance: Chance, size: Size) -> Canvas:
    canvas = _bare(chance, _overhead(chance, size))
    _blemish(canvas, chance, 1)
    _weather(canvas, chance, clutter=0.4, cracked=0.75)
    return canvas


def _from_above(chance: Chance, size: Size) -> Canvas:
    squash, horizon_px = (
        (1, np.inf)
        if chance.odds(0.6)
        else (chance.uniform(0.5, 1), max(size) * chance.scale(1.5, 6))
    )
    canvas = _bare(chance, View.of(size, squash, horizon_px, chance.uniform(0, 6.3), 0))
    _weather(canvas, chance, clutter=1, cracked=0.82)
    if chance.odds(0.05):
        roadside.add_verge(canvas, chance)
    if chance.odds(0.06):
        roadside.add_jumble(canvas, chance)
    return canvas


def _down_the_road(chance: Chance, size: Size) -> Canvas:
    horizon_px, yaw = size.height * chance.scale(0.1, 1), chance.normal(0, 0.2)
    squash = min(0.7, horizon_px / chance.uniform(300, 700))
    canvas = _bare(chance, View.of(size, squash, horizon_px, yaw, chance.normal(0, 0.05)))
    for _ in chance.count(0, 2):
        markings.lane_lines(canvas, chance)
    _weather(canvas, chance, clutter=1, cracked=0.55)
    for _ in chance.count(0, 2):
        roadside.add_verge(canvas, chance)
    roadside.add_distance(canvas, chance)
    for add, odds in (
        (roadside.add_near_vehicle, 0.35),
        (roadside.add_jumble, 0.1),
        (roadside.add_bonnet, 0.1),
    ):
        if chance.odds(odds):
            add(canvas, chance)
    return canvas


def _overhead(chance: Chance, size: Size) -> View:
    return View.of(size, 1, np.inf, chance.uniform(0, 6.3), 0)


def _bare(chance: Chance, view: View) -> Canvas:
    return Canvas(surface(chance, view), np.full(view.size[::-1], Is.PAVEMENT, np.uint8), view)


def _blemish(canvas: Canvas, chance: Chance, amount: float) -> None:
    for add, odds in BLEMISHES.items():
        if chance.odds(amount * odds):
            add(canvas, chance)


def _weather(canvas: Canvas, chance: Chance, clutter: float, cracked: float) -> None:
    # Paint or a patch would hide a photograph's own cracks, and leave their label.
    if (canvas.label == Is.CRACK).any():
        if chance.odds(0.2):
            markings.pits(canvas, chance)
    else:
        for add, odds in markings.UNDER_CRACKS.items():
            if chance.odds(clutter * odds):
                add(canvas, chance)
    if chance.odds(cracked):
        add_cracks(canvas, chance)
        if chance.odds(0.12):
            add_cracks(canvas, chance)
    for add, odds in (*markings.OVER_CRACKS.items(), (add_shadow, 0.25)):
        if chance.odds(clutter * odds):
            add(canvas, chance)


REAL_SHARE = 0.55
FROM_PHOTOGRAPHS = {_on_a_wall: 0.29, _on_a_road: 0.26, _a_road_as_it_is: 0.27, _transplanted: 0.18}
RENDERED = {
    _from_above: 0.38,
    _blemished: 0.18,
    _enlarged: 0.12,
    _down_the_road: 0.17,
    to_the_horizon: 0.15,
}
