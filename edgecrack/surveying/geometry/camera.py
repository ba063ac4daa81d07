"""The camera model: a homography between the road plane and the image, with lens distortion.

On the road, x is metres to the right of the lane's centre and y is metres ahead. Both follow the
direction of travel, whichever way the camera faces. The image's top left corner is (0, 0).
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.arrays import Doubles
from edgecrack.surveying.geometry.rig import Rig
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import EdgecrackError

_STEP_M = 1e-4


class Camera:
    def __init__(self, rig: Rig, size: Size) -> None:
        self.rig, self.size = rig, size
        self.ahead = 1 if rig.facing == "forward" else -1
        """The sign of y in the direction in which the camera looks."""
        self._centre = np.array(size) / 2
        self._focal_px = size.width / 2 / math.tan(math.radians(rig.hfov_deg or 90) / 2)
        self._distortion = np.zeros(5)
        self._distortion[: len(rig.distortion or ())] = rig.distortion or ()
        to_rays, middle_m = (
            self._homography_from_points()
            if rig.image_points
            else (self._homography_from_angles(), 0)
        )
        centre_m = middle_m if rig.lane_centre_m is None else rig.lane_centre_m
        self._to_rays = to_rays @ np.array(
            [[self.ahead, 0, centre_m], [0, self.ahead, 0], [0, 0, 1]]
        )

    def to_pixels(self, points_m: Doubles) -> Doubles:
        """Projects road points (…×2) into the image. Points behind the camera become NaN."""
        x, y = np.moveaxis(_project(self._to_rays, points_m), -1, 0)
        k1, k2, p1, p2, k3 = self._distortion
        r2 = x * x + y * y
        # Far outside the image, the distortion polynomial folds points back into it.
        turning_points = np.roots([7 * k3, 5 * k2, 3 * k1, 1])
        max_r2 = min(
            (t.real for t in turning_points if not t.imag and t.real > 0), default=math.inf
        )
        radial = np.where(r2 < max_r2, 1 + r2 * (k1 + r2 * (k2 + r2 * k3)), np.nan)
        distorted = [
            x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
            y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
        ]
        return np.asarray(np.stack(distorted, axis=-1) * self._focal_px + self._centre)

    def to_road(self, pixels: Doubles) -> Doubles:
        """Projects pixels (…×2) onto the road. Pixels above the horizon become NaN."""
        return _project(np.linalg.inv(self._to_rays), self._normalise(pixels))

    def sees(self, points_m: Doubles) -> NDArray[np.bool_]:
        """Whether each road point lies in the image, above the bonnet."""
        pixels = self.to_pixels(points_m)
        corner = self.size.width, self.size.height * (1 - self.rig.bonnet)
        return np.asarray(((pixels >= -0.01) & (pixels <= np.add(corner, 0.01))).all(axis=-1))

    def pixel_m(self, points_m: Doubles) -> Doubles:
        """The ground sample distance at each road point: metres a pixel, across and along."""
        here = self.to_pixels(points_m)
        moved = np.stack([self.to_pixels(points_m + step) - here for step in _STEP_M * np.eye(2)])
        across, along = moved
        # The inverse of the Jacobian: a pixel is a slanted box on the road, and this is its extent.
        area = np.abs(across[..., 0] * along[..., 1] - across[..., 1] * along[..., 0])
        extent_along = _STEP_M * np.linalg.norm(across, axis=-1) / area
        return np.stack([_STEP_M / np.linalg.norm(across, axis=-1), extent_along], axis=-1)

    def _normalise(self, pixels: Doubles) -> Doubles:
        """From pixels to undistorted, normalised image coordinates."""
        distorted = (pixels - self._centre) / self._focal_px
        if not self._distortion.any():
            return np.asarray(distorted)
        undistorted = cv2.undistortPoints(distorted.reshape(-1, 1, 2), np.eye(3), self._distortion)
        return np.asarray(undistorted, np.float64).reshape(distorted.shape)

    def _homography_from_angles(self) -> Doubles:
        pitch, height_m = math.radians(self.rig.pitch_deg or 0), self.rig.height_m or 0
        sin, cos = math.sin(pitch), math.cos(pitch)
        return np.array([[1, 0, 0], [0, -sin, height_m * cos], [0, cos, height_m * sin]])

    def _homography_from_points(self) -> tuple[Doubles, float]:
        """Also returns the x of the middle of the four points."""
        pixels, ground_m = np.array([self.rig.image_points, self.rig.ground_points_m], np.float64)
        if ((pixels < 0) | (pixels > self.size)).any():
            raise EdgecrackError(
                f"The rig's image_points do not all lie in the video's frames of "
                f"{self.size.width}×{self.size.height} pixels."
            )
        if pixels.max() <= 1:
            raise EdgecrackError("The rig's image_points are fractions. Give them in pixels.")
        # An image's y runs down, so each corner must have the opposite orientation on the ground.
        if (_orientations(pixels) * _orientations(ground_m) >= 0).any():
            raise EdgecrackError(
                "The rig's four points do not fit a view of the road. List them in the same order "
                "in image_points and ground_points_m, with no three in a line, and measure to the "
                "right and away from the camera."
            )
        corners = ground_m.astype(np.float32), self._normalise(pixels).astype(np.float32)
        to_rays = np.asarray(cv2.getPerspectiveTransform(*corners), np.float64)
        return to_rays * np.sign(to_rays[2] @ [*ground_m[0], 1]), float(ground_m[:, 0].mean())


def _orientations(corners: Doubles) -> Doubles:
    (x1, y1), (x2, y2) = ((np.roll(corners, by, axis=0) - corners).T for by in (1, -1))
    return np.asarray(x1 * y2 - y1 * x2)


def _project(homography: Doubles, points: Doubles) -> Doubles:
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(mapped[..., :2] / np.where(mapped[..., 2:] > 1e-9, mapped[..., 2:], np.nan))
