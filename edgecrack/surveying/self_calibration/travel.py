"""The direction of travel between two frames, which is the focus of expansion (the epipole).

Every still point streams away from it, whatever its distance, once the camera's rotation is taken
out. So does a vehicle that drives the same way. Wipers and turning vehicles are outliers.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.self_calibration.tracking import Tracks
from edgecrack_runtime.arrays import Doubles

_MIN_POINTS = 12
_SAMPLING_STEPS, _SUBSETS = 3, np.random.default_rng(0).random((32, 6))
_PRIOR_SIGMAS = np.array([2, 2, 0.004, 0.004, 0.1])
"""Of the direction's two slopes, and of the pitching, rolling and turning between two frames."""
_MAX_SCATTER_SHARE = 0.15
"""Of the flow. Points that miss their epipolar lines by more were not tracked at all."""


@dataclass(frozen=True)
class Travel:
    direction: Doubles
    """A unit vector along the camera's `axes`. It points ahead, even if the camera went back."""
    is_ahead: bool
    nod: float
    turn: float
    """The camera's rotation between the frames, in pitch and in yaw, in radians."""
    pitch_error: float
    """The standard error of the direction's elevation, in radians."""

    @property
    def pitch(self) -> float:
        """By how many radians the vehicle's nose is lower than the camera has it."""
        return math.atan2(self.direction[2], self.direction[1])


def fit_travel(camera: Camera, tracks: Tracks) -> Travel | None:
    """Gauss-Newton on the epipolar constraint for a small rotation: by LMedS, then reweighted."""
    if len(tracks.before) < _MIN_POINTS:
        return None
    before, after = map(camera.to_directions, (tracks.before, tracks.after))
    middle = (before + after) / np.linalg.norm(before + after, axis=1, keepdims=True)
    swept = np.cross(middle, after - before)
    floor = 2e-5 * camera.size.width / camera.focal_px
    unknowns = np.zeros(5)
    for step in range(10):
        direction, rotation = np.insert(unknowns[:2], 1, 1), unknowns[2:]
        normals = swept - rotation + middle * (middle @ rotation)[:, None]
        along = middle @ direction
        reach = np.sqrt(direction @ direction - along**2 + 1e-4)
        misses = normals @ direction / reach
        away = (direction - middle * along[:, None]) / reach[:, None]
        by_direction = (normals - misses[:, None] * away) / reach[:, None]
        jacobian = np.column_stack([by_direction[:, ::2], -away])
        if step < _SAMPLING_STEPS:
            unknowns = unknowns - _least_median_step(jacobian, misses, unknowns, 10 * floor)
            continue
        scatter = max(1.48 * float(np.median(np.abs(misses))), floor)
        weights = 1 / (1 + (misses / (2 * scatter)) ** 2) ** 2
        # While the fit is poor, its scatter is not noise, and must not let the priors take over.
        noise = min(scatter, 20 * floor)
        weighted, prior = jacobian.T * weights / noise**2, _PRIOR_SIGMAS**-2
        information = weighted @ jacobian + np.diag(prior)
        change = np.linalg.solve(information, weighted @ misses + prior * unknowns)
        unknowns = unknowns - change
        if step > _SAMPLING_STEPS and np.abs(change).max() < 1e-4:
            break
    outwards = np.einsum("ij,ij->i", np.cross(middle, normals), away)
    flow = float(np.median(outwards))
    if scatter > _MAX_SCATTER_SHARE * abs(flow):
        return None
    direction = np.insert(unknowns[:2], 1, 1)
    nod, _, turn = unknowns[2:].tolist()
    error = math.sqrt(np.linalg.inv(information)[1, 1]) * scatter / noise / (direction @ direction)
    return Travel(direction / np.linalg.norm(direction), flow > 0, nod, turn, float(error))


def _least_median_step(
    jacobian: Doubles, misses: Doubles, unknowns: Doubles, noise: float
) -> Doubles:
    """Of the steps that fit a few points each, and no step at all, the one that fits most."""
    subsets, prior = (_SUBSETS * len(misses)).astype(int), (noise / _PRIOR_SIGMAS) ** 2
    transposed = jacobian[subsets].transpose(0, 2, 1)
    targets = transposed @ misses[subsets, None] + (prior * unknowns)[:, None]
    steps = np.linalg.solve(transposed @ jacobian[subsets] + np.diag(prior), targets)[..., 0]
    steps = np.vstack([steps, np.zeros(5)])
    return np.asarray(steps[np.median(np.abs(misses - steps @ jacobian.T), axis=1).argmin()])


def fit_distant_travel(camera: Camera, tracks: Tracks) -> Travel | None:
    """For frames that are metres apart, with any rotation: RANSAC on the essential matrix."""
    if len(tracks.before) < 2 * _MIN_POINTS:
        return None
    rays = [camera.to_directions(each) @ camera.axes.T for each in (tracks.before, tracks.after)]
    before, after = (np.ascontiguousarray(each[:, :2] / each[:, 2:]) for each in rays)
    threshold = 1.5e-3 * camera.size.width / camera.focal_px
    try:
        essential, inliers = cv2.findEssentialMat(
            before, after, np.eye(3), cv2.RANSAC, 0.999, threshold
        )
    except cv2.error:  # Its solver fails on points that lie in a line.
        return None
    if essential is None or inliers.sum() < 2 * _MIN_POINTS:
        return None
    _, rotation, moved, _ = cv2.recoverPose(essential[:3], before, after, np.eye(3), mask=inliers)
    direction = -(moved + rotation.T @ moved).ravel() @ camera.axes
    direction /= np.linalg.norm(direction)
    turn = float(np.linalg.norm(cv2.Rodrigues(rotation)[0]))
    return Travel(direction * np.sign(direction[1]), bool(direction[1] > 0), 0, turn, 0.005)
