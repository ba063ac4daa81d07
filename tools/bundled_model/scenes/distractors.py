"""Hard negatives: things on or in the road that are not cracks, but may look like them.

The teacher's false positives in the photographs supply many more.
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
    superellipse,
)
from tools.bundled_model.scenes.surfaces import render_surface

ALONG, LONG = np.array([0.0, 1.0]), 2500
"""On the ground: the direction of travel, and a length that crosses any image."""

Distractor = Callable[[Canvas, Rng], None]


def lane_lines(canvas: Canvas, rng: Rng) -> None:
    """Paint, worn through on the stones. The dark strip inside a double line resembles a crack."""
    width = rng.log_uniform(3, 45)
    offsets = width * rng.uniform(1.15, 2.2) * np.arange(rng.choice([1, 1, 2, 2, 6]))
    shape = _bands(canvas, rng, _road_direction(rng), offsets, width)
    colour = rng.colour(190, 250)
    if rng.bernoulli(0.35):
        colour *= np.array([1, rng.uniform(0.7, 0.88), rng.uniform(0.2, 0.55)], np.float32)
    grain = canvas.planes[1] / (canvas.brightness + 1) - 1
    left = grain + 0.15 * rng.fractal_noise(canvas.size, rng.log_uniform(5, 40))
    opacity = shape * ramp(left + rng.uniform(0, 0.7), -0.1, 0.1) * rng.uniform(0.5, 1)
    canvas.paint(opacity, colour[:, None, None] * (1 + rng.uniform(0.05, 0.4) * grain))


def lettering(canvas: Canvas, rng: Rng) -> None:
    """Text that the camera stamps on the image."""
    letters = np.zeros(canvas.size[::-1], np.uint8)
    text = "".join(rng.choice(list(string.ascii_letters + string.digits + ":/ "), 12))
    scale, place = rng.log_uniform(0.4, 4), rng.integers(-40, canvas.size).tolist()
    weight = max(1, round(scale * rng.uniform(1, 4)))
    cv2.putText(letters, text, place, int(rng.integers(5)), scale, (255,), weight, cv2.LINE_AA)
    shape = letters * np.float32(1 / 255)
    canvas.paint(shift(shape, np.ones(2)) * rng.random(), rng.colour(0, 60))
    canvas.paint(shape * rng.uniform(0.3, 1), rng.colour(150, 255, 0.2))
    _hide_cracks(canvas, shape)


def scratches(canvas: Canvas, rng: Rng) -> None:
    """Pale, smooth lines: scrapes, chalk, or a watermark. A filled crack would wander."""
    for _ in rng.repeats(1, 3):
        bend = rng.normal(0, 0.15) * rng.bernoulli(0.4)
        path = line(canvas.view.random_point(rng), rng.direction(), rng.log_uniform(30, 600), bend)
        shape = canvas.view.coverage([band_outline(path, rng.log_uniform(0.7, 4))])
        canvas.darken(rng.uniform(0, 0.2) * shift(shape, 1.5 * rng.direction()))
        canvas.paint(shape * rng.uniform(0.15, 0.6), rng.colour(200, 255))


def joints(canvas: Canvas, rng: Rng) -> None:
    """Between slabs, paving stones or kerbs. One wall may be lit, and dirt lies on the floor."""
    heading, many = _road_direction(rng), rng.bernoulli(0.25)
    width = rng.log_uniform(0.7, 7 if many else 26)
    offsets = max(3 * width, rng.log_uniform(5, 70)) * np.arange(-24, 25) if many else np.zeros(1)
    gap = _bands(canvas, rng, heading, offsets, width)
    if rng.bernoulli(0.3):
        gap = np.maximum(gap, _bands(canvas, rng, perpendicular(heading), 2 * offsets, width))
    gap = blur(gap, max(0.4, width * rng.uniform(0, 0.3)))
    walls = (gap - shift(gap, rng.direction() * width / 2)) * rng.uniform(0, 0.5)
    dirt = 1 + rng.uniform(0, 0.35) * rng.fractal_noise(canvas.size, rng.log_uniform(5, 30))
    canvas.darken((walls + gap * dirt * rng.uniform(0.1, 0.5 if many else 0.8)).clip(-0.3, 0.9))


def pits(canvas: Canvas, rng: Rng) -> None:
    """Pits, chips or lumps in a low sun, whose shadows are short dark arcs."""
    size, cell_px, edge = canvas.size, rng.log_uniform(4, 30), rng.uniform(0.6, 2)
    height = rng.fractal_noise(size, cell_px, rng.log_uniform(0.7, 2))
    height += rng.uniform(0, 1.1) * rng.noise(size, 90)
    height = blur(ramp(height, edge, edge + rng.uniform(0.2, 1)), 0.7)
    slope = height - shift(height, rng.direction() * rng.uniform(1, 1.5 + cell_px / 10))
    shade = rng.uniform(0.3, 1.1) * slope + rng.uniform(-0.15, 0.35) * height
    canvas.darken(shade.clip(-rng.uniform(0.05, 0.3), 0.85))


def tyre_marks(canvas: Canvas, rng: Rng) -> None:
    """Rubber, scrapes, or the blotchy trail of a leaking vehicle."""
    heading, width, size = _road_direction(rng), rng.log_uniform(1.2, 36), canvas.size
    offsets = width * rng.uniform(1.4, 4) * np.arange(rng.choice([1, 1, 2, 3, 5]))
    marks = _bands(canvas, rng, heading, offsets, width, bend=rng.normal(0, 0.1))
    marks = blur(marks, 0.6 + width * rng.uniform(0, 0.35))
    marks *= 1 + rng.uniform(0, 0.6) * rng.fractal_noise(size, 2 + width * rng.log_uniform(0.4, 2))
    patchy = ramp(rng.noise(size, 60), -2, 1) * rng.uniform(-0.25, 0.65)
    canvas.darken(ramp(marks, 0.15, 1) * patchy)


def stains(canvas: Canvas, rng: Rng) -> None:
    """Oil, gum, lichen and wet patches. They fill the hollows of the grain first."""
    size, edge, kind = canvas.size, rng.uniform(-0.1, 1.9), rng.random()
    spread = rng.fractal_noise(size, rng.log_uniform(8, 160), rng.log_uniform(0.4, 2.5))
    spread += rng.uniform(0, 0.45) * rng.fractal_noise(size, rng.log_uniform(3, 10))
    stain = ramp(spread, edge, edge + rng.log_uniform(0.06, 1))
    pale = ramp(canvas.planes[1] / (canvas.brightness + 1) + 0.2 * rng.noise(size, 2), 1.25, 1.5)
    if kind < 0.18:
        canvas.paint(stain := stain * rng.uniform(0.3, 0.9), rng.colour(90, 240, 0.15))
        _hide_cracks(canvas, stain)
    else:
        canvas.darken(stain * rng.uniform(0.15, 0.7))
    if kind > 0.8:  # Water glints on the stones.
        canvas.paint(stain * pale * ramp(rng.noise(size, 90), 0, 1), rng.colour(200, 255))


def patch(canvas: Canvas, rng: Rng) -> None:
    """A patch, a pothole, an overlay or flakes. Unlike a crack, its edge separates two textures."""
    view, size, radius = canvas.view, canvas.size, rng.log_uniform(14, 500)
    if rng.bernoulli(0.45):
        field = rng.fractal_noise(size, rng.log_uniform(18, 160), rng.log_uniform(0.6, 2.5))
        field = (field + rng.uniform(0, 0.8) * rng.noise(size, 150) - rng.uniform(0.2, 1.6)) / 3
    else:
        radii = radius, radius * rng.uniform(0.5, 1)
        outline = superellipse(view.random_point(rng), radii, rng.uniform(0, 3), rng.uniform(0, 1))
        inside = view.coverage([outline])
        if rng.bernoulli(0.45):  # Another pavement begins, as at a shoulder or a bridge.
            inside = _bands(canvas, rng, rng.direction(), np.array([LONG / 2]), LONG)
        field = blur(inside, rng.log_uniform(3, 15)) - 0.5
        field += rng.uniform(0, 0.18) * rng.fractal_noise(size, rng.log_uniform(10, 70)).clip(-2, 2)
    shape, other = blur(ramp(field, -0.01, 0.01), 0.6), render_surface(rng, view)
    gain = rng.log_uniform(1.1, 2.2) ** rng.choice([-1, 1])
    other *= min(220, gain * canvas.brightness) / float(other.mean())
    canvas.paint(shape, other, hides=Label.PAVEMENT)
    step = shape - shift(shape, rng.direction() * rng.log_uniform(1, 7))
    soft = blur(shape, rng.log_uniform(0.8, 6))
    seam = 4 * soft * (1 - soft) * (1 + 0.3 * rng.fractal_noise(size, 20)) * rng.bernoulli(0.5)
    canvas.darken((rng.uniform(0.1, 0.8) * step + rng.uniform(0.2, 0.8) * seam).clip(-0.15, 0.9))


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
    pattern = _bands(canvas, rng, heading, radius * np.arange(-30, 30) / 5, radius / 16)
    canvas.darken(rng.uniform(0.4, 0.9) * (seat - lid) + rng.uniform(0.2, 0.8) * lid * pattern)


def litter(canvas: Canvas, rng: Rng) -> None:
    """Leaves, gravel, straw and twigs, each with its shadow."""
    length, slimness = rng.log_uniform(4, 45), rng.log_uniform(0.06, 0.9)
    pieces = [
        superellipse(canvas.view.random_point(rng), (r, 0.5 + r * slimness), rng.uniform(0, 3), 1.3)
        for r in length * rng.uniform(0.2, 0.65, rng.integers(2, round(400 / length)))
    ]
    shape, away = canvas.view.coverage(pieces), rng.direction() * (1 + length / 15)
    canvas.darken(rng.uniform(0.2, 0.7) * blur(shift(shape, away), 0.8))
    hue = rng.choice([(1, 0.7, 0.35), (1, 0.9, 0.4), (0.6, 0.85, 0.35), (1, 1, 1)])
    colour = (hue.astype(np.float32) * rng.colour(50, 230))[:, None, None]
    canvas.paint(shape, colour * (1 + 0.2 * rng.noise(canvas.size, length / 2)))
    _hide_cracks(canvas, shape)


def brushing(canvas: Canvas, rng: Rng) -> None:
    """A rake's furrows, which are parallel and straight, but uneven and interrupted."""
    offsets = rng.log_uniform(9, 45) * (np.arange(-20, 21) + rng.normal(0, 0.25, 41))
    furrows = _bands(canvas, rng, rng.direction(), offsets, rng.log_uniform(1, 7))
    depth = ramp(rng.noise(canvas.size, 40) + 0.8 * rng.noise(canvas.size, 4), -1.5, 1.5)
    canvas.darken(rng.uniform(0.15, 0.55) * blur(furrows, rng.uniform(0.5, 1.3)) * depth)


def ravelling(canvas: Canvas, rng: Rng) -> None:
    """Single stones have come out of the surface."""
    holes = rng.noise(canvas.size, rng.log_uniform(2, 6), rng.log_uniform(1, 2))
    holes += rng.uniform(0.6, 1.4) * ramp(rng.noise(canvas.size, rng.log_uniform(30, 150)), 0, 1)
    canvas.darken(rng.uniform(0.25, 0.65) * blur(ramp(holes, 2, 2.6), 0.6))


# Each kind's probability. `COVERING` kinds are never drawn over a photograph's own cracks.
COVERING: dict[Distractor, float] = {patch: 0.3, joints: 0.2, lane_lines: 0.22, manhole: 0.04}
STAINING: dict[Distractor, float] = {stains: 0.33, pits: 0.27, tyre_marks: 0.3, ravelling: 0.09}
ON_TOP: dict[Distractor, float] = {litter: 0.12, lettering: 0.07, scratches: 0.12, brushing: 0.05}


def _hide_cracks(canvas: Canvas, opacity: Array) -> None:
    canvas.label[(opacity > 0.5) & (canvas.label >= Label.CRACK)] = Label.UNKNOWN


def _road_direction(rng: Rng) -> Array:
    headings = ALONG, perpendicular(ALONG), rng.direction()
    return headings[rng.choice(3, p=(0.6, 0.16, 0.24))]


def _bands(
    canvas: Canvas, rng: Rng, heading: Array, offsets: Array, width: float, *, bend: float = 0
) -> Array:
    middles = canvas.view.random_point(rng) + offsets[:, None] * perpendicular(heading)
    return canvas.view.coverage(band_outline(line(middles, heading, LONG, bend), width))
