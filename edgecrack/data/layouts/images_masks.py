"""`images/` beside `masks/`, under any of their usual names."""

from itertools import product
from pathlib import Path

from edgecrack.data.description import Description
from edgecrack.data.findings import Findings
from edgecrack.data.folders import (
    IMAGE_FOLDERS,
    MASK_FOLDERS,
    PART_OF,
    FilePair,
    nested_pairs,
    pair_files,
    subfolders,
)
from edgecrack.data.masks import read_masks
from edgecrack_runtime.sources.images import list_images

LOOKS_FOR = "images/ and masks/, also as train/images/ or images/train/"

read_labels = read_masks


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    top = subfolders(root)
    names = {*top, *(name for part in top.keys() & PART_OF for name in subfolders(top[part]))}
    for images, masks in product(IMAGE_FOLDERS, MASK_FOLDERS):
        folders = nested_pairs(root, masks, images) if {images, masks} <= names else []
        if any(pair.labels.is_dir() and list_images(pair.labels) for pair in folders):
            return pair_files(folders, list_images, findings)
    return []
