"""Films a bird's-eye image of a road with a moving camera, for simulated surveys.

The projection shares no code with the survey's camera model, so a fault there cannot cancel out.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timezone
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import RgbImage, Size

_MAX_DISTANCE_M = 14
_HAZE = (168, 172, 178)

Fix = tuple[datetime, float, float]
"""A time, with the latitude and longitude."""


class Pose(NamedTuple):
    time_s: Fraction
    along_m: float
    right_m: float = 0
    yaw_deg: float = 0
    pitch_offset_deg: float = 0


@dataclass(frozen=True)
class Mount:
    size: Size
    height_m: float
    pitch_deg: float
    hfov_deg: float
    facing: str = "forward"

    def toml(self) -> str:
        return (
            f"height_m = {self.height_m}\npitch_deg = {self.pitch_deg}\n"
            f'hfov_deg = {self.hfov_deg}\nfacing = "{self.facing}"\n'
        )

    def projection(self, pose: Pose) -> NDArray[np.float64]:
        """The homography from the road's (right, along, 1) to OpenCV's pixel coordinates."""
        pitch = math.radians(self.pitch_deg + pose.pitch_offset_deg)
        yaw = math.radians(pose.yaw_deg + 180 * (self.facing == "rear"))
        right = np.array([math.cos(yaw), -math.sin(yaw), 0])
        forward = np.array(
            [math.sin(yaw) * math.cos(pitch), math.cos(yaw) * math.cos(pitch), -math.sin(pitch)]
        )
        rotation = np.array([right, np.cross(forward, right), forward])
        focal_px = self.size.width / 2 / math.tan(math.radians(self.hfov_deg) / 2)
        intrinsics = np.diag([focal_px, focal_px, 1])
        intrinsics[:2, 2] = np.array(self.size) / 2 - 0.5
        translation = -rotation @ [pose.right_m, pose.along_m, self.height_m]
        return np.asarray(intrinsics @ np.column_stack([rotation[:, :2], translation]))


def render_frame(
    rows: Callable[[int, int], RgbImage], texel_m: float, mount: Mount, pose: Pose
) -> RgbImage:
    """`rows(first, end)` returns those rows of the road from above, with the lane in the middle."""
    to_image, (width, height) = mount.projection(pose), mount.size
    image = np.full((height, width, 3), _HAZE, np.uint8)
    edges = np.linspace(0, height, 13).astype(int)
    to_road = np.linalg.inv(to_image)
    # Against aliasing, each band is warped from a copy of the road as coarse as its pixels.
    for top, bottom in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
        corners = np.array([[u, v, 1] for v in (top - 1, bottom) for u in (-1, width)]) @ to_road.T
        corners_m = corners[:, :2] / corners[:, 2:]
        farthest_m = np.abs(corners_m[:, 1] - pose.along_m).max()
        if (corners[:, 2] <= 0).any() or farthest_m > _MAX_DISTANCE_M:
            continue
        pixel_m = (
            np.linalg.norm(corners_m[3] - corners_m[2]) / width,
            abs((corners_m[:2] - corners_m[2:])[:, 1].mean()) / (bottom - top),
        )
        box_x, box_y = (max(1, round(each / texel_m)) for each in pixel_m)
        first = math.floor(corners_m[:, 1].min() / texel_m / box_y) - 1
        end = math.ceil(corners_m[:, 1].max() / texel_m / box_y) + 1
        road = rows(first * box_y, end * box_y)
        columns = road.shape[1] // box_x
        coarse = cv2.resize(
            road[:, : columns * box_x], (columns, end - first), interpolation=cv2.INTER_AREA
        )
        left, near = (box_x - road.shape[1]) / 2, (first + 0.5) * box_y
        from_coarse = np.array([[box_x, 0, left], [0, box_y, near], [0, 0, 1 / texel_m]])
        to_band = np.array([[1, 0, 0], [0, 1, -top], [0, 0, 1]]) @ to_image @ from_coarse
        image[top:bottom] = cv2.warpPerspective(
            coarse, to_band, (width, bottom - top), borderMode=cv2.BORDER_REFLECT
        )
    return image


def write_video(
    path: Path,
    frames: Iterable[tuple[Fraction, RgbImage]],
    size: Size,
    rate: int,
    recorded_at: datetime | None,
) -> None:
    from edgecrack_runtime.sinks.video import VideoWriter

    with closing(VideoWriter(path, size, Fraction(rate), recorded_at)) as writer:
        for time_s, image in frames:
            writer.write(image, time_s)


def write_gpx(path: Path, fixes: Iterable[Fix]) -> Path:
    points = "\n".join(
        f'<trkpt lat="{latitude:.7f}" lon="{longitude:.7f}">'
        f"<time>{time.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}</time></trkpt>"
        for time, latitude, longitude in fixes
    )
    head = '<gpx version="1.1" creator="edgecrack" xmlns="http://www.topografix.com/GPX/1/1">'
    path.write_text(f"{head}<trk><trkseg>\n{points}\n</trkseg></trk></gpx>\n", encoding="utf-8")
    return path
