"""What every label reader is given, and the checks that all of them make."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgecrack.data.crack_values import CrackValues
from edgecrack.data.findings import Findings, format_list
from edgecrack.data.samples import ImageInfo
from edgecrack_runtime.arrays import Mask, Size


@dataclass(frozen=True)
class LabelContext:
    images: Mapping[Path, ImageInfo]
    """An image that could not be read is missing."""
    crack_values: CrackValues
    """Empty if `--crack-values` was not given."""
    findings: Findings

    def numeric_values(self) -> frozenset[int]:
        """For labels without class names. A name only warns: it may be for another `--data`."""
        if names := format_list(sorted(repr(v) for v in self.crack_values if isinstance(v, str))):
            self.findings.warn(f"these labels hold numbers, so --crack-values {names} is ignored")
        return frozenset(value for value in self.crack_values if not isinstance(value, str))

    def ask_for_crack_values(self, found: str, example: object) -> None:
        self.findings.problem(
            f"{found}, so it is unclear which mean crack.",
            f"Pass --crack-values {example}, or list several.",
        )

    def warn_of_unknown_classes(self, unknown: Iterable[int | str], known: str) -> None:
        if shown := format_list(sorted(map(repr, unknown))):
            self.findings.warn(
                f"--crack-values has {shown}, but there is no such class; "
                f"the labels have {known or 'none'}"
            )


class AlignmentCheck:
    """A label belongs to the upright image, unless its size fits only the image as stored."""

    def __init__(self, context: LabelContext, noun: str) -> None:
        """`noun` is what messages call a label, such as `mask`."""
        self._images, self._findings, self._noun = context.images, context.findings, noun
        self._rotated: list[Path] = []
        self._ambiguous: list[Path] = []

    def orientation(
        self, image: Path, *, label: str, size: Size | None, has_exif: bool = False
    ) -> int:
        """The orientation to apply to the label, which has this name and size.

        A label that `has_exif` has an orientation tag of its own, and is upright when it is read.
        """
        info = self._images[image]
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
