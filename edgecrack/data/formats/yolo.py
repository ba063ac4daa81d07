"""YOLO polygons: `images/` beside `labels/`, with a line `class x y x y x y ...` a polygon."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgecrack.data.crack_values import CrackValues, plain_name, sounds_like_crack
from edgecrack.data.files.description import Description, read_yolo_names
from edgecrack.data.files.image_index import steps_of
from edgecrack.data.files.image_lists import (
    ImageList,
    PathFinder,
    as_listed,
    descend,
    is_folder,
    parts_of,
    tails,
)
from edgecrack.data.files.pairs import (
    NOTHING_DRAWN,
    PART_OF,
    FilePair,
    FolderPair,
    is_export,
    is_hashed,
    list_files,
    nested_pairs,
    pair_files,
)
from edgecrack.data.findings import Findings, listing
from edgecrack.data.labels.alignment import Alignment
from edgecrack.data.samples import Labelled, Photo, read_each
from edgecrack.data.shapes import BOXES, IS_A_BOX, rasterise
from edgecrack.io.text_files import MAX_POINTS, YOLO, read_text
from edgecrack_runtime.arrays import Mask, Size
from edgecrack_runtime.sources.images import IMAGE_SUFFIXES, list_images

LOOKS_FOR = "images/ and labels/ with YOLO polygons, likewise or where data.yaml or train.txt says"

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
    # Until the labels are seen to be YOLO's, a train.txt may be another layout's affair.
    usual, notes = nested_pairs(root, "labels"), Findings(root)
    named, listed = _follow(_with_lists(root, description, usual), notes)
    parts = {folder.part for folder in named.values()} | set(listed.values())
    whole = named | {f.images: f for f in usual if f.images not in named and f.part not in parts}
    folders = dict(whole)
    for images in sorted({image.parent for image in listed}):
        folders.setdefault(images, FolderPair(None, images, _labels_of(images, root)))
        if images not in named and "train" in parts:
            whole.pop(images, None)
    # A split file may name the images of a usual folder whose part a list has taken over.
    spare = (f for f in usual if f.part not in {folder.part for folder in named.values()})
    folders = {f.images: f for f in spare if f.labels.is_dir()} | folders
    present = [folder.labels for folder in folders.values() if folder.labels.is_dir()]
    foreign = any(list_files(folder, suffix) for folder in present for suffix in (".json", ".xml"))
    foreign |= any(list_images(folder) for folder in present if folder not in folders)
    if not present or (foreign and not any(map(_list_labels, present))):
        return []
    findings.add(notes)
    pairs = pair_files([*folders.values()], _list_labels, findings)
    filled = {pair.image.parent for pair in pairs}
    for folder in folders.values():
        if folder.images in filled and not folder.labels.is_dir():
            findings.problem(
                f"{findings.name(folder.images)} has no {findings.name(folder.labels)}.",
                "Add the folder of labels; an empty one if no image there shows a crack.",
            )
    others = {p.image: p.part for p in pairs if p.image.parent in whole}
    # Text files beside the images, or found through a list, may be another layout's boxes or notes.
    sure = any(_is_standard(folder, root) for folder in (*usual, *named.values()))
    pairs = [replace(pair, tentative=not sure) for pair in as_listed(pairs, others | listed)]
    stems = [(pair.image.stem, pair.labels[0].stem) for pair in pairs if pair.labels]
    renamed = any(is_hashed(label) and label[:8] != image[:8] for image, label in stems)
    # Label Studio writes a file for every task that it exports, so the user added the others.
    if renamed and is_export([label for _, label in stems]):
        bare = [findings.name(pair.image) for pair in pairs if not pair.labels]
        findings.warn(f"images that Label Studio did not export are left out ({len(bare)})", bare)
        return [pair for pair in pairs if pair.labels]
    return pairs


def _is_standard(folder: FolderPair, root: Path) -> bool:
    steps = map(plain_name, folder.images.relative_to(root).parts)
    return "images" in steps and folder.labels != folder.images and folder.labels.is_dir()


def _with_lists(root: Path, description: Description, usual: list[FolderPair]) -> Description:
    """Where nothing else gives the parts, Darknet's `train.txt` and `valid.txt` do."""
    if description.paths or any(folder.part for folder in usual):
        return description
    files = list_files(root, ".txt")
    lists = {part: [path.name] for path in files if (part := PART_OF.get(path.stem.lower()))}
    if usual and not ("train" in lists and len(lists) > 1):
        return description
    return Description(paths=lists)


def _follow(
    description: Description, findings: Findings
) -> tuple[dict[Path, FolderPair], dict[Path, str | None]]:
    """The folders that it names, by their images; and the part of each image that it lists."""
    named: dict[Path, FolderPair] = {}
    lists: list[ImageList] = []
    root, finder = findings.root, PathFinder(findings)
    for part, entries in description.paths.items():
        images = list(filter(_is_image, entries))
        lists.append(ImageList(description.file_name, part, finder.images(images, root)))
        for entry in filterfalse(_is_image, entries):
            says = f"{description.file_name} gives {entry.removeprefix('./')} for {part}"
            if entry.lower().endswith(".txt"):
                if path := finder.file(entry):
                    lists.append(ImageList(findings.name(path), part, finder.listed_in(path)))
                else:
                    findings.warn(f"{says}, but no such file lies beside it")
            elif (folder := _resolve(root, part, entry)) is None:
                findings.warn(f"{says}, but no such folder of images lies beside it")
            elif (first := named.setdefault(folder.images, folder).part) != part:
                findings.warn(f"{says}, which is used for {first} only")
    listed = parts_of(lists, findings)
    # A list for `val` takes its images out of the folder for `train`, but never all of them.
    for folder in named.values():
        own = list_images(folder.images) if listed else []
        if folder.part == "train" and own and all(listed.get(i, "train") != "train" for i in own):
            findings.warn(f"all of {findings.name(folder.images)} is used for train only")
            listed |= dict.fromkeys(own, "train")
    return named, listed


def _is_image(entry: str) -> bool:
    return Path(entry).suffix.lower() in IMAGE_SUFFIXES


def _resolve(root: Path, part: str, entry: str) -> FolderPair | None:
    """The longest end of the path that lies in `root`: the rest may be another computer's."""
    found = [
        images
        for tail in tails(steps_of(entry))
        for images in (descend(root, tail), descend(root, [*tail, "images"]))
        if tail and is_folder(images) and list_images(images)
    ]
    usual = [f for f in found if "images" in map(plain_name, f.relative_to(root).parts)]
    images = next(iter(usual or filter(_holds_own_labels, found)), None)
    return FolderPair(part, images, _labels_of(images, root)) if images else None


def _labels_of(images: Path, root: Path) -> Path:
    """With `labels` for the last `images` in the path, or else beside them, as Darknet has it."""
    steps = images.relative_to(root).parts
    places = [at for at, step in enumerate(steps) if plain_name(step) == "images"]
    at = places[-1] if places else max(len(steps) - 1, 0)
    labels = descend(root, [*steps[:at], "labels", *steps[at + 1 :]])
    if places and labels.is_dir():
        return labels
    if _holds_own_labels(images):
        return images
    return labels if places else images / "labels"


def _holds_own_labels(folder: Path) -> bool:
    stems = {image.stem for image in list_images(folder)}
    return any(label.stem in stems for label in _list_labels(folder))


def _list_labels(folder: Path) -> list[Path]:
    return [path for path in list_files(folder, ".txt") if path.name != "classes.txt"]


def read_labels(
    pairs: Sequence[FilePair],
    photos: Mapping[Path, Photo],
    description: Description,
    crack_values: CrackValues | None,
    findings: Findings,
) -> dict[Path, Labelled]:
    bare = [findings.name(pair.image) for pair in pairs if not pair.labels]
    findings.warn(f"images without a label file count as free of cracks ({len(bare)})", bare)
    image_of = {pair.labels[0]: pair.image for pair in pairs if pair.labels}
    shapes = {
        image_of[path]: _parse(text, findings.name(path), findings)
        for path, text in read_each(
            list(image_of), partial(read_text, limit=YOLO), "labels", findings
        )
    }
    everything = [shape for some in shapes.values() for shape in some]
    if (findings.root / "notes.json").is_file():
        findings.warn(NOTHING_DRAWN, (findings.name(i) for i, some in shapes.items() if not some))
    if not description.class_names:
        folders = [findings.root, *sorted({path.parent for path in image_of})]
        description = read_yolo_names(folders, findings)
        if crack_values is None:
            description = _without_idle_names(description, everything)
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


def _without_idle_names(description: Description, shapes: Sequence[_Shape]) -> Description:
    """An editor's file of names outlives its project, so one drawn class needs no option."""
    names, used = description.class_names, {shape.class_id for shape in shapes}
    telling = used <= names.keys() and any(map(sounds_like_crack, names.values()))
    if not names or len(used) != 1 or telling:
        return description
    return replace(description, class_names={i: names.get(i, "without a name") for i in used})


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
            if (
                plain_name(name) == plain_name(value) if isinstance(value, str) else number == value
            )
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
                "Give the class a name, or pass --crack-values with the classes that are crack.",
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
