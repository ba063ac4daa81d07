"""Samples of the speed that the pictures show, for checking the clock and the rig's scale."""

from itertools import pairwise

import numpy as np

from edgecrack.surveying.footage.drive import Drive
from edgecrack.surveying.geometry.birds_eye import find_road_window
from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.gps.clock import Speeds
from edgecrack.surveying.odometry.motion import MotionEstimator
from edgecrack_runtime.progress import track

_MAX_SAMPLES = 100
_MIN_INTERVAL_S = 0.3
_MIN_MATCHED_SHARE = 0.25
"""Frames that share no road match by chance now and then."""


def sample_speeds(drive: Drive, camera: Camera, *, is_sparse: bool) -> Speeds:
    """Each sample spans three frames, since a camera may repeat one or stamp it late."""
    motion, samples = MotionEstimator(camera, find_road_window(camera), is_sparse=is_sparse), []
    count = int(np.clip(drive.duration_s / _MIN_INTERVAL_S, 12, _MAX_SAMPLES))
    bursts = 0
    for burst in track(drive.bursts(count, (0, 1, 2)), "Sampling the speed", count):
        bursts += 1
        views = [motion.prepare(frame.image, camera) for frame in burst]
        step_s = (burst[-1].time_s - burst[0].time_s) / max(1, len(burst) - 1)
        shifts_m = [
            motion.shift_m(a, b, seconds=step_s) if a and b else None for a, b in pairwise(views)
        ]
        if None not in shifts_m and step_s > 0:
            step_m = abs(sum(each.imag for each in shifts_m if each)) / len(shifts_m)
            samples.append(((burst[0].time_s + burst[-1].time_s) / 2, step_m / step_s, step_m))
    is_chance = len(samples) < _MIN_MATCHED_SHARE * bursts
    return Speeds(*np.array([] if is_chance else samples).reshape(-1, 3).T)
