"""Overlapping tiles that cover a picture, and the part of each that is kept."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

from edgecrack_runtime.arrays import Size
from edgecrack_runtime.view.region import Box

OVERLAP_PX = 96
"""Half of it is the context that a tile has beyond its seam."""
SHARED_PX = 6
"""Each side of a seam, either tile may draw. Two may put one crack a pixel apart."""


@dataclass(frozen=True)
class Tile:
    seen: Box
    kept: Box
    """Both in the picture's pixels."""

    @property
    def kept_within(self) -> Box:
        """In the tile's own pixels."""
        return self.kept._replace(
            left=self.kept.left - self.seen.left, top=self.kept.top - self.seen.top
        )


def tile_size(picture: Size, side: int) -> Size:
    return Size(min(side, picture.width), min(side, picture.height))


def smallest_tile_size(picture: Size, side: int, stride: int) -> Size:
    """It covers the picture in as few tiles as `side` does, with no more overlap than is needed."""

    def along(length: int) -> int:
        if length <= side:
            return length
        count = math.ceil((length - overlap) / (side - overlap))
        return math.ceil((overlap + (length - overlap) / count) / stride) * stride

    overlap = _overlap(side)
    return Size(*map(along, picture))


def make_tiles(picture: Size, side: int, size: Size | None = None) -> list[Tile]:
    """All of one size, so that one engine serves: `size`, or as large as `side` allows."""
    size, overlap = size or tile_size(picture, side), _overlap(side)
    columns, rows = (_spans(*pair, overlap) for pair in zip(picture, size, strict=True))
    return [
        Tile(Box(x, y, *size), Box(left, top, right - left, bottom - top))
        for (y, top, bottom), (x, left, right) in product(rows, columns)
    ]


def _overlap(side: int) -> int:
    return min(OVERLAP_PX, side // 4)


def _spans(length: int, side: int, overlap: int) -> list[tuple[int, int, int]]:
    """Along one axis: where each tile starts, and where its kept part starts and ends."""
    if length == side:
        return [(0, 0, length)]
    steps = math.ceil((length - side) / (side - overlap))
    starts = [(length - side) * step // steps for step in range(steps + 1)]
    seams = [(first + side + second) // 2 for first, second in pairwise(starts)]
    shared = min(SHARED_PX, overlap // 2)
    firsts, ends = [0, *(s - shared for s in seams)], [*(s + shared for s in seams), length]
    return list(zip(starts, firsts, ends, strict=True))
