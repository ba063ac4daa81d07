"""The dataset formats. A new one is a file here and a line in `FORMATS`.

A format has two steps: `find_pairs` finds the images with their label files, and `read_labels`
reads those labels. Most formats share the second, as `read_masks` or `read_annotations`. Both steps
add what is wrong to the findings and continue.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgecrack.data.files.metadata import read_metadata
from edgecrack.data.files.pairs import FilePair
from edgecrack.data.files.paths import walk_folders
from edgecrack.data.findings import Findings, format_list
from edgecrack.data.formats import (
    coco,
    crackforest,
    cvat,
    label_studio,
    labelme,
    mask_folders,
    voc,
    yolo,
)
from edgecrack.data.labels.annotations import read_annotations
from edgecrack.data.labels.context import LabelContext
from edgecrack.data.labels.masks import read_masks
from edgecrack.data.samples import Label
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.listing import list_images


@dataclass(frozen=True)
class DatasetFormat:
    find_pairs: Callable[[Path, Findings], list[FilePair]]
    """Every image below the root with its label file, or nothing for another format's folder."""
    read_labels: Callable[[Sequence[FilePair], LabelContext], dict[Path, Label]]
    """The label of each image."""
    description: str
    """The files that it looks for, as listed to a user whose folder fits no format."""


FORMATS = {
    "images-masks": DatasetFormat(
        mask_folders.find_images_masks,
        read_masks,
        "images/ and masks/, also as train/images/ or images/train/",
    ),
    "img-lab": DatasetFormat(
        mask_folders.find_img_lab,
        read_masks,
        "train_img/ and train_lab/, with or without val_* and test_*",
    ),
    "yolo": DatasetFormat(
        yolo.find_pairs,
        yolo.read_labels,
        "images/ and labels/ with YOLO polygons, or the paths in a YOLO data.yaml or train.txt",
    ),
    "crackforest": DatasetFormat(
        crackforest.find_pairs, crackforest.read_labels, "image/ and groundTruth/ with .mat files"
    ),
    "crack500": DatasetFormat(
        mask_folders.find_crack500,
        read_masks,
        "traincrop/, valcrop/ and testcrop/, as Crack500 has them",
    ),
    "labelme": DatasetFormat(
        labelme.find_pairs,
        read_annotations,
        "images with a LabelMe file each, such as a.jpg and a.json",
    ),
    "side-by-side": DatasetFormat(
        mask_folders.find_side_by_side,
        read_masks,
        "masks beside their images, such as a.jpg and a_mask.png, also in train/, val/, test/",
    ),
    "coco": DatasetFormat(
        coco.find_pairs,
        read_annotations,
        "a COCO file, such as train/_annotations.coco.json or annotations/instances_train.json",
    ),
    "voc": DatasetFormat(
        voc.find_pairs,
        voc.read_labels,
        "JPEGImages/ and SegmentationClass/, as Pascal VOC and CVAT's mask export have them",
    ),
    "cvat": DatasetFormat(cvat.find_pairs, read_annotations, "images with CVAT's annotations.xml"),
    "label-studio": DatasetFormat(
        label_studio.find_pairs,
        read_annotations,
        "images with Label Studio's JSON or JSON-MIN export",
    ),
}
"""In the order in which they are tried."""


def detect_format(root: Path, findings: Findings) -> tuple[str, list[FilePair]]:
    """The name and the pairs of the first format that finds labelled images.

    A format that finds images but no labels, or only tentative ones, is the fallback. Until there
    is a fallback, a format that finds problems and no images ends the search with an error.
    """
    chosen = None
    for name, dataset_format in FORMATS.items():
        pairs = dataset_format.find_pairs(root, own := Findings(root, findings.purpose))
        if any(pair.labels and not pair.tentative for pair in pairs):
            chosen = name, pairs, own
            break
        if pairs:
            chosen = chosen or (name, pairs, own)
        elif not chosen:
            findings.extend(own)
            findings.raise_problems()
    if not chosen:
        raise not_a_dataset_error(root, _describe_folder(root))
    name, pairs, own = chosen
    findings.extend(own)
    return name, pairs


def not_a_dataset_error(root: Path, found: str) -> EdgecrackError:
    formats = "".join(f"\n  {each.description}" for each in FORMATS.values())
    return EdgecrackError(f"{root} {found}. Name a folder that holds one of these:{formats}")


def _describe_folder(root: Path) -> str:
    """What a folder that fits no format holds, with a hint for each common mistake."""
    visible = (path for path in sorted(root.iterdir()) if not path.name.startswith("."))
    if not (content := format_list(path.name + "/" * path.is_dir() for path in visible)):
        return "is empty"
    found = f"holds {content}, but no labelled images in a known format"
    if any(root.glob("*_pre.*")):
        found += " (saved predictions go to `eval --predictions`)"
    if (root / "labels").is_dir() and not any(map(list_images, walk_folders(root, 3))):
        found += " (if the labels were exported without their images, copy those into images/)"
    metadata = read_metadata(root)
    if entries := metadata.paths.get("train"):
        found += f" ({metadata.file_name} gives {entries[0].removeprefix('./')} for train)"
    return found
