"""What a camera sees beside and above the road.

A dark, ragged line of distant trees or traffic has the shape of a wide crack. These scenes teach
the model the difference: a crack has the same pavement on both sides.
"""

from itertools import pairwise

import numpy as np

from tools.bundled_model.scenes.canvas import (
    Array,
    Canvas,
    Label,
    Rng,
    band_outline,
    blur,
    coverage,
    line,
    ramp,
    shift,
    stroke,
    superellipse,
)
from tools.bundled_model.scenes.distractors import ALONG, LONG

UP, RIGHT = np.array([0.0, -1.0]), np.array([1.0, 0.0])
HUES = (0.7, 0.9, 0.45), (0.55, 0.7, 0.45), (1, 0.85, 0.55), (1, 0.75, 0.55), (0.8, 0.85, 0.8)


def add_verge(canvas: Canvas, rng: Rng) -> None:
    """Grass, earth or scrub beyond the road's edge, and often a guard rail or a wall."""
    view, side = canvas.view, rng.choice([-1, 1])
    edge = np.array([side * (abs(view.random_point(rng)[0]) + rng.uniform(0, 80)), 0])
    outline = band_outline(line(edge + side * LONG * RIGHT, ALONG, 4 * LONG), 2 * LONG)
    beyond = blur(view.coverage([outline]), 3)
    beyond = ramp(beyond + rng.uniform(0, 0.15) * rng.fractal_noise(canvas.size, 9), 0.4, 0.6)
    if rng.bernoulli(0.5):
        canvas.darken(rng.uniform(0.2, 0.7) * shift(beyond, rng.normal(0, 3, 2)))
    canvas.paint(beyond, _vegetation(canvas, rng), hides=Label.OTHER)
    if rng.bernoulli(0.55):
        ground = edge + ALONG * np.linspace(-150, LONG, 60)[:, None]
        feet, height = view.project(ground), rng.log_uniform(15, 70)
        rise = UP * height * np.hypot(*(view.project(ground + RIGHT) - feet).T)[:, None]
        posts = [[at, at + up, at + up + up[1] / 12] for at, up in zip(feet, rise, strict=True)]
        canvas.paint(coverage(canvas.size, posts), rng.colour(20, 110), hides=Label.OTHER)
        grain = 1 + 0.1 * rng.fractal_noise(canvas.size, 12, 0.5)
        for index, (low, high) in enumerate(pairwise(np.sort(rng.uniform(-0.2, 1.1, 5)))):
            edges = np.vstack([feet + low * rise, (feet + high * rise)[::-1]])
            colour = rng.colour(*((90, 220) if index % 2 else (20, 140)))[:, None, None] * grain
            canvas.paint(coverage(canvas.size, [edges]), colour, hides=Label.OTHER)


def add_landscape(canvas: Canvas, rng: Rng, horizon_row: float) -> None:
    """The sky, then hills and trees from far to near, then poles, wires and traffic."""
    size = canvas.size
    columns, rows = np.arange(size.width), np.arange(size.height, dtype=np.float32)[:, None]
    from_the_road = np.abs(columns - rng.uniform(-0.3, 1.3) * size.width).astype(np.float32)
    foot = horizon_row + rng.uniform(2, 14) + rng.uniform(0, 0.2) * from_the_road
    beyond = ramp(foot - rows, 0, 1.5)
    sky = rng.colour(140, 250) * (1 - rng.uniform(-0.2, 1.1) * np.array([0.45, 0.2, 0], np.float32))
    clouds = 1 + rng.log_uniform(0.003, 0.1) * rng.fractal_noise(size, 30, 4)
    canvas.paint(beyond, sky[:, None, None] * clouds, hides=Label.OTHER)
    for height_px in sorted((rng.log_uniform(4, 90) for _ in rng.repeats(1, 4)), reverse=True):
        base = foot - height_px * rng.uniform(0, 0.7) * rng.bernoulli(0.5)
        top = base - height_px - rng.uniform(0, 0.2) * rng.bernoulli(0.5) * from_the_road
        top -= height_px * rng.uniform(0.1, 0.6) * rng.noise(size, rng.log_uniform(15, 200))[0]
        if rng.bernoulli(0.6):
            crown_px = float(np.clip(height_px * rng.uniform(0.3, 1), 3, 30))
            crowns = crown_px * (rng.uniform(0.15, 0.6) * rng.fractal_noise(size, crown_px) + 0.15)
            shape = ramp(np.minimum(rows - top, base - rows) + crowns, 0, 1.5)
            canvas.paint(shape, rng.uniform(0.3, 0.7) * _vegetation(canvas, rng), hides=Label.OTHER)
        else:
            land = ramp(rows - top, 0, 1.5) * beyond
            canvas.paint(land, rng.uniform(1, 1.4) * _vegetation(canvas, rng), hides=Label.OTHER)
    for column in rng.choice(columns, rng.integers(9)):
        place = np.array([column, foot[column]])
        if rng.bernoulli(0.3):
            tip, slope = place + UP * rng.uniform(30, 160), RIGHT + UP * rng.normal(0, 0.4)
            wires = [line(tip - 6 * n * UP, slope, 700, 0.03) for n in rng.repeats(0, 3)]
            lines = stroke(size, [np.stack([place, tip]), *wires], int(rng.choice([1, 1, 2, 4])))
            canvas.paint(lines * beyond * rng.uniform(0.3, 1), rng.colour(15, 130))
        else:
            half_px = rng.log_uniform(3, 24 if rng.bernoulli(0.9) else 110)
            add_vehicle(canvas, rng, place - 0.6 * half_px * UP, half_px)


def add_vehicle(canvas: Canvas, rng: Rng, foot: Array, half_px: float) -> None:
    """`half_px` is half its width. From near by, it stands in for a bonnet or any other object."""
    scale, turn = half_px * np.array([rng.choice([1, rng.uniform(1, 2.2)]), 1]), rng.normal(0, 0.06)

    def parts(*boxes: tuple[float, float, float, float]) -> Array:
        """A box is its x, height above the ground and two radii, in units of `half_px`."""
        middles, radii = np.split(np.array(boxes) * [1, -1, 1, 1] * np.tile(scale, 2), 2, axis=1)
        pairs = zip(foot + middles, radii, strict=True)
        return coverage(canvas.size, [superellipse(at, each, turn, 0.4) for at, each in pairs])

    canvas.darken(0.85 * blur(parts((rng.normal(0, 0.2), 0.05, 1.15, 0.2)), 1 + half_px / 40))
    reflection = rng.noise(canvas.size, half_px / 5, rng.log_uniform(1, 8))
    gloss = 1 + rng.uniform(0.05, 0.3) * (reflection + np.sign(reflection) / 2)
    coat = rng.colour(15, 240, 0.5 if rng.bernoulli(0.4) else 0.04)
    for shape, colour in (
        (parts((-0.7, 0.25, 0.22, 0.3), (0.7, 0.25, 0.22, 0.3)), rng.colour(10, 40)),
        (parts((0, 0.6, 1, 0.38), (0, 1.1, 0.8, rng.uniform(0.35, 0.8))), coat),
        (parts((0, 1.18, 0.66, 0.2), (0, rng.uniform(0.3, 0.9), 0.9, 0.025)), rng.colour(15, 90)),
        (parts((-0.78, 0.78, 0.16, 0.08), (0.78, 0.78, 0.16, 0.08)), rng.colour(120, 240, 0.6)),
    ):
        canvas.paint(shape, colour[:, None, None] * gloss, hides=Label.OTHER)


def _vegetation(canvas: Canvas, rng: Rng) -> Array:
    size, cell_px = canvas.size, rng.log_uniform(4, 30)
    clumps = rng.fractal_noise(size, cell_px, rng.log_uniform(0.4, 3))
    light = 1 + rng.uniform(0.03, 0.35) * clumps + rng.uniform(0, 0.25) * rng.noise(size, 2)
    if rng.bernoulli(0.4):  # The dark gaps between bushes, or gullies in a bank.
        light *= 1 - rng.uniform(0.3, 0.8) * ramp(-np.abs(clumps), -rng.uniform(0.15, 0.5), 0)
    first, second = (rng.choice(np.array(HUES, "f")) * rng.colour(35, 190) for _ in range(2))
    mix = ramp(rng.fractal_noise(size, 2 * cell_px), 0, rng.log_uniform(0.2, 2))
    return np.asarray((first[:, None, None] + (second - first)[:, None, None] * mix) * light)
