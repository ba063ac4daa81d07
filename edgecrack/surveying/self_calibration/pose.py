"""How the camera points, from the direction of travel in many pairs of frames.

Everything here takes the camera to face forward. One that faces the rear travels backwards.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.self_calibration.tracking import (
    Pair,
    RoadTracker,
    SceneryTracker,
    is_slow,
    match_features,
)
from edgecrack.surveying.self_calibration.travel import Travel, fit_distant_travel, fit_travel
from edgecrack_runtime.arrays import Doubles

Evidence = Literal["scenery", "road", "distant frames"]

_FEW_PAIRS = 6
"""Enough to tell whether a first guess leads anywhere."""
_MIN_SHARE = 0.25
"""Of the pairs, which must give a direction."""
_CORNERS = 300
_MAX_PAIR_ERROR_DEG = 3
_STEADY_SCATTER_DEG = 0.5
_MAX_ERROR_DEG, _MAX_ROLL_DEG = 4, 20
_MAX_STEADY_NOD = 0.005
_WHEEL_PATHS_M = 1.4
"""To either side. Further out, a kerb could pass for roll."""
_SWEEP_DEG = -12, 112
_SWEEP_SMEAR = 0.16
"""Between two steps of the sweep, the shift of the far road changes by this share of the near's."""


@dataclass(frozen=True)
class Samples:
    """Pairs from all over the drive. Those of `near` are one frame apart, those of `far` `gap`."""

    near: list[Pair]
    far: list[Pair]
    gap: int

    @cached_property
    def for_road(self) -> list[Pair]:
        """At walking pace, the road moves too little from one frame to the next."""
        few = spread(self.far, _FEW_PAIRS)
        return self.far if sum(map(is_slow, few)) > len(few) / 2 else self.near

    def pairs(self, evidence: Evidence) -> list[Pair]:
        return self.for_road if evidence == "road" else self.far


@dataclass(frozen=True)
class Pose:
    camera: Camera
    facing: Literal["forward", "rear"]
    evidence: Evidence
    gap: int
    """How many frames apart those of a pair were."""
    scatter_deg: float
    """Of the pitch, from one pair to the next."""
    pairs: int

    @property
    def error_deg(self) -> float:
        """The standard error of the pitch, which is a median."""
        return 1.25 * self.scatter_deg / math.sqrt(self.pairs)

    def refocused(self, camera: Camera) -> "Pose":
        """The same measurement, for a camera with another lens."""
        before, after = (each.axes[2, 1] for each in (self.camera, camera))
        zoom = camera.focal_px / self.camera.focal_px
        stretch = (after / before) ** 2 / zoom if abs(before) > 1e-3 else zoom
        return replace(self, camera=camera, scatter_deg=self.scatter_deg * stretch)


def find_pose(guess: Camera, samples: Samples) -> Pose | None:
    """`guess` gives the lens and what is hidden. Its angles, if it has any, are tried first."""

    def starting_from(camera: Camera, evidence: Evidence) -> Pose | None:
        first = _fit(camera, samples, evidence, _FEW_PAIRS)
        if not first or (evidence == "scenery" and not _shows_horizon(first.camera)):
            return None
        return refine_pose(first, samples)

    level = _with(guess, pitch_deg=0, yaw_deg=0, roll_deg=0)
    road = None
    if guess.rig.pitch_deg is not None and not _shows_horizon(guess):
        road = starting_from(guess, "road")
    if road and not _shows_horizon(road.camera):
        return road
    scenery = starting_from(level, "scenery")
    if scenery and scenery.scatter_deg < _STEADY_SCATTER_DEG:
        return scenery
    if scenery and not road:
        road = starting_from(scenery.camera, "road")
    if guess.rig.pitch_deg is not None and not road:
        road = starting_from(guess, "road")
    if samples.near and not road:
        road = starting_from(_sweep(level, samples.for_road), "road")
    # Scenery wins a close call, since it needs neither a flat road nor a textured one.
    if road and (not scenery or road.error_deg < scenery.error_deg / 2):
        return road
    return scenery or _fit(level, samples, "distant frames", 4 * _FEW_PAIRS)


def refine_pose(pose: Pose, samples: Samples) -> Pose | None:
    if pose.evidence == "distant frames":
        return pose
    return _fit(pose.camera, samples, pose.evidence, len(samples.near))


def find_roll_deg(camera: Camera, pairs: Sequence[Pair]) -> float | None:
    """The road passes faster on the side that is lower. None without clear evidence."""
    rolls = []
    for tracks in map(RoadTracker(camera), spread(pairs, 4 * _FEW_PAIRS)):
        if travel := fit_travel(camera, tracks):
            before, after = map(camera.to_road, (tracks.before, tracks.after))
            across_m = (before + after)[:, 0] / 2
            shifts_m = (before - after)[:, 1] + travel.turn * across_m
            first, second = np.triu_indices(len(across_m), 1)
            apart_m = across_m[first] - across_m[second]
            between = np.abs(across_m) < _WHEEL_PATHS_M
            wide = (np.abs(apart_m) > _WHEEL_PATHS_M / 3) & between[first] & between[second]
            if wide.any():
                slope = np.median((shifts_m[first] - shifts_m[second])[wide] / apart_m[wide])
                rolls.append(math.atan(slope / np.median(shifts_m) * camera.height_m))
    if len(known := np.degrees(rolls)[np.isfinite(rolls)]) < 4:
        return None
    roll_deg, scatter_deg = median_and_scatter(known)
    is_clear = 4 * scatter_deg / math.sqrt(len(known)) < abs(roll_deg) < _MAX_ROLL_DEG
    return (camera.rig.roll_deg or 0) + roll_deg if is_clear else None


def median_and_scatter(values: Doubles) -> tuple[float, float]:
    """The scatter is a standard deviation that outliers do not inflate."""
    median = float(np.median(values))
    return median, 1.48 * float(np.median(np.abs(values - median)))


def spread(pairs: Sequence[Pair], count: int) -> list[Pair]:
    count = min(count, len(pairs))
    return [pairs[(2 * n + 1) * len(pairs) // (2 * count)] for n in range(count)]


def aimed(camera: Camera, direction: Doubles) -> Camera:
    """The camera that travels along `direction`, or against it, in OpenCV's camera coordinates."""
    right, down, forward = direction / np.linalg.norm(direction)
    pitch_deg = (math.degrees(math.atan2(-down, forward)) + 50) % 180 - 50
    if forward * math.cos(math.radians(pitch_deg)) - down * math.sin(math.radians(pitch_deg)) < 0:
        right = -right
    return _with(camera, pitch_deg=pitch_deg, yaw_deg=-math.degrees(math.asin(right)))


def _fit(camera: Camera, samples: Samples, evidence: Evidence, count: int) -> Pose | None:
    """The median direction of travel. The yaw comes from the straighter half of the pairs."""
    pairs = spread(samples.pairs(evidence), count)
    travels = _travels(camera, pairs, evidence)
    if len(travels) < max(2, _MIN_SHARE * len(pairs)):
        return None
    # A plane's flow has a second explanation: travel into the plane, while nodding ever further.
    nod, nod_scatter = median_and_scatter(np.array([each.nod for each in travels]))
    if abs(nod) > max(_MAX_STEADY_NOD, nod_scatter):
        return None
    pitch, scatter = median_and_scatter(np.array([each.pitch for each in travels]))
    straight = sorted(travels, key=lambda each: abs(each.turn))[: (len(travels) + 1) // 2]
    right = float(np.median([each.direction[0] for each in straight]))
    ahead, up = math.sqrt(1 - right**2) * np.array([math.cos(pitch), math.sin(pitch)])
    found = aimed(camera, camera.axes @ [right, ahead, up])
    is_ahead = np.mean([each.is_ahead for each in travels]) >= 0.5
    is_turned_round = found.axes[:, 1] @ camera.axes @ [right, ahead, up] < 0
    error = float(np.median([each.pitch_error for each in travels]))
    facing: Literal["forward", "rear"] = "forward" if is_ahead != is_turned_round else "rear"
    gap = samples.gap if samples.pairs(evidence) is samples.far else 1
    pose = Pose(found, facing, evidence, gap, math.degrees(max(scatter, error)), len(travels))
    return pose if pose.error_deg < _MAX_ERROR_DEG else None


def _travels(camera: Camera, pairs: Sequence[Pair], evidence: Evidence) -> list[Travel]:
    if evidence == "distant frames":
        travels = [fit_distant_travel(camera, match_features(pair)) for pair in pairs]
    else:
        track = RoadTracker(camera) if evidence == "road" else SceneryTracker(camera, _CORNERS)
        travels = [fit_travel(camera, track(pair)) for pair in pairs]
    return [t for t in travels if t and math.degrees(t.pitch_error) < _MAX_PAIR_ERROR_DEG]


def _sweep(level: Camera, pairs: Sequence[Pair]) -> Camera:
    """The pitch at which the road of one frame best matches that of the next."""
    half_deg = math.degrees(math.atan(level.size.height / 2 / level.focal_px))
    cameras, pitch_deg = [], max(_SWEEP_DEG[0], 8 - half_deg)
    while pitch_deg < _SWEEP_DEG[1]:
        cameras.append(_with(level, pitch_deg=pitch_deg))
        near = math.radians(pitch_deg + half_deg)
        far = max(math.radians(pitch_deg - half_deg), near / 2.6)
        length_in_heights = 1 / math.tan(far) - 1 / math.tan(near)
        pitch_deg += min(8, math.degrees(_SWEEP_SMEAR / 2 / length_in_heights))
    trackers = [RoadTracker(camera, 112) for camera in cameras]
    scores = [sum(map(each.match_sigmas, spread(pairs, 4))) for each in trackers]
    return cameras[int(np.argmax(scores))]


def _shows_horizon(camera: Camera) -> bool:
    top = np.array([camera.size.width / 2, camera.size.height * (camera.rig.banner + 0.05)])
    return bool(np.isnan(camera.to_road(top)).any())


def _with(camera: Camera, **angles_deg: float) -> Camera:
    return Camera(replace(camera.rig, **angles_deg), camera.size)  # type: ignore[arg-type]
