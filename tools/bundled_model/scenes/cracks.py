"""Rendered cracks, from a hairline to a mean width of 80 pixels: open, filled, damp or sealed."""

import cv2
import numpy as np

from edgecrack.synthetic.cracks import alligator, branching, centrelines
from tools.bundled_model.scenes.canvas import (
    Array,
    Canvas,
    Label,
    Rng,
    band_outline,
    blur,
    coverage,
    line_label,
    perpendicular,
    ramp,
    shift,
    stroke,
)

FADE_SCALE = 0.3
"""Cracks fade out in the distance, where the view's relative scale falls below this."""


def add_cracks(canvas: Canvas, rng: Rng, *, wide: float) -> None:
    """Draw and label a group of cracks. `wide` is the probability that they are over 7 pixels."""
    widest_px = canvas.size.height / 4  # A zoom enlarges a small canvas, so this holds after it.
    width_px = rng.log_uniform(7, widest_px) if rng.bernoulli(wide) else rng.log_uniform(0.9, 8)
    sealed = 3 < width_px < 25 and rng.bernoulli(0.1)
    batches = _crack_outlines(canvas, rng, width_px)
    paths = [path for batch in batches for path in centrelines(batch)]
    if sealed:
        batches = [
            band_outline(centrelines(each)[:, :: max(1, each.shape[1] // 48)], width_px)
            for each in batches
        ]
    gap = canvas.view.coverage(*batches)
    centreline = stroke(canvas.size, map(canvas.view.project, paths), 1)
    if rng.bernoulli(0.8):
        gap, centreline = _meander(rng, canvas, gap, centreline)
    if width_px > 5 and not sealed and rng.bernoulli(0.75):
        gap = _add_spalling(rng, canvas, gap, centreline=centreline, width_px=width_px)

    paved = blur((canvas.label == Label.PAVEMENT).astype(np.float32), 1)
    visible = paved * ramp(canvas.view.relative_scale(), FADE_SCALE, 1.5 * FADE_SCALE)
    gap *= visible
    if not (gap > 0.3).any():
        return
    labelled = gap > 0.5
    if width_px > 10:  # Smooth the label, so that stones leave no holes and notches no branches.
        canvas.label[labelled & (canvas.label == Label.PAVEMENT)] = Label.UNKNOWN
        labelled = blur(gap, width_px / 9) > 0.45
    labelled |= line_label(centreline)
    if sealed:
        sheen = canvas.brightness * (1 + rng.uniform(0, 0.25) * rng.fractal_noise(canvas.size, 12))
        canvas.paint(gap * rng.uniform(0.7, 1), rng.colour(0.2, 0.65)[:, None, None] * sheen)
    elif width_px > 2 and rng.bernoulli(0.4 if width_px > 7 else 0.2):
        _draw_filled_crack(canvas, rng, gap, centreline=centreline, width_px=width_px)
    else:
        _draw_open_crack(canvas, rng, gap, width_px)
    canvas.label[labelled & (visible > 0.1) & (canvas.label != Label.CRACK)] = Label.UNKNOWN
    canvas.label[labelled & (visible > 0.7)] = Label.CRACK


def add_hairline(canvas: Canvas, rng: Rng) -> None:
    """Draw and label a crisp crack of even width, which is straight between small bends."""
    heading, step_px = rng.direction(), rng.log_uniform(6, 30)
    along = np.arange(-rng.uniform(20, 250), rng.uniform(20, 250) + step_px, step_px)[:, None]
    aside = rng.normal(0, step_px * rng.uniform(0.15, 0.4), along.shape).cumsum(axis=0)
    path = rng.uniform(0, canvas.size) + along * heading + aside * perpendicular(heading)
    paved = canvas.label == Label.PAVEMENT
    gap = coverage(canvas.size, [band_outline(path, rng.uniform(0.8, 2.2))])
    canvas.darken(rng.uniform(0.35, 0.85) * gap * paved)
    canvas.label[paved & line_label(stroke(canvas.size, [path], 1))] = Label.CRACK


def _crack_outlines(canvas: Canvas, rng: Rng, width_px: float) -> list[Array]:
    view, side_px = canvas.view, max(canvas.size)
    step_px = max(rng.log_uniform(1.5, 9), width_px / 3)
    if width_px < 16 and rng.bernoulli(0.24):
        cell_px = max(rng.log_uniform(16, 220), 9 * width_px)
        radii_px = cell_px * rng.uniform(1.3, 4.5, 2)
        (network,) = alligator(rng, np.zeros(2), radii_px, cell_px, width_px, step_px)
        cos, sin = rng.direction()
        return [network @ np.array([[cos, -sin], [sin, cos]]) + view.random_point(rng)]
    batches = []
    for index in rng.repeats(1, 1 + 2 * rng.bernoulli(0.4)):
        heading = rng.direction() if rng.bernoulli(0.6) else np.eye(2)[rng.integers(2)]
        middle, reach = view.random_point(rng, -0.1), side_px * rng.uniform(0.2, 1.3, (2, 1))
        start, end = middle + reach * [heading, -heading]
        width_factor = rng.uniform(0.3, 1) if index else 1
        branches = int(rng.choice([0, 0, 0, 1, 1, 2, 4]))
        trunk, *rest = branching(rng, start, end, width_factor * width_px, step_px, branches)
        if not rest and rng.bernoulli(0.55):
            trunk = _straighten(rng, trunk)
        batches += [trunk, *rest[: 1 + rng.bernoulli(0.4)]]
    return batches


def _straighten(rng: Rng, outline: Array) -> Array:
    """A crack along a paving seam is almost straight, and one in concrete has a few kinks."""
    path = centrelines(outline)[0]
    steps = np.arange(len(path))
    kinks = np.unique([0, steps[-1], *rng.choice(steps, rng.choice([0, 0, 3, 6, 12, 30]))])
    straight = np.column_stack([np.interp(steps, kinks, each) for each in path[kinks].T])
    reach = round(len(path) / rng.log_uniform(10, 40)) | 1
    drift = rng.uniform(0.75, 0.95) * cv2.blur(path - straight, (1, reach))
    return np.asarray(outline - np.concatenate([drift, drift[::-1]]))


def _add_spalling(
    rng: Rng, canvas: Canvas, gap: Array, *, centreline: Array, width_px: float
) -> Array:
    """Roughen the edges, where stones have broken out or jut into the crack."""
    soft = blur(gap, width_px * rng.uniform(0.15, 0.35))
    stones = rng.fractal_noise(canvas.size, max(4, width_px * rng.log_uniform(0.4, 1.5)))
    if rng.bernoulli(0.6):  # The crack runs round the pavement's own pale stones.
        stones = 0.6 * stones - _stones(canvas, width_px / 12)
    bitten = ramp(soft * np.exp(rng.uniform(0.2, 0.5) * stones), 0.44, 0.52)
    return np.asarray(np.maximum(bitten, gap * ramp(blur(centreline, 1.5), 0.08, 0.16)))


def _stones(canvas: Canvas, size_px: float) -> Array:
    """The pavement's brightness at the size of its stones, in standard deviations."""
    fine = blur(canvas.planes[1], max(0.7, size_px))
    grain = fine - blur(fine, 4 + 4 * size_px)
    return np.asarray((grain / (float(grain[::3, ::3].std()) + 1e-3)).clip(-2.5, 2.5))


def _meander(rng: Rng, canvas: Canvas, *planes: Array) -> list[Array]:
    """Warp the planes slightly, so that the crack winds around the stones."""
    cell_px = rng.log_uniform(4, 24)
    reach_px = cell_px * rng.uniform(0, 0.2)
    columns, rows = (np.arange(side, dtype=np.float32) for side in canvas.size)
    grid: tuple[Array, Array] = columns, rows[:, None]
    u, v = (each + reach_px * rng.noise(canvas.size, cell_px) for each in grid)
    return [cv2.remap(each, u, v, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for each in planes]


def _draw_open_crack(canvas: Canvas, rng: Rng, gap: Array, width_px: float) -> None:
    size, grey = canvas.size, canvas.planes[1]
    fine = blur(grey, min(3, max(0.7, width_px / 2)))
    grain = (fine - blur(fine, 6)) / (canvas.brightness + 1)
    roughness = 1.25 * float(np.abs(grain[::3, ::3]).mean())
    # The faintest crack that can still be told from the grain.
    min_darkness = min(0.8, (0.1 + 3 * roughness) / min(1, width_px / 2))
    min_darkness = max(min_darkness, min(0.5, width_px / 50))  # Or it would look like a stain.
    darkness = min_darkness + (0.97 - min_darkness) * rng.random() ** (1.5 if width_px < 7 else 0.6)
    if width_px < 4 and rng.bernoulli(0.33):  # A faint trace, as in a shrunken large frame.
        darkness = min_darkness * rng.uniform(0.45, 1.1)

    # In asphalt a crack is a chain of pits, and stones bridge it.
    depth = darkness * (1 + rng.uniform(0.05, 0.3) * rng.noise(size, rng.log_uniform(15, 70)))
    depth *= 1 + rng.uniform(0, 0.5) * rng.noise(size, rng.uniform(2, 6) + width_px / 3)
    depth -= rng.uniform(0, 0.2) * darkness / (roughness + 0.01) * grain
    depth = depth.clip(0.1 * darkness, 0.97)

    edges = blur(gap, rng.uniform(1, 5) + width_px / 3)
    edges = (edges / float(edges.max()) * (1 + 0.4 * rng.noise(size, 12))).clip(0, 1)
    if rng.bernoulli(0.1):  # Pale with the fines that water has pumped out.
        canvas.darken(-rng.uniform(0.15, 0.5) * edges)
    elif rng.bernoulli(0.4):  # Damp or dirty.
        canvas.darken(rng.uniform(0.1, 0.5) * darkness * edges)
    if rng.bernoulli(0.4):  # Stones have broken out along it.
        loose = ramp(edges + 0.3 * rng.noise(size, rng.uniform(2, 5)), 0.95, 1.25)
        canvas.darken(darkness * rng.uniform(0.4, 0.9) * loose * ramp(edges, 0.2, 0.5))
    sun = rng.direction()
    if rng.bernoulli(0.45):  # The edge that faces the sun is brighter.
        lip = (shift(gap, sun * (1 + width_px / 8)) - gap).clip(0, 1)
        canvas.darken(-rng.uniform(0.1, 0.6) * darkness * lip)
    if width_px > 5 and rng.bernoulli(0.25):  # So deep that no light reaches its floor.
        depth = depth.clip(rng.uniform(0.6, 0.9), None)
    elif width_px > 4 and rng.bernoulli(0.65):  # The floor is lit, except beside one wall.
        floor = shift(gap, sun * width_px * rng.uniform(0.2, 0.7)) * ramp(blur(gap, 1), 0.7, 1)
        rubble = ramp(rng.fractal_noise(size, 2 + width_px / 3), -1.2, 1)
        depth *= 1 - rng.uniform(0.3, 0.95) * floor * rubble
    if width_px > 3 and rng.bernoulli(0.2):  # Grit has been swept into it.
        grit = rng.noise(size, max(1.5, width_px * rng.log_uniform(0.1, 0.5)))
        depth *= 1 - rng.uniform(0.4, 1.1) * ramp(grit, 0.7, 1.1)
    if rng.bernoulli(0.3):
        gap = blur(gap, rng.uniform(0.4, min(2.5, 0.7 + width_px / 8)))
    canvas.darken(gap * depth)


def _draw_filled_crack(
    canvas: Canvas, rng: Rng, gap: Array, *, centreline: Array, width_px: float
) -> None:
    """Soil, dust or grit fills it. It is smoother than the road, and may be paler."""
    size, light = canvas.size, blur(canvas.planes[1], 8 + width_px / 2)
    pale = rng.bernoulli(0.55 if width_px < 15 else 0.25)
    gain = rng.uniform(1.1, 1.55) if pale else rng.uniform(0.4, 0.85)
    warmth = rng.uniform(0, 0.25)
    hue = (1 + warmth / 2, 1, 1 - warmth) if rng.bernoulli(0.9) else (0.85, 1, 0.6)
    grit = 1 + rng.uniform(0.04, 0.25) * rng.fractal_noise(size, 2 + width_px / 8)
    soil = np.array(hue, np.float32)[:, None, None] * (gain * light * grit)
    rubble = np.roll(canvas.planes, 77, axis=2) * rng.uniform(0.7, 1.15)
    loose = ramp(np.roll(_stones(canvas, width_px / 15), 77, axis=1), 0.6, 1)
    canvas.paint(blur(gap, 0.6) * rng.uniform(0.7, 1), soil)
    # The filling has shrunk from a wall, or has cracked again. That line is dark in places.
    if rng.bernoulli(0.6):
        parting = gap - shift(gap, rng.direction() * (0.8 + width_px * rng.uniform(0.05, 0.3)))
        parting = parting.clip(0, 1) + rng.uniform(0, 0.6) * gap * (1 - blur(gap, 1 + width_px / 9))
    else:
        parting = ramp(blur(centreline, 0.5 + width_px / 14) * (1 + width_px / 7), 0.1, 0.7) * gap
    broken = ramp(rng.fractal_noise(size, 6 + 2 * width_px), rng.uniform(-2, 0), 0.5)
    canvas.darken((parting * broken).clip(0, 1) * rng.uniform(0.3, 0.9))
    if width_px > 7:
        canvas.darken(gap * ramp(rng.fractal_noise(size, width_px / 2), 0.5, 1.1) * rng.random())
        loose *= gap * ramp(rng.noise(size, 2 * width_px), rng.uniform(-1, 0.5), 0.8)
        canvas.darken(0.6 * blur(shift(loose, rng.direction() * (1 + width_px / 15)), 1))
        canvas.paint(loose, rubble)
