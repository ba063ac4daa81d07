"""Masks in the folder of their images: `a.png` or `a_mask.png` beside `a.jpg`."""

from pathlib import Path

from edgecrack.data.files.description import Description
from edgecrack.data.files.pairs import (
    PART_OF,
    FilePair,
    FolderPair,
    masks_beside_images,
    pair_files,
    subfolders,
)
from edgecrack.data.findings import Findings
from edgecrack.data.labels.masks import read_masks

LOOKS_FOR = "masks beside their images, such as a.jpg and a_mask.png, also in train/, val/, test/"

read_labels = read_masks


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    parts = [(PART_OF[name], path) for name, path in subfolders(root).items() if name in PART_OF]
    for places in parts, [(None, root)]:
        if any(masks_beside_images(folder) for _, folder in places):
            folders = [FolderPair(part, folder, folder) for part, folder in places]
            return pair_files(folders, masks_beside_images, findings)
    return []
