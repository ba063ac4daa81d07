"""The ways a dataset may be laid out. A new one is a module here and a line in LAYOUTS."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from edgecrack.data.crack_values import CrackValues
from edgecrack.data.files.description import Description
from edgecrack.data.files.pairs import FilePair
from edgecrack.data.findings import Findings
from edgecrack.data.formats import (
    coco,
    crack500,
    crackforest,
    cvat,
    images_masks,
    img_lab,
    label_studio,
    labelme,
    side_by_side,
    voc,
    yolo,
)
from edgecrack.data.samples import Labelled, Photo


class DatasetFormat(Protocol):
    """A module. It adds what is wrong to the findings and carries on."""

    LOOKS_FOR: str

    def find_pairs(
        self, root: Path, description: Description, findings: Findings
    ) -> list[FilePair]:
        """Every image with its label files, or none if the folder has another layout."""

    def read_labels(
        self,
        pairs: Sequence[FilePair],
        photos: Mapping[Path, Photo],
        description: Description,
        crack_values: CrackValues | None,
        findings: Findings,
    ) -> dict[Path, Labelled]:
        """By image. An image that could not be read is not in `photos`."""


FORMATS: dict[str, DatasetFormat] = {
    "images-masks": images_masks,
    "img-lab": img_lab,
    "yolo": yolo,
    "crackforest": crackforest,
    "crack500": crack500,
    "labelme": labelme,
    "side-by-side": side_by_side,
    "coco": coco,
    "voc": voc,
    "cvat": cvat,
    "label-studio": label_studio,
}
"""The first that finds images is taken, but one with only tentative labels yields to a later one.
One that finds only problems ends the search."""
