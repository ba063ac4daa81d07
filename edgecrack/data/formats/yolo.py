"""YOLO segmentation: `images/` beside `labels/`, with a line `class x y x y ...` for each polygon.

`data.yaml`, or Darknet's `train.txt`, may give other folders or lists of images.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgecrack.data.crack_values import is_crack_name, normalise_name
from edgecrack.data.files.image_lists import ImageList, PathResolver, apply_lists, listed_splits
from edgecrack.data.files.metadata import (
    CLASS_NAME_FILES,
    METADATA_LIMIT,
    Metadata,
    read_class_names,
    read_metadata,
)
from edgecrack.data.files.pairs import (
    EMPTY_LABEL_STUDIO_TASKS,
    FilePair,
    FolderPair,
    find_folder_pairs,
    pair_files,
)
from edgecrack.data.files.paths import (
    SPLIT_ALIASES,
    find_file,
    has_hash_prefix,
    is_folder,
    is_in_images_folder,
    join_ignoring_case,
    list_files,
    named_by_label_studio,
    path_parts,
    path_tails,
)
from edgecrack.data.findings import Findings, format_list
from edgecrack.data.labels.context import AlignmentCheck, LabelContext
from edgecrack.data.samples import Label, read_files
from edgecrack.data.shapes import EXPORTED_BOX, MAX_POINTS, rasterise
from edgecrack.io.text_files import SizeLimit, read_json, read_text
from edgecrack_runtime.arrays import Mask, Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.listing import IMAGE_SUFFIXES, list_images

YOLO_LIMIT = SizeLimit(20, "a YOLO label file")
MAX_OVERHANG = 0.1
"""How far outside 0 to 1 a coordinate may lie. Editors allow a little; pixels would be far more."""


@dataclass(frozen=True)
class YoloLabel:
    polygons: tuple[bytes, ...]
    """Pairs of float64 from 0 to 1, as bytes so that labels can be compared."""

    @property
    def has_cracks(self) -> bool:
        return bool(self.polygons)

    def read(self, size: Size) -> Mask:
        return rasterise((np.frombuffer(p).reshape(-1, 2) * size for p in self.polygons), size)


@dataclass(frozen=True)
class _Line:
    location: str
    class_id: int
    coordinates: NDArray[np.float64]


def find_pairs(root: Path, findings: Findings) -> list[FilePair]:
    # These findings wait until the labels are known to be YOLO's: other formats have lists too.
    pending = Findings(root)
    usual = find_folder_pairs(root, "labels")
    named, listed = _resolve_paths(_split_paths(root, usual), pending)
    folders, whole = _choose_folders(root, usual=usual, named=named, listed=listed)
    present = [folder.labels for folder in folders.values() if folder.labels.is_dir()]
    foreign = any(list_files(folder, suffix) for folder in present for suffix in (".json", ".xml"))
    foreign |= any(list_images(folder) for folder in present if folder not in folders)
    if not present or (foreign and not any(map(_list_labels, present))):
        return []
    findings.extend(pending)
    pairs = pair_files([*folders.values()], _list_labels, findings)
    filled = {pair.image.parent for pair in pairs}
    for folder in folders.values():
        if folder.images in filled and not folder.labels.is_dir():
            findings.problem(
                f"{findings.name(folder.images)} has no {findings.name(folder.labels)}.",
                "Add the folder of labels. It may be empty if none of the images shows a crack.",
            )
    splits = {pair.image: pair.split for pair in pairs if pair.image.parent in whole} | listed
    # Text files beside the images, or found through a list, may be another format's by-products.
    certain = any(_is_standard(folder, root) for folder in (*usual, *named.values()))
    pairs = [replace(pair, tentative=not certain) for pair in apply_lists(pairs, splits)]
    return _without_unexported(pairs, findings)


def read_labels(pairs: Sequence[FilePair], context: LabelContext) -> dict[Path, Label]:
    findings = context.findings
    unlabelled = (pair.image for pair in pairs if not pair.labels)
    findings.warn_of("images without a label file count as free of cracks", unlabelled, count=True)
    image_by_file = {pair.labels[0]: pair.image for pair in pairs if pair.labels}
    texts = read_files(
        list(image_by_file), partial(read_text, limit=YOLO_LIMIT), "labels", findings
    )
    lines = {image_by_file[path]: _parse(text, path, findings) for path, text in texts}
    every_line = [line for some in lines.values() for line in some]
    if (findings.root / "notes.json").is_file():
        findings.warn_of(EMPTY_LABEL_STUDIO_TASKS, (i for i, some in lines.items() if not some))

    metadata = read_metadata(findings.root)
    if not metadata.class_names:
        folders = [findings.root, *sorted({path.parent for path in image_by_file})]
        metadata = _find_class_names(folders, findings)
        if not context.crack_values:
            metadata = _without_stale_names(metadata, every_line)
    if context.crack_values:
        known = {line.class_id: "" for line in every_line} | metadata.class_names
        classes = _given_classes(known, context)
    else:
        classes = _infer_classes(every_line, metadata, context)

    labels: dict[Path, Label] = {}
    alignment = AlignmentCheck(context, "polygon")
    for image in context.images:
        cracks = [line for line in lines.get(image, ()) if line.class_id in classes]
        if cracks:
            alignment.orientation(image, label=cracks[0].location, size=None)
        if boxes := [line for line in cracks if len(line.coordinates) == 4]:
            findings.problem(f"{boxes[0].location} {EXPORTED_BOX.reason}.", EXPORTED_BOX.remedy)
        labels[image] = YoloLabel(tuple(line.coordinates.tobytes() for line in cracks))
    alignment.warn()
    return labels


def _split_paths(root: Path, usual: list[FolderPair]) -> Metadata:
    """The paths in `data.yaml`. Without those or split folders, lists such as `train.txt`."""
    metadata = read_metadata(root)
    if metadata.paths or any(folder.split for folder in usual):
        return metadata
    files = list_files(root, ".txt")
    lists = {split: [p.name] for p in files if (split := SPLIT_ALIASES.get(p.stem.lower()))}
    if usual and not ("train" in lists and len(lists) > 1):
        return metadata
    return Metadata(paths=lists)


def _resolve_paths(
    metadata: Metadata, findings: Findings
) -> tuple[dict[Path, FolderPair], dict[Path, str | None]]:
    """The folders that the paths name, by image folder, and the split of each listed image."""
    named: dict[Path, FolderPair] = {}
    lists: list[ImageList] = []
    root, resolver = findings.root, PathResolver(findings)
    for split, entries in metadata.paths.items():
        images = resolver.find_images(list(filter(_is_image, entries)), root)
        lists.append(ImageList(metadata.file_name, split, images))
        for entry in filterfalse(_is_image, entries):
            says = f"{metadata.file_name} gives {entry.removeprefix('./')} for {split}"
            if entry.lower().endswith(".txt"):
                if path := resolver.find_list(entry):
                    lists.append(resolver.read_list(path, split))
                else:
                    findings.warn(f"{says}, but no such file lies beside it")
            elif (folder := _resolve_folder(root, split, entry)) is None:
                findings.warn(f"{says}, but no such folder of images lies beside it")
            elif (first := named.setdefault(folder.images, folder).split) != split:
                findings.warn(f"{says}, which is used for {first} only")
    listed = listed_splits(lists, findings)
    # A list for `val` takes its images out of the folder for `train`, but never all of them.
    for folder in named.values():
        own = list_images(folder.images) if listed else []
        if folder.split == "train" and own and all(listed.get(i, "train") != "train" for i in own):
            findings.warn(f"all of {findings.name(folder.images)} is used for train only")
            listed |= dict.fromkeys(own, "train")
    return named, listed


def _choose_folders(
    root: Path,
    *,
    usual: list[FolderPair],
    named: dict[Path, FolderPair],
    listed: dict[Path, str | None],
) -> tuple[dict[Path, FolderPair], set[Path]]:
    """The folders to pair files in, and the image folders whose unlisted images are used too."""
    named_splits = {folder.split for folder in named.values()}
    splits = named_splits | set(listed.values())
    folders = named | {
        f.images: f for f in usual if f.images not in named and f.split not in splits
    }
    whole = set(folders)
    for images in sorted({image.parent for image in listed}):
        folders.setdefault(images, FolderPair(None, images, _label_folder(images, root)))
        if images not in named and "train" in splits:
            whole.discard(images)
    # A split file may still name the images of a usual folder whose split a list has taken over.
    spare = {f.images: f for f in usual if f.split not in named_splits and f.labels.is_dir()}
    return spare | folders, whole


def _is_image(entry: str) -> bool:
    return Path(entry).suffix.lower() in IMAGE_SUFFIXES


def _is_standard(folder: FolderPair, root: Path) -> bool:
    separate = folder.labels != folder.images and folder.labels.is_dir()
    return separate and is_in_images_folder(folder.images, root)


def _resolve_folder(root: Path, split: str, entry: str) -> FolderPair | None:
    """Takes the longest end of the path that lies in `root`: the rest may be another computer's."""
    candidates = (
        join_ignoring_case(root, parts)
        for tail in filter(None, path_tails(path_parts(entry)))
        for parts in (tail, [*tail, "images"])
    )
    found = [folder for folder in candidates if is_folder(folder) and list_images(folder)]
    usual = [folder for folder in found if is_in_images_folder(folder, root)]
    images = next(iter(usual or filter(_holds_own_labels, found)), None)
    return FolderPair(split, images, _label_folder(images, root)) if images else None


def _label_folder(images: Path, root: Path) -> Path:
    """The path with `labels` for its last `images`, or else, as in Darknet, the image folder."""
    parts = images.relative_to(root).parts
    indices = [index for index, part in enumerate(parts) if normalise_name(part) == "images"]
    if not indices:
        return images if _holds_own_labels(images) else images / "labels"
    labels = join_ignoring_case(root, [*parts[: indices[-1]], "labels", *parts[indices[-1] + 1 :]])
    return images if not labels.is_dir() and _holds_own_labels(images) else labels


def _holds_own_labels(folder: Path) -> bool:
    stems = {image.stem for image in list_images(folder)}
    return any(label.stem in stems for label in _list_labels(folder))


def _list_labels(folder: Path) -> list[Path]:
    return [path for path in list_files(folder, ".txt") if path.name != "classes.txt"]


def _without_unexported(pairs: list[FilePair], findings: Findings) -> list[FilePair]:
    """Label Studio writes a file for every task, so an image without one is not uncracked road."""
    stems = [(pair.image.stem, pair.labels[0].stem) for pair in pairs if pair.labels]
    renamed = any(has_hash_prefix(label) and label[:8] != image[:8] for image, label in stems)
    if not renamed or not named_by_label_studio([label for _, label in stems]):
        return pairs
    unlabelled = (pair.image for pair in pairs if not pair.labels)
    findings.warn_of("images that Label Studio did not export are left out", unlabelled, count=True)
    return [pair for pair in pairs if pair.labels]


def _parse(text: str, path: Path, findings: Findings) -> list[_Line]:
    lines, name = [], findings.name(path)
    for number, line in enumerate(text.split("\n"), 1):
        if words := line.partition("#")[0].split():
            location = f"{name}, line {number},"
            if error := _line_error(words):
                findings.problem(
                    f"{location} {error}.",
                    "Write a polygon as its class number and three or more x y points from 0 to 1, "
                    "such as: 0 0.1 0.2 0.5 0.25 0.9 0.2",
                )
            else:
                lines.append(_Line(location, int(float(words[0])), np.array(words[1:], np.float64)))
    return lines


def _line_error(words: list[str]) -> str | None:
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
    outside = [value for value in coordinates if not -MAX_OVERHANG <= value <= 1 + MAX_OVERHANG]
    return f"has the coordinate {outside[0]:g}, outside the image" if outside else None


def _find_class_names(folders: Sequence[Path], findings: Findings) -> Metadata:
    """From the first folder that has any. Names are optional, so a bad file only warns."""
    for folder in folders:
        found = []
        text = find_file(folder, CLASS_NAME_FILES) or next(iter(list_files(folder, ".names")), None)
        for path in filter(None, [text, find_file(folder, ["notes.json"])]):
            try:
                names = dict(enumerate(read_class_names(path))) if path == text else _notes(path)
                found += [Metadata(findings.name(path), class_names=names)] if names else []
            except EdgecrackError as error:
                findings.warn(f"a file of class names is left out. {str(error).removesuffix('.')}")
        if found:
            # Label Studio lets classes have numbers of their own, which only notes.json holds.
            names = found[-1].class_names
            return found[0] if list(names) == list(range(len(names))) else found[-1]
    return Metadata()


def _notes(path: Path) -> dict[int, str]:
    """The class names in Label Studio's `notes.json`."""
    match read_json(path, METADATA_LIMIT):
        case {"categories": list(categories)}:
            return {
                int(float(each["id"])): str(each.get("name"))
                for each in categories
                if isinstance(each, dict) and re.fullmatch(r"[0-9]{1,9}(\.0)?", str(each.get("id")))
            }
    return {}


def _without_stale_names(metadata: Metadata, lines: Sequence[_Line]) -> Metadata:
    """An editor's class names may be left over from another project.

    So if the labels use just one class, the other names are dropped. They are trusted only if
    they include both that class and a crack class.
    """
    names, used = metadata.class_names, {line.class_id for line in lines}
    trusted = used <= names.keys() and any(map(is_crack_name, names.values()))
    if not names or len(used) != 1 or trusted:
        return metadata
    return replace(metadata, class_names={i: names.get(i, "without a name") for i in used})


def _given_classes(known: dict[int, str], context: LabelContext) -> frozenset[int]:
    def numbers(value: int | str) -> set[int]:
        if isinstance(value, str):
            return {i for i, name in known.items() if normalise_name(name) == normalise_name(value)}
        return {i for i in known if i == value}

    shown = format_list(
        (f"{i} ({name})" if name else i for i, name in sorted(known.items())), limit=12
    )
    context.warn_of_unknown_classes(filterfalse(numbers, context.crack_values), shown)
    return frozenset().union(*map(numbers, context.crack_values))


def _infer_classes(lines: list[_Line], metadata: Metadata, context: LabelContext) -> frozenset[int]:
    names, used = metadata.class_names, {line.class_id for line in lines}
    for line in lines:
        if names and line.class_id not in names:
            context.findings.problem(
                f"{line.location} has class {line.class_id}, "
                f"which {metadata.file_name} does not name.",
                "Give the class a name, or pass --crack-values with the classes that are crack.",
            )
    classes = sorted(names or used)
    if len(classes) < 2:
        if names and not is_crack_name(only := names[classes[0]]):
            context.findings.warn(f"the only class, {only!r:.60} ({classes[0]}), is taken as crack")
        return frozenset(classes)
    shown = {i: f"{i} ({names[i]})" if names else str(i) for i in classes}
    cracks = frozenset(i for i, name in names.items() if is_crack_name(name))
    if cracks:
        context.findings.warn_of(
            f"only {format_list((shown[i] for i in sorted(cracks)), limit=12)} counts as crack; "
            "without --crack-values these classes are background",
            (shown[i] for i in classes if i in used - cracks),
        )
    else:
        found = f"The labels have the classes {format_list(shown.values(), limit=12)}"
        context.ask_for_crack_values(found, classes[0])
    return cracks
