"""The shadows of poles, wires, railings, trees and vehicles."""

import numpy as np

from tools.bundled_model.scenes.canvas import Canvas, across, line, oval, ribbon
from tools.bundled_model.scenes.chance import Array, Chance, blur, ramp


def add_shadow(canvas: Canvas, chance: Chance) -> None:
    shade = (_pole, _wires, _foliage, _foliage, _boughs, _block)[chance.integers(6)](canvas, chance)
    # The sky still lights a shadow, so it loses less blue.
    losses = np.array([1, 0.97, chance.uniform(0.82, 0.97)], np.float32) * chance.uniform(0.25, 0.8)
    canvas.planes *= 1 - losses[:, None, None] * shade


def boughs(chance: Chance, root: Array, heading: Array, length: float, width: float) -> list[Array]:
    """The outlines of a bare tree. Unlike a crack's, its lines are smooth and taper evenly."""
    path = line(root, heading, 2 * length, chance.normal(0, 0.06))[16::2]
    outlines = [ribbon(path, np.linspace(width, 0.6 * width, len(path)))]
    if length > 45:
        for start, turn in ((-1, 0.4), (-1, -0.4), (chance.integers(3, 7), chance.normal(0, 0.8))):
            onward = heading + chance.normal(turn, 0.2) * across(heading)
            shorter = length * chance.uniform(0.4, 0.7)
            outlines += boughs(
                chance, path[start], onward / np.hypot(*onward), shorter, 0.55 * width
            )
    return outlines


def _pole(canvas: Canvas, chance: Chance) -> Array:
    """One, or a railing's many."""
    middle, heading, width = canvas.view.somewhere(chance), chance.heading(), chance.scale(3, 40)
    offsets = width * chance.uniform(2, 6) * np.arange(chance.choice([1, 1, 12]))
    paths = [line(middle + each * across(heading), heading, 900) for each in offsets]
    return blur(canvas.view.cover(ribbon(np.array(paths), width)), chance.uniform(0.5, 3))


def _wires(canvas: Canvas, chance: Chance) -> Array:
    middle, heading, bend = canvas.view.somewhere(chance), chance.heading(), chance.normal(0, 0.06)
    paths = [
        line(middle + chance.normal(0, 25, 2), heading, 1200, bend) for _ in chance.count(1, 4)
    ]
    width = chance.scale(1.5, 6)
    return blur(canvas.view.cover(ribbon(np.array(paths), width)), chance.uniform(0.6, 2.2))


def _foliage(canvas: Canvas, chance: Chance) -> Array:
    stretch, edge = chance.scale(1, 6), chance.uniform(-0.5, 1)
    crown = chance.field(canvas.size, 110)
    leaves = chance.clouds(canvas.size, chance.scale(7, 40) / stretch**0.5, stretch)
    return ramp(crown + chance.uniform(0.4, 1.2) * leaves, edge, edge + chance.scale(0.2, 1.2))


def _boughs(canvas: Canvas, chance: Chance) -> Array:
    heading, width = chance.heading(), chance.scale(7, 35)
    root = canvas.view.somewhere(chance) - 200 * heading
    tree = canvas.view.cover(boughs(chance, root, heading, chance.uniform(110, 200), width))
    return blur(tree, chance.uniform(1.2, 3))


def _block(canvas: Canvas, chance: Chance) -> Array:
    radii, middle = (
        (chance.scale(30, 300), chance.scale(30, 300)),
        canvas.view.somewhere(chance, 0.2),
    )
    outline = oval(middle, radii, chance.uniform(0, 3), chance.scale(0.1, 1))
    return blur(canvas.view.cover([outline]), chance.scale(0.6, 6))
