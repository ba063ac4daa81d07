"""`image/` beside `groundTruth/`, whose labels are MATLAB files, as CrackForest has them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgecrack.data.alignment import Alignment, turn_upright
from edgecrack.data.crack_values import CrackValues, numbers_in
from edgecrack.data.description import Description
from edgecrack.data.findings import Findings
from edgecrack.data.folders import FilePair, FolderPair, list_files, pair_files, subfolders
from edgecrack.data.matlab import read_field
from edgecrack.data.samples import Labelled, Photo, read_each
from edgecrack_runtime.arrays import Mask, Size

LOOKS_FOR = "image/ and groundTruth/ with .mat files"

CRACK_VALUES = frozenset({2, 4})
"""1 is pavement, and 3 is pavement that cracks enclose."""


@dataclass(frozen=True)
class MatFile:
    path: Path
    crack_values: frozenset[int]
    orientation: int

    def read(self, size: Size) -> Mask:
        mask = np.isin(_segmentation(self.path), list(self.crack_values))
        return turn_upright(mask, self.orientation)


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    present = subfolders(root)
    images, labels = present.get("image"), present.get("groundtruth")
    if not images or not labels or not _list_mats(labels):
        return []
    pairs = pair_files([FolderPair(None, images, labels)], _list_mats, findings)
    unlabelled = [findings.name(pair.image) for pair in pairs if not pair.labels]
    findings.warn(
        f"images without a .mat label are left out ({len(unlabelled)} of {len(pairs)})", unlabelled
    )
    return [pair for pair in pairs if pair.labels]


def read_labels(
    pairs: Sequence[FilePair],
    photos: Mapping[Path, Photo],
    description: Description,
    crack_values: CrackValues | None,
    findings: Findings,
) -> dict[Path, Labelled]:
    given = numbers_in(crack_values, findings)
    values = given or CRACK_VALUES

    def survey(path: Path) -> tuple[Size, set[int]]:
        regions = _segmentation(path)
        return Size(*regions.shape[::-1]), set(np.unique(regions).tolist())

    image_of = {pair.labels[0]: pair.image for pair in pairs}
    labelled, present, alignment = {}, set[int](), Alignment(findings, "label")
    for path, (size, held) in read_each(list(image_of), survey, "labels", findings):
        if photo := photos.get(image := image_of[path]):
            orientation = alignment.orientation(findings.name(path), size, image, photo)
            labelled[image] = Labelled(MatFile(path, values, orientation), bool(held & values))
        present |= held
    alignment.warn()
    findings.warn_of_absent(given or frozenset(), present)
    return labelled


def _list_mats(folder: Path) -> list[Path]:
    return list_files(folder, ".mat")


def _segmentation(path: Path) -> NDArray[np.generic]:
    return read_field(path, "groundTruth", "Segmentation")
