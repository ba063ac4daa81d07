"""Checking that a label has its image's size, and handling images with an EXIF orientation."""

from pathlib import Path

import numpy as np

from edgecrack.data.findings import Findings
from edgecrack.data.samples import ImageInfo
from edgecrack_runtime.arrays import Mask, Size


class AlignmentCheck:
    """A label belongs to the upright image, unless its size fits only the image as stored."""

    def __init__(self, findings: Findings, noun: str) -> None:
        """`noun` is what messages call a label, such as `mask`."""
        self._findings, self._noun = findings, noun
        self._rotated: list[Path] = []
        self._ambiguous: list[Path] = []

    def orientation(
        self, image: Path, info: ImageInfo, *, label: str, size: Size | None, has_exif: bool = False
    ) -> int:
        """The orientation to apply to the label, which has this name and size.

        A label that `has_exif` has an orientation tag of its own, and is upright when it is read.
        """
        may_be_unrotated = info.orientation != 1 and not has_exif
        size_decides = size is not None and info.orientation > 4 and size.width != size.height
        if may_be_unrotated and size_decides and size == info.size[::-1]:
            self._rotated.append(image)
            return info.orientation
        if size is not None and size != info.size:
            self._findings.problem(
                f"{label} is {size.width}×{size.height}, but "
                f"{self._findings.name(image)} is {info.size.width}×{info.size.height}.",
                f"Save each {self._noun} at its image's size.",
            )
        elif may_be_unrotated and not size_decides:
            self._ambiguous.append(image)
        return 1

    def warn(self) -> None:
        """Call this once, after the last label."""
        labels = f"{self._noun}s"
        start = f"these photographs have an EXIF rotation and their {labels} fit"
        self._findings.warn_of(
            f"{start} only the stored pixels, so the {labels} are turned with them", self._rotated
        )
        self._findings.warn_of(
            f"{start} either way, so the {labels} are taken as drawn on the upright picture",
            self._ambiguous,
        )


def apply_orientation(mask: Mask, orientation: int) -> Mask:
    """Applies an orientation that `AlignmentCheck` returned, which is 1 or from 5 to 8."""
    if orientation <= 4:
        return mask
    rows = -1 if orientation in (7, 8) else 1
    columns = -1 if orientation in (6, 7) else 1
    return np.ascontiguousarray(mask.T[::rows, ::columns])
