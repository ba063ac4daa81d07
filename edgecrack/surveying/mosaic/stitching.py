"""Stitches overlapping strips and their masks into a mosaic that holds each row of road once."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.mosaic.strips import Strip
from edgecrack.surveying.mosaic.visibility import Causes
from edgecrack_runtime.arrays import Doubles, Floats, Mask, RgbImage

_MAX_GAP_M = 0.03
"""A smaller gap between two strips is closed."""
_MAX_SHEAR = 0.25


@dataclass(frozen=True)
class Mosaic:
    """Consecutive rows of road in bird's-eye view, with their mask."""

    image: RgbImage
    mask: Mask
    unseen: Causes
    pixel_m: Floats
    edges_m: Doubles
    """The chainage at which each row starts, and at which the last one ends."""

    def __len__(self) -> int:
        return len(self.mask)

    def rows(self, first: int, end: int) -> "Mosaic":
        kept = slice(first, end)
        edges_m = self.edges_m[first : end + 1]
        return Mosaic(
            self.image[kept], self.mask[kept], self.unseen[kept], self.pixel_m[kept], edges_m
        )

    @staticmethod
    def concatenate(parts: Sequence["Mosaic"]) -> "Mosaic":
        return Mosaic(
            np.concatenate([each.image for each in parts]),
            np.concatenate([each.mask for each in parts]),
            np.concatenate([each.unseen for each in parts]),
            np.concatenate([each.pixel_m for each in parts]),
            np.concatenate([parts[0].edges_m[:1], *(each.edges_m[1:] for each in parts)]),
        )


class Stitcher:
    """Holds each strip back until the next one shows where their seam is."""

    def __init__(self, cell_m: float, nearest_first: bool) -> None:
        self._cell_m, self._nearest_first = cell_m, nearest_first
        self._last: tuple[Strip, Mask] | None = None
        self._first_row, self._reached_m = 0, 0.0

    def add(self, strip: Strip, mask: Mask) -> list[Mosaic | None]:
        """Returns the pieces of the mosaic that are now final. None marks a gap in the road."""
        mask = mask & (strip.unseen == 0)
        if self._last is None:
            self._last, self._first_row = (strip, mask), 0
            self._reached_m = max(self._reached_m, strip.start_m)
            return []
        last, last_mask = self._last
        ahead = strip.row - last.row
        if ahead <= 0:
            return []
        if (ahead - len(mask)) * self._cell_m > _MAX_GAP_M:
            return [*self.finish(), *self.add(strip, mask)]
        seam = self._find_seam(last_mask, mask, ahead)
        first_row = max(0, seam - ahead)
        end_m = strip.start_m + first_row * self._cell_m
        sideways = strip.column - last.column
        mosaic = self._crop_to_seam(last, last_mask, seam, end_m=end_m, sideways=sideways)
        self._last, self._first_row = (strip, mask), first_row
        return [mosaic]

    def finish(self) -> list[Mosaic | None]:
        if self._last is None:
            return []
        (last, mask), self._last = self._last, None
        end_m = last.start_m + len(mask) * self._cell_m
        return [self._crop_to_seam(last, mask, len(mask), end_m=end_m), None]

    def _find_seam(self, before: Mask, after: Mask, ahead: int) -> int:
        """The row of the earlier strip at which the later one takes over.

        The seam avoids transverse cracks, which it could duplicate.
        """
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

    def _crop_to_seam(
        self, strip: Strip, mask: Mask, end: int, *, end_m: float, sideways: float = 0
    ) -> Mosaic:
        """The strip's rows up to the seam, sheared to meet the next strip.

        The shear straightens bends and keeps the lane in the middle of the mosaic.
        """
        kept = slice(self._first_row, end)
        image, cracks, unseen = strip.image[kept], mask[kept], strip.unseen[kept]
        rows = len(cracks)
        if abs(shear := float(np.clip(sideways / rows, -_MAX_SHEAR, _MAX_SHEAR))) * rows > 0.5:
            image = _shear(image, shear, cv2.BORDER_REPLICATE)
            cracks = _shear(cracks * np.uint8(255), shear, cv2.BORDER_CONSTANT) > 127
            if unseen.any():
                unseen = _shear(unseen, shear, cv2.BORDER_REPLICATE, cv2.INTER_NEAREST)
        end_m = max(end_m, self._reached_m + rows * self._cell_m / 4)
        edges_m, self._reached_m = np.linspace(self._reached_m, end_m, rows + 1), end_m
        return Mosaic(image, cracks, unseen, strip.pixel_m[kept], edges_m)


def _shear(
    array: NDArray[np.uint8], shear: float, border: int, sampling: int = cv2.INTER_LINEAR
) -> NDArray[np.uint8]:
    to_source, flags = np.array([[1, shear, 0], [0, 1, 0]]), sampling | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(array, to_source, array.shape[1::-1], flags=flags, borderMode=border)
    return np.asarray(moved, np.uint8)
