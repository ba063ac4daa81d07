"""Small marks that a model which knows cracks well still takes for them."""

import cv2
import numpy as np

from tools.bundled_model.scenes.canvas import Canvas, Is, across, line, ribbon, stroke
from tools.bundled_model.scenes.chance import Array, Chance, blur, ramp, shifted
from tools.bundled_model.scenes.markings import ALONG, LONG, Marking
from tools.bundled_model.scenes.surfaces import surface


def _patchwise(canvas: Canvas, chance: Chance) -> Array:
    return ramp(chance.field(canvas.size, chance.scale(50, 160)), -0.2, 0.5)


def scuffs(canvas: Canvas, chance: Chance) -> None:
    """Chips and trowel marks: a swarm of short shadows that all face one way."""
    size, cell_px, edge = canvas.size, chance.scale(7, 26), chance.uniform(0.7, 1.5)
    hollows = ramp(chance.clouds(size, cell_px, chance.scale(0.7, 2.5)), edge, edge + 0.3)
    hollows *= _patchwise(canvas, chance)
    rims = (hollows - shifted(hollows, chance.heading() * chance.uniform(1.5, 4))).clip(-0.2, 1)
    shade = chance.uniform(0.2, 0.65) * blur(rims, chance.uniform(0.5, 1.2))
    shade += chance.uniform(0, 0.15) * hollows
    rust = chance.uniform(0, 0.3) * chance.odds(0.5)
    canvas.planes *= 1 - np.array([1 - rust, 1, 1 + rust], np.float32)[:, None, None] * shade


def mottle(canvas: Canvas, chance: Chance) -> None:
    """Oil or lichen, which fills the hollows of the grain first."""
    size, edge = canvas.size, chance.uniform(0.6, 1.5)
    spread = chance.clouds(size, chance.scale(30, 120), chance.scale(0.6, 2))
    spread += chance.uniform(0.15, 0.5) * chance.clouds(size, chance.scale(3, 10))
    canvas.darken(chance.uniform(0.25, 0.7) * ramp(spread, edge, edge + chance.scale(0.2, 1)))


def brushing(canvas: Canvas, chance: Chance) -> None:
    """A rake's furrows: side by side and straight, but uneven and interrupted."""
    view, heading = canvas.view, chance.heading()
    offsets = chance.scale(7, 45) * (np.arange(-20, 21) + chance.normal(0, 0.25, 41))
    middles = view.somewhere(chance) + offsets[:, None] * across(heading)
    paths = line(middles, heading, 1200, chance.normal(0, 0.01))
    furrows = blur(view.cover(ribbon(paths, chance.scale(1, 5))), chance.uniform(0.5, 1.3))
    depth = ramp(chance.field(canvas.size, 40) + 0.8 * chance.field(canvas.size, 4), -1.5, 1.5)
    canvas.darken(chance.uniform(0.15, 0.55) * furrows * depth)


def scribbles(canvas: Canvas, chance: Chance) -> None:
    """A surveyor's crayon or spray, or a cable: unlike a crack, smooth and of one width."""
    middle, reach_px = chance.uniform(0, canvas.size), chance.scale(8, 90)
    paths = []
    for _ in chance.count(1, 7):
        knots = middle + reach_px * (chance.normal(0, 1, 2) + chance.normal(0, 0.5, (4, 2)))
        paths.append(cv2.resize(knots, (2, 40), interpolation=cv2.INTER_CUBIC))
    ink = chance.colour(20, 70)
    if chance.odds(0.75):
        ink[chance.choice([0, 0, 2])] += chance.uniform(60, 160)
    lines = stroke(canvas.size, paths, int(chance.integers(1, 4)))
    canvas.paint(lines * chance.uniform(0.4, 0.95), ink)


def _along_a_wheel_path(canvas: Canvas, chance: Chance) -> Array:
    path = line(canvas.view.somewhere(chance), ALONG, LONG)
    width = chance.scale(30, 200)
    return blur(canvas.view.cover([ribbon(path, width)]), width / 5)


def flaking(canvas: Canvas, chance: Chance) -> None:
    """The top course has come off in islands. The sun draws a dark line along one shore of each."""
    size = canvas.size
    spread = chance.clouds(size, chance.scale(18, 70), chance.scale(0.7, 2.5))
    spread += chance.uniform(0.8, 2.5) * _along_a_wheel_path(canvas, chance)
    bare = blur(ramp(spread - chance.uniform(1.3, 1.9), 0, 0.05), 0.6)
    gain = chance.uniform(1.1, 1.45) if chance.odds(0.8) else chance.uniform(0.7, 0.88)
    soil = chance.uniform(0, 0.15) * chance.odds(0.5) * ramp(chance.field(size, 30), -1, 1)
    grain = 1 + chance.uniform(0, 0.08) * chance.field(size, 2)
    canvas.planes *= 1 + bare * (gain * grain * np.stack([1 + soil, 1 - soil / 4, 1 - soil]) - 1)
    shore = (bare - shifted(bare, chance.heading() * chance.scale(1.2, 5))).clip(-0.15, 1)
    canvas.darken(chance.uniform(0.35, 0.85) * shore)


def ravelling(canvas: Canvas, chance: Chance) -> None:
    """Stones have been plucked out, each on its own."""
    holes = chance.field(canvas.size, chance.scale(2, 6), chance.scale(1, 2))
    holes += chance.uniform(0.6, 1.4) * _along_a_wheel_path(canvas, chance)
    canvas.darken(chance.uniform(0.25, 0.65) * blur(ramp(holes, 2, 2.6), 0.6))


def step(canvas: Canvas, chance: Chance) -> None:
    """The long, ragged edge of an overlay. Its shadow has other pavement on either side."""
    view, size, heading = canvas.view, canvas.size, chance.heading()
    middle = view.somewhere(chance) + 400 * across(heading)
    side = blur(view.cover([ribbon(line(middle, heading, LONG), 800)]), chance.scale(4, 20))
    rag = chance.uniform(0.05, 0.2) * chance.clouds(size, chance.scale(12, 70)).clip(-2.2, 2.2)
    top = blur(ramp(side + rag, 0.49, 0.51), 0.6)
    other = surface(chance, view)
    gain = chance.uniform(1.25, 1.7) ** chance.choice([-1, 1])
    canvas.paint(top, other * (gain * canvas.brightness / float(other.mean())), hides=Is.PAVEMENT)
    shadow = (top - shifted(top, chance.heading() * chance.scale(1.5, 6))).clip(-0.2, 1)
    canvas.darken(chance.uniform(0.2, 0.7) * shadow)


def drips(canvas: Canvas, chance: Chance) -> None:
    """A leaking vehicle's trail: blots along a smooth curve, with the grain showing through."""
    view, size, width = canvas.view, canvas.size, chance.scale(4, 40)
    heading = ALONG if chance.odds(0.6) else chance.heading()
    path = line(view.somewhere(chance), heading, chance.scale(300, 1500), chance.normal(0, 0.04))
    trail = blur(view.cover([ribbon(path, width)]), width / 3)
    trail *= 1 + chance.uniform(0.2, 0.6) * chance.clouds(size, width * chance.scale(0.4, 2))
    canvas.darken(chance.uniform(0.15, 0.5) * ramp(trail, 0.35, chance.uniform(0.6, 1.2)))


BLEMISHES: dict[Marking, float] = {
    flaking: 0.3,
    step: 0.1,
    drips: 0.12,
    ravelling: 0.18,
    scuffs: 0.22,
    mottle: 0.12,
    brushing: 0.1,
    scribbles: 0.08,
}
