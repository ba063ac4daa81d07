"""YOLO polygons: `images/` beside `labels/`, with a line `class x y x y x y ...` a polygon."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgecrack.data.alignment import Alignment
from edgecrack.data.crack_values import CrackValues, plain_name, sounds_like_crack
from edgecrack.data.description import Description
from edgecrack.data.findings import Findings, listing
from edgecrack.data.folders import (
    FilePair,
    FolderPair,
    list_files,
    nested_pairs,
    pair_files,
    subfolders,
)
from edgecrack.data.image_index import steps_of
from edgecrack.data.limits import MAX_POINTS, YOLO
from edgecrack.data.polygons import rasterise
from edgecrack.data.samples import Labelled, Photo, read_each
from edgecrack.data.shapes import BOXES, IS_A_BOX
from edgecrack.data.text import read_text
from edgecrack_runtime.arrays import Mask, Size
from edgecrack_runtime.sources.images import list_images

LOOKS_FOR = "images/ and labels/ with YOLO polygons, in the same places or where data.yaml says"

OVERHANG = 0.1
"""How far outside the image a point may lie. Editors allow some; pixel coordinates lie beyond."""


@dataclass(frozen=True)
class Polygons:
    outlines: tuple[bytes, ...]
    """Pairs of float64, from 0 to 1. As bytes they can be compared, hashed and pickled."""

    def read(self, size: Size) -> Mask:
        return rasterise((np.frombuffer(o).reshape(-1, 2) * size for o in self.outlines), size)


@dataclass(frozen=True)
class _Shape:
    place: str
    class_id: int
    numbers: NDArray[np.float64]


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    usual = nested_pairs(root, "labels")
    named: dict[Path, FolderPair] = {}
    notes = []
    for part, entries in description.paths.items():
        for entry in entries:
            says = f"{description.file_name} gives {entry.removeprefix('./')} for {part}"
            if (folder := _resolve(root, part, entry)) is None:
                notes.append(f"{says}, but no such folder of images lies beside it")
            elif (first := named.setdefault(folder.images, folder).part) != part:
                notes.append(f"{says}, which is used for {first} only")
    named_parts = {folder.part for folder in named.values()}
    folders = [*named.values()]
    folders += [f for f in usual if f.images not in named and f.part not in named_parts]
    present = [folder.labels for folder in folders if folder.labels.is_dir()]
    foreign = any(list_files(folder, suffix) for folder in present for suffix in (".json", ".xml"))
    if not present or (foreign and not any(map(_list_labels, present))):
        return []
    for note in notes:
        findings.warn(note)
    for folder in folders:
        if not folder.labels.is_dir():
            findings.problem(
                f"{findings.name(folder.images)} has no {findings.name(folder.labels)}.",
                "Add the folder of labels; an empty one if no image there shows a crack.",
            )
    pairs = pair_files(folders, _list_labels, findings)
    bare = [findings.name(pair.image) for pair in pairs if not pair.labels]
    findings.warn(f"images without a label file count as free of cracks ({len(bare)})", bare)
    return pairs


def _resolve(root: Path, part: str, entry: str) -> FolderPair | None:
    """The longest end of the path that lies in `root`: the rest may be another computer's."""
    steps = [step for step in steps_of(entry) if ":" not in step]
    for start in range(len(steps)):
        for tail in steps[start:], [*steps[start:], "images"]:
            images, names = _descend(root, tail), [plain_name(step) for step in tail]
            if "images" in names and images.is_dir() and list_images(images):
                at = len(names) - 1 - names[::-1].index("images")
                labels = _descend(root, [*tail[:at], "labels", *tail[at + 1 :]])
                return FolderPair(part, images, labels)
    return None


def _descend(folder: Path, steps: Sequence[str]) -> Path:
    """As on Windows and macOS, where neither capitals nor the form of an accent matter."""
    for at, step in enumerate(steps):
        if not (folder / step).is_dir():
            alike = (f for f in subfolders(folder).values() if _same_name(f.name, step))
            if (found := next(alike, None)) is None:
                return folder.joinpath(*steps[at:])
            step = found.name
        folder /= step
    return folder


def _same_name(first: str, second: str) -> bool:
    return plain_name(first) == plain_name(second)


def _list_labels(folder: Path) -> list[Path]:
    return [path for path in list_files(folder, ".txt") if path.name != "classes.txt"]


def read_labels(
    pairs: Sequence[FilePair],
    photos: Mapping[Path, Photo],
    description: Description,
    crack_values: CrackValues | None,
    findings: Findings,
) -> dict[Path, Labelled]:
    image_of = {pair.labels[0]: pair.image for pair in pairs if pair.labels}
    shapes = {
        image_of[path]: _parse(text, findings.name(path), findings)
        for path, text in read_each(
            list(image_of), partial(read_text, limit=YOLO), "labels", findings
        )
    }
    everything = [shape for some in shapes.values() for shape in some]
    if crack_values is None:
        classes = _crack_classes(everything, description, findings)
    else:
        classes = _given_classes(everything, crack_values, description, findings)
    labelled, alignment = {}, Alignment(findings, "polygon")
    for image, photo in photos.items():
        cracks = [shape for shape in shapes.get(image, ()) if shape.class_id in classes]
        if cracks:
            alignment.orientation(cracks[0].place, None, image, photo)
        if boxes := [shape for shape in cracks if len(shape.numbers) == 4]:
            findings.problem(f"{boxes[0].place} {IS_A_BOX}.", BOXES)
        outlines = tuple(shape.numbers.tobytes() for shape in cracks)
        labelled[image] = Labelled(Polygons(outlines), bool(cracks))
    alignment.warn()
    return labelled


def _parse(text: str, file_name: str, findings: Findings) -> list[_Shape]:
    shapes = []
    for number, line in enumerate(text.split("\n"), 1):
        if words := line.partition("#")[0].split():
            place = f"{file_name}, line {number},"
            if fault := _fault(words):
                findings.problem(
                    f"{place} {fault}.",
                    "Write a polygon as its class number and three or more x y points from 0 to 1, "
                    "such as: 0 0.1 0.2 0.5 0.25 0.9 0.2",
                )
            else:
                shapes.append(_Shape(place, int(float(words[0])), np.array(words[1:], np.float64)))
    return shapes


def _fault(words: list[str]) -> str | None:
    if len(words) // 2 > MAX_POINTS:
        return f"has {len(words) // 2:,} points, over the limit of {MAX_POINTS:,}"
    numbers = []
    for word in words:
        try:
            numbers.append(float(word))
        except ValueError:
            return f"holds {word[:30]!r}, which is not a number"
    class_id, *coordinates = numbers
    if class_id < 0 or not class_id.is_integer():
        return f"starts with {words[0]}, which is not a class number"
    if len(coordinates) < 4 or len(coordinates) % 2:
        return f"has {len(coordinates)} coordinates"
    outside = [value for value in coordinates if not -OVERHANG <= value <= 1 + OVERHANG]
    return f"has the coordinate {outside[0]:g}, outside the image" if outside else None


def _given_classes(
    shapes: Sequence[_Shape], given: CrackValues, description: Description, findings: Findings
) -> frozenset[int]:
    known = {shape.class_id: "" for shape in shapes} | description.class_names
    meant = {
        value: [
            number
            for number, name in known.items()
            if (_same_name(name, value) if isinstance(value, str) else number == value)
        ]
        for value in given
    }
    if absent := sorted(repr(value) for value in given if not meant[value]):
        have = listing((f"{i} ({n})" if n else i for i, n in sorted(known.items())), limit=12)
        findings.warn(
            f"no class is {listing(absent)} of --crack-values; the labels have {have or 'none'}"
        )
    return frozenset(number for numbers in meant.values() for number in numbers)


def _crack_classes(
    shapes: Sequence[_Shape], description: Description, findings: Findings
) -> frozenset[int]:
    names, used = description.class_names, {shape.class_id for shape in shapes}
    for shape in shapes:
        if names and shape.class_id not in names:
            findings.problem(
                f"{shape.place} has class {shape.class_id}, "
                f"which {description.file_name} does not name.",
                "Add the class to `names`, or pass --crack-values with the classes that are crack.",
            )
    classes = sorted(names or used)
    if len(classes) < 2:
        if names and not sounds_like_crack(only := names[classes[0]]):
            findings.warn(f"the only class, {only!r:.60} ({classes[0]}), is taken as crack")
        return frozenset(classes)
    shown = {i: f"{i} ({names[i]})" if names else str(i) for i in classes}
    cracks = frozenset(i for i, name in names.items() if sounds_like_crack(name))
    if cracks:
        findings.warn(
            f"only {listing((shown[i] for i in sorted(cracks)), limit=12)} counts as crack; "
            "without --crack-values these classes are background",
            (shown[i] for i in classes if i in used - cracks),
        )
    else:
        findings.problem(
            f"The labels have the classes {listing(shown.values(), limit=12)}, "
            "so it is unclear which mean crack.",
            f"Pass --crack-values {classes[0]}, or list several.",
        )
    return cracks
