"""The far end of a road. A dark, ragged line of trees or traffic there has a wide crack's shape.

What tells them apart is that a crack has the same pavement on both sides.
"""

import numpy as np

from tools.bundled_model.scenes.canvas import Canvas, Is, cover, oval
from tools.bundled_model.scenes.chance import Array, Chance, blur, ramp
from tools.bundled_model.scenes.roadside import GROWTH, add_vehicle, growth


def add_landscape(canvas: Canvas, chance: Chance, horizon_row: float) -> None:
    """Layers from the farthest to the nearest, each with its own skyline."""
    size = canvas.size
    columns, rows = (np.arange(side, dtype=np.float32) for side in size)
    from_the_road = np.abs(columns - chance.uniform(-0.3, 1.3) * size.width)
    foot = horizon_row + chance.uniform(2, 14) + chance.uniform(0, 0.2) * from_the_road
    beyond = ramp(foot - rows[:, None], 0, 1.5)
    canvas.paint(beyond, _sky(canvas, chance, horizon_row), hides=Is.SOMETHING_ELSE)

    layers = int(chance.integers(1, 5))
    for height_px in sorted((chance.scale(4, 90) for _ in range(layers)), reverse=True):
        base = foot - height_px * chance.uniform(0, 0.7) * chance.odds(0.5)
        top = base - height_px - chance.uniform(0, 0.2) * chance.odds(0.5) * from_the_road
        top -= height_px * chance.uniform(0.1, 0.6) * chance.field(size, chance.scale(40, 200))[0]
        if chance.odds(0.6):
            _add_trees(canvas, chance, top, base, height_px)
        else:
            land = ramp(rows[:, None] - top, 0, 1.5) * beyond
            canvas.paint(land, _land(canvas, chance), hides=Is.SOMETHING_ELSE)

    for _ in chance.count(0, 7):
        column, half_px = int(chance.integers(size.width)), chance.scale(3, 24)
        add_vehicle(canvas, chance, np.array([column, foot[column] + 0.6 * half_px]), half_px)


def _sky(canvas: Canvas, chance: Chance, horizon_row: float) -> Array:
    """Blue, overcast or at dusk, and paler towards the horizon."""
    height = ramp(horizon_row - np.arange(canvas.size.height, dtype=np.float32), 0, 200)[:, None]
    blueness = chance.uniform(-0.2, 1) * (chance.uniform(0.3, 0.9) + 0.5 * height)
    losses = np.array([0.45, 0.2, 0], np.float32)[:, None, None] * blueness
    clouds = 1 + chance.scale(0.003, 0.08) * chance.clouds(canvas.size, 30, 4)
    return np.asarray(chance.colour(140, 250)[:, None, None] * (1 - losses) * clouds)


def _land(canvas: Canvas, chance: Chance) -> Array:
    if chance.odds(0.4):
        return growth(canvas, chance)
    colour = GROWTH[chance.integers(len(GROWTH))] * chance.colour(70, 210, 0.08)
    folds = chance.scale(0.02, 0.2) * chance.clouds(canvas.size, chance.scale(4, 30), 3)
    return np.asarray(colour[:, None, None] * (1 + folds))


def _add_trees(canvas: Canvas, chance: Chance, top: Array, base: Array, height_px: float) -> None:
    size, crown_px = canvas.size, float(np.clip(height_px * chance.uniform(0.3, 1), 3, 30))
    rows = np.arange(size.height, dtype=np.float32)[:, None]
    crowns = chance.clouds(size, crown_px)
    inside = np.minimum(rows - top, base - rows + 0.3 * crown_px)
    shape = ramp(inside + crown_px * chance.uniform(0.15, 0.5) * crowns, 0, 1.5)
    if chance.odds(0.4):
        middles = chance.integers(size.width, size=chance.integers(1, 9))
        shape = np.maximum(shape, _lone_trees(canvas, chance, middles, top, crown_px, crowns))
    leaves = GROWTH[chance.choice([0, 1, 1, 4, 4])] * chance.colour(20, 100, 0.12)
    light = 1 + chance.uniform(0.05, 0.45) * chance.clouds(size, max(2, crown_px / 2))
    canvas.paint(shape, leaves[:, None, None] * light, hides=Is.SOMETHING_ELSE)


def _lone_trees(
    canvas: Canvas, chance: Chance, columns: Array, top: Array, crown_px: float, crowns: Array
) -> Array:
    outlines = [
        oval(
            np.array([x, top[x]]),
            (crown_px * chance.uniform(0.3, 1), crown_px * chance.scale(0.6, 2.5)),
        )
        for x in columns
    ]
    rounded = blur(cover(canvas.size, outlines), 1 + crown_px / 6)
    return ramp(rounded * (1 + 0.4 * crowns), 0.45, 0.6)
