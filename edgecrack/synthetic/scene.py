"""A road scene: the ground's colour, stains, patches, verges, shadows and lane markings.

`Scene` combines them with the surface texture and the cracks into an image and its mask.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from edgecrack.synthetic.camera import PinholeCamera, Points
from edgecrack.synthetic.texture import Material, SurfaceTexture, fractal_noise, ramp, value_noise
from edgecrack_runtime.arrays import Floats, Mask, RgbImage, Size

Colour = tuple[float, float, float]

HALF_LANE_M = 1.55
DASH_PERIOD_M = 4.0
ROAD_EDGES_M = (-5.2, 2.1)
WHITE, YELLOW = (228.0, 227.0, 220.0), (222.0, 184.0, 84.0)

_MARGIN_M = 0.1


@dataclass(frozen=True)
class Appearance:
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


@dataclass(frozen=True)
class GroundMap:
    """The road's coarse features from above. It wraps around from its last row to its first."""

    low_m: Points
    texel_m: float
    colour: RgbImage
    controls: RgbImage
    """Light, the paint's wear and the cracks' darkness, each from 0 to 255."""


class Scene:
    def __init__(self, camera: PinholeCamera, appearance: Appearance, ground: GroundMap) -> None:
        self._camera, self._appearance, self._ground = camera, appearance, ground
        material, texel_m = appearance.material, appearance.grain_texel_m
        self._grain = SurfaceTexture(camera, material, texel_m, ROAD_EDGES_M)

    def render(self, cracks_m: Sequence[Points], travel_m: float) -> tuple[RgbImage, Mask]:
        """The image and mask after the camera has moved `travel_m` along the road."""
        camera, appearance = self._camera, self._appearance
        near_m = camera.low_m[1] + travel_m - _MARGIN_M
        far_m = camera.high_m[1] + travel_m + _MARGIN_M
        grain, gain = self._grain.at(travel_m), appearance.grain_gain
        gained = cv2.addWeighted(grain, gain, grain, 0, 128 * (1 - gain))
        colour = self._warp(self._ground.colour, near_m, far_m, travel_m)
        controls = self._warp(self._ground.controls, near_m, far_m, travel_m).reshape(-1, 3)
        image = np.asarray(cv2.multiply(colour, gained, scale=1 / 128), np.uint8)
        pixels, relief = image.reshape(-1, 3), grain.reshape(-1, 3)[:, 1:2]

        paint = camera.rasterise(line - (0, travel_m) for line in lane_paint(near_m, far_m))
        at = np.flatnonzero(paint > 0)
        light, wear, _ = np.hsplit(controls[at] / np.float32(255), 3)
        height = relief[at] / np.float32(128) - 1
        opacity = (1.25 - 1.2 * wear + 2.5 * height).clip(0, 0.95) * paint.reshape(-1, 1)[at] / 255
        coat = np.array(appearance.paint, np.float32) * light * (1 + 0.2 * height)
        pixels[at] = (pixels[at] * (1 - opacity) + coat * opacity).clip(0, 255)

        gap = camera.rasterise(
            batch_m - (0, travel_m)
            for batch_m in cracks_m
            if batch_m[..., 1].min() < far_m and batch_m[..., 1].max() > near_m
        )
        # Damp and dirt darken a crack's edges a little.
        edges = cv2.blur(gap, (max(3, max(camera.size) // 110 | 1),) * 2)
        at = np.flatnonzero(edges > 0)
        depth = gap.reshape(-1, 1)[at] / np.float32(255)
        rubble = (2.2 - 1.2 * relief[at] / np.float32(128)).clip(0.7, 1.25)
        darkness = (controls[at, 2:] / np.float32(255) * rubble).clip(0, 0.92)
        shade = (1 - depth * darkness) * (1 - edges.reshape(-1, 1)[at] * np.float32(0.18 / 255))
        pixels[at] = pixels[at] * shade
        return image, gap >= 112

    def _warp(self, layer: RgbImage, near_m: float, far_m: float, travel_m: float) -> RgbImage:
        (left_m, start_m), texel_m = self._ground.low_m, self._ground.texel_m
        rows = np.arange((near_m - start_m) // texel_m, (far_m - start_m) // texel_m + 2, dtype=int)
        top_m = start_m + rows[0] * texel_m - travel_m
        to_texels = np.array([[1, 0, -left_m], [0, 1, -top_m], [0, 0, texel_m]])
        view = cv2.warpPerspective(
            layer[rows % len(layer)],
            to_texels @ self._camera.to_ground,
            self._camera.size,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return np.asarray(view, np.uint8)


def worn_asphalt(grey: float, grain_texel_m: float, patches: int) -> Appearance:
    """The road of the rendered drives."""
    return Appearance(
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


def make_ground_map(
    rng: Generator, appearance: Appearance, low_m: Points, size: Size, texel_m: float
) -> GroundMap:
    feature_px = appearance.feature_m / texel_m
    x_m = float(low_m[0]) + texel_m * np.arange(size.width, dtype=np.float32)[None]
    mottle = fractal_noise(rng, size, feature_px)
    streaks = fractal_noise(rng, size, feature_px / 3, stretch=14)
    speckle = value_noise(rng, size, 2)

    off_centre_m = np.abs((x_m + HALF_LANE_M) % (2 * HALF_LANE_M) - HALF_LANE_M)
    wheel_paths = np.exp(-(((off_centre_m - 0.8) / 0.3) ** 2))
    tone = 1 + 0.035 * mottle + 0.035 * streaks + 0.014 * speckle + 0.1 * wheel_paths
    if appearance.stains:
        blotches = fractal_noise(rng, size, feature_px / 2, stretch=1.5)
        tone *= 1 - appearance.stains * ramp(blotches, 1.3, 2.3)
    if appearance.tyre_marks:
        offset_m = np.abs(np.abs(x_m - rng.uniform(-0.4, 0.4)) - 0.75)
        tone *= 1 - appearance.tyre_marks * ramp(-offset_m, -0.11, -0.06) * ramp(streaks, -0.8, 1.5)
    for _ in range(appearance.patches):
        left, top = rng.integers(0, size)
        width, height = (feature_px * rng.uniform((0.6, 0.8), (1.4, 2.5))).astype(int)
        tone[top : top + height, left : left + width] *= rng.choice([0.72, 0.8, 0.87, 1.12])
    planes = [tone * channel for channel in appearance.colour]

    beyond_m = np.maximum(ROAD_EDGES_M[0] - x_m, x_m - ROAD_EDGES_M[1])
    if beyond_m.max() > -0.4:
        ragged_m = beyond_m + 0.045 * fractal_noise(rng, size, 0.3 / texel_m) + 0.015 * speckle
        dirt, grass = ramp(ragged_m, -0.22, -0.1), ramp(ragged_m, -0.06, 0.1)
        dry = ramp(mottle + 0.5 * speckle, -1, 2.2)
        for plane, soil, green, straw in zip(
            planes, (146, 135, 118), (76, 92, 56), (130, 126, 90), strict=True
        ):
            plane += dirt * (soil * (1 + 0.07 * speckle) - plane)
            plane += grass * (green + dry * (straw - green) - plane)

    light = np.ones_like(tone)
    if appearance.shadows:
        crowns = fractal_noise(rng, size, 2 * feature_px)
        leaves = value_noise(rng, size, feature_px / 7)
        light -= appearance.shadows * ramp(crowns + 0.3 * leaves, 0.8, 1.4)
    losses = 1, 0.96, 0.88  # Shadows are lit by the sky alone, so they lose less blue.
    lit = [plane * (1 - loss * (1 - light)) for plane, loss in zip(planes, losses, strict=True)]
    wear = ramp(fractal_noise(rng, size, feature_px / 3), -1.5, 2.5) * appearance.paint_wear
    variation = value_noise(rng, size, feature_px / 8).clip(-1.5, 1.5)
    darkness = appearance.crack_darkness * (1 + 0.2 * variation)
    return GroundMap(low_m, texel_m, _merge(lit, 1), _merge([light, wear, darkness], 255))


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
