"""The drawing tools that every part of a scene uses.

`Rng` supplies random values and noise, `View` projects the ground into the image, and `Canvas`
holds the image with its label. The functions after them build shapes and rasterise them.
"""

import math
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgecrack.synthetic import texture
from edgecrack_runtime.arrays import Size

Array = NDArray[Any]
ramp: Callable[[Array, float, float], Array] = texture.ramp

_SUBPIXEL_BITS = 4
_LINE_STEPS = np.linspace(-0.5, 0.5, 33)[:, None]
"""Even a straight line needs many points, because some of them may lie behind the camera."""


class Rng(np.random.Generator):
    """A seeded NumPy generator, with the distributions and noise that scenes need."""

    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def bernoulli(self, probability: float) -> bool:
        return self.random() < probability

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def repeats(self, low: int, high: int) -> range:
        """A range to loop over between `low` and `high` times, inclusive."""
        return range(self.integers(low, high + 1))

    def direction(self) -> Array:
        """A unit vector."""
        angle = self.uniform(0, 2 * math.pi)
        return np.array([math.cos(angle), math.sin(angle)])

    def colour(self, low: float, high: float, tint: float = 0.04) -> Array:
        """A grey between `low` and `high` with a random tint, as RGB."""
        grey = self.uniform(low, high)
        warmth, green = self.normal(0, tint, 2)
        return np.float32(grey) * np.exp([warmth, green / 2, -warmth], dtype=np.float32)

    def noise(self, size: Size, cell_px: float, stretch: float = 1) -> Array:
        """Smooth noise with mean 0 and deviation near 1. `stretch` elongates it sideways."""
        rows, columns = size.height / max(1, cell_px), size.width / max(1, cell_px * stretch)
        grid = self.standard_normal((round(rows) + 2, round(columns) + 2), dtype=np.float32)
        return cv2.resize(grid, size, interpolation=cv2.INTER_CUBIC)

    def fractal_noise(self, size: Size, cell_px: float, stretch: float = 1) -> Array:
        """Three octaves of `noise`, which gives ragged outlines when it is thresholded."""
        field = 0.85 * self.noise(size, cell_px, stretch)
        field += 0.45 * self.noise(size, cell_px / 2.7, stretch)
        field += 0.28 * self.noise(size, max(2, cell_px / 7), stretch)
        return field


class Label(IntEnum):
    """The class of a pixel."""

    PAVEMENT = 0
    OTHER = 1
    """Not a crack, and not pavement on which one may be drawn."""
    UNKNOWN = 2
    """Left out of the loss."""
    CRACK = 3
    HARD_NEGATIVE = 4
    """A false positive of the teacher in a photograph."""
    REAL_CRACK = 5
    """A crack in a photograph. Unlike a rendered one, it stays labelled however faint it gets."""


class View:
    """The homography from ground to image. A ground unit is one pixel at the image's centre."""

    def __init__(self, size: Size, to_image: Array) -> None:
        self.size, self.to_image, self.to_ground = size, to_image, np.linalg.inv(to_image)

    @classmethod
    def from_camera(
        cls, size: Size, *, squash: float = 1, horizon_px: float = np.inf, yaw: float = 0
    ) -> "View":
        """By default, the camera looks straight down.

        The horizon lies `horizon_px` above the image's centre. At the centre, depth is
        foreshortened by the factor `squash`.
        """
        tilt = np.array([[1, 0, 0], [0, -squash, 0], [0, squash / horizon_px, 1]])
        centre = np.array([[1, 0, size.width / 2], [0, 1, size.height / 2], [0, 0, 1]])
        return cls(size, centre @ tilt @ _rotation(yaw))

    def project(self, points: Array, *, to_ground: bool = False) -> Array:
        homography = self.to_ground if to_ground else self.to_image
        mapped = points @ homography[:, :2].T + homography[:, 2]
        # Without the lower bound, points behind the camera would be mirrored into the image.
        return np.asarray(mapped[..., :2] / np.maximum(mapped[..., 2:], 0.08))

    def random_point(self, rng: Rng, margin: float = 0) -> Array:
        """A point on the ground, well short of the horizon."""
        pixels = rng.uniform(-margin, 1 + margin, (8, 2)) * self.size
        is_near = pixels @ self.to_ground[2, :2] + self.to_ground[2, 2] > 0.4
        return self.project(pixels[is_near.argmax()], to_ground=True)

    def relative_scale(self) -> Array:
        """How large things look at each pixel: 1 at the centre, and negative in the sky."""
        across, down, offset = self.to_ground[2].tolist()
        u, v = (np.arange(side, dtype=np.float32) for side in self.size)
        return np.asarray(across * u + (down * v + offset)[:, None])

    def coverage(self, *batches: ArrayLike) -> Array:
        """The fraction of each pixel inside outlines on the ground. A batch is N×K×2."""
        return coverage(self.size, *(self.project(np.asarray(each)) for each in batches))


class Canvas:
    """An image that is being drawn, and its label. `planes` is RGB, 3×H×W, from 0 to about 255."""

    def __init__(self, planes: Array, label: Array, view: View) -> None:
        self.planes, self.label, self.view, self.size = planes, label, view, view.size

    @classmethod
    def from_image(cls, image: Array, label: Array, view: View) -> "Canvas":
        return cls(np.stack(cv2.split(image)).astype(np.float32), label, view)

    @property
    def brightness(self) -> float:
        return float(self.planes[1, ::8, ::8].mean())

    def paint(self, opacity: Array, colour: Array, *, hides: Label | None = None) -> None:
        """`colour` is one RGB value or three planes. `hides` relabels what the paint covers."""
        planes = colour[:, None, None] if colour.ndim == 1 else colour
        self.planes += opacity * (planes - self.planes)
        if hides is not None:
            self.label[opacity > 0.5] = hides

    def darken(self, fraction: Array) -> None:
        self.planes *= 1 - fraction

    def to_rgb(self) -> Array:
        planes = [cv2.convertScaleAbs(cv2.max(plane, 0.0)) for plane in self.planes]
        return np.asarray(cv2.merge(planes))


def coverage(size: Size, *batches: ArrayLike) -> Array:
    """The fraction of each pixel inside outlines in the image. None is under half a pixel wide."""
    doubled = np.zeros((2 * size.height, 2 * size.width), np.uint8)
    for batch in batches:
        for outline in _to_fixed_point(2 * np.asarray(batch) + 0.5):
            # In a single call, overlapping outlines would cancel each other.
            cv2.fillPoly(doubled, [outline], (255,), cv2.LINE_8, _SUBPIXEL_BITS)
    return np.asarray(cv2.resize(doubled, size, interpolation=cv2.INTER_AREA) * np.float32(1 / 255))


def stroke(size: Size, paths: Iterable[Array], thickness_px: int) -> Array:
    """Anti-aliased lines along paths in the image, from 0 to 1."""
    lines = np.zeros(size[::-1], np.uint8)
    points = list(map(_to_fixed_point, paths))
    cv2.polylines(lines, points, False, (255,), thickness_px, cv2.LINE_AA, _SUBPIXEL_BITS)
    return lines * np.float32(1 / 255)


def line_label(centreline: Array) -> Array:
    """A centreline, 2 to 3 pixels wide. At an output stride of 4, a thinner one breaks up."""
    return np.asarray(blur(centreline.astype(np.float32), 0.9) > 0.22)


def band_outline(path: Array, width: float | Array) -> Array:
    """The outline of a band along a path, or along each of several paths."""
    steps = np.diff(path, axis=-2)
    along = np.concatenate([steps[..., :1, :], steps], axis=-2)
    half = along[..., ::-1] * (0.5, -0.5) / (np.hypot(along[..., :1], along[..., 1:]) + 1e-9)
    half *= np.reshape(width, (-1, 1))
    return np.concatenate([path + half, (path - half)[..., ::-1, :]], axis=-2)


def line(middle: Array, heading: Array, length: float, bend: float = 0) -> Array:
    """A path through each point of `middle`, which bows out by `bend` times its length."""
    shape = _LINE_STEPS * heading + 4 * bend * _LINE_STEPS**2 * perpendicular(heading)
    return np.asarray(middle[..., None, :] + length * shape)


def perpendicular(heading: Array) -> Array:
    return np.array([heading[1], -heading[0]])


def superellipse(middle: Array, radii: ArrayLike, angle: float = 0, boxiness: float = 1) -> Array:
    """`boxiness` 1 gives an ellipse, and a value near 0 a rectangle with rounded corners."""
    angles = np.linspace(0, 2 * math.pi, 24, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    upright = np.sign(circle) * abs(circle) ** boxiness * np.asarray(radii)
    return np.asarray(middle + upright @ _rotation(angle)[:2, :2])


def blur(plane: Array, sigma_px: float) -> Array:
    if sigma_px > 3:
        return cv2.stackBlur(plane, (round(4.9 * sigma_px) | 1,) * 2)
    return cv2.GaussianBlur(plane, (round(5 * sigma_px) | 1,) * 2, sigma_px)


def dilate(mask: Array, by_px: int) -> Array:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * by_px + 1,) * 2, np.uint8)) > 0


def shift(plane: Array, offset_px: Array) -> Array:
    move = np.column_stack([np.eye(2), offset_px])
    return cv2.warpAffine(plane, move, plane.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


def _to_fixed_point(points: Array) -> Array:
    return np.asarray(points.clip(-4000, 4000) * (1 << _SUBPIXEL_BITS), np.int32)


def _rotation(angle: float) -> Array:
    sin, cos = math.sin(angle), math.cos(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
