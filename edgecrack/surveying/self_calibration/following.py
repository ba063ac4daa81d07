"""Follows the pitch during a survey, as the vehicle brakes and as the mount sags."""

import math
from collections import deque
from functools import lru_cache

import numpy as np

from edgecrack.surveying.footage.drive import DriveFrame
from edgecrack.surveying.geometry.birds_eye import RoadWindow
from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.self_calibration.pose import Pose
from edgecrack.surveying.self_calibration.tracking import (
    Grey,
    Pair,
    RoadTracker,
    SceneryTracker,
    thumbnail,
)
from edgecrack.surveying.self_calibration.travel import fit_travel

_INTERVAL_S = {"scenery": 0.4, "road": 0.5}
"""Between measurements. A camera that sees only road is steep, so its pitch matters less."""
_CORNERS = 100
PITCH_TOLERANCE = 0.02
"""As a share of a distance. The footage gives the pitch no more exactly."""
_DRIFT = math.radians(0.6)
"""How far the pitch may wander in a second, as a standard deviation."""
_SETTLING_S, _BASELINE_MEASUREMENTS = 4, 20
"""Without measurements, the pitch returns to its recent mean, which follows a sagging mount."""
_FIRST_NOISE_DEG = 0.3
_MAX_RATE, _MAX_PITCH = math.radians(3), math.radians(15)
_MAX_SIDEWAYS = 0.35
"""A direction of travel that is further to the side is that of crossing traffic."""
_STEP_SHARE = 0.01
"""The pitch changes in steps that are worth this share of a distance, so that warps are reused."""


def distance_per_radian(camera: Camera, window: RoadWindow) -> float:
    """By what share a radian of pitch changes the distances that odometry measures."""
    near_m, far_m = (window.start_m, window.end_m)[:: camera.ahead]
    reach_m = min(abs(far_m - near_m), 1.25 * window.width_m)
    middle_m = np.array([0, near_m + camera.ahead * reach_m / 2])
    _, ahead, up = camera.to_directions(camera.to_pixels(middle_m))
    return max(1.0, 2 * abs(float(ahead / up)))


class PitchFollower:
    """A Kalman filter on the direction of travel. Call it with every frame, in order."""

    def __init__(self, camera: Camera, window: RoadWindow, pose: Pose) -> None:
        self._camera, self._pose = camera, pose
        is_road = pose.evidence == "road"
        self._track = RoadTracker(camera) if is_road else SceneryTracker(camera, _CORNERS)
        _, ahead, up = pose.camera.axes[:, 1] @ camera.axes
        usual, per_radian = math.atan(up / ahead), distance_per_radian(camera, window)
        is_trusted = camera.rig.image_points or abs(usual) * per_radian < PITCH_TOLERANCE
        self._usual = usual if is_trusted else 0
        """By how much the footage's pitch differs from one that the user knows better."""
        self._step = _STEP_SHARE / per_radian
        self._near_m = np.array([0, window.start_m if camera.ahead > 0 else window.end_m])
        self._pitch, self._variance, self._steps = 0.0, 0.0, 0
        self._baseline = self._measured = 0.0
        self._jumps = deque([math.radians(min(pose.scatter_deg, _FIRST_NOISE_DEG))] * 3, maxlen=21)
        """Between one measurement and the next. Their median is the noise."""
        self._noise = self._jumps[0]
        self._first: Grey | None = None
        self._is_streaming: bool | None = None
        self._frames, self._due_s, self._time_s = 0, -math.inf, 0.0
        self._pitched = lru_cache(64)(self._pitch_camera)

    def __call__(self, frame: DriveFrame) -> tuple[Camera, bool | None]:
        """The frame's camera, and whether the scenery was last seen to stream past."""
        seconds, self._time_s = max(0, frame.time_s - self._time_s), frame.time_s
        self._variance += _DRIFT**2 * min(seconds, 10)
        self._pitch += (self._baseline - self._pitch) * min(1, seconds / _SETTLING_S)
        self._frames += 1
        if self._first is not None and self._frames == self._pose.gap:
            self._measure(Pair.of(self._first, thumbnail(frame.image), self._camera))
            self._first = None
        if self._first is None and frame.time_s >= self._due_s:
            self._first, self._frames = thumbnail(frame.image), 0
            self._due_s = frame.time_s + 0.99 * _INTERVAL_S[self._pose.evidence]
        most = math.ceil(_MAX_RATE * seconds / self._step)
        self._steps += int(
            np.clip(math.trunc(self._sure() / self._step - self._steps), -most, most)
        )
        return self._pitched(self._steps), self._is_streaming

    def _measure(self, pair: Pair) -> None:
        travel = fit_travel(self._camera, tracks := self._track(pair))
        # At a stop, only the few corners of other vehicles move.
        is_streaming = bool(travel and travel.is_ahead and len(tracks.before) > 0.4 * _CORNERS)
        self._is_streaming = is_streaming or (False if tracks.still > len(tracks.before) else None)
        if not travel or abs(travel.direction[0]) > _MAX_SIDEWAYS:
            return
        if abs(measured := travel.pitch - self._usual) > _MAX_PITCH:
            return
        self._jumps.append(abs(measured - self._measured))
        self._measured, self._noise = measured, float(np.median(self._jumps))
        noise = self._noise**2 + travel.pitch_error**2
        surprise = (measured - self._pitch) ** 2 / (self._variance + noise)
        gain = self._variance / (self._variance + noise * max(1, surprise / 4) ** 2)
        self._pitch += gain * (measured - self._pitch)
        self._variance *= 1 - gain
        self._baseline += (self._pitch - self._baseline) / _BASELINE_MEASUREMENTS

    def _sure(self) -> float:
        """The part of the estimate that noise does not explain."""
        return self._pitch**3 / (self._pitch**2 + self._noise**2 + 1e-12)

    def _pitch_camera(self, steps: int) -> Camera:
        """If the near road would leave the picture, the road's origin moves outwards."""
        if not steps:
            return self._camera
        camera, pitch = self._camera, steps * self._step
        near_m = camera.pitched(pitch).to_road(camera.to_pixels(self._near_m))
        outwards_m = np.nan_to_num(camera.ahead * (near_m - self._near_m)[1]).clip(0)
        return camera.pitched(pitch, camera.ahead * float(outwards_m))
