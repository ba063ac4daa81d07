"""Rendered asphalt and concrete.

A texture tile is slow to render, so all scenes share a few hundred cached ones.
"""

from functools import cache

import cv2
import numpy as np

from edgecrack_runtime.arrays import Size
from tools.bundled_model.scenes.canvas import Array, Rng, View, blur, ramp, shift

TILE = Size(384, 384)
TILES = 600


def render_texture(rng: Rng, view: View, coarse: float = 0.18) -> Array:
    """Three planes of factors around 1. `coarse` is the probability of a close-up."""
    zoom = rng.log_uniform(1.3, 3.5) if rng.bernoulli(coarse) else rng.log_uniform(0.4, 1.3)
    # A camera that sees the horizon is too far away to resolve single stones.
    zoom /= 1 + 500 * abs(float(view.to_ground[2, 1]))
    (cos, sin), (left, top) = rng.direction() / zoom, rng.uniform(0, TILE)
    to_tile = np.array([[cos, -sin, left], [sin, cos, top], [0, 0, 1]]) @ view.to_ground
    tile = _tile(int(rng.integers(TILES)))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpPerspective(tile, to_tile, view.size, None, flags, cv2.BORDER_REFLECT)
    gain = rng.log_uniform(0.45, 1.2) * min(1, zoom) ** 0.5 / 100 * view.relative_scale().clip(0, 1)
    return np.asarray(1 + (np.stack(cv2.split(warped)) - np.float32(100)) * gain)


def render_surface(rng: Rng, view: View, coarse: float = 0.18) -> Array:
    """Bare pavement, as RGB planes from 0 to about 255."""
    planes = render_texture(rng, view, coarse)
    if rng.bernoulli(max(0.25, coarse)):
        planes += rng.uniform(0.3, 0.8) * (render_texture(rng, view) - 1)
    planes *= 1 + rng.log_uniform(0.01, 0.1) * rng.fractal_noise(view.size, rng.uniform(15, 100))
    tint = 0.13 if rng.bernoulli(0.1) else 0.03
    return np.asarray(planes * rng.colour(70, 185, tint)[:, None, None])


@cache
def _tile(number: int) -> Array:
    rng = Rng(6, number)
    planes = (_asphalt if number % 3 else _concrete)(rng)
    return np.asarray((100 * planes / planes.mean(axis=(0, 1))).clip(0, 255), np.uint8)


def _asphalt(rng: Rng) -> Array:
    """Stones in binder, lit from one side, with dark voids between them."""
    radius_px = rng.log_uniform(1.2, 4) if rng.bernoulli(0.62) else rng.log_uniform(4, 9)
    count = int(rng.uniform(0.15, 0.9) * TILE.width**2 / (3 * radius_px**2))
    angles = np.linspace(0, 2 * np.pi, 7, endpoint=False) + rng.uniform(0, 6, (count, 1))
    radii = np.sort(radius_px * rng.lognormal(0, 0.45, count))[:, None]
    radii = radii * rng.uniform(0.55, 1.3, (count, 7))
    corners = np.stack([np.cos(angles), np.sin(angles)], axis=-1) * radii[..., None]
    corners += rng.uniform(0, TILE.width, (count, 1, 2))
    greys = 100 * rng.uniform(0.95, 1.5) * rng.lognormal(0, rng.uniform(0.05, 0.35), (count, 1))
    tints = rng.normal(0, rng.log_uniform(0.01, 0.1), (count, 1)) * (1, 0.1, -1)
    stones = np.column_stack([greys * (1 + tints), rng.uniform(110, 255, count)])
    layer = np.full((*TILE, 4), (90, 90, 90, 40), np.uint8)
    for stone, paint in zip((corners * 16).astype(np.int32), stones.tolist(), strict=True):
        cv2.fillConvexPoly(layer, stone, paint, cv2.LINE_8, 4)
    planes = layer.astype(np.float32) / 100
    height = blur(planes[..., 3], max(0.5, radius_px / 5)) + 0.2 * rng.noise(TILE, radius_px)
    voids = ramp(blur(height, 1.5 * radius_px) - height, rng.uniform(0.1, 0.6), 0.9)
    slope = height - shift(height, rng.direction() * max(1, radius_px / 3))
    shading = (1 + rng.uniform(0.02, 0.2) * slope / float(slope.std())).clip(0.25, 1.8)
    shading *= 1 - rng.uniform(0.1, 0.9) * voids
    shading *= 1 + rng.uniform(0.02, 0.14) * rng.noise(TILE, rng.uniform(1, 2))
    if rng.bernoulli(0.4):
        shading += rng.uniform(0.3, 1) * ramp(rng.noise(TILE, 1.5), 1.8, 2.6)
    return blur(planes[..., :3] * shading[..., None], rng.uniform(0.4, 0.8))


def _concrete(rng: Rng) -> Array:
    shading = 1 + rng.log_uniform(0.015, 0.12) * rng.noise(TILE, rng.uniform(1, 2.5))
    shading += rng.log_uniform(0.01, 0.1) * rng.fractal_noise(TILE, rng.log_uniform(5, 40))
    if rng.bernoulli(0.4):  # Brushed.
        bristles = rng.noise(TILE, rng.uniform(1.2, 4), rng.log_uniform(6, 60))
        shading += rng.log_uniform(0.03, 0.13) * bristles
    for _ in rng.repeats(0, 2):  # Pits and lichen.
        spots = rng.fractal_noise(TILE, rng.log_uniform(3, 16))
        edge = rng.uniform(1.2, 2.3)
        shading *= 1 - rng.uniform(-0.3, 0.8) * ramp(spots, edge, edge + 0.4)
    tint = rng.log_uniform(0.003, 0.04) * rng.fractal_noise(TILE, 25)
    return cv2.merge([shading + tint, shading, shading - tint])
