"""A lane of any length from above, with ground-truth cracks, for simulated surveys."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edgecrack.synthetic.camera import PinholeCamera, Points
from edgecrack.synthetic.cracks import alligator, branching, centrelines
from edgecrack.synthetic.scene import Scene, make_ground_map, worn_asphalt
from edgecrack_runtime.arrays import Mask, RgbImage, Size

TEXEL_M = 0.004
_TILE = Size(1600, 500)
_SEGMENT_M, _LOOP_M, _STEP_M = 5.0, 40.0, 0.02
_WHEEL_PATH_M = 0.85


@dataclass(frozen=True)
class GroundTruthCrack:
    kind: str
    line: NDArray[np.complex128]
    """Metres to the right of the lane's centre + i·metres along it."""


class Road:
    """`wear` gives the amount of cracking, from 0 to 1, at evenly spaced points along the road."""

    texel_m = TEXEL_M

    def __init__(self, seed: int, length_m: float, wear: tuple[float, ...] = (0.8,)) -> None:
        rng = np.random.default_rng(seed)
        grey = rng.uniform(105, 135)
        appearance = worn_asphalt(grey, rng.uniform(0.0045, 0.005), patches=6)
        above = PinholeCamera(_TILE, _TILE.width * TEXEL_M, x_m=0, pitch=math.pi / 2, yaw=0)
        texels = Size(round(_TILE.width * TEXEL_M / 0.02) + 2, round(_LOOP_M / 0.02))
        ground = make_ground_map(rng, appearance, above.low_m, texels, 0.02)
        self._scene = Scene(above, appearance, ground)
        self._outlines: list[Points] = []
        self.cracks: list[GroundTruthCrack] = []
        for start_m in np.arange(0, length_m - _SEGMENT_M + 1e-6, _SEGMENT_M):
            share = np.interp(start_m, np.linspace(0, length_m, len(wear)), wear)
            self._add_cracks(rng, float(start_m), float(share))
        self._tile = lru_cache(16)(self._render)

    def wear(self, seed: int, start_m: float, end_m: float) -> None:
        """Adds heavy cracking to that stretch, as a winter might."""
        rng = np.random.default_rng(seed)
        for at_m in np.arange(start_m, end_m - _SEGMENT_M + 1e-6, _SEGMENT_M):
            self._add_cracks(rng, float(at_m), 1)
        self._tile.cache_clear()

    def repair(self, start_m: float, end_m: float) -> None:
        """Removes the cracks that begin in that stretch."""
        self._outlines = [
            each for each in self._outlines if not start_m <= each[..., 1].min() < end_m
        ]
        self.cracks = [each for each in self.cracks if not start_m <= each.line.imag.min() < end_m]
        self._tile.cache_clear()

    def rows(self, first: int, end: int) -> RgbImage:
        """Row 0 is at the road's start, and the middle column on the lane's centre."""
        return self._rows(first, end, 0)

    def mask_rows(self, first: int, end: int) -> Mask:
        return np.asarray(self._rows(first, end, 1), np.bool_)

    def _rows(self, first: int, end: int, layer: int) -> RgbImage:
        height = _TILE.height
        tiles = range(first // height, (end - 1) // height + 1)
        return np.concatenate(
            [self._tile(n)[layer][max(0, first - n * height) : end - n * height] for n in tiles]
        )

    def _render(self, tile: int) -> tuple[RgbImage, RgbImage]:
        image, mask = self._scene.render(self._outlines, (tile + 0.5) * _TILE.height * TEXEL_M)
        return image[::-1], mask[::-1].view(np.uint8)

    def _add_cracks(self, rng: Generator, start_m: float, wear: float) -> None:
        side = rng.choice([-1, 1])
        for x_m in (side * _WHEEL_PATH_M, -side * _WHEEL_PATH_M):
            if x_m * side < 0 and rng.random() < wear**2 * 0.6:
                radii_m = rng.uniform((0.35, 0.7), (0.45, 1.3))
                centre_m = np.array([x_m, start_m + 2.2])
                self._add("pattern", alligator(rng, centre_m, radii_m, 0.24, 0.009, _STEP_M))
            elif rng.random() < wear:
                xs_m = x_m + rng.normal(0, 0.1, 2)
                ys_m = start_m + rng.uniform((0.2, 2.6), (1, 4.8))
                self._add("longitudinal", _single_crack(rng, xs_m, ys_m, widths_m=(0.009, 0.016)))
        if rng.random() < wear:
            xs_m = rng.uniform((-1.3, 0.3), (-0.5, 1.3))
            ys_m = start_m + 4.3 + rng.normal(0, 0.1, 2)
            self._add("transverse", _single_crack(rng, xs_m, ys_m, widths_m=(0.012, 0.02)))

    def _add(self, kind: str, batches_m: list[Points]) -> None:
        self._outlines += batches_m
        for batch_m in batches_m:
            self.cracks += [GroundTruthCrack(kind, path @ [1, 1j]) for path in centrelines(batch_m)]


def _single_crack(
    rng: Generator, xs_m: Points, ys_m: Points, *, widths_m: tuple[float, float]
) -> list[Points]:
    start_m, end_m = np.column_stack([xs_m, ys_m])
    return branching(rng, start_m, end_m, rng.uniform(*widths_m), _STEP_M, branches=0)
