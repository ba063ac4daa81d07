"""Strips that overlap, cut and joined so that each row of road is there once."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.geometry.camera import Doubles
from edgecrack.surveying.mosaic.strips import Strip
from edgecrack_runtime.arrays import Floats, Mask, RgbImage

_ABUTTING_M = 0.03
"""A smaller gap between two strips is closed."""
_MOST_SHEAR = 0.25


@dataclass(frozen=True)
class Mosaic:
    """Rows of road without a gap."""

    picture: RgbImage
    mask: Mask
    pixel_m: Floats
    edges_m: Doubles
    """The chainage at which each row starts, and at which the last one ends."""

    def __len__(self) -> int:
        return len(self.mask)

    def rows(self, first: int, end: int) -> "Mosaic":
        kept = slice(first, end)
        edges_m = self.edges_m[first : end + 1]
        return Mosaic(self.picture[kept], self.mask[kept], self.pixel_m[kept], edges_m)

    @staticmethod
    def joined(parts: Sequence["Mosaic"]) -> "Mosaic":
        return Mosaic(
            np.concatenate([each.picture for each in parts]),
            np.concatenate([each.mask for each in parts]),
            np.concatenate([each.pixel_m for each in parts]),
            np.concatenate([parts[0].edges_m[:1], *(each.edges_m[1:] for each in parts)]),
        )


class Stitcher:
    """A strip's rows are given once the next strip has shown where they end."""

    def __init__(self, cell_m: float, nearest_first: bool) -> None:
        self._cell_m, self._nearest_first = cell_m, nearest_first
        self._last: tuple[Strip, Mask] | None = None
        self._first_row, self._reached_m = 0, 0.0

    def add(self, strip: Strip, mask: Mask) -> list[Mosaic | None]:
        """None marks a gap."""
        if self._last is None:
            self._last, self._first_row = (strip, mask), 0
            self._reached_m = max(self._reached_m, strip.start_m)
            return []
        last, last_mask = self._last
        ahead = strip.row - last.row
        if ahead <= 0:
            return []
        if (ahead - len(mask)) * self._cell_m > _ABUTTING_M:
            return [*self.finish(), *self.add(strip, mask)]
        seam = self._seam(last_mask, mask, ahead)
        first_row = max(0, seam - ahead)
        end_m = strip.start_m + first_row * self._cell_m
        ribbon = self._owned(last, last_mask, seam, end_m, strip.column - last.column)
        self._last, self._first_row = (strip, mask), first_row
        return [ribbon]

    def finish(self) -> list[Mosaic | None]:
        if self._last is None:
            return []
        (last, mask), self._last = self._last, None
        return [
            self._owned(last, mask, len(mask), last.start_m + len(mask) * self._cell_m, 0),
            None,
        ]

    def _seam(self, before: Mask, after: Mask, ahead: int) -> int:
        """As a row of the earlier strip: away from transverse cracks, which it could double."""
        rows = len(before)
        margin = max(0, min(rows - ahead, rows // 4) // 4)
        first, last = max(ahead + margin, self._first_row + 1), rows - margin
        if first >= last:
            return min(first, rows)
        cracked = before.sum(axis=1, dtype=np.float32)
        cracked[ahead:] += after[: rows - ahead].sum(axis=1)
        cost = cv2.GaussianBlur(cracked[:, None], (0, 0), 0.1, sigmaY=rows / 40)[first:last, 0]
        # Other things being equal, the camera's nearer view is the sharper.
        further = np.linspace(0, 8, len(cost))[:: 1 if self._nearest_first else -1]
        return first + int((cost + further).argmin())

    def _owned(self, strip: Strip, mask: Mask, end: int, end_m: float, sideways: float) -> Mosaic:
        """Sheared to meet the next strip. So bends come out straight, and the lane stays put."""
        kept = slice(self._first_row, end)
        picture, cracks = strip.picture[kept], mask[kept]
        rows = len(cracks)
        if abs(shear := float(np.clip(sideways / rows, -_MOST_SHEAR, _MOST_SHEAR))) * rows > 0.5:
            picture = _sheared(picture, shear, cv2.BORDER_REPLICATE)
            cracks = _sheared(cracks * np.uint8(255), shear, cv2.BORDER_CONSTANT) > 127
        end_m = max(end_m, self._reached_m + rows * self._cell_m / 4)
        edges_m, self._reached_m = np.linspace(self._reached_m, end_m, rows + 1), end_m
        return Mosaic(picture, cracks, strip.pixel_m[kept], edges_m)


def _sheared(image: NDArray[np.uint8], shear: float, border: int) -> NDArray[np.uint8]:
    to_source, flags = np.array([[1, shear, 0], [0, 1, 0]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(image, to_source, image.shape[1::-1], flags=flags, borderMode=border)
    return np.asarray(moved, np.uint8)
