"""Hard negatives: things on or in the road that are not cracks, but may look like them.

Each public function draws one kind. The tables after them give the probability of each: markings
are drawn under or over the cracks, and blemishes are the small marks that even a model which finds
cracks well still mistakes for them.
"""

import string
from collections.abc import Callable

import cv2
import numpy as np

from tools.bundled_model.scenes.canvas import (
    Array,
    Canvas,
    Label,
    Rng,
    band_outline,
    blur,
    line,
    perpendicular,
    ramp,
    shift,
    stroke,
    superellipse,
)
from tools.bundled_model.scenes.surfaces import render_surface

ALONG = np.array([0.0, 1.0])
"""The direction of travel, on the ground."""
LONG = 2500
"""A length on the ground that crosses any image."""

Distractor = Callable[[Canvas, Rng], None]


def lane_lines(canvas: Canvas, rng: Rng) -> None:
    """Solid or dashed lines. The dark strip inside a double line resembles a crack."""
    middle = canvas.view.random_point(rng)
    heading = _road_direction(rng)
    width = rng.log_uniform(3, 45)
    offsets = width * rng.uniform(1.15, 2.2) * np.arange(rng.choice([1, 1, 2, 2, 6]))
    if rng.bernoulli(0.35):
        period = width * rng.uniform(8, 40)
        dashes = line(middle + np.arange(-4, 9)[:, None] * period * heading, heading, period / 2)
        _apply_paint(canvas, rng, canvas.view.coverage(band_outline(dashes, width)))
    else:
        _apply_paint(canvas, rng, _bands(canvas, middle, heading, offsets, width))


def lettering(canvas: Canvas, rng: Rng) -> None:
    """Text painted on the road, or stamped on the image by the camera."""
    letters = np.zeros(canvas.size[::-1], np.uint8)
    text = "".join(rng.choice(list(string.ascii_letters + string.digits + ":/ "), 12))
    scale, place = rng.log_uniform(0.4, 4), rng.integers(-40, canvas.size).tolist()
    weight = max(1, round(scale * rng.uniform(1, 4)))
    cv2.putText(letters, text, place, int(rng.integers(5)), scale, (255,), weight, cv2.LINE_AA)
    shape = letters * np.float32(1 / 255)
    if rng.bernoulli(0.5):
        _apply_paint(canvas, rng, shape)
    else:
        canvas.paint(shift(shape, np.ones(2)) * rng.random(), rng.colour(0, 60))
        canvas.paint(shape * rng.uniform(0.3, 1), rng.colour(150, 255, 0.2))


def joints(canvas: Canvas, rng: Rng) -> None:
    """Joints between slabs or paving stones, or the grooves of tined concrete."""
    middle = canvas.view.random_point(rng)
    heading = _road_direction(rng)
    width = rng.log_uniform(0.7, 7)
    many = rng.bernoulli(0.4)
    offsets = max(3 * width, rng.log_uniform(5, 70)) * np.arange(-24, 25) if many else np.zeros(1)
    gap = _bands(canvas, middle, heading, offsets, width)
    if rng.bernoulli(0.3):
        gap = np.maximum(gap, _bands(canvas, middle, perpendicular(heading), 2 * offsets, width))
    if not many and rng.bernoulli(0.5):
        slab = _bands(canvas, middle, heading, np.array([300]), 600)
        canvas.darken(rng.uniform(-0.25, 0.3) * slab)
    dirt = (1 + rng.uniform(0, 0.3) * rng.noise(canvas.size, 14)).clip(0, 1.2)
    canvas.darken(gap * dirt * rng.uniform(0.1, 0.5 if many else 0.8))


def bridge_joint(canvas: Canvas, rng: Rng) -> None:
    """A straight, dirty seam at any angle, where one pavement meets another."""
    middle, heading, width = canvas.view.random_point(rng), rng.direction(), rng.log_uniform(2, 14)
    deck = render_surface(rng, canvas.view)
    canvas.paint(_bands(canvas, middle, heading, np.array([400]), 800), deck, hides=Label.PAVEMENT)
    dirt = ramp(rng.fractal_noise(canvas.size, rng.log_uniform(6, 30)), -2.5, 0.5)
    seam = _bands(canvas, middle, heading, np.zeros(1), width)
    canvas.darken(seam * dirt * rng.uniform(0.4, 0.9))


def grooves(canvas: Canvas, rng: Rng) -> None:
    """A wide joint that a tool has rounded: one wall is lit, and dirt lies on its floor."""
    middle = canvas.view.random_point(rng)
    heading = _road_direction(rng)
    width = rng.log_uniform(4, 26)
    hollow = _bands(canvas, middle, heading, np.zeros(1), width)
    if rng.bernoulli(0.4):
        hollow = np.maximum(
            hollow, _bands(canvas, middle, perpendicular(heading), np.zeros(1), width)
        )
    hollow = blur(hollow, max(0.6, width * rng.uniform(0.05, 0.3)))
    walls = hollow - shift(hollow, rng.direction() * width / 2)
    dirt = 1 + rng.uniform(0, 0.35) * rng.fractal_noise(canvas.size, rng.log_uniform(5, 30))
    shade = rng.uniform(0, 0.5) * walls + rng.uniform(0.1, 0.7) * hollow**2 * dirt
    canvas.darken(shade.clip(-0.3, 0.9))


def pits(canvas: Canvas, rng: Rng) -> None:
    """Pits or lumps in a low sun, whose shadows are short dark arcs."""
    size, cell_px, edge = canvas.size, rng.log_uniform(4, 30), rng.uniform(0.6, 2)
    height = rng.fractal_noise(size, cell_px, rng.log_uniform(0.7, 2))
    height += rng.uniform(0, 0.9) * rng.noise(size, 90)
    height = blur(ramp(height, edge, edge + rng.uniform(0.2, 1)), 0.7)
    slope = height - shift(height, rng.direction() * rng.uniform(1, 1.5 + cell_px / 10))
    shade = rng.uniform(0.3, 1.1) * slope + rng.uniform(-0.15, 0.35) * height
    canvas.darken(shade.clip(-rng.uniform(0.05, 0.3), 0.85))


def kerb(canvas: Canvas, rng: Rng) -> None:
    middle = canvas.view.random_point(rng)
    heading = _road_direction(rng)
    width = rng.log_uniform(8, 70)
    stone = _bands(canvas, middle, heading, np.zeros(1), width)
    canvas.paint(stone, render_surface(rng, canvas.view), hides=Label.PAVEMENT)
    face = rng.uniform(0.05, 0.5) * width
    foot = _bands(canvas, middle, heading, np.array([width + face]) / 2, face)
    canvas.darken(blur(foot, rng.uniform(0.4, 2)) * rng.uniform(0.3, 0.85))
    ends = width * rng.uniform(3, 7) * np.arange(-8, 9)
    canvas.darken(0.5 * stone * _bands(canvas, middle, perpendicular(heading), ends, 1.5))


def tyre_marks(canvas: Canvas, rng: Rng) -> None:
    middle, heading, bend = canvas.view.random_point(rng), _road_direction(rng), rng.normal(0, 0.08)
    rib, length = rng.log_uniform(1.5, 14), rng.log_uniform(200, 1500)
    paths = [
        line(middle + 1.4 * rib * n * perpendicular(heading), heading, length, bend)
        for n in rng.repeats(1, 5)
    ]
    marks = blur(canvas.view.coverage(band_outline(np.array(paths), rib)), rng.uniform(0.7, 2.5))
    canvas.darken(marks * ramp(rng.fractal_noise(canvas.size, 60), -2, 1) * rng.uniform(0.15, 0.65))


def streaks(canvas: Canvas, rng: Rng) -> None:
    """Straight streaks: wheel paths, drips, scrapes and reflections on a wet road."""
    middle, heading = canvas.view.random_point(rng), _road_direction(rng)
    for _ in rng.repeats(1, 3):
        width = rng.log_uniform(1, 40)
        bands = _bands(canvas, middle, heading, rng.normal(0, 120, 4), width)
        patchy = ramp(rng.noise(canvas.size, 50), -1, 1) * rng.uniform(-0.4, 0.3)
        canvas.darken(blur(bands, 0.5 + width * rng.uniform(0, 0.4)) * patchy)


def stains(canvas: Canvas, rng: Rng) -> None:
    """Oil, water, gum and puddles."""
    edge = rng.uniform(0.5, 1.9)
    spread = rng.fractal_noise(canvas.size, rng.log_uniform(8, 110), rng.log_uniform(0.6, 2))
    stain = ramp(spread, edge, edge + rng.log_uniform(0.08, 1))
    if rng.bernoulli(0.75):
        canvas.darken(stain * rng.uniform(0.15, 0.75))
    else:
        canvas.paint(stain * rng.uniform(0.3, 0.9), rng.colour(90, 240, 0.15))


def wet_patches(canvas: Canvas, rng: Rng) -> None:
    """Road that dries unevenly. Water stays in ragged tongues, and glints on the stones."""
    size, edge = canvas.size, rng.uniform(-0.3, 1)
    spread = rng.fractal_noise(size, rng.log_uniform(30, 160), rng.log_uniform(0.3, 3))
    wet = ramp(spread + 0.15 * rng.noise(size, 3), edge, edge + rng.log_uniform(0.05, 0.4))
    glints = ramp(canvas.planes[1] / (canvas.brightness + 1) + 0.2 * rng.noise(size, 2), 1.25, 1.5)
    canvas.darken(wet * rng.uniform(0.25, 0.6))
    canvas.paint(wet * glints * ramp(rng.noise(size, 90), 0, 1), rng.colour(200, 255))


def pothole(canvas: Canvas, rng: Rng) -> None:
    """One wall casts a dark arc, which is as ragged as a crack."""
    size, radius = canvas.size, rng.log_uniform(14, 110)
    radii = radius, radius * rng.uniform(0.6, 1)
    outline = superellipse(canvas.view.random_point(rng), radii, rng.uniform(0, 3))
    rounded = blur(canvas.view.coverage([outline]), radius / 5)
    hole = ramp(rounded * np.exp(0.3 * rng.fractal_noise(size, radius / 1.5)), 0.48, 0.52)
    floor = render_surface(rng, canvas.view) * (1 + 0.15 * rng.fractal_noise(size, radius / 6))
    soil = np.exp(rng.uniform(0, 0.2) * np.array([1, 0, -1]), dtype=np.float32)[:, None, None]
    floor *= soil * canvas.brightness / float(floor.mean()) * rng.uniform(0.5, 1.35)
    canvas.paint(hole, floor, hides=Label.OTHER)
    wall = hole - shift(hole, rng.direction() * radius * rng.log_uniform(0.04, 0.4))
    rim = hole * (1 - blur(hole, 1 + radius / 15))
    canvas.darken((rng.uniform(0.3, 0.85) * wall + rng.random() * rim).clip(-0.15, 0.9))


def patch(canvas: Canvas, rng: Rng) -> None:
    radii = rng.log_uniform(25, 250), rng.log_uniform(25, 250)
    outline = superellipse(
        canvas.view.random_point(rng), radii, rng.normal(0, 0.2), rng.log_uniform(0.05, 1)
    )
    shape = blur(canvas.view.coverage([outline]), 3)
    shape = ramp(shape + rng.uniform(0, 0.12) * rng.fractal_noise(canvas.size, 14), 0.45, 0.55)
    filling = render_surface(rng, canvas.view)
    filling *= canvas.brightness / float(filling.mean()) * rng.uniform(0.5, 1.3)
    canvas.paint(shape, filling, hides=Label.PAVEMENT)


def peeling(canvas: Canvas, rng: Rng) -> None:
    """A thin surfacing has come off. Unlike a crack, its edge separates two textures."""
    spread = rng.fractal_noise(canvas.size, rng.log_uniform(40, 160), rng.log_uniform(0.5, 1.5))
    bare = ramp(spread - rng.uniform(0.2, 1.1), 0, 0.04)
    below = render_surface(rng, canvas.view)
    below *= canvas.brightness / float(below.mean()) * rng.uniform(1.12, 1.4) ** rng.choice([-1, 1])
    canvas.paint(bare, below, hides=Label.PAVEMENT)
    step = bare - shift(bare, rng.direction() * rng.uniform(1, 3))
    canvas.darken(rng.uniform(0.2, 0.65) * step.clip(-0.3, 1))


def manhole(canvas: Canvas, rng: Rng) -> None:
    """A round or square manhole cover, or a drain's grate."""
    view, radius, boxiness = canvas.view, rng.log_uniform(14, 130), rng.choice([1, 1, 0.08])
    middle, heading = view.random_point(rng), rng.direction()
    frame, seat, lid = (
        view.coverage([superellipse(middle, (radius * share,) * 2, 0, float(boxiness))])
        for share in (rng.uniform(1.05, 1.25), 1, rng.uniform(0.9, 0.97))
    )
    iron = rng.colour(40, 140, 0.1)[:, None, None] * (1 + 0.08 * rng.fractal_noise(canvas.size, 6))
    canvas.paint(frame, iron, hides=Label.OTHER)
    offsets = radius * np.linspace(-1.4, 1.4, rng.integers(8, 22))
    pattern = _bands(canvas, middle, heading, offsets, radius / 16)
    if rng.bernoulli(0.6):
        pattern = np.maximum(
            pattern, _bands(canvas, middle, perpendicular(heading), offsets, radius / 16)
        )
    canvas.darken(rng.uniform(0.4, 0.9) * (seat - lid) + rng.uniform(0.2, 0.8) * lid * pattern)


def litter(canvas: Canvas, rng: Rng) -> None:
    """Leaves, gravel, straw and twigs, each with its shadow."""
    view, length, twigs = canvas.view, rng.log_uniform(4, 45), rng.bernoulli(0.35)
    pieces = []
    for _ in rng.repeats(2, round(400 / length)):
        middle, piece_length = view.random_point(rng), length * rng.uniform(0.4, 1.3)
        if twigs:
            path = line(middle, rng.direction(), piece_length, bend=rng.normal(0, 0.06))
            pieces.append(band_outline(path, 1 + piece_length / 25))
        else:
            radii = piece_length / 2, piece_length * rng.uniform(0.2, 0.45)
            pieces.append(superellipse(middle, radii, rng.uniform(0, 3), rng.uniform(0.8, 1.8)))
    shape = view.coverage(pieces)
    canvas.darken(
        rng.uniform(0.2, 0.7) * blur(shift(shape, rng.direction() * (1 + length / 15)), 0.8)
    )
    hues = [(1, 0.7, 0.35), (1, 0.9, 0.4), (0.6, 0.85, 0.35), (1, 1, 1)]
    hue = np.array(hues[rng.integers(4)], np.float32)
    colour = (hue * rng.colour(50, 230))[:, None, None] * (
        1 + 0.2 * rng.noise(canvas.size, length / 2)
    )
    canvas.paint(shape, colour)
    cracked = np.isin(canvas.label, (Label.CRACK, Label.REAL_CRACK))
    canvas.label[(shape > 0.5) & cracked] = Label.UNKNOWN


def scuffs(canvas: Canvas, rng: Rng) -> None:
    """Chips and trowel marks: a swarm of short shadows that all face one way."""
    size, cell_px, edge = canvas.size, rng.log_uniform(7, 26), rng.uniform(0.7, 1.5)
    hollows = ramp(rng.fractal_noise(size, cell_px, rng.log_uniform(0.7, 2.5)), edge, edge + 0.3)
    hollows *= _patch_mask(canvas, rng)
    rims = (hollows - shift(hollows, rng.direction() * rng.uniform(1.5, 4))).clip(-0.2, 1)
    shade = rng.uniform(0.2, 0.65) * blur(rims, rng.uniform(0.5, 1.2))
    shade += rng.uniform(0, 0.15) * hollows
    rust = rng.uniform(0, 0.3) * rng.bernoulli(0.5)
    canvas.planes *= 1 - np.array([1 - rust, 1, 1 + rust], np.float32)[:, None, None] * shade


def mottle(canvas: Canvas, rng: Rng) -> None:
    """Oil or lichen, which fills the hollows of the grain first."""
    size, edge = canvas.size, rng.uniform(0.6, 1.5)
    spread = rng.fractal_noise(size, rng.log_uniform(30, 120), rng.log_uniform(0.6, 2))
    spread += rng.uniform(0.15, 0.5) * rng.fractal_noise(size, rng.log_uniform(3, 10))
    canvas.darken(rng.uniform(0.25, 0.7) * ramp(spread, edge, edge + rng.log_uniform(0.2, 1)))


def brushing(canvas: Canvas, rng: Rng) -> None:
    """A rake's furrows, which are parallel and straight, but uneven and interrupted."""
    view, heading = canvas.view, rng.direction()
    offsets = rng.log_uniform(7, 45) * (np.arange(-20, 21) + rng.normal(0, 0.25, 41))
    middles = view.random_point(rng) + offsets[:, None] * perpendicular(heading)
    paths = line(middles, heading, 1200, rng.normal(0, 0.01))
    furrows = blur(view.coverage(band_outline(paths, rng.log_uniform(1, 5))), rng.uniform(0.5, 1.3))
    depth = ramp(rng.noise(canvas.size, 40) + 0.8 * rng.noise(canvas.size, 4), -1.5, 1.5)
    canvas.darken(rng.uniform(0.15, 0.55) * furrows * depth)


def scribbles(canvas: Canvas, rng: Rng) -> None:
    """A surveyor's crayon or spray, or a cable. Unlike a crack, it is smooth and even in width."""
    middle, reach_px = rng.uniform(0, canvas.size), rng.log_uniform(8, 90)
    paths = []
    for _ in rng.repeats(1, 7):
        knots = middle + reach_px * (rng.normal(0, 1, 2) + rng.normal(0, 0.5, (4, 2)))
        paths.append(cv2.resize(knots, (2, 40), interpolation=cv2.INTER_CUBIC))
    ink = rng.colour(20, 70)
    if rng.bernoulli(0.75):
        ink[rng.choice([0, 0, 2])] += rng.uniform(60, 160)
    lines = stroke(canvas.size, paths, int(rng.integers(1, 4)))
    canvas.paint(lines * rng.uniform(0.4, 0.95), ink)


def flaking(canvas: Canvas, rng: Rng) -> None:
    """The top course has come off in patches, each with a shadow along one edge."""
    size = canvas.size
    spread = rng.fractal_noise(size, rng.log_uniform(18, 70), rng.log_uniform(0.7, 2.5))
    spread += rng.uniform(0.8, 2.5) * _wheel_path_mask(canvas, rng)
    bare = blur(ramp(spread - rng.uniform(1.3, 1.9), 0, 0.05), 0.6)
    gain = rng.uniform(1.1, 1.45) if rng.bernoulli(0.8) else rng.uniform(0.7, 0.88)
    soil = rng.uniform(0, 0.15) * rng.bernoulli(0.5) * ramp(rng.noise(size, 30), -1, 1)
    grain = 1 + rng.uniform(0, 0.08) * rng.noise(size, 2)
    canvas.planes *= 1 + bare * (gain * grain * np.stack([1 + soil, 1 - soil / 4, 1 - soil]) - 1)
    edge_shadow = (bare - shift(bare, rng.direction() * rng.log_uniform(1.2, 5))).clip(-0.15, 1)
    canvas.darken(rng.uniform(0.35, 0.85) * edge_shadow)


def ravelling(canvas: Canvas, rng: Rng) -> None:
    """Single stones have come out of the surface."""
    holes = rng.noise(canvas.size, rng.log_uniform(2, 6), rng.log_uniform(1, 2))
    holes += rng.uniform(0.6, 1.4) * _wheel_path_mask(canvas, rng)
    canvas.darken(rng.uniform(0.25, 0.65) * blur(ramp(holes, 2, 2.6), 0.6))


def overlay_edge(canvas: Canvas, rng: Rng) -> None:
    """The long, ragged edge of an overlay. Unlike a crack, it separates two textures."""
    view, size, heading = canvas.view, canvas.size, rng.direction()
    middle = view.random_point(rng) + 400 * perpendicular(heading)
    side = blur(
        view.coverage([band_outline(line(middle, heading, LONG), 800)]), rng.log_uniform(4, 20)
    )
    rag = rng.uniform(0.05, 0.2) * rng.fractal_noise(size, rng.log_uniform(12, 70)).clip(-2.2, 2.2)
    top = blur(ramp(side + rag, 0.49, 0.51), 0.6)
    other = render_surface(rng, view)
    gain = rng.uniform(1.25, 1.7) ** rng.choice([-1, 1])
    canvas.paint(
        top, other * (gain * canvas.brightness / float(other.mean())), hides=Label.PAVEMENT
    )
    shadow = (top - shift(top, rng.direction() * rng.log_uniform(1.5, 6))).clip(-0.2, 1)
    canvas.darken(rng.uniform(0.2, 0.7) * shadow)


def drips(canvas: Canvas, rng: Rng) -> None:
    """A leaking vehicle's trail: blots along a smooth curve, with the grain showing through."""
    view, size, width = canvas.view, canvas.size, rng.log_uniform(4, 40)
    heading = ALONG if rng.bernoulli(0.6) else rng.direction()
    path = line(view.random_point(rng), heading, rng.log_uniform(300, 1500), rng.normal(0, 0.04))
    trail = blur(view.coverage([band_outline(path, width)]), width / 3)
    trail *= 1 + rng.uniform(0.2, 0.6) * rng.fractal_noise(size, width * rng.log_uniform(0.4, 2))
    canvas.darken(rng.uniform(0.15, 0.5) * ramp(trail, 0.35, rng.uniform(0.6, 1.2)))


UNDER_CRACKS: dict[Distractor, float] = {
    patch: 0.06,
    peeling: 0.09,
    streaks: 0.2,
    stains: 0.25,
    joints: 0.1,
    grooves: 0.06,
    pits: 0.2,
    kerb: 0.05,
    lane_lines: 0.22,
    tyre_marks: 0.16,
    manhole: 0.04,
    wet_patches: 0.08,
    pothole: 0.05,
}
OVER_CRACKS: dict[Distractor, float] = {litter: 0.12, lettering: 0.06}
BLEMISHES: dict[Distractor, float] = {
    flaking: 0.3,
    overlay_edge: 0.1,
    drips: 0.12,
    ravelling: 0.18,
    scuffs: 0.22,
    mottle: 0.12,
    brushing: 0.1,
    scribbles: 0.08,
}


def _road_direction(rng: Rng) -> Array:
    if rng.bernoulli(0.6):
        return ALONG
    return perpendicular(ALONG) if rng.bernoulli(0.4) else rng.direction()


def _bands(canvas: Canvas, middle: Array, heading: Array, offsets: Array, width: float) -> Array:
    paths = line(middle + offsets[:, None] * perpendicular(heading), heading, LONG)
    return canvas.view.coverage(band_outline(paths, width))


def _apply_paint(canvas: Canvas, rng: Rng, shape: Array) -> None:
    """Apply road paint, worn through on the stones."""
    colour = rng.colour(190, 250)
    if rng.bernoulli(0.35):
        colour *= np.array([1, rng.uniform(0.7, 0.88), rng.uniform(0.2, 0.55)], np.float32)
    grey = canvas.planes[1] / (canvas.brightness + 1)
    remaining = grey - 1 + 0.15 * rng.fractal_noise(canvas.size, rng.log_uniform(5, 40))
    opacity = ramp(remaining, *(rng.uniform(-0.7, 0) + np.array([-0.1, 0.1])).tolist())
    shaded = colour[:, None, None] * (1 + rng.uniform(0.05, 0.4) * (grey - 1))
    canvas.paint(shape * opacity * rng.uniform(0.5, 1), shaded)


def _patch_mask(canvas: Canvas, rng: Rng) -> Array:
    return ramp(rng.noise(canvas.size, rng.log_uniform(50, 160)), -0.2, 0.5)


def _wheel_path_mask(canvas: Canvas, rng: Rng) -> Array:
    path = line(canvas.view.random_point(rng), ALONG, LONG)
    width = rng.log_uniform(30, 200)
    return blur(canvas.view.coverage([band_outline(path, width)]), width / 5)
