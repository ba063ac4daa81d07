"""Crack500's `traincrop/`, `valcrop/` and `testcrop/`, or its whole photographs in `traindata/`."""

from pathlib import Path

from edgecrack.data.files.description import Description
from edgecrack.data.files.pairs import (
    IMAGE_FOLDERS,
    MASK_FOLDERS,
    FilePair,
    FolderPair,
    masks_beside_images,
    pair_files,
    subfolders,
)
from edgecrack.data.findings import Findings
from edgecrack.data.labels.masks import read_masks
from edgecrack_runtime.sources.images import list_images

LOOKS_FOR = "traincrop/, valcrop/ and testcrop/, as Crack500 has them"

PARTS = ("train", "val", "test")

read_labels = read_masks


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    present = subfolders(root)
    crops, whole = (
        {part: present[part + kind] for part in PARTS if part + kind in present}
        for kind in ("crop", "data")
    )
    if crops:
        findings.warn(
            "the crops are read, and the photographs that they were cut from are left out",
            map(findings.name, whole.values()),
        )
    folders = [_inside(part, folder) for part, folder in (crops or whole).items()]
    apart = {folder.labels for folder in folders if folder.labels != folder.images}
    return pair_files(
        folders, lambda f: list_images(f) if f in apart else masks_beside_images(f), findings
    )


def _inside(part: str, folder: Path) -> FolderPair:
    # Unpacking `traincrop.zip` into a folder of its name doubles that name.
    folder = subfolders(folder).get(folder.name.lower(), folder)
    inner = subfolders(folder)
    images, masks = (
        next((inner[name] for name in names if name in inner), folder)
        for names in (IMAGE_FOLDERS, MASK_FOLDERS)
    )
    return FolderPair(part, images, masks)
