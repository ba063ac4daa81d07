"""Rendered asphalt, concrete and plaster. Tiles are slow to make, so a few hundred serve all."""

from functools import cache

import cv2
import numpy as np

from edgecrack_runtime.arrays import Size
from tools.bundled_model.scenes.canvas import View
from tools.bundled_model.scenes.chance import Array, Chance, blur, ramp, shifted

TILE = Size(384, 384)
TILES = 600


def texture(chance: Chance, view: View) -> Array:
    """Three planes around 1."""
    zoom = chance.scale(0.4, 1.3) if chance.odds(0.82) else chance.scale(1.3, 3.5)
    # A camera that sees the horizon is too far off to see single stones.
    zoom /= 1 + 500 * abs(float(view.to_ground[2, 1]))
    (cos, sin), (left, top) = chance.heading() / zoom, chance.uniform(0, TILE)
    to_tile = np.array([[cos, -sin, left], [sin, cos, top], [0, 0, 1]]) @ view.to_ground
    tile = _tile(int(chance.integers(TILES)))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    seen = cv2.warpPerspective(tile, to_tile, view.size, None, flags, cv2.BORDER_WRAP)
    gain = chance.scale(0.45, 1.2) * min(1, zoom) ** 0.5 / 100 * view.nearness().clip(0, 1)
    return np.asarray(1 + (np.stack(cv2.split(seen)) - np.float32(100)) * gain)


def surface(chance: Chance, view: View) -> Array:
    planes = texture(chance, view)
    if chance.odds(0.25):
        planes += chance.uniform(0.3, 0.8) * (texture(chance, view) - 1)
    planes *= 1 + chance.scale(0.01, 0.1) * chance.clouds(view.size, chance.scale(15, 150))
    tint = 0.13 if chance.odds(0.1) else 0.03
    return np.asarray(planes * chance.colour(70, 185, tint)[:, None, None])


@cache
def _tile(number: int) -> Array:
    chance = Chance(6, number)
    planes = (_asphalt, _asphalt, _asphalt, _concrete, _plaster)[number % 5](chance)
    planes = planes / planes.mean(axis=(0, 1))
    # Its far edges fade into its near ones, so that it repeats without a seam.
    margin = 16
    fade = np.linspace(0, 1, margin, dtype=np.float32)[:, None, None]
    for _ in range(2):
        planes[:margin] = (
            1 + (planes[:margin] - 1) * fade**0.5 + (planes[-margin:] - 1) * (1 - fade) ** 0.5
        )
        planes = planes[:-margin].swapaxes(0, 1)
    return np.ascontiguousarray((100 * planes).clip(0, 255), np.uint8)


def _asphalt(chance: Chance) -> Array:
    """Stones in binder, lit from one side, with dark voids between them."""
    radius_px = chance.scale(1.2, 4) if chance.odds(0.62) else chance.scale(4, 9)
    count = int(chance.uniform(0.15, 0.9) * TILE.width**2 / (3 * radius_px**2))
    angles = np.linspace(0, 2 * np.pi, 7, endpoint=False) + chance.uniform(0, 6, (count, 1))
    radii = np.sort(radius_px * chance.lognormal(0, 0.45, count))[:, None]
    radii = radii * chance.uniform(0.55, 1.3, (count, 7))
    corners = np.stack([np.cos(angles), np.sin(angles)], axis=-1) * radii[..., None]
    corners += chance.uniform(0, TILE.width, (count, 1, 2))
    greys = (
        100
        * chance.uniform(0.95, 1.5)
        * chance.lognormal(0, chance.uniform(0.05, 0.35), (count, 1))
    )
    tints = chance.normal(0, chance.scale(0.01, 0.1), (count, 1)) * (1, 0.1, -1)
    stones = np.column_stack([greys * (1 + tints), chance.uniform(110, 255, count)])
    drawn = np.full((*TILE, 4), (90, 90, 90, 40), np.uint8)
    for stone, paint in zip((corners * 16).astype(np.int32), stones.tolist(), strict=True):
        cv2.fillConvexPoly(drawn, stone, paint, cv2.LINE_8, 4)
    planes = drawn.astype(np.float32) / 100
    height = blur(planes[..., 3], max(0.5, radius_px / 5)) + 0.2 * chance.field(TILE, radius_px)
    voids = ramp(blur(height, 1.5 * radius_px) - height, chance.uniform(0.1, 0.6), 0.9)
    shading = (1 - chance.uniform(0.1, 0.9) * voids) * _lit(chance, height, radius_px / 3, 0.2)
    shading *= 1 + chance.uniform(0.02, 0.14) * chance.field(TILE, chance.uniform(1, 2))
    if chance.odds(0.4):
        shading += chance.uniform(0.3, 1) * ramp(chance.field(TILE, 1.5), 1.8, 2.6)
    return blur(planes[..., :3] * shading[..., None], chance.uniform(0.4, 0.8))


def _concrete(chance: Chance) -> Array:
    shading = 1 + chance.scale(0.015, 0.12) * chance.field(TILE, chance.uniform(1, 2.5))
    shading += chance.scale(0.01, 0.1) * chance.clouds(TILE, chance.scale(5, 40))
    if chance.odds(0.4):  # Brushed.
        shading += chance.scale(0.03, 0.13) * chance.field(
            TILE, chance.uniform(1.2, 4), chance.scale(6, 60)
        )
    for _ in chance.count(0, 2):  # Pits and lichen.
        spots = chance.clouds(TILE, chance.scale(3, 16))
        edge = chance.uniform(1.2, 2.3)
        shading *= 1 - chance.uniform(-0.3, 0.8) * ramp(spots, edge, edge + 0.4)
    tint = chance.scale(0.003, 0.04) * chance.clouds(TILE, 25)
    return cv2.merge([shading + tint, shading, shading - tint])


def _plaster(chance: Chance) -> Array:
    cell_px = chance.scale(3, 16)
    height = chance.clouds(TILE, cell_px, chance.scale(1, 2.5))
    if chance.odds(0.5):  # Trowelled flat, which leaves little cliffs.
        height = ramp(height, *np.sort(chance.uniform(-1, 1, 2) + np.array([0, 1e-3])).tolist())
    shading = _lit(chance, blur(height, 0.7), 1, 0.2) + 0.025 * chance.field(TILE, 1.5)
    return cv2.merge([shading] * 3)


def _lit(chance: Chance, height: Array, step_px: float, most: float) -> Array:
    slope = height - shifted(height, chance.heading() * max(1, step_px))
    return np.asarray(
        (1 + chance.uniform(0.1, 1) * most / float(slope.std()) * slope).clip(0.25, 1.8)
    )
