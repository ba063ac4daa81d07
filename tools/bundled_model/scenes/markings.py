"""What lies on a road or is built into it, and is no crack."""

import string
from collections.abc import Callable

import cv2
import numpy as np

from tools.bundled_model.scenes.canvas import Canvas, Is, across, line, oval, ribbon
from tools.bundled_model.scenes.chance import Array, Chance, blur, ramp, shifted
from tools.bundled_model.scenes.surfaces import surface

ALONG = np.array([0.0, 1.0])
LONG = 2500


def _heading(chance: Chance) -> Array:
    return ALONG if chance.odds(0.6) else across(ALONG) if chance.odds(0.4) else chance.heading()


def _bands(canvas: Canvas, middle: Array, heading: Array, offsets: Array, width: float) -> Array:
    paths = line(middle + offsets[:, None] * across(heading), heading, LONG)
    return canvas.view.cover(ribbon(paths, width))


def _coat(canvas: Canvas, chance: Chance, shape: Array) -> None:
    """Paint, worn through on the stones."""
    colour = chance.colour(190, 250)
    if chance.odds(0.35):
        colour *= np.array([1, chance.uniform(0.7, 0.88), chance.uniform(0.2, 0.55)], np.float32)
    grey = canvas.planes[1] / (canvas.brightness + 1)
    left = grey - 1 + 0.15 * chance.clouds(canvas.size, chance.scale(5, 40))
    opacity = ramp(left, *(chance.uniform(-0.7, 0) + np.array([-0.1, 0.1])).tolist())
    shaded = colour[:, None, None] * (1 + chance.uniform(0.05, 0.4) * (grey - 1))
    canvas.paint(shape * opacity * chance.uniform(0.5, 1), shaded)


def lane_lines(canvas: Canvas, chance: Chance) -> None:
    """The dark strip between a double line is the look-alike."""
    middle, heading, width = canvas.view.somewhere(chance), _heading(chance), chance.scale(3, 45)
    offsets = width * chance.uniform(1.15, 2.2) * np.arange(chance.choice([1, 1, 2, 2, 6]))
    if chance.odds(0.35):
        period = width * chance.uniform(8, 40)
        dashes = line(middle + np.arange(-4, 9)[:, None] * period * heading, heading, period / 2)
        _coat(canvas, chance, canvas.view.cover(ribbon(dashes, width)))
    else:
        _coat(canvas, chance, _bands(canvas, middle, heading, offsets, width))


def lettering(canvas: Canvas, chance: Chance) -> None:
    """On the road, or stamped on the picture."""
    letters = np.zeros(canvas.size[::-1], np.uint8)
    text = "".join(chance.choice(list(string.ascii_letters + string.digits + ":/ "), 12))
    scale, place = chance.scale(0.4, 4), chance.integers(-40, canvas.size).tolist()
    weight = max(1, round(scale * chance.uniform(1, 4)))
    cv2.putText(letters, text, place, int(chance.integers(5)), scale, (255,), weight, cv2.LINE_AA)
    shape = letters * np.float32(1 / 255)
    if chance.odds(0.5):
        _coat(canvas, chance, shape)
    else:
        canvas.paint(shifted(shape, np.ones(2)) * chance.random(), chance.colour(0, 60))
        canvas.paint(shape * chance.uniform(0.3, 1), chance.colour(150, 255, 0.2))


def joints(canvas: Canvas, chance: Chance) -> None:
    """Between slabs or paving stones, or the grooves of tined concrete."""
    middle, heading, width = canvas.view.somewhere(chance), _heading(chance), chance.scale(0.7, 7)
    many = chance.odds(0.4)
    offsets = max(3 * width, chance.scale(5, 70)) * np.arange(-24, 25) if many else np.zeros(1)
    gap = _bands(canvas, middle, heading, offsets, width)
    if chance.odds(0.3):
        gap = np.maximum(gap, _bands(canvas, middle, across(heading), 2 * offsets, width))
    if not many and chance.odds(0.5):
        slab = _bands(canvas, middle, heading, np.array([300]), 600)
        canvas.darken(chance.uniform(-0.25, 0.3) * slab)
    dirt = (1 + chance.uniform(0, 0.3) * chance.field(canvas.size, 14)).clip(0, 1.2)
    canvas.darken(gap * dirt * chance.uniform(0.1, 0.5 if many else 0.8))


def grooves(canvas: Canvas, chance: Chance) -> None:
    """A wide joint that a tool has rounded: one wall is lit, and dirt lies on its floor."""
    middle, heading, width = canvas.view.somewhere(chance), _heading(chance), chance.scale(4, 26)
    hollow = _bands(canvas, middle, heading, np.zeros(1), width)
    if chance.odds(0.4):
        hollow = np.maximum(hollow, _bands(canvas, middle, across(heading), np.zeros(1), width))
    hollow = blur(hollow, max(0.6, width * chance.uniform(0.05, 0.3)))
    walls = hollow - shifted(hollow, chance.heading() * width / 2)
    dirt = 1 + chance.uniform(0, 0.35) * chance.clouds(canvas.size, chance.scale(5, 30))
    shade = chance.uniform(0, 0.5) * walls + chance.uniform(0.1, 0.7) * hollow**2 * dirt
    canvas.darken(shade.clip(-0.3, 0.9))


def pits(canvas: Canvas, chance: Chance) -> None:
    """Or lumps, in a low sun. Their shadows are short dark arcs, which a crack is not."""
    size, cell_px, edge = canvas.size, chance.scale(4, 30), chance.uniform(0.6, 2)
    height = chance.clouds(size, cell_px, chance.scale(0.7, 2))
    height += chance.uniform(0, 0.9) * chance.field(size, 90)
    height = blur(ramp(height, edge, edge + chance.uniform(0.2, 1)), 0.7)
    slope = height - shifted(height, chance.heading() * chance.uniform(1, 1.5 + cell_px / 10))
    shade = chance.uniform(0.3, 1.1) * slope + chance.uniform(-0.15, 0.35) * height
    canvas.darken(shade.clip(-chance.uniform(0.05, 0.3), 0.85))


def kerb(canvas: Canvas, chance: Chance) -> None:
    middle, heading, width = canvas.view.somewhere(chance), _heading(chance), chance.scale(8, 70)
    stone = _bands(canvas, middle, heading, np.zeros(1), width)
    canvas.paint(stone, surface(chance, canvas.view), hides=Is.PAVEMENT)
    face = chance.uniform(0.05, 0.5) * width
    foot = _bands(canvas, middle, heading, np.array([width + face]) / 2, face)
    canvas.darken(blur(foot, chance.uniform(0.4, 2)) * chance.uniform(0.3, 0.85))
    ends = width * chance.uniform(3, 7) * np.arange(-8, 9)
    canvas.darken(0.5 * stone * _bands(canvas, middle, across(heading), ends, 1.5))


def tyre_marks(canvas: Canvas, chance: Chance) -> None:
    middle, heading, bend = canvas.view.somewhere(chance), _heading(chance), chance.normal(0, 0.08)
    rib, length = chance.scale(1.5, 14), chance.scale(200, 1500)
    paths = [
        line(middle + 1.4 * rib * n * across(heading), heading, length, bend)
        for n in chance.count(1, 5)
    ]
    marks = blur(canvas.view.cover(ribbon(np.array(paths), rib)), chance.uniform(0.7, 2.5))
    canvas.darken(marks * ramp(chance.clouds(canvas.size, 60), -2, 1) * chance.uniform(0.15, 0.65))


def streaks(canvas: Canvas, chance: Chance) -> None:
    """Wheel paths, drips, scrapes and what a wet road mirrors: straight along the road."""
    middle, heading = canvas.view.somewhere(chance), _heading(chance)
    for _ in chance.count(1, 3):
        width = chance.scale(1, 40)
        bands = _bands(canvas, middle, heading, chance.normal(0, 120, 4), width)
        patchy = ramp(chance.field(canvas.size, 50), -1, 1) * chance.uniform(-0.4, 0.3)
        canvas.darken(blur(bands, 0.5 + width * chance.uniform(0, 0.4)) * patchy)


def stains(canvas: Canvas, chance: Chance) -> None:
    """Oil, water, gum and puddles."""
    edge = chance.uniform(0.5, 1.9)
    spread = chance.clouds(canvas.size, chance.scale(8, 110), chance.scale(0.6, 2))
    stain = ramp(spread, edge, edge + chance.scale(0.08, 1))
    if chance.odds(0.75):
        canvas.darken(stain * chance.uniform(0.15, 0.75))
    else:
        canvas.paint(stain * chance.uniform(0.3, 0.9), chance.colour(90, 240, 0.15))


def patch(canvas: Canvas, chance: Chance) -> None:
    radii = chance.scale(25, 250), chance.scale(25, 250)
    outline = oval(
        canvas.view.somewhere(chance), radii, chance.normal(0, 0.2), chance.scale(0.05, 1)
    )
    shape = blur(canvas.view.cover([outline]), 3)
    shape = ramp(shape + chance.uniform(0, 0.12) * chance.clouds(canvas.size, 14), 0.45, 0.55)
    filling = surface(chance, canvas.view)
    filling *= canvas.brightness / float(filling.mean()) * chance.uniform(0.5, 1.3)
    canvas.paint(shape, filling, hides=Is.PAVEMENT)


def peeling(canvas: Canvas, chance: Chance) -> None:
    """A thin surfacing has come off. The shadow of its edge has other pavement on either side."""
    spread = chance.clouds(canvas.size, chance.scale(40, 160), chance.scale(0.5, 1.5))
    bare = ramp(spread - chance.uniform(0.2, 1.1), 0, 0.04)
    below = surface(chance, canvas.view)
    below *= (
        canvas.brightness
        / float(below.mean())
        * chance.uniform(1.12, 1.4) ** chance.choice([-1, 1])
    )
    canvas.paint(bare, below, hides=Is.PAVEMENT)
    step = bare - shifted(bare, chance.heading() * chance.uniform(1, 3))
    canvas.darken(chance.uniform(0.2, 0.65) * step.clip(-0.3, 1))


def manhole(canvas: Canvas, chance: Chance) -> None:
    """Round or square, or a drain's grate."""
    view, radius, boxiness = canvas.view, chance.scale(14, 130), chance.choice([1, 1, 0.08])
    middle, heading = view.somewhere(chance), chance.heading()
    frame, seat, lid = (
        view.cover([oval(middle, (radius * share,) * 2, 0, float(boxiness))])
        for share in (chance.uniform(1.05, 1.25), 1, chance.uniform(0.9, 0.97))
    )
    iron = chance.colour(40, 140, 0.1)[:, None, None] * (1 + 0.08 * chance.clouds(canvas.size, 6))
    canvas.paint(frame, iron, hides=Is.SOMETHING_ELSE)
    offsets = radius * np.linspace(-1.4, 1.4, chance.integers(8, 22))
    pattern = _bands(canvas, middle, heading, offsets, radius / 16)
    if chance.odds(0.6):
        pattern = np.maximum(pattern, _bands(canvas, middle, across(heading), offsets, radius / 16))
    canvas.darken(
        chance.uniform(0.4, 0.9) * (seat - lid) + chance.uniform(0.2, 0.8) * lid * pattern
    )


def litter(canvas: Canvas, chance: Chance) -> None:
    """Leaves, gravel, straw and twigs, each with its shadow."""
    view, length, twigs = canvas.view, chance.scale(4, 45), chance.odds(0.35)
    pieces = []
    for _ in chance.count(2, round(400 / length)):
        middle, own = view.somewhere(chance), length * chance.uniform(0.4, 1.3)
        if twigs:
            pieces.append(
                ribbon(line(middle, chance.heading(), own, chance.normal(0, 0.06)), 1 + own / 25)
            )
        else:
            radii = own / 2, own * chance.uniform(0.2, 0.45)
            pieces.append(oval(middle, radii, chance.uniform(0, 3), chance.uniform(0.8, 1.8)))
    shape = view.cover(pieces)
    canvas.darken(
        chance.uniform(0.2, 0.7) * blur(shifted(shape, chance.heading() * (1 + length / 15)), 0.8)
    )
    hue = np.array(
        [(1, 0.7, 0.35), (1, 0.9, 0.4), (0.6, 0.85, 0.35), (1, 1, 1)][chance.integers(4)],
        np.float32,
    )
    colour = (hue * chance.colour(50, 230))[:, None, None] * (
        1 + 0.2 * chance.field(canvas.size, length / 2)
    )
    canvas.paint(shape, colour)
    canvas.label[(shape > 0.5) & (canvas.label == Is.CRACK)] = Is.UNKNOWN


Marking = Callable[[Canvas, Chance], None]
UNDER_CRACKS: dict[Marking, float] = {
    patch: 0.06,
    peeling: 0.09,
    streaks: 0.2,
    stains: 0.25,
    joints: 0.1,
    grooves: 0.06,
    pits: 0.2,
    kerb: 0.05,
    lane_lines: 0.22,
    tyre_marks: 0.12,
    manhole: 0.04,
}
OVER_CRACKS: dict[Marking, float] = {litter: 0.12, lettering: 0.06}
