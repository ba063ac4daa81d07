"""`rig.toml`, and the camera model: a homography from road to image, with lens distortion.

On the road, x is metres to the right of the lane's centre and y is metres ahead. Both follow the
direction of travel, whichever way the camera faces. The image's top left corner is (0, 0).
"""

import copy
import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.io.settings_files import Range, read_settings
from edgecrack_runtime.arrays import Doubles, Size
from edgecrack_runtime.errors import EdgecrackError

HEIGHT_M, HFOV_DEG = Range(0.1, 50, example=1.3), Range(5, 170, example=90)
_PIXELS = Range(-100_000, 100_000, [[300, 1000], [1620, 1000], [1250, 700], [670, 700]], [(4, 2)])
_METRES = Range(-100, 100, [[-1, 2], [1, 2], [1, 4], [-1, 4]], shapes=[(4, 2)])
_COEFFICIENTS = Range(-10, 10, [-0.2, 0.05, 0, 0, 0], shapes=[(1,), (2,), (4,), (5,)])
_POSE = "height_m", "pitch_deg", "yaw_deg", "roll_deg"
_POINTS = "image_points", "ground_points_m"
_STEP_M = 1e-4
"""The step of the finite differences that give a pixel's size on the road."""


@dataclass(frozen=True)
class Rig:
    """A ground point is (metres to the picture's right, metres away from the camera).

    Yaw is clockwise seen from above. Roll is about the direction of travel, and lowers the
    picture's right side.
    """

    height_m: Annotated[float | None, HEIGHT_M] = None
    pitch_deg: Annotated[float | None, Range(-30, 120, example=15)] = None
    hfov_deg: Annotated[float | None, HFOV_DEG] = None
    image_points: Annotated[list[list[float]] | None, _PIXELS] = None
    ground_points_m: Annotated[list[list[float]] | None, _METRES] = None
    facing: Literal["forward", "rear"] = "forward"
    lane_width_m: Annotated[float, Range(0.2, 20)] = 3.75
    lane_centre_m: Annotated[float | None, Range(-100, 100, example=0.4)] = None
    distortion: Annotated[list[float] | None, _COEFFICIENTS] = None
    bonnet: Annotated[float, Range(0, 0.9, example=0.1)] = 0
    far_m: Annotated[float | None, Range(0, 100, example=6)] = None
    yaw_deg: Annotated[float | None, Range(-100, 100, example=-3)] = None
    roll_deg: Annotated[float | None, Range(-45, 45, example=1)] = None
    banner: Annotated[float, Range(0, 0.5, example=0.05)] = 0

    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    def toml(self) -> str:
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in self.settings().items())


def read_rig(file: Path) -> dict[str, Any]:
    """The keys of `Rig` that the file sets."""
    given = read_settings(file, Rig)
    by_points = any(name in given for name in _POINTS)
    if by_points and (both := [name for name in _POSE if name in given]):
        raise EdgecrackError(f"{file} has both four points and {both[0]}. Keep one of the two.")
    if by_points and (missing := [name for name in _POINTS if name not in given]):
        raise EdgecrackError(f"{file} lacks {missing[0]}: {' and '.join(_POINTS)} go together.")
    return given


class Camera:
    def __init__(self, rig: Rig, size: Size) -> None:
        self.rig, self.size = rig, size
        self.ahead = 1 if rig.facing == "forward" else -1
        """The sign of y in the direction in which the camera looks."""
        self._centre = np.array(size) / 2
        self.focal_px = size.width / 2 / math.tan(math.radians(rig.hfov_deg or 90) / 2)
        self._distortion = np.zeros(5)
        self._distortion[: len(rig.distortion or ())] = rig.distortion or ()
        # Far outside the image, the distortion polynomial folds points back into it.
        k1, k2, _, _, k3 = self._distortion
        turns = np.roots([7 * k3, 5 * k2, 3 * k1, 1])
        self._max_r2 = min((t.real for t in turns if not t.imag and t.real > 0), default=math.inf)
        if rig.image_points:
            to_rays, middle_m = self._homography_from_points()
        else:
            to_rays, middle_m = self._homography_from_angles(), 0
        centre_m = middle_m if rig.lane_centre_m is None else rig.lane_centre_m
        from_lane = np.array([[self.ahead, 0, centre_m], [0, self.ahead, 0], [0, 0, 1]])
        self._to_rays = to_rays @ from_lane

    @property
    def axes(self) -> Doubles:
        """The vehicle's right, ahead and up, as columns in OpenCV's camera coordinates."""
        right, ahead = self._to_rays[:, 0], self._to_rays[:, 1]
        ahead = ahead / np.linalg.norm(ahead)
        up = np.cross(right, ahead) / np.linalg.norm(np.cross(right, ahead))
        return np.column_stack([np.cross(ahead, up), ahead, up])

    @property
    def height_m(self) -> float:
        """Also for a rig that is given by four points."""
        right, _, origin = self._to_rays.T
        return float(abs(origin @ self.axes[:, 2]) / np.linalg.norm(right))

    def pitched(self, radians: float, ahead_m: float = 0) -> "Camera":
        """This camera after the vehicle's nose has dipped, with the road's origin moved ahead."""
        moved = copy.copy(self)
        turn = np.asarray(cv2.Rodrigues(radians * self.axes[:, 0])[0], np.float64)
        moved._to_rays = turn @ self._to_rays @ [[1, 0, 0], [0, 1, ahead_m], [0, 0, 1]]
        return moved

    def to_directions(self, pixels: Doubles) -> Doubles:
        """Unit vectors (…×3) along `axes`."""
        flat = self._normalise(pixels)
        rays = np.concatenate([flat, np.ones_like(flat[..., :1])], axis=-1)
        return np.asarray(rays / np.linalg.norm(rays, axis=-1, keepdims=True) @ self.axes)

    def to_pixels(self, points_m: Doubles) -> Doubles:
        """Projects road points (…×2) into the image. Points behind the camera become NaN."""
        x, y = np.moveaxis(_project(self._to_rays, points_m), -1, 0)
        k1, k2, p1, p2, k3 = self._distortion
        r2 = x * x + y * y
        radial = np.where(r2 < self._max_r2, 1 + r2 * (k1 + r2 * (k2 + r2 * k3)), np.nan)
        distorted = [
            x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
            y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
        ]
        return np.asarray(np.stack(distorted, axis=-1) * self.focal_px + self._centre)

    def to_road(self, pixels: Doubles) -> Doubles:
        """Projects pixels (…×2) onto the road. Pixels above the horizon become NaN."""
        return _project(np.linalg.inv(self._to_rays), self._normalise(pixels))

    def sees(self, points_m: Doubles) -> NDArray[np.bool_]:
        """Whether each road point lies in the image, between the bonnet and the banner."""
        pixels = self.to_pixels(points_m)
        low, high = np.multiply([(0, self.rig.banner), (1, 1 - self.rig.bonnet)], self.size)
        return np.asarray(((pixels >= low - 0.01) & (pixels <= high + 0.01)).all(axis=-1))

    def pixel_m(self, points_m: Doubles) -> Doubles:
        """The ground sample distance at each road point: metres a pixel, across and along."""
        here = self.to_pixels(points_m)
        across, along = (self.to_pixels(points_m + step) - here for step in _STEP_M * np.eye(2))
        # The inverse of the Jacobian: a pixel is a slanted box on the road, and this is its extent.
        area = np.abs(across[..., 0] * along[..., 1] - across[..., 1] * along[..., 0])
        extent_along = _STEP_M * np.linalg.norm(across, axis=-1) / area
        return np.stack([_STEP_M / np.linalg.norm(across, axis=-1), extent_along], axis=-1)

    def _normalise(self, pixels: Doubles) -> Doubles:
        """From pixels to undistorted, normalised image coordinates."""
        distorted = (pixels - self._centre) / self.focal_px
        if not self._distortion.any():
            return np.asarray(distorted)
        undistorted = cv2.undistortPoints(distorted.reshape(-1, 1, 2), np.eye(3), self._distortion)
        return np.asarray(undistorted, np.float64).reshape(distorted.shape)

    def _homography_from_angles(self) -> Doubles:
        rig = self.rig
        angles_deg = 90 + (rig.pitch_deg or 0), -(rig.roll_deg or 0), rig.yaw_deg or 0
        pitch, roll, yaw = (cv2.Rodrigues(each)[0] for each in np.diag(np.radians(angles_deg)))
        return np.asarray(pitch @ yaw @ roll * (1, 1, -(rig.height_m or 0)), np.float64)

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
