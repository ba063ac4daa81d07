"""The formats that have a mask image for each image, and differ only in how they name folders."""

import re
from itertools import product
from pathlib import Path

from edgecrack.data.files.pairs import (
    FilePair,
    FolderPair,
    find_folder_pairs,
    match_stems,
    pair_files,
)
from edgecrack.data.files.paths import (
    IMAGE_FOLDERS,
    SPLIT_ALIASES,
    SPLITS,
    folded_stem,
    is_brush_png,
    is_secondary,
    subfolders,
)
from edgecrack.data.findings import Findings
from edgecrack_runtime.sources.listing import list_images

MASK_FOLDERS = ("masks", "mask", "labels", "label", "annotations", "targets", "target", "gt")

_MASK_WORD = re.compile(
    r"^(mask|label|lab|gt|seg|target)[-_ .]|[-_ .](mask|label|lab|gt|seg|target)$"
)


def find_images_masks(root: Path, findings: Findings) -> list[FilePair]:
    """`images/` beside `masks/`, under any of their usual names."""
    top = subfolders(root)
    names = {*top, *(name for s in top.keys() & SPLIT_ALIASES for name in subfolders(top[s]))}
    candidates = []
    for images, masks in product(IMAGE_FOLDERS, MASK_FOLDERS):
        folders = find_folder_pairs(root, masks, images) if {images, masks} <= names else []
        if any(map(_has_masks, folders)):
            candidates.append(folders)
    return pair_files(min(candidates, key=_only_secondary_masks, default=[]), list_images, findings)


def find_img_lab(root: Path, findings: Findings) -> list[FilePair]:
    """`train_img/` beside `train_lab/`, as in DeepCrack."""
    present = subfolders(root)
    folders = [
        FolderPair(split, images, present.get(f"{name}_lab", root / f"{name}_lab"))
        for name, split in SPLIT_ALIASES.items()
        if (images := present.get(f"{name}_img"))
    ]
    return pair_files(folders, list_images, findings)


def find_crack500(root: Path, findings: Findings) -> list[FilePair]:
    """Crack500's crops in `traincrop/` and so on, or else its whole photographs in `traindata/`."""
    present = subfolders(root)
    crops, whole = (
        {split: present[split + kind] for split in SPLITS if split + kind in present}
        for kind in ("crop", "data")
    )
    if crops:
        findings.warn_of(
            "the crops are read, and the photographs that they were cut from are left out",
            whole.values(),
        )
    folders = [_crack500_folders(split, folder) for split, folder in (crops or whole).items()]
    separate = {folder.labels for folder in folders if folder.labels != folder.images}
    return pair_files(
        folders, lambda f: list_images(f) if f in separate else _masks_beside_images(f), findings
    )


def find_side_by_side(root: Path, findings: Findings) -> list[FilePair]:
    """Masks in the folder of their images: `a.png` or `a_mask.png` beside `a.jpg`."""
    in_splits = [
        FolderPair(SPLIT_ALIASES[name], folder, folder)
        for name, folder in subfolders(root).items()
        if name in SPLIT_ALIASES
    ]
    for folders in in_splits, [FolderPair(None, root, root)]:
        if any(_masks_beside_images(folder.images) for folder in folders):
            return pair_files(folders, _masks_beside_images, findings)
    return []


def _list_masks(folder: FolderPair) -> list[Path]:
    return list_images(folder.labels) if folder.labels.is_dir() else []


def _has_masks(folder: FolderPair) -> bool:
    """Label Studio's brush PNGs count only if the images have been renamed to match them."""
    stems = {image.stem for image in list_images(folder.images)}
    return any(mask.stem in stems or not is_brush_png(mask) for mask in _list_masks(folder))


def _only_secondary_masks(folders: list[FolderPair]) -> bool:
    return all(is_secondary(mask) for folder in folders for mask in _list_masks(folder))


def _crack500_folders(split: str, folder: Path) -> FolderPair:
    # Unpacking `traincrop.zip` into a folder of the same name gives `traincrop/traincrop/`.
    folder = subfolders(folder).get(folder.name.lower(), folder)
    inner = subfolders(folder)
    images, masks = (
        next((inner[name] for name in names if name in inner), folder)
        for names in (IMAGE_FOLDERS, MASK_FOLDERS)
    )
    return FolderPair(split, images, masks)


def _masks_beside_images(folder: Path) -> list[Path]:
    """The files named as masks, if one of them has an image. Else each PNG with a JPEG's stem."""
    files = list_images(folder)
    masks = [path for path in files if _MASK_WORD.search(folded_stem(path))]
    if match_stems(sorted(set(files) - set(masks)), masks):
        return masks
    jpeg_stems = {folded_stem(path) for path in files if path.suffix.lower() in (".jpg", ".jpeg")}
    return [p for p in files if p.suffix.lower() == ".png" and folded_stem(p) in jpeg_stems]
