"""What a camera sees beside and above the road, and the shadows that it casts on the road.

A dark, ragged line of distant trees or traffic has the shape of a wide crack. These scenes teach
the model the difference: a crack has the same pavement on both sides.
"""

import cv2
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
    perpendicular,
    ramp,
    shift,
    stroke,
    superellipse,
)
from tools.bundled_model.scenes.distractors import ALONG, LONG

UP, RIGHT = np.array([0.0, -1.0]), np.array([1.0, 0.0])
VEGETATION_COLOURS = np.array(
    [(0.7, 0.9, 0.45), (0.55, 0.7, 0.45), (1, 0.85, 0.55), (1, 0.75, 0.55), (0.8, 0.85, 0.8)],
    np.float32,
)


def add_verge(canvas: Canvas, rng: Rng) -> None:
    """Grass, earth or scrub beyond the road's edge, and often a guard rail or a wall."""
    view, side = canvas.view, rng.choice([-1, 1])
    edge = np.array([side * (abs(view.random_point(rng)[0]) + rng.uniform(0, 80)), 0])
    outline = band_outline(line(edge + side * LONG * RIGHT, ALONG, 4 * LONG), 2 * LONG)
    beyond = blur(view.coverage([outline]), 3)
    beyond = ramp(beyond + rng.uniform(0, 0.15) * rng.fractal_noise(canvas.size, 9), 0.4, 0.6)
    if rng.bernoulli(0.5):
        canvas.darken(rng.uniform(0.2, 0.7) * shift(beyond, rng.normal(0, 3, 2)))
    _paint_object(canvas, beyond, _vegetation(canvas, rng))
    if rng.bernoulli(0.55):
        _add_barrier(canvas, rng, edge)


def add_background(canvas: Canvas, rng: Rng) -> None:
    """Sky, hills, trees, buildings, poles and wires."""
    size, scale = canvas.size, canvas.view.relative_scale()
    above = ramp(-scale, -0.07, -0.06)
    if not above.any():
        return
    sky = rng.colour(170, 250) * np.array(
        [1, 1, 1] - rng.random() * np.array([0.55, 0.3, 0]), np.float32
    )
    haze = 1 + rng.uniform(0, 0.12) * rng.fractal_noise(size, 40, 3) + 0.1 * scale.clip(-2, 0)
    _paint_object(canvas, above, sky[:, None, None] * haze)
    for _ in rng.repeats(0, 2):
        skyline = rng.uniform(0.05, 0.9) * (1 + 0.5 * rng.noise(size, 120))
        skyline += rng.log_uniform(0.01, 0.2) * rng.fractal_noise(size, rng.log_uniform(8, 40))
        _paint_object(canvas, above * ramp(skyline + scale, 0, 0.02), _vegetation(canvas, rng))
    rows, columns = np.nonzero(np.abs(scale[:, ::4] - 0.05) < 0.05)
    for _ in rng.repeats(0, 4):
        index = rng.integers(max(1, len(rows)))
        foot = np.array([4 * columns[index], rows[index]]) if len(rows) else rng.uniform(0, size)
        add = (_add_building, _add_tree, _add_tree, _add_pole, _add_pole)[rng.integers(5)]
        add(canvas, rng, foot)


def add_near_vehicle(canvas: Canvas, rng: Rng) -> None:
    foot = rng.uniform(0, canvas.size)
    half_px = rng.log_uniform(25, 110) * float(
        canvas.view.relative_scale()[int(foot[1]), int(foot[0])].clip(0.2, 1.5)
    )
    _add_vehicle(canvas, rng, foot, half_px)


def add_bonnet(canvas: Canvas, rng: Rng) -> None:
    """The camera vehicle's own bonnet, with the dark line of a seam or a wiper."""
    width, height = canvas.size
    middle = np.array([rng.uniform(0, width), height * rng.uniform(0.75, 0.95)])
    rim = line(middle, np.array([1.0, 0.0]), 3 * width, rng.uniform(-0.08, 0))
    gloss = 1 + rng.uniform(0.05, 0.3) * rng.fractal_noise(canvas.size, 14, 4)
    coat = rng.colour(15, 200, 0.15)[:, None, None] * gloss
    _paint_object(canvas, blur(coverage(canvas.size, [band_outline(rim - 100 * UP, 200)]), 1), coat)
    seams = [rim - rng.uniform(0, 30) * UP for _ in rng.repeats(1, 2)]
    canvas.darken(rng.uniform(0.2, 0.8) * stroke(canvas.size, seams, int(rng.integers(1, 5))))


def add_clutter(canvas: Canvas, rng: Rng) -> None:
    """Shapes of all sizes and colours, which stand in for people, tools and other objects."""
    size = canvas.size
    for _ in rng.repeats(2, 9):
        middle = rng.uniform(0, size)
        if rng.bernoulli(0.3):
            path = line(middle, rng.direction(), rng.log_uniform(60, 500), rng.normal(0, 0.15))
            outlines = [band_outline(path, rng.log_uniform(2, 25))]
        else:
            radii = rng.log_uniform(6, 130), rng.log_uniform(6, 130)
            turn = rng.uniform(0, 3)
            boxiness = rng.log_uniform(0.1, 1.5)
            outlines = [
                superellipse(middle + rng.normal(0, 30, 2), radii, turn, boxiness)
                for _ in rng.repeats(1, 3)
            ]
        shape = coverage(size, outlines)
        canvas.darken(rng.uniform(0, 0.7) * shift(shape, rng.normal(0, 2.5, 2)))
        folds = 1 + rng.uniform(0, 0.3) * rng.noise(
            size, rng.log_uniform(3, 60), rng.log_uniform(0.3, 4)
        )
        _paint_object(canvas, shape, rng.colour(15, 230, 0.3)[:, None, None] * folds)


def add_landscape(canvas: Canvas, rng: Rng, horizon_row: float) -> None:
    """The far end of a road, in layers from far to near, each with its own skyline."""
    size = canvas.size
    columns, rows = (np.arange(side, dtype=np.float32) for side in size)
    from_the_road = np.abs(columns - rng.uniform(-0.3, 1.3) * size.width)
    foot = horizon_row + rng.uniform(2, 14) + rng.uniform(0, 0.2) * from_the_road
    beyond = ramp(foot - rows[:, None], 0, 1.5)
    canvas.paint(beyond, _sky(canvas, rng, horizon_row), hides=Label.OTHER)

    layers = int(rng.integers(1, 5))
    for height_px in sorted((rng.log_uniform(4, 90) for _ in range(layers)), reverse=True):
        base = foot - height_px * rng.uniform(0, 0.7) * rng.bernoulli(0.5)
        top = base - height_px - rng.uniform(0, 0.2) * rng.bernoulli(0.5) * from_the_road
        top -= height_px * rng.uniform(0.1, 0.6) * rng.noise(size, rng.log_uniform(40, 200))[0]
        if rng.bernoulli(0.6):
            _add_trees(canvas, rng, top=top, base=base, height_px=height_px)
        else:
            land = ramp(rows[:, None] - top, 0, 1.5) * beyond
            canvas.paint(land, _land(canvas, rng), hides=Label.OTHER)

    for _ in rng.repeats(0, 7):
        column, half_px = int(rng.integers(size.width)), rng.log_uniform(3, 24)
        _add_vehicle(canvas, rng, np.array([column, foot[column] + 0.6 * half_px]), half_px)


def _paint_object(canvas: Canvas, shape: Array, colour: Array) -> None:
    canvas.paint(shape, colour, hides=Label.OTHER)


def _add_vehicle(canvas: Canvas, rng: Rng, foot: Array, half_px: float) -> None:
    """`foot` is where it stands in the image, and `half_px` is half its width in pixels."""
    size = canvas.size
    elongation = rng.choice([1, rng.uniform(1, 2.2)])
    turn = rng.normal(0, 0.06)

    def parts(*boxes: tuple[float, float, float, float], boxiness: float = 0.4) -> Array:
        """A box is its x, height above the ground and two radii, in units of `half_px`."""
        return coverage(
            size,
            [
                superellipse(
                    foot + half_px * np.array([elongation * x, -y]),
                    (half_px * elongation * w, half_px * h),
                    turn,
                    boxiness,
                )
                for x, y, w, h in boxes
            ],
        )

    canvas.darken(0.85 * blur(parts((rng.normal(0, 0.2), 0.05, 1.15, 0.2)), 1 + half_px / 40))
    wheels = (-0.7, 0.25, 0.22, 0.3), (0.7, 0.25, 0.22, 0.3)
    _paint_object(canvas, parts(*wheels, boxiness=0.9), rng.colour(10, 40))
    reflection = rng.noise(size, half_px / 5, rng.log_uniform(1, 8))
    gloss = 1 + rng.uniform(0.05, 0.3) * (reflection + np.sign(reflection) / 2)
    coat = rng.colour(15, 240, 0.5 if rng.bernoulli(0.4) else 0.04)[:, None, None] * gloss
    _paint_object(canvas, parts((0, 0.6, 1, 0.38), (0, 1.1, 0.8, rng.uniform(0.35, 0.8))), coat)
    panes = [
        (x, 1.18, 0.66 / n, 0.2)
        for n in [rng.integers(1, 4)]
        for x in 0.7 * (np.arange(n) * 2 + 1 - n) / n
    ]
    _paint_object(canvas, parts(*panes), rng.colour(15, 90)[:, None, None] * gloss)
    panel = parts((0, 0.68, rng.uniform(0.4, 0.9), 0.22), (rng.normal(0, 0.3), 0.4, 0.6, 0.1))
    canvas.darken(0.7 * cv2.morphologyEx(panel, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)))
    lamps = parts((-0.78, 0.78, 0.16, 0.08), (0.78, 0.78, 0.16, 0.08))
    _paint_object(
        canvas, lamps, np.array([200, 30, 30] if rng.bernoulli(0.6) else [240] * 3, np.float32)
    )


def _vegetation(canvas: Canvas, rng: Rng) -> Array:
    size, cell_px = canvas.size, rng.log_uniform(4, 30)
    clumps = rng.fractal_noise(size, cell_px, rng.log_uniform(0.4, 3))
    light = (
        1
        + rng.uniform(0.05, 0.35) * clumps
        + rng.uniform(0.03, 0.25) * rng.noise(size, 2, rng.log_uniform(0.5, 2))
    )
    if rng.bernoulli(0.4):  # The dark gaps between bushes, or gullies in a bank.
        light *= 1 - rng.uniform(0.3, 0.8) * ramp(-np.abs(clumps), -rng.uniform(0.15, 0.5), 0)
    first, second = (
        VEGETATION_COLOURS[rng.integers(len(VEGETATION_COLOURS))] * rng.colour(35, 190)
        for _ in range(2)
    )
    mix = ramp(rng.fractal_noise(size, 2 * cell_px), 0, rng.log_uniform(0.2, 2))
    return np.asarray((first[:, None, None] + (second - first)[:, None, None] * mix) * light)


def _add_barrier(canvas: Canvas, rng: Rng, edge: Array) -> None:
    view, height = canvas.view, rng.log_uniform(15, 70)
    ground = edge + ALONG * np.linspace(-150, LONG, 60)[:, None]
    feet = view.project(ground)
    rise = UP * height * np.hypot(*(view.project(ground + RIGHT) - feet).T)[:, None]

    def band(low: float, high: float) -> Array:
        return coverage(
            canvas.size, [np.concatenate([feet + low * rise, (feet + high * rise)[::-1]])]
        )

    canvas.darken(rng.uniform(0.2, 0.8) * band(-rng.uniform(0.03, 0.3), 0.02))
    posts = coverage(
        canvas.size,
        [
            [foot, foot + up, foot + up + up[1] / 12, foot + up[1] / 12 * RIGHT]
            for foot, up in zip(feet, rise, strict=True)
        ],
    )
    colour = rng.colour(90, 220)[:, None, None] * (
        1 + 0.07 * rng.fractal_noise(canvas.size, 12, 0.5)
    )
    is_wall = rng.bernoulli(0.4)
    if not is_wall:
        _paint_object(canvas, posts, rng.colour(20, 110))
    _paint_object(canvas, band(0 if is_wall else 0.5, 1), colour)
    for low in rng.uniform(0.1 if is_wall else 0.5, 0.95, 2):
        canvas.darken(rng.uniform(0.2, 0.7) * band(low, low + rng.uniform(0.02, 0.12)))


def _add_building(canvas: Canvas, rng: Rng, foot: Array) -> None:
    """A building or a sign."""
    radii = rng.log_uniform(10, 90), rng.log_uniform(10, 70)
    middle = foot + UP * radii[1]
    front = coverage(canvas.size, [superellipse(middle, radii, boxiness=0.05)])
    _paint_object(canvas, front, rng.colour(50, 240, 0.2))
    grid = np.stack(
        np.meshgrid(*(np.linspace(-0.7, 0.7, rng.integers(2, 6)) for _ in range(2))), axis=-1
    )
    pane = radii[0] * rng.uniform(0.05, 0.3), radii[1] * rng.uniform(0.03, 0.15)
    windows = [
        superellipse(middle + each * radii, pane, boxiness=0.1) for each in grid.reshape(-1, 2)
    ]
    _paint_object(canvas, coverage(canvas.size, windows), rng.colour(15, 130))


def _add_tree(canvas: Canvas, rng: Rng, foot: Array) -> None:
    height = rng.uniform(46, 100)
    outlines = tree_outlines(rng, foot, UP, length=height, width=height / 12)
    _paint_object(canvas, coverage(canvas.size, outlines), rng.colour(20, 90))
    if rng.bernoulli(0.7):
        crown = blur(
            coverage(canvas.size, [superellipse(foot + 1.4 * height * UP, (0.8 * height,) * 2)]), 10
        )
        leaves = ramp(crown + 0.25 * rng.fractal_noise(canvas.size, 8), 0.7, 0.85)
        _paint_object(canvas, leaves * (crown > 0.1), 0.6 * _vegetation(canvas, rng))


def _add_pole(canvas: Canvas, rng: Rng, foot: Array) -> None:
    top, colour = foot + UP * rng.uniform(30, 160), rng.colour(15, 130)
    _paint_object(
        canvas, stroke(canvas.size, [np.stack([foot, top])], int(rng.integers(1, 5))), colour
    )
    slope = rng.normal(0, 0.4)
    heading = np.array([np.cos(slope), np.sin(slope)])
    wires = [line(top - 6 * n * UP, heading, 700, 0.03) for n in rng.repeats(1, 4)]
    in_the_sky = canvas.label == Label.OTHER
    canvas.paint(stroke(canvas.size, wires, 1) * in_the_sky * rng.uniform(0.3, 0.9), colour)


def _sky(canvas: Canvas, rng: Rng, horizon_row: float) -> Array:
    """Blue, overcast or at dusk, and paler towards the horizon."""
    height = ramp(horizon_row - np.arange(canvas.size.height, dtype=np.float32), 0, 200)[:, None]
    blueness = rng.uniform(-0.2, 1) * (rng.uniform(0.3, 0.9) + 0.5 * height)
    losses = np.array([0.45, 0.2, 0], np.float32)[:, None, None] * blueness
    clouds = 1 + rng.log_uniform(0.003, 0.08) * rng.fractal_noise(canvas.size, 30, 4)
    return np.asarray(rng.colour(140, 250)[:, None, None] * (1 - losses) * clouds)


def _land(canvas: Canvas, rng: Rng) -> Array:
    if rng.bernoulli(0.4):
        return _vegetation(canvas, rng)
    colour = VEGETATION_COLOURS[rng.integers(len(VEGETATION_COLOURS))] * rng.colour(70, 210, 0.08)
    folds = rng.log_uniform(0.02, 0.2) * rng.fractal_noise(canvas.size, rng.log_uniform(4, 30), 3)
    return np.asarray(colour[:, None, None] * (1 + folds))


def _add_trees(canvas: Canvas, rng: Rng, *, top: Array, base: Array, height_px: float) -> None:
    size, crown_px = canvas.size, float(np.clip(height_px * rng.uniform(0.3, 1), 3, 30))
    rows = np.arange(size.height, dtype=np.float32)[:, None]
    crowns = rng.fractal_noise(size, crown_px)
    inside = np.minimum(rows - top, base - rows + 0.3 * crown_px)
    shape = ramp(inside + crown_px * rng.uniform(0.15, 0.5) * crowns, 0, 1.5)
    if rng.bernoulli(0.4):
        middles = rng.integers(size.width, size=rng.integers(1, 9))
        lone = _lone_trees(canvas, rng, middles, top=top, crown_px=crown_px, crowns=crowns)
        shape = np.maximum(shape, lone)
    leaves = VEGETATION_COLOURS[rng.choice([0, 1, 1, 4, 4])] * rng.colour(20, 100, 0.12)
    light = 1 + rng.uniform(0.05, 0.45) * rng.fractal_noise(size, max(2, crown_px / 2))
    canvas.paint(shape, leaves[:, None, None] * light, hides=Label.OTHER)


def _lone_trees(
    canvas: Canvas, rng: Rng, columns: Array, *, top: Array, crown_px: float, crowns: Array
) -> Array:
    outlines = [
        superellipse(
            np.array([x, top[x]]),
            (crown_px * rng.uniform(0.3, 1), crown_px * rng.log_uniform(0.6, 2.5)),
        )
        for x in columns
    ]
    rounded = blur(coverage(canvas.size, outlines), 1 + crown_px / 6)
    return ramp(rounded * (1 + 0.4 * crowns), 0.45, 0.6)


def tree_outlines(
    rng: Rng, root: Array, heading: Array, *, length: float, width: float
) -> list[Array]:
    """The outlines of a bare tree. Unlike cracks, its branches are smooth and taper evenly."""
    path = line(root, heading, 2 * length, rng.normal(0, 0.06))[16::2]
    outlines = [band_outline(path, np.linspace(width, 0.6 * width, len(path)))]
    if length > 45:
        for start, turn in ((-1, 0.4), (-1, -0.4), (rng.integers(3, 7), rng.normal(0, 0.8))):
            onward = heading + rng.normal(turn, 0.2) * perpendicular(heading)
            shorter = length * rng.uniform(0.4, 0.7)
            outlines += tree_outlines(
                rng, path[start], onward / np.hypot(*onward), length=shorter, width=0.55 * width
            )
    return outlines
