"""`train_img/` beside `train_lab/`, as DeepCrack has them."""

from pathlib import Path

from edgecrack.data.files.description import Description
from edgecrack.data.files.pairs import PART_OF, FilePair, FolderPair, pair_files, subfolders
from edgecrack.data.findings import Findings
from edgecrack.data.labels.masks import read_masks
from edgecrack_runtime.sources.images import list_images

LOOKS_FOR = "train_img/ and train_lab/, with or without val_* and test_*"

read_labels = read_masks


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    present = subfolders(root)
    folders = [
        FolderPair(part, images, present.get(f"{name}_lab", root / f"{name}_lab"))
        for name, part in PART_OF.items()
        if (images := present.get(f"{name}_img"))
    ]
    return pair_files(folders, list_images, findings)
