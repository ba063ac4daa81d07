"""Between the road and the picture.

On the road, x is metres to the right of the lane's centre and y metres ahead, both as the vehicle
travels, whichever way the camera faces. A picture's top left corner is (0, 0).
"""

import math
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.geometry.rig import Rig
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import EdgecrackError

Doubles: TypeAlias = NDArray[np.float64]

_STEP_M = 1e-4


class Camera:
    def __init__(self, rig: Rig, size: Size) -> None:
        self.rig, self.size = rig, size
        self.ahead = 1 if rig.facing == "forward" else -1
        self._centre = np.array(size) / 2
        self._focal_px = size.width / 2 / math.tan(math.radians(rig.hfov_deg or 90) / 2)
        self._lens = np.zeros(5)
        self._lens[: len(rig.distortion or ())] = rig.distortion or ()
        to_rays, middle_m = self._from_points() if rig.image_points else (self._from_angles(), 0)
        centre_m = middle_m if rig.lane_centre_m is None else rig.lane_centre_m
        self._to_rays = to_rays @ np.array(
            [[self.ahead, 0, centre_m], [0, self.ahead, 0], [0, 0, 1]]
        )

    def to_pixels(self, points_m: Doubles) -> Doubles:
        """…×2, and NaN behind the camera."""
        x, y = np.moveaxis(_project(self._to_rays, points_m), -1, 0)
        k1, k2, p1, p2, k3 = self._lens
        square = x * x + y * y
        # Far outside the picture, a lens's polynomial turns round and points back into it.
        turns = np.roots([7 * k3, 5 * k2, 3 * k1, 1])
        widest = min((t.real for t in turns if not t.imag and t.real > 0), default=math.inf)
        radial = np.where(square < widest, 1 + square * (k1 + square * (k2 + square * k3)), np.nan)
        bent = [
            x * radial + 2 * p1 * x * y + p2 * (square + 2 * x * x),
            y * radial + 2 * p2 * x * y + p1 * (square + 2 * y * y),
        ]
        return np.asarray(np.stack(bent, axis=-1) * self._focal_px + self._centre)

    def to_road(self, pixels: Doubles) -> Doubles:
        """…×2, and NaN above the horizon."""
        return _project(np.linalg.inv(self._to_rays), self._rays(pixels))

    def sees(self, points_m: Doubles) -> NDArray[np.bool_]:
        pixels = self.to_pixels(points_m)
        corner = self.size.width, self.size.height * (1 - self.rig.bonnet)
        return np.asarray(((pixels >= -0.01) & (pixels <= np.add(corner, 0.01))).all(axis=-1))

    def pixel_m(self, points_m: Doubles) -> Doubles:
        """…×2: how much road a pixel covers there, across and along."""
        here = self.to_pixels(points_m)
        moved = np.stack([self.to_pixels(points_m + step) - here for step in _STEP_M * np.eye(2)])
        across, along = moved
        # The inverse of the Jacobian: a pixel is a slanted box on the road, and this is its extent.
        area = np.abs(across[..., 0] * along[..., 1] - across[..., 1] * along[..., 0])
        extent_along = _STEP_M * np.linalg.norm(across, axis=-1) / area
        return np.stack([_STEP_M / np.linalg.norm(across, axis=-1), extent_along], axis=-1)

    def _rays(self, pixels: Doubles) -> Doubles:
        bent = (pixels - self._centre) / self._focal_px
        if not self._lens.any():
            return np.asarray(bent)
        straight = cv2.undistortPoints(bent.reshape(-1, 1, 2), np.eye(3), self._lens)
        return np.asarray(straight, np.float64).reshape(bent.shape)

    def _from_angles(self) -> Doubles:
        pitch, height_m = math.radians(self.rig.pitch_deg or 0), self.rig.height_m or 0
        sin, cos = math.sin(pitch), math.cos(pitch)
        return np.array([[1, 0, 0], [0, -sin, height_m * cos], [0, cos, height_m * sin]])

    def _from_points(self) -> tuple[Doubles, float]:
        pixels, ground_m = np.array([self.rig.image_points, self.rig.ground_points_m], np.float64)
        if ((pixels < 0) | (pixels > self.size)).any():
            raise EdgecrackError(
                f"The rig's image_points do not all lie in the video's frames of "
                f"{self.size.width}×{self.size.height} pixels."
            )
        if pixels.max() <= 1:
            raise EdgecrackError("The rig's image_points are fractions. Give them in pixels.")
        # A picture's y runs down, so each three points must turn the other way than on the ground.
        if (_turns(pixels) * _turns(ground_m) >= 0).any():
            raise EdgecrackError(
                "The rig's four points do not fit a view of the road. List them in the same order "
                "in image_points and ground_points_m, with no three in a line, and measure to the "
                "right and away from the camera."
            )
        corners = ground_m.astype(np.float32), self._rays(pixels).astype(np.float32)
        to_rays = np.asarray(cv2.getPerspectiveTransform(*corners), np.float64)
        return to_rays * np.sign(to_rays[2] @ [*ground_m[0], 1]), float(ground_m[:, 0].mean())


def _turns(corners: Doubles) -> Doubles:
    (x1, y1), (x2, y2) = ((np.roll(corners, by, axis=0) - corners).T for by in (1, -1))
    return np.asarray(x1 * y2 - y1 * x2)


def _project(homography: Doubles, points: Doubles) -> Doubles:
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(mapped[..., :2] / np.where(mapped[..., 2:] > 1e-9, mapped[..., 2:], np.nan))
