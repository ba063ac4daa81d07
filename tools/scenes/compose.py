"""One scene, before a camera has taken it."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgecrack_runtime.arrays import Size

from . import markings, roadside
from .blemishes import BLEMISHES
from .canvas import Canvas, Is, View
from .chance import Array, Chance
from .cracking import add_cracks
from .landscape import add_landscape
from .photographs import Photographs
from .shadows import add_shadow
from .surfaces import surface, texture


@dataclass(frozen=True)
class Library:
    roads: Photographs
    walls: Photographs


def scene(chance: Chance, size: Size, library: Library | None = None) -> tuple[Array, Array]:
    """An RGB picture, and what each pixel `Is`. Without a library, all of it is rendered."""
    kind = chance.random()
    if library and kind < 0.22:
        canvas = _on_a_wall(library.walls.canvas(chance, size), chance)
    elif library and kind < 0.47:
        canvas = _on_a_road(library.roads.canvas(chance, size), chance)
    elif chance.odds(0.15):
        return _enlarged(chance, size)
    elif chance.odds(0.65):
        canvas = _from_above(chance, size)
    else:
        canvas = _down_the_road(chance, size)
    return canvas.picture(), canvas.label


def harder_scene(chance: Chance, size: Size, library: Library | None = None) -> tuple[Array, Array]:
    """For a model that has learnt from `scene`: with more of what it then draws by mistake."""
    kind = chance.random()
    if kind < 0.16:
        canvas = to_the_horizon(chance, size)
    elif library and kind < 0.26:
        canvas = library.roads.canvas(chance, size)
    elif kind < 0.62:
        return scene(chance, size, library)
    else:
        if library and kind < 0.85:
            canvas = (library.walls if kind < 0.75 else library.roads).canvas(chance, size)
        else:
            canvas = _bare(chance, View.of(size, 1, np.inf, chance.uniform(0, 6.3), 0))
        for add, odds in BLEMISHES.items():
            if chance.odds(odds):
                add(canvas, chance)
        cracked = 0.1 if (canvas.label == Is.CRACK).any() else 0.75
        _weather(canvas, chance, clutter=0.4, cracked=cracked)
    return canvas.picture(), canvas.label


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


def _enlarged(chance: Chance, size: Size) -> tuple[Array, Array]:
    """A close-up, soft as a digital zoom leaves it."""
    zoom = chance.scale(1.5, 3.5)
    canvas = _from_above(chance, Size(round(size.width / zoom), round(size.height / zoom)))
    label = cv2.resize(canvas.label, size, interpolation=cv2.INTER_NEAREST_EXACT)
    picture = cv2.resize(canvas.picture(), size, interpolation=cv2.INTER_CUBIC)
    return picture, cv2.medianBlur(label, 5)


def _on_a_wall(canvas: Canvas, chance: Chance) -> Canvas:
    if chance.odds(0.45):  # A real crack, in asphalt.
        grain = texture(chance, canvas.view) - 1
        canvas.planes *= (1 + chance.uniform(0.3, 0.9) * grain) * chance.uniform(0.5, 1)
    _weather(canvas, chance, clutter=0.4, cracked=0.15)
    return canvas


def _on_a_road(canvas: Canvas, chance: Chance) -> Canvas:
    _weather(canvas, chance, clutter=0.5, cracked=0.55)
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


def _bare(chance: Chance, view: View) -> Canvas:
    return Canvas(surface(chance, view), np.full(view.size[::-1], Is.PAVEMENT, np.uint8), view)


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
