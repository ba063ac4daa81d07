"""A street in three dimensions: a lane that bends, its kerbs and verges, scenery and vehicles.

It shares no code with the survey's camera model, so a fault there cannot cancel out. A place on the
ground is east + i·north, and a point is (east, north, up), both in metres.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from edgecrack.synthetic.lane import TEXEL_M, Road
from edgecrack.synthetic.texture import fractal_noise, value_noise
from edgecrack_runtime.arrays import Doubles, Floats, RgbImage, Size

Places = NDArray[np.complex128]
Bend = tuple[float, float, float]
"""The chainages of its start and end, and its radius, which is negative to the left."""

KERBS_M, KERB_HEIGHT_M, LANE_M = (-5.2, 1.75), 0.12, 3.1
_SKY, _FIELD, _KERB_FACE = (178, 200, 228), (92, 106, 68), (88, 86, 82)
_FAR_M, _STEP_M, _EASING_M = 70, 0.05, 6
_TILE_ROWS, _LATTICE_PX = 512, 16
TILE_M = _TILE_ROWS * TEXEL_M
"""A street's length is a whole number of these. The verge repeats after six."""


class Centreline:
    """The lane's centre. It passes the origin at chainage 0, heading north."""

    def __init__(self, start_m: float, end_m: float, bends: Sequence[Bend]) -> None:
        self._at_m = at_m = np.arange(start_m - 2 * _FAR_M, end_m + 2 * _FAR_M, _STEP_M)
        self._curvature = np.zeros_like(at_m)
        for first_m, last_m, radius_m in bends:
            inside = np.minimum(at_m - first_m, last_m - at_m) / _EASING_M + 0.5
            self._curvature += inside.clip(0, 1) / radius_m
        turned = (self._curvature.cumsum() - self._curvature / 2) * _STEP_M
        self._ahead = 1j * np.exp(-1j * (turned - np.interp(0, at_m, turned)))
        places = (self._ahead.cumsum() - self._ahead / 2) * _STEP_M
        self._places = places - np.interp(0, at_m, places)

    def ahead(self, chainage_m: ArrayLike) -> Any:
        return np.interp(np.asarray(chainage_m, float), self._at_m, self._ahead)

    def place(self, chainage_m: ArrayLike, right_m: ArrayLike = 0) -> Any:
        centre = np.interp(np.asarray(chainage_m, float), self._at_m, self._places)
        return centre - 1j * self.ahead(chainage_m) * np.asarray(right_m)

    def locate(self, places: Places, near_m: float) -> tuple[Doubles, Doubles]:
        """How far to the right and along the lane each place is, by Newton's method."""
        along_m = near_m + ((places - self.place(near_m)) / self.ahead(near_m)).real
        for _ in range(3):
            along_m = along_m.clip(near_m - _FAR_M, near_m + _FAR_M)
            index = ((along_m - self._at_m[0]) / _STEP_M).astype(int)
            local = (places - self._places[index]) * self._ahead[index].conj()
            stretch = np.maximum(1 + self._curvature[index] * local.imag, 0.5)
            along_m = self._at_m[index] + local.real / stretch
        return -local.imag, along_m.clip(near_m - _FAR_M, near_m + _FAR_M)


@dataclass(frozen=True)
class Viewpoint:
    size: Size
    chainage_m: float
    position: Doubles
    to_pixels: Doubles
    """From a direction in the world to OpenCV's homogeneous pixel coordinates."""


class Texture:
    """A picture, with copies that are halved along either axis, against aliasing."""

    def __init__(self, image: RgbImage) -> None:
        self._levels = {(0, 0): image}
        self.size = Size(*image.shape[1::-1])

    def level(self, x: int, y: int) -> RgbImage:
        if (x, y) not in self._levels:
            finer = self.level(max(0, x - 1), max(0, y - 1))
            size = max(1, self.size.width >> x), max(1, self.size.height >> y)
            self._levels[x, y] = np.asarray(cv2.resize(finer, size), np.uint8)
        return self._levels[x, y]


class Quad(NamedTuple):
    """A flat RGBA picture, which can be seen from the front only."""

    texture: Texture
    corners: Doubles
    """Top left, top right, bottom right and bottom left."""


class Street:
    """Chainages from `start_m` to `end_m` have their own cracks. Beyond them it all repeats."""

    def __init__(
        self, seed: int, line: Centreline, start_m: float, end_m: float, wear: tuple[float, ...]
    ) -> None:
        self.line, self._start_m, self._seed = line, start_m, seed
        tiles = math.ceil((end_m - start_m) / TILE_M - 1e-9)
        lap_m = tiles * TILE_M
        road = Road(seed, lap_m, wear)
        self.cracks = [crack.line + 1j * start_m for crack in road.cracks]
        """Each is a polyline of metres to the right + i·chainage."""
        tile = lru_cache(80)(lambda n: Texture(road.rows(n * _TILE_ROWS, (n + 1) * _TILE_ROWS)))
        self._road_tile = lambda n: tile(n % tiles)
        laps = math.ceil(_FAR_M / lap_m)
        self._scenery = [
            quad
            for first_m in start_m + lap_m * np.arange(-laps, laps + 1)
            for quad in _scenery(np.random.default_rng(seed), line, first_m, first_m + lap_m - 8)
        ]

    def vehicle(self, chainage_m: float, right_m: float, kind: int) -> list[Quad]:
        """A van 4.4 m long that is centred there, and its shadow."""
        texture, height_m = _vehicle(kind % 4), 1.5 + 0.25 * (kind % 4)
        outline = np.array([-2.2 + 0.9j, -2.2 - 0.9j, 2.2 - 0.9j, 2.2 + 0.9j])
        centre, ahead = self.line.place(chainage_m, right_m), self.line.ahead(chainage_m)
        feet = centre + ahead * outline
        sides = [_upright(texture, a, b, 0.02, height_m) for a, b in pairwise([*feet, feet[0]])]
        shadow = _points((centre + 1.08 * ahead * outline)[::-1], 0)
        return [Quad(_shadow(), shadow), Quad(_shadow(255), _points(feet[::-1], height_m)), *sides]

    def render(self, view: Viewpoint, vehicles: Sequence[Quad]) -> RgbImage:
        (width, height), step = view.size, _LATTICE_PX
        u = (np.arange(-1, math.ceil(width / step) + 1) + 0.5) * step - 0.5
        to_rays = np.linalg.inv(view.to_pixels)
        east, north, up = (a * u + b * np.arange(height)[:, None] + c for a, b, c in to_rays)
        level = east + 1j * north
        image = np.empty((height, width, 3), np.uint8)
        slope = up / np.abs(level).clip(1e-9)
        horizon = int((slope.max(axis=1) > -view.position[2] / _FAR_M).sum())
        horizon += horizon == height - 1
        if horizon:
            # With the seam in the west, few drives meet the slow path that wraps around.
            centre = level[0, level.shape[1] // 2]
            bearing = np.angle(level[:horizon] / centre) + np.angle(centre) + math.pi
            texels = bearing * (4096 / math.tau), (192 - 652 * slope[:horizon]).clip(0, 254)
            map_x, map_y = (_widen(each, width) for each in texels)
            skyline = _skyline(self._seed % 4)
            cv2.remap(skyline, map_x, map_y, cv2.INTER_LINEAR, image[:horizon], cv2.BORDER_WRAP)
        if horizon < height:
            self._draw_ground(image[horizon:], view, level[horizon:] / -up[horizon:])
        _draw_quads(image, view, [*self._scenery, *vehicles])
        return image

    def _draw_ground(self, image: RgbImage, view: Viewpoint, reach: Places) -> None:
        """`reach` is how far each ray of the lattice goes for a metre of descent."""
        below, height_m, width = complex(*view.position[:2]), view.position[2], image.shape[1]
        right_m, along_m = self.line.locate(below + reach * height_m, view.chainage_m)
        middle = reach.shape[1] // 2
        steps = np.abs(reach[:, middle] - reach[:, middle - 1]) / _LATTICE_PX
        pixel_m = height_m * np.array([steps, np.abs(np.gradient(reach[:, middle]))])
        texels = (right_m + 3.2) / TEXEL_M, (along_m - self._start_m) / TEXEL_M
        _sample(image, self._road_tile, *texels, pixel_m / TEXEL_M, mirrored=True)

        if (_beyond_kerb_m(right_m) > 0).any():
            face = cv2.compare(_widen(_beyond_kerb_m(right_m), width), np.zeros(1), cv2.CMP_GT)
            cv2.copyTo(_filled(image.shape, _KERB_FACE), face, image)
            raised = below + reach * (height_m - KERB_HEIGHT_M)
            right_m, along_m = self.line.locate(raised, view.chainage_m)
            verge, beyond_m, texel_m = np.empty_like(image), _beyond_kerb_m(right_m), 0.008
            texels = beyond_m / texel_m + 1, along_m / texel_m
            _sample(verge, lambda n: _verge()[n % 3], *texels, pixel_m / texel_m)
            cv2.copyTo(verge, cv2.compare(_widen(beyond_m, width), np.zeros(1), cv2.CMP_GT), image)


def _beyond_kerb_m(right_m: Doubles) -> Doubles:
    return np.maximum(KERBS_M[0] - right_m, right_m - KERBS_M[1])


def _sample(
    image: RgbImage,
    tile: Callable[[int], Texture],
    x: Doubles,
    y: Doubles,
    footprint: Doubles,
    mirrored: bool = False,
) -> None:
    """Fills the image from a column of tiles. Each row reads a copy as coarse as its pixels.

    Beside the tiles is a field or, on their left if `mirrored`, their mirror image.
    """
    levels = np.log2(footprint).round().clip(0, [[5], [8]]).astype(int)
    cuts = np.flatnonzero(np.diff(levels).any(axis=0)) + 1
    for top, bottom in pairwise([0, *cuts, len(image)]):
        level_x, level_y = levels[:, top].tolist()
        columns, rows = x[top:bottom] / 2**level_x - 0.5, y[top:bottom] / 2**level_y - 0.5
        first, end, each = math.floor(rows.min()), int(rows.max()) + 3, _TILE_ROWS >> level_y
        parts = [
            tile(n).level(level_x, level_y)[max(0, first - n * each) : end - n * each]
            for n in range(first // each, (end - 1) // each + 1)
        ]
        map_x, map_y = (_widen(each, image.shape[1]) for each in (columns, rows - first))
        map_x = np.abs(map_x) if mirrored else map_x
        source, band = np.concatenate(parts), image[top:bottom]
        cv2.remap(source, map_x, map_y, cv2.INTER_LINEAR, band, cv2.BORDER_CONSTANT, _FIELD)


def _widen(lattice: Doubles, width: int) -> Floats:
    """From every sixteenth column to all. Along a row of pixels, the ground is nearly linear."""
    wide = cv2.resize(lattice.astype(np.float32), None, fx=_LATTICE_PX, fy=1)
    return np.asarray(wide[:, _LATTICE_PX : _LATTICE_PX + width], np.float32)


def _filled(shape: tuple[int, ...], colour: tuple[int, int, int]) -> RgbImage:
    return np.tile(np.array(colour * shape[1], np.uint8), shape[0]).reshape(shape)


def _draw_quads(image: RgbImage, view: Viewpoint, quads: Sequence[Quad]) -> None:
    """Paints from far to near, beginning with what lies on the ground."""
    corners = np.array([quad.corners for quad in quads]) - view.position
    projected = corners @ view.to_pixels.T
    (u, v, depth), (width, height) = projected.transpose(2, 0, 1), view.size
    outside = np.array([u < 0, v < 0, u > width * depth, v > height * depth, depth < 0.1])
    distance_m = np.linalg.norm(corners.mean(axis=1), axis=1)
    seen = ~outside.all(axis=2).any(axis=0) & (distance_m < _FAR_M)
    seen &= np.linalg.det(corners[:, :3]) > 0
    order = distance_m + _FAR_M * (corners[:, 0, 2] + view.position[2] < 0.01)
    for index in sorted(np.flatnonzero(seen).tolist(), key=lambda n: -order[n]):
        _draw_quad(image, quads[index].texture, projected[index])


def _draw_quad(image: RgbImage, texture: Texture, corners: Doubles) -> None:
    in_front = []
    for a, b in pairwise([*corners, corners[0]]):
        in_front += [a] * bool(a[2] >= 0.1)
        if (a[2] < 0.1) != (b[2] < 0.1):
            in_front.append(a + (b - a) * (0.1 - a[2]) / (b[2] - a[2]))
    outline = np.array([each[:2] / each[2] for each in in_front])
    left, top = np.maximum(outline.min(axis=0) - 1, 0).astype(int).tolist()
    right, bottom = np.minimum(outline.max(axis=0) + 2, image.shape[1::-1]).astype(int).tolist()
    if left >= right or top >= bottom:
        return
    origin, across, down = corners[0], corners[1] - corners[0], corners[3] - corners[0]
    centre = np.mean(in_front, axis=0)
    levels = []
    for side, texels in zip((across, down), texture.size, strict=True):
        side_px = math.hypot(*(side[:2] - centre[:2] * side[2] / centre[2])) / centre[2]
        levels.append(max(0, min(6, round(math.log2(texels / (side_px + 0.1))))))
    source = texture.level(*levels)
    across, down = across / source.shape[1], down / source.shape[0]
    to_box = np.array([across, down, origin + (across + down) / 2]).T
    to_box[:2] -= np.outer((left, top), to_box[2])
    warped = cv2.warpPerspective(source, to_box, (right - left, bottom - top))
    if (corners[:, 2] < 0.1).any():  # What is behind the camera would appear upside down.
        inside = np.zeros(warped.shape[:2], np.uint8)
        cv2.fillConvexPoly(inside, (outline - (left, top)).round().astype(np.int32), (1,))
        warped = cv2.copyTo(warped, inside)
    clear = cv2.bitwise_not(cv2.extractChannel(warped, 3))
    box = image[top:bottom, left:right]
    behind = cv2.multiply(box, cv2.cvtColor(clear, cv2.COLOR_GRAY2RGB), scale=1 / 255)
    box[:] = cv2.add(behind, cv2.cvtColor(warped, cv2.COLOR_RGBA2RGB))


def _points(places: Places, up_m: ArrayLike) -> Doubles:
    return np.column_stack([places.real, places.imag, np.broadcast_to(up_m, len(places))])


def _upright(texture: Texture, left: complex, right: complex, low_m: float, high_m: float) -> Quad:
    places = np.array([left, right, right, left])
    return Quad(texture, _points(places, (high_m, high_m, low_m, low_m)))


def _scenery(rng: Generator, line: Centreline, start_m: float, end_m: float) -> Iterator[Quad]:
    """Walls along the street, and poles and trees that are turned towards the traffic."""
    for side, kerb_m in zip((-1, 1), KERBS_M, strict=True):
        for at_m in np.arange(start_m, end_m, 11):
            kind, variant = rng.choice(["wall", "wall", "tree", "pole"]), int(rng.integers(3))
            if kind == "wall":
                right_m, high_m = kerb_m + side * rng.uniform(3.5, 6), rng.uniform(3, 7)
                ends = line.place([at_m, at_m + rng.uniform(6, 10)], right_m)[::-side]
                yield _upright(_wall(variant), ends[0], ends[1], KERB_HEIGHT_M, high_m)
            else:
                half_m, texture = (1.8, _tree(variant)) if kind == "tree" else (0.07, _wall(0))
                right_m = kerb_m + side * (half_m + rng.uniform(0.5, 1.5))
                a, b = line.place(at_m + rng.uniform(1, 9), [right_m - half_m, right_m + half_m])
                yield _upright(texture, a, b, KERB_HEIGHT_M, 6)
                yield _upright(texture, b, a, KERB_HEIGHT_M, 6)


def _mottled(rng: Generator, size: Size, colour: ArrayLike, strength: float) -> RgbImage:
    tone = 1 + strength * (fractal_noise(rng, size, 24) + value_noise(rng, size, 2.5))
    return np.asarray(
        cv2.convertScaleAbs(tone[..., None] * np.asarray(colour, np.float32)), np.uint8
    )


def _scratch(rng: Generator, image: RgbImage, count: int, width_px: int) -> None:
    """Adds dark, jagged lines that look like cracks."""
    for _ in range(count):
        turns = rng.uniform(0, math.tau) + rng.normal(0, 0.5, 30)
        steps = 3 * width_px * np.column_stack([np.cos(turns), np.sin(turns)])
        path = rng.uniform(0, image.shape[1::-1]) + steps.cumsum(axis=0)
        cv2.polylines(image, [path.astype(np.int32)], False, (40, 38, 36), width_px, cv2.LINE_AA)


def _cut_out(image: RgbImage, alpha: ArrayLike = 255) -> Texture:
    opacity = np.broadcast_to(np.asarray(alpha, np.uint8), image.shape[:2])
    return Texture(np.dstack([image * (opacity[..., None] > 0), opacity]))


@cache
def _verge() -> list[Texture]:
    """From the left: kerbstones, a cracked footway, and grass."""
    rng, rows = np.random.default_rng(0), 3 * _TILE_ROWS
    stones, footway = _mottled(rng, Size(20, rows), (168, 166, 160), 0.05), Size(140, rows)
    stones[::128] = stones[1::128] = 50
    paving = _mottled(rng, footway, (128, 124, 118), 0.08)
    _scratch(rng, paving, 24, 2)
    grass = _mottled(rng, Size(864, rows), _FIELD, 0.16)
    verge = np.hstack([stones, paving, grass])
    return [Texture(part) for part in np.vsplit(verge, 3)]


@cache
def _skyline(variant: int) -> RgbImage:
    """A panorama whose horizon is row 192."""
    rng, size = np.random.default_rng(variant), Size(4096, 256)
    image = cv2.resize(_mottled(rng, Size(512, 32), _SKY, 0.025), size)
    tops = 172 + 7 * fractal_noise(rng, Size(4096, 8), 150)[0] - rng.uniform(0, 9, 256).repeat(16)
    land = (np.arange(256)[:, None] > tops).astype(np.uint8)
    cv2.copyTo(_mottled(rng, size, (104, 120, 124), 0.07), land, image)
    image[192:] = _FIELD
    return np.asarray(cv2.GaussianBlur(image, (0, 0), 0.8), np.uint8)


@cache
def _wall(variant: int) -> Texture:
    rng = np.random.default_rng(variant)
    colour = [(150, 148, 144), (164, 104, 84), (206, 192, 160)][variant]
    image = _mottled(rng, Size(512, 256), colour, 0.08)
    for left in range(20, 480, 84):
        for top in (30, 140):
            image[top : top + rng.integers(40, 80), left : left + rng.integers(25, 55)] //= 3
    return _cut_out(image)


@cache
def _tree(variant: int) -> Texture:
    rng, size = np.random.default_rng(variant), Size(256, 256)
    image, (y, x) = _mottled(rng, size, (58, 88, 48), 0.25), np.mgrid[:256, :256]
    crown = np.hypot((x - 128) / 105, (y - 85) / 70) + 0.12 * fractal_noise(rng, size, 20) < 1
    image[~crown] //= 2
    return _cut_out(image, 255 * (crown | ((abs(x - 128) < 9) & (y > 85))))


@cache
def _vehicle(variant: int) -> Texture:
    """One of them is as grey as the road."""
    rng = np.random.default_rng(variant)
    colour = [(122, 122, 124), (210, 210, 205), (150, 52, 46), (70, 96, 150)][variant]
    image = _mottled(rng, Size(384, 384), colour, 0.03)
    _scratch(rng, image, 9, 3)
    image[30:130, 40:344] //= 4
    image[190:230, 8:56] = image[190:230, 328:376] = 190, 30, 24
    image[250:280, 136:248] = 225
    cv2.putText(image, f"EC {4711 + variant}", (140, 273), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0,), 2)
    image[325:] = 22
    alpha = np.full((384, 384), 255)
    alpha[340:, 70:314] = 0
    return _cut_out(image, alpha)


@cache
def _shadow(opacity: int = 150) -> Texture:
    return _cut_out(np.zeros((64, 64, 3), np.uint8), opacity)
