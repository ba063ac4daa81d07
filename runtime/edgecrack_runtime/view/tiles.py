"""Tiled inference: overlapping tiles cover an image, and the core of each gives the mask."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from edgecrack_runtime.arrays import Size, image_size
from edgecrack_runtime.engines import Prediction, Predictor, predict_all
from edgecrack_runtime.preprocess import resize_mask
from edgecrack_runtime.view.region import Box
from edgecrack_runtime.yuv import Picture, to_rgb

OVERLAP_PX = 96
"""The least overlap of two tiles. Their seam is in the middle, so each has half as context."""
SHARED_PX = 6
"""Cores reach this far past a seam, because two tiles may place one crack a pixel apart."""


@dataclass(frozen=True)
class Tile:
    window: Box
    """What the network gets, in the image's pixels."""
    core: Box
    """The part whose prediction is used, in the image's pixels."""

    @property
    def core_in_window(self) -> Box:
        """The core in the tile's own pixels."""
        return self.core._replace(
            left=self.core.left - self.window.left, top=self.core.top - self.window.top
        )


class TiledPredictor:
    """Predicts a mask at the frame's full resolution, tile by tile."""

    slots = 1
    """One frame at a time is enough, because its tiles fill the engine's slots."""

    def __init__(self, engine: Predictor, side: int) -> None:
        self._engine, self._side = engine, side

    def submit(self, frame: Picture) -> None:
        self._frame = to_rgb(frame)

    def collect(self) -> Prediction:
        frame = self._frame
        tiles = make_tiles(image_size(frame), self._side)
        mask, stages_ms = np.zeros(frame.shape[:2], np.bool_), defaultdict[str, float](float)
        parts = predict_all(self._engine, (frame[tile.window.slices] for tile in tiles))
        for tile, part in zip(tiles, parts, strict=True):
            tile_mask = part.mask
            if image_size(tile_mask) != tile.window.size:
                tile_mask = resize_mask(tile_mask, tile.window.size)
            mask[tile.core.slices] |= tile_mask[tile.core_in_window.slices]
            for stage, milliseconds in part.stages_ms.items():
                stages_ms[stage] += milliseconds
        return Prediction(mask, dict(stages_ms))


def make_tiles(image: Size, side: int, size: Size | None = None) -> list[Tile]:
    """Tiles of one size, so that one engine runs them all: `size`, or else `side` at most."""
    size, overlap = size or tile_size(image, side), _overlap(side)
    columns, rows = (_spans(*pair, overlap) for pair in zip(image, size, strict=True))
    return [
        Tile(Box(x, y, *size), Box(left, top, right - left, bottom - top))
        for (y, top, bottom), (x, left, right) in product(rows, columns)
    ]


def tile_size(image: Size, side: int) -> Size:
    return Size(min(side, image.width), min(side, image.height))


def smallest_tile_size(image: Size, side: int, stride: int) -> Size:
    """The smallest size that covers the image in as few tiles as `side` does."""

    def side_for(length: int) -> int:
        if length <= side:
            return length
        count = math.ceil((length - overlap) / (side - overlap))
        return math.ceil((overlap + (length - overlap) / count) / stride) * stride

    overlap = _overlap(side)
    return Size(*map(side_for, image))


def _overlap(side: int) -> int:
    return min(OVERLAP_PX, side // 4)


def _spans(length: int, side: int, overlap: int) -> list[tuple[int, int, int]]:
    """Along one axis, where each tile starts, and where its core starts and ends."""
    if length == side:
        return [(0, 0, length)]
    steps = math.ceil((length - side) / (side - overlap))
    starts = [(length - side) * step // steps for step in range(steps + 1)]
    seams = [(first + side + second) // 2 for first, second in pairwise(starts)]
    shared = min(SHARED_PX, overlap // 2)
    firsts, ends = [0, *(s - shared for s in seams)], [*(s + shared for s in seams), length]
    return list(zip(starts, firsts, ends, strict=True))
