"""Pascal VOC's `JPEGImages/` and `SegmentationClass/`, which CVAT's "Segmentation mask" has too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from edgecrack.data.crack_values import CrackValues, plain_name, sounds_like_crack
from edgecrack.data.files.description import (
    NAME_FILES,
    Colour,
    Description,
    first_file,
    read_labelmap,
    read_names,
)
from edgecrack.data.files.image_index import ImageIndex, folders_below, steps_of
from edgecrack.data.files.image_lists import (
    ImageList,
    as_listed,
    descend,
    parts_of,
    read_list,
    tails,
)
from edgecrack.data.files.pairs import (
    IMAGE_FOLDERS,
    FilePair,
    FolderPair,
    list_files,
    pair_files,
    part_named_in,
    subfolders,
)
from edgecrack.data.findings import Findings
from edgecrack.data.labels.drawings import Painting, read_drawings
from edgecrack.data.labels.masks import read_masks, read_values
from edgecrack.data.samples import UNREADABLE, Labelled, Photo, read_each
from edgecrack.data.shapes import Drawing, Shape
from edgecrack_runtime.arrays import Mask, Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import UNREADABLE_IMAGE, list_images, open_image

LOOKS_FOR = "JPEGImages/ and SegmentationClass/, as Pascal VOC and CVAT's mask export have them"

MASK_FOLDERS = ("segmentationclass", "segmentationclasspng")
"""Older versions of LabelMe's converter fill the first with NumPy files."""
LABELMAP = "labelmap.txt"
VOID = 255
MAX_UNNAMED_CLASS = 63
"""A higher grey value that nothing names is a brightness, and no class number."""

_UNPAINTED = -1
_BLACK = (0, 0, 0)


def voc_colour(number: int) -> Colour:
    """The bits of a class number go to red, green and blue in turn, from the highest down."""
    red, green, blue = (
        sum((number >> 3 * bit + channel & 1) << 7 - bit for bit in range(3))
        for channel in range(3)
    )
    return red, green, blue


_VOC_NUMBERS = {voc_colour(number): number for number in range(1, 256)} | {_BLACK: _UNPAINTED}


@dataclass(frozen=True)
class Legend:
    """By class number. Colours are those of `labelmap.txt`."""

    names: tuple[str, ...] = ()
    colours: tuple[Colour | None, ...] = ()

    @property
    def background(self) -> set[int]:
        named = {i for i, n in enumerate(self.names) if plain_name(n).strip("_") == "background"}
        black = {i for i, colour in enumerate(self.colours) if colour == _BLACK}
        return named or {i for i in black if not sounds_like_crack(self.names[i])}

    def name(self, number: int) -> str:
        return self.names[number] if number < len(self.names) else str(number)

    def read(self, path: Path) -> tuple[NDArray[np.int32], bool]:
        """The class of each pixel, and whether colours gave it."""
        try:
            with open_image(path) as stored:
                has_palette = stored.mode == "P"
                picture = ImageOps.exif_transpose(stored).convert("RGBA")
        except UNREADABLE_IMAGE as error:
            raise EdgecrackError(f"{path} cannot be read as an image: {error}") from error
        rgba = np.asarray(picture)
        pixels = np.where(rgba[..., 3] > 0, rgba.view("<u4")[..., 0] & 0xFFFFFF, 0)
        codes = np.unique(pixels)
        used = [(code & 255, code >> 8 & 255, code >> 16) for code in codes.tolist()]
        coloured = any(len(set(colour)) > 1 for colour in used)
        own = {colour: number for number, colour in enumerate(self.colours) if colour}
        table = {_BLACK: _UNPAINTED, voc_colour(VOID): VOID} | own if own else _VOC_NUMBERS
        unknown = [colour for colour in used if colour not in table]
        # Colour comes before index, which an optimiser of PNG files does not keep.
        if not unknown and (coloured or own):
            numbers = np.array([table[colour] for colour in used], np.int32)
            return numbers[codes.searchsorted(pixels)], used != [_BLACK]
        if own and coloured and not has_palette:
            raise EdgecrackError(
                f"{path} has the colour {','.join(map(str, unknown[-1]))}, which {LABELMAP} lacks. "
                "Add its class there, or export the masks again."
            )
        values = read_values(path, by_index=True).astype(np.int32)
        if not self.background:
            values[(pixels if coloured and _BLACK in used else values) == 0] = _UNPAINTED
        return values, coloured and has_palette


@dataclass(frozen=True)
class ClassArea:
    path: Path
    legend: Legend
    number: int

    def misfit(self, size: Size) -> None:
        """Its size is that of the drawing."""

    def paint(self, mask: Mask) -> None:
        mask |= self.legend.read(self.path)[0] == self.number


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    """Also in `VOCdevkit/VOC2012/`, and in several exports that lie side by side."""
    return [pair for folder in folders_below(root, 2) for pair in _pairs_in(folder, findings)]


def _pairs_in(home: Path, findings: Findings) -> list[FilePair]:
    present = subfolders(home)
    candidates = (present[name] for name in MASK_FOLDERS if name in present)
    if (masks := next((f for f in candidates if any(ImageIndex(f))), None)) is None:
        return []
    candidates = (present[name] for name in ("jpegimages", *IMAGE_FOLDERS) if name in present)
    if (images := next((f for f in candidates if any(ImageIndex(f))), None)) is None:
        findings.problem(
            f"{findings.name(masks)} has no images beside it.",
            'Put the photographs in JPEGImages/, or export from CVAT with "Save images" on.',
        )
        return []
    folders = [
        FolderPair(
            part_named_in(folder.relative_to(findings.root)),
            folder,
            masks / folder.relative_to(images),
        )
        for folder in folders_below(images, ImageIndex.LEVELS)
    ]
    pairs = pair_files(folders, list_images, findings)
    read = {folder.labels for folder in folders}
    findings.warn(
        "labels without an image are left out",
        (findings.name(mask) for mask in ImageIndex(masks) if mask.parent not in read),
    )
    return _follow_lists(pairs, home, images, findings)


def _follow_lists(
    pairs: list[FilePair], home: Path, images: Path, findings: Findings
) -> list[FilePair]:
    sets = descend(home, ["ImageSets", "Segmentation"])
    by_id = {
        plain_name(name.as_posix()): pair.image
        for pair in pairs
        for name in (pair.image.relative_to(images), pair.image.relative_to(images).with_suffix(""))
    }

    def find(line: str) -> Path | None:
        # Some lists give the image's path, and then the mask's.
        ends = (tail for name in (line, *line.split()[:1]) for tail in tails(steps_of(name)))
        return next(filter(None, (by_id.get(plain_name("/".join(end))) for end in ends)), None)

    lists = {
        path: {line: find(line) for line in read_list(path, findings)}
        for path in (list_files(sets, ".txt") if sets.is_dir() else [])
    }
    masked = {pair.image for pair in pairs if pair.labels}
    # CVAT lists an image in which nothing is drawn, and writes no mask. VOC's test list has none.
    blank = {
        image
        for found in lists.values()
        if first_file(home, [LABELMAP]) and not masked.isdisjoint(found.values())
        for image in found.values()
    }
    unlabelled = [findings.name(p.image) for p in pairs if not p.labels and p.image not in blank]
    findings.warn(f"images without a mask are left out ({len(unlabelled)})", unlabelled)
    pairs = [pair for pair in pairs if pair.labels or pair.image in blank]
    bare = [findings.name(pair.image) for pair in pairs if not pair.labels]
    findings.warn(f"listed images without a mask count as free of cracks ({len(bare)})", bare)

    named = [
        ImageList(findings.name(path), part_named_in(Path(path.name)), found)
        for path, found in lists.items()
    ]
    if not (listed := parts_of(named, findings)):
        return pairs
    parts = {p.image: listed[p.image] or p.part for p in pairs if p.image in listed}
    return as_listed(pairs, parts)


def _legend(home: Path) -> Legend:
    legend = Legend()
    if path := first_file(home, [LABELMAP]):
        classes = read_labelmap(path)
        legend = Legend(tuple(name for name, _ in classes), tuple(c for _, c in classes))
    elif path := first_file(home, NAME_FILES):
        legend = Legend(tuple(read_names(path)))
    # Class 0 is the background, so a list that starts with cracks has left it out.
    if legend.names and not legend.background and sounds_like_crack(legend.names[0]):
        return Legend(
            ("background", *legend.names), (_BLACK, *legend.colours) * any(legend.colours)
        )
    return legend


def _home_of(mask: Path) -> Path:
    return next(folder for folder in mask.parents if folder.name.lower() in MASK_FOLDERS).parent


def read_labels(
    pairs: Sequence[FilePair],
    photos: Mapping[Path, Photo],
    description: Description,
    crack_values: CrackValues | None,
    findings: Findings,
) -> dict[Path, Labelled]:
    masked, legend_in = {pair.labels[0]: pair for pair in pairs if pair.labels}, cache(_legend)
    try:
        legends = {path: legend_in(_home_of(path)) for path in masked}
    except EdgecrackError as error:
        findings.problem(str(error), UNREADABLE)
        return {}

    def survey(path: Path) -> tuple[Size, set[int], bool]:
        numbers, coloured = legends[path].read(path)
        drawn = set(np.unique(numbers).tolist()) - legends[path].background - {_UNPAINTED}
        return Size(*numbers.shape[::-1]), drawn, coloured

    surveys = dict(read_each(list(masked), survey, "masks", findings))
    bare = (pair.image for pair in pairs if not pair.labels and pair.image in photos)
    blank = {image: Labelled(Painting((), 1), False) for image in bare}
    highest = max((n for _, drawn, _ in surveys.values() for n in drawn if n != VOID), default=0)
    named = max((len(legend.names) - 1 for legend in legends.values()), default=0)
    # Many sets keep masks of 0 and 255, or with soft edges, in these folders.
    if not any(coloured for *_, coloured in surveys.values()) and (
        not highest or highest > max(named, MAX_UNNAMED_CLASS)
    ):
        plain = [masked[path] for path in surveys]
        return blank | read_masks(plain, photos, description, crack_values, findings)

    drawings, void = [], set() if VOID in (crack_values or ()) else {VOID}
    for path, (size, drawn, _) in surveys.items():
        legend, name = legends[path], findings.name(path)
        shapes = (
            Shape(name, n, legend.name(n), (ClassArea(path, legend, n),)) for n in drawn - void
        )
        classes = (each for each in enumerate(legend.names) if each[0] not in legend.background)
        drawing = Drawing(name, size, tuple(shapes), tuple(classes))
        drawings.append(replace(masked[path], drawing=drawing))
    findings.warn(
        f"void pixels ({VOID}) count as uncracked road, unless --crack-values names them",
        (findings.name(path) for path, (_, drawn, _) in surveys.items() if drawn & void),
    )
    return blank | read_drawings(drawings, photos, description, crack_values, findings)
