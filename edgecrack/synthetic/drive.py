"""A clip from a vehicle that drives along a cracked lane."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator

from edgecrack.synthetic.camera import Camera, Points
from edgecrack.synthetic.cracks import alligator, branching
from edgecrack.synthetic.ground import DASH_PERIOD_M, make_ground, worn_asphalt
from edgecrack.synthetic.scene import Scene
from edgecrack.synthetic.texture import TILE
from edgecrack_runtime.arrays import Mask, RgbImage, Size

_LOOP_M = 10 * DASH_PERIOD_M
_TRAVEL_M_PER_FRAME = 0.07
_TEXEL_M = 0.02
_STEP_M = 0.012


def render_drive(seed: int, size: Size, frames: int) -> Iterator[tuple[RgbImage, Mask]]:
    """Frames and their masks, at 7.6 km/h if played at 30 a second. The road repeats after 40 m."""
    rng = np.random.default_rng(seed)
    camera = Camera(size, span_m=5.2, x_m=0.1, pitch=math.radians(31), yaw=0)
    grey = rng.uniform(105, 135)
    # A whole number, so that the stones too repeat with the road.
    tiles_per_loop = math.ceil(_LOOP_M / TILE.height / max(0.0025, 0.6 * camera.pixel_m))
    look = worn_asphalt(grey, _LOOP_M / tiles_per_loop / TILE.height, patches=10)
    texels = Size(int((camera.high_m - camera.low_m)[0] / _TEXEL_M) + 2, round(_LOOP_M / _TEXEL_M))
    scene = Scene(camera, look, make_ground(rng, look, camera.low_m, texels, _TEXEL_M))
    lap_m = _crack_the_lane(rng)
    cracks_m = [batch_m + np.array([0, lap * _LOOP_M]) for lap in (-1, 0, 1) for batch_m in lap_m]
    for frame in range(frames):
        image, mask = scene.photograph(cracks_m, frame * _TRAVEL_M_PER_FRAME % _LOOP_M)
        yield np.asarray(cv2.GaussianBlur(image, (3, 3), 0.5), np.uint8), mask


def _crack_the_lane(rng: Generator) -> list[Points]:
    cracks_m: list[Points] = []
    for index, y_m in enumerate(np.arange(-2, _LOOP_M - 2, 4)):
        # Each is longer than the spacing, so that one is always in view.
        x_m = (-1) ** index * rng.uniform(0.4, 0.8) + rng.normal(0, 0.12, 2)
        start_m, end_m = np.stack([x_m, [y_m - 0.4, y_m + 4.4]], axis=1)
        cracks_m += branching(rng, start_m, end_m, rng.uniform(0.012, 0.019), _STEP_M, 3)

        across_m = y_m + rng.uniform(1.5, 3) + rng.normal(0, 0.2, 2)
        start_m, end_m = np.stack([rng.uniform((-3.5, 0.6), (-0.8, 1.8)), across_m], axis=1)
        cracks_m += branching(rng, start_m, end_m, rng.uniform(0.018, 0.027), _STEP_M, 2)

        if index % 3 == 0:
            centre_m = np.array([-x_m[0], y_m + 1.4])
            radii_m = rng.uniform((0.45, 0.9), (0.6, 1.3))
            cracks_m += alligator(rng, centre_m, radii_m, 0.24, 0.008, _STEP_M)
    return cracks_m
