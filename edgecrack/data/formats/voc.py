"""Pascal VOC's `JPEGImages/` and `SegmentationClass/`, which CVAT's "Segmentation mask" has too."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from edgecrack.data.crack_values import is_crack_name, normalise_name
from edgecrack.data.files.image_index import MAX_FOLDER_DEPTH, ImageIndex
from edgecrack.data.files.image_lists import ImageList, apply_lists, listed_splits, read_image_list
from edgecrack.data.files.metadata import CLASS_NAME_FILES, METADATA_LIMIT, read_class_names
from edgecrack.data.files.pairs import ORPHAN_LABELS, FilePair, FolderPair, pair_files
from edgecrack.data.files.paths import (
    IMAGE_FOLDERS,
    find_file,
    join_ignoring_case,
    list_files,
    path_parts,
    path_tails,
    split_in_path,
    subfolders,
    walk_folders,
)
from edgecrack.data.findings import REPLACE_UNREADABLE, Findings
from edgecrack.data.labels.annotations import ShapeLabel, read_annotations
from edgecrack.data.labels.context import LabelContext
from edgecrack.data.labels.masks import open_mask, read_mask_values, read_masks
from edgecrack.data.samples import Label, read_files
from edgecrack.data.shapes import Annotation, Shape
from edgecrack.io.text_files import read_lines
from edgecrack_runtime.arrays import Mask, Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.listing import list_images

Colour: TypeAlias = tuple[int, int, int]

MASK_FOLDERS = ("segmentationclass", "segmentationclasspng")
"""Older versions of LabelMe's converter fill the first with NumPy files instead of images."""
LABELMAP = "labelmap.txt"
VOID = 255
MAX_UNNAMED_CLASS = 63
"""A higher grey value without a class name is a brightness, not a class number."""

_NO_CLASS = -1
_BLACK = (0, 0, 0)
_RGB = r"\s*([0-9]{1,3})[\s,;]+([0-9]{1,3})[\s,;]+([0-9]{1,3})\s*"


@dataclass(frozen=True)
class LabelMap:
    """The name and the colour of each class, by class number."""

    names: tuple[str, ...] = ()
    colours: tuple[Colour | None, ...] = ()

    @property
    def background(self) -> set[int]:
        names = (normalise_name(name).strip("_") for name in self.names)
        named = {i for i, name in enumerate(names) if name == "background"}
        black = {i for i, colour in enumerate(self.colours) if colour == _BLACK}
        return named or {i for i in black if not is_crack_name(self.names[i])}

    def name(self, number: int) -> str:
        return self.names[number] if number < len(self.names) else str(number)

    def read_classes(self, path: Path) -> tuple[NDArray[np.int32], bool]:
        """The class number of each pixel of a mask, and whether the mask is colour-coded."""
        with open_mask(path) as stored:
            has_palette = stored.mode == "P"
            rgba = np.asarray(ImageOps.exif_transpose(stored).convert("RGBA"))
        pixels = np.where(rgba[..., 3] > 0, rgba.view("<u4")[..., 0] & 0xFFFFFF, 0)
        codes = np.unique(pixels)
        used = [(code & 255, code >> 8 & 255, code >> 16) for code in codes.tolist()]
        coloured = any(len(set(colour)) > 1 for colour in used)
        own = {colour: number for number, colour in enumerate(self.colours) if colour}
        table = {_BLACK: _NO_CLASS, _voc_colour(VOID): VOID} | own if own else _voc_colour_map()
        unknown = [colour for colour in used if colour not in table]
        # Colours are trusted before palette indices, which a PNG optimiser reorders.
        if not unknown and (coloured or own):
            numbers = np.array([table[colour] for colour in used], np.int32)
            return numbers[codes.searchsorted(pixels)], used != [_BLACK]
        if own and coloured and not has_palette:
            raise EdgecrackError(
                f"{path} has the colour {','.join(map(str, unknown[-1]))}, which {LABELMAP} lacks. "
                "Add its class there, or export the masks again."
            )
        values = read_mask_values(path, by_index=True).astype(np.int32)
        if not self.background:
            values[(pixels if coloured and _BLACK in used else values) == 0] = _NO_CLASS
        return values, coloured and has_palette


@dataclass(frozen=True)
class ClassRegion:
    """The pixels of one class in a mask file."""

    path: Path
    label_map: LabelMap
    number: int

    def fit_error(self, size: Size) -> None:
        """Never: its size is the annotation's, which is checked against the image."""

    def draw(self, mask: Mask) -> None:
        mask |= self.label_map.read_classes(self.path)[0] == self.number


def find_pairs(root: Path, findings: Findings) -> list[FilePair]:
    """Also looks in `VOCdevkit/VOC2012/`, and in several exports that lie side by side."""
    return [pair for home in walk_folders(root, 2) for pair in _find_pairs_in(home, findings)]


def read_labels(pairs: Sequence[FilePair], context: LabelContext) -> dict[Path, Label]:
    by_mask = {pair.labels[0]: pair for pair in pairs if pair.labels}
    findings, read_label_map = context.findings, cache(_read_label_map)
    try:
        label_maps = {path: read_label_map(_export_folder(path)) for path in by_mask}
    except EdgecrackError as error:
        findings.problem(str(error), REPLACE_UNREADABLE)
        return {}

    def measure(path: Path) -> tuple[Size, set[int], bool]:
        numbers, coloured = label_maps[path].read_classes(path)
        used = set(np.unique(numbers).tolist()) - label_maps[path].background - {_NO_CLASS}
        return Size(*numbers.shape[::-1]), used, coloured

    stats = dict(read_files(list(by_mask), measure, "masks", findings))
    uncracked = {p.image: ShapeLabel() for p in pairs if not p.labels and p.image in context.images}
    highest = max((n for _, used, _ in stats.values() for n in used if n != VOID), default=0)
    highest_named = max((len(each.names) - 1 for each in label_maps.values()), default=0)
    # Many datasets keep ordinary masks in these folders: just 0 and 255, or with soft edges.
    if not any(coloured for *_, coloured in stats.values()) and (
        not highest or highest > max(highest_named, MAX_UNNAMED_CLASS)
    ):
        return uncracked | read_masks([by_mask[path] for path in stats], context)

    annotated, void = [], set() if VOID in context.crack_values else {VOID}
    for path, (size, used, _) in stats.items():
        label_map, name = label_maps[path], findings.name(path)
        shapes = tuple(
            Shape(name, n, label_map.name(n), regions=(ClassRegion(path, label_map, n),))
            for n in used - void
        )
        classes = tuple(c for c in enumerate(label_map.names) if c[0] not in label_map.background)
        annotation = Annotation(name, size, shapes, classes=classes)
        annotated.append(replace(by_mask[path], annotation=annotation))
    findings.warn_of(
        f"void pixels ({VOID}) count as uncracked road, unless --crack-values names them",
        (path for path, (_, used, _) in stats.items() if used & void),
    )
    return uncracked | read_annotations(annotated, context)


def _find_pairs_in(home: Path, findings: Findings) -> list[FilePair]:
    present = subfolders(home)

    def first_with_images(names: Iterable[str]) -> Path | None:
        folders = (present[name] for name in names if name in present)
        return next((folder for folder in folders if any(ImageIndex(folder))), None)

    if (masks := first_with_images(MASK_FOLDERS)) is None:
        return []
    if (images := first_with_images(["jpegimages", *IMAGE_FOLDERS])) is None:
        findings.problem(
            f"{findings.name(masks)} has no images beside it.",
            'Put the photographs in JPEGImages/, or export from CVAT with "Save images" on.',
        )
        return []
    folders = [
        FolderPair(split_in_path(folder, findings.root), folder, masks / folder.relative_to(images))
        for folder in walk_folders(images, MAX_FOLDER_DEPTH)
    ]
    pairs = pair_files(folders, list_images, findings)
    read = {folder.labels for folder in folders}
    findings.warn_of(ORPHAN_LABELS, (mask for mask in ImageIndex(masks) if mask.parent not in read))
    return _apply_image_sets(pairs, home=home, images=images, findings=findings)


def _apply_image_sets(
    pairs: list[FilePair], *, home: Path, images: Path, findings: Findings
) -> list[FilePair]:
    """Follows the lists in `ImageSets/Segmentation/`, which give the splits."""
    by_id = {
        normalise_name(name.as_posix()): pair.image
        for pair in pairs
        for name in (pair.image.relative_to(images), pair.image.relative_to(images).with_suffix(""))
    }

    def find(line: str) -> Path | None:
        # Some lists give the image's path, and then the mask's.
        tails = (t for name in (line, *line.split()[:1]) for t in path_tails(path_parts(name)))
        return next(filter(None, (by_id.get(normalise_name("/".join(t))) for t in tails)), None)

    image_sets = join_ignoring_case(home, ["ImageSets", "Segmentation"])
    lists = [
        ImageList(
            findings.name(path),
            split_in_path(path, path.parent),
            {line: find(line) for line in read_image_list(path, findings)},
        )
        for path in (list_files(image_sets, ".txt") if image_sets.is_dir() else [])
    ]
    # CVAT lists an image in which nothing is drawn, but writes no mask for it. That differs from
    # VOC's test list, in which no image has a mask.
    masked = {pair.image for pair in pairs if pair.labels}
    uncracked = {
        image
        for each in lists
        if find_file(home, [LABELMAP]) and not masked.isdisjoint(each.images.values())
        for image in each.images.values()
    }
    unlabelled = (p.image for p in pairs if not p.labels and p.image not in uncracked)
    findings.warn_of("images without a mask are left out", unlabelled, count=True)
    pairs = [pair for pair in pairs if pair.labels or pair.image in uncracked]
    blank = (pair.image for pair in pairs if not pair.labels)
    findings.warn_of("listed images without a mask count as free of cracks", blank, count=True)

    if not (listed := listed_splits(lists, findings)):
        return pairs
    splits = {p.image: listed[p.image] or p.split for p in pairs if p.image in listed}
    return apply_lists(pairs, splits)


def _export_folder(mask: Path) -> Path:
    return next(folder for folder in mask.parents if folder.name.lower() in MASK_FOLDERS).parent


def _read_label_map(home: Path) -> LabelMap:
    found = LabelMap()
    if path := find_file(home, [LABELMAP]):
        found = _parse_labelmap(path)
    elif path := find_file(home, CLASS_NAME_FILES):
        found = LabelMap(tuple(read_class_names(path)))
    # Class 0 is the background, so a list that starts with cracks has left it out.
    if found.names and not found.background and is_crack_name(found.names[0]):
        return LabelMap(("background", *found.names), (_BLACK, *found.colours) * any(found.colours))
    return found


def _parse_labelmap(path: Path) -> LabelMap:
    """Lines of `name:red,green,blue:parts:actions`, starting with class 0."""
    names, colours = [], []
    name_by_colour: dict[Colour, str] = {}
    for line in read_lines(path, METADATA_LIMIT):
        if line.startswith("#"):
            continue
        match = re.search(rf":{_RGB}(?::|#|$)", line)
        colour = (int(match[1]), int(match[2]), int(match[3])) if match else None
        name, _, rest = line.partition(":")
        if max(colour) > 255 if colour else rest.partition(":")[0].strip():
            raise EdgecrackError(
                f"{path} has the line {line!r:.80}. Write a class as `crack:255,0,0::`."
            )
        name = (line[: match.start()] if match else name).strip()
        if colour and (first := name_by_colour.setdefault(colour, name)) != name:
            raise EdgecrackError(
                f"{path} gives {first!r:.60} and {name!r:.60} the same colour, so the masks "
                "cannot tell them apart. Give each its own, and export the masks again."
            )
        names.append(name)
        colours.append(colour)
    return LabelMap(tuple(names), tuple(colours))


@cache
def _voc_colour_map() -> dict[Colour, int]:
    return {_voc_colour(number): number for number in range(1, 256)} | {_BLACK: _NO_CLASS}


def _voc_colour(number: int) -> Colour:
    """The bits of a class number go to red, green and blue in turn, from their highest bit down."""
    red, green, blue = (
        sum((number >> 3 * bit + channel & 1) << 7 - bit for bit in range(3))
        for channel in range(3)
    )
    return red, green, blue
