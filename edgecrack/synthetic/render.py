"""Renders single images, as varied as training needs, and clips from a moving vehicle."""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator

from edgecrack.synthetic.camera import PinholeCamera, Points
from edgecrack.synthetic.cracks import alligator, branching, centrelines
from edgecrack.synthetic.scene import (
    DASH_PERIOD_M,
    ROAD_EDGES_M,
    WHITE,
    YELLOW,
    Appearance,
    Scene,
    make_ground_map,
    worn_asphalt,
)
from edgecrack.synthetic.texture import TILE, Material
from edgecrack_runtime.arrays import Mask, RgbImage, Size

# Cracks stop short of the dirt at the road's edges.
_PAVED_M = (ROAD_EDGES_M[0] + 0.25, ROAD_EDGES_M[1] - 0.25)

# The clip's road.
_LOOP_M = 10 * DASH_PERIOD_M
_TRAVEL_M_PER_FRAME = 0.07
_TEXEL_M = 0.02
_STEP_M = 0.012


def render_road(seed: int, size: Size, *, cracked: bool = True) -> tuple[RgbImage, Mask]:
    """A road and its cracks. With `cracked=False`, the same road without them."""
    rng, crack_rng = (np.random.default_rng([seed, stream]) for stream in range(2))
    camera = _sample_camera(rng, size)
    # What one pixel would cover at 512 px; small pictures are crops rather than miniatures.
    unit_m = camera.pixel_m * max(max(size) / 512, 0.6)
    appearance = _sample_appearance(rng, unit_m)
    extent_m = camera.high_m - camera.low_m
    texel_m = math.sqrt(extent_m.prod() / (size.width * size.height)) * 1.7
    texels = Size(*(int(side_m / texel_m) + 4 for side_m in extent_m))
    ground = make_ground_map(rng, appearance, camera.low_m - texel_m, texels, texel_m)
    cracks_m = _sample_cracks(crack_rng, camera, unit_m) if cracked else []
    image, mask = Scene(camera, appearance, ground).render(cracks_m, 0)
    return _add_camera_effects(rng, image), mask


def render_drive(seed: int, size: Size, frames: int) -> Iterator[tuple[RgbImage, Mask]]:
    """Frames and their masks, at 7.6 km/h if played at 30 a second. The road repeats after 40 m."""
    rng = np.random.default_rng(seed)
    camera = PinholeCamera(size, span_m=5.2, x_m=0.1, pitch=math.radians(31), yaw=0)
    grey = rng.uniform(105, 135)
    # A whole number, so that the texture repeats with the road.
    tiles_per_loop = math.ceil(_LOOP_M / TILE.height / max(0.0025, 0.6 * camera.pixel_m))
    appearance = worn_asphalt(grey, _LOOP_M / tiles_per_loop / TILE.height, patches=10)
    texels = Size(int((camera.high_m - camera.low_m)[0] / _TEXEL_M) + 2, round(_LOOP_M / _TEXEL_M))
    ground = make_ground_map(rng, appearance, camera.low_m, texels, _TEXEL_M)
    scene = Scene(camera, appearance, ground)
    lap_m = _lane_cracks(rng)
    cracks_m = [batch_m + np.array([0, lap * _LOOP_M]) for lap in (-1, 0, 1) for batch_m in lap_m]
    for frame in range(frames):
        image, mask = scene.render(cracks_m, frame * _TRAVEL_M_PER_FRAME % _LOOP_M)
        yield np.asarray(cv2.GaussianBlur(image, (3, 3), 0.5), np.uint8), mask


def _sample_camera(rng: Generator, size: Size) -> PinholeCamera:
    view = rng.random()
    if view < 0.35:
        span_m, pitch_deg, yaw = rng.uniform(0.8, 3), 90.0, rng.uniform(0, 2 * math.pi)
    elif view < 0.65:
        span_m, pitch_deg, yaw = rng.uniform(0.8, 3), rng.uniform(40, 70), rng.uniform(-1, 1)
    else:
        span_m, pitch_deg, yaw = rng.uniform(3.5, 6), rng.uniform(28, 45), rng.normal(0, 0.08)
    x_m = rng.uniform(-1.8, 1.2) if span_m < 3 else rng.uniform(-0.8, 0.6)
    return PinholeCamera(size, span_m, x_m, math.radians(pitch_deg), yaw)


def _sample_appearance(rng: Generator, unit_m: float) -> Appearance:
    def sometimes(probability: float, low: float, high: float) -> float:
        return rng.uniform(low, high) if rng.random() < probability else 0.0

    material = Material(rng.choice(3, p=[0.42, 0.36, 0.22]))
    grey = rng.uniform(135, 200) if material is Material.CONCRETE else rng.uniform(62, 165)
    warmth = rng.normal(0.01, 0.03)
    is_close = unit_m < 0.006
    return Appearance(
        material=material,
        colour=(grey * (1 + warmth), grey * rng.normal(1, 0.006), grey * (1 - warmth)),
        grain_texel_m=unit_m * (rng.uniform(0.6, 1.6) if is_close else rng.uniform(0.35, 0.8)),
        grain_gain=rng.uniform(0.5, 1.3),
        paint=YELLOW if rng.random() < 0.3 else WHITE,
        paint_wear=rng.uniform(0.2, 1),
        crack_darkness=rng.uniform(0.38, 0.74),
        stains=sometimes(0.5, 0.15, 0.5),
        tyre_marks=sometimes(0.3, 0.2, 0.5),
        shadows=sometimes(0.35, 0.2, 0.55),
        patches=int(sometimes(0.35, 1, 4)),
        feature_m=unit_m * rng.uniform(70, 160),
    )


def _sample_cracks(rng: Generator, camera: PinholeCamera, unit_m: float) -> list[Points]:
    """Adds cracks until enough crack length is in view."""
    cracks_m: list[Points] = []
    missing_px = rng.uniform(1.35, 2.4) * math.sqrt(camera.size.width * camera.size.height)
    widest_m = unit_m * math.exp(rng.uniform(math.log(1.2), math.log(7)))
    while missing_px > 0:
        width_m, step_m = widest_m * rng.uniform(0.5, 1), 2.5 * unit_m
        ends = rng.uniform(0.15, 0.95) + rng.normal(0, 0.15, (2, 2))
        # Down the picture or across it.
        ends[:, rng.integers(2)] = rng.uniform(-0.15, 0.25), rng.uniform(0.75, 1.15)
        ends_m = camera.unproject(rng.permutation(ends.clip((-0.15, 0), 1.15)))
        ends_m[:, 0] = ends_m[:, 0].clip(*_PAVED_M)
        if rng.random() < 0.12:
            centre_m = camera.unproject(rng.uniform((0.3, 0.4), (0.7, 0.75)))
            radii_m, cell_m = unit_m * rng.uniform(80, 190, 2), unit_m * rng.uniform(35, 70)
            added = alligator(rng, centre_m, radii_m, cell_m, 0.6 * width_m, step_m)
        else:
            added = branching(rng, ends_m[0], ends_m[1], width_m, step_m, int(rng.integers(4)))
        first_m, *branches_m = (batch_m[_is_paved(batch_m)] for batch_m in added)
        if len(first_m):
            cracks_m += [first_m, *filter(len, branches_m)]
            missing_px -= _visible_length_px(camera, first_m)
    return cracks_m


def _is_paved(outlines_m: Points) -> Mask:
    x_m = outlines_m[..., 0]
    return np.asarray(((x_m > _PAVED_M[0] - 0.1) & (x_m < _PAVED_M[1] + 0.1)).all(axis=1))


def _visible_length_px(camera: PinholeCamera, outlines_m: Points) -> float:
    points = camera.project(centrelines(outlines_m)[:, ::4])
    inside = np.asarray(((points >= 0) & (points < camera.size)).all(axis=2))
    steps_px = np.abs(np.diff(points, axis=1)).max(axis=2)
    return float(steps_px[inside[:, 1:] & inside[:, :-1]].sum())


def _add_camera_effects(rng: Generator, image: RgbImage) -> RgbImage:
    """Adds blur, uneven exposure and sensor noise."""
    height, width = image.shape[:2]
    blurred = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, 0.85))
    exposure = cv2.resize(rng.normal(1, 0.07, (3, 3)).astype(np.float32), (width, height))
    exposure += (rng.random((height, width), np.float32) - 0.5) * rng.uniform(0.01, 0.1)
    gain = cv2.cvtColor(cv2.convertScaleAbs(exposure, alpha=128), cv2.COLOR_GRAY2RGB)
    return np.asarray(cv2.multiply(blurred, gain, scale=1 / 128), np.uint8)


def _lane_cracks(rng: Generator) -> list[Points]:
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
