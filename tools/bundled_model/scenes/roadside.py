"""All that a camera sees beside and above the road."""

import cv2
import numpy as np

from tools.bundled_model.scenes.canvas import Canvas, Is, cover, line, oval, ribbon, stroke
from tools.bundled_model.scenes.chance import Array, Chance, blur, ramp, shifted
from tools.bundled_model.scenes.markings import ALONG, LONG
from tools.bundled_model.scenes.shadows import boughs

UP, RIGHT = np.array([0.0, -1.0]), np.array([1.0, 0.0])
GROWTH = np.array(
    [(0.7, 0.9, 0.45), (0.55, 0.7, 0.45), (1, 0.85, 0.55), (1, 0.75, 0.55), (0.8, 0.85, 0.8)],
    np.float32,
)


def add_verge(canvas: Canvas, chance: Chance) -> None:
    """Grass, earth or scrub beyond the road's edge, and often a guard rail or a wall."""
    view, side = canvas.view, chance.choice([-1, 1])
    edge = np.array([side * (abs(view.somewhere(chance)[0]) + chance.uniform(0, 80)), 0])
    beyond = blur(
        view.cover([ribbon(line(edge + side * LONG * RIGHT, ALONG, 4 * LONG), 2 * LONG)]), 3
    )
    beyond = ramp(beyond + chance.uniform(0, 0.15) * chance.clouds(canvas.size, 9), 0.4, 0.6)
    if chance.odds(0.5):
        canvas.darken(chance.uniform(0.2, 0.7) * shifted(beyond, chance.normal(0, 3, 2)))
    _solid(canvas, beyond, growth(canvas, chance))
    if chance.odds(0.55):
        _barrier(canvas, chance, edge)


def add_distance(canvas: Canvas, chance: Chance) -> None:
    """Sky, hills, trees, buildings, poles and wires."""
    size, nearness = canvas.size, canvas.view.nearness()
    above = ramp(-nearness, -0.07, -0.06)
    if not above.any():
        return
    sky = chance.colour(170, 250) * np.array(
        [1, 1, 1] - chance.random() * np.array([0.55, 0.3, 0]), np.float32
    )
    haze = 1 + chance.uniform(0, 0.12) * chance.clouds(size, 40, 3) + 0.1 * nearness.clip(-2, 0)
    _solid(canvas, above, sky[:, None, None] * haze)
    for _ in chance.count(0, 2):
        skyline = chance.uniform(0.05, 0.9) * (1 + 0.5 * chance.field(size, 120))
        skyline += chance.scale(0.01, 0.2) * chance.clouds(size, chance.scale(8, 40))
        _solid(canvas, above * ramp(skyline + nearness, 0, 0.02), growth(canvas, chance))
    rows, columns = np.nonzero(np.abs(nearness[:, ::4] - 0.05) < 0.05)
    for _ in chance.count(0, 4):
        index = chance.integers(max(1, len(rows)))
        foot = np.array([4 * columns[index], rows[index]]) if len(rows) else chance.uniform(0, size)
        (_building, _tree, _tree, _pole, _pole)[chance.integers(5)](canvas, chance, foot)


def add_near_vehicle(canvas: Canvas, chance: Chance) -> None:
    foot = chance.uniform(0, canvas.size)
    half = chance.scale(25, 110) * float(
        canvas.view.nearness()[int(foot[1]), int(foot[0])].clip(0.2, 1.5)
    )
    add_vehicle(canvas, chance, foot, half)


def add_vehicle(canvas: Canvas, chance: Chance, foot: Array, half: float) -> None:
    """`half` is half its width, in pixels."""
    size = canvas.size
    long = chance.choice([1, chance.uniform(1, 2.2)])
    turn = chance.normal(0, 0.06)

    def parts(*boxes: tuple[float, float, float, float], boxiness: float = 0.4) -> Array:
        """Each is across, up, half its width and half its height, in half widths."""
        return cover(
            size,
            [
                oval(
                    foot + half * np.array([long * x, -y]),
                    (half * long * w, half * h),
                    turn,
                    boxiness,
                )
                for x, y, w, h in boxes
            ],
        )

    canvas.darken(0.85 * blur(parts((chance.normal(0, 0.2), 0.05, 1.15, 0.2)), 1 + half / 40))
    wheels = (-0.7, 0.25, 0.22, 0.3), (0.7, 0.25, 0.22, 0.3)
    _solid(canvas, parts(*wheels, boxiness=0.9), chance.colour(10, 40))
    mirrored = chance.field(size, half / 5, chance.scale(1, 8))
    gloss = 1 + chance.uniform(0.05, 0.3) * (mirrored + np.sign(mirrored) / 2)
    coat = chance.colour(15, 240, 0.5 if chance.odds(0.4) else 0.04)[:, None, None] * gloss
    _solid(canvas, parts((0, 0.6, 1, 0.38), (0, 1.1, 0.8, chance.uniform(0.35, 0.8))), coat)
    panes = [
        (x, 1.18, 0.66 / n, 0.2)
        for n in [chance.integers(1, 4)]
        for x in 0.7 * (np.arange(n) * 2 + 1 - n) / n
    ]
    _solid(canvas, parts(*panes), chance.colour(15, 90)[:, None, None] * gloss)
    panel = parts((0, 0.68, chance.uniform(0.4, 0.9), 0.22), (chance.normal(0, 0.3), 0.4, 0.6, 0.1))
    canvas.darken(0.7 * cv2.morphologyEx(panel, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)))
    lamps = parts((-0.78, 0.78, 0.16, 0.08), (0.78, 0.78, 0.16, 0.08))
    _solid(canvas, lamps, np.array([200, 30, 30] if chance.odds(0.6) else [240] * 3, np.float32))


def add_bonnet(canvas: Canvas, chance: Chance) -> None:
    """With the dark line of its seam, or of a wiper."""
    width, height = canvas.size
    middle = np.array([chance.uniform(0, width), height * chance.uniform(0.75, 0.95)])
    rim = line(middle, np.array([1.0, 0.0]), 3 * width, chance.uniform(-0.08, 0))
    gloss = 1 + chance.uniform(0.05, 0.3) * chance.clouds(canvas.size, 14, 4)
    coat = chance.colour(15, 200, 0.15)[:, None, None] * gloss
    _solid(canvas, blur(cover(canvas.size, [ribbon(rim - 100 * UP, 200)]), 1), coat)
    seams = [rim - chance.uniform(0, 30) * UP for _ in chance.count(1, 2)]
    canvas.darken(chance.uniform(0.2, 0.8) * stroke(canvas.size, seams, int(chance.integers(1, 5))))


def add_jumble(canvas: Canvas, chance: Chance) -> None:
    """Shapes of every size and colour, for all that is not drawn here: people, tools, rooms."""
    size = canvas.size
    for _ in chance.count(2, 9):
        middle = chance.uniform(0, size)
        if chance.odds(0.3):
            path = line(middle, chance.heading(), chance.scale(60, 500), chance.normal(0, 0.15))
            outlines = [ribbon(path, chance.scale(2, 25))]
        else:
            radii, turn, boxiness = (
                (chance.scale(6, 130), chance.scale(6, 130)),
                chance.uniform(0, 3),
                chance.scale(0.1, 1.5),
            )
            outlines = [
                oval(middle + chance.normal(0, 30, 2), radii, turn, boxiness)
                for _ in chance.count(1, 3)
            ]
        shape = cover(size, outlines)
        canvas.darken(chance.uniform(0, 0.7) * shifted(shape, chance.normal(0, 2.5, 2)))
        folds = 1 + chance.uniform(0, 0.3) * chance.field(
            size, chance.scale(3, 60), chance.scale(0.3, 4)
        )
        _solid(canvas, shape, chance.colour(15, 230, 0.3)[:, None, None] * folds)


def _solid(canvas: Canvas, shape: Array, colour: Array) -> None:
    canvas.paint(shape, colour, hides=Is.SOMETHING_ELSE)


def growth(canvas: Canvas, chance: Chance) -> Array:
    size, cell_px = canvas.size, chance.scale(4, 30)
    clumps = chance.clouds(size, cell_px, chance.scale(0.4, 3))
    light = (
        1
        + chance.uniform(0.05, 0.35) * clumps
        + chance.uniform(0.03, 0.25) * chance.field(size, 2, chance.scale(0.5, 2))
    )
    if chance.odds(0.4):  # The dark gaps between bushes, or gullies in a bank.
        light *= 1 - chance.uniform(0.3, 0.8) * ramp(-np.abs(clumps), -chance.uniform(0.15, 0.5), 0)
    first, second = (
        GROWTH[chance.integers(len(GROWTH))] * chance.colour(35, 190) for _ in range(2)
    )
    mix = ramp(chance.clouds(size, 2 * cell_px), 0, chance.scale(0.2, 2))
    return np.asarray((first[:, None, None] + (second - first)[:, None, None] * mix) * light)


def _barrier(canvas: Canvas, chance: Chance, edge: Array) -> None:
    view, height = canvas.view, chance.scale(15, 70)
    ground = edge + ALONG * np.linspace(-150, LONG, 60)[:, None]
    feet = view.in_image(ground)
    rise = UP * height * np.hypot(*(view.in_image(ground + RIGHT) - feet).T)[:, None]

    def band(low: float, high: float) -> Array:
        return cover(canvas.size, [np.concatenate([feet + low * rise, (feet + high * rise)[::-1]])])

    canvas.darken(chance.uniform(0.2, 0.8) * band(-chance.uniform(0.03, 0.3), 0.02))
    posts = cover(
        canvas.size,
        [
            [foot, foot + up, foot + up + up[1] / 12, foot + up[1] / 12 * RIGHT]
            for foot, up in zip(feet, rise, strict=True)
        ],
    )
    colour = chance.colour(90, 220)[:, None, None] * (
        1 + 0.07 * chance.clouds(canvas.size, 12, 0.5)
    )
    is_wall = chance.odds(0.4)
    if not is_wall:
        _solid(canvas, posts, chance.colour(20, 110))
    _solid(canvas, band(0 if is_wall else 0.5, 1), colour)
    for low in chance.uniform(0.1 if is_wall else 0.5, 0.95, 2):
        canvas.darken(chance.uniform(0.2, 0.7) * band(low, low + chance.uniform(0.02, 0.12)))


def _building(canvas: Canvas, chance: Chance, foot: Array) -> None:
    """Or a sign."""
    radii = chance.scale(10, 90), chance.scale(10, 70)
    middle = foot + UP * radii[1]
    _solid(canvas, cover(canvas.size, [oval(middle, radii, 0, 0.05)]), chance.colour(50, 240, 0.2))
    grid = np.stack(
        np.meshgrid(*(np.linspace(-0.7, 0.7, chance.integers(2, 6)) for _ in range(2))), axis=-1
    )
    pane = radii[0] * chance.uniform(0.05, 0.3), radii[1] * chance.uniform(0.03, 0.15)
    windows = [oval(middle + each * radii, pane, 0, 0.1) for each in grid.reshape(-1, 2)]
    _solid(canvas, cover(canvas.size, windows), chance.colour(15, 130))


def _tree(canvas: Canvas, chance: Chance, foot: Array) -> None:
    height = chance.uniform(46, 100)
    _solid(
        canvas,
        cover(canvas.size, boughs(chance, foot, UP, height, height / 12)),
        chance.colour(20, 90),
    )
    if chance.odds(0.7):
        crown = blur(cover(canvas.size, [oval(foot + 1.4 * height * UP, (0.8 * height,) * 2)]), 10)
        leaves = ramp(crown + 0.25 * chance.clouds(canvas.size, 8), 0.7, 0.85)
        _solid(canvas, leaves * (crown > 0.1), 0.6 * growth(canvas, chance))


def _pole(canvas: Canvas, chance: Chance, foot: Array) -> None:
    top, colour = foot + UP * chance.uniform(30, 160), chance.colour(15, 130)
    _solid(canvas, stroke(canvas.size, [np.stack([foot, top])], int(chance.integers(1, 5))), colour)
    slope = chance.normal(0, 0.4)
    heading = np.array([np.cos(slope), np.sin(slope)])
    wires = [line(top - 6 * n * UP, heading, 700, 0.03) for n in chance.count(1, 4)]
    in_the_sky = canvas.label == Is.SOMETHING_ELSE
    canvas.paint(stroke(canvas.size, wires, 1) * in_the_sky * chance.uniform(0.3, 0.9), colour)
