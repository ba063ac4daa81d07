"""Cracks from a hairline to seventy pixels: open, silted, damp or sealed."""

import cv2
import numpy as np

from edgecrack.synthetic.cracks import alligator, branching, centrelines
from tools.bundled_model.scenes.canvas import Canvas, Is, ribbon, stroke
from tools.bundled_model.scenes.chance import Array, Chance, blur, ramp, shifted

FARTHEST = 0.3
"""Where things look smaller than this, cracks fade out."""


def add_cracks(canvas: Canvas, chance: Chance) -> None:
    width_px = chance.scale(0.9, 8) if chance.odds(0.76) else chance.scale(7, 70)
    sealed = 3 < width_px < 25 and chance.odds(0.1)
    batches = _shapes(canvas, chance, width_px)
    paths = [path for batch in batches for path in centrelines(batch)]
    if sealed:
        batches = [
            ribbon(centrelines(each)[:, :: max(1, each.shape[1] // 48)], width_px)
            for each in batches
        ]
    gap = canvas.view.cover(*batches)
    spine = stroke(canvas.size, map(canvas.view.in_image, paths), 1)
    if chance.odds(0.8):
        gap, spine = _meander(chance, canvas, gap, spine)
    if width_px > 5 and not sealed and chance.odds(0.6):
        gap = _spalled(chance, canvas, gap, spine, width_px)

    paved = blur((canvas.label == Is.PAVEMENT).astype(np.float32), 1)
    room = paved * ramp(canvas.view.nearness(), FARTHEST, 1.5 * FARTHEST)
    gap *= room
    if not (gap > 0.3).any():
        return
    # Logits lie four pixels apart, and cannot draw an unbroken line much thinner than three.
    drawn = (gap > 0.5) | (blur(spine, 0.9) > 0.22)
    if width_px > 10:  # Nor is a stone that lies in it a hole, or a notch a branch.
        doubtful, drawn = drawn, (blur(gap, width_px / 9) > 0.45) | (blur(spine, 0.9) > 0.22)
        canvas.label[doubtful & (canvas.label == Is.PAVEMENT)] = Is.UNKNOWN
    if sealed:
        _seal(canvas, chance, gap)
    else:
        _open(canvas, chance, gap, width_px)
    canvas.label[drawn & (room > 0.1) & (canvas.label != Is.CRACK)] = Is.UNKNOWN
    canvas.label[drawn & (room > 0.7)] = Is.CRACK


def _shapes(canvas: Canvas, chance: Chance, width_px: float) -> list[Array]:
    view, side_px = canvas.view, max(canvas.size)
    step_px = max(chance.scale(1.5, 9), width_px / 3)
    if width_px < 16 and chance.odds(0.24):
        cell_px = max(chance.scale(16, 220), 9 * width_px)
        radii_px = cell_px * chance.uniform(1.3, 4.5, 2)
        (net,) = alligator(chance, np.zeros(2), radii_px, cell_px, width_px, step_px)
        cos, sin = chance.heading()
        return [net @ np.array([[cos, -sin], [sin, cos]]) + view.somewhere(chance)]
    batches = []
    for index in chance.count(1, 1 + 2 * chance.odds(0.4)):
        heading = chance.heading() if chance.odds(0.6) else np.eye(2)[chance.integers(2)]
        middle, reach = view.somewhere(chance, -0.1), side_px * chance.uniform(0.2, 1.3, (2, 1))
        start, end = middle + reach * [heading, -heading]
        share = chance.uniform(0.3, 1) if index else 1
        branches = int(chance.choice([0, 0, 0, 1, 1, 2, 4]))
        trunk, *rest = branching(chance, start, end, share * width_px, step_px, branches)
        if not rest and chance.odds(0.4):
            trunk = _straightened(chance, trunk)
        elif not rest and chance.odds(0.3):
            trunk = _kinked(chance, trunk)
        batches += [trunk, *rest[: 1 + chance.odds(0.4)]]
    return batches


def _straightened(chance: Chance, outline: Array) -> Array:
    """One that follows a paving seam hardly strays. In concrete, it runs from kink to kink."""
    path = centrelines(outline)[0]
    steps = np.arange(len(path))
    kinks = np.unique([0, steps[-1], *chance.choice(steps, chance.choice([0, 0, 3, 6]))])
    straight = np.column_stack([np.interp(steps, kinks, each) for each in path[kinks].T])
    reach = round(len(path) / chance.scale(10, 40)) | 1
    drift = chance.uniform(0.75, 0.95) * cv2.blur(path - straight, (1, reach))
    return np.asarray(outline - np.concatenate([drift, drift[::-1]]))


def _kinked(chance: Chance, outline: Array) -> Array:
    """In plaster or fine concrete, no stone turns it aside, and it is smooth between its bends."""
    path = centrelines(outline)[0]
    steps = np.arange(len(path))
    kinks = np.unique([0, steps[-1], *chance.choice(steps, round(chance.scale(7, 40)))])
    smooth = np.column_stack([np.interp(steps, kinks, each) for each in path[kinks].T])
    half = np.hypot(*(outline[0, : len(path)] - path).T)
    return ribbon(smooth, 2 * cv2.blur(half, (1, 9)))[None]


def _spalled(chance: Chance, canvas: Canvas, gap: Array, spine: Array, width_px: float) -> Array:
    """Whole stones have left its banks, and others jut into it."""
    soft = blur(gap, width_px * chance.uniform(0.15, 0.35))
    stones = chance.clouds(canvas.size, max(4, width_px * chance.scale(0.4, 1.5)))
    bitten = ramp(soft * np.exp(chance.uniform(0.2, 0.5) * stones), 0.44, 0.52)
    return np.asarray(np.maximum(bitten, gap * ramp(blur(spine, 1.5), 0.08, 0.16)))


def _meander(chance: Chance, canvas: Canvas, *planes: Array) -> list[Array]:
    """Around the stones."""
    cell_px = chance.scale(4, 24)
    reach_px = cell_px * chance.uniform(0, 0.2)
    columns, rows = (np.arange(side, dtype=np.float32) for side in canvas.size)
    grid: tuple[Array, Array] = columns, rows[:, None]
    u, v = (each + reach_px * chance.field(canvas.size, cell_px) for each in grid)
    return [cv2.remap(each, u, v, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for each in planes]


def _open(canvas: Canvas, chance: Chance, gap: Array, width_px: float) -> None:
    size, grey = canvas.size, canvas.planes[1]
    fine = blur(grey, min(3, max(0.7, width_px / 2)))
    grain = (fine - blur(fine, 6)) / (canvas.brightness + 1)
    roughness = 1.25 * float(np.abs(grain[::3, ::3]).mean())
    # The faintest crack that can still be told from the grain.
    least = min(0.8, (0.1 + 3 * roughness) / min(1, width_px / 2))
    least = max(least, min(0.6, width_px / 40))  # Wide and pale, it would be a stain.
    darkness = least + (0.97 - least) * chance.random() ** (1.5 if width_px < 7 else 0.6)
    if width_px < 4 and chance.odds(0.33):  # Shrinking a large frame has left a trace of it.
        darkness = least * chance.uniform(0.45, 1.1)

    # In asphalt a crack is a chain of pits, and stones bridge it.
    depth = darkness * (1 + chance.uniform(0.05, 0.3) * chance.field(size, chance.scale(15, 70)))
    depth *= 1 + chance.uniform(0, 0.5) * chance.field(size, chance.uniform(2, 6) + width_px / 3)
    depth -= chance.uniform(0, 0.2) * darkness / (roughness + 0.01) * grain
    depth = depth.clip(0.1 * darkness, 0.97)

    banks = blur(gap, chance.uniform(1, 5) + width_px / 3)
    banks = (banks / float(banks.max()) * (1 + 0.4 * chance.field(size, 12))).clip(0, 1)
    if chance.odds(0.1):  # Pale with the fines that water has pumped out.
        canvas.darken(-chance.uniform(0.15, 0.5) * banks)
    elif chance.odds(0.4):  # Damp or dirty.
        canvas.darken(chance.uniform(0.1, 0.5) * darkness * banks)
    if chance.odds(0.4):  # Stones have broken out along it.
        loose = ramp(banks + 0.3 * chance.field(size, chance.uniform(2, 5)), 0.95, 1.25)
        canvas.darken(darkness * chance.uniform(0.4, 0.9) * loose * ramp(banks, 0.2, 0.5))
    sun = chance.heading()
    if chance.odds(0.45):  # The bank that faces the sun.
        lip = (shifted(gap, sun * (1 + width_px / 8)) - gap).clip(0, 1)
        canvas.darken(-chance.uniform(0.1, 0.6) * darkness * lip)
    if width_px > 4 and chance.odds(0.55):  # Its floor shows, but for one wall's shadow.
        floor = shifted(gap, sun * width_px * chance.uniform(0.2, 0.7)) * ramp(blur(gap, 1), 0.7, 1)
        rubble = ramp(chance.clouds(size, 2 + width_px / 3), -1.2, 1)
        depth *= 1 - chance.uniform(0.3, 0.95) * floor * rubble
    if width_px > 3 and chance.odds(0.2):  # Grit has been swept into it.
        grit = chance.field(size, max(1.5, width_px * chance.scale(0.1, 0.5)))
        depth *= 1 - chance.uniform(0.4, 1.1) * ramp(grit, 0.7, 1.1)
    if chance.odds(0.3):
        gap = blur(gap, chance.uniform(0.4, min(2.5, 0.7 + width_px / 8)))
    if chance.odds(0.2):  # Soil or moss.
        filling = (1, 0.8, 0.55) if chance.odds(0.7) else (0.8, 0.95, 0.45)
        colour = np.array(filling, np.float32) * canvas.brightness
        canvas.paint(gap * chance.uniform(0.3, 1), colour)
    canvas.darken(gap * depth)


def _seal(canvas: Canvas, chance: Chance, band: Array) -> None:
    sheen = 1 + chance.uniform(0.03, 0.25) * chance.clouds(canvas.size, 12)
    tar = chance.colour(0.2, 0.65)[:, None, None] * canvas.brightness * sheen
    canvas.paint(band * chance.uniform(0.7, 1), tar)
