"""Tileable noise, and the fine texture of aggregate, pores and grass that is made from it.

Everything tiles, so a road can be endless. The textures vary around a grey level of 128.
"""

from enum import IntEnum
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from edgecrack.synthetic.camera import PinholeCamera
from edgecrack_runtime.arrays import Floats, RgbImage, Size

TILE = Size(512, 512)
_PITCH_PX = TILE.width + 1
_BLUR_LEVELS = 8
_BLUR_RATIO = 1.5


class Material(IntEnum):
    FINE_ASPHALT = 0
    COARSE_ASPHALT = 1
    CONCRETE = 2
    GRASS = 3


class SurfaceTexture:
    """One camera's view of a material, with grass beyond the road's edges."""

    def __init__(
        self,
        camera: PinholeCamera,
        material: Material,
        texel_m: float,
        edges_m: tuple[float, float],
    ) -> None:
        self._texel_m = texel_m
        grass = (camera.x_m < edges_m[0]) | (camera.x_m > edges_m[1])
        tile = np.where(grass, np.float32(Material.GRASS), np.float32(material))
        self._columns = _wrap(camera.x_m / texel_m) + tile * _PITCH_PX
        self._rows = camera.y_m / texel_m
        # Each row reads a copy blurred to its own footprint, so distant road does not alias.
        level = np.log(camera.row_depth_m / texel_m) / np.log(np.float32(_BLUR_RATIO))
        self._first_rows = level.round().clip(0, _BLUR_LEVELS - 1) * _PITCH_PX

    def at(self, travel_m: float) -> RgbImage:
        rows = _wrap(self._rows + travel_m / self._texel_m % TILE.height) + self._first_rows
        return np.asarray(cv2.remap(_atlas(), self._columns, rows, cv2.INTER_LINEAR), np.uint8)


def value_noise(rng: Generator, size: Size, cell_px: float, *, stretch: float = 1) -> Floats:
    """Smooth noise with mean 0 and a deviation near 1. `stretch` elongates it vertically."""
    columns = max(2, round(size.width / max(cell_px, 1)))
    rows = max(2, round(size.height / max(cell_px * stretch, 1)))
    grid = rng.standard_normal((rows, columns), dtype=np.float32)
    step_x, step_y = size.width / columns, size.height / rows
    # Two wrapped cells on each side are all that a cubic kernel sees.
    left, top = round(2 * step_x), round(2 * step_y)
    padded = cv2.copyMakeBorder(grid, 2, 2, 2, 2, cv2.BORDER_WRAP)
    field = cv2.resize(
        padded, (size.width + 2 * left, size.height + 2 * top), interpolation=cv2.INTER_CUBIC
    )
    return np.asarray(field[top:-top, left:-left], np.float32)


def fractal_noise(rng: Generator, size: Size, cell_px: float, *, stretch: float = 1) -> Floats:
    """Three octaves of value noise."""
    field = 0.85 * value_noise(rng, size, cell_px, stretch=stretch)
    field += 0.45 * value_noise(rng, size, cell_px / 2.7, stretch=stretch)
    field += 0.28 * value_noise(rng, size, cell_px / 7, stretch=stretch)
    return field


def ramp(field: Floats, low: float, high: float) -> Floats:
    """0 up to `low`, 1 from `high`."""
    return np.clip((field - low) / (high - low), 0, 1)


def _wrap(texels: Floats) -> Floats:
    # Many times faster than numpy's remainder.
    return np.asarray(texels - np.floor(texels / TILE.width) * TILE.width, np.float32)


@cache
def _atlas() -> RgbImage:
    """A column for each material, a row for each level of blur."""
    rng = np.random.default_rng(0)
    tiles = [
        _stones(rng, 9000, 1.5, 0.1),
        _stones(rng, 6000, 2.8, 0.07),
        _concrete(rng),
        _grass(rng),
    ]
    margin_px = 32
    inside = slice(margin_px, margin_px + _PITCH_PX)
    columns = []
    for tile in tiles:
        grey = (128 * (1 + tile - tile.mean(axis=(0, 1)))).clip(0, 255).astype(np.uint8)
        padded = np.pad(grey, ((margin_px, margin_px), (margin_px, margin_px), (0, 0)), "wrap")
        levels = [
            cv2.GaussianBlur(padded, (0, 0), sigmaX=0.4 * depth**0.55, sigmaY=0.42 * depth)
            for depth in _BLUR_RATIO ** np.arange(_BLUR_LEVELS)
        ]
        columns.append(np.vstack([level[inside, inside] for level in levels]))
    return np.asarray(np.hstack(columns), np.uint8)


def _stones(rng: Generator, count: int, radius_px: float, sand: float) -> Floats:
    angles = np.linspace(0, 2 * np.pi, 6, endpoint=False) + rng.uniform(0, 6, (count, 1))
    radii_px = radius_px * rng.lognormal(0, 0.4, (count, 1)) * rng.uniform(0.5, 1.3, (count, 6))
    corners = np.stack([np.cos(angles), np.sin(angles)], axis=-1) * radii_px[..., None]
    corners += rng.uniform(0, TILE.width, (count, 1, 2))
    colours = rng.normal(125, 24, (count, 1)) + rng.normal(0, 3.5, (count, 1)) * (1, 0.2, -1)
    canvas = np.full((*TILE, 3), 105, np.uint8)
    for stone, colour in zip((corners * 16).astype(np.int32), colours.tolist(), strict=True):
        cv2.fillConvexPoly(canvas, stone, colour, cv2.LINE_8, 4)
    stones = canvas.astype(np.float32) / 128
    height = np.abs(stones[..., 1] - 105 / 128).clip(0, 0.1) + 0.04 * value_noise(rng, TILE, 3)
    relief = height - np.roll(height, (1, 1), (0, 1))
    pores = ramp(value_noise(rng, TILE, 1.4 * radius_px), 1.2, 2.2)
    shading: Floats = 1.2 * relief + sand * value_noise(rng, TILE, 1.3) - 0.45 * pores
    return np.asarray(stones + shading[..., None], np.float32)


def _concrete(rng: Generator) -> Floats:
    brushing = 0.025 * value_noise(rng, TILE, 2, stretch=12) + 0.04 * fractal_noise(rng, TILE, 14)
    pits = 0.5 * ramp(value_noise(rng, TILE, 3.5), 2.1, 2.8)
    stones = _stones(rng, 2000, 1.5, 0.15)
    return np.asarray(0.3 * stones + (brushing - pits)[..., None], np.float32)


def _grass(rng: Generator) -> Floats:
    tufts = 0.2 * fractal_noise(rng, TILE, 16, stretch=2.5)
    blades = 0.25 * value_noise(rng, TILE, 1.6, stretch=5)
    straw = value_noise(rng, TILE, 5, stretch=4)[..., None]
    tint = np.array([0.06, 0.02, 0.03], np.float32)
    return np.asarray((tufts + blades)[..., None] + straw * tint, np.float32)
