"""A picture in the making, its label, and the view of the ground."""

import math
from collections.abc import Iterable
from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import ArrayLike

from edgecrack_runtime.arrays import Size
from tools.bundled_model.scenes.chance import Array, Chance

_BITS = 4
_STEPS = np.linspace(-0.5, 0.5, 33)[:, None]
"""Even a straight line needs many points, since some may lie behind the camera."""


class Is(IntEnum):
    """What is known of a pixel."""

    PAVEMENT = 0
    SOMETHING_ELSE = 1
    UNKNOWN = 2
    CRACK = 3
    LOOK_ALIKE = 4
    """In a photograph: no crack, though a teacher took it for one."""


class View:
    """From the ground to the picture. A unit on the ground is a pixel at the picture's middle."""

    def __init__(self, size: Size, to_image: Array) -> None:
        self.size, self.to_image, self.to_ground = size, to_image, np.linalg.inv(to_image)

    @classmethod
    def of(cls, size: Size, squash: float, horizon_px: float, yaw: float, roll: float) -> "View":
        """The horizon lies that far above the middle, where depth is foreshortened by `squash`."""
        tilt = np.array([[1, 0, 0], [0, -squash, 0], [0, squash / horizon_px, 1]])
        centre = np.array([[1, 0, size.width / 2], [0, 1, size.height / 2], [0, 0, 1]])
        return cls(size, centre @ _turn(roll) @ tilt @ _turn(yaw))

    def in_image(self, points: Array) -> Array:
        return _mapped(self.to_image, points)

    def on_ground(self, pixels: Array) -> Array:
        return _mapped(self.to_ground, pixels)

    def somewhere(self, chance: Chance, margin: float = 0) -> Array:
        """A point of the ground, well short of the horizon."""
        pixels = chance.uniform(-margin, 1 + margin, (8, 2)) * self.size
        is_near = pixels @ self.to_ground[2, :2] + self.to_ground[2, 2] > 0.4
        return self.on_ground(pixels[is_near.argmax()])

    def nearness(self) -> Array:
        """Each pixel's size of things, beside the middle's. It is negative above the horizon."""
        across, down, offset = self.to_ground[2].tolist()
        u, v = (np.arange(side, dtype=np.float32) for side in self.size)
        return np.asarray(across * u + (down * v + offset)[:, None])

    def cover(self, *batches: ArrayLike) -> Array:
        """The share of each pixel inside outlines on the ground. A batch is N×K×2."""
        return cover(self.size, *(self.in_image(np.asarray(each)) for each in batches))


class Canvas:
    def __init__(self, planes: Array, label: Array, view: View) -> None:
        self.planes, self.label, self.view, self.size = planes, label, view, view.size
        """Red, green and blue, 3×H×W, from 0 to about 255."""

    @classmethod
    def of(cls, image: Array, label: Array, view: View) -> "Canvas":
        return cls(np.stack(cv2.split(image)[:3]).astype(np.float32), label, view)

    @property
    def brightness(self) -> float:
        return float(self.planes[1, ::8, ::8].mean())

    def paint(self, opacity: Array, colour: Array, *, hides: Is | None = None) -> None:
        """`colour` is one, or three planes."""
        self.planes += opacity * (
            (colour[:, None, None] if colour.ndim == 1 else colour) - self.planes
        )
        if hides is not None:
            self.label[opacity > 0.5] = hides

    def darken(self, share: Array) -> None:
        self.planes *= 1 - share

    def picture(self) -> Array:
        planes = [cv2.convertScaleAbs(cv2.max(plane, 0.0)) for plane in self.planes]
        return np.asarray(cv2.merge(planes))


def cover(size: Size, *batches: ArrayLike) -> Array:
    """Of outlines in the picture. None comes out thinner than half a pixel."""
    doubled = np.zeros((2 * size.height, 2 * size.width), np.uint8)
    for batch in batches:
        for outline in _fixed(2 * np.asarray(batch) + 0.5):
            # One call each, or overlapping outlines would cancel.
            cv2.fillPoly(doubled, [outline], (255,), cv2.LINE_8, _BITS)
    return np.asarray(cv2.resize(doubled, size, interpolation=cv2.INTER_AREA) * np.float32(1 / 255))


def stroke(size: Size, paths: Iterable[Array], thickness_px: int) -> Array:
    """Of paths in the picture."""
    lines = np.zeros(size[::-1], np.uint8)
    cv2.polylines(lines, list(map(_fixed, paths)), False, (255,), thickness_px, cv2.LINE_AA, _BITS)
    return lines * np.float32(1 / 255)


def ribbon(path: Array, width: float | Array) -> Array:
    """The outline of a band along a path, or of several."""
    along = np.empty(path.shape)
    along[..., 1:, :] = path[..., 1:, :] - path[..., :-1, :]
    along[..., 0, :] = along[..., 1, :]
    half = along[..., ::-1] * (0.5, -0.5) / (np.hypot(along[..., :1], along[..., 1:]) + 1e-9)
    half *= np.reshape(width, (-1, 1))
    return np.concatenate([path + half, (path - half)[..., ::-1, :]], axis=-2)


def line(middle: Array, heading: Array, length: float, bend: float = 0) -> Array:
    """A path for each middle, which bows out by `bend` times its length."""
    shape = _STEPS * heading + 4 * bend * _STEPS**2 * across(heading)
    return np.asarray(middle[..., None, :] + length * shape)


def across(heading: Array) -> Array:
    return np.array([heading[1], -heading[0]])


def oval(middle: Array, radii: tuple[float, float], turn: float = 0, boxiness: float = 1) -> Array:
    """`boxiness` near 0 gives a rectangle with round corners."""
    angles = np.linspace(0, 2 * math.pi, 24, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return np.asarray(
        middle + (np.sign(circle) * abs(circle) ** boxiness * radii) @ _turn(turn)[:2, :2]
    )


def _fixed(points: Array) -> Array:
    return np.asarray(points.clip(-4000, 4000) * (1 << _BITS), np.int32)


def _turn(angle: float) -> Array:
    sin, cos = math.sin(angle), math.cos(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _mapped(homography: Array, points: Array) -> Array:
    mapped = points @ homography[:, :2].T + homography[:, 2]
    # The floor sends points behind the camera out of the picture, not mirrored into it.
    return np.asarray(mapped[..., :2] / np.maximum(mapped[..., 2:], 0.08))
