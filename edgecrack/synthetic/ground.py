"""A map of the road from above: its colour, stains, patches, verges and shadows; and its paint."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from edgecrack.synthetic.camera import Points
from edgecrack.synthetic.texture import Material, clouds, noise, ramp
from edgecrack_runtime.arrays import Floats, RgbImage, Size

Colour = tuple[float, float, float]

HALF_LANE_M = 1.55
DASH_PERIOD_M = 4.0
ROAD_EDGES_M = (-5.2, 2.1)
WHITE, YELLOW = (228.0, 227.0, 220.0), (222.0, 184.0, 84.0)


@dataclass(frozen=True)
class Look:
    """Strengths are fractions of the road's brightness; 0 leaves a feature out."""

    material: Material
    colour: Colour
    grain_texel_m: float
    grain_gain: float
    paint: Colour
    paint_wear: float
    crack_darkness: float
    stains: float
    tyre_marks: float
    shadows: float
    patches: int
    feature_m: float
    """The size of a stain, patch or shadow."""


def worn_asphalt(grey: float, grain_texel_m: float, patches: int) -> Look:
    """The road of the rendered drives."""
    return Look(
        material=Material.FINE_ASPHALT,
        colour=(1.01 * grey, grey, 0.99 * grey),
        grain_texel_m=grain_texel_m,
        grain_gain=1.0,
        paint=WHITE,
        paint_wear=0.8,
        crack_darkness=0.58,
        stains=0.2,
        tyre_marks=0.12,
        shadows=0.2,
        patches=patches,
        feature_m=0.9,
    )


@dataclass(frozen=True)
class Ground:
    """Its last row joins its first."""

    low_m: Points
    texel_m: float
    colour: RgbImage
    controls: RgbImage
    """Light, the paint's wear and the cracks' darkness, each from 0 to 255."""


def make_ground(rng: Generator, look: Look, low_m: Points, size: Size, texel_m: float) -> Ground:
    feature_px = look.feature_m / texel_m
    x_m = float(low_m[0]) + texel_m * np.arange(size.width, dtype=np.float32)[None]
    mottle, streaks = clouds(rng, size, feature_px), clouds(rng, size, feature_px / 3, stretch=14)
    speckle = noise(rng, size, 2)

    off_centre_m = np.abs((x_m + HALF_LANE_M) % (2 * HALF_LANE_M) - HALF_LANE_M)
    wheel_paths = np.exp(-(((off_centre_m - 0.8) / 0.3) ** 2))
    tone = 1 + 0.035 * mottle + 0.035 * streaks + 0.014 * speckle + 0.1 * wheel_paths
    if look.stains:
        tone *= 1 - look.stains * ramp(clouds(rng, size, feature_px / 2, stretch=1.5), 1.3, 2.3)
    if look.tyre_marks:
        offset_m = np.abs(np.abs(x_m - rng.uniform(-0.4, 0.4)) - 0.75)
        tone *= 1 - look.tyre_marks * ramp(-offset_m, -0.11, -0.06) * ramp(streaks, -0.8, 1.5)
    for _ in range(look.patches):
        left, top = rng.integers(0, size)
        width, height = (feature_px * rng.uniform((0.6, 0.8), (1.4, 2.5))).astype(int)
        tone[top : top + height, left : left + width] *= rng.choice([0.72, 0.8, 0.87, 1.12])
    planes = [tone * channel for channel in look.colour]

    beyond_m = np.maximum(ROAD_EDGES_M[0] - x_m, x_m - ROAD_EDGES_M[1])
    if beyond_m.max() > -0.4:
        ragged_m = beyond_m + 0.045 * clouds(rng, size, 0.3 / texel_m) + 0.015 * speckle
        dirt, grass = ramp(ragged_m, -0.22, -0.1), ramp(ragged_m, -0.06, 0.1)
        dry = ramp(mottle + 0.5 * speckle, -1, 2.2)
        for plane, soil, green, straw in zip(
            planes, (146, 135, 118), (76, 92, 56), (130, 126, 90), strict=True
        ):
            plane += dirt * (soil * (1 + 0.07 * speckle) - plane)
            plane += grass * (green + dry * (straw - green) - plane)

    light = np.ones_like(tone)
    if look.shadows:
        foliage = clouds(rng, size, 2 * feature_px) + 0.3 * noise(rng, size, feature_px / 7)
        light -= look.shadows * ramp(foliage, 0.8, 1.4)
    # Shadows are lit by the sky alone, so they lose less blue.
    lit = [
        plane * (1 - loss * (1 - light))
        for plane, loss in zip(planes, (1, 0.96, 0.88), strict=True)
    ]
    wear = ramp(clouds(rng, size, feature_px / 3), -1.5, 2.5) * look.paint_wear
    darkness = look.crack_darkness * (1 + 0.2 * noise(rng, size, feature_px / 8).clip(-1.5, 1.5))
    return Ground(low_m, texel_m, _merge(lit, 1), _merge([light, wear, darkness], 255))


def lane_paint(from_m: float, to_m: float) -> list[Points]:
    """Outlines of a solid line at each edge of the road and a dashed one in its middle."""
    starts_m = np.arange(from_m // DASH_PERIOD_M * DASH_PERIOD_M, to_m, DASH_PERIOD_M)
    stripes = [(-HALF_LANE_M, start_m, start_m + 0.5 * DASH_PERIOD_M) for start_m in starts_m]
    stripes += [(HALF_LANE_M, from_m, to_m), (-3 * HALF_LANE_M, from_m, to_m)]
    sides_m = np.repeat([-0.055, 0.055], 16)
    outlines_m = []
    for x_m, start_m, end_m in stripes:
        y_m = np.linspace(start_m, end_m, 16).clip(from_m, to_m)
        outlines_m.append(np.stack([x_m + sides_m, np.concatenate([y_m, y_m[::-1]])], axis=1)[None])
    return outlines_m


def _merge(planes: list[Floats], gain: float) -> RgbImage:
    return np.asarray(cv2.merge([cv2.convertScaleAbs(p, alpha=gain) for p in planes]), np.uint8)
