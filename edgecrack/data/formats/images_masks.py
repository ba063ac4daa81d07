"""`images/` beside `masks/`, under any of their usual names."""

from itertools import product
from pathlib import Path

from edgecrack.data.files.description import Description
from edgecrack.data.files.pairs import (
    IMAGE_FOLDERS,
    MASK_FOLDERS,
    PART_OF,
    FilePair,
    FolderPair,
    is_brush_png,
    is_secondary,
    nested_pairs,
    pair_files,
    subfolders,
)
from edgecrack.data.findings import Findings
from edgecrack.data.labels.masks import read_masks
from edgecrack_runtime.sources.images import list_images

LOOKS_FOR = "images/ and masks/, also as train/images/ or images/train/"

read_labels = read_masks


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    top = subfolders(root)
    names = {*top, *(name for part in top.keys() & PART_OF for name in subfolders(top[part]))}
    fitting = []
    for images, masks in product(IMAGE_FOLDERS, MASK_FOLDERS):
        folders = nested_pairs(root, masks, images) if {images, masks} <= names else []
        if any(map(_has_masks, folders)):
            fitting.append(folders)
    return pair_files(min(fitting, key=_only_secondary, default=[]), list_images, findings)


def _only_secondary(folders: list[FolderPair]) -> bool:
    return all(is_secondary(m) for f in folders if f.labels.is_dir() for m in list_images(f.labels))


def _has_masks(folders: FolderPair) -> bool:
    """Label Studio's own are left to its layout, unless the images were renamed to fit them."""
    masks = list_images(folders.labels) if folders.labels.is_dir() else []
    stems = {image.stem for image in list_images(folders.images)}
    return any(mask.stem in stems or not is_brush_png(mask) for mask in masks)
