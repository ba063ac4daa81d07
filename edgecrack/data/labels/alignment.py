"""Whether a label fits its photograph, and the one rule for photographs with an EXIF rotation."""

from pathlib import Path

import numpy as np

from edgecrack.data.findings import Findings
from edgecrack.data.samples import Photo
from edgecrack_runtime.arrays import Mask, Size


def turn_upright(mask: Mask, orientation: int) -> Mask:
    if orientation <= 4:
        return mask
    rows = -1 if orientation in (7, 8) else 1
    columns = -1 if orientation in (6, 7) else 1
    return np.ascontiguousarray(mask.T[::rows, ::columns])


class Alignment:
    """A label is taken as drawn on the upright picture, unless only the stored pixels fit it."""

    def __init__(self, findings: Findings, noun: str) -> None:
        self._findings, self._noun = findings, noun
        self._turned: list[str] = []
        self._unsure: list[str] = []

    def orientation(
        self, label: str, size: Size | None, image: Path, photo: Photo, *, tagged: bool = False
    ) -> int:
        """What `turn_upright` needs for a label of this size. A `tagged` one has turned itself."""
        name = self._findings.name(image)
        may_be_unrotated = photo.orientation != 1 and not tagged
        size_tells = size is not None and photo.orientation > 4 and size.width != size.height
        if may_be_unrotated and size_tells and size == photo.size[::-1]:
            self._turned.append(name)
            return photo.orientation
        if size is not None and size != photo.size:
            self._findings.problem(
                f"{label} is {size.width}×{size.height}, but "
                f"{name} is {photo.size.width}×{photo.size.height}.",
                f"Save each {self._noun} at its image's size.",
            )
        elif may_be_unrotated and not size_tells:
            self._unsure.append(name)
        return 1

    def warn(self) -> None:
        labels = f"{self._noun}s"
        rotated = f"these photographs have an EXIF rotation and their {labels} fit"
        self._findings.warn(
            f"{rotated} only the stored pixels, so the {labels} are turned with them", self._turned
        )
        self._findings.warn(
            f"{rotated} either way, so the {labels} are taken as drawn on the upright picture",
            self._unsure,
        )
